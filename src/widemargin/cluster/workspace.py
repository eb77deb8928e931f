"""The outer loop's view of variables that lie on the workers. A round is one trip there and back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from widemargin.cluster import part
from widemargin.cluster.crew import Each
from widemargin.cluster.gram import RemoteGram, RemoteTiles
from widemargin.cluster.shard import stacked
from widemargin.kernels.layout import Matrix
from widemargin.kernels.tiles import single_sum
from widemargin.runtime.vectors import aligned_zeros, padded
from widemargin.solvers.conditions import Assessment
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.problem import Floats, Indices, Problem
from widemargin.solvers.selection import choose, empty_selection
from widemargin.solvers.view import Block, View
from widemargin.solvers.workspace import LARGEST_BLOCK, Workspace, free_variables, restricted

TRIP = 6e6  # cycles that a round trip costs
MOST_HANDED_OVER = 16384  # variables of a narrow view that the driver solves as one block
_GROWTH = 4  # of blocks, which makes for fewer trips
_MOVES = 500  # variables that move in a usual round
_HEADROOM = 1.25  # how far over its share a worker may fill a block


def _in_order(parts: Sequence[Indices]) -> tuple[Indices, Indices]:
    """Several lists of variables as one that ascends, and where each entry came from."""
    variables = np.concatenate(parts)
    order = variables.argsort()
    return variables[order], order


class _Uncached(Workspace):
    _cache = None


class ClusterWorkspace:
    """A `View` whose residuals are on the workers, in a stack of views that is as deep as this one.

    Variables keep their numbers in the whole problem. The driver follows every move in `beta`, so a lost
    worker takes nothing with it. It has all the residuals only for the checks in float64, in `whole`.
    """

    outer: View | None = None
    places: Indices | None = None

    def __init__(self, whole: Workspace, gram: RemoteGram, sizes: list[int] | None = None) -> None:
        self.whole, self.gram, self.crew = whole, gram, gram.crew
        self.problem, self.ledger = whole.problem, whole.ledger
        self.beta, self.residual = whole.beta, whole.residual
        self.sizes = sizes  # on each worker; None while the workers lack the latest residuals
        self.size = whole.size if sizes is None else sum(sizes)
        self.members = np.empty(0, np.int64)  # of the last block
        self.features: Matrix = None  # theirs
        self.free, self.support, self.next_narrowing = 0, 0, 0.0
        self._selection, self._values = empty_selection(0, 0), np.empty(0)

    @classmethod
    def start(cls, problem: Problem, beta: Floats, ledger: Ledger) -> "ClusterWorkspace":
        assert isinstance(ledger.gram, RemoteGram)
        return cls(_Uncached.start(problem, beta, ledger), ledger.gram)

    def _open(self) -> list[int]:
        if self.sizes is None:
            places, *state = self.crew.share(self.problem.rows, self.beta, self.residual)
            problems = Each(restricted(self.problem, own) for own in places)
            self.gram.prepare()
            self.crew.tell(part.open_view, places, problems, *state)
            self.sizes = [len(own) for own in places]
        return self.sizes

    def _close(self) -> None:
        """Bring the residuals to the driver."""
        if self.sizes is not None:
            places, self.sizes = self.crew.split(self.problem.rows), None
            self.residual[:] = self.crew.merged(places, self.crew.ask(part.residuals))

    def _each(self, variables: Indices, *vectors: Any) -> list[Each]:
        """Each worker's share of vectors that go with these variables."""
        return self.crew.share(self.problem.rows[variables], *vectors)[1:]

    @property
    def ends(self) -> Floats:
        return self._selection.ends

    @property
    def is_cached(self) -> bool:
        return False

    def count_free(self) -> int:
        return self.free

    def count_support(self) -> int:
        return self.support

    def choose(self, most: int, fresh: int, all_free: bool = False) -> float:
        """Each worker chooses among its own variables, and the driver among theirs."""
        if not all_free:
            most, fresh = min(LARGEST_BLOCK, _GROWTH * most), _GROWTH * fresh
        quotas = Each(min(fresh, 16 + int(_HEADROOM * fresh * size / self.size)) for size in self._open())
        named = self.crew.ask(part.nominate, *self._each(self.members, self.members), most, quotas, all_free)
        variables, residuals, newcomers, features, free, support = zip(*named, strict=True)
        self.free, self.support = sum(free), sum(support)
        pool, order = _in_order(variables)
        problem, beta = restricted(self.problem, pool), self.beta[pool]
        self._state = problem, beta, np.concatenate(residuals)[order]

        if all_free:
            kept = free_variables(problem, beta)[:most]
        else:
            kept = pool.searchsorted(self.members)
            kept = kept[np.append(pool, -1)[kept] == self.members]
        self._selection = empty_selection(len(pool), LARGEST_BLOCK + 8)
        self._selection.members[: len(kept)] = kept
        size, violation = choose(*self._state, self._selection, len(kept), most, fresh)
        self._places = self._selection.members[:size]
        known, order = _in_order([self.members, *newcomers])
        arrived = stacked([self.features, *features] if len(self.members) else features)
        self.members = pool[self._places]
        self.features = arrived[order[known.searchsorted(self.members)]]
        self.ledger.work += 4 * self.size + TRIP
        return float(violation)

    def block(self) -> Block:
        own, size = self.gram.among(self.features), len(self.members)
        width = padded(size)
        tiles = own.fast if self.ledger.is_rough else own.exact
        if self._values.size < size * width or self._values.dtype != tiles.dtype:
            self._values = aligned_zeros(width * width, tiles.dtype)
        values, everything = self._values[: size * width].reshape(size, width), np.arange(size)
        tiles.block(everything, everything, self.ledger.threads, values)
        self.ledger.charge(size * size, tiles)
        return Block(*self._state, self._places, values)

    def apply(self, block: Block, values: Floats) -> int:
        """The workers hear of the move with the next question."""
        changes = values - self.beta[self.members]
        self.beta[self.members], which = values, np.flatnonzero(changes)
        moved = self.members[which]
        self.ledger.record_move(float(changes @ changes))
        self.crew.tell(part.move, *self._each(moved, moved, values[which]))
        self._subtract(changes[which], self.size, self.features[which].__getitem__)
        return len(moved)

    def _subtract(self, changes: Floats, targets: int, fetch: Callable[[slice], Matrix]) -> None:
        tiles = self.ledger.tiles
        assert isinstance(tiles, RemoteTiles)
        tiles.send(targets, len(changes), single_sum(changes), fetch)
        self.crew.tell(part.settle)
        self.ledger.charge(targets * len(changes), tiles)

    def narrow(self, reach: float, most: float) -> View | None:
        if self.ledger.work < self.next_narrowing:
            return None
        sizes = self.crew.ask(part.propose_near, self.ends, reach)
        if 0 < sum(sizes) <= most * self.size:
            return self._enter(sizes)
        self.next_narrowing = self.ledger.work + 10 * TRIP * len(self.crew)  # asking costs a trip
        return None

    def thin(self, share: float) -> View:
        self._open()
        return self._enter(self.crew.ask(part.propose_share, share))

    def _enter(self, sizes: list[int]) -> View:
        self.crew.tell(part.enter)
        size = sum(sizes)
        worth_trips = size > LARGEST_BLOCK and _MOVES * size * self.ledger.tiles.cost > 2 * TRIP
        if worth_trips or size > min(MOST_HANDED_OVER, self.whole.size / 4):
            inner = ClusterWorkspace(self.whole, self.gram, sizes)
            inner._values, self._values = self._values, np.empty(0)
            return inner
        return self._take_over()

    def _take_over(self) -> Workspace:
        """The workers' narrowest view as an ordinary one on the driver, with a kernel of its own."""
        variables, residuals, features = zip(*self.crew.ask(part.hand_over), strict=True)
        places, order = _in_order(variables)
        problem = restricted(self.problem, places)._replace(rows=np.arange(len(places)))
        self.ledger.gram = self.gram.among(stacked(features)[order])  # until it is absorbed
        block = Workspace(problem, self.beta[places], np.concatenate(residuals)[order], self.ledger, places)
        block.outer = self
        return block

    def absorb(self, inner: "ClusterWorkspace | Workspace") -> None:
        if isinstance(inner, Workspace):
            assert inner.places is not None
            inner.drop_cache()
            self.beta[inner.places], self.ledger.gram = inner.beta, self.gram
            self.crew.tell(part.take_back, *self._each(inner.places, inner.beta, inner.residual))
            self.members = inner.places[inner.members]
            self.features = self.gram.X[self.problem.rows[self.members]]
        else:
            self.members, self.features, self._values = inner.members, inner.features, inner._values
        moved, changes = map(np.concatenate, zip(*self.crew.ask(part.leave), strict=True))
        rows = self.problem.rows[moved]
        self._subtract(changes, self.size - inner.size, lambda piece: self.gram.X[rows[piece]])

    def recompute(self, error: float, reach: float, with_support: bool) -> None:
        self._close()
        self.whole.recompute(error, reach, with_support)

    def spoils_objectives(self, noise: float, tol: float) -> bool:
        self._close()
        return self.whole.spoils_objectives(noise, tol)

    def assess(self) -> tuple[Assessment, float]:
        return self.whole.assess()
