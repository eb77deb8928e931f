"""The variables that the outer loop sees, with their residuals, on this machine's threads."""

from functools import cached_property

import numpy as np

from widemargin.runtime.vectors import aligned_zeros, padded
from widemargin.solvers.conditions import Assessment, assess, rounding_floor, spoils_objectives
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.line_cache import LineCache
from widemargin.solvers.lines import commit
from widemargin.solvers.problem import Floats, Indices, Problem
from widemargin.solvers.selection import choose, empty_selection, find_near
from widemargin.solvers.view import Block, View

LARGEST_BLOCK = 4096
_ROUND = 150_000  # cycles of Python


def restricted(problem: Problem, members: Indices) -> Problem:
    """The problem on some of its variables, which are in order."""
    rows, target, lower, upper, epsilon, split, scale = problem
    split = int(members.searchsorted(split))
    return Problem(rows[members], target[members], lower[members], upper[members], epsilon, split, scale)


def support(problem: Problem, coefficients: Floats) -> tuple[Indices, Floats]:
    """The rows with a coefficient, each once, even where two variables stand for it."""
    present = np.flatnonzero(coefficients)
    if problem.split == len(coefficients):
        return problem.rows[present], coefficients[present]
    totals = np.bincount(problem.rows[present], coefficients[present])
    rows = np.flatnonzero(totals)
    return rows, totals[rows].astype(np.float64)


def free_variables(problem: Problem, beta: Floats) -> Indices:
    return np.flatnonzero((beta != 0) & (problem.lower < beta) & (beta < problem.upper))


def scattered(count: int, share: float) -> Indices:
    return np.flatnonzero(np.arange(count) * 0.6180339887498949 % 1 < share)


