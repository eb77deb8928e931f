"""A regressor's curve with its ε-tube, and its residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from widemargin.plot import style
from widemargin.plot.subject import Subject, coordinates, feature_labels, like

CURVE_POINTS = 400
MOST_SLACKS = 300


def tube(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, slacks: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw a regressor and its ε-tube: against its one feature or, if it has more, against its prediction.

    Parameters
    ----------
    model : fitted regressor, or a pipeline or search that ends in one
    X, y, sample_weight : the training data
    slacks : whether to join each row outside the tube to the tube's edge
    """
    subject = Subject.of(model)
    if not subject.regresses:
        raise ValueError("only a regressor has a tube: draw this model with plot.boundary or plot.margins")
    targets, epsilon = subject.targets(y).astype(np.float64), subject.epsilon
    roles, predicted = subject.roles(X, y, sample_weight), subject.predict(X)
    one_feature = np.shape(X)[1:] == (1,)
    places = coordinates(X)[:, 0] if one_feature else predicted
    sweep = np.linspace(np.nanmin(places), np.nanmax(places), CURVE_POINTS)
    curve = subject.predict(like(X, sweep[:, None])) if one_feature else sweep

    ax = style.axes(ax)
    entries: dict[str, Any] = {"prediction": ax.plot(sweep, curve, color=style.INK, zorder=5, gid="curve")[0]}
    band = ax.fill_between(sweep, curve - epsilon, curve + epsilon, color=style.BLUE, alpha=0.18, gid="tube")
    entries[style.tube_label(epsilon)] = band
    shown = style.some_rows(len(targets))
    points, outside = np.c_[places, targets], roles == "outside_tube"
    entries |= style.rows_by_role(ax, points[shown], roles[shown], style.colours(2)[outside[shown] * 1])
    missed = shown[outside[shown]]
    if slacks and 0 < len(missed) <= MOST_SLACKS:
        edges = np.c_[places, predicted + epsilon * np.sign(targets - predicted)]
        joins = list(np.stack([points[missed], edges[missed]], axis=1))
        entries["slack"] = ax.add_collection(LineCollection(joins, colors=style.ORANGE, lw=1, gid="slacks"))
    ax.set_xlabel(feature_labels(X)[0] if one_feature else "prediction")
    ax.set_ylabel(style.literal(getattr(y, "name", None) or "target"))
    style.legend(ax, entries)
    return ax


def residuals(y: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each row's error against its prediction. A trend is something that the model missed."""
    y, predicted = np.asarray(y, np.float64).ravel(), np.asarray(predicted, np.float64).ravel()
    if len(y) != len(predicted):
        raise ValueError(f"there are {len(y)} targets but {len(predicted)} predictions")
    ax, shown = style.axes(ax), style.some_rows(len(y))
    ax.scatter(predicted[shown], (y - predicted)[shown], s=14, color=style.BLUE, alpha=0.6, linewidths=0)
    ax.axhline(0, color=style.INK, linewidth=1)
    ax.set(xlabel="prediction", ylabel="true value − prediction")
    return ax
