"""The joint machine for many classes (Crammer and Singer, 2001).

Each row has a multiplier for each class. They sum to 0, and none exceeds 0 but that of the row's own class,
which is at most c. W = βᵀX, and a row's errors are 1 for its own class and 0 for the others, less its scores.

Coordinate descent solves for one row at a time (Keerthi et al., 2008). What it leaves goes to the augmented
Lagrangian of `smoothed.py`, with a projection onto each row's feasible set in the place of the clipping.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from widemargin.dual.conditions import Assessment
from widemargin.dual.problem import Floats, Indices, Mask, Status
from widemargin.dual.without_equality import with_l2_penalty
from widemargin.kernels.layout import Matrix
from widemargin.kernels.pieces import pieces
from widemargin.runtime.compiling import compiled, internal
from widemargin.runtime.interrupts import check_interrupts
from widemargin.solvers import plan
from widemargin.solvers.linear.conjugate import MOST_ITERATIONS, REMAINDER
from widemargin.solvers.linear.directions import solve_with_ridge
from widemargin.solvers.linear.newton import FIRM, MOST_PHASES, MOST_STEPS
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.rows import CentredRows, add, after, dot
from widemargin.solvers.linear.smoothed import step_length
from widemargin.solvers.solution import Method

GROWTH = 3.0  # of the penalty, from phase to phase
MOST_IDLE_PHASES = 5  # that leave the gap no smaller, though the rows meet their conditions
MOST_SWEEPS = 300  # counted over all the rows and classes. If descent needs more, it is crawling
SMALLEST_DESCENDED = 600  # weights. With fewer, a Newton step costs little more than a sweep
MOST_CELLS = 1 << 22  # of dense rows that conjugate gradients hold in float64 at a time


class CrammerSinger:
    """The problem's targets are class numbers, and its upper bounds the costs."""

    def __init__(self, linear: LinearProblem, classes: int) -> None:
        self.linear, self.rows, self.costs = linear, linear.problem.rows, linear.problem.upper
        self.labels = linear.problem.target.astype(np.int64)
        self.is_own = self.labels[:, None] == np.arange(classes)
        self.upper = self.is_own * self.costs[:, None]
        self.beta, self.weights = np.zeros(self.upper.shape), np.zeros((classes, linear.data.width))
        self.methods = 0

    def solve(self, start: Floats | None) -> Status:
        is_large = self.weights.size > SMALLEST_DESCENDED and self.linear.data.local_rows is not None
        self.methods = Method.COORDINATE_DESCENT * is_large
        if is_large and (status := self._descend()) is not None:
            return status
        if start is not None and not is_large:
            self.weights[:] = start
        self.methods |= Method.NEWTON
        return self._newton()

    def assess(self, weights: Floats, beta: Floats) -> Assessment:
        """From the data."""
        errors = self.is_own - self._scores(weights)
        above_least = errors - errors.min(axis=1, keepdims=True)
        room = self.upper - beta
        is_feasible = room.min() >= 0 and (np.abs(beta.sum(axis=1)) <= 1e-12 * self.costs).all()
        gap = float(np.vdot(room, above_least)) if is_feasible else np.inf
        loss, violation = float(self.costs @ above_least[self.is_own]), above_least[room > 0].max(initial=0)
        return with_l2_penalty(loss, gap, float(violation), 1.0, weights, self._combine(beta))

    def _is_solved(self, found: Assessment) -> bool:
        tol = self.linear.settings.tol
        return bool(found.is_within(tol) and found.primal - found.dual <= tol * found.primal)

    def _scores(self, weights: Floats) -> Floats:
        return np.column_stack([self.linear.scores(own) for own in weights])

    def _combine(self, beta: Floats) -> Floats:
        return np.array([self.linear.combine(self.rows, own) for own in np.ascontiguousarray(beta.T)])

    def _descend(self) -> Status | None:
        """None if it crawls."""
        linear, random, data = self.linear, np.random.default_rng(0), self.linear.data.local_rows
        curvatures, is_live = linear.data.squared_norms(self.rows) + 1e-100, np.ones(self.beta.shape, bool)
        worst, goal, visits = np.inf, 1.0, 0
        state = self.upper, curvatures, is_live, self.beta, self.weights, np.empty(len(self.weights))
        while visits < MOST_SWEEPS * is_live.size and linear.steps < linear.settings.max_steps / 2:
            if reason := linear.stop_reason():
                return reason
            linear.steps, visits = linear.steps + 1, visits + int(is_live.sum())
            order = random.permutation(np.flatnonzero(is_live.sum(axis=1) > 1))
            worst = _sweep(data, self.rows, self.labels, order, worst, *state)
            linear.report(worst)
            if worst <= goal:
                if goal <= linear.tolerance and self._is_solved(self.assess(self.weights, self.beta)):
                    return Status.OPTIMAL
                is_live[:], worst, goal = True, np.inf, goal / (4 if goal > linear.tolerance else 1.5)
        return None

    def _newton(self) -> Status:
        linear, idle = self.linear, 0
        penalty = min(float(self.costs.mean()), 1 / linear.row_norm)
        unclipped = self.beta + penalty * (self.is_own - self._scores(self.weights))
        best, status = (np.inf, self.weights.copy(), self.beta), Status.STALLED
        for _ in range(MOST_PHASES):
            centre = self.beta
            self._phase(unclipped, penalty)
            found = self.assess(self.weights, self.beta)
            if self._is_solved(found):
                return Status.OPTIMAL
            linear.report(found.violation)
            if found.primal - found.dual < best[0]:
                best = found.primal - found.dual, self.weights.copy(), self.beta
            else:
                idle += found.violation <= max(linear.tolerance, 1e-9)
            if (reason := linear.stop_reason()) or idle == MOST_IDLE_PHASES:
                status = reason or status
                break
            unclipped, penalty = self.beta + GROWTH * (unclipped - centre), GROWTH * penalty
        _, self.weights, self.beta = best
        return status

    def _phase(self, unclipped: Floats, penalty: float) -> None:
        """Minimise for one proximal centre. `unclipped` is that plus penalty × errors, and is kept so."""
        centre, self.beta = self.beta, self._projected(unclipped)
        calm = 0  # steps that left the same multipliers free. The function is then quadratic
        for _ in range(MOST_STEPS):
            if self.linear.stop_reason():
                return
            self.linear.steps += 1
            gradient = self.weights - self._combine(self.beta)
            direction = self._direction(gradient, penalty)
            change = self._scores(direction)
            along = partial(self._along, unclipped, penalty, change)
            length = step_length(along, direction.ravel(), self.weights.ravel(), gradient.ravel())
            self.weights += length * direction
            unclipped -= length * penalty * change
            was_free, self.beta = self.beta < self.upper, self._projected(unclipped)
            calm = calm + 1 if np.array_equal(was_free, self.beta < self.upper) else 0
            gain = -np.vdot(gradient, direction) * penalty * max(1.0, length)
            if calm == 3 or not length or not gain > FIRM * np.vdot(self.beta - centre, self.beta - centre):
                return

    def _along(self, unclipped: Floats, penalty: float, change: Floats, length: float) -> tuple[float, float]:
        new = self._projected(unclipped - length * penalty * change)
        curvature = np.vdot(change, _among_free(change, new < self.upper))
        return float(np.vdot(change, self.beta - new)), penalty * float(curvature)

    def _projected(self, unclipped: Floats) -> Floats:
        _project_rows(self.labels, self.upper, beta := unclipped.copy())
        return beta

    def _direction(self, gradient: Floats, penalty: float) -> Floats:
        """A row adds to the Hessian for each pair of its classes whose multipliers are free."""
        is_free = self.beta < self.upper
        if not len(variables := np.flatnonzero(is_free.sum(axis=1) > 1)):
            return -gradient
        is_free, rows, (classes, width) = is_free[variables], self.rows[variables], gradient.shape
        if gradient.size > plan.LARGEST_FACTOR:
            return _by_conjugate_gradients(self.linear, rows, is_free, penalty, gradient)
        hessian, factors = np.zeros((classes, width, classes, width)), penalty / is_free.sum(axis=1)
        for first, second in combinations(range(classes), 2):
            if len(both := np.flatnonzero(is_free[:, first] & is_free[:, second])):
                block = self.linear.data.gram(rows[both], factors[both])
                block += np.triu(block, 1).T
                hessian[first, :, first] += block
                hessian[second, :, second] += block
                hessian[first, :, second] -= block
        direction = solve_with_ridge(hessian.reshape(gradient.size, -1), 1.0, -gradient.ravel())
        # Adding one vector to every class's weights changes no loss, so rounding would go unchecked there.
        return direction.reshape(classes, width) - direction.reshape(classes, width).mean(axis=0)