class Workspace:
    """A view of some variables. `narrow` and `thin` make smaller views; `absorb` takes their results."""

    def __init__(
        self, problem: Problem, beta: Floats, residual: Floats, ledger: Ledger, places: Indices | None = None
    ) -> None:
        self.problem, self.beta, self.ledger, self.size = problem, beta, ledger, len(beta)
        self.places = places  # of these variables in the wider view
        self.outer: View | None = None
        self.residual = np.zeros(padded(self.size))[: self.size]  # with room for whole vectors
        self.residual[:] = residual
        capacity = min(5 * self.size, LARGEST_BLOCK) + 8
        self._selection, self._block_size = empty_selection(self.size, capacity), 0
        self._found, self._changes = np.empty(max(capacity, self.size + 1), np.int64), np.empty(capacity)
        self._gram = np.empty(0)

    @classmethod
    def start(cls, problem: Problem, beta: Floats, ledger: Ledger) -> "Workspace":
        rows, coefficients = support(problem, beta)
        ledger.record_move(float(np.square(coefficients).sum()))
        pull = ledger.product(problem.rows, rows, coefficients, ledger.tiles)
        return cls(problem, beta.copy(), problem.target - pull, ledger)

    @property
    def ends(self) -> Floats:
        """For each sum, the extreme scores that the last `choose` saw."""
        return self._selection.ends

    @property
    def members(self) -> Indices:
        return self._selection.members[: self._block_size]

    def set_members(self, members: Indices) -> None:
        self._selection.members[: len(members)], self._block_size = members, len(members)

    def count_free(self) -> int:
        return len(free_variables(self.problem, self.beta))

    def count_support(self) -> int:
        return int(np.count_nonzero(self.beta))

    def choose(self, most: int, fresh: int, all_free: bool = False, is_part: bool = False) -> float:
        """Pick a block of the last one's free variables, or `all_free`, and `fresh` worst violators.

        Return the KKT violation. If this `is_part` of a view, its best scores count as violators.
        """
        if all_free:
            self.set_members(free_variables(self.problem, self.beta)[:most])
        selection = self._selection._replace(is_part=True) if is_part else self._selection
        state = self.problem, self.beta, self.residual, selection
        self._block_size, violation = choose(*state, self._block_size, most, min(fresh, 4 * self.size))
        self.ledger.work += 4 * self.size + _ROUND
        return float(violation)

    @cached_property
    def _cache(self) -> LineCache | None:
        return LineCache.if_worthwhile(self.problem.rows, self.ledger)

    def drop_cache(self) -> None:
        cache = vars(self).pop("_cache", None)
        if cache is not None:
            cache.release()

    @property
    def is_cached(self) -> bool:
        """Whether updates come from stored lines, so that narrowing would gain nothing."""
        return self._cache is not None and not self._cache.is_full

    def block(self) -> Block:
        """The chosen block, with its kernel."""
        members, tiles = self.members, self.ledger.tiles
        if self._cache is not None or tiles.is_stored:
            members = np.sort(members)  # so that lines are read from memory in order
        size, width = len(members), padded(len(members))
        if self._gram.size < size * width or self._gram.dtype != tiles.dtype:
            self._gram = aligned_zeros(width * width, tiles.dtype)
        gram = self._gram[: size * width].reshape(size, width)
        if self._cache is None or not self._cache.fill_block(members, gram):
            rows = self.problem.rows[members]
            tiles.block(rows, rows, self.ledger.threads, gram)
            self.ledger.charge(size * size, tiles)
        return Block(self.problem, self.beta, self.residual, members, gram)

    def apply(self, block: Block, values: Floats) -> int:
        """Move the block to these values. Return how many variables moved."""
        count, squared_distance = commit(block.members, values, self.beta, self._found, self._changes)
        self.ledger.record_move(squared_distance)
        self._subtract(self._found[:count], self._changes[:count], slice(None))
        return int(count)

    def _subtract(self, moved: Indices, changes: Floats, targets: Indices | slice) -> None:
        """Bring at least the residuals of `targets` up to date with these changes."""
        ledger, rows = self.ledger, self.problem.rows
        if self._cache is not None:
            moved, changes = self._cache.subtract(moved, changes, self.residual)
        if len(moved):
            self.residual[targets] -= ledger.product(rows[targets], rows[moved], changes, ledger.tiles)

    def near(self, reach: float, slack: float, with_support: bool = False) -> Indices:
        count = find_near(
            self.problem, self.beta, self.residual, self.ends, reach, slack, with_support, self._found
        )
        return self._found[:count]

    def narrow(self, reach: float, most: float) -> "Workspace | None":
        """A view of the variables within reach × violation of the bias, unless over the share `most`."""
        places = self.near(reach, 0.0)
        return self.view(places.copy()) if 0 < len(places) <= most * self.size else None

    def thin(self, share: float) -> "Workspace":
        """A view of an evenly scattered share of the variables."""
        return self.view(scattered(self.size, share))

    def view(self, places: Indices) -> "Workspace":
        inner = Workspace(
            restricted(self.problem, places), self.beta[places], self.residual[places], self.ledger, places
        )
        positions = places.searchsorted(self.members).clip(max=len(places) - 1)
        inner.set_members(positions[places[positions] == self.members])
        self._gram, inner._gram, inner.outer = np.empty(0), self._gram, self
        return inner

    def absorb(self, inner: "Workspace") -> None:
        """Take over what a smaller view found, and bring the other variables up to date in one pass."""
        places, self._gram = inner.places, inner._gram
        assert places is not None
        inner.drop_cache()
        changes = inner.beta - self.beta[places]
        moved, others = np.flatnonzero(changes), np.ones(self.size, bool)
        others[places] = False
        self._subtract(places[moved], changes[moved], np.flatnonzero(others))
        self.beta[places], self.residual[places] = inner.beta, inner.residual
        self.set_members(places[inner.members])

    def recompute(self, error: float, reach: float, with_support: bool) -> None:
        """Recompute in float64 each residual that an `error` could put within `reach`, as in `narrow`.

        Corrections that come near `error` widen the search.
        """
        problem, ledger = self.problem, self.ledger
        if self._cache is not None and self._cache.tiles is not ledger.tiles:
            self.drop_cache()
        sources, coefficients = support(problem, self.beta)
        pending = np.ones(self.size, bool)
        while True:
            self.choose(LARGEST_BLOCK, 0)
            near = np.arange(self.size) if error == np.inf else self.near(reach, 2 * error, with_support)
            near = near[pending[near]]
            if not len(near):
                ledger.drift = 0.0
                return
            pull = ledger.product(problem.rows[near], sources, coefficients, ledger.gram.exact)
            exact = problem.target[near] - pull
            error = max(error, 2 * float(np.abs(exact - self.residual[near]).max()))
            self.residual[near], pending[near] = exact, False

    def spoils_objectives(self, noise: float, tol: float) -> bool:
        return bool(spoils_objectives(self.problem, self.beta, self.residual, noise, tol))

    def assess(self) -> tuple[Assessment, float]:
        """The standing of the current point, and the rounding floor of its violation."""
        floor = rounding_floor(self.problem, self.beta, self.ledger.gram.diagonal)
        return assess(self.problem, self.beta, self.residual), floor
