"""How far the rows are from the boundary, in any number of dimensions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from sklearn.utils import check_consistent_length

from widemargin.plot import style
from widemargin.plot.subject import Subject


def margins(model: Any, X: Any, y: Any = None, *, bins: int = 40, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the functional margins y f(x), stacked by class. The rows may be new ones.

    With many classes a row's margin is the smallest among the machines that involve its class. A regressor
    shows its errors beside the tube, and a one-class machine its scores.
    """
    subject = Subject.of(model)
    check_consistent_length(X, y)
    groups, names = None, ["rows"]
    if subject.classifies:
        values, label = subject.functional_margins(X, y).round(9), "functional margin, y f(x)"
        band, band_name = (0.0, 1.0), "inside the margin"
        if len(subject.machine.classes_) <= style.MOST_NAMED_CLASSES:
            groups, names = subject.class_numbers(y), list(subject.machine.classes_)
    elif subject.regresses:
        values, label = subject.targets(y) - subject.scores(X), "error, y − f(x)"
        band, band_name = (-subject.epsilon, subject.epsilon), style.tube_label(subject.epsilon)
    else:
        values, label = subject.scores(X), "score, f(x)"
        band, band_name = (min(values.min(), 0.0), 0.0), "outliers"

    ax, palette = style.axes(ax), style.colours(len(names))
    stacks = [values] if groups is None else [values[groups == group] for group in range(len(names))]
    ax.hist(stacks, _edges(values, bins, subject.classifies), stacked=True, color=list(palette), zorder=2)
    entries: dict[str, Any] = {}
    if groups is not None:
        entries = {style.literal(name): Patch(color=c) for name, c in zip(names, palette, strict=True)}
    entries[band_name] = ax.axvspan(*band, color="grey", alpha=0.18, linewidth=0)
    for edge in band if subject.regresses else band[1:] if subject.classifies else ():
        ax.axvline(edge, color=style.INK, linewidth=0.9, linestyle="--")
    if not subject.regresses:
        entries["boundary"] = ax.axvline(0, color=style.INK, linewidth=1.2)
    ax.set(xlabel=label, ylabel="rows")
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    style.legend(ax, entries)
    return ax


def _edges(values: NDArray[Any], bins: int, split_at_one: bool) -> list[float]:
    """Bins with an edge at zero, so that none mixes right rows with wrong ones, and if asked at one."""
    low, high = min(values.min(), 0), max(values.max(), 0)
    per_unit = bins / (high - low) if high > low else 1.0
    if split_at_one and per_unit > 1 and high >= 1:
        per_unit = round(per_unit)
    return list(np.arange(np.floor(low * per_unit), np.floor(high * per_unit) + 2) / per_unit)
