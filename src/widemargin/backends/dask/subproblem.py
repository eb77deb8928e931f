"""A `Subproblem` whose gradient lies on the workers. A round is one trip there and back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from widemargin.backends.cpu.subproblem import CpuSubproblem, kernel_among
from widemargin.backends.dask import worker_kernel as worker
from widemargin.backends.dask.kernel import RemoteTiles
from widemargin.backends.dask.pool import Each
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.layout import Matrix, stacked
from widemargin.kernels.tiles import Tiles, single_sum
from widemargin.solvers.backend import Resources, Subproblem, WorkingSet
from widemargin.solvers.plan import LARGEST_WORKING_SET
from widemargin.solvers.working_set import empty_selection, select_working_set

TRIP = 6e6  # cycles that a round trip costs
MOST_HANDED_OVER = 16384  # variables of a shrunk subproblem that the driver solves itself
_GROWTH = 4  # of working sets, which makes for fewer trips
_MOVES = 500  # variables that move in a usual round
_HEADROOM = 1.25  # how far over its share a worker may fill a working set


def _in_order(parts: Sequence[Indices]) -> tuple[Indices, Indices]:
    """Several lists of variables as one that ascends, and where each entry came from."""
    variables = np.concatenate(parts)
    order = variables.argsort()
    return variables[order], order


class RemoteSubproblem:
    """The workers keep a stack of subproblems that is as deep as this one.

    Variables keep their numbers in the whole problem. The driver follows every move in `beta`, which all
    the nested subproblems share, so a lost worker takes nothing with it.
    """

    is_cached = False

    def __init__(
        self, tiles: RemoteTiles, problem: Problem, beta: Floats, resources: Resources, sizes: list[int]
    ) -> None:
        self.remote = tiles
        self.pool = tiles.gram.pool
        self.problem = problem
        self.beta = beta
        self.resources = resources
        self.tiles: Tiles = tiles
        self.sizes, self.size = sizes, sum(sizes)  # on each worker, and in all
        self.members = np.empty(0, np.int64)  # of the last working set
        self.features: Matrix = None  # theirs
        self.free, self.support, self.next_shrinking = 0, 0, 0.0
        self._selection, self._memory = empty_selection(0, 0), np.empty(0)

    @property
    def ends(self) -> Floats:
        return self._selection.ends

    def count_free(self) -> int:
        return self.free

    def count_support(self) -> int:
        return self.support

    def _each(self, variables: Indices, *vectors: Any) -> list[Each]:
        """Each worker's share of vectors that go with these variables."""
        return self.pool.share(self.problem.rows[variables], *vectors)[1:]

    def select_working_set(self, most: int, fresh: int, all_free: bool) -> float:
        """Each worker selects among its own variables, and the driver among theirs."""
        if not all_free:
            most, fresh = min(LARGEST_WORKING_SET, _GROWTH * most), _GROWTH * fresh
        quotas = Each(min(fresh, 16 + int(_HEADROOM * fresh * size / self.size)) for size in self.sizes)
        named = self.pool.ask(
            worker.nominate, *self._each(self.members, self.members), most, quotas, all_free
        )
        variables, gradients, newcomers, features, free, support = zip(*named, strict=True)
        self.free, self.support = sum(free), sum(support)
        candidates, order = _in_order(variables)
        problem, beta = self.problem.restricted(candidates), self.beta[candidates]
        self._state = problem, beta, np.concatenate(gradients)[order]

        if all_free:
            kept = problem.free_variables(beta)[:most]
        else:
            kept = candidates.searchsorted(self.members)
            kept = kept[np.append(candidates, -1)[kept] == self.members]
        self._selection = empty_selection(len(candidates), LARGEST_WORKING_SET + 8)
        self._selection.members[: len(kept)] = kept
        size, violation = select_working_set(*self._state, self._selection, len(kept), most, fresh)
        self._places = self._selection.members[:size]
        known, order = _in_order([self.members, *newcomers])
        arrived = stacked([self.features, *features] if len(self.members) else features)
        self.members = candidates[self._places]
        self.features = arrived[order[known.searchsorted(self.members)]]
        self.resources.work.cycles += 4 * self.size + TRIP
        return float(violation)

    def working_set(self) -> WorkingSet:
        tiles, everything = self.remote.among(self.features), np.arange(len(self.members))
        kernel, self._memory = kernel_among(tiles, everything, self._memory, self.resources)
        return WorkingSet(*self._state, self._places, kernel)

    def update(self, working_set: WorkingSet, values: Floats) -> float:
        """The workers hear of the move with the next question."""
        changes = values - self.beta[self.members]
        self.beta[self.members], which = values, np.flatnonzero(changes)
        moved = self.members[which]
        self.pool.tell(worker.move, *self._each(moved, moved, values[which]))
        self._subtract(changes[which], self.size, self.features[which].__getitem__)
        return float(changes @ changes)

    def _subtract(self, changes: Floats, stale: int, fetch: Callable[[slice], Matrix]) -> None:
        self.remote.send(stale, len(changes), single_sum(changes), fetch)
        self.pool.tell(worker.settle)
        self.resources.work.add_values(stale * len(changes), self.tiles)

    def shrink(self, reach: float, most: float) -> Subproblem | None:
        work = self.resources.work.cycles
        if work < self.next_shrinking:
            return None
        sizes = self.pool.ask(worker.propose_near, self.ends, reach)
        if 0 < sum(sizes) <= most * self.size:
            return self._part(sizes)
        self.next_shrinking = work + 10 * TRIP * len(self.pool)  # asking costs a trip
        return None

    def subsample(self, share: float) -> Subproblem:
        return self._part(self.pool.ask(worker.propose_share, share))

    def _part(self, sizes: list[int]) -> Subproblem:
        self.pool.tell(worker.shrink)
        size = sum(sizes)
        is_worth_trips = size > LARGEST_WORKING_SET and _MOVES * size * self.tiles.cost > 2 * TRIP
        if is_worth_trips or size > min(MOST_HANDED_OVER, len(self.beta) / 4):
            inner = RemoteSubproblem(self.remote, self.problem, self.beta, self.resources, sizes)
            inner._memory = self._memory
            return inner
        return self._fetched_part()

    def _fetched_part(self) -> CpuSubproblem:
        """The workers' smallest subproblem, brought to the driver."""
        parts, gradients, features = zip(*self.pool.ask(worker.hand_over), strict=True)
        variables, order = _in_order(parts)
        problem = self.problem.restricted(variables)._replace(rows=np.arange(len(variables)))
        point = self.beta[variables], np.concatenate(gradients)[order]
        inner = CpuSubproblem(self.remote.among(stacked(features)[order]), problem, *point, self.resources)
        inner.outer, inner.variables = self, variables
        return inner

    def unshrink(self, inner: "RemoteSubproblem | CpuSubproblem") -> None:
        take, rows = self.remote.gram.take, self.problem.rows
        if isinstance(inner, CpuSubproblem):
            self.beta[inner.variables], self.members = inner.beta, inner.variables[inner.members]
            self.pool.tell(worker.take_back, *self._each(inner.variables, inner.beta, inner.gradient))
            self.features = take(rows[self.members])
        else:
            self.members, self.features, self._memory = inner.members, inner.features, inner._memory
        moved, changes = map(np.concatenate, zip(*self.pool.ask(worker.unshrink), strict=True))
        self._subtract(changes, self.size - inner.size, lambda piece: take(rows[moved[piece]]))

    def write_beta(self, out: Floats) -> None:
        out[:] = self.beta

    def read_gradient(self) -> Floats:
        return self.pool.merged(self.pool.split(self.problem.rows), self.pool.ask(worker.gradient))

    def replace_gradient(self, gradient: Floats) -> None:
        variables, *point = self.pool.share(self.problem.rows, self.beta, gradient)
        self.remote.gram.prepare()
        self.pool.tell(worker.open_problem, variables, Each(map(self.problem.restricted, variables)), *point)
        self.sizes = [len(own) for own in variables]
