"""Pictures of how a model does on held-out rows: its curves, and the columns that matter."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn import metrics

from widemargin.plot import style
from widemargin.tables.scoring import Answers

MOST_BARS = 15
MOST_CURVE_POINTS = 1000  # more than a picture has pixels across
ROWS_IN_A_BIN = 15  # with fewer, a share is mostly noise
MOST_BINS = 10


@dataclass(frozen=True)
class Findings:
    """What the report says about a model besides its scores."""

    notes: Sequence[str] = ()
    class_rows: Sequence[Sequence[str]] = ()  # a header, then a row for each class
    importances: Mapping[str, float] = field(default_factory=dict)
    importance_measure: str = ""
    words: Mapping[str, Sequence[str]] = field(default_factory=dict)
    answers: Answers | None = None


def drawn_classes(answers: Answers) -> list[int]:
    """The positive one of two classes, or the commonest of many. A curve needs rows of both kinds."""
    if not answers.labels or answers.truth is None:
        return []
    counts = np.bincount(answers.truth, minlength=len(answers.labels))
    common = np.sort(np.argsort(-counts, kind="stable")[: style.MOST_NAMED_CLASSES]).tolist()
    places = [answers.positive] if len(counts) == 2 else common
    return [place for place in places if 0 < counts[place] < len(answers.truth)]


def roc(answers: Answers, ax: Axes) -> None:
    ax.plot([0, 1], [0, 1], ":", color="grey")
    for place, is_class, look in _classes(answers, ax):
        alarms, found, _ = metrics.roc_curve(is_class, answers.scores[:, place])
        ax.plot(*_thinned(alarms, found), **look)
        chosen = answers.predicted == place
        ax.plot(chosen[~is_class].mean(), chosen[is_class].mean(), "o", color=look["color"])
    _label(ax, "false positive rate", "recall")


def precision_recall(answers: Answers, ax: Axes) -> None:
    for place, is_class, look in _classes(answers, ax):
        precision, recall, _ = metrics.precision_recall_curve(is_class, answers.scores[:, place])
        ax.plot(*_thinned(recall, precision), drawstyle="steps-post", **look)
        if (chosen := answers.predicted == place).any():
            ax.plot(chosen[is_class].mean(), is_class[chosen].mean(), "o", color=look["color"])
        if len(answers.labels) == 2:
            ax.axhline(is_class.mean(), linestyle=":", color="grey")
    _label(ax, "recall", "precision")


def calibration(answers: Answers, ax: Axes) -> None:
    """The share of rows that are of the class, against its probability; or its score, if there is none."""
    has_probabilities = answers.probabilities is not None
    if has_probabilities:
        ax.plot([0, 1], [0, 1], ":", color="grey")
    for place, is_class, look in _classes(answers, ax):
        values = (answers.probabilities if has_probabilities else answers.scores)[:, place]
        bins = _bins(values)
        ax.plot(
            [values[rows].mean() for rows in bins], [is_class[rows].mean() for rows in bins], "o-", **look
        )
    _label(
        ax,
        "predicted probability" if has_probabilities else "score",
        "share that are of the class",
        has_probabilities,
    )


def importances(losses: Mapping[str, float], measure: str, ax: Axes) -> None:
    names = [*losses][:MOST_BARS]
    bars = ax.barh(range(len(names)), [losses[name] for name in names], color=style.BLUE)
    ax.bar_label(bars, fmt="{:z.3f}", padding=3, fontsize="small")
    ax.set_yticks(range(len(names)), map(style.literal, names))
    ax.set(xlabel=f"{measure} lost when the column is shuffled", ylim=(len(names) - 0.4, -0.6))
    ax.margins(x=0.12)
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.set_size_inches(7, 0.9 + 0.28 * len(names))  # type: ignore[union-attr]


def _classes(answers: Answers, ax: Axes) -> Iterator[tuple[int, Any, dict[str, Any]]]:
    """Each class to draw, with its rows and its line's look. The legend follows the last."""
    places, entries = drawn_classes(answers), {}
    for place, colour in zip(places, style.colours(len(places)), strict=True):
        yield place, answers.truth == place, {"color": colour}
        entries[style.literal(answers.labels[place])] = ax.plot([], [], color=colour)[0]
    style.legend(ax, entries)


def _bins(values: Any) -> list[Any]:
    """Rows in bins of equal width, so that a rare class's high values show. Thin bins join the next."""
    order = values.argsort()
    ends, last = [], 0
    for end in values[order].searchsorted(np.linspace(values.min(), values.max(), MOST_BINS + 1)[1:-1]):
        if min(end - last, len(values) - end) >= ROWS_IN_A_BIN:
            ends.append(last := end)
    return np.split(order, ends)


def _thinned(across: Any, up: Any) -> tuple[Any, Any]:
    moves = np.append(0, np.abs(np.diff(across)) + np.abs(np.diff(up))).cumsum()
    kept = np.unique(moves.searchsorted(np.linspace(0, moves[-1], MOST_CURVE_POINTS)))
    return across[kept], up[kept]


def _label(ax: Axes, across: str, up: str, both_are_shares: bool = True) -> None:
    ax.set(xlabel=across, ylabel=up, ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if both_are_shares:
        ax.set_xlim(-0.02, 1.02)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color="#eeeeee")
