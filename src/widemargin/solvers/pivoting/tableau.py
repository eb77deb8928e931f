"""A symmetric matrix under the sweep operator (Goodnight, 1979), which inverts it on the free variables.

With F swept and N not, it holds −A_FF⁻¹, A_FF⁻¹A_FN and the Schur complement of A_FF. A pivot changes it by
rank one. Those changes wait until there are enough for a matrix product, and only one triangle is stored.
"""

from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.compiling import compiled, internal
from widemargin.runtime.threads import parallel_map
from widemargin.runtime.vectors import item, padded
from widemargin.solvers.lapack import PLAIN, TRANSPOSED, gemm

_BAND = 192  # rows that are stored to the same length, and updated by one product
# Pivots that wait, for each variable. Few leave the products bound by memory, and many make columns slow.
_WAITING_SHARE, _FEWEST_WAITING = 1 / 48, 48


class Tableau(NamedTuple):
    """Entry (i, j), for j ≤ i, is values[starts[i] + j] − Σ_k scaled[k, i] · columns[k, j]."""

    values: Floats
    starts: Indices
    columns: Floats  # of the pivots that wait
    scaled: Floats  # each over its pivot

    @classmethod
    def of_kernel(cls, tiles: Tiles, rows: Indices, threads: int) -> "Tableau":
        size = len(rows)
        lengths = padded(np.minimum((np.arange(size) // _BAND + 1) * _BAND, size))
        starts = np.concatenate([[0], lengths.cumsum()])
        values, most = np.empty(starts[-1]), max(_FEWEST_WAITING, int(size * _WAITING_SHARE))
        for begin in range(0, size, _BAND):
            end = min(begin + _BAND, size)
            band = values[starts[begin] : starts[end]].reshape(end - begin, -1)
            tiles.block(rows[:end], rows[begin:end], threads, band)
        return cls(values, starts, *np.empty((2, most, size)))

    def apply_waiting(self, waiting: int, threads: int) -> None:
        """BLAS must be held to one thread."""
        bands = np.arange(0, self.columns.shape[1], _BAND)[::-1]
        shares = [bands[first::threads].copy() for first in range(threads)]
        parallel_map(lambda share: _update_bands(self, waiting, share), shares, threads)


@compiled
def _update_bands(tableau: Tableau, waiting: int, begins: Indices) -> None:
    values, starts, columns, scaled = tableau
    size = columns.shape[1]
    for begin in begins:
        end, length = min(begin + _BAND, size), starts[begin + 1] - starts[begin]
        own, band, height = scaled[0, begin:], values[starts[begin] :], end - begin
        gemm((PLAIN, TRANSPOSED, end, height, waiting, -1.0, columns, size, own, size, 1.0, band, length))


@internal(reorder=True)
def read_column(tableau: Tableau, waiting: int, k: int) -> None:
    """Put the current column k after those that wait."""
    values, starts, columns, scaled = tableau
    out, size = columns[waiting], columns.shape[1]
    for j in range(np.uint64(size)):
        out[j] = item(values, item(starts, max(np.int64(j), k)) + min(np.int64(j), k))
    for first in range(0, waiting, 4):  # four at a time, since storing costs more than reading
        a, b, c, d = (
            first,
            min(first + 1, waiting - 1),
            min(first + 2, waiting - 1),
            min(first + 3, waiting - 1),
        )
        for_a, for_b, for_c = scaled[a, k], scaled[b, k] * (b - a), scaled[c, k] * (c - b)
        for_d = scaled[d, k] * (d - c)
        for j in range(np.uint64(size)):
            out[j] -= (
                for_a * columns[a, j] + for_b * columns[b, j] + for_c * columns[c, j] + for_d * columns[d, j]
            )


@internal
def sweep_column(tableau: Tableau, waiting: int, k: int, sign: float, extra: Floats) -> None:
    """Sweep the column just read, forward if `sign` is 1 and back if it is −1. `extra` is a further column.

    Row and column k are written at once, since as a change they would cancel.
    """
    values, starts, columns, scaled = tableau
    column, inverse, own = columns[waiting], 1 / columns[waiting, k], extra[k]
    column[k] = 0
    for j in range(np.uint64(len(column))):
        scaled[waiting, j] = column[j] * inverse
        extra[j] -= column[j] * inverse * own
    for j in range(len(column)):
        values[np.uint64(item(starts, max(j, k)) + min(j, k))] = sign * item(column, j) * inverse
    values[starts[k] + k], extra[k] = -inverse, sign * own * inverse
    for earlier in range(waiting):
        columns[earlier, k] = scaled[earlier, k] = 0
