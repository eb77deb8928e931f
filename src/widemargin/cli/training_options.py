"""What the flags of `widemargin train` ask for, checked against the table."""

import math
from typing import Any

from widemargin.cli.console import tell
from widemargin.preprocessing.cells import category_key, listing
from widemargin.preprocessing.table import Table
from widemargin.tables.columns import Kind
from widemargin.tables.dataset import Dataset, prepare
from widemargin.tables.targets import Task

_TASKS = {"svc": Task.CLASSIFICATION, "svr": Task.REGRESSION, "one-class": Task.NOVELTY}


def positive_numbers(name: str, text: str) -> list[float]:
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        values = [math.nan]
    if not all(value > 0 or (value == 0 and name == "epsilon") for value in values):
        raise ValueError(f"{name} takes a positive number, or several with commas between, not {text!r}")
    return values


def task_for(task: str | None, machine: str | None) -> str | None:
    implied = machine and _TASKS[machine.removeprefix("nu-")]
    if task and implied and task != implied:
        raise ValueError(f"--machine {machine} is for {implied}, not {task}")
    return task or implied


def dataset_for(
    table: Table, target: str | None, task: str | None, holes: tuple[str, ...], *columns: list[str] | None
) -> Dataset:
    """`columns` name those to leave out, to use as numbers, and to use as categories."""
    if table.matrix is not None:
        if any(columns):
            raise ValueError("--drop, --numeric and --categorical are for tables, not for LIBSVM text")
        target = target or "label"
    if target is None and task != Task.NOVELTY:
        raise ValueError(
            f"say which column to predict with --target; the columns are {listing(table.columns, 30)}"
        )
    if target is not None:
        target, *others = table.choose([target])
        if others:
            raise ValueError("--target takes one column")
    asked: dict[str, Kind] = {}
    for kind, names in zip((Kind.LEFT_OUT, Kind.NUMBERS, Kind.CATEGORIES), columns, strict=True):
        for name in table.choose(names or []):
            if asked.setdefault(name, kind) is not kind:
                raise ValueError(f"{name!r} is under two of --drop, --numeric and --categorical")
    return prepare(table, target, Task(task) if task else None, asked, holes, tell)


def class_weights(text: str, data: Dataset) -> Any:
    if text == "balanced" or not (data.target and data.target.spellings):
        return text
    classes = {category_key(label): value for value, label in data.target.spellings.items()}
    weights = {}
    for label, _, weight in (part.rpartition("=") for part in text.split(",")):
        if category_key(label) not in classes:
            labels = listing(data.target.spellings.values())
            raise ValueError(f"--class-weight takes balanced or LABEL=WEIGHT,... with labels among {labels}")
        weights[classes[category_key(label)]] = positive_numbers("a class weight", weight)[0]
    return weights
