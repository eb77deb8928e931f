"""What the flags of `widemargin train` ask for, checked against the table."""

from collections.abc import Mapping
from typing import Any

from widemargin.cli.options import positive_numbers
from widemargin.preprocessing.spelling import find_levels, listing
from widemargin.preprocessing.table import Table
from widemargin.tables.column_options import ColumnOptions
from widemargin.tables.columns import Kind
from widemargin.tables.targets import Outcomes, Task

_KINDS = {
    "--drop": Kind.LEFT_OUT,
    "--numeric": Kind.NUMBERS,
    "--categorical": Kind.CATEGORIES,
    "--text": Kind.TEXT,
    "--group": Kind.GROUP,
    "--time": Kind.TIME,
}


def column_options(
    table: Table, target: str | None, task: str | None, missing: tuple[str, ...], flags: Mapping[str, Any]
) -> ColumnOptions:
    """`flags` have the columns that were named with each. Any part of the `table` will do."""
    if table.matrix is not None:
        if given := [flag for flag, names in flags.items() if names]:
            raise ValueError(f"{given[0]} is for tables, not for LIBSVM text")
        target = target or "label"
    if target is None and task != Task.NOVELTY:
        raise ValueError(
            f"say which column to predict with --target; the columns are {listing(table.columns, 30)}"
        )
    if target is not None:
        target, *others = table.choose([target])
        if others:
            raise ValueError("--target takes one column")
    named: dict[str, str] = {}
    for flag, names in flags.items():
        for name in table.choose(names or []):
            if named.setdefault(name, flag) != flag:
                raise ValueError(f"{name!r} is under both {named[name]} and {flag}")
    if target in named:
        raise ValueError(f"{target!r} is the target; --task says how to read it")
    if [*named.values()].count("--time") > 1:
        raise ValueError("--time takes one column")
    kinds = {name: _KINDS[flag] for name, flag in named.items()}
    return ColumnOptions(target, Task(task) if task else None, kinds, missing)


def class_weights(text: str, target: Outcomes | None) -> Any:
    if text == "balanced" or not (target and target.labels):
        return text
    labels, weights = target.labels, {}
    for label, _, weight in (part.rpartition("=") for part in text.split(",")):
        if (place := find_levels(labels, [label.strip()])[0]) < 0:
            raise ValueError(
                f"--class-weight takes balanced or LABEL=WEIGHT,... with labels among {listing(labels)}"
            )
        weights[target.classes[place].item()] = positive_numbers("a class weight", weight)[0]
    return weights
