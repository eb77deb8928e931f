"""A worker's half of a kernel problem: its own variables, and their gradient.

After a move, only the entries that the next working set is selected from are updated at once. The others go
into a backlog: the rest of the subproblem, and the variables that shrinking has left out.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.subproblem import scattered
from widemargin.backends.dask.backlog import Backlog, Job
from widemargin.backends.dask.candidates import Candidates, Point, Request, found_in
from widemargin.backends.dask.shard import Shard
from widemargin.backends.dask.worker_kernel import WorkerKernel
from widemargin.dual.problem import Floats, Indices, Mask, Problem
from widemargin.kernels.layout import Matrix, stacked
from widemargin.solvers import plan

_RIGHT_ROWS = 6144  # in one product, so that they stay in the processor's cache
_MOST_JOBS = 4  # in a backlog, which bounds the memory that other workers' rows take
_FEWEST_NAMED = 4  # a rising and a falling variable for each sum
_GOLDEN = (math.sqrt(5) - 1) / 2


class Moves(NamedTuple):
    variables: Indices
    changes: Floats
    features: Matrix


class _Level:
    """A subproblem. Its backlog is for those of its variables that aren't in a smaller one."""

    def __init__(self, places: Indices, variables: Indices, problem: Problem) -> None:
        self.places, self.variables = places, variables  # among the worker's variables, and among all
        self.problem, self.backlog = problem, Backlog()
        self.missed: list[Moves] = []  # and not yet in the backlog
        self.is_left_out, self.most_missed = np.empty(0, bool), 0  # while there is a smaller subproblem
        self._parts: list[tuple[Indices, _Level]] = []
        self._turn = 0

    def only(self, some: Indices) -> "_Level":
        return _Level(self.places[some], self.variables[some], self.problem.restricted(some))

    def all_but(self, some: Indices) -> Mask:
        mask = np.ones(len(self.places), bool)
        mask[some] = False
        return mask

    def next_part(self, parts: int) -> tuple[Indices, "_Level"]:
        """Each of so many in turn, with its places in this. They follow no period of the data's."""
        if len(self._parts) != parts:
            numbers = (np.arange(len(self.places)) * (_GOLDEN * parts)).astype(np.int64) % parts
            self._parts = [
                (some := np.flatnonzero(numbers == part), self.only(some)) for part in range(parts)
            ]
        self._turn += 1
        return self._parts[self._turn % parts]


class WorkerProblem:
    def __init__(self, kernel: WorkerKernel, variables: Indices, point: Point, exactly: bool) -> None:
        self.kernel, self.exactly = kernel, exactly
        problem, self.beta, self.gradient = point
        self.levels = [_Level(np.arange(len(variables)), variables, problem)]  # the widest first
        self.rows, self.kernel_values = problem.rows, 0
        self.named = variables[:0]  # the places of the last candidates

    def backlogs(self) -> list[Backlog]:
        return [level.backlog for level in reversed(self.levels)]

    def find(self, variables: Indices) -> tuple[Indices, Indices]:
        """The places of this worker's among some candidates that ascend, and where they are in that list."""
        which, named = found_in(variables, self.levels[0].variables[self.named])
        return self.named[named], which

    def point(self, level: _Level) -> Point:
        if level is self.levels[0]:
            return Point(level.problem, self.beta, self.gradient)
        return Point(level.problem, self.beta[level.places], self.gradient[level.places])

    def owe(self, level: _Level, missed: list[Moves], places: Indices, is_stale: Mask | None = None) -> None:
        """Put the update of these entries, or of those that are stale, in the backlog."""
        count = len(places) if is_stale is None else int(np.count_nonzero(is_stale))
        if not (missed and count):
            return
        changes, firsts = missed[0].changes, np.arange(len(missed[0].changes))
        if len(missed) > 1:  # only each variable's net change matters
            variables = np.concatenate([moves.variables for moves in missed])
            _, firsts, numbers = np.unique(variables, return_index=True, return_inverse=True)
            net = np.bincount(numbers, np.concatenate([moves.changes for moves in missed]))
            changes, firsts = net[net != 0].astype(np.float64), firsts[net != 0]
        self.kernel_values += count * len(changes)
        level.backlog.add(self._update(places, is_stale, [one.features for one in missed], firsts, changes))

    def _update(
        self, places: Indices, is_stale: Mask | None, parts: list[Matrix], moved: Indices, changes: Floats
    ) -> Job:
        tiles = self.kernel.gram.against(parts[0] if len(parts) == 1 else stacked(parts), self.exactly)

        def subtract(right: slice, piece: slice) -> None:
            stale = places[piece] if is_stale is None else places[piece][is_stale[piece]]
            if len(stale):
                self.gradient[stale] -= tiles.product(self.rows[stale], moved[right], changes[right])

        for first in range(0, len(moved), _RIGHT_ROWS):
            right = slice(first, first + _RIGHT_ROWS)
            yield from self.kernel.in_steps(
                partial(subtract, right), len(places), len(moved[right]) * tiles.cost
            )

    def catch_up(self, some: Indices | None = None) -> None:
        """Bring the smallest subproblem's gradient up to date, or only that of `some` of its variables."""
        level = self.levels[-1]
        missed, level.missed = level.missed, []
        self.owe(level, missed, level.places if some is None else level.places[some])
        level.backlog.finish()
        if some is not None:
            self.owe(level, missed, level.places, level.all_but(some))

    def owe_left_out(self, level: _Level) -> None:
        missed, level.missed = level.missed, []
        self.owe(level, missed, level.places, level.is_left_out)

    def shrink(self, is_left_out: Mask, most_missed: int) -> None:
        level = self.levels[-1]
        level.is_left_out, level.most_missed = is_left_out, most_missed
        self.levels.append(level.only(np.flatnonzero(~is_left_out)))


