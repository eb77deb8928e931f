"""The values of each searched parameter: checked if given, and otherwise scaled to the data."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from widemargin.estimators.parameters import InvalidParameterError
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.layout import is_dense
from widemargin.solvers.backend import Backend
from widemargin.solvers.settings import Settings
from widemargin.tuning.grid import MOST_POINTS, Axis
from widemargin.tuning.search_settings import SearchSettings

_ROWS_MEASURED = 128  # for the typical distance


def axes_for(searcher: Any, search: SearchSettings) -> dict[str, Axis]:
    shape, owner = searcher._kernel_without_gamma(), type(searcher).__name__
    wanted = {
        name: vars(searcher)[f"{name}s"] for name in ("C", "epsilon", "nu") if f"{name}s" in vars(searcher)
    }
    if getattr(searcher, "quantile", None) is not None and searcher.epsilons is None:
        wanted["epsilon"] = [0.0]  # a tube would move the prediction off the quantile
    if searcher.sigmas is not None:
        if searcher.gammas is not None:
            raise InvalidParameterError("Give gammas or sigmas, not both: they are the same, as γ = 1/(2σ²).")
        if shape.name != "rbf":
            raise InvalidParameterError("sigmas are widths of the 'rbf' kernel. For others, use gammas.")
        wanted["sigma"] = searcher.sigmas
    elif not shape.is_supplied and shape.name != "linear":
        wanted["gamma"] = searcher.gammas

    axes = {}
    for name, values in wanted.items():
        if values is not None and not _is_count(values):
            axes[name] = Axis.given(name, values, owner)
        elif name == "nu":
            axes[name] = Axis.given(name, _usual_nus(search), owner)
        elif name == "sigma":
            gammas = Axis.around("gamma", _unit("gamma", search), values)
            axes[name] = gammas._replace(values=[(2 * gamma) ** -0.5 for gamma in reversed(gammas.values)])
        else:
            axes[name] = Axis.around(name, _unit(name, search), values)
    return axes


def _usual_nus(search: SearchSettings) -> list[float]:
    """For a classifier, shares of the largest feasible."""
    if not len(search.classes):
        return [0.25, 0.5, 0.75]
    widest = replace(search.estimator._formulation(), nu=1.0)
    largest = widest.made_solvable(search.rows, widest.unit_costs(search.rows, search.class_weights)).nu
    return [share * largest for share in (0.05, 0.1, 0.2, 0.4, 0.6, 0.8)]


def _is_count(values: Any) -> bool:
    return isinstance(values, Integral) and 0 < int(values) <= MOST_POINTS


def _unit(name: str, search: SearchSettings) -> float:
    """A value that suits the data, and follows the units of its features and targets."""
    estimator, unique = search.estimator, search.rows
    shape, spread = (
        estimator._kernel_without_gamma(),
        1.0 if len(search.classes) else unique.target_spread()[1],
    )
    if name == "epsilon":
        return spread / 10
    if name == "gamma":
        return 2 / _typical_distance(search.data, unique, shape.name)
    # Weights multiply the costs, and may be on any scale.
    cost = spread / _power_of_four(unique.weights.mean())
    cost *= unique.weights.sum() if getattr(estimator, "reduction", "sum") == "mean" else 1.0
    if shape.name == "linear":
        return float(cost / _typical_distance(search.data, unique, shape.name))
    if not shape.is_supplied:
        return float(cost)
    rows = unique.rows[_evenly(unique.weights)]
    places = np.arange(len(rows))
    values = (
        search.data.fetched(rows)
        .kernel_operator(shape, None, Settings(cache_bytes=0))
        .exact.block(places, places)[:, : len(rows)]
    )
    distance = _median(values.diagonal() + values.diagonal()[:, None] - 2 * values)
    return float(cost / _power_of_four(distance))


def _power_of_four(value: float) -> float:
    return float(4.0 ** np.floor(np.log2(value) / 2 + 0.4))


def _typical_distance(data: Backend, unique: UniqueRows, kernel: str) -> float:
    """The median distance between rows, in the kernel's own measure. The rows' order doesn't change it."""
    order = data.projections(0)[unique.rows].argsort()
    rows = data.take(unique.rows[order[_evenly(unique.weights[order])]])
    if not is_dense(rows):
        rows = rows[:, np.unique(rows.indices)].toarray()
    if kernel in ("poly", "sigmoid"):  # products, unlike distances, grow with an offset
        return 8 * _median(np.einsum("ij,ij->i", rows, rows))
    return _median(pdist(rows, "cityblock" if kernel == "laplacian" else "sqeuclidean"))


def _evenly(weights: Any) -> Any:
    """Places at even steps of the total weight, but never only those of one heavy row."""
    totals = np.sqrt(weights).cumsum() if weights.max() > weights.sum() / 2 else weights.cumsum()
    steps = (np.arange(_ROWS_MEASURED) + 0.618) / _ROWS_MEASURED
    return np.unique(totals.searchsorted(steps * totals[-1]))


def _median(distances: Any) -> float:
    distances = distances[distances > 1e-12 * distances.max(initial=0)]
    return float(np.clip(np.median(distances), 1e-290, 1e290)) if len(distances) else 1.0
