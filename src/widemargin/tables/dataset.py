"""From a table as it was read to the rows and columns that are learnt from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.preprocessing.cells import Cells, Codes, distinct
from widemargin.preprocessing.sparse import select_features
from widemargin.preprocessing.spelling import counted, listing
from widemargin.preprocessing.table import Table
from widemargin.tables import leaks
from widemargin.tables.column_options import ColumnOptions
from widemargin.tables.columns import FEATURES, Decision, Kind, decide
from widemargin.tables.heading import Tell
from widemargin.tables.holdout import Splitter, find_splitter, splitting_columns
from widemargin.tables.targets import Outcomes, Task, read_outcomes
from widemargin.training import splitting

FEWEST_ROWS = 4
_TOTALS = ("total", "totals", "total:", "grand total", "sum")


@dataclass(frozen=True)
class Dataset:
    table: Table  # the columns in use, with numbers as floats
    target: Outcomes | None
    decisions: dict[str, Decision]
    splitter: Splitter
    file_columns: tuple[str, ...]
    missing: tuple[str, ...]

    @property
    def task(self) -> Task:
        return self.target.task if self.target else Task.NOVELTY

    def sample(self, rows: Codes, count: int, seed: int, fewest: int) -> Codes:
        """About `count` of the `rows`, with at least `fewest` of each class."""
        if count >= len(rows):
            return rows
        return rows[splitting.split(self.splitter.strata[rows], count / len(rows), seed, max(fewest, 1))[0]]


def prepare(table: Table, options: ColumnOptions, tell: Tell) -> Dataset:
    file_columns = tuple(table.columns)
    table, outcomes = labelled_rows(without_totals(table, tell), options, tell)
    decisions, columns = decide_columns(table, outcomes, options, tell)
    compared = [*columns.values(), *([outcomes.values] if outcomes else [])]
    equal = leaks.equal_rows(compared if table.matrix is None else [_projections(table.matrix), *compared])
    copies = leaks.find_copies(equal, leaks.agreement(compared, table.matrix))
    strata = outcomes.strata if outcomes else np.zeros(len(table), np.intp)
    splitter = find_splitter(table, decisions, strata, copies, options.missing, tell)
    return Dataset(
        replace(table, columns=columns), outcomes, decisions, splitter, file_columns, options.missing
    )


def labelled_rows(table: Table, options: ColumnOptions, tell: Tell) -> tuple[Table, Outcomes | None]:
    """The rows that have a target, without its column; and the target."""
    target, outcomes = options.target, None
    others = replace(table, columns={name: cells for name, cells in table.columns.items() if name != target})
    if target is not None and options.task is not Task.NOVELTY:
        outcomes = read_outcomes(table, target, options.task, options.missing)
        if len(unknown := np.flatnonzero(~outcomes.known)):
            spelt = sorted(distinct(table.columns[target].take(unknown))[0])
            tell(f"Left out {counted(len(unknown), 'row')} whose target is missing ({listing(spelt)}).")
            others = others.take(np.flatnonzero(outcomes.known))
    if len(others) < FEWEST_ROWS:
        raise ValueError(
            f"there are only {counted(len(others), 'row')} to learn from; {FEWEST_ROWS} are needed"
        )
    return others, outcomes


def decide_columns(
    table: Table, outcomes: Outcomes | None, options: ColumnOptions, tell: Tell
) -> tuple[dict[str, Decision], dict[str, Cells]]:
    """The decision on each column, and the cells of those that become features."""
    decisions, columns = {}, {}
    for name in table.columns:
        decisions[name], cells = decide(table, name, options.kinds.get(name), options.missing)
        if decisions[name].kind in FEATURES:
            columns[name] = cells
    if not columns and table.matrix is None:
        reasons = "; ".join(f"{each.name!r} is {each.detail}" for each in [*decisions.values()][:5])
        raise ValueError(
            f"no column is left to learn from ({reasons}); --numeric, --categorical or --text keeps one"
            if reasons
            else "the file has one column only; if it should have more, name the --separator"
        )
    for name in [name for name in columns if decisions[name].kind is not Kind.TEXT]:
        predicts, is_copy = leaks.target_evidence(columns[name], outcomes) if outcomes else (False, False)
        if predicts and is_copy and name not in options.kinds and len(columns) > 1:
            flag = "--numeric" if decisions[name].kind is Kind.NUMBERS else "--categorical"
            tell(
                f"{name!r} is the target in other words, a leak, so it is left out. {flag} {name!r} keeps it."
            )
            decisions[name] = Decision(name, Kind.LEFT_OUT, "it gives the target away")
            del columns[name]
        elif predicts:
            tell(f"{name!r} alone predicts the target. If new rows lack it, it is a leak: --drop {name!r}.")
    for name in splitting_columns(decisions) if outcomes and outcomes.labels else ():
        assert outcomes is not None
        if name not in options.kinds and all(leaks.target_evidence(table.columns[name], outcomes)):
            decisions[name] = Decision(name, Kind.LEFT_OUT, "it gives the target away")  # such as class_id
    return decisions, columns


def _projections(matrix: Any) -> Cells:
    """A number for each row of a sparse matrix, which only equal rows share."""
    used = select_features(matrix, np.unique(matrix.indices))
    return used @ np.random.default_rng(0).normal(size=used.shape[1])


def without_totals(table: Table, tell: Tell) -> Table:
    last = len(table) - 1
    for name, cells in table.columns.items():
        if text := table.text(name, last):
            if text.casefold() in _TOTALS and text not in distinct(cells[:last])[0]:
                tell(f"Left out {table.line(last)}, which holds totals.")
                return table.take(np.arange(last))
            break
    return table
