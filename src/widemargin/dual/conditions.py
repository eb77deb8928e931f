"""The KKT conditions: the violation, the bias and both objectives, from β and its gradient.

The violation is that of the maximal violating pair (Keerthi, Shevade, Bhattacharyya and Murthy, 2001).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from widemargin.dual.problem import OWN_MARGIN, Batch, Floats, Problem, problem_at
from widemargin.runtime.compiling import compiled, internal

ROUNDOFF = 2.0**-53
NO_DIAGONAL = np.zeros(0)  # for a gradient that comes from w, and so shows its own rounding


class Assessment(NamedTuple):
    """Numbers for one problem, or arrays with an entry for each problem of a batch."""

    violation: Any
    floor: Any  # the part of the violation that float64's rounding may hide
    tolerance: Any  # the violation that counts as optimal, for `tol` = 1
    bias: Any  # the Lagrange multiplier of the first sum
    second_bias: Any  # that of the second sum; the same if there is only one
    primal: Any
    dual: Any
    squared_norm: Any  # βᵀKβ

    def of_problem(self, index: int) -> "Assessment":
        return Assessment._make(float(figures[index]) for figures in self)

    def is_within(self, tol: float) -> Any:
        return self.violation + self.floor <= tol * self.tolerance


_FIELDS = len(Assessment._fields)


@internal
def rise_offset(beta: float, upper: float, epsilon: float) -> float:
    """What to add to the gradient to score a rise of this variable; −inf if it can't rise."""
    offset = epsilon if beta < 0 else -epsilon
    return -np.inf if beta >= upper else offset


@internal
def fall_offset(beta: float, lower: float, epsilon: float) -> float:
    """What to add to the gradient to score a fall of this variable; inf if it can't fall."""
    offset = -epsilon if beta > 0 else epsilon
    return np.inf if beta <= lower else offset


@internal
def extremes(problem: Problem, beta: Floats, gradient: Floats, group: int) -> tuple[float, float]:
    """The largest rising score and the smallest falling score among the variables of one sum."""
    top, bottom = -np.inf, np.inf
    for i in range(np.uint64(group * problem.split), np.uint64(len(beta) if group else problem.split)):
        top = max(top, gradient[i] + rise_offset(beta[i], problem.upper[i], problem.epsilon))
        bottom = min(bottom, gradient[i] + fall_offset(beta[i], problem.lower[i], problem.epsilon))
    return top, bottom


@register_jitable
def middle(top: float, bottom: float) -> float:
    """The middle of the interval that the KKT conditions allow the bias, or its finite end."""
    if top == -np.inf:
        return 0.0 if bottom == np.inf else bottom
    return top if bottom == np.inf else (top + bottom) / 2


@register_jitable
def tolerance(scale: float, bias: float, second_bias: float, two_sums: bool) -> float:
    """The KKT violation that counts as optimal, for `tol` = 1. Two sums share it, since their errors add."""
    if scale == OWN_MARGIN:
        scale = abs(second_bias - bias) / 2 if two_sums else abs(bias)
    return min(1.0, scale) / (2 if two_sums else 1)


@internal
def rounding_floor(problem: Problem, beta: Floats, diagonal: Floats) -> float:
    """About how far two float64 evaluations of the KKT violation may differ. `diagonal` is by row."""
    total = squares = reach = target = 0.0
    for i in range(len(beta)):
        target = max(target, abs(problem.target[i]) * (beta[i] != 0))
        if len(diagonal) and beta[i] != 0:
            length = math.sqrt(abs(diagonal[problem.rows[i]]))
            total, squares = total + abs(beta[i]) * length, squares + (beta[i] * length) * (beta[i] * length)
            reach = max(reach, length)
    return ROUNDOFF * (reach * (4 * math.sqrt(squares) + total / 4) + 4 * target)


@internal
def moved_within(value: float, step: float, low: float, high: float, size: float) -> float:
    """value + step, exactly on a limit if only rounding, at numbers of this size, keeps it off."""
    value += step
    if step > 0:
        return high if value >= high - 1e-14 * size else value
    return low if step < 0 and value <= low + 1e-14 * size else value


def assess(problem: Problem, beta: Floats, gradient: Floats, diagonal: Floats = NO_DIAGONAL) -> Assessment:
    return assess_batch(Batch.of(problem), beta, gradient, diagonal).of_problem(0)


def assess_batch(
    batch: Batch,
    beta: Floats,
    gradient: Floats,
    diagonal: Floats = NO_DIAGONAL,
    norm_errors: Floats | None = None,
) -> Assessment:
    """Judge a feasible point of each problem. docs/mathematics.md has the three rules for the bias.

    `norm_errors` has two rows: what to add to βᵀKβ, as the gradient gives it, in the primal and in the dual.
    """
    table = np.empty((_FIELDS, len(batch.splits)))
    _assess(batch, beta, gradient, diagonal, table[:0] if norm_errors is None else norm_errors, table)
    return Assessment._make(table)


