"""Kernel rows kept for one subproblem, where reading a value is far cheaper than computing it."""

import numpy as np

from widemargin.dual.problem import Floats, Indices, Mask
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import WORTH_A_THREAD, WORTH_CACHING, Tiles
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import aligned_empty, padded
from widemargin.solvers.backend import Resources
from widemargin.solvers.kernel_rows import KernelRows, gather, reserve, subtract_rows

_FEWEST_ROWS = 256  # fewer wouldn't hold the first working sets
READING = 0.4  # cycles for a value


def room_for_rows(tiles: Tiles, count: int, length: int, cache_bytes: int) -> int | None:
    """How many of `count` kernel rows of this length to make room for; None if a cache isn't worthwhile."""
    row_bytes = length * np.dtype(tiles.dtype).itemsize
    room = min(count, cache_bytes * 3 // 4 // row_bytes)  # shrunk subproblems get the rest
    return room if tiles.cost >= WORTH_CACHING and room >= min(count, _FEWEST_ROWS) else None


class KernelCache:
    """Every member of a working set gets its kernel row, until the cache `is_full`.

    From then on only free variables do, when they move, since those on a bound seldom move again.
    """

    def __init__(self, tiles: Tiles, rows: Indices, room: int, resources: Resources) -> None:
        self.tiles, self.rows, self.resources = tiles, rows, resources
        values = aligned_empty(room * padded(len(rows)), tiles.dtype).reshape(room, -1)
        self.cached = KernelRows(values, np.full(len(rows), -1))
        self.used, self.is_full = 0, False

    @classmethod
    def if_worthwhile(cls, tiles: Tiles, rows: Indices, resources: Resources) -> "KernelCache | None":
        room = room_for_rows(tiles, len(rows), padded(len(rows)), resources.cache_bytes)
        return None if room is None else cls(tiles, rows, room, resources)

    def fill(self, members: Indices, kernel: Array) -> bool:
        """Copy out the kernel among the members, computing the missing rows. False if they don't fit."""
        count = int(np.count_nonzero(self.cached.slots[members] < 0))
        self.is_full |= self.used + count > len(self.cached.values)
        if self.is_full and count:
            return False
        self._add(members)
        gather(self.cached, members, kernel)
        return True

    def admit(self, variables: Indices, is_free: Mask) -> None:
        """Add as many of their rows as fit, in place of those of variables that aren't free."""
        values, slots = self.cached
        variables = variables[is_free[variables] & (slots[variables] < 0)]
        if self.used + len(variables) > len(values):
            slots[~is_free] = -1
            self.used = int(np.count_nonzero(slots >= 0))
            beyond, holes = np.flatnonzero(slots >= self.used), np.setdiff1d(np.arange(self.used), slots)
            for variable, hole in zip(beyond, holes, strict=True):
                values[hole], slots[variable] = values[slots[variable]], hole
        self._add(variables[: len(values) - self.used])

    def _add(self, variables: Indices) -> None:
        missing = np.empty(len(variables), np.int64)
        count = reserve(self.cached, self.used, variables, self.rows, missing)
        block = self.cached.values[self.used : self.used + count]
        self.tiles.block(self.rows, missing[:count], self.resources.threads, block)
        self.resources.work.add_values(count * len(self.rows), self.tiles)
        self.used += count

    def subtract(self, moved: Indices, changes: Floats, gradient: Floats) -> tuple[Indices, Floats]:
        """Apply the changes whose kernel rows are here to the whole gradient. Returns the others."""
        slots, size, threads = self.cached.slots[moved], len(self.rows), self.resources.threads
        held = slots >= 0
        operands = self.cached.values, slots[held], changes[held], gradient
        work = READING * size * len(operands[1])
        self.resources.work.cycles += work
        share = padded(-(-size // max(1, min(threads, int(work / WORTH_A_THREAD)))))
        parallel_map(
            lambda begin: subtract_rows(*operands, begin, min(begin + share, size)),
            range(0, size, share),
            threads,
        )
        return moved[~held], changes[~held]
