"""The optimality conditions: the KKT violation, the bias and both objectives, from β and its residual."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from widemargin.runtime.compiling import compiled, internal
from widemargin.solvers.problem import OWN_MARGIN, Floats, Problem

ROUNDOFF = 2.0**-53
ROUNDOFF_32 = 2.0**-24
SLIGHT_NOISE = 0.2  # of the tolerance
CHEAP_RECOMPUTATION = 2e6  # cycles that are always worth spending on exact objectives


class Assessment(NamedTuple):
    violation: float
    bias: float  # the multiplier of the first sum
    second_bias: float  # that of the second sum; the same if there is only one
    primal: float
    dual: float
    squared_norm: float  # βᵀKβ


@internal
def rise_offset(beta: float, upper: float, epsilon: float) -> float:
    """What to add to the residual to score a rise of this variable; −inf if it can't rise."""
    if beta >= upper:
        return -np.inf
    return epsilon if beta < 0 else -epsilon


@internal
def fall_offset(beta: float, lower: float, epsilon: float) -> float:
    """What to add to the residual to score a fall of this variable; inf if it can't fall."""
    if beta <= lower:
        return np.inf
    return -epsilon if beta > 0 else epsilon


@internal
def extremes(problem: Problem, beta: Floats, residual: Floats, group: int) -> tuple[float, float]:
    """The largest rising score and the smallest falling score among the variables of one sum."""
    top, bottom = -np.inf, np.inf
    for i in range(group * problem.split, len(beta) if group else problem.split):
        top = max(top, residual[i] + rise_offset(beta[i], problem.upper[i], problem.epsilon))
        bottom = min(bottom, residual[i] + fall_offset(beta[i], problem.lower[i], problem.epsilon))
    return top, bottom


@register_jitable
def middle(top: float, bottom: float) -> float:
    """The middle of the interval that the KKT conditions allow the bias, or its finite end."""
    if top == -np.inf:
        return 0.0 if bottom == np.inf else bottom
    return top if bottom == np.inf else (top + bottom) / 2


@register_jitable
def tolerance(tol: float, scale: float, bias: float, second_bias: float, two_sums: bool) -> float:
    """The KKT violation that counts as optimal. Two sums share it, since their errors can add."""
    if scale == OWN_MARGIN:
        scale = abs(second_bias - bias) / 2 if two_sums else abs(bias)
    return tol * min(1.0, scale) / (2 if two_sums else 1)


@register_jitable
def aim(tol: float, scale: float, ends: Floats, two_sums: bool, noise: float) -> float:
    """The violation to steer for: under the tolerance by the residuals' noise, but never into the noise.

    `ends` holds each sum's `extremes`.
    """
    biases = middle(float(ends[0, 0]), float(ends[0, 1])), middle(float(ends[1, 0]), float(ends[1, 1]))
    limit = tolerance(tol, scale, biases[0], biases[1], two_sums)
    return max(max(0.98 * limit - 2 * noise, limit / 2), noise)


@compiled
def rounding_floor(problem: Problem, beta: Floats, diagonal: Floats) -> float:
    """About how far two float64 evaluations of the KKT violation may differ. `diagonal` is by row."""
    total = squares = reach = target = 0.0
    for i in range(len(beta)):
        if beta[i] != 0:
            length = math.sqrt(abs(diagonal[problem.rows[i]]))
            total += abs(beta[i]) * length
            squares += (beta[i] * length) * (beta[i] * length)
            reach, target = max(reach, length), max(target, abs(problem.target[i]))
    return ROUNDOFF * (reach * (4 * math.sqrt(squares) + total / 4) + 4 * target)


@internal
def moved_within(value: float, step: float, low: float, high: float, size: float) -> float:
    """value + step, exactly on a limit if only rounding, at numbers of this size, keeps it off."""
    value += step
    if step > 0:
        return high if value >= high - 1e-14 * size else value
    return low if step < 0 and value <= low + 1e-14 * size else value


@compiled
def assess(problem: Problem, beta: Floats, residual: Floats) -> Assessment:
    """Judge a feasible point. See docs/mathematics.md for the three rules for the bias."""
    target, lower, upper, epsilon = problem.target, problem.lower, problem.upper, problem.epsilon
    violation = bias = first_bias = squared_norm = linear = loss = excess = largest = 0.0
    has_margin = problem.split == len(beta) and epsilon == 0  # whether (w, b) can be rescaled
    worst_positive, worst_negative, hard = -np.inf, np.inf, True
    for i in range(len(beta)):
        largest = max(largest, abs(beta[i]))
        if upper[i] > 0:
            has_margin &= lower[i] == 0 and target[i] == 1
            hard &= upper[i] == np.inf
            worst_positive = max(worst_positive, residual[i])
        elif lower[i] < 0:
            has_margin &= target[i] == -1
            hard &= lower[i] == -np.inf
            worst_negative = min(worst_negative, residual[i])

    for group in range(1 if problem.split == len(beta) else 2):
        members = range(group * problem.split, len(beta) if group else problem.split)
        top, bottom = extremes(problem, beta, residual, group)
        violation = max(violation, top - bottom)
        free, total = 0, 0.0
        for i in members:
            if beta[i] != 0 and lower[i] < beta[i] < upper[i]:
                free += 1
                total += residual[i] + rise_offset(beta[i], upper[i], epsilon)
        if has_margin and hard:
            bias = middle(worst_positive, worst_negative)
        else:
            bias = total / free if free else middle(top, bottom)
        if abs(bias) < 1e-250:  # left by kernel values that stand in for 0, it would decide tied votes
            bias = 0.0
        if group == 0:
            first_bias = bias
        for i in members:
            error = residual[i] - bias
            squared_norm += beta[i] * (target[i] - residual[i])
            linear += beta[i] * target[i] - epsilon * abs(beta[i])
            cost = upper[i] if error > 0 else -lower[i]
            # An infinite cost is charged at the largest multiplier, where the penalty becomes exact.
            loss = (largest if cost == np.inf else cost) * max(0.0, abs(error) - epsilon)
            excess += loss - beta[i] * error + epsilon * abs(beta[i])

    dual = linear - squared_norm / 2
    primal = dual + excess  # the gap is summed row by row, where nothing large cancels
    if has_margin:
        smallest_margin = 1 - max(worst_positive - bias, bias - worst_negative)
        if smallest_margin > 0:
            rescaled = squared_norm / (2 * smallest_margin * smallest_margin)
            primal = rescaled if hard else min(primal, rescaled)
        elif hard:
            primal = np.inf
    return Assessment(violation, first_bias, bias, primal, dual, squared_norm)


@compiled
def spoils_objectives(problem: Problem, beta: Floats, residual: Floats, noise: float, tol: float) -> bool:
    """Whether this much noise in the residuals would show in five digits of the objectives, or in the gap."""
    dual = squares = 0.0
    for i in range(len(beta)):
        dual += beta[i] * (problem.target[i] + residual[i]) / 2 - problem.epsilon * abs(beta[i])
        squares += beta[i] * beta[i]
    return noise * math.sqrt(squares) > 5e-3 * min(tol, 1e-3) * abs(dual)
