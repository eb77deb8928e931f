"""Whether a margin ρ that a machine has found is next to nothing, as at an enormous C."""

import numpy as np

from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.inspection import evenly_spaced
from widemargin.solvers.backend import KernelOperator


def is_negligible(margin: float, share: float, nu: float, rows: UniqueRows, gram: KernelOperator) -> bool:
    """Whether it is within rounding of 0, or under this `share` of what the rows' spread would give."""
    mass = nu * rows.weights.sum()
    if margin > 1e-3 * rows.row_weights.max() + 1e-11 * gram.diagonal.max() * mass:  # the usual case
        return False
    some = evenly_spaced(rows.rows, 64)
    values = gram.exact.block(some, some)[:, : len(some)]
    spread = np.abs(values.diagonal().mean() - values.mean())  # in feature space
    # While no α can reach its bound, ρ shrinks in proportion to ν and the boundary stays as it is.
    largest_alpha = min(rows.row_weights[rows.rows].mean(), mass / 2)
    # A large spread may come from one column or one row, and says nothing against a margin well above 0.
    return bool(margin <= share * min(1.0, spread) * largest_alpha + 1e-12 * min(1e6, spread) * mass)
