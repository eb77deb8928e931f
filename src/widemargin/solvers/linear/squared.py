"""Newton's method on the primal of a squared loss (Keerthi and DeCoste, 2005).

The loss is smooth, and quadratic while the same rows have slack. So a few steps reach the exact optimum.
"""

import math
from functools import cached_property
from operator import itemgetter

import numpy as np

from widemargin.dual.problem import Floats, Indices, Problem, Status
from widemargin.runtime.compiling import compiled, inlined
from widemargin.solvers import plan
from widemargin.solvers.linear.directions import solve_least_squares, solve_with_ridge
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.products import stationarity_limit
from widemargin.solvers.linear.rows import with_rows_scaled
from widemargin.solvers.linear.smoothed import step_length
from widemargin.solvers.linear.wide import WideDirections

MOST_SETBACKS = 3  # whole steps in a row that change no fewer rows than the best did
MOST_CALM_STEPS = 3  # with the same rows. The first is exact, and the others remove its rounding
SAMPLE_SHARE, ROWS_PER_FEATURE = 8, 3  # a sample of an eighth gives a start, if it is still this tall
FEWEST_SAMPLED = 500  # rows, under which a step costs only its overhead
SAMPLE_GAIN = 0.02  # of the objective: a step that gains less is fitting the sample's noise


class SquaredLoss:
    """Σ c·slack² at some w, with its multipliers β = 2c·slack. Its gradient is −Xᵀβ.

    The errors change only by increments, so that β is not disturbed by the rounding of w.
    """

    def __init__(self, linear: LinearProblem, weights: Floats) -> None:
        self.linear, self.problem, self.weights = linear, linear.problem, weights.copy()
        self.errors = self.problem.target - (linear.scores(weights) if weights.any() else 0.0)
        self.beta = np.zeros(len(self.errors))
        self._in_hessian = np.zeros(len(self.errors), bool)
        self._hessian: Floats | float = 0.0
        self.move(weights, self.beta, 0.0)

    def move(self, direction: Floats, change: Floats, length: float) -> None:
        """`change` is that of the scores, along the direction."""
        self.weights += length * direction
        self.value, self.flips = _move(self.problem, self.errors, change, length, self.beta)
        self.combined = self.linear.combine(self.problem.rows, self.beta)

    @property
    def primal(self) -> float:
        """With the L2 penalty."""
        return float(self.weights @ self.weights / 2 + self.value)

    def assume(self, beta: Floats) -> None:
        """Until the next move, take the rows with slack to be those that have it in `beta`."""
        self.beta[:] = (beta != 0) * self.curvatures() * (self.errors - np.sign(beta) * self.problem.epsilon)
        self.combined = self.linear.combine(self.problem.rows, self.beta)

    def along(self, change: Floats, length: float) -> tuple[float, float, float]:
        """After such a move: the slope's rise, the curvature, and a bound on the loss above its tangent."""
        return _along(self.problem, self.errors, change, length, self.beta)

    def curvatures(self, variables: Indices | slice = slice(None)) -> Floats:
        """Of these rows' losses, while they have slack."""
        return 2 * np.maximum(self.problem.upper[variables], -self.problem.lower[variables])

    def hessian(self) -> Floats:
        """In the upper triangle. Only the rows that have gained or lost their slack are visited."""
        has_slack = self.beta != 0
        changed = np.flatnonzero(has_slack != self._in_hessian)
        if len(changed) >= np.count_nonzero(has_slack):
            self._hessian, changed = 0.0, np.flatnonzero(has_slack)
        factors = self.curvatures(changed) * (2.0 * has_slack[changed] - 1)
        self._hessian = self._hessian + self.linear.data.gram(self.problem.rows[changed], factors)
        self._in_hessian = has_slack
        return self._hessian

    def newton_direction(self, gradient: Floats) -> tuple[Floats, bool]:
        """With ½‖w‖² added to the loss; and whether it is exact."""
        data, variables = self.linear.data, np.flatnonzero(self.beta)
        if self.linear.is_wide:
            found = self._directions.find(variables, 1.0, np.append(gradient, 0.0), sticky=False)
            return (-gradient, True) if found is None else (found[0][:-1], found[1])
        if data.width <= plan.LARGEST_FACTOR:
            return solve_with_ridge(self.hessian(), 1.0, -gradient), True
        root = with_rows_scaled(data.take(self.problem.rows[variables]), np.sqrt(self.curvatures(variables)))
        return solve_least_squares(root, 1.0, -gradient)

    @cached_property
    def _directions(self) -> WideDirections:
        threads = self.linear.settings.threads
        return WideDirections(self.linear.data, self.problem.rows, False, threads, self.curvatures())


