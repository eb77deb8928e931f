"""LIBLINEAR's objectives and KKT conditions, from their definitions. It shares no code with the solvers.

The primal comes from the model's w. The dual comes from multipliers that may have been found in any way: they
are checked here, and any feasible ones bound the optimum from below.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.model.audit.report import MARGIN_ROLES, TUBE_ROLES, Audit

_NEARLY = 1e-9  # of a cost: multipliers are shared among duplicates, which rounds them


class Features(NamedTuple):
    """X with a last column that is constant."""

    X: Any
    constant: float

    def scores(self, weights: Floats) -> Floats:
        return self.X @ weights[:-1] + self.constant * weights[-1]

    def combine(self, beta: Floats) -> Floats:
        return np.concatenate([self.X.T @ beta, self.constant * beta.sum(axis=0, keepdims=True)])


class Objective(NamedTuple):
    is_classifier: bool
    is_squared: bool
    is_l1: bool
    epsilon: float


class _Rows(NamedTuple):
    functional: Floats
    slack: Floats
    alpha: Floats
    is_bounded: Any
    violation: float
    infeasibility: float
    products: Floats  # of each multiplier and the room in its constraint


def examine_weights(
    objective: Objective, features: Features, targets: Floats, costs: Floats, weights: Floats, beta: Floats
) -> Audit:
    """One machine. A classifier's `targets` are ±1."""
    is_classifier, is_squared, is_l1, epsilon = objective
    errors, combined = targets - features.scores(weights), features.combine(beta)
    room = -targets * errors if is_classifier else epsilon - np.abs(errors)
    slack, has_cost = np.maximum(-room, 0.0), costs > 0
    if is_l1:
        stationarity = (np.abs(combined - np.sign(weights)) - (weights == 0)).max(initial=0.0)
        beta = beta / max(1.0, np.abs(combined).max())
    else:
        stationarity = np.abs(weights - combined).max()
    alpha, limits = np.abs(beta), np.where(has_cost & is_squared, np.inf, costs)
    lower = np.where(is_classifier & (targets > 0), 0.0, -limits)
    upper = np.where(is_classifier & (targets < 0), 0.0, limits)
    ridge = is_squared * beta / (2 * np.where(has_cost, costs, 1.0))
    penalty = np.abs(weights).sum() if is_l1 else weights @ weights / 2
    conjugate = 0.0 if is_l1 else combined @ combined / 2
    losses = costs * slack ** (1 + is_squared)
    dual = (targets - ridge / 2) @ beta - epsilon * alpha.sum() - conjugate

    rising = (errors - ridge + np.where(beta < 0, epsilon, -epsilon))[beta < upper * (1 - _NEARLY)]
    falling = (errors - ridge + np.where(beta > 0, -epsilon, epsilon))[beta > lower * (1 - _NEARLY)]
    rows = _Rows(
        functional=room + is_classifier,
        slack=slack,
        alpha=alpha,
        is_bounded=np.where(has_cost & (not is_squared), alpha >= costs * (1 - _NEARLY), room < 0),
        violation=max(rising.max(initial=0.0), -falling.min(initial=0.0)),
        infeasibility=max(0.0, (beta - upper).max(), (lower - beta).max()),
        products=losses + beta * (ridge / 2 - errors) + epsilon * alpha,
    )
    return _report(penalty + losses.sum(), dual, stationarity, weights, costs, rows, is_classifier)


def examine_joint(features: Features, labels: Indices, costs: Floats, weights: Floats, beta: Floats) -> Audit:
    """Crammer and Singer's machine. `weights` and `beta` have a column for each class."""
    scores, combined = features.scores(weights), features.combine(beta)
    is_own = labels[:, None] == np.arange(beta.shape[1])
    functional = (scores * is_own).sum(axis=1) - np.where(is_own, -np.inf, scores).max(axis=1)
    slack, alpha = np.maximum(1 - functional, 0.0), (beta * is_own).sum(axis=1)
    errors, room = is_own - scores, is_own * costs[:, None] - beta
    above_least = errors - errors.min(axis=1, keepdims=True)
    rows = _Rows(
        functional=functional,
        slack=slack,
        alpha=alpha,
        is_bounded=np.where(costs > 0, alpha >= costs * (1 - _NEARLY), slack > 0),
        violation=above_least[room > _NEARLY * costs[:, None]].max(initial=0.0),
        infeasibility=max(0.0, -room.min(), np.abs(beta.sum(axis=1)).max()),
        products=room * above_least,
    )
    primal, dual = (weights**2).sum() / 2 + costs @ slack, alpha.sum() - (combined**2).sum() / 2
    return _report(primal, dual, np.abs(weights - combined).max(), weights, costs, rows, True)


def _report(
    primal: float,
    dual: float,
    stationarity: float,
    weights: Floats,
    costs: Floats,
    rows: _Rows,
    classifies: bool,
) -> Audit:
    length, functional = float(np.linalg.norm(weights[:-1])), rows.functional
    with np.errstate(divide="ignore", invalid="ignore"):
        geometric = np.where(functional == 0, 0.0, functional / length)
    is_wrong = classifies & (functional < 0)
    return Audit(
        primal=float(primal),
        dual=float(dual) if rows.infeasibility <= _NEARLY * costs.max() else -math.inf,
        kkt_violation=float(rows.violation),
        stationarity=float(stationarity),
        primal_feasibility=0.0,
        dual_feasibility=float(rows.infeasibility),
        complementary_slackness=float(np.abs(rows.products).max()),
        margin=1 / length if length else math.inf,
        min_functional_margin=float(functional[costs > 0].min(initial=np.inf)),
        min_geometric_margin=float(geometric[costs > 0].min(initial=np.inf)),
        rows=np.arange(len(costs)),
        alpha=rows.alpha,
        slack=rows.slack,
        functional_margin=functional,
        geometric_margin=geometric,
        role_numbers=np.where(rows.is_bounded, 2 + is_wrong, rows.alpha > 0).astype(np.int8),
        role_names=MARGIN_ROLES if classifies else TUBE_ROLES,
    )