def open_problem(
    shard: Shard, variables: Indices, problem: Problem, beta: Floats, gradient: Floats, exactly: bool
) -> None:
    point = Point(problem._replace(rows=shard.places(problem.rows)), beta, gradient)
    shard.session.problem = WorkerProblem(shard.kernel, variables, point, exactly)


def move(shard: Shard, moves: Moves, values: Floats) -> None:
    own: WorkerProblem = shard.session.problem
    places, which = own.find(moves.variables)
    own.beta[places] = values[which]
    for level in own.levels:
        level.missed.append(moves)
    for level in own.levels[:-1]:
        if sum(len(missed.changes) for missed in level.missed) >= level.most_missed:
            own.owe_left_out(level)
            level.backlog.finish(but=_MOST_JOBS)


def nominate(shard: Shard, request: Request) -> Candidates:
    """The last working set's variables, and the best others."""
    own: WorkerProblem = shard.session.problem
    level, (last, most, fresh, all_free, parts, sampled) = own.levels[-1], request
    known, size = level.places.searchsorted(own.find(last)[0]), len(level.places)
    if parts == 1:
        part, kept = level, known
        own.catch_up()
    else:
        some, part = level.next_part(parts)
        kept, which = found_in(some, known)
        own.catch_up(np.concatenate([some, np.delete(known, which)]))

    chosen = own.point(part).select(kept, most, _FEWEST_NAMED + int(fresh * size), all_free)[0]
    new, count = (
        np.setdiff1d(chosen, kept, assume_unique=True),
        min(len(part.places), math.ceil(sampled * size)),
    )
    sample = plan.scattered(count, len(part.places)) if count else new[:0]
    counts, own.kernel_values = np.array([size, own.kernel_values]), 0
    own.named = np.concatenate([level.places[known], part.places[new]])
    return Candidates(
        own.levels[0].variables[own.named],
        own.gradient[own.named],
        part.variables[new],
        own.kernel.X[part.problem.rows[new]],
        part.variables[sample],
        own.gradient[part.places[sample]],
        counts,
    )


def shrink(shard: Shard, ends: Floats, reach: float, members: Indices, most_missed: int) -> None:
    """To the variables that are near, and the working set's members."""
    own: WorkerProblem = shard.session.problem
    own.catch_up()
    level = own.levels[-1]
    kept = own.point(level).near(ends, reach), level.places.searchsorted(own.find(members)[0])
    own.shrink(level.all_but(np.concatenate(kept)), most_missed)


def subsample(shard: Shard, share: float, most_missed: int) -> None:
    own: WorkerProblem = shard.session.problem
    own.catch_up()
    own.shrink(own.levels[-1].all_but(scattered(len(own.levels[-1].places), share)), most_missed)


def unshrink(shard: Shard) -> None:
    own: WorkerProblem = shard.session.problem
    own.catch_up()
    own.levels.pop()
    own.owe_left_out(own.levels[-1])


def gradient(shard: Shard) -> Floats:
    shard.session.problem.catch_up()
    return shard.session.problem.gradient


def replace_gradient(shard: Shard, gradient: Floats) -> None:
    shard.session.problem.catch_up()
    shard.session.problem.gradient[:] = gradient
