"""Sequential minimal optimisation (Platt, 1998) on a working set whose kernel is at hand.

Each step moves the pair of variables that second-order selection picks (Fan, Chen and Lin, 2005).
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from widemargin.dual.conditions import fall_offset, moved_within, rise_offset
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.runtime.compiling import compiled
from widemargin.runtime.vectors import (
    filled,
    lanes,
    larger,
    largest,
    load,
    magnitude,
    multiply_add,
    position_of_largest,
    store,
    track_largest,
)

# The rows of the working table. Rising and falling scores have a row for each sum.
_CHANGE, _DIAGONAL, _RISING, _FALLING, TABLE_ROWS = 0, 1, 2, 4, 6


@register_jitable
def smo_work(steps: int, size: int) -> float:
    """In cycles: two vector passes over the working set for each step, and the scalar work between them."""
    return steps * (size / 2 + 150)


@compiled
def smo(
    problem: Problem,
    beta: Floats,
    gradient: Floats,
    members: Indices,
    gram: NDArray[Any],
    violation: float,
    goal: float,
    max_steps: int,
    values: Floats,
    table: NDArray[Any],
) -> int:
    """Improve the `members`, whose violation is about `violation`, until it is `goal`. Return the steps.

    Their new values go to `values`. A score is kept as its start, less a typical score and in units of
    the violation, plus the change since, so that float32 is enough however small the violation is.
    """
    size, step, pitch, stride = len(members), lanes(table), table.shape[1], gram.shape[1]
    lower, upper, epsilon = problem.lower, problem.upper, problem.epsilon
    sums = 1 if problem.split == len(beta) else 2
    width = (size + step - 1) // step * step
    flattest = 2e-6 if table.itemsize == 4 else 4e-15  # the least curvature that rounding lets us see

    first_centre = second_centre = 0.0
    for k in range(size - 1, -1, -1):
        i = members[k]
        values[k] = beta[i]
        offset = rise_offset(beta[i], upper[i], epsilon)
        offset = fall_offset(beta[i], lower[i], epsilon) if offset == -np.inf else offset
        if offset != np.inf and i < problem.split:
            first_centre = gradient[i] + offset
        elif offset != np.inf:
            second_centre = gradient[i] + offset
    for k in range(width):
        table[_CHANGE, k], table[_DIAGONAL, k] = 0, gram[k, k] if k < size else 1
        table[_RISING, k] = table[_RISING + 1, k] = -np.inf
        table[_FALLING, k] = table[_FALLING + 1, k] = np.inf

    steps = settled = group = first = second = 0
    amount, fresh, unit = 0.0, True, 1 / violation
    while True:
        # Score the variables that have moved: all at first, then the last pair.
        for turn in range(size if fresh else 2):
            k = turn if fresh else (second if turn else first)
            i = members[k]
            own = 0 if i < problem.split else 1
            score = gradient[i] - (second_centre if own else first_centre)
            table[_RISING + own, k] = (score + rise_offset(values[k], upper[i], epsilon)) * unit
            table[_FALLING + own, k] = (score + fall_offset(values[k], lower[i], epsilon)) * unit
        fresh = False
        if steps >= max_steps or settled == sums:
            return steps

        # Apply the last step, and find the best variable to raise.
        group = (group + 1) & (sums - 1)
        rising, falling = (_RISING + group) * pitch, (_FALLING + group) * pitch
        best, where, length = filled(table, -np.inf), filled(table, 0), filled(table, amount * unit)
        for k in range(0, width, step):
            difference = load(gram, second * stride + k) - load(gram, first * stride + k)
            change = multiply_add(difference, length, load(table, k))
            store(table, k, change)
            best, where = track_largest(best, where, change + load(table, rising + k), k)
        first, top = min(position_of_largest(best, where), size - 1), largest(best)  # even if none can

        # Its partner is the one whose fall gains most.
        best, where, widest = filled(table, -np.inf), filled(table, 0), filled(table, -np.inf)
        least = abs(gram[first, first]) * flattest + (1e-25 if table.itemsize == 4 else 1e-200)
        for k in range(0, width, step):
            slope = top - (load(table, k) + load(table, falling + k))
            both = load(table, _DIAGONAL * pitch + k) + gram[first, first]
            curvature = larger(multiply_add(load(gram, first * stride + k), -2, both), least)
            best, where = track_largest(best, where, slope * magnitude(slope) / curvature, k)
            widest = larger(slope, widest)
        second, amount = min(position_of_largest(best, where), size - 1), 0.0
        if not largest(widest) * violation > goal:
            settled += 1
            continue

        i, j, was_first, was_second = members[first], members[second], values[first], values[second]
        # With a tube, the objective has a corner at 0, where a step ends.
        ceiling = 0.0 if was_first < 0 and epsilon > 0 else upper[i]
        floor = 0.0 if was_second > 0 and epsilon > 0 else lower[j]
        gap = top - (table[_CHANGE, second] + table[_FALLING + group, second])
        bend = np.float64(gram[first, first]) + gram[second, second] - 2 * np.float64(gram[first, second])
        amount = min(gap * violation / max(bend, least), min(ceiling - was_first, was_second - floor))
        scale = max(amount, max(abs(was_first), abs(was_second)))
        values[first] = moved_within(was_first, amount, floor, ceiling, scale)
        values[second] = moved_within(was_second, -amount, floor, ceiling, scale)
        steps, settled = steps + 1, 0
