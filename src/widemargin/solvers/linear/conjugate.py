"""Newton directions for systems too large to factorise, by conjugate gradients (Hestenes and Stiefel, 1952).

The preconditioner is the diagonal.
"""

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.runtime.compiling import compiled
from widemargin.runtime.interrupts import check_interrupts
from widemargin.solvers.linear.rows import CentredRows, add, add_squares, after, dot

REMAINDER = 0.05  # the share of the gradient that a direction may leave
MOST_ITERATIONS = 500


def conjugate_gradients(
    data: CentredRows, rows: Indices, penalties: Floats, gradient: Floats, direction: Floats, has_bias: bool
) -> None:
    """Solve (I + σAᵀA)·direction = −gradient roughly, with a σ for each row. Every iterate descends."""
    scales, search, image = np.zeros((3, len(gradient)))
    add_squares(data, rows, penalties, scales)
    scales[-1] = penalties.sum()
    scales = 1 / (1 + scales)
    scales[-1] *= has_bias
    remainder = -gradient
    direction[:] = 0
    goal = REMAINDER**2 * (remainder @ (scales * remainder))
    burst, size = min(MOST_ITERATIONS, 1 + 8 * data.part_size // (len(rows) + 1)), np.inf
    for _ in range(MOST_ITERATIONS // burst):
        size = _iterate(data, rows, penalties, scales, direction, remainder, search, image, size, goal, burst)
        if not size > goal:
            break
        check_interrupts()


@compiled(reorder=True)
def _iterate(
    data: CentredRows,
    rows: Indices,
    penalties: Floats,
    scales: Floats,
    direction: Floats,
    remainder: Floats,
    search: Floats,
    image: Floats,
    size: float,
    goal: float,
    count: int,
) -> float:
    """Up to `count` iterations. `size` is the preconditioned remainder's, as last returned; inf at first."""
    for _iteration in range(count):
        previous, size = size, 0.0
        for j in range(len(search)):
            size += remainder[j] * scales[j] * remainder[j]
        if not size > goal:
            break
        for j in range(len(search)):
            image[j] = search[j] = scales[j] * remainder[j] + size / previous * search[j]
        total = 0.0
        for i in range(len(rows)):
            factor = penalties[i] * (dot(data, rows[i], search, after(rows, i)) + search[-1])
            add(data, rows[i], factor, image, after(rows, i))
            total += factor
        image[-1] = total
        curvature = 0.0
        for j in range(len(search)):
            curvature += search[j] * image[j]
        for j in range(len(search)):
            direction[j] += size / curvature * search[j]
            remainder[j] -= size / curvature * image[j]
    return size
