"""The variables that the outer loop sees, with their residuals, on this machine's threads."""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.gram import Gram
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import WORTH_A_THREAD, Tiles
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import aligned_zeros, padded
from widemargin.solvers.conditions import Assessment, assess, rounding_floor
from widemargin.solvers.lines import Lines, commit, gather, reserve, subtract_lines
from widemargin.solvers.problem import Floats, Indices, Problem
from widemargin.solvers.selection import choose, empty_selection, find_near
from widemargin.solvers.tune import T

LARGEST_BLOCK = 4096


class Block(NamedTuple):
    """The `members` of a problem, with their kernel."""

    problem: Problem
    beta: Floats
    residual: Floats
    members: Indices
    gram: Array


class Ledger:
    """What all the views of one problem share: its kernel, its means, and what it has spent."""

    def __init__(self, gram: Gram, threads: int, cache_bytes: int) -> None:
        self.gram, self.threads, self.cache_bytes = gram, threads, cache_bytes
        self.precise = False
        self.evaluations = 0
        self.work = 0.0  # cycles

    @property
    def tiles(self) -> Tiles:
        return self.gram.exact if self.precise else self.gram.fast

    def charge(self, values: int, tiles: Tiles) -> None:
        self.evaluations += values
        self.work += values * tiles.cost

    def product(self, rows: Indices, sources: Indices, coefficients: Floats, tiles: Tiles) -> Floats:
        self.charge(len(rows) * len(sources), tiles)
        return tiles.product(rows, sources, coefficients, self.threads)


def restricted(problem: Problem, members: Indices) -> Problem:
    """The problem on some of its variables, which are in order."""
    arrays = (array[members] for array in problem[:4])
    return Problem(*arrays, problem.epsilon, int(np.searchsorted(members, problem.split)), problem.scale)  # type: ignore[call-arg, arg-type]


def support(problem: Problem, coefficients: Floats) -> tuple[Indices, Floats]:
    """The rows with a coefficient, each once, even where two variables stand for it."""
    present = np.flatnonzero(coefficients)
    if problem.split == len(coefficients):
        return problem.rows[present], coefficients[present]
    totals = np.bincount(problem.rows[present], coefficients[present])
    rows = np.flatnonzero(totals)
    return rows, totals[rows].astype(np.float64)


