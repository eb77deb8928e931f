"""The kernel among the training rows, which is never stored unless it is small."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.kernels import sweep
from widemargin.kernels.gemm import GemmTiles, operand_for
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import ColumnLayout, is_dense, is_mostly_constant, row_count
from widemargin.kernels.rounding import Rounding, round_rows
from widemargin.kernels.sweep import Array, PackedRows
from widemargin.kernels.tiles import WORTH_CACHING, CallableTiles, CompiledTiles, Tiles
from widemargin.runtime.threads import parallel_map

_FEWEST_STORED_FEATURES = 256  # narrower rows are too quick for a call of BLAS to pay
_BAND = 64  # rows computed at a time, up to the diagonal
_SAFE_IN_FLOAT32 = 1e-8, 1e12  # for the largest kernel value


def is_worth_storing(X: Any, cache_bytes: int) -> bool:
    """Rows that are fewer than their features are mostly support vectors, so all of K is needed."""
    if not is_dense(X) or X.shape[1] < _FEWEST_STORED_FEATURES:
        return False
    return len(X) <= X.shape[1] and 8 * len(X) ** 2 <= cache_bytes and not is_mostly_constant(X)


def arranged(kernel: Kernel, X: Any) -> tuple[ColumnLayout, PackedRows]:
    layout = ColumnLayout.choose(kernel, X)
    rows = layout.arrange(X)
    guarded = layout.guarded(kernel, rows)
    return guarded, rows if guarded is layout else guarded.arrange(X)


class Gram:
    """K for the solver: `exact` in float64, and `fast` in float32 where that is good enough to steer by.

    X is a float64 matrix, the kernel matrix if precomputed, or whatever a callable kernel takes.
    """

    def __init__(
        self, kernel: Kernel, X: Any, cache_bytes: int, threads: Callable[[], int] = lambda: 1
    ) -> None:
        self.kernel = kernel
        self._rounding: Rounding | None = None
        self.size = row_count(X)
        self.exact: Tiles
        if kernel.name == "precomputed":
            self.exact = CompiledTiles.stored(X)
        elif kernel.function is not None:
            self.exact = CallableTiles(kernel.function, X, X)
            if self.size**2 * 8 <= min(max(cache_bytes, 4 << 20), 32 << 20):
                everything = np.arange(self.size)
                self.exact = CompiledTiles.stored(self.exact.block(everything, everything))
        elif is_worth_storing(X, cache_bytes) and (operand := operand_for(kernel.formula, X)) is not None:
            self.diagonal = self._bounds(operand.norms)
            self.exact = CompiledTiles.stored(
                GemmTiles(kernel.formula, operand, operand).symmetric(threads())
            )
        else:
            self._layout, rows = arranged(kernel, X)
            self.exact = CompiledTiles(kernel.formula, rows, rows, self._layout.sparse_width)

    @cached_property
    def diagonal(self) -> Array:
        """K[i, i]. Its square root bounds the row's share in any rounding error."""
        if self.kernel.is_radial:
            return np.ones(self.size)
        if not isinstance(self.exact, CompiledTiles):
            pieces = np.array_split(np.arange(self.size), 1 + self.size // 128)
            return np.concatenate([self.exact.block(rows, rows).diagonal() for rows in pieces])
        rows = self.exact.right
        if self.exact.is_stored:
            return rows.dense.diagonal().copy()
        return self._bounds(np.einsum("ij,ij->i", rows.dense, rows.dense) + rows.norms)

    def _bounds(self, squared_norms: Array) -> Array:
        formula = self.kernel.formula
        if self.kernel.is_radial:
            return np.ones(self.size)
        with np.errstate(over="ignore", invalid="ignore"):
            bound = (formula.factor * squared_norms + abs(formula.offset)) ** formula.degree
        if not bound.max() < 1e150:
            raise ValueError(
                f"The {self.kernel.name} kernel overflows on this data: the dual coefficients or intercepts "
                "are not finite at this scale. Scale the features down, for example with StandardScaler."
            )
        return np.ones(self.size) if formula.scalar_map == sweep.TANH else bound

    @cached_property
    def _rounded(self) -> tuple[Tiles, float]:
        if isinstance(self.exact, CompiledTiles) and not self.exact.is_stored:
            low, high = _SAFE_IN_FLOAT32
            rounded = round_rows(self.kernel, self.exact.right) if low < self.diagonal.max() < high else None
            if rounded is not None:
                self._rounding, rows, roughness = rounded
                return CompiledTiles(self._rounding.formula, rows, rows, self.exact.sparse_width), roughness
        return self.exact, 1.0

    @property
    def fast(self) -> Tiles:
        return self._rounded[0]

    @property
    def roughness(self) -> float:
        """How many roundoffs a `fast` value may be off, relative to the diagonal."""
        return self._rounded[1]

    def store(self, room: int, threads: int) -> int:
        """Compute all of `fast` now, if reading it is faster and it fits in `room`. Return the bytes used."""
        fast = self.fast
        if fast.cost < WORTH_CACHING or self.size**2 * np.dtype(fast.dtype).itemsize > room:
            return 0
        self.diagonal  # noqa: B018  (found while the rows are at hand)
        matrix, rows = np.empty((self.size, self.size), fast.dtype), np.arange(self.size)

        def fill(begin: int) -> None:
            band = slice(begin, begin + _BAND)
            values = fast.block(rows[band], rows[: band.stop])[:, : len(rows[band])]
            matrix[: band.stop, band], matrix[band, : band.stop] = values, values.T

        parallel_map(
            fill, range(0, self.size, _BAND)[::-1], 1 if isinstance(fast, CallableTiles) else threads
        )
        self._rounded = CompiledTiles.stored(matrix), self.roughness
        self.exact = self.fast if fast is self.exact else self.exact
        return matrix.nbytes

    def against(self, others: Any, exactly: bool) -> Tiles:
        """The values of a built-in kernel between these rows, on the left, and `others`."""
        own, rows = self.exact if exactly else self.fast, self._layout.arrange(others)
        assert isinstance(own, CompiledTiles)
        return own.against(rows if exactly or self._rounding is None else self._rounding.apply(rows)[0])
