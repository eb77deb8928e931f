"""The objectives and KKT conditions of a problem with no equality, whose bias is a feature like any other.

The primal comes from w and the dual from β. Their gap is ½‖w − Xᵀβ‖², plus a term for each row that is never
negative, so nothing large cancels in it.
"""

import numpy as np

from widemargin.dual.conditions import Assessment, fall_offset, rise_offset
from widemargin.dual.problem import Floats, Problem
from widemargin.runtime.compiling import compiled, inlined


def assess_weights(
    problem: Problem, beta: Floats, errors: Floats, weights: Floats, combined: Floats
) -> Assessment:
    """`errors` are target − Xw, and `combined` is Xᵀβ."""
    loss, gap, violation = row_terms(problem, beta, errors)
    return with_l2_penalty(loss, gap, violation, min(1.0, problem.scale), weights, combined)


def with_l2_penalty(
    loss: float, gap: float, violation: float, tolerance: float, weights: Floats, combined: Floats
) -> Assessment:
    squared_norm, apart = float(np.vdot(weights, weights)), weights - combined
    primal = squared_norm / 2 + loss
    dual = primal - (gap + float(np.vdot(apart, apart)) / 2)
    return Assessment(violation, 0.0, tolerance, 0.0, 0.0, primal, dual, squared_norm)


def assess_l1_weights(
    problem: Problem, beta: Floats, errors: Floats, weights: Floats, combined: Floats
) -> Assessment:
    """The same for the penalty ‖w‖₁, whose dual asks for ‖Xᵀβ‖∞ ≤ 1. β is scaled down until that holds."""
    excess = max(1.0, float(np.abs(combined).max()))
    loss, gap, _ = row_terms(problem, beta / excess, errors)
    primal = float(np.abs(weights).sum()) + loss
    dual = primal - (gap + float(weights @ (np.sign(weights) - combined / excess)))
    violation = float(l1_violations(weights, combined).max())
    return Assessment(violation, 0.0, 1.0, 0.0, 0.0, primal, dual, float(weights @ weights))


def l1_violations(weights: Floats, combined: Floats) -> Floats:
    """How far each entry of Xᵀβ is from the subgradients of |w|."""
    return np.maximum(np.abs(combined - np.sign(weights)) - (weights == 0), 0.0)


@inlined
def ridged(problem: Problem, i: int) -> tuple[float, float, float]:
    """A variable's true limits, and what is added to its entry on K's diagonal."""
    lower, upper = problem.lower[i], problem.upper[i]
    if not problem.is_squared or lower == upper:
        return lower, upper, 0.0
    return -np.inf if lower < 0 else 0.0, np.inf if upper > 0 else 0.0, 0.5 / max(upper, -lower)


@compiled
def row_terms(problem: Problem, beta: Floats, errors: Floats) -> tuple[float, float, float]:
    """The loss, the rows' share of the gap, and the KKT violation. An infeasible β has an infinite gap."""
    loss = gap = violation = 0.0
    for i in range(len(beta)):
        lower, upper, ridge = ridged(problem, i)
        slack = max(abs(errors[i]) - problem.epsilon, 0.0)
        cost = max(problem.upper[i] * (errors[i] > 0), -problem.lower[i] * (errors[i] < 0))
        own = cost * slack * (slack if problem.is_squared else 1.0)
        loss += own
        gap += own + beta[i] * (ridge * beta[i] / 2 - errors[i]) + problem.epsilon * abs(beta[i])
        gap += 0.0 if (lower <= beta[i]) & (beta[i] <= upper) else np.inf
        gradient = errors[i] - ridge * beta[i]
        rising = gradient + rise_offset(beta[i], upper, problem.epsilon)
        violation = max(violation, rising, -gradient - fall_offset(beta[i], lower, problem.epsilon))
    return loss, gap, violation
