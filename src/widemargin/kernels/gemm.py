"""The tile on matrix products (GEMM), for very wide rows and for work that isn't worth compiling for.

The arithmetic uses only the array API. Distances come from norms and products, ‖x‖² + ‖z‖² − 2x·z, which
can cancel, so `operand_for` admits only rows that lie within a few kernel widths of their centre.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels import sweep
from widemargin.kernels.layout import Matrix, is_dense, medians, row_sums, to_dense
from widemargin.kernels.sweep import Array, Formula, Weights
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.threads import parallel_map, single_threaded_blas

# Squared norms, in the kernel's units. A kernel value is off by about this many roundoffs.
_NEAR, _WITHIN = 8.0, 100.0  # under the first, centring isn't worth a copy; over the second, it isn't enough
_PIECE = 512  # rows on each side: GEMM reaches its full rate, and the values stay in the processor's cache
_MOST_DENSE_SUMS = 8  # more have mostly zeros among their weights, as class pairs do


class Operand(NamedTuple):
    """Rows about a centre, and their squared norms."""

    rows: Matrix
    norms: Array
    centre: Array | None = None

    @classmethod
    @np.errstate(over="ignore")
    def about(cls, centre: Array | None, X: Matrix) -> "Operand":
        rows = X if centre is None else to_dense(X) - centre
        norms = np.einsum("ij,ij->i", rows, rows) if is_dense(rows) else row_sums(rows.indptr, rows.data**2)
        return cls(rows, norms, centre)

    def take(self, places: Array) -> "Operand":
        """Consecutive rows aren't copied."""
        is_range = places[-1] - places[0] == len(places) - 1 and (np.diff(places) == 1).all()
        chosen: Any = slice(places[0], places[-1] + 1) if is_range else places
        return Operand(self.rows[chosen], self.norms[chosen], self.centre)


def operand_for(formula: Formula, X: Matrix) -> Operand | None:
    """None if the kernel isn't made of products, or if they would cancel against these rows."""
    if formula.pairwise not in (sweep.PRODUCT, sweep.SQUARED):
        return None
    operand = Operand.about(None, X)
    if formula.pairwise == sweep.PRODUCT:
        return operand
    if is_dense(X) and not -formula.factor * operand.norms.max(initial=0.0) <= _NEAR:
        operand = Operand.about(medians(X), X)
    return operand if -formula.factor * operand.norms.max(initial=0.0) <= _WITHIN else None


@np.errstate(over="ignore", invalid="ignore")
def kernel_values(formula: Formula, left: Operand, right: Operand) -> Array:
    """K[j, i] for right row j and left row i."""
    values = to_dense(right.rows @ left.rows.T)
    xp = values.__array_namespace__()
    if formula.scalar_map == sweep.EXPONENTIAL:
        values *= -2
        values += left.norms
        values += right.norms[:, None]
        values *= formula.factor * math.log(2)
        return xp.exp(values)
    values *= formula.factor
    values += formula.offset
    if formula.scalar_map == sweep.TANH:
        return xp.tanh(values * (math.log(2) / 2))
    return values if formula.degree == 1 else values**formula.degree


class GemmTiles(Tiles):
    def __init__(self, formula: Formula, left: Operand, right: Operand) -> None:
        self.formula, self.left, self.right, self.dtype = formula, left, right, right.norms.dtype
        entries = (
            right.rows.shape[1] if is_dense(right.rows) else 8 * right.rows.nnz / max(1, len(right.norms))
        )
        self.cost = 20 + entries / 16

    def evaluate(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        factors = weights.as_matrix(len(right_rows))
        factors = factors.toarray() if len(sums) <= _MOST_DENSE_SUMS else factors.tocsc()
        bands = [(band, factors[:, band]) for band in _pieces(len(right_rows), _PIECE)]
        block[:, len(left_rows) :] = 0

        def fill(part: slice) -> None:
            left = self.left.take(left_rows[part])
            for band, own_factors in bands:
                values = kernel_values(self.formula, left, self.right.take(right_rows[band]))
                if len(block):
                    block[band, part] = values
                else:
                    sums[:, part] += own_factors @ values

        with single_threaded_blas():
            parallel_map(fill, _pieces(len(left_rows), _PIECE // 4, threads), threads)

    def symmetric(self, threads: int) -> Array:
        """All of K, where the left rows are the right ones. Only one triangle is computed."""
        count = len(self.right.norms)
        matrix, bands = np.empty((count, count), self.dtype), _pieces(count, _PIECE, min(threads, 4))
        operands = [self.right.take(np.arange(count)[band]) for band in bands]

        def fill(pair: tuple[int, int]) -> None:
            values = kernel_values(self.formula, operands[pair[0]], operands[pair[1]])
            matrix[bands[pair[1]], bands[pair[0]]], matrix[bands[pair[0]], bands[pair[1]]] = values, values.T

        # BLAS halves the work of a block on the diagonal, so those go last and even out the threads.
        pairs = [
            (i, i + distance) for distance in range(len(bands))[::-1] for i in range(len(bands) - distance)
        ]
        with single_threaded_blas():
            parallel_map(fill, pairs, threads)
        return matrix


def _pieces(count: int, most: int, threads: int = 1) -> list[slice]:
    """Even pieces of at most this many, and as many for each thread."""
    size = math.ceil(count / (threads * math.ceil(count / (threads * most)))) if count else 1
    return [slice(begin, min(begin + size, count)) for begin in range(0, count, size)]
