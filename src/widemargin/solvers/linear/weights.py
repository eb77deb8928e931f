"""The way in for problems with no equality: choose a method, and return w with the β that proves it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Status
from widemargin.kernels.layout import Matrix
from widemargin.solvers import plan
from widemargin.solvers.linear.coordinate_descent import CoordinateDescent
from widemargin.solvers.linear.newton import Newton
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.solver import solve_from
from widemargin.solvers.linear.squared import SquaredLoss, solve_squared
from widemargin.solvers.solution import Method

_TIGHTENINGS = 3  # of the tolerance, a hundredfold each


class Weights(NamedTuple):
    weights: Floats
    beta: Floats
    status: Status  # the solver's, which is no proof
    methods: int


def solve_weights(
    linear: LinearProblem, start: Floats | None, penalty: str, classes: int, transposed: Callable[[], Matrix]
) -> Weights:
    """`start` is a guess at w. With `classes`, the problem is Crammer and Singer's."""
    if classes:
        from widemargin.solvers.linear.crammer_singer import CrammerSinger

        joint = CrammerSinger(linear, classes)
        status = joint.solve(start)
        return Weights(joint.weights, joint.beta, status, joint.methods)
    if penalty == "l1":
        from widemargin.solvers.linear.l1 import solve_l1

        loss, status = solve_l1(linear, start, transposed)
        return Weights(loss.weights, loss.beta, status, Method.NEWTON | Method.COORDINATE_DESCENT)
    return _squared(linear, start) if linear.problem.is_squared else _hinge(linear, start)


def _squared(linear: LinearProblem, start: Floats | None) -> Weights:
    count, data, methods = len(linear.problem.rows), linear.data, 0
    sweeps, guess = plan.ridge_sweeps(count, data.width, data.row_cost), None
    if linear.is_wide:
        sweeps = np.inf if linear.starts_by_descent else 0  # the descent sets its own budget
    if sweeps and data.local_rows is not None:
        methods, near = Method.COORDINATE_DESCENT, None
        if start is not None:
            near = linear.judge(SquaredLoss(linear, start).beta)
        descent = CoordinateDescent(linear, near if near and near.assessment.dual > 0 else None)
        point, reason = descent.solve(sweeps * count)
        if reason is not None and not (reason == Status.OPTIMAL and point.gap > linear.settings.tol):
            return Weights(point.weights, point.beta, reason, methods)
        start, guess = point.weights, point.beta if linear.is_wide else None
    with linear.room_for_factors():
        loss, status = solve_squared(linear, start, guess=guess)
    return Weights(loss.weights, loss.beta, status, methods | Method.NEWTON)


def _hinge(linear: LinearProblem, start: Floats | None) -> Weights:
    if not len(linear.movable):
        return Weights(np.zeros(linear.data.width), np.zeros(len(linear.problem.rows)), Status.OPTIMAL, 0)
    if start is not None and linear.data.width <= plan.LARGEST_FACTOR:
        (point, status), methods = Newton(linear).solve(None, start), int(Method.NEWTON)
    else:
        point, status, methods = solve_from(linear, np.zeros(len(linear.problem.rows)))
    # At a large C, slacks within the tolerance can still keep the primal well above the dual.
    tol = linear.settings.tol
    for _ in range(_TIGHTENINGS):
        if status != Status.OPTIMAL or not tol < point.gap < np.inf:
            break
        linear.settings = replace(linear.settings, tol=linear.settings.tol / 100)
        linear.tolerance /= 100
        point, status = Newton(linear).solve(point)
    return Weights(point.weights, point.beta, status, methods)
