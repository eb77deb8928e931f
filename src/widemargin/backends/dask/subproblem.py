"""A `Subproblem` whose gradient lies on the workers. A round is one trip there and back."""

from copy import copy

import numpy as np

from widemargin.backends.cpu.subproblem import CpuSubproblem, kernel_among
from widemargin.backends.dask import worker_problem as worker
from widemargin.backends.dask.candidates import Point, Request, in_order, joined
from widemargin.backends.dask.kernel import RemoteTiles
from widemargin.backends.dask.pool import Each
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.layout import Matrix, stacked
from widemargin.kernels.tiles import Tiles
from widemargin.solvers.backend import Resources, Subproblem, WorkingSet
from widemargin.solvers.plan import WORKING_SET

TRIP = 6e6  # cycles that a round trip costs
GROWTH = (
    8  # of working sets, for fewer trips. Twice as much costs the driver more than the trips that it saves
)
_HEADROOM = 1.1  # how far over its share a worker may fill a working set
_MOST_PARTS = 8  # of a subproblem, of which one is selected from. That takes no more moves than using all
_FAR = 0.3  # margins of violation. Nearer the optimum, violators are too few to pass any over
_SAMPLE = 1024  # variables, which tell the share that shrinking would keep to within 0.03
_MOST_BYTES = 64 << 20  # of the rows in a working set, or in a job of a worker's backlog
_MISSED_SHARE = 1 / 8  # of a shrunk subproblem: so many moves are netted, before the others hear of them


def _counts(problem: Problem, beta: Floats) -> Indices:
    return np.array([len(problem.free_variables(beta)), np.count_nonzero(beta)])