@compiled
def _assess(
    batch: Batch, betas: Floats, gradients: Floats, diagonal: Floats, norm_errors: Floats, table: Floats
) -> None:
    for index in range(len(batch.splits)):
        problem, span = problem_at(batch, index)
        beta, gradient = betas[span], gradients[span]
        target, lower, upper, epsilon = problem.target, problem.lower, problem.upper, problem.epsilon
        violation = bias = first_bias = squared_norm = linear = gap = largest = 0.0
        has_margin = problem.split == len(beta) and epsilon == 0  # whether (w, b) can be rescaled
        worst_positive, worst_negative = -np.inf, np.inf
        for i in range(
            len(beta) if has_margin or problem.is_hard else 0
        ):  # labels in any order defeat branches
            rises, falls, largest = upper[i] > 0, lower[i] < 0, max(largest, abs(beta[i]))
            has_margin &= (target[i] == rises - 1.0 * falls) | ((not rises) & (not falls))
            has_margin &= not (rises & falls)
            worst_positive = max(worst_positive, gradient[i] if rises else -np.inf)
            worst_negative = min(worst_negative, gradient[i] if falls else np.inf)

        for group in range(1 if problem.split == len(beta) else 2):
            members = range(
                np.uint64(group * problem.split), np.uint64(len(beta) if group else problem.split)
            )
            top, bottom = extremes(problem, beta, gradient, group)
            violation = max(violation, top - bottom)
            free, total = 0, 0.0
            for i in members:
                if (beta[i] != 0) & (lower[i] < beta[i]) & (beta[i] < upper[i]):
                    free += 1
                    total += gradient[i] + rise_offset(beta[i], upper[i], epsilon)
            if has_margin and problem.is_hard:
                bias = middle(worst_positive, worst_negative)
            else:
                bias = total / free if free else middle(top, bottom)
            if abs(bias) < 1e-250:  # left by kernel values that stand in for 0, it would decide tied votes
                bias = 0.0
            if group == 0:
                first_bias = bias
            for i in members:  # the gap is summed row by row, where nothing large cancels
                error = gradient[i] - bias
                squared_norm += beta[i] * (target[i] - gradient[i])
                linear += beta[i] * target[i] - epsilon * abs(beta[i])
                rising_cost, falling_cost = upper[i], -lower[i]
                cost = rising_cost if error > 0 else falling_cost
                # An infinite cost is charged at the largest multiplier, where the penalty becomes exact.
                loss = (largest if cost == np.inf else cost) * max(0.0, abs(error) - epsilon)
                gap += loss - beta[i] * error + epsilon * abs(beta[i])

        in_primal, in_dual = (
            (norm_errors[0, index], norm_errors[1, index]) if len(norm_errors) else (0.0, 0.0)
        )
        primal = linear - squared_norm / 2 + gap + in_primal / 2
        if has_margin:
            smallest_margin = 1 - max(worst_positive - bias, bias - worst_negative)
            if smallest_margin > 0:
                rescaled = (squared_norm + in_primal) / (2 * smallest_margin * smallest_margin)
                primal = rescaled if problem.is_hard else min(primal, rescaled)
            elif problem.is_hard:
                primal = np.inf
        figures = (
            violation if squared_norm == squared_norm else np.nan,  # comparisons pass over a NaN
            rounding_floor(problem, beta, diagonal),
            tolerance(problem.scale, first_bias, bias, problem.split < len(beta)),
            first_bias,
            bias,
            primal,
            linear - (squared_norm + in_dual) / 2,
            squared_norm,
        )
        for field in range(_FIELDS):
            table[field, index] = figures[field]


def best_bias(problem: Problem, gradient: Floats) -> float:
    """The bias with the least loss, for a β too far from its optimum for the KKT conditions to give one."""
    kinks = np.concatenate([gradient - problem.epsilon, gradient + problem.epsilon])
    order = kinks.argsort()
    slopes = np.concatenate([problem.upper, -problem.lower])[order].cumsum() / problem.upper.sum() - 1
    ends = slopes.searchsorted([-1e-12, 1e-12]).clip(max=len(order) - 1)
    return float(kinks[order[ends]].mean())


def loss(problem: Problem, errors: Floats) -> float:
    """The slacks' share of the primal, for finite costs."""
    with np.errstate(over="ignore"):
        return float(
            np.where(errors > 0, problem.upper, -problem.lower)
            @ np.maximum(np.abs(errors) - problem.epsilon, 0.0)
        )
