"""The way in: coordinate descent, Newton's method, or one after the other."""

from collections.abc import Callable

import numpy as np

from widemargin.dual.problem import Batch, Floats, Status
from widemargin.solvers import plan
from widemargin.solvers.backend import LinearOperator
from widemargin.solvers.linear.coordinate_descent import CoordinateDescent
from widemargin.solvers.linear.newton import Newton
from widemargin.solvers.linear.problem import Iterate, LinearProblem
from widemargin.solvers.settings import Settings
from widemargin.solvers.solution import Method, Solution

_TIGHTENINGS = 2  # of the tolerance, a hundredfold each


def solve_linear(
    data: LinearOperator,
    batch: Batch,
    solution: Solution,
    index: int,
    settings: Settings,
    on_progress: Callable[[float], None] | None,
) -> None:
    """Solve problem `index`, whose only equality is Σβ = 0, in place. May raise `Unbounded`."""
    span = batch.span(index)
    linear = LinearProblem(data, batch.problem(index), settings, int(solution.steps[index]), on_progress)
    with np.errstate(over="ignore", invalid="ignore"):  # a cost that overflows ends as a stall
        point, status, methods = solve_from(linear, solution.beta[span].copy())
    solution.beta[span], solution.gradient[span] = point.beta, point.gradient
    solution.status[index], solution.steps[index], solution.errors[span] = status, linear.steps, 0.0
    solution.weights[index], solution.has_gradient[index] = data.to_features(point.weights[None]), True
    solution.methods[index] |= methods


def solve_from(linear: LinearProblem, start: Floats) -> tuple[Iterate, Status, int]:
    best, problem, data, methods = None, linear.problem, linear.data, 0
    if start.any() or (problem.has_equality and not (problem.upper.any() and problem.lower.any())):
        point = linear.judge(start)
        if linear.is_solved(point):
            return point, Status.OPTIMAL, methods
        best = point if point.assessment.dual > 0 else None
    sweeps = plan.descent_sweeps(
        len(linear.movable), data.width, data.row_cost, linear.cost * linear.row_norm
    )
    if linear.starts_by_descent:
        sweeps = np.inf  # the descent sets its own budget
    if sweeps and data.local_rows is not None:
        methods = Method.COORDINATE_DESCENT
        best, status = CoordinateDescent(linear, best).solve(sweeps * len(linear.movable))
        if status is not None:
            return best, status, methods
    point, status = (newton := Newton(linear)).solve(best)
    if linear.is_wide:  # to end as close as coordinate descent would have
        point, status = _closed_gap(newton, point, status)
    return point, status, methods | Method.NEWTON


def _closed_gap(newton: Newton, point: Iterate, status: Status) -> tuple[Iterate, Status]:
    """Go on past the tolerance while slacks keep the primal above the dual."""
    linear = newton.linear
    for _ in range(_TIGHTENINGS):
        if status != Status.OPTIMAL or not linear.slacks_swell(point):
            break
        linear.tolerance /= 100
        closer, reason = newton.solve(point)
        if reason != Status.OPTIMAL:
            break
        point = closer
    return point, status
