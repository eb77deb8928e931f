"""Kernel rows kept for one subproblem, where reading a value is far cheaper than computing it."""

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import WORTH_A_THREAD, WORTH_CACHING, Tiles
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import aligned_empty, padded
from widemargin.solvers.backend import Resources
from widemargin.solvers.kernel_rows import KernelRows, gather, reserve, subtract_rows

_FEWEST_ROWS = 256  # fewer wouldn't hold the first working sets
_READING = 0.4  # cycles for a value


class KernelCache:
    """Kernel rows are added until the room runs out, and never evicted: by then the subproblem is shrunk."""

    def __init__(self, tiles: Tiles, rows: Indices, room: int, resources: Resources) -> None:
        self.tiles, self.rows, self.resources = tiles, rows, resources
        values = aligned_empty(room * padded(len(rows)), tiles.dtype).reshape(room, -1)
        self.cached = KernelRows(values, np.full(len(rows), -1))
        self.used, self.is_full = 0, False

    @classmethod
    def if_worthwhile(cls, tiles: Tiles, rows: Indices, resources: Resources) -> "KernelCache | None":
        row_bytes = padded(len(rows)) * np.dtype(tiles.dtype).itemsize
        room = min(len(rows), resources.cache_bytes * 3 // 4 // row_bytes)  # shrunk subproblems get the rest
        is_worthwhile = tiles.cost >= WORTH_CACHING and room >= min(len(rows), _FEWEST_ROWS)
        return cls(tiles, rows, room, resources) if is_worthwhile else None

    def fill(self, members: Indices, kernel: Array) -> bool:
        """Copy out the kernel among the members, computing the missing rows. False if they don't fit."""
        values, slots = self.cached
        missing = np.empty(len(members), np.int64)
        count = reserve(self.cached, self.used, members, self.rows, missing)
        if self.used + count > len(values):
            slots[slots >= self.used], self.is_full = -1, True
            return False
        self.tiles.block(
            self.rows, missing[:count], self.resources.threads, values[self.used : self.used + count]
        )
        self.resources.work.add_values(count * len(self.rows), self.tiles)
        self.used += count
        gather(self.cached, members, kernel)
        return True

    def subtract(self, moved: Indices, changes: Floats, gradient: Floats) -> tuple[Indices, Floats]:
        """Apply the changes whose kernel rows are here to the whole gradient. Returns the others."""
        slots, size, threads = self.cached.slots[moved], len(self.rows), self.resources.threads
        held = slots >= 0
        operands = self.cached.values, slots[held], changes[held], gradient
        work = _READING * size * len(operands[1])
        self.resources.work.cycles += work
        share = padded(-(-size // max(1, min(threads, int(work / WORTH_A_THREAD)))))
        parallel_map(
            lambda begin: subtract_rows(*operands, begin, min(begin + share, size)),
            range(0, size, share),
            threads,
        )
        return moved[~held], changes[~held]
