"""Which rows are scored and which are learnt from, with groups kept whole and time in its order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from widemargin.preprocessing.cells import Codes, are_filled, categories, distinct
from widemargin.preprocessing.spelling import counted
from widemargin.preprocessing.table import Table
from widemargin.tables.columns import IDENTIFIER, SAMPLE_CELLS, Decision, Kind
from widemargin.tables.heading import Tell
from widemargin.tables.times import read_times
from widemargin.training import splitting

Split = tuple[Codes, Codes]  # training rows and test rows


@dataclass(frozen=True)
class Splitter:
    strata: Codes  # each row's class, or zeros
    groups: Codes  # rows that share a number stay on one side
    times: NDArray[np.float64] | None = None

    def take(self, rows: Codes) -> "Splitter":
        return Splitter(
            self.strata[rows], self.groups[rows], None if self.times is None else self.times[rows]
        )

    def hold_out(self, share: float, seed: int) -> list[Split]:
        """One split, or none if the rows allow none."""
        if share == 0:
            return []
        if self.times is not None:
            return self._forward(self.times, np.array([1 - share]))
        splits = self._grouped(lambda strata: [splitting.split(strata, 1 - share, seed)])
        return splits or self.folds(round(1 / min(share, 0.5)), seed)[:1]  # a few groups round to none

    def folds(self, count: int, seed: int) -> list[Split]:
        if self.times is not None:  # the earlier half is only learnt from, so that no fold has few rows
            return self._forward(self.times, np.linspace(0.5, 1, count, endpoint=False))
        return self._grouped(lambda strata: splitting.folds(strata, count, seed))

    def _grouped(self, split: Callable[[NDArray[Any]], list[Split]]) -> list[Split]:
        """A group counts as its rarest class, so that every class is learnt."""
        by_rarity = np.bincount(self.strata).argsort(kind="stable").argsort()[self.strata]
        rarest = np.full(self.groups.max() + 1, by_rarity.max())
        np.minimum.at(rarest, self.groups, by_rarity)
        rarest[np.bincount(self.groups) > len(self.groups) / 2] = -1  # alone in a stratum, it is never tested
        firsts = np.sort(np.unique(self.groups, return_index=True)[1])
        tests = [
            np.isin(self.groups, self.groups[firsts[test]]) for _, test in split(rarest[self.groups[firsts]])
        ]
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests if test.any()]

    def _forward(self, times: NDArray[np.float64], shares: NDArray[np.float64]) -> list[Split]:
        """Test the rows between one cut in time and the next, and learn from those before."""
        later = times[times > times.min()].min(initial=np.inf)
        cuts = np.unique(np.maximum(np.quantile(times, shares, method="higher"), later))
        splits = []
        for start, end in pairwise([*cuts, np.inf]):
            test = np.flatnonzero((start <= times) & (times < end))
            train = np.flatnonzero((times < start) & ~np.isin(self.groups, self.groups[test]))
            if len(test) and len(np.unique(self.strata[train])) >= min(2, self.strata.max() + 1):
                splits.append((train, test))
        return splits


def splitting_columns(decisions: Mapping[str, Decision]) -> list[str]:
    """The columns that may decide the splits."""
    kinds = Kind.GROUP, Kind.TIME
    return [
        name for name, each in decisions.items() if each.kind in kinds or each.detail.startswith(IDENTIFIER)
    ]


def find_splitter(
    table: Table,
    decisions: dict[str, Decision],
    strata: Codes,
    copies: Codes,
    missing: tuple[str, ...],
    tell: Tell,
) -> Splitter:
    """Keep copies and groups together. An identifier that turns out to repeat gets a new decision."""
    names = splitting_columns(decisions)
    time = next((name for name in names if decisions[name].kind is Kind.TIME), None)
    asked = [name for name in names if decisions[name].kind is Kind.GROUP]
    # The latest rows are scored as they will come, with known customers among them unless --group says not.
    groups = np.arange(len(strata)) if time else copies
    members = {name: _members(table, name, missing) for name in (asked if time or asked else names)}
    is_grouped = False
    for name in sorted(members, key=lambda name: -members[name][1]):
        codes, count = members[name]
        if count == np.count_nonzero(codes >= 0) and name not in asked:
            continue
        merged = _merged(groups, codes)
        if is_grouped and name not in asked and np.bincount(merged).max() > len(merged) / 2:
            tell(
                f"{name!r} repeats across the groups, so it isn't kept together; --group {name!r} does that."
            )
            continue
        groups, is_grouped = merged, True
        detail = f"{counted(count, 'group')}, each on one side of every split"
        decisions[name] = replace(decisions[name], kind=Kind.GROUP, detail=detail)
        if name not in asked:
            tell(
                f"{name!r} is a repeated identifier, so it is no feature, and each of its {count:,} groups "
                f"stays on one side of every split. --categorical {name!r} makes it a feature."
            )
    return Splitter(strata, groups, read_times(table, time, missing) if time else None)


def _members(table: Table, name: str, missing: tuple[str, ...]) -> tuple[Codes, int]:
    """Each row's group, or −1 if it has none, and the number of groups."""
    texts, codes = distinct(table.columns[name], missing)
    if len(texts) <= SAMPLE_CELLS:
        texts, codes = categories(table.columns[name], missing)
    return np.where(are_filled(texts, codes), codes, -1), len(texts) - ("" in texts)


def _merged(groups: Codes, codes: Codes) -> Codes:
    """The groups that result from joining any two that share a code."""
    linked, offset = np.flatnonzero(codes >= 0), groups.max() + 1
    size = offset + codes.max() + 1
    links = coo_array((np.ones(len(linked), bool), (groups[linked], offset + codes[linked])), (size, size))
    return connected_components(links, directed=False)[1][groups].astype(np.intp)
