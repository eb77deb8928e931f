"""Each variable's error, the gradient less the bias, which says how near it is to being free."""

from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices, Problem


class Errors(NamedTuple):
    """With the limits within which each variable may stay where it is. A free one's are equal."""

    values: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, problem: Problem, beta: Floats, gradient: Floats) -> "Errors":
        epsilon, values = problem.epsilon, gradient.copy()
        low = np.where(beta <= problem.lower, -np.inf, np.where(beta > 0, epsilon, -epsilon))
        high = np.where(beta >= problem.upper, np.inf, np.where(beta < 0, -epsilon, epsilon))
        for own in sums_of(problem):
            if len(free := np.flatnonzero(low[own] == high[own])):
                values[own] -= np.median(values[own][free] - low[own][free])
        return cls(values, low, high)

    @property
    def slack(self) -> Floats:
        """How far within the limits each is; negative for a violator."""
        return np.minimum(self.values - self.low, self.high - self.values)


def at_lower_cost(problem: Problem, beta: Floats, gradient: Floats) -> tuple[Floats, float]:
    """If β is the optimum for a C so many times lower, scaled up: the gradient there, and that ratio.

    The free variables tell, since their errors are then in proportion to their targets.
    """
    free = problem.free_variables(beta)
    if len(free) < 3 or problem.split < len(beta):
        return gradient, 1.0
    targets, scores = (
        problem.target[free] - problem.epsilon * np.sign(beta[free]),
        (problem.target - gradient)[free],
    )
    targets, scores = targets - targets.mean(), scores - scores.mean()
    ratio = float(scores @ targets / max(targets @ targets, 1e-300))
    if ratio < 1.1 or np.linalg.norm(scores - ratio * targets) > 0.2 * np.linalg.norm(scores - targets):
        return gradient, 1.0
    return problem.target - (problem.target - gradient) / ratio, ratio


def sums_of(problem: Problem) -> list[slice]:
    count, split = len(problem.rows), problem.split
    return [own for own in (slice(0, split), slice(split, count)) if own.start < own.stop]


def nearest_to_free(problem: Problem, beta: Floats, gradient: Floats, count: int) -> Indices:
    """The free variables, then the worst violators, then those that are nearest to violating."""
    errors = Errors.of(problem, beta, at_lower_cost(problem, beta, gradient)[0])
    order = np.lexsort([errors.slack, errors.low != errors.high])
    return np.sort(order[problem.lower[order] < problem.upper[order]][:count])
