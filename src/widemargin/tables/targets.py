"""The target column: classes or a quantity, and the values that an estimator is fitted on."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import as_texts, categories, category_key, listing
from widemargin.preprocessing.table import Table
from widemargin.tables.columns import holds_numbers

FEW_CLASSES = 20
EVEN_CLASSES = 100
MOST_CLASSES = 1000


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
    values: NDArray[Any]  # classes, or numbers in the user's units
    spellings: dict[Any, str]  # how the user writes each class


def read_outcomes(table: Table, name: str, task: Task | None, holes: tuple[str, ...]) -> Outcomes:
    """Read the target, and decide the `task` unless it is given."""
    reason = "as asked"
    texts = as_texts(table.columns[name], holes)
    remedy = ", or --task classification if the values are classes"
    if task is Task.REGRESSION or (task is None and holds_numbers(table, name, holes, strictly=False)):
        numbers = table.numbers(name, holes, remedy)
        known = ~np.isnan(numbers)
        if len(np.unique(numbers[known])) < 2:
            raise ValueError(_too_few_values(name))
        if task is None:
            task, reason = _task_for(numbers[known])
        if task is Task.REGRESSION:
            return Outcomes(name, task, reason, known, numbers[known], {})
        texts[~known] = ""
    elif task is None:
        reason = "its values are words"

    known = texts != ""
    labels, codes = categories(texts[known])
    if len(labels) < 2:
        raise ValueError(_too_few_values(name))
    if len(labels) > min(MOST_CLASSES, max(FEW_CLASSES, len(codes) // 2)):
        raise ValueError(
            f"the target {name!r} has {len(labels):,} different values in {len(codes):,} rows "
            f"({listing(labels, 3)}), too many to be classes; is it the right column?"
        )
    classes = _as_classes(labels)
    spellings = dict(zip(classes.tolist(), labels, strict=True))
    return Outcomes(name, Task.CLASSIFICATION, reason, known, classes[codes], spellings)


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