def solve_squared(
    linear: LinearProblem, start: Floats | None, least_gain: float = 0.0, guess: Floats | None = None
) -> tuple[SquaredLoss, Status]:
    """Minimise ½‖w‖² + the loss, or until a step gains under `least_gain` of that. `guess` is a rough β."""
    loss, calm = SquaredLoss(linear, _start_from_sample(linear) if start is None else start), 0
    if guess is not None:
        _exchange(loss, guess)
    while calm < MOST_CALM_STEPS:
        weights, gradient = loss.weights, loss.weights - loss.combined
        primal = loss.primal
        if gradient @ gradient <= stationarity_limit(primal, linear.settings.tol):
            return loss, Status.OPTIMAL
        if reason := linear.stop_reason():
            return loss, reason
        linear.steps += 0 if least_gain else plan.STEPS_PER_ITERATION
        direction, is_exact = loss.newton_direction(gradient)
        change = linear.scores(direction)
        length = step_length(lambda at: loss.along(change, at)[:2], direction, weights, gradient)  # noqa: B023
        gain = -length * (gradient @ direction) / 2
        loss.move(direction, change, length)
        linear.report(math.sqrt(gain / primal) * linear.problem.scale)
        calm = calm + 1 if (is_exact and not loss.flips) or not gain > 1e-30 * primal else 0
        if gain < least_gain * primal:
            break
    return loss, Status.STALLED


def _exchange(loss: SquaredLoss, guess: Floats) -> None:
    """Take whole steps from the rows that have slack in `guess`: block pivoting (Júdice and Pires, 1994).

    Coordinate descent finds those rows long before it finds w. At a large C, a line search would stop at the
    first few that gain slack, whereas whole steps soon settle, though the objective may rise on the way.
    """
    linear, fewest, setbacks = loss.linear, math.inf, 0
    best = loss.primal, loss.weights.copy()
    loss.assume(guess)
    while fewest and setbacks < MOST_SETBACKS and not linear.stop_reason():
        linear.steps += plan.STEPS_PER_ITERATION
        direction, is_exact = loss.newton_direction(loss.weights - loss.combined)
        loss.move(direction, linear.scores(direction), 1.0)
        fewest, setbacks = (loss.flips, 0) if loss.flips < fewest else (fewest, setbacks + 1)
        best = min(best, (loss.primal, loss.weights.copy()), key=itemgetter(0))
        if not is_exact:
            break
    back = best[1] - loss.weights
    loss.move(back, linear.scores(back), 1.0)


def _start_from_sample(linear: LinearProblem) -> Floats:
    count, width = len(linear.problem.rows), linear.data.width
    size = count // SAMPLE_SHARE
    if size < max(FEWEST_SAMPLED, ROWS_PER_FEATURE * width):
        return np.zeros(width)
    sample = linear.problem.restricted(plan.scattered(size, count))
    sample = sample._replace(lower=sample.lower * (count / size), upper=sample.upper * (count / size))
    return solve_squared(LinearProblem(linear.data, sample, linear.settings), None, SAMPLE_GAIN)[0].weights


@inlined
def _multiplier(problem: Problem, i: int, error: float) -> tuple[float, float]:
    """β, and its derivative by the error."""
    above, below = error - problem.epsilon, error + problem.epsilon
    rising = 2 * problem.upper[i] * (above > 0)
    falling = -2 * problem.lower[i] * (below < 0)
    return rising * above + falling * below, rising + falling


@compiled(reorder=True)
def _move(problem: Problem, errors: Floats, change: Floats, length: float, beta: Floats) -> tuple[float, int]:
    """Returns the loss, and how many rows gained or lost their slack."""
    value, flips = 0.0, 0
    for i in range(len(errors)):
        errors[i] -= length * change[i]
        new = _multiplier(problem, i, errors[i])[0]
        value += abs(new) * (abs(errors[i]) - problem.epsilon) / 2
        flips += (new == 0) != (beta[i] == 0)
        beta[i] = new
    return value, flips


@compiled(reorder=True)
def _along(
    problem: Problem, errors: Floats, change: Floats, length: float, beta: Floats
) -> tuple[float, float, float]:
    slope = curvature = excess = 0.0
    for i in range(len(errors)):
        error = errors[i] - length * change[i]
        new, derivative = _multiplier(problem, i, error)
        slope += change[i] * (beta[i] - new)
        curvature += derivative * change[i] * change[i]
        excess += (beta[i] - new) * length * change[i] / 2 * (1 if new * beta[i] > 0 else 2)
    return slope, curvature, excess
