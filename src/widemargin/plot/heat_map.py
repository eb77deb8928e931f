"""A search over parameters, as a heat map of its cross-validated scores."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from sklearn.pipeline import Pipeline

from widemargin.plot import style

MOST_WRITTEN_COLUMNS = 12
MOST_TICKS = 14


def search(
    result: Any, *, x: str | None = None, y: str | None = None, score: str = "score", ax: Axes | None = None
) -> Axes:
    """Draw the mean held-out score at each setting, and frame the best.

    Parameters
    ----------
    result : a fitted SVCCV, SVRCV or GridSearchCV, or its `cv_results_`
    x, y : the parameters across and up; by default those with the most values, C across. A cell shows the
        best score over any others, and is blank if it wasn't tried
    score : the metric's name, if the search had several
    """
    result = result[-1] if isinstance(result, Pipeline) else result
    results = result if isinstance(result, Mapping) else getattr(result, "cv_results_", None)
    if results is None:
        raise ValueError(f"{type(result).__name__} has no cv_results_: pass a search that has been fitted")
    if f"mean_test_{score}" not in results:
        metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
        raise ValueError(f"the search has no metric called {score!r}; pass score= one of {metrics}")
    settings, scores = results["params"], np.asarray(results[f"mean_test_{score}"], np.float64)
    x, y = _choose(settings, x, y)
    across, up = _values(settings, x), _values(settings, y)
    cells = np.full((len(up), len(across)), np.nan)
    for setting, value in zip(settings, scores, strict=True):
        cell = up.index(setting.get(y)), across.index(setting.get(x))
        cells[cell] = np.fmax(cells[cell], value if np.isfinite(value) else np.nan)
    if np.isnan(cells).all():
        raise ValueError("no setting of the search has a score")

    ax = style.axes(ax)
    # Hopeless settings share the darkest colour, which leaves the scale to those near the best.
    floor = float(np.nanquantile(cells, 0.25, method="lower"))
    image = ax.imshow(cells, origin="lower", aspect="auto", vmin=floor, cmap="viridis", interpolation="none")
    extend = "min" if floor > np.nanmin(cells) else "neither"
    ax.figure.colorbar(image, ax=ax, label=f"cross-validated {score}", extend=extend, ticks=MaxNLocator(5))
    if max(cells.shape) <= MOST_WRITTEN_COLUMNS:
        for row, column in np.argwhere(~np.isnan(cells)):
            colour = "black" if cells[row, column] > 0.4 * floor + 0.6 * np.nanmax(cells) else "white"
            ax.text(column, row, f"{cells[row, column]:.3g}", ha="center", va="center", color=colour, size=7)
    best = settings[_best(result, scores, score)]
    corner = across.index(best.get(x)) - 0.5, up.index(best.get(y)) - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="#d55e00", linewidth=2.5, clip_on=False))
    for axis, name, values in ((ax.xaxis, x, across), (ax.yaxis, y, up)):
        ticks = range(0, len(values) if name else 0, -(-len(values) // MOST_TICKS))
        axis.set_ticks(ticks, [_text(values[tick]) for tick in ticks], fontsize="small")
        axis.set_label_text(style.literal(name or ""))
    return ax


def _best(result: Any, scores: Any, score: str) -> int:
    """The search's own choice, which may break ties in its own way."""
    if isinstance(result, Mapping) and f"rank_test_{score}" in result:
        return int(np.argmin(result[f"rank_test_{score}"]))
    own = score == "score" and hasattr(result, "best_index_")
    return int(result.best_index_ if own else np.nanargmax(scores))


def _choose(settings: list[dict[str, Any]], x: str | None, y: str | None) -> tuple[str | None, str | None]:
    names = list(dict.fromkeys(name for setting in settings for name in setting))
    for name in (x, y):
        if name is not None and name not in names:
            raise ValueError(f"the search has no parameter {name!r}; it has {names}")
    others = sorted((name for name in names if name not in (x, y)), key=lambda n: -len(_values(settings, n)))
    others = sorted(others[: [x, y].count(None)], key=lambda name: name.split("__")[-1] != "C")
    spare = iter(others)
    return x or next(spare, None), y or next(spare, None)


def _values(settings: list[dict[str, Any]], name: str | None) -> list[Any]:
    """A parameter's distinct values: numbers in order, then the rest as they came."""
    values: list[Any] = []
    for setting in settings:
        if (value := setting.get(name or "")) not in values:
            values.append(value)
    return sorted(values, key=lambda value: (0, float(value)) if isinstance(value, Real) else (1, 0.0))


def _text(value: object) -> str:
    if isinstance(value, Real):
        return f"{float(value):.{4 if 1000 <= float(value) < 1e4 else 3}g}"
    return "–" if value is None else style.literal(value)
