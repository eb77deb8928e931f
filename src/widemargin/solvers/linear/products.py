"""Products with w for all the problems of a batch, in pieces of bounded size."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from widemargin.dual.problem import Batch, Floats, Indices
from widemargin.kernels.layout import Matrix, stacked
from widemargin.runtime.interrupts import check_interrupts
from widemargin.solvers.backend import LinearOperator

_CELLS_AT_ONCE = 1 << 22  # of dense weights


def _pieces(operator: LinearOperator, batch: Batch) -> Iterator[tuple[slice, slice, Indices]]:
    """Some problems, their variables, and their offsets among those."""
    size = max(1, _CELLS_AT_ONCE // operator.width)
    for first in range(0, batch.problems, size):
        check_interrupts()
        offsets = batch.offsets[first : first + size + 1]
        yield slice(first, first + size), slice(offsets[0], offsets[-1]), offsets - offsets[0]


def combine_each(operator: LinearOperator, batch: Batch, beta: Floats) -> Matrix:
    """Xᵀβ, a row for each problem."""
    parts = [
        operator.to_features(operator.combine(offsets, batch.rows[span], beta[span]))
        for _, span, offsets in _pieces(operator, batch)
    ]
    return parts[0] if len(parts) == 1 else stacked(parts)


def measure_each(
    operator: LinearOperator, batch: Batch, beta: Floats, weights: Matrix
) -> tuple[Floats, Floats]:
    """x·w for each variable, with its own problem's w; and for each problem ‖w‖², ‖Xᵀβ‖² and ‖w − Xᵀβ‖²."""
    scores, norms = np.empty(len(beta)), np.empty((3, batch.problems))
    for problems, span, offsets in _pieces(operator, batch):
        w = operator.from_features(weights if len(offsets) > batch.problems else weights[problems])
        scores[span] = operator.scores(offsets, batch.rows[span], w)
        combined = operator.combine(offsets, batch.rows[span], beta[span])
        norms[:, problems] = [
            np.einsum("ij,ij->i", vectors, vectors) for vectors in (w, combined, w - combined)
        ]
    return scores, norms


def stationarity_limit(dual: Any, tol: float) -> Any:
    """The ‖w − Xᵀβ‖² that counts as optimal. It adds a thousandth of `tol` to the relative gap."""
    return 2e-3 * tol * np.minimum(np.abs(dual), 1e300)  # so that an overflow is never within it
