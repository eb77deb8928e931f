"""The way in: coordinate descent, Newton's method or one after the other, by the shape of the problem."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.solvers.conditions import assess
from widemargin.solvers.control import Control
from widemargin.solvers.linear.descent import CoordinateDescent
from widemargin.solvers.linear.directions import LARGEST_FACTOR
from widemargin.solvers.linear.newton import Newton
from widemargin.solvers.linear.rows import compressed, narrowed, shifted_rows
from widemargin.solvers.linear.task import Point, Task
from widemargin.solvers.problem import Floats, Problem, Status

OPENING_SWEEPS, FEWEST_SWEEPS, MOST_SWEEPS = 12, 100, 500


class LinearSolver:
    """Solves problems with Σβ = 0 on the rows of X less `centre`, from any number of threads at once."""

    def __init__(self, X: Any, centre: Floats, control: Control) -> None:
        X, columns = narrowed(X)
        self.data, self.control = compressed(shifted_rows(X, centre[columns])), control

    def solve(
        self,
        problem: Problem,
        start: Floats,
        steps: int = 0,
        on_progress: Callable[[float], None] = lambda fraction: None,
    ) -> tuple[Point, Status, int]:
        """Go on from a feasible `start`, on which `steps` were spent. May raise `Unbounded`."""
        task = Task(self.data, problem, self.control, steps, on_progress)
        return *_solve(task, start.copy()), task.steps


def _solve(task: Task, start: Floats) -> tuple[Point, Status]:
    best, problem = None, task.problem
    if start.any():
        point = task.judge(start)
        if task.is_solved(point):
            return point, Status.OPTIMAL
        best = point if point.assessment.dual > 0 else None
    elif not (problem.upper.any() and problem.lower.any()):  # nothing can move
        residual = problem.target.copy()
        return Point(
            start, np.zeros(task.data.width), residual, assess(problem, start, residual)
        ), Status.OPTIMAL
    if sweeps := _sweeps_before_newton(task):
        best, status = CoordinateDescent(task, best).solve(sweeps * len(task.movable))
        if status is not None:
            return best, status
    return Newton(task).solve(best)


def _sweeps_before_newton(task: Task) -> float:
    """Descent may be far quicker or far slower, so it gets about the time that Newton would take."""
    count, width = len(task.movable), task.data.width
    factorising = 0.4 * min(count, width) ** 3  # nanoseconds, over all the steps of a typical solve
    sweeps = factorising / (count * task.data.row_cost)
    if width <= LARGEST_FACTOR and sweeps < FEWEST_SWEEPS:
        # At a small C a few sweeps get most rows right, and more cheaply than steps on all the rows do.
        return OPENING_SWEEPS if sweeps > OPENING_SWEEPS and task.cost * task.row_norm < 20 else 0
    return min(max(sweeps, FEWEST_SWEEPS), MOST_SWEEPS)