class Workspace:
    """A view of some variables. `narrow` makes a smaller view, and `absorb` takes its result back."""

    def __init__(self, problem: Problem, beta: Floats, residual: Floats, ledger: Ledger) -> None:
        self.problem, self.beta, self.ledger = problem, beta, ledger
        self.size = len(beta)
        self.residual = np.zeros(padded(self.size))[: self.size]  # with room for whole vectors
        self.residual[:] = residual
        capacity = 2 * min(self.size, LARGEST_BLOCK) + 8
        self._selection = empty_selection(self.size, capacity)
        self._block_size = 0
        self._found, self._changes = np.empty(max(capacity, self.size + 1), np.int64), np.empty(capacity)
        self._gram = np.empty((0, 0))
        self._lines: Lines | None = None
        self._lines_used = 0
        self._places = self._found  # where a narrowed view's variables are in its parent

    @classmethod
    def start(cls, problem: Problem, beta: Floats, ledger: Ledger) -> "Workspace":
        pull = ledger.product(problem.rows, *support(problem, beta), ledger.tiles)
        return cls(problem, beta.copy(), problem.target - pull, ledger)

    @property
    def ends(self) -> Floats:
        """For each sum, the extreme scores that the last `choose` saw."""
        return self._selection.ends

    def choose(self, keep: int, fresh: int) -> float:
        """Pick the next block. Return the KKT violation."""
        keep, fresh = min(keep, self.size), min(fresh, 4 * self.size)
        self._block_size, violation = choose(
            self.problem, self.beta, self.residual, self._selection, self._block_size, keep, fresh
        )
        self.ledger.work += 4 * self.size + 150_000
        return float(violation)

    def choose_free(self, most: int) -> None:
        """Let the next `choose` keep all the free variables, and not only those of the last block."""
        free = np.flatnonzero(self._is_free())[:most]
        self._selection.members[: len(free)], self._block_size = free, len(free)

    def count_free(self) -> int:
        return int(np.count_nonzero(self._is_free()))

    def _is_free(self) -> Array:
        return (self.beta != 0) & (self.problem.lower < self.beta) & (self.beta < self.problem.upper)

    def block(self) -> Block:
        """The chosen block, with its kernel."""
        members, ledger = self._selection.members[: self._block_size], self.ledger
        tiles, size = ledger.tiles, len(members)
        width = padded(size)
        if self._gram.size < size * width or self._gram.dtype != tiles.dtype:
            self._gram = aligned_zeros(width * width, tiles.dtype)
        gram = self._gram[: size * width].reshape(size, width)
        if self._fetch(members):
            assert self._lines is not None
            gather(*self._lines, members, gram)
        else:
            rows = self.problem.rows[members]
            tiles.block(rows, rows, ledger.threads, gram)
            ledger.charge(size * size, tiles)
        return Block(self.problem, self.beta, self.residual, members, gram)

    def _fetch(self, members: Indices) -> bool:
        """Have the members' lines in the cache, if a cache pays and they fit."""
        ledger, tiles = self.ledger, self.ledger.tiles
        width = padded(self.size)
        if self._lines is not None and self._lines.values.dtype != tiles.dtype:
            self._drop_lines()
        if self._lines is None:
            room = min(self.size, ledger.cache_bytes // (width * np.dtype(tiles.dtype).itemsize))
            if tiles.cost < T.cache_cost or room < min(self.size, 2 * len(members)) or self._lines_used < 0:
                return False
            values = np.empty(room * width + 16, tiles.dtype)
            skip = -values.ctypes.data % 64 // values.itemsize
            self._lines = Lines(
                values[skip : skip + room * width].reshape(room, width), np.full(self.size, -1)
            )
            ledger.cache_bytes -= self._lines.values.nbytes
        used = self._lines_used
        count = reserve(self._lines, used, members, self.problem.rows, self._found)
        if used + count > len(self._lines.values):
            self._lines.slots[self._lines.slots >= used] = -1
            return False
        tiles.block(
            self.problem.rows, self._found[:count], ledger.threads, self._lines.values[used : used + count]
        )
        ledger.charge(count * self.size, tiles)
        self._lines_used += count
        return True

    def _drop_lines(self) -> None:
        if self._lines is not None:
            self.ledger.cache_bytes += self._lines.values.nbytes
            self._lines, self._lines_used = None, 0

    def apply(self, block: Block, values: Floats) -> tuple[int, float]:
        """Move the block to these values. Return how many variables moved, and their squared distance."""
        count, distance = commit(block.members, values, self.beta, self._found, self._changes)
        self._subtract(self._found[:count], self._changes[:count])
        return count, distance

    def _subtract(self, moved: Indices, changes: Floats, targets: Indices | None = None) -> None:
        """Bring residuals up to date with these changes: those of `targets`, or else all."""
        ledger, rows = self.ledger, self.problem.rows
        if self._lines is not None and self._lines.values.dtype == ledger.tiles.dtype:
            slots = self._lines.slots[moved]
            held = slots >= 0
            operands = self._lines.values, slots[held], changes[held], self.residual
            work = 0.4 * self.size * len(operands[1])
            ledger.work += work
            share = padded(-(-self.size // max(1, min(ledger.threads, int(work / WORTH_A_THREAD)))))
            parallel_map(
                lambda begin: subtract_lines(*operands, begin, min(begin + share, self.size)),
                range(0, self.size, share),
                ledger.threads,
            )
            moved, changes = moved[~held], changes[~held]
        if len(moved) and targets is None:
            self.residual -= ledger.product(rows, rows[moved], changes, ledger.tiles)
        elif len(moved):
            self.residual[targets] -= ledger.product(rows[targets], rows[moved], changes, ledger.tiles)

    @property
    def caches(self) -> bool:
        return self._lines is not None and self._lines_used + self._block_size // 2 < len(self._lines.values)

    def narrow(self, reach: float, most: float) -> "Workspace | None":
        """A view of the variables near violation, if they are at most the fraction `most` of these."""
        count = find_near(self.problem, self.beta, self.residual, self.ends, reach, 0.0, self._found)
        if count > most * self.size:
            return None
        places = self._found[:count].copy()
        inner = Workspace(
            restricted(self.problem, places), self.beta[places], self.residual[places], self.ledger
        )
        inner._places = places
        members = self._selection.members[: self._block_size]
        positions = np.searchsorted(places, members).clip(max=count - 1)
        positions = positions[places[positions] == members][: len(inner._selection.members)]
        inner._selection.members[: len(positions)], inner._block_size = positions, len(positions)
        return inner

    def absorb(self, inner: "Workspace") -> None:
        """Take over what a narrowed view found, and bring the other variables up to date in one pass."""
        inner._drop_lines()
        places = inner._places
        changes = inner.beta - self.beta[places]
        moved = np.flatnonzero(changes)
        others = np.ones(self.size, bool)
        others[places] = False
        self._subtract(places[moved], changes[moved], np.flatnonzero(others))
        self.beta[places], self.residual[places] = inner.beta, inner.residual
        members = places[inner._selection.members[: inner._block_size]]
        self._selection.members[: len(members)], self._block_size = members, len(members)

    def recompute(self, error: float, with_support: bool) -> float:
        """Recompute in float64 each residual that could matter if it were off by `error`.

        Return the largest correction.
        """
        problem, ledger = self.problem, self.ledger
        sources, coefficients = support(problem, self.beta)
        pending, correction = np.ones(self.size, bool), 0.0
        while True:
            self.choose(self._block_size, 4)
            count = find_near(problem, self.beta, self.residual, self.ends, 0.5, 2 * error, self._found)
            wanted = self.beta != 0 if with_support else np.zeros(self.size, bool)
            wanted[self._found[:count]] = True
            near = np.flatnonzero(pending if error == np.inf else wanted & pending)
            if not len(near):
                return correction
            exact = problem.target[near] - ledger.product(
                problem.rows[near], sources, coefficients, ledger.gram.exact
            )
            correction = max(correction, float(np.abs(exact - self.residual[near]).max()))
            self.residual[near], pending[near] = exact, False
            error = max(error, 4 * correction)

    def assess(self) -> tuple[Assessment, float]:
        """The standing of the current point, and the rounding floor of its violation."""
        floor = rounding_floor(self.problem, self.beta, self.ledger.gram.diagonal)
        return assess(self.problem, self.beta, self.residual), floor
