"""The target column: classes or a quantity, and the values that an estimator is fitted on."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import are_filled, categories, distinct, places_among
from widemargin.preprocessing.spelling import category_key, listing
from widemargin.preprocessing.table import Table
from widemargin.tables.columns import holds_numbers
from widemargin.tables.heading import Tell

FEW_CLASSES = 20
EVEN_CLASSES = 100
MOST_CLASSES = 1000
RARE_SHARE = 0.5  # a class is rare if it has less than this part of an even share of the rows


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    NOVELTY = "novelty detection"


@dataclass(frozen=True)
class Outcomes:
    """The target of the rows that have one."""

    name: str
    task: Task
    reason: str
    known: NDArray[np.bool_]  # which rows those are
    values: NDArray[Any]  # numbers in the user's units, or places among the classes
    classes: Any = ()  # as an estimator gets them, in its order
    labels: tuple[str, ...] = ()  # how the user writes each class

    @property
    def strata(self) -> NDArray[Any]:
        return self.values if self.labels else np.zeros(len(self.values), np.intp)

    @property
    def positive(self) -> int:
        """Of two classes: 1 or true, as in scikit-learn; otherwise a rare one; otherwise the later."""
        if len(self.labels) != 2:
            return 1
        if 1 in (classes := self.classes.tolist()):
            return classes.index(1)
        return int(np.mean(self.values == 0) >= RARE_SHARE / 2)


def read_outcomes(table: Table, name: str, task: Task | None, missing: tuple[str, ...]) -> Outcomes:
    """Read the target, and decide the `task` unless it is given."""
    reason, known = "as asked" if task else "its values are words", None
    remedy = ", or --task classification if the values are classes"
    if task is Task.REGRESSION or (task is None and holds_numbers(table, name, missing)):
        numbers = table.numbers(name, missing, remedy)
        known = ~np.isnan(numbers)
        if len(np.unique(numbers[known])) < 2:
            raise ValueError(_too_few_values(name))
        if task is None:
            task, reason = _task_for(numbers[known])
        if task is Task.REGRESSION:
            return Outcomes(name, task, reason, known, numbers[known])
    if known is None:
        known = are_filled(*distinct(table.columns[name], missing))

    labels, codes = categories(table.columns[name].take(np.flatnonzero(known)))
    if len(labels) < 2:
        raise ValueError(_too_few_values(name))
    if len(labels) > min(MOST_CLASSES, max(FEW_CLASSES, len(codes) // 2)):
        raise ValueError(
            f"the target {name!r} has {len(labels):,} different values in {len(codes):,} rows "
            f"({listing(labels, 3)}), too many to be classes; is it the right column?"
        )
    classes = _as_classes(labels)
    order = classes.argsort()
    spellings = tuple(labels[place] for place in order)
    return Outcomes(
        name, Task.CLASSIFICATION, reason, known, order.argsort()[codes], classes[order], spellings
    )


def read_outliers(
    table: Table, name: str, outlier: str | None, missing: tuple[str, ...], tell: Tell
) -> NDArray[np.intp]:
    """1 for a true outlier, 0 for an inlier, −1 if unknown. By default all but the commonest are outliers."""
    cells = table.columns[name]
    if outlier is not None:
        texts, places = places_among([outlier], cells, missing)
        return np.where(are_filled(texts, places), places == 0, -1)
    texts, places = categories(cells, missing)
    labels, counts = [text for text in texts if text], np.bincount(places[are_filled(texts, places)])
    if len(labels) > 1 and np.count_nonzero(counts == counts.max()) > 1:
        raise ValueError(f"{name!r} has no commonest value; say with --outlier which marks an outlier")
    if len(labels) > 1:
        tell(
            f"The true outliers are taken to be {listing(labels[1:])} in {name!r}; --outlier overrides that."
        )
    return np.where(are_filled(texts, places), places != counts.argmax() if labels else 0, -1)


def _too_few_values(name: str) -> str:
    return f"the target {name!r} needs two different values; --machine one-class learns from a single class"


def _task_for(numbers: NDArray[np.float64]) -> tuple[Task, str]:
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) == 2:
        return Task.CLASSIFICATION, "it has two values"
    if (values == np.round(values)).all():
        few = len(values) <= min(FEW_CLASSES, len(numbers) / 3)
        # Class numbers, as for letters, run without gaps and have no thin tails. Counts and ages do.
        even = np.ptp(values) + 1 == len(values) <= EVEN_CLASSES and counts.min() >= max(
            10, counts.mean() / 2
        )
        if few or even:
            return Task.CLASSIFICATION, f"it has {len(values)} whole numbers"
    return Task.REGRESSION, f"it has {len(values):,} different numbers"


def _as_classes(labels: list[str]) -> NDArray[Any]:
    """The labels in the type that a data frame would give them."""
    if {label.casefold() for label in labels} == {"true", "false"}:
        return np.array([label.casefold() == "true" for label in labels])
    keys = [category_key(label) for label in labels]
    if all(re.fullmatch(r"-?[0-9]{1,18}", key) for key in keys) and len(set(map(int, keys))) == len(keys):
        return np.array(list(map(int, keys)))
    return np.array(labels)
