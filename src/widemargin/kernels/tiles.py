"""Kernel values between two sets of rows, as a block or as weighted sums, on many threads."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from widemargin.kernels import sweep as compiled_tile
from widemargin.kernels.layout import dense_rows, to_dense
from widemargin.kernels.sweep import (
    CHUNK,
    NO_SUMS,
    NO_WEIGHTS,
    Array,
    Formula,
    PackedRows,
    Scratch,
    Weights,
    sweep,
)
from widemargin.runtime.interrupts import check_interrupts
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import LONG_BYTES, aligned_zeros, padded

# Work is counted in rough processor cycles, and never timed, so that results repeat.
WORTH_A_THREAD = 250_000  # handing work to a thread takes about 50 µs
WORTH_CACHING = 3.0  # for a value, about 90 dense features. Cheaper ones are as soon computed as read
_WORTH_MIRRORING = 1.0  # a cheaper value is as soon computed as copied across the diagonal
_BETWEEN_SIGNALS = 60_000_000  # so that Ctrl-C is heard within a few hundredths of a second
_SLOTS_IN_CACHE = 1000  # a sparse panel with more columns is slow to pack
_CALLABLE_VALUES = 1 << 21  # asked of a callable at a time

_local = threading.local()


def single_sum(coefficients: Array) -> Weights:
    return Weights(np.array([0, len(coefficients)]), np.arange(len(coefficients)), coefficients)


def _piece_count(work: float, threads: int) -> int:
    """Enough for the threads to end together, and for Ctrl-C to be heard."""
    return threads * max(min(4, int(work / threads / 4e6)), 1 + int(work / threads / _BETWEEN_SIGNALS))


class Tiles(ABC):
    """The kernel between *left* and *right* rows, which are picked by int64 indices."""

    dtype: Any = np.float64
    cost: float  # of one value, in cycles
    spare_rows = 0  # worth computing unasked, to be spared packing the left rows again
    is_stored = False  # whether values are read rather than computed

    def block(self, left_rows: Array, right_rows: Array, threads: int = 1, out: Array | None = None) -> Array:
        """K[j, i] for right row j and left row i. Each row is padded to whole vectors with finite values."""
        if out is None:
            out = np.empty((len(right_rows), padded(len(left_rows))), self.dtype)
        if out.size:
            self.evaluate(left_rows, right_rows, NO_WEIGHTS, NO_SUMS, out, threads)
        return out

    def square(self, rows: Array, threads: int = 1, out: Array | None = None) -> Array:
        """The `block` of some rows with themselves."""
        return self.block(rows, rows, threads, out)

    def sums(self, left_rows: Array, right_rows: Array, weights: Weights, threads: int = 1) -> Array:
        """weights @ K in float64: a row for each sum, a column for each left row."""
        sums = np.zeros((len(weights.starts) - 1, len(left_rows)))
        if len(right_rows):
            self.evaluate(left_rows, right_rows, weights, sums, np.empty((0, 0), self.dtype), threads)
        return sums

    def product(self, left_rows: Array, right_rows: Array, coefficients: Array, threads: int = 1) -> Array:
        """Σ_j coefficients[j] · K[j, i] for each left row i."""
        return self.sums(left_rows, right_rows, single_sum(coefficients), threads)[0]

    def products(
        self, left_rows: Array, right_rows: Array, coefficients: Array, segments: Array, threads: int = 1
    ) -> Array:
        """For each (a, b, c, d) in `segments`, the `product` of left rows a to b with right rows c to d."""
        out = np.zeros(len(left_rows))
        for a, b, c, d in segments[segments[:, 0] < segments[:, 1]].tolist():
            out[a:b] = self.product(left_rows[a:b], right_rows[c:d], coefficients[c:d], threads)
        return out

    @abstractmethod
    def evaluate(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        """Fill `block` if it has rows, and otherwise add to `sums`."""


class CompiledTiles(Tiles):
    def __init__(self, formula: Formula, left: PackedRows, right: PackedRows, sparse_width: int = 0) -> None:
        self.formula, self.left, self.right, self.sparse_width = formula, left, right, sparse_width
        self.dtype = right.dense.dtype
        self._width = 0 if formula.pairwise == compiled_tile.LOOKUP else right.dense.shape[1]
        self._slots = 0
        if sparse_width:
            self._slots = min(sparse_width, LONG_BYTES // 4 * int(np.diff(left.starts).max(initial=0)))
        entries = len(right.values) / max(1, len(right.norms))
        # As measured: the scalar map, 32 dense products to a cycle, and 12 sparse ones.
        self.cost = (0.3 + self._width / 32 + entries / 12) * (1 if self.dtype == np.float32 else 2.3)
        if self._slots > _SLOTS_IN_CACHE:
            self.spare_rows = 700  # packing then costs as much as these
        if formula.pairwise == compiled_tile.LOOKUP:
            self.cost, self.is_stored = 1.5, True

    @classmethod
    def stored(cls, values: Array) -> "CompiledTiles":
        """Values that are known already, with a row for each right row."""
        rows = dense_rows(values)
        return cls(Formula(compiled_tile.LOOKUP, compiled_tile.POWER), rows, rows)

    def against(self, right: PackedRows) -> "CompiledTiles":
        """The same left rows against others, which are arranged and rounded alike."""
        tiles = copy.copy(self)
        tiles.right = right
        return tiles

    def scratch(self, outputs: int = 1) -> Scratch:
        """This thread's, for the call in hand. It must never be stored: its holder could change threads."""
        kept, needs = _local.__dict__, (self._width, self._slots, self.sparse_width, outputs)
        known, scratch = kept.get(self.dtype, ((-1, -1, -1, -1), None))
        if known[2] != needs[2] or known[0] < needs[0] or known[1] < needs[1] or known[3] < needs[3]:
            step = LONG_BYTES // self.dtype.itemsize
            scratch = Scratch(
                aligned_zeros(self._width * step, self.dtype),
                aligned_zeros((self._slots + 1) * step, self.dtype),
                np.zeros(self.sparse_width, np.uint32),
                aligned_zeros((CHUNK + 2) * step, self.dtype).reshape(-1, step),
                np.zeros(step, np.int64),
                np.zeros(outputs, np.int64),
            )
            kept[self.dtype] = needs, scratch
        return scratch

    def evaluate(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        count = len(left_rows)
        end = padded(count) if len(block) else count
        work = count * (len(right_rows) + 8) * self.cost
        operands = self.formula, self.left, left_rows, self.right, right_rows, weights, sums, block
        if work < 2 * WORTH_A_THREAD:
            sweep(*operands, np.array([[0, end, 0, len(right_rows)]]), False, self.scratch(len(sums)))
            return
        threads = min(threads, int(work / WORTH_A_THREAD))
        size = padded(-(-count // _piece_count(work, threads)))
        segments = np.array([[[at, min(at + size, end), 0, len(right_rows)]] for at in range(0, count, size)])
        parallel_map(
            lambda piece: sweep(*operands, piece, False, self.scratch(len(sums))), list(segments), threads
        )

    def square(self, rows: Array, threads: int = 1, out: Array | None = None) -> Array:
        """Only one triangle is computed."""
        count, work = len(rows), len(rows) ** 2 / 2 * self.cost
        if self.is_stored or self.cost < _WORTH_MIRRORING:
            return super().square(rows, threads, out)
        out = np.empty((count, padded(count)), self.dtype) if out is None else out
        threads = max(1, min(threads, int(work / WORTH_A_THREAD)))
        pieces = _piece_count(work, threads)
        edges = np.unique([padded(int(count * (piece / pieces) ** 0.5)) for piece in range(pieces + 1)])
        segments = [np.array([[begin, end, 0, count]]) for begin, end in pairwise(edges)]
        operands = self.formula, self.left, rows, self.right, rows, NO_WEIGHTS, NO_SUMS, out
        parallel_map(lambda piece: sweep(*operands, piece, True, self.scratch()), segments, threads)
        return out

    def products(
        self, left_rows: Array, right_rows: Array, coefficients: Array, segments: Array, threads: int = 1
    ) -> Array:
        """Many small products stay in compiled code. Large ones are each shared among the threads."""
        pieces = [segments]
        if len(left_rows) * len(right_rows) * self.cost > 2 * WORTH_A_THREAD:
            works = (segments[:, 1] - segments[:, 0] + 8) * (segments[:, 3] - segments[:, 2] + 8) * self.cost
            if works.max() > min(_BETWEEN_SIGNALS, works.sum() / threads / 4):
                return super().products(left_rows, right_rows, coefficients, segments, threads)
            piece = max(WORTH_A_THREAD, min(_BETWEEN_SIGNALS, works.sum() / threads / 4))
            pieces = np.array_split(segments, 1 + int(works.sum() / piece))
        sums, no_block = np.zeros((1, len(left_rows))), np.empty((0, 0), self.dtype)
        operands = self.formula, self.left, left_rows, self.right, right_rows, single_sum(coefficients), sums
        parallel_map(lambda piece: sweep(*operands, no_block, piece, False, self.scratch()), pieces, threads)
        return sums[0]


def take(items: Any, rows: Array) -> Any:
    """Some rows of an array, a sparse matrix, a data frame or a list."""
    if type(items) is np.ndarray and items.flags.c_contiguous:  # `take` would copy any other whole
        return items.take(rows, axis=0)
    if hasattr(items, "iloc"):
        return items.iloc[rows]
    return items[rows] if hasattr(items, "shape") else [items[row] for row in rows]


class CallableTiles(Tiles):
    """A user's function, called from one thread on pieces of bounded size."""

    cost = 50.0

    def __init__(self, function: Callable[[Any, Any], Any], left: Any, right: Any) -> None:
        self.function, self.left, self.right = function, left, right

    def evaluate(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        right, size = take(self.right, right_rows), padded(1 + _CALLABLE_VALUES // len(right_rows))
        for begin in range(0, len(left_rows), size):
            check_interrupts()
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
