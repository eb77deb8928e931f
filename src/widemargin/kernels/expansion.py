"""Weighted sums of kernel values between fixed vectors and new rows: the work of prediction."""

import copy
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from widemargin.kernels.arranging import ArrangedRows
from widemargin.kernels.gemm import Frame, GemmTiles, operand_for
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import is_dense, row_count, to_dense
from widemargin.kernels.pieces import in_float64
from widemargin.kernels.rounding import Rounding, round_rows
from widemargin.kernels.sweep import Array, PackedRows, Weights, sweep
from widemargin.kernels.tiles import CallableTiles, CompiledTiles

MOST_IN_FLOAT64 = 700  # vectors of a model that is too small to bother with float32
_PROBES = 192
_PROBE_SAFETY = 2.5  # the worst of very many rows against the worst of the probes
# A wrong sign is worse than a small error, and recomputing a few rows in a hundred costs little.
_SIGN_SAFETY, _ROUGHEST_FOR_SIGNS = 8.0, 0.02
_FEWEST_FOR_SIGNS = 1000  # rows, which repay the probes
_DENSE_WEIGHTS = 1 << 25  # cells
# The tile visits every sum for each chunk of vectors. From about 90 classes, that outweighs the kernel.
_MOST_SWEPT_SUMS = 4000
_WORTH_COMPILING = 2e9  # cycles: about as long as loading the compiled tile from the cache takes, twice over
_UNCOMPILED_CALL = 1e6  # cycles of Python


class Expansion:
    cost: float  # cycles for each row
    is_parallel = True

    def sums(self, X: Any) -> Array:
        """A row for each sum, a column for each row of X."""
        raise NotImplementedError

    def for_signs(self, count: int, biases: Array) -> "Expansion":
        """The quickest for so many rows whose sums, plus the biases, have the signs of these."""
        return self

    def cells(self, X: Any) -> float:
        """The numbers that one row of X takes up while it is scored."""
        return float(X.shape[1] if is_dense(X) else X.nnz / X.shape[0])


def expansion_of(kernel: Kernel, vectors: Any, weights: Weights | None, allowance: float) -> Expansion:
    """`vectors` are w for a linear kernel, which needs no `weights`, and column numbers if precomputed."""
    if weights is None:
        return _Linear(vectors)
    if kernel.is_supplied:
        return _Supplied(kernel.function or (lambda rows, columns: rows[:, columns]), vectors, weights)
    return _Compiled(kernel, vectors, weights, allowance)


class Uncompiled(Expansion):
    """In float64, by GEMM. It spares a process that only predicts a few rows the wait for the compiler."""

    spent: ClassVar[float] = 0.0  # cycles, by all the models of this process

    def __init__(self, kernel: Kernel, vectors: Any, weights: Weights) -> None:
        self.frame, self.weights = Frame.choose(kernel.formula, vectors), weights
        self.vectors = self.frame.operand(vectors)
        self.cost = vectors.shape[0] * GemmTiles(kernel.formula, self.vectors, self.vectors).cost + len(
            weights.values
        )

    @classmethod
    def if_possible(cls, kernel: Kernel, vectors: Any, weights: Weights) -> "Uncompiled | None":
        """Sparse vectors would have to be made dense for differences."""
        suits = is_dense(vectors) or operand_for(kernel.formula, vectors) is not None
        return cls(kernel, vectors, weights) if suits else None

    @staticmethod
    def is_wanted() -> bool:
        return not sweep.overloads and Uncompiled.spent < _WORTH_COMPILING

    def takes(self, count: int) -> bool:
        Uncompiled.spent += count * self.cost + _UNCOMPILED_CALL
        return self.is_wanted()

    def cells(self, X: Any) -> float:
        return super().cells(X) if self.frame.keeps_sparse else float(X.shape[1])

    def sums(self, X: Any) -> Array:
        tiles = GemmTiles(self.frame.formula, self.frame.operand(X), self.vectors)
        return tiles.sums(np.arange(X.shape[0]), self.vectors.numbers, self.weights)


class _Linear(Expansion):
    def __init__(self, w: Any) -> None:
        small = not is_dense(w) and w.shape[0] * w.shape[1] <= _DENSE_WEIGHTS
        self.columns = (
            np.ascontiguousarray(w.T.toarray() if small else w.T) if small or is_dense(w) else w.T.tocsr()
        )
        self.cost = min(w.shape[1], 200) * (1 + w.shape[0] / 8)

    def sums(self, X: Any) -> Array:
        return to_dense(X @ self.columns).T


class _Supplied(Expansion):
    is_parallel = False

    def __init__(self, function: Any, vectors: Any, weights: Weights) -> None:
        self.function, self.vectors, self.weights = function, vectors, weights
        self.order = np.arange(row_count(vectors))
        self.cost = len(self.order) * 10.0

    def cells(self, X: Any) -> float:
        return 0.0

    def sums(self, X: Any) -> Array:
        rows = np.arange(row_count(X))
        return CallableTiles(self.function, X, self.vectors).sums(rows, self.order, self.weights)


