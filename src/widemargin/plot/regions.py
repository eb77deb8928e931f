"""The decision boundary in a plane, with its margins, support vectors and slacks."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from widemargin.plot import style
from widemargin.plot.subject import Subject, coordinates, feature_labels, like

GRID = 240
PADDING = 0.08
MOST_SLACKS = 150
MOST_STRETCH = 2.5  # features whose ranges are this close are drawn to one scale, so right angles look right


def boundary(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    slacks: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a classifier or a one-class machine on two features.

    Parameters
    ----------
    model : fitted estimator, or a pipeline or search that ends in one
    X, y, sample_weight : the training data; X has shape (n_samples, 2)
    slacks : whether to join each row that misses its margin to the nearest point of that margin
    """
    subject = Subject.of(model)
    if subject.regresses:
        raise ValueError("a regressor has no boundary: draw it with plot.tube")
    if np.shape(X)[1:] != (2,):
        raise ValueError(f"a boundary needs two features, but X has shape {np.shape(X)}: use plot.margins")
    points = coordinates(X)
    names = list(subject.machine.classes_) if subject.classifies else ["outlier", "inlier"]
    own = subject.class_numbers(y) if subject.classifies else (subject.predict(X) > 0).astype(np.int64)
    if subject.classifies and len(names) == 2:
        roles = subject.roles(X, y, sample_weight)
    else:
        roles = np.where(
            np.isin(np.arange(len(own)), getattr(subject.machine, "support_", ())), "support_vector", ""
        )

    ax = style.axes(ax)
    mesh, units = _frame(ax, points)
    grid = like(X, mesh.reshape(2, -1).T)
    palette, shown = style.colours(len(names)), style.some_rows(len(points))
    entries: dict[str, Any] = {}
    if len(names) <= style.MOST_NAMED_CLASSES:
        entries = {style.literal(name): Patch(color=c) for name, c in zip(names, palette, strict=True)}
    entries |= style.rows_by_role(ax, points[shown], roles[shown], palette[own[shown]])
    if len(names) > 2:
        winners = subject.class_numbers(subject.predict(grid)).reshape(GRID, GRID)
        for winner in np.unique(winners):
            inside = gaussian_filter((winners == winner) - 0.5, sigma=1)  # smooths the mesh's staircase
            _shade(ax, mesh, inside, [(0, 0, 0, 0), (*palette[winner, :3], 0.13)])
    else:
        scores = subject.scores(grid).reshape(GRID, GRID)
        _shade(ax, mesh, scores, [(*colour[:3], 0.13) for colour in palette])
    entries["boundary"] = Line2D([], [], color=style.INK)
    if subject.classifies and len(names) == 2:
        lines = [_level(ax, mesh, scores, level, linestyles="--", linewidths=0.9) for level in (-1, 1)]
        entries["margins"] = Line2D([], [], color=style.INK, linestyle="--", linewidth=0.9)
        short = shown[np.isin(roles[shown], ("inside_margin", "misclassified"))]
        if slacks and 0 < len(short) <= MOST_SLACKS:
            drawn = [row for row in short if len(lines[own[row]])]
            joins = [np.array([points[row], _nearest(lines[own[row]], points[row], units)]) for row in drawn]
            ax.add_collection(LineCollection(joins, colors=palette[own[drawn]], linewidths=1, gid="slacks"))
            entries["slack"] = Line2D([], [], color="grey", linewidth=1)
    across, up = feature_labels(X)
    ax.set(xlabel=across, ylabel=up)
    style.legend(ax, entries)
    return ax


def _frame(ax: Axes, points: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Set the limits. Returns a mesh over them, and the amounts of each feature that look equally long."""
    if not np.isfinite(points).all():
        raise ValueError("X has missing or infinite values, which have no place in the plane")
    spans = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    low, high = points.min(axis=0) - PADDING * spans, points.max(axis=0) + PADDING * spans
    to_scale = spans.max() <= MOST_STRETCH * spans.min()
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal" if to_scale else "auto")
    return np.array(np.meshgrid(*np.linspace(low, high, GRID).T)), np.ones(2) if to_scale else spans


def _shade(ax: Axes, mesh: NDArray[Any], values: NDArray[Any], shades: list[Any]) -> None:
    """Tint where the values are negative and where they are positive, and draw the line between."""
    reach = np.abs(values).max() + 1
    ax.contourf(*mesh, values, levels=[-reach, 0, reach], colors=shades)
    _level(ax, mesh, values, 0, linewidths=1.4)


def _level(ax: Axes, mesh: NDArray[Any], values: NDArray[Any], level: float, **look: Any) -> NDArray[Any]:
    """Draw the curve where the values cross a level. Returns its straight pieces, with shape (n, 2, 2)."""
    if not values.min() < level < values.max():
        return np.empty((0, 2, 2))
    contours = ax.contour(*mesh, values, levels=[level], colors=style.INK, **look)
    contours.set_gid(f"level {level}")
    return np.concatenate([np.stack([curve[:-1], curve[1:]], axis=1) for curve in contours.allsegs[0]])


def _nearest(pieces: NDArray[Any], point: NDArray[Any], units: NDArray[Any]) -> NDArray[Any]:
    starts, steps = (pieces[:, 0] - point) / units, (pieces[:, 1] - pieces[:, 0]) / units
    along = -np.sum(starts * steps, axis=1) / np.maximum(np.sum(steps**2, axis=1), np.finfo(float).tiny)
    offsets = starts + np.clip(along, 0, 1)[:, None] * steps
    return point + units * offsets[np.argmin(np.sum(offsets**2, axis=1))]
