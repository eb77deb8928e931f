"""The L1 penalty with a squared loss, by proximal Newton steps (Yuan, Ho and Lin, 2012).

Each step minimises a quadratic model of the loss plus ‖w‖₁, over a working set of features. Coordinate
descent finds which weights aren't 0. It crawls on correlated features, so a linear solve finds their values.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from widemargin.dual.problem import Floats, Indices, Status
from widemargin.dual.without_equality import assess_l1_weights, l1_violations
from widemargin.kernels.centring import scaled
from widemargin.kernels.layout import Matrix, is_dense, to_dense
from widemargin.kernels.pieces import pieces
from widemargin.runtime.compiling import compiled
from widemargin.solvers import plan
from widemargin.solvers.linear import blas
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.rows import (
    CentredRows,
    add,
    dot,
    shifted_rows,
    squared_norms,
)
from widemargin.solvers.linear.squared import SquaredLoss

WIDEST_HESSIAN = 512  # features. Beyond, the columns of the working set are cheaper than the whole Hessian
FEWEST_FRESH = 200  # violators that may join the working set, which otherwise at most doubles
REDUCTION = 0.1  # of the violation, in one model. It changes too much with the step to be worth more
MOST_ROUNDS, SWEEPS = 30, 20  # for one model: rounds of this many sweeps
MOST_IDLE_STEPS = 5  # that gain no more than rounding
# With few rows, a long step from 0 makes far too many weights. So C grows to its value in rough stages.
FEW_ROWS_PER_FEATURE, GROWTH, ROUGH = 10, 4.0, 0.5
DAMPING = 1e-10  # of the Hessian's diagonal. One-hot features make it singular


def solve_l1(
    linear: LinearProblem, start: Floats | None, transposed: Callable[[], Matrix]
) -> tuple[SquaredLoss, Status]:
    """`transposed` gives the problem's rows as features × rows, unless they are here and dense."""
    problem, width = linear.problem, linear.data.width
    if start is None and FEW_ROWS_PER_FEATURE * width > len(problem.rows):
        start = np.zeros(width)
        steepest = np.abs(SquaredLoss(linear, start).combined).max()  # C over the least that has a weight
        for stage in range(int(np.log(np.clip(steepest, 1, 1e30)) / np.log(GROWTH)) - 1, 0, -1):
            linear.problem = problem._replace(
                lower=problem.lower / GROWTH**stage, upper=problem.upper / GROWTH**stage
            )
            start = _minimise(linear, start, transposed, ROUGH)[0].weights
        linear.problem = problem
    return _minimise(linear, np.zeros(width) if start is None else start, transposed, linear.settings.tol)


def _minimise(
    linear: LinearProblem, start: Floats, transposed: Callable[[], Matrix], tol: float
) -> tuple[SquaredLoss, Status]:
    loss, idle, caution = SquaredLoss(linear, start), 0, 0.0
    has_few_rows = FEW_ROWS_PER_FEATURE * len(start) > len(loss.beta)
    while idle < MOST_IDLE_STEPS:
        weights, combined = loss.weights, loss.combined
        violations = l1_violations(weights, combined)
        if (violation := violations.max()) <= tol:
            found = assess_l1_weights(linear.problem, loss.beta, loss.errors, weights, combined)
            if found.primal - found.dual <= tol * found.primal / 2:
                return loss, Status.OPTIMAL
        if reason := linear.stop_reason():
            return loss, reason
        linear.steps += plan.STEPS_PER_ITERATION
        linear.report(violation)
        features, direction = _working_set(weights, violations), np.zeros(len(weights))
        if len(weights) <= WIDEST_HESSIAN and not caution:
            columns, root = None, _cholesky(loss.hessian()[np.ix_(features, features)])
        elif linear.is_dense:
            columns, root = None, _dense_root(linear, features, loss.curvatures() * _shares(loss, caution))
        else:
            columns = transposed()[features]
            root = _with_slack(columns, np.sqrt(loss.curvatures() * _shares(loss, caution)))
        model = _Model(root, weights[features], combined[features])
        direction[features] = step = model.minimise(linear) - weights[features]
        change = linear.scores(direction) if columns is None else step @ columns
        gain, length = -model.linear_change(model.weights), 1.0
        while length > 1e-12 and not loss.along(change, length)[2] <= 0.9 * length * gain:  # Armijo's rule
            length /= 2
        loss.move(direction, change, length)
        if has_few_rows:
            caution = min(1.0, max(4 * caution, 0.1)) if length < 0.5 else caution / 4 * (caution > 1e-4)
        idle += not length * gain > 1e-15 * loss.value
    return loss, Status.STALLED


def _shares(loss: SquaredLoss, caution: float) -> Floats:
    """Of each row's curvature. After a short step, rows near the margin get some, since they stopped it."""
    has_slack = loss.beta != 0
    if not caution or not has_slack.any():
        return has_slack * 1.0
    distances = np.abs(loss.errors)
    return np.where(has_slack, 1.0, caution / (1 + distances / distances[has_slack].mean()))


def _working_set(weights: Floats, violations: Floats) -> Indices:
    support, fresh = np.flatnonzero(weights != 0), np.flatnonzero((violations > 0) & (weights == 0))
    if len(fresh) > (most := max(FEWEST_FRESH, len(support))):
        fresh = fresh[violations[fresh].argpartition(-most)[-most:]]
    return np.union1d(support, fresh)


