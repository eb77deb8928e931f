"""Coordinate descent on the dual (Hsieh et al., 2008), for sparse or wide data.

The constraint Σβ = 0 is kept by an augmented Lagrangian: each variable sees the bias b + ρΣβ, and after each
sweep that becomes b.
"""

import math

import numpy as np

from widemargin.dual.problem import Floats, Indices, Problem, Status
from widemargin.dual.without_equality import ridged
from widemargin.runtime.compiling import compiled
from widemargin.runtime.vectors import prefetch
from widemargin.solvers import plan
from widemargin.solvers.linear.problem import Iterate, LinearProblem
from widemargin.solvers.linear.rows import CentredRows, add, after, dot, fetch
from widemargin.solvers.linear.smoothed import multiplier

PENALTY = 0.02  # ρ, as a share of the mean ‖x‖²
OVERSHOOT, FOCUSED_OVERSHOOT = 1.3, 1.6  # of each exact step; anything under 2 descends
SETTLED, HOT = -0.3, 0.15  # violations, as shares of the worst, under which to drop and over which to focus
FOCUS_SHARE = 0.3  # of a sweep's visits
FULL_SWEEP_EVERY = 4  # times its own cost, on wide rows. A late setback would hand them to Newton's method


class CoordinateDescent:
    def __init__(self, linear: LinearProblem, start: Iterate | None) -> None:
        self.linear, self.rows = linear, linear.data.local_rows
        count = len(linear.problem.rows)
        self.curvatures, self.violations = np.zeros((2, count))
        self.curvatures[linear.movable] = linear.data.squared_norms(linear.problem.rows[linear.movable])
        self.penalty = PENALTY * float(self.curvatures.sum()) / len(linear.movable) or 1.0
        self.penalty *= linear.problem.has_equality
        self.curvatures += self.penalty
        self.beta = start.beta.copy() if start else np.zeros(count)
        self.weights = start.weights.copy() if start else np.zeros(linear.data.width)
        self.bias = start.assessment.bias if start else 0.0
        self.total, self.visits = 0.0, 0
        self.history: list[tuple[int, float]] = []  # the visits so far and the worst violation, by sweep

    def solve(self, budget: float) -> tuple[Iterate, Status | None]:
        """Sweep until solved or stopped. The status is None if the `budget` of visits ran out first."""
        linear = self.linear
        order, worst, aim = linear.movable.copy(), np.inf, linear.tolerance / 2
        next_look = FULL_SWEEP_EVERY * len(order)
        while not (reason := linear.stop_reason()) and self.visits < budget and not self._should_yield(aim):
            linear.steps += 1
            violations = self._sweep(order, 1, OVERSHOOT)
            kept, worst = order[violations >= SETTLED * worst], violations.max(initial=0.0)
            self.bias += self.penalty * self.total
            linear.report(worst)
            self.history.append((self.visits, float(worst)))
            if max(worst, abs(self.penalty * self.total)) > aim:
                self._focus(order[violations > HOT * worst], len(order))
                order = kept
                if linear.is_wide and self.visits > next_look:  # for rows that were dropped too soon
                    order = linear.movable.copy()
                    next_look = self.visits + FULL_SWEEP_EVERY * len(order)
                continue
            point = linear.judge(self.beta.copy())
            self.visits += 2 * len(self.beta)
            if not linear.is_solved(point):
                order, aim = linear.movable.copy(), 0.8 * aim
            elif aim > linear.tolerance / 100 and linear.slacks_swell(point):
                aim /= 4
            else:
                return point, Status.OPTIMAL
        point = linear.judge(self.beta)
        return point, Status.OPTIMAL if linear.is_solved(point) else reason

    def _should_yield(self, aim: float) -> bool:
        """On wide dense rows, whether its budget is spent and Newton's method is likely to end sooner."""
        if not self.linear.is_wide or not self.history or self.visits < (budget := self._wide_budget()):
            return False
        (then, earlier), (_, worst) = self.history[len(self.history) // 2], self.history[-1]
        if not (earlier > worst > 0 and aim > 0):
            return True
        needed = (self.visits - then) * math.log(worst / aim) / math.log(earlier / worst)
        return self.visits + max(needed, 0.0) > plan.WIDE_OVERRUN * budget

    def _wide_budget(self) -> float:
        """Newton's method gets cheaper as the free variables get fewer."""
        problem, rows, count = self.linear.problem, self.rows, len(self.linear.movable)
        free = np.count_nonzero(self.beta) if problem.is_squared else len(problem.free_variables(self.beta))
        if free < rows.width and plan.MOST_CANCELLED < self.linear.cost * self.linear.row_norm < np.inf:
            return plan.MOST_SWEEPS * count  # its system over the features would be next to singular
        return plan.wide_visits(count, int(free), rows.shape, rows.row_cost, problem.is_squared)

    def _focus(self, hot: Indices, count: int) -> None:
        """Late on, a few rows that are nearly alike hold all the others up. Visit those more often."""
        if len(hot) and (repeats := min(200, int(FOCUS_SHARE * count / len(hot)))) >= 3:
            self._sweep(np.tile(hot, repeats), repeats, FOCUSED_OVERSHOOT)

    def _sweep(self, order: Indices, repeats: int, overshoot: float) -> Floats:
        """Shuffle each of the repeats in `order`, visit them, and return the violations met."""
        linear, violations = self.linear, self.violations[: len(order)]
        self.visits += len(order) + int(1e4 / linear.data.row_cost) + 1  # a sweep has a cost of its own
        _shuffle(order.reshape(repeats, len(order) // repeats), self.visits)
        for first in range(0, len(order), self.rows.part_size):
            part = slice(first, first + self.rows.part_size)
            self.total = _visit(
                self.rows, linear.problem, order[part], self.curvatures, self.beta, self.weights,
                self.bias, self.penalty, self.total, overshoot, violations[part],
            )  # fmt: skip
            if part.stop < len(order) and linear.settings.stop_reason():
                break
        return violations


@compiled
def _shuffle(orders: Indices, seed: int) -> None:
    state = np.uint64(seed)
    for k in range(len(orders)):
        for i in range(1, orders.shape[1]):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = (state >> np.uint64(32)) * np.uint64(i + 1) >> np.uint64(32)
            orders[k, i], orders[k, other] = orders[k, other], orders[k, i]


@compiled
def _visit(
    data: CentredRows,
    problem: Problem,
    order: Indices,
    curvatures: Floats,
    beta: Floats,
    weights: Floats,
    bias: float,
    penalty: float,
    total: float,
    overshoot: float,
    violations: Floats,
) -> float:
    """Improve each variable in turn, noting how far it was from its KKT condition. Returns the new Σβ."""
    rows, target, lower, upper, epsilon = problem[:5]
    for k in range(len(order)):
        if k + 6 < len(order):  # the order is random, so memory is asked well ahead, one link at a time
            prefetch(rows, order[k + 6])
            prefetch(data.starts, rows[order[k + 4]])
            fetch(data, rows[order[k + 2]])
            for column in (target, lower, upper, beta, curvatures):
                prefetch(column, order[k + 2])
        i, following = order[k], rows[after(order, k)]
        old, (low, high, ridge) = beta[i], ridged(problem, i)
        error = target[i] - dot(data, rows[i], weights, following) - bias - penalty * total - ridge * old
        rising = -np.inf if old >= high else error - (epsilon if old >= 0 else -epsilon)
        falling = -np.inf if old <= low else -error - (epsilon if old <= 0 else -epsilon)
        violations[k] = max(rising, falling)
        if violations[k] > 0:
            step = overshoot / (curvatures[i] + ridge)
            beta[i] = multiplier(old + step * (error - epsilon), old + step * (error + epsilon), low, high)
            add(data, rows[i], beta[i] - old, weights, following)
            total += beta[i] - old
    return total