def _among_free(change: Floats, is_free: Mask) -> Floats:
    """The derivative of the projection: each row's free entries, less their mean."""
    means = (change * is_free).sum(axis=1) / np.maximum(is_free.sum(axis=1), 1)
    return (change - means[:, None]) * is_free


def _by_conjugate_gradients(
    linear: LinearProblem, rows: Indices, is_free: Mask, penalty: float, gradient: Floats
) -> Floats:
    parts = pieces(len(rows), linear.data.width if linear.is_dense else 1, MOST_CELLS)
    first = linear.data.take(rows[parts[0]])

    def summed(term: Callable[[Matrix, Mask], Floats]) -> Floats:
        total = term(first, is_free[parts[0]])
        for part in parts[1:]:
            total += term(linear.data.take(rows[part]), is_free[part])
        return penalty * total.T.ravel()

    def times_hessian(vector: Floats) -> Floats:
        check_interrupts()
        columns = vector.reshape(gradient.shape).T
        return vector + summed(lambda X, free: X.T @ _among_free(X @ columns, free))

    shape, diagonal = (gradient.size,) * 2, 1 + summed(lambda X, free: (X * X).T @ (free * 1.0))
    hessian, inverse = LinearOperator(shape, times_hessian), LinearOperator(shape, lambda v: v / diagonal)
    found, _ = cg(hessian, -gradient.ravel(), rtol=REMAINDER, maxiter=MOST_ITERATIONS, M=inverse)
    return found.reshape(gradient.shape)


