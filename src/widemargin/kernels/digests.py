"""A checksum for each row. Checkpoint files depend on its values, so they must not change."""

import numpy as np

from widemargin.kernels.layout import Matrix, columns_of, entries_of
from widemargin.kernels.pieces import pieces_of, rows_in_float64
from widemargin.kernels.sweep import Array
from widemargin.runtime.compiling import compiled, internal


def row_digests(X: Matrix) -> Array:
    """Two whole numbers of 53 bits for each row, as floats. They don't depend on how the row is stored."""
    digests = np.empty((X.shape[0], 2))
    for piece in pieces_of(X):
        rows = rows_in_float64(X, piece)
        _digest(*entries_of(rows), columns_of(rows), digests[piece])
    return digests


@internal
def _mixed(bits: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def _digest(values: Array, starts: Array, columns: Array, out: Array) -> None:
    for row in range(len(out)):
        first = second = np.uint64(0)
        for entry in range(starts[row], starts[row + 1]):
            if values[entry] != 0:
                column = _mixed(np.uint64(1 + (columns[entry] if len(columns) else entry - starts[row])))
                bits = _mixed(np.float64(values[entry]).view(np.uint64))
                first += _mixed(bits ^ column)
                second += _mixed(bits + _mixed(column))
        out[row, 0], out[row, 1] = first >> np.uint64(11), second >> np.uint64(11)
