"""Kernel values between two sets of rows, as a block or as weighted sums, on many threads."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.kernels import sweep as compiled_tile
from widemargin.kernels.layout import dense_rows, to_dense
from widemargin.kernels.sweep import CHUNK, NO_SUMS, NO_WEIGHTS, Array, Formula, Rows, Scratch, Weights, sweep
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import MOST_LANES, aligned_zeros, padded

# Work is counted in rough processor cycles, and never timed, so that results repeat.
WORTH_A_THREAD = 250_000
_BETWEEN_SIGNALS = 60_000_000
_SLOTS_IN_CACHE = 1000  # a sparse panel with more columns is slow to pack
_CALLABLE_VALUES = 1 << 21  # asked of a callable at a time

_local = threading.local()


def single_sum(coefficients: Array) -> Weights:
    return Weights(np.array([0, len(coefficients)]), np.arange(len(coefficients)), coefficients)


class Tiles(ABC):
    """The kernel between *left* and *right* rows, which are picked by int64 indices."""

    dtype: Any = np.float64
    cost: float  # of one value, in cycles
    spare_lines = 0  # worth computing unasked, to be spared packing the left rows again
    is_stored = False  # whether values are read rather than computed

    def block(self, left_rows: Array, right_rows: Array, threads: int = 1, out: Array | None = None) -> Array:
        """K[j, i] for right row j and left row i. Each line is padded to whole vectors with finite values."""
        if out is None:
            out = np.empty((len(right_rows), padded(len(left_rows))), self.dtype)
        if out.size:
            self._spread(left_rows, right_rows, NO_WEIGHTS, NO_SUMS, out, threads)
        return out

    def sums(self, left_rows: Array, right_rows: Array, weights: Weights, threads: int = 1) -> Array:
        """weights @ K in float64: a line for each sum, a column for each left row."""
        sums = np.zeros((len(weights.starts) - 1, len(left_rows)))
        if len(right_rows):
            self._spread(left_rows, right_rows, weights, sums, np.empty((0, 0), self.dtype), threads)
        return sums

    def product(self, left_rows: Array, right_rows: Array, coefficients: Array, threads: int = 1) -> Array:
        """Σ_j coefficients[j] · K[j, i] for each left row i."""
        return self.sums(left_rows, right_rows, single_sum(coefficients), threads)[0]

    @abstractmethod
    def _spread(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None: ...


class CompiledTiles(Tiles):
    def __init__(self, formula: Formula, left: Rows, right: Rows, sparse_width: int = 0) -> None:
        self.formula, self.left, self.right, self.sparse_width = formula, left, right, sparse_width
        self.dtype = right.dense.dtype
        self._width = 0 if formula.pairwise == compiled_tile.LOOKUP else right.dense.shape[1]
        self._slots = 0
        if sparse_width:
            self._slots = min(sparse_width, MOST_LANES * int(np.diff(left.starts).max(initial=0)))
        entries = len(right.values) / max(1, len(right.norms))
        self.cost = (0.3 + self._width / 32 + entries / 12) * (1 if self.dtype == np.float32 else 2.3)
        if self._slots > _SLOTS_IN_CACHE:
            self.spare_lines = 700
        if formula.pairwise == compiled_tile.LOOKUP:
            self.cost, self.is_stored = 1.5, True

    @classmethod
    def stored(cls, values: Array) -> "CompiledTiles":
        """Values that are known already, with a line for each right row."""
        rows = dense_rows(values)
        return cls(Formula(compiled_tile.LOOKUP, compiled_tile.POWER), rows, rows)

    def against(self, right: Rows) -> "CompiledTiles":
        """The same left rows against others, which are arranged and rounded alike."""
        tiles = copy.copy(self)
        tiles.right = right
        return tiles

    def new_scratch(self, outputs: int = 1) -> Scratch:
        step = MOST_LANES * 4 // self.dtype.itemsize
        return Scratch(
            aligned_zeros(self._width * step, self.dtype),
            aligned_zeros((self._slots + 1) * step, self.dtype),
            np.zeros(self.sparse_width, np.int64),
            aligned_zeros((CHUNK + 2) * step, self.dtype).reshape(-1, step),
            np.zeros(step, np.int64),
            np.zeros(outputs, np.int64),
        )

    def _own_scratch(self, outputs: int) -> Scratch:
        """This thread's, kept between sweeps. It must never be stored: its holder could change threads."""
        kept, needs = _local.__dict__, (self._width, self._slots, self.sparse_width, outputs)
        known, scratch = kept.get(self.dtype, ((-1, -1, -1, -1), None))
        if known[2] != needs[2] or known[0] < needs[0] or known[1] < needs[1] or known[3] < needs[3]:
            kept[self.dtype] = needs, (scratch := self.new_scratch(outputs))
        return scratch

    def _spread(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        count = len(left_rows)
        end = padded(count) if len(block) else count
        work = count * (len(right_rows) + 8) * self.cost
        operands = self.formula, self.left, left_rows, self.right, right_rows, weights, sums, block
        if work < 2 * WORTH_A_THREAD:
            sweep(*operands, 0, end, self._own_scratch(len(sums)))
            return
        threads = min(threads, int(work / WORTH_A_THREAD))
        pieces = threads * max(min(4, int(work / threads / 4e6)), 1 + int(work / threads / _BETWEEN_SIGNALS))
        size = padded(-(-count // pieces))
        parallel_map(
            lambda begin: sweep(*operands, begin, min(begin + size, end), self._own_scratch(len(sums))),
            range(0, count, size),
            threads,
        )


def take(items: Any, rows: Array) -> Any:
    """Some rows of an array, a sparse matrix, a data frame or a list."""
    if hasattr(items, "iloc"):
        return items.iloc[rows]
    return items[rows] if hasattr(items, "shape") else [items[row] for row in rows]


class CallableTiles(Tiles):
    """A user's function, called from one thread on pieces of bounded size."""

    cost = 50.0

    def __init__(self, function: Callable[[Any, Any], Any], left: Any, right: Any) -> None:
        self.function, self.left, self.right = function, left, right

    def _spread(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        right, size = take(self.right, right_rows), padded(1 + _CALLABLE_VALUES // len(right_rows))
        for begin in range(0, len(left_rows), size):
            rows = left_rows[begin : begin + size]
            values = self.function(take(self.left, rows), right)
            values = np.asarray(to_dense(values), np.float64)
            if values.shape != (len(rows), len(right_rows)):
                raise ValueError(
                    f"The kernel function returned shape {values.shape} for {len(rows)} rows against "
                    f"{len(right_rows)}. It must return one value for each pair."
                )
            if not np.isfinite(values).all():
                raise ValueError("The kernel function returned NaN or infinity.")
            if len(block):
                block[:, begin : begin + len(rows)] = values.T
                block[:, len(left_rows) :] = 0
            else:
                known = CompiledTiles.stored(np.ascontiguousarray(values.T))
                everything = np.arange(len(rows)), np.arange(len(right_rows))
                sums[:, begin : begin + len(rows)] = known.sums(*everything, weights)
