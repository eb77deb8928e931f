"""Kernel lines kept for one view, where reading a value is far cheaper than computing it."""

import numpy as np

from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import WORTH_A_THREAD
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import aligned_empty, padded
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.lines import Lines, gather, reserve, subtract_lines
from widemargin.solvers.problem import Floats, Indices

COST_WORTH_CACHING = 3.0  # cycles for a value, about 90 dense features
_FEWEST_LINES = 256
_READING = 0.4  # cycles for a value


class LineCache:
    """Lines are added until the room runs out and are never evicted: by then the view is narrowed."""

    def __init__(self, rows: Indices, room: int, ledger: Ledger) -> None:
        self.rows, self.ledger, self.tiles = rows, ledger, ledger.tiles
        values = aligned_empty(room * padded(len(rows)), self.tiles.dtype).reshape(room, -1)
        self.lines = Lines(values, np.full(len(rows), -1))
        self.used, self.is_full = 0, False
        ledger.cache_bytes -= values.nbytes

    @classmethod
    def if_worthwhile(cls, rows: Indices, ledger: Ledger) -> "LineCache | None":
        line_bytes = padded(len(rows)) * np.dtype(ledger.tiles.dtype).itemsize
        room = min(len(rows), ledger.cache_bytes * 3 // 4 // line_bytes)  # narrower views get the rest
        worthwhile = ledger.tiles.cost >= COST_WORTH_CACHING and room >= min(len(rows), _FEWEST_LINES)
        return cls(rows, room, ledger) if worthwhile else None

    def release(self) -> None:
        self.ledger.cache_bytes += self.lines.values.nbytes

    def fill_block(self, members: Indices, gram: Array) -> bool:
        """Copy out the kernel among the members, computing the missing lines. False if they don't fit."""
        values, slots = self.lines
        missing = np.empty(len(members), np.int64)
        count = reserve(self.lines, self.used, members, self.rows, missing)
        if self.used + count > len(values):
            slots[slots >= self.used], self.is_full = -1, True
            return False
        self.tiles.block(
            self.rows, missing[:count], self.ledger.threads, values[self.used : self.used + count]
        )
        self.ledger.charge(count * len(self.rows), self.tiles)
        self.used += count
        gather(self.lines, members, gram)
        return True

    def subtract(self, moved: Indices, changes: Floats, residual: Floats) -> tuple[Indices, Floats]:
        """Apply the changes whose lines are here to all residuals. Return the others."""
        slots, size, threads = self.lines.slots[moved], len(self.rows), self.ledger.threads
        held = slots >= 0
        operands = self.lines.values, slots[held], changes[held], residual
        work = _READING * size * len(operands[1])
        self.ledger.work += work
        share = padded(-(-size // max(1, min(threads, int(work / WORTH_A_THREAD)))))
        parallel_map(
            lambda begin: subtract_lines(*operands, begin, min(begin + share, size)),
            range(0, size, share),
            threads,
        )
        return moved[~held], changes[~held]