class RemoteSubproblem:
    """The workers keep a stack of subproblems that is as deep as this one.

    Variables keep their numbers in the whole problem. The driver follows every move in `beta`, which all
    the nested subproblems share, so a lost worker takes nothing with it.
    """

    is_cached = False

    def __init__(
        self, tiles: RemoteTiles, problem: Problem, beta: Floats, gradient: Floats, resources: Resources
    ) -> None:
        self.remote, self.pool = tiles, tiles.gram.pool
        self.problem, self.beta, self.resources = problem, beta, resources
        self.tiles: Tiles = tiles
        self.size, self.ends = len(beta), np.zeros((2, 2))
        self.members = self._newest_first = np.empty(0, np.int64)  # of the last working set, and their order
        self.features: Matrix = None  # theirs
        self._counts = _counts(problem, beta)  # in the whole problem, which all its subproblems share
        self._moved = 0  # variables, since the last selection
        self._is_selected = False
        self._violation, self._memory = 0.0, np.empty(0)
        self._most_rows = max(WORKING_SET, int(_MOST_BYTES / (1 + tiles.gram.row_bytes)))
        self._variables, *point = self.pool.share(problem.rows, beta, gradient)  # of each worker
        problems = Each(map(problem.restricted, self._variables))
        tiles.gram.prepare()
        self.pool.tell(worker.open_problem, self._variables, problems, *point, tiles.dtype == np.float64)

    def count_free(self) -> int:
        return int(self._counts[0])

    def count_support(self) -> int:
        return int(self._counts[1])

    def _point(self, variables: Indices, gradient: Floats) -> tuple[Indices, Point]:
        variables, order = in_order([variables])
        return variables, Point(self.problem.restricted(variables), self.beta[variables], gradient[order])

    def select_working_set(self, most: int, fresh: int, all_free: bool) -> float:
        """Far from the optimum, this looks at only a part of the variables, and returns their violation.

        That is the simplex method's partial pricing. The other parts are updated while the driver solves.
        """
        if self._is_selected:
            self._is_selected = False
            return self._violation
        growth = 1 if all_free else min(GROWTH, self._most_rows // WORKING_SET)
        most, fresh, far = growth * most, growth * fresh, _FAR * abs(self.problem.scale)
        is_busy = self._violation > far and 4 * self._moved > fresh and not all_free
        parts = min(_MOST_PARTS, self.size // (2 * most)) if is_busy else 1
        self._moved, self._most, self._needs_kernel = 0, most, all_free
        if parts < 2 or not self._select(most, fresh, all_free, parts) > far:
            self._select(most, fresh, all_free, 1)
        return self._violation

    def _select(self, most: int, fresh: int, all_free: bool, parts: int) -> float:
        request = Request(
            self.members, most, _HEADROOM * fresh / self.size, all_free, parts, _SAMPLE / self.size
        )
        named = self.pool.reduce(joined, worker.nominate, request)
        self.size, kernel_values = named.counts.tolist()
        self.resources.work.add_values(kernel_values, self.tiles)
        self.resources.work.cycles += 4 * self.size + TRIP
        self._sample = named.sample, named.sample_gradient

        candidates, point = self._point(named.variables, named.gradient)
        kept = candidates.searchsorted(self.members)[self._newest_first]
        places, self.ends, self._violation = point.select(kept, most, fresh, all_free)
        places, order = in_order([places])
        self._newest_first = order.argsort()
        sources = in_order([self.members, named.newcomers])[1][places]
        self.features = (stacked([self.features, named.features]) if len(kept) else named.features)[sources]
        self.members = candidates[places]
        self._chosen = Point(point.problem.restricted(places), point.beta[places], point.gradient[places])
        return self._violation

    def working_set(self) -> WorkingSet | Subproblem:
        """A large one is cheaper to solve by decomposition than to find the whole kernel of."""
        (problem, beta, gradient), everything = self._chosen, np.arange(len(self.members))
        tiles = self.remote.among(self.features)
        if self._needs_kernel or len(beta) <= WORKING_SET:
            kernel, self._memory = kernel_among(tiles, everything, self._memory, self.resources)
            return WorkingSet(problem, beta, gradient, everything, kernel)
        inner = CpuSubproblem(tiles, problem._replace(rows=everything), beta.copy(), gradient, self.resources)
        inner.outer, inner.variables = self, self.members
        return inner

    def update(self, working_set: WorkingSet, values: Floats) -> float:
        return self._move(values)

    def _move(self, values: Floats) -> float:
        """The workers hear of it with the next question."""
        problem, before, _ = self._chosen
        self._counts += _counts(problem, values) - _counts(problem, before)
        self.beta[self.members], changes = values, values - before
        which = np.flatnonzero(changes)
        self._moved = len(which)
        if len(which):
            moves = worker.Moves(self.members[which], changes[which], self.features[which])
            self.pool.tell(worker.move, moves, values[which])
        return float(changes @ changes)

    def shrink(self, reach: float, most: float) -> Subproblem | None:
        if self.size <= self._most:  # a working set holds it all
            return None
        sample = self._point(*self._sample)[1]
        share = len(sample.near(self.ends, reach)) / len(sample.beta)
        if share > most:
            return None
        inner = self._part(min(self.size - 1, int(share * self.size) + len(self.members)))
        self.pool.tell(worker.shrink, self.ends, reach, self.members, self._most_missed(inner.size))
        inner._is_selected = True  # it has this working set, which saves a trip
        return inner

    def subsample(self, share: float) -> Subproblem:
        inner = self._part(max(1, int(share * self.size)))
        inner.members = inner._newest_first = self.members[:0]
        self.pool.tell(worker.subsample, share, self._most_missed(inner.size))
        return inner

    def _most_missed(self, size: int) -> int:
        """A short subproblem moves the same variables again and again, so all its moves are netted."""
        if size <= 4 * GROWTH * WORKING_SET:
            return self._most_rows
        return min(self._most_rows, max(2 * GROWTH * WORKING_SET, int(_MISSED_SHARE * size)))

    def _part(self, size: int) -> "RemoteSubproblem":
        """Its size is an estimate, until the workers next answer."""
        inner = copy(self)
        inner.size = size
        return inner

    def unshrink(self, inner: "RemoteSubproblem | CpuSubproblem") -> None:
        if isinstance(inner, CpuSubproblem):
            self._move(inner.beta)
        else:
            self.members, self._newest_first, self.features = (
                inner.members,
                inner._newest_first,
                inner.features,
            )
            self._memory, self._moved = inner._memory, 0
            self.pool.tell(worker.unshrink)

    def write_beta(self, out: Floats) -> None:
        out[:] = self.beta

    def read_gradient(self) -> Floats:
        return self.pool.merged(self._variables, self.pool.ask(worker.gradient))

    def replace_gradient(self, gradient: Floats) -> None:
        self.pool.tell(worker.replace_gradient, Each(gradient[own] for own in self._variables))