class _Compiled(Expansion):
    """In float32 if that is measured to be within the allowance on the vectors themselves."""

    def __init__(self, kernel: Kernel, vectors: Any, weights: Weights, allowance: float) -> None:
        arranged = ArrangedRows(kernel, in_float64(vectors))
        assert arranged.whole is not None
        self.layout, self.vectors = arranged.layout, arranged.whole
        self.formula, self.weights, self.order = kernel.formula, weights, np.arange(vectors.shape[0])
        self.rounding: Rounding | None = None
        if len(weights.starts) == 2:
            self._alternate_signs()
        self.matrix = weights.as_matrix(len(self.order)) if len(weights.starts) > _MOST_SWEPT_SUMS else None
        # Only a radial kernel's error is as small for any new row as it is for the vectors.
        self._arranged = arranged if kernel.is_radial and allowance > 0 and self.matrix is None else None
        if len(self.order) > MOST_IN_FLOAT64:
            self._try_float32(allowance)
        self.cost = len(self.order) * self._tiles(self.vectors).cost + len(weights.values) / 8 + 50

    def _alternate_signs(self) -> None:
        """Partial sums then stay small, and so does their rounding."""
        starts, positions, values = self.weights
        positive = values > 0
        ranks = np.where(
            positive,
            positive.cumsum() / max(1, positive.sum()),
            (~positive).cumsum() / max(1, (~positive).sum()),
        )
        order = ranks.argsort(kind="stable")
        self.order, self.weights = positions[order], Weights(starts, np.arange(len(order)), values[order])

    def _try_float32(self, allowance: float) -> float:
        """Returns the error if it is within the allowance, and otherwise infinity."""
        exact, expected = self._tiles(self.vectors), None
        for expand in (True, False):
            rounded = None if self._arranged is None else round_rows(self._arranged, expand)
            if rounded is None:
                break
            rounding, rows, _ = rounded
            sizes = np.bincount(
                self.order[self.weights.positions], np.abs(self.weights.values), len(rows.norms)
            )
            if expected is None:
                # Errors are largest beside vectors that are far out and weigh much.
                worst = np.argsort(sizes * (1 + rows.norms))[-_PROBES // 3 :]
                probes = np.concatenate(
                    [worst, np.linspace(0, len(sizes) - 1, _PROBES - len(worst)).astype(int)]
                )
                expected = exact.sums(probes, self.order, self.weights)
            fast = CompiledTiles(rounding.formula, rows, rows, self.layout.sparse_width)
            error = np.abs(fast.sums(probes, self.order, self.weights) - expected).max() * _PROBE_SAFETY
            if error <= allowance:
                self.rounding, self.formula, self.vectors = rounding, rounding.formula, rows
                self._arranged = None
                return float(error + 2.0**-24 * sizes.max())
            if rounding.formula.pairwise == self.formula.pairwise:
                break
        return np.inf

    @cached_property
    def _rough(self) -> "tuple[_Compiled, float]":
        rough = copy.copy(self)
        return rough, rough._try_float32(_ROUGHEST_FOR_SIGNS)

    def for_signs(self, count: int, biases: Array) -> Expansion:
        if (
            self._arranged is None
            or count < _FEWEST_FOR_SIGNS
            or not len(self.order)
            or self._rough[1] == np.inf
        ):
            return self
        return _Signs(self, *self._rough, biases)

    def _tiles(self, rows: PackedRows) -> CompiledTiles:
        return CompiledTiles(self.formula, rows, self.vectors, self.layout.sparse_width)

    def cells(self, X: Any) -> float:
        own = X.shape[1] if self.layout.densifies else super().cells(X) + self.vectors.dense.shape[1]
        return float(own if self.matrix is None else own + len(self.order))

    def sums(self, X: Any) -> Array:
        rows = self.layout.arrange(X)
        if self.rounding is not None:
            rows = self.rounding.apply(rows)[0]
        tiles, places = self._tiles(rows), np.arange(len(rows.norms))
        if self.matrix is None:
            return tiles.sums(places, self.order, self.weights)
        return self.matrix @ tiles.block(places, self.order)[:, : len(places)]


class _Signs(Expansion):
    """In float32, and again in float64 for the rows that come out too near 0 for their sign to be sure."""

    def __init__(self, exact: Expansion, rough: Expansion, error: float, biases: Array) -> None:
        self.exact, self.rough, self.biases, self.cost = exact, rough, biases, exact.cost / 2
        self.reach = _SIGN_SAFETY * error

    def cells(self, X: Any) -> float:
        return self.exact.cells(X)

    def sums(self, X: Any) -> Array:
        sums = self.rough.sums(X)
        if len(doubtful := np.flatnonzero(~(np.abs(sums + self.biases) > self.reach).all(axis=0))):
            sums[:, doubtful] = self.exact.sums(X[doubtful])
        return sums
