"""A large Cholesky factor that outlives changes to its system.

The changes become a border, and are solved for by their Schur complement (Gill, Murray, Saunders and Wright,
1990). Each costs one triangular solve, where a new factor costs as many as a third of its order.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.solvers.linear import blas

DAMPING = 1e-14  # of the diagonal: about its rounding error
BORDER_SHARE = 0.25  # of the order. A wider border's own system costs a fifth of a new factor at every step
_PANEL = 128  # rows of the factor that one thread finds before all share the rest


def factorise(matrix: Floats, threads: int) -> bool:
    """In place, by blocks, in the upper triangle. False if the matrix isn't positive definite."""
    for first in range(0, len(matrix), _PANEL):
        own, rest = slice(first, first + _PANEL), slice(first + _PANEL, None)
        if not blas.factorise_tile(tile := matrix[own, own]):
            return False
        if (panel := matrix[own, rest]).size:
            blas.in_strips(panel.shape[1], partial(_solve_columns, tile, panel), threads, 4 * _PANEL)
            blas.add_square(panel, -1.0, matrix[rest, rest], threads)
    return True


def _solve_columns(upper: Floats, sides: Floats, strip: slice) -> None:
    blas.solve_transposed(upper, sides[:, strip])


class BorderedFactor:
    """Solves [M B; Bᵀ D]·[x; u] = [top; bottom], where M stays and each column of B has a key."""

    def __init__(self, matrix: Floats, ridges: Floats, storage: Floats, threads: int) -> None:
        """M is `matrix`, in the upper triangle, with `ridges` added to its diagonal. `storage` is flat."""
        order, self.threads = len(matrix), threads
        self.upper = storage[: order * order].reshape(order, order)

        def copy(strip: slice) -> None:
            self.upper[strip, strip.start :] = matrix[strip, strip.start :]

        for damping in DAMPING * 100.0 ** np.arange(9):
            blas.in_strips(order, copy, threads)
            np.fill_diagonal(self.upper, np.abs(matrix.diagonal()) * (1 + damping) + ridges)
            if factorise(self.upper, threads):
                break
        room = int(BORDER_SHARE * order) + 1
        self.keys = np.empty(0, np.int64)
        self.solved, self.products = np.empty((room, order)), np.empty((room, room))  # Z = BᵀU⁻¹, and ZZᵀ

    def has_room(self, keys: Indices) -> bool:
        return len(np.union1d(self.keys, keys)) <= len(self.solved)

    def solve(
        self,
        keys: Indices,
        fill: Callable[[Indices, Floats], None],
        corner: Floats,
        top: Floats,
        bottom: Floats,
    ) -> tuple[Floats, Floats]:
        """x and u. `fill` writes the columns of B for some keys, as rows; D is `corner`."""
        if len(fresh := np.setdiff1d(keys, self.keys, assume_unique=True)):
            self._extend(fresh, fill)
        order = self.keys.argsort()
        places, solved = order[self.keys.searchsorted(keys, sorter=order)], self.solved[: len(self.keys)]
        x, spread = top.copy(), np.zeros(len(self.keys))
        blas.solve_vector(self.upper, x, transposed=True)
        try:
            complement = corner - self.products.take(places, 0).take(places, 1)
            spread[places] = np.linalg.solve(complement, bottom - (solved @ x)[places])
        except np.linalg.LinAlgError:  # the caller tests the solution, and will factorise anew
            spread[places] = np.nan
        x -= spread @ solved
        blas.solve_vector(self.upper, x, transposed=False)
        return x, spread[places]

    def _extend(self, keys: Indices, fill: Callable[[Indices, Floats], None]) -> None:
        first, self.keys = len(self.keys), np.append(self.keys, keys)
        known, fresh = self.solved[: len(self.keys)], slice(first, len(self.keys))
        fill(keys, known[fresh])
        size = min(128, max(16, -(-len(keys) // 2)))
        blas.in_strips(len(keys), partial(_solve_columns, self.upper, known[fresh].T), self.threads, size)
        self.products[fresh, : fresh.stop] = products = known[fresh] @ known.T
        self.products[: fresh.stop, fresh] = products.T
