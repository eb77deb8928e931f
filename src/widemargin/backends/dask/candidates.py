"""Selecting a working set in two stages: each worker among its own variables, and the driver among theirs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.layout import Matrix, stacked
from widemargin.solvers.working_set import empty_selection, find_near, select_working_set


class Request(NamedTuple):
    """The same for every worker."""

    last: Indices  # the last working set, which ascends
    most: int
    fresh: float  # violators to name, for each variable of the subproblem
    all_free: bool
    parts: int  # only one of so many parts of the subproblem is looked at
    sampled: float  # the share of the subproblem that goes into the sample


class Candidates(NamedTuple):
    """Some workers' variables in the last working set, and their choice of others for the next."""

    variables: Indices
    gradient: Floats
    newcomers: Indices  # those that weren't in the last working set
    features: Matrix  # theirs
    sample: Indices  # of all the variables, by which the driver judges whether shrinking pays
    sample_gradient: Floats
    counts: Indices  # the subproblem's variables, and the kernel values since last time


def joined(parts: list[Candidates]) -> Candidates:
    *arrays, counts = zip(*parts, strict=True)
    return Candidates._make([*map(stacked, arrays), sum(counts)])


def in_order(parts: Sequence[Indices]) -> tuple[Indices, Indices]:
    """Several lists of variables as one that ascends, and where each entry came from."""
    variables = np.concatenate(parts)
    order = variables.argsort()
    return variables[order], order


def found_in(ascending: Indices, wanted: Indices) -> tuple[Indices, Indices]:
    """The places in `ascending` of those `wanted` that are there, and their places in `wanted`."""
    if not len(ascending):
        return ascending, ascending
    places = ascending.searchsorted(wanted).clip(max=len(ascending) - 1)
    which = np.flatnonzero(ascending[places] == wanted)
    return places[which], which


class Point(NamedTuple):
    """Some variables of a problem."""

    problem: Problem
    beta: Floats
    gradient: Floats

    def select(self, last: Indices, most: int, fresh: int, all_free: bool) -> tuple[Indices, Floats, float]:
        """A working set, each sum's ends, and the violation.

        The best scores are taken even if they don't violate: there are other variables, and others will move.
        """
        kept = self.problem.free_variables(self.beta)[:most] if all_free else last
        selection = empty_selection(len(self.beta), max(most, len(kept)) + 8)._replace(is_part=True)
        selection.members[: len(kept)] = kept
        size, violation = select_working_set(*self, selection, len(kept), most, fresh)
        return selection.members[:size], selection.ends, float(violation)

    def near(self, ends: Floats, reach: float) -> Indices:
        places = np.empty(len(self.beta) + 1, np.int64)
        return places[: find_near(*self, ends, reach, places)]
