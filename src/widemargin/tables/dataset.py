"""From a table as it was read to the rows and columns that are learnt from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import as_texts, counted, listing
from widemargin.preprocessing.table import Table
from widemargin.tables.columns import Decision, Kind, decide
from widemargin.tables.leaks import copies_target, determines_target, find_copies
from widemargin.tables.targets import Outcomes, Task, read_outcomes

FEWEST_ROWS = 4
_TOTALS = ("total", "totals", "total:", "grand total", "sum")


@dataclass(frozen=True)
class Dataset:
    table: Table  # the columns in use: floats for numbers, and text for categories
    target: Outcomes | None
    decisions: list[Decision]
    file_columns: tuple[str, ...]
    holes: tuple[str, ...]

    @property
    def task(self) -> Task:
        return self.target.task if self.target else Task.NOVELTY

    @cached_property
    def copies(self) -> NDArray[np.intp]:
        """Rows that share a number here stay on one side of every split."""
        if self.table.matrix is not None:
            return np.arange(len(self.table))
        target = [self.target.values] if self.target else []
        return find_copies([*self.table.columns.values(), *target], len(self.table))

    def outcomes(self, rows: NDArray[np.intp]) -> NDArray[Any] | None:
        return self.target.values[rows] if self.target else None


def prepare(
    table: Table,
    target: str | None,
    task: Task | None,
    asked: Mapping[str, Kind],
    holes: tuple[str, ...],
    tell: Callable[[str], None],
) -> Dataset:
    """Decide about the target and each column, except as `asked`. `tell` hears what the user should know."""
    file_columns, outcomes = tuple(table.columns), None
    if target in asked:
        raise ValueError(f"{target!r} is the target; --task says how to read it")
    table = without_totals(table, tell)
    if target is not None and task is not Task.NOVELTY:
        outcomes = read_outcomes(table, target, task, holes)
        if not outcomes.known.all():
            spelt = sorted(set(as_texts(table.columns[target][~outcomes.known], ()).tolist()))
            count = int((~outcomes.known).sum())
            tell(f"Left out {counted(count, 'row')} with a hole ({listing(spelt)}) for a target.")
            table = table.take(np.flatnonzero(outcomes.known))
    if len(table) < FEWEST_ROWS:
        raise ValueError(
            f"there are only {counted(len(table), 'row')} to learn from; {FEWEST_ROWS} are needed"
        )

    table = replace(table, columns={name: cells for name, cells in table.columns.items() if name != target})
    if table.matrix is not None:
        return Dataset(replace(table, columns={}), outcomes, [], file_columns, holes)
    decisions, columns = {}, {}
    for name in table.columns:
        decisions[name], cells = decide(table, name, asked.get(name), holes)
        if cells is not None:
            columns[name] = cells
    if not columns:
        reasons = "; ".join(
            f"{decision.name!r} is {decision.detail}" for decision in [*decisions.values()][:5]
        )
        raise ValueError(
            f"no column is left to learn from ({reasons}); --numeric or --categorical keeps one"
            if reasons
            else "the file has one column only; if it should have more, name the --separator"
        )
    for name, cells in [*columns.items()] if outcomes else []:
        assert outcomes is not None
        evidence = cells, outcomes.values, outcomes.task is Task.CLASSIFICATION
        if not determines_target(*evidence):
            continue
        if name not in asked and len(columns) > 1 and copies_target(*evidence):
            flag = "--numeric" if decisions[name].kind is Kind.NUMBERS else "--categorical"
            tell(
                f"{name!r} is the target in other words, a leak, so it is left out. {flag} {name!r} keeps it."
            )
            decisions[name] = Decision(name, Kind.LEFT_OUT, "it gives the target away")
            del columns[name]
        else:
            tell(f"{name!r} alone predicts the target. If new rows lack it, it is a leak: --drop {name!r}.")
    return Dataset(replace(table, columns=columns), outcomes, [*decisions.values()], file_columns, holes)


def without_totals(table: Table, tell: Callable[[str], None]) -> Table:
    if not _ends_with_totals(table):
        return table
    tell(f"Left out {table.line_word} {table.lines[-1]:,}, which holds totals.")
    return table.take(np.arange(len(table) - 1))


def _ends_with_totals(table: Table) -> bool:
    for cells in table.columns.values():
        if last := str(cells[-1]).strip():
            return last.casefold() in _TOTALS and (cells == cells[-1]).sum() == 1
    return False
