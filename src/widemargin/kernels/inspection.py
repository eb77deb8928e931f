"""Checks on kernel values that the user supplies."""

import numpy as np

from widemargin.kernels.layout import frozen
from widemargin.kernels.pieces import in_float64, pieces
from widemargin.kernels.sweep import Array
from widemargin.runtime.compiling import compiled
from widemargin.runtime.threads import parallel_map

MOST_INSPECTED = 200  # rows of a callable kernel, or of any test for definiteness
_FLOAT32_SLACK = 1e-6  # matrices are often computed in float32
_CELLS_AT_ONCE = 1 << 21


def require_symmetric(matrix: Array, threads: int = 1) -> None:
    """Raise unless the matrix is finite and K·v = Kᵀ·v for an erratic v, which takes one pass."""
    size = len(matrix)
    probe = 2 * np.sin(np.arange(1.0, size + 1) ** 2)

    def share(band: slice) -> Array:
        difference = np.zeros(size)
        _add_asymmetry(frozen(in_float64(matrix[band])), probe, band.start, difference)
        return difference

    with np.errstate(invalid="ignore"):
        asymmetry = np.abs(sum(parallel_map(share, pieces(size, size, _CELLS_AT_ONCE), threads))).max()
    if not np.isfinite(asymmetry):
        raise ValueError("The kernel matrix contains NaN or infinity.")
    scale = np.abs([matrix.diagonal(), matrix[0, :size]], dtype=np.float64).max()
    if asymmetry > 4 * _FLOAT32_SLACK * size**0.5 * scale:
        raise ValueError(
            "The kernel matrix is not symmetric, so it is no kernel. Pass the values between the training "
            "rows and themselves, in the same order along both axes; (K + K.T) / 2 removes noise."
        )


@compiled(reorder=True)
def _add_asymmetry(band: Array, probe: Array, begin: int, difference: Array) -> None:
    for row in range(begin, begin + len(band)):
        values, weight, total = band[row - begin], probe[row], 0.0
        for column in range(len(probe)):
            total += values[column] * probe[column]
            difference[column] -= values[column] * weight
        difference[row] += total


def is_indefinite(matrix: Array) -> bool:
    """Whether βᵀKβ is clearly negative for some β with Σβ = 0, the only directions that a fit moves in."""
    means = matrix.mean(axis=0)
    centred = matrix - means - means[:, None] + means.mean()
    centred.flat[:: len(matrix) + 1] += (
        4 * _FLOAT32_SLACK * len(matrix) ** 0.5 * np.abs(matrix).max() + 1e-300
    )
    try:
        np.linalg.cholesky(centred)
    except np.linalg.LinAlgError:
        return True
    return False


def evenly_spaced(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