def _cholesky(hessian: Floats) -> Floats:
    """The lower factor, from the upper triangle. Rounding in the updates may call for more damping."""
    diagonal, damping = np.abs(hessian.diagonal()) + 1e-100, DAMPING
    while True:
        np.fill_diagonal(hessian, diagonal * (1 + damping))
        factor, failure = linalg.lapack.dpotrf(hessian)
        if not failure or damping > 1e10:
            return factor.T
        damping *= 100


def _dense_root(linear: LinearProblem, features: Indices, curvatures: Floats) -> Floats:
    """These features' columns in the rows that have curvature, or the Hessian's factor if that is smaller."""
    variables, count = np.flatnonzero(curvatures), len(features)

    def columns(part: slice) -> Floats:
        some = linear.data.local_rows.columns_of(linear.problem.rows[variables[part]], features)
        return np.multiply(some, np.sqrt(curvatures[variables[part]]), out=some)

    if len(variables) <= 2 * count:
        return columns(slice(None))
    hessian = np.zeros((count, count))
    for part in pieces(len(variables), count, fewest=512):
        blas.add_square(columns(part).T, 1.0, hessian, linear.settings.threads)
    return _cholesky(hessian)


def _with_slack(columns: Matrix, factors: Floats) -> Matrix:
    root = scaled(columns, factors)
    if not is_dense(root):
        root = root.copy()  # it shares its indices
        root.eliminate_zeros()
    return root


class _Model:
    """‖z‖₁ − combinedᵀ(z − w) + ½‖rootᵀ(z − w)‖², as a function of z. `root` has a row for each feature."""

    def __init__(self, root: Matrix, start: Floats, combined: Floats) -> None:
        self.root, self.start, self.combined, self.weights = root, start, combined, start.copy()
        self.rows, self.image = shifted_rows(root, np.zeros(root.shape[1])), np.zeros(root.shape[1])
        self.curvatures = np.empty(len(start))
        squared_norms(self.rows, np.arange(len(start)), self.curvatures)
        self.curvatures += 1e-100  # a feature may have no row with slack

    def minimise(self, linear: LinearProblem) -> Floats:
        """Violations are measured against each feature's length, so that large features don't hide others."""
        lengths = np.sqrt(self.curvatures)
        goal = REDUCTION * (l1_violations(self.start, self.combined) / lengths)[lengths > 1e-40].max(
            initial=0
        )
        work = 0.0  # of the sweeps since the last linear solve, which waits until they have cost as much
        for _ in range(MOST_ROUNDS):
            is_solved = _descend(self.rows, self.curvatures, self.combined, self.weights, self.image, goal)
            if is_solved or linear.settings.stop_reason():
                break
            work += 2 * SWEEPS * len(self.weights) * self.rows.row_cost
            support = np.flatnonzero(self.weights)
            if 0 < len(support) <= plan.LARGEST_FACTOR and work > len(support) ** 3 / 30:
                self._solve_on(support)
                work = 0.0
        return self.weights

    def linear_change(self, weights: Floats) -> float:
        return float((np.abs(weights) - np.abs(self.start) - self.combined * (weights - self.start)).sum())

    def _solve_on(self, support: Indices) -> None:
        """Go to the minimum for the present signs. A weight that meets 0 stays there, and the rest go on."""
        root, old = self.root[support], self.weights[support]
        descent = self.combined[support] - root @ self.image - np.sign(old)
        solve = partial(linalg.cho_solve, (_cholesky(to_dense(root @ root.T)).T, False), check_finite=False)
        new, step, fixed = old.copy(), solve(descent), np.empty((len(old), len(old)))
        for count in range(len(old)):
            crossings = np.where(new * step < 0, -new / step, np.inf)
            if (length := crossings[j := crossings.argmin()]) >= 1:
                new += step
                break
            new, step = new + length * step, (1 - length) * step
            # The inverse Hessian of the weights that remain is the whole one less fixedᵀ·fixed.
            column = solve(1.0 * (np.arange(len(old)) == j)) - fixed[:count, j] @ fixed[:count]
            new[j], fixed[count] = 0.0, column / np.sqrt(column[j])
            step = (step - column * (step[j] / column[j])) * (new != 0)
        image = (new - old) @ root
        if image @ image / 2 < descent @ (new - old):
            self.weights[support] = new
            self.image += image


@compiled
def _descend(
    root: CentredRows, curvatures: Floats, combined: Floats, weights: Floats, image: Floats, goal: float
) -> bool:
    """Sweeps of coordinate descent. `image` is rootᵀ(z − w). Returns whether the goal was reached."""
    count, state = len(weights), np.uint64(0)
    for _sweep in range(SWEEPS):
        worst = 0.0
        # A fixed order can be far slower on correlated features. A coprime stride visits each once.
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        stride = 1 + np.int64(state >> np.uint64(33)) % count
        while np.gcd(stride, count) > 1:
            stride += 1
        following = np.int64(0)
        for _visit in range(count):
            j, following = following, (following + stride) % count
            old = weights[j]
            pull = combined[j] - dot(root, j, image, following) + curvatures[j] * old
            new = np.sign(pull) * max(abs(pull) - 1, 0.0) / curvatures[j]
            if new != old:
                worst, weights[j] = max(worst, abs(new - old) * np.sqrt(curvatures[j])), new
                add(root, j, new - old, image, following)
        if worst <= goal:
            return True
    return False
