"""The kernel among the training rows, which is never stored unless it is small."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.kernels import sweep
from widemargin.kernels.arranging import ArrangedRows
from widemargin.kernels.centring import centred
from widemargin.kernels.gemm import GemmTiles, Operand, operand_for
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import constant_share, is_dense, row_count
from widemargin.kernels.pieces import in_float64, is_float64
from widemargin.kernels.rounding import Rounding, round_rows
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import WORTH_CACHING, CallableTiles, CompiledTiles, Tiles
from widemargin.runtime.threads import single_threaded_blas

_FEWEST_STORED_FEATURES = 256  # narrower rows are too quick for a call of BLAS to pay
_MOSTLY_CONSTANT = 0.7  # of the cells; with more, the compiled tile's sparse part does less work than GEMM
_SAFE_IN_FLOAT32 = 1e-8, 1e12  # for the largest kernel value


def _operand_to_store(kernel: Kernel, X: Any, centre: Array | None, cache_bytes: int) -> Operand | None:
    """Rows that are fewer than their features are mostly support vectors, so all of K is needed."""
    if not is_dense(X) or X.shape[1] < _FEWEST_STORED_FEATURES:
        return None
    if len(X) > X.shape[1] or 8 * len(X) ** 2 > cache_bytes or constant_share(X) > _MOSTLY_CONSTANT:
        return None
    with single_threaded_blas():  # or BLAS's threads would go on spinning beside ours
        return operand_for(kernel.formula, in_float64(centred(X, centre)))


class Gram:
    """K for the solver: `exact` in float64, and `fast` in float32 where that is good enough to steer by.

    X is a matrix, the kernel matrix if precomputed, or whatever a callable kernel takes. A built-in kernel
    is of the rows less `centre`.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Any,
        cache_bytes: int,
        threads: Callable[[], int] = lambda: 1,
        centre: Array | None = None,
    ) -> None:
        self.kernel, self.size = kernel, row_count(X)
        self.matrix = X if kernel.name == "precomputed" else None
        self._rows: ArrangedRows | None = None  # if the compiled tile computes the values
        self._rounding: Rounding | None = None
        self.exact: Tiles
        if kernel.name == "precomputed" and is_float64(X):
            self.exact = CompiledTiles.stored(X)
        elif kernel.name == "precomputed":
            everything = np.arange(self.size)
            self.exact = CallableTiles(lambda left, right: X[np.ix_(left, right)], everything, everything)
            if X.dtype == np.float32 and X.flags.c_contiguous and X.flags.aligned:
                self._rounded = CompiledTiles.stored(X), np.ones(self.size)
        elif kernel.function is not None:
            self.exact = CallableTiles(kernel.function, X, X)
            if self.size**2 * 8 <= min(max(cache_bytes, 4 << 20), 32 << 20):
                self.exact = CompiledTiles.stored(self.exact.square(np.arange(self.size)))
        elif (operand := _operand_to_store(kernel, X, centre, cache_bytes)) is not None:
            self.diagonal = self._bounds(operand.norms)
            self.exact = CompiledTiles.stored(
                GemmTiles(kernel.formula, operand, operand).symmetric(threads())
            )
        else:
            self._rows = ArrangedRows(kernel, X, centre, threads)
            self.exact = self._rows.tiles()

    @cached_property
    def diagonal(self) -> Array:
        """K[i, i]. Its square root bounds the row's share in any rounding error."""
        if self.kernel.is_radial:
            return np.ones(self.size)
        if self._rows is not None:
            norms = self._rows.map(lambda rows, _: np.einsum("ij,ij->i", rows.dense, rows.dense) + rows.norms)
            return self._bounds(np.concatenate(norms))
        if isinstance(self.exact, CompiledTiles):
            return self.exact.right.dense.diagonal().copy()
        pieces = np.array_split(np.arange(self.size), 1 + self.size // 128)
        return np.concatenate([self.exact.square(rows).diagonal() for rows in pieces])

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
    def _rounded(self) -> tuple[Tiles, Array]:
        if self._rows is not None:
            low, high = _SAFE_IN_FLOAT32
            rounded = round_rows(self._rows) if low < self.diagonal.max() < high else None
            if rounded is not None:
                self._rounding, rows, roughness = rounded
                return CompiledTiles(
                    self._rounding.formula, rows, rows, self._rows.layout.sparse_width
                ), roughness
        return self.exact, np.ones(self.size)

    @property
    def fast(self) -> Tiles:
        return self._rounded[0]

    @property
    def roughness(self) -> Array:
        """How many roundoffs each row's `fast` values may be off, relative to the diagonal."""
        return self._rounded[1]

    def store(self, room: int, threads: int) -> int:
        """Compute all of `fast` now, if reading it is faster and it fits in `room`. Return the bytes used."""
        fast = self.fast
        if fast.cost < WORTH_CACHING or self.size**2 * np.dtype(fast.dtype).itemsize > room:
            return 0
        matrix = fast.square(np.arange(self.size), threads)
        self._rounded = CompiledTiles.stored(matrix), self.roughness
        self.exact = self.fast if fast is self.exact else self.exact
        return matrix.nbytes

    def against(self, others: Any, exactly: bool) -> Tiles:
        """The values of a built-in kernel between these rows, on the left, and `others`."""
        own = self.exact if exactly else self.fast
        assert isinstance(own, CompiledTiles) and self._rows is not None
        rows = self._rows.layout.arrange(others)
        return own.against(rows if exactly or self._rounding is None else self._rounding.apply(rows)[0])
