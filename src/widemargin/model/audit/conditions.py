"""One machine's objectives and KKT conditions, from their definitions. It shares no code with the solvers."""

import math
from typing import Literal, NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.model.audit.report import MARGIN_ROLES, TUBE_ROLES, Audit

_AT_BOUND = 1 - 1e-12  # a bound that is worked out afresh can differ in its last digits


Kind = Literal["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"]


class Machine(NamedTuple):
    """The audit's own account of the problem, so that a mistake in `formulations/` can't hide from it."""

    kind: Kind
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    reduction: str = "sum"
    multi_class: str = "ovo"
    quantile: float = 0.5

    @property
    def is_classifier(self) -> bool:
        return self.kind in ("c_svc", "nu_svc")


class Evidence(NamedTuple):
    """One machine on the rows that it is trained on. It scores them as `sums` + `bias`."""

    rows: Indices
    targets: Floats  # ±1 for a classifier, 0 for one class
    bounds: Floats  # on |β|; for a ν-classifier, before the division by its margin
    mass: float  # the rows' total weight
    beta: Floats
    sums: Floats
    bias: float
    squared_norm: float  # ‖w‖²
    dual_squared_norm: float  # βᵀKβ: the same, unless the model states its own w
    weight_error: float  # between the w that the model states and Σ βx


def examine(machine: Machine, evidence: Evidence, found: float | None) -> Audit:
    """`found` is the ρ or ε that a ν machine states. If it states none, that follows from β."""
    rows, targets, bounds, mass, beta, sums, bias, squared_norm, dual_squared_norm, weight_error = evidence
    kind, alpha = machine.kind, np.abs(beta)
    is_regressor, has_weight = kind in ("epsilon_svr", "nu_svr"), bounds > 0
    errors = (targets - bias) - sums
    epsilon = machine.epsilon if kind == "epsilon_svr" else 0.0
    budget = math.inf  # for ‖β‖₁
    total = machine.nu * mass if kind == "one_class" else 0.0  # for Σβ
    missing = 0.0  # of the ‖β‖₁ that ν asks for
    if kind == "nu_svc":
        divisor = machine.nu * mass / alpha.sum()  # ρ, unless the margin has collapsed
        # A model of only some of the rows has less in all than ν asks, and its bounds then tell ρ.
        highest = 1 / (alpha[has_weight] / bounds[has_weight]).max()
        divisor, missing = min(divisor, highest), max(0.0, machine.nu * mass / highest - alpha.sum())
        bounds = bounds / (found if found and math.isclose(found, divisor, rel_tol=1e-6) else divisor)
    elif kind == "nu_svr":
        budget = machine.nu * bounds.sum()
        epsilon = _tube_width(alpha, bounds, np.abs(errors), budget) if found is None else found
    lower = np.where(is_regressor | (targets < 0), -bounds * (2 - 2 * machine.quantile), 0.0)
    upper = np.where(is_regressor | (targets >= 0), bounds * (2 * machine.quantile), 0.0)
    if is_regressor:  # a row has the bound of the side that its multiplier is on, or else its error
        bounds = np.where(np.where(beta == 0, errors, beta) > 0, upper, -lower)

    if is_regressor:
        functional = epsilon - np.abs(errors)
        room = functional
    else:
        functional = np.where(targets < 0, -1, 1) * (sums + bias)
        room = functional - np.abs(targets)
    slack, is_hard = np.maximum(-room, 0.0), np.isinf(bounds)
    # An infinite cost is charged at the largest multiplier, where the penalty becomes exact.
    costs = np.where(is_hard, alpha.max(), np.where(errors > 0, upper, -lower) if is_regressor else bounds)
    primal = squared_norm / 2 + costs @ slack
    if kind == "one_class":
        primal += bias * beta.sum()  # −νMρ
    dual = (targets - (bias if is_regressor else 0.0)) @ beta - dual_squared_norm / 2
    if kind == "nu_svr":
        primal += budget * epsilon
    else:
        dual -= epsilon * alpha.sum()
    smallest = float(functional[has_weight].min(initial=np.inf))
    if machine.is_classifier:
        rescaled = squared_norm / (2 * smallest**2) if smallest > 0 else math.inf
        primal = rescaled if is_hard.any() else min(primal, rescaled)

    products = [np.abs(beta * errors - epsilon * alpha - alpha * slack), np.abs(costs - alpha) * slack]
    if kind == "nu_svr":
        products.append(np.array([epsilon * abs(budget - alpha.sum())]))
    length = math.sqrt(max(squared_norm, 0.0))
    with np.errstate(divide="ignore", invalid="ignore"):
        geometric = np.where(functional == 0, 0.0, functional / length)
    is_bounded = np.where(has_weight, alpha >= bounds * _AT_BOUND, room < 0)
    is_wrong = machine.is_classifier & (functional < 0)
    return Audit(
        primal=float(primal),
        dual=float(dual),
        kkt_violation=_violation(beta, lower, upper, errors, epsilon),
        stationarity=max(abs(float(beta.sum()) - total), missing, weight_error),
        primal_feasibility=float(slack[is_hard].max(initial=0.0)),
        dual_feasibility=float(max(0.0, (beta - upper).max(), (lower - beta).max(), alpha.sum() - budget)),
        complementary_slackness=float(max(product.max() for product in products)),
        margin=1 / length if length else math.inf,
        min_functional_margin=smallest,
        min_geometric_margin=float(geometric[has_weight].min(initial=np.inf)),
        rows=rows,
        alpha=alpha,
        slack=slack,
        functional_margin=functional,
        geometric_margin=geometric,
        role_numbers=np.where(is_bounded, 2 + is_wrong, alpha > 0).astype(np.int8),
        role_names=TUBE_ROLES if is_regressor else MARGIN_ROLES,
    )


def _violation(beta: Floats, lower: Floats, upper: Floats, errors: Floats, epsilon: float) -> float:
    """The largest score of a variable that can rise, less the smallest of one that can fall."""
    rising = (errors + np.where(beta < 0, epsilon, -epsilon))[beta < upper * _AT_BOUND]
    falling = (errors + np.where(beta > 0, -epsilon, epsilon))[beta > lower * _AT_BOUND]
    return max(0.0, float(rising.max(initial=-np.inf) - falling.min(initial=np.inf)))


def _tube_width(alpha: Floats, bounds: Floats, distances: Floats, budget: float) -> float:
    """The ε of ν-regression: the multiplier of ‖β‖₁ ≤ budget."""
    if alpha.sum() < budget * (1 - 1e-9):
        return 0.0
    has_room = alpha < bounds * _AT_BOUND
    free = has_room & (alpha > 0)
    if free.any():
        return float(distances[free].mean())
    return float(distances[has_room].max(initial=0.0) + distances[alpha > 0].min()) / 2