@internal
def _project(own: int, upper: Floats, beta: Floats) -> None:
    """To the nearest feasible multipliers, in place (Michelot, 1986). An infinite entry ends at its bound."""
    shift, count = -np.inf, -1
    for _round in range(len(beta) + 1):
        total, before, count = upper[own], count, 0
        for m in range(len(beta)):
            if upper[m] - beta[m] > shift:
                total, count = total - (upper[m] - beta[m]), count + 1
        if count == before or count == 0:
            break
        shift = -total / count
    total = 0.0
    for m in range(len(beta)):
        beta[m] = min(upper[m], beta[m] + shift)
        total -= beta[m] * (m != own)
    # Large entries leave a rounding error in the sum, which is taken out here.
    is_bounded = beta[own] == upper[own] or total > upper[own]
    for m in range(len(beta)):
        beta[m] *= upper[own] / total if is_bounded and total > 0 else 1.0
    beta[own] = upper[own] if is_bounded and total > 0 else total


@compiled
def _project_rows(labels: Indices, upper: Floats, beta: Floats) -> None:
    for i in range(len(beta)):
        _project(labels[i], upper[i], beta[i])


@compiled
def _sweep(
    data: CentredRows,
    rows: Indices,
    labels: Indices,
    order: Indices,
    reach: float,
    upper: Floats,
    curvatures: Floats,
    is_live: Mask,
    beta: Floats,
    weights: Floats,
    new: Floats,
) -> float:
    """Returns the worst violation. A multiplier that is on its bound by more than `reach` is shrunk away."""
    worst = 0.0
    for k in range(len(order)):
        i, following = order[k], rows[after(order, k)]
        top, bottom = -np.inf, np.inf
        for m in range(len(new)):
            new[m] = (m == labels[i]) - dot(data, rows[i], weights[m], following) if is_live[i, m] else np.inf
            top, bottom = max(top, new[m] if beta[i, m] < upper[i, m] else -np.inf), min(bottom, new[m])
        worst = max(worst, top - bottom)
        for m in range(len(new)):
            is_live[i, m] = new[m] < np.inf and new[m] <= top + reach
            new[m] = beta[i, m] + new[m] / curvatures[i]
        if top > bottom:
            _project(labels[i], upper[i], new)
            for m in range(len(new)):
                if new[m] != beta[i, m]:
                    add(data, rows[i], new[m] - beta[i, m], weights[m], following)
                    beta[i, m] = new[m]
    return worst
