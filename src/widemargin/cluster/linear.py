"""Newton's method for tall data, with the sums over rows left to the workers.

A step sends out a direction, and brings back each worker's part of the gradient and of the Hessian.
"""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from widemargin.cluster import linear_part as part
from widemargin.cluster.crew import Each
from widemargin.cluster.rows import RemoteRows
from widemargin.solvers.control import Control
from widemargin.solvers.linear.directions import Directions
from widemargin.solvers.linear.newton import Newton
from widemargin.solvers.linear.smoothed import FLAT, Progress
from widemargin.solvers.linear.task import Point, Task
from widemargin.solvers.problem import Floats, Indices, Problem, Status
from widemargin.solvers.workspace import restricted

MOST_FEATURES = 1024  # a Hessian, of this size squared, travels at every step


def suits(problem: Problem, X: RemoteRows) -> bool:
    """Other problems of the linear kernel are solved like those of any kernel."""
    limits = float(problem.upper.max()), -float(problem.lower.min())
    is_soft = min(limits) > 0 and max(limits) < np.inf
    return is_soft and problem.split == len(problem.rows) and X.shape[1] <= MOST_FEATURES


class ClusterLinearSolver:
    """Stands in for `LinearSolver`. It takes few steps, so after the loss of a worker it starts again."""

    def __init__(self, X: RemoteRows, centre: Floats, control: Control) -> None:
        self.X, self.centre, self.control = X, centre, control

    def solve(
        self, problem: Problem, start: Floats, steps: int, on_progress: Callable[[float], None]
    ) -> tuple[Point, Status, int]:
        def attempt() -> tuple[Point, Status, int]:
            task = _Task(self, problem, steps, on_progress)
            best = task.judge(start.copy()) if start.any() else None
            if best and task.is_solved(best):
                return best, Status.OPTIMAL, steps
            return *_Newton(task).solve(best if best and best.assessment.dual > 0 else None), task.steps

        return self.X.crew.persevere(attempt)


class _Task(Task):
    def __init__(
        self, solver: ClusterLinearSolver, problem: Problem, steps: int, on_progress: Callable[[float], None]
    ) -> None:
        shape: Any = SimpleNamespace(width=solver.X.shape[1], row_cost=1.0)
        super().__init__(shape, problem, solver.control, steps, on_progress)
        self.crew = crew = solver.X.crew
        self.variables = crew.split(problem.rows)  # of each worker
        self.numbers = crew.merged(self.variables, [np.arange(len(own)) for own in self.variables])
        problems = Each(restricted(problem, own) for own in self.variables)
        crew.adopt(self, part.adopt_problem, problems, solver.centre)

    def norms(self, variables: Indices) -> Floats:
        places, numbers = self.crew.share(self.problem.rows[variables], self.numbers[variables])
        return self.crew.merged(places, self.crew.ask(part.norms, numbers))

    def score(self, rows: Indices, weights: Floats, bias: float, out: Floats) -> None:
        places, own_rows = self.crew.share(rows, rows)
        out[:] = self.crew.merged(places, self.crew.ask(part.scores, own_rows, weights, bias))

    def combine(self, rows: Indices, beta: Floats) -> Floats:
        rows, beta = rows[beta != 0], beta[beta != 0]
        return np.sum(self.crew.ask(part.combine, *self.crew.share(rows, rows, beta)[1:]), axis=0)


class _Directions(Directions):
    summed: Floats  # the workers' products, as of the last move

    def products(self, free: Indices) -> Floats:
        return self.summed

    def _over_rows(self, free: Indices, stiffness: float, gradient: Floats) -> None:
        self._over_features(free, stiffness, gradient)


class _Newton(Newton):
    task: _Task
    directions: _Directions

    def __init__(self, task: _Task) -> None:
        super().__init__(task)
        self.crew, self.directions = task.crew, _Directions(task)

    def _load(self, variables: Indices) -> None:
        shares = self.crew.share(
            self.problem.rows[variables], self.task.numbers[variables], self.beta[variables]
        )
        self.crew.tell(
            part.activate, *shares[1:], self.weights.copy(), self.stiffness * self.repeats, self.repeats
        )

    def _direct(self, gradient: Floats) -> Floats:
        free = np.broadcast_to(0, self.progress.free)  # only their number matters here
        direction = self.directions.find(free, self.stiffness * self.repeats, gradient)
        self.crew.tell(part.aim, direction.copy())
        return direction

    def _search(self, direction: Floats, stiffness: float) -> tuple[float, float]:
        initial, norm = float(self.gradient @ direction), float(direction[:-1] @ direction[:-1])
        if not initial < 0:
            return 0.0, 0.0

        @cache
        def slope(length: float) -> float:
            """0 where it is flat enough, which ends the search."""
            value = initial + (length and length * norm + sum(self.crew.ask(part.slope, length * stiffness)))
            return value if abs(value) > -FLAT * initial else 0.0

        short, long = 0.0, 1.0
        while slope(long) < 0:
            if long > 1e36:
                return 0.0, initial
            short, long = long, 4 * long
        return brentq(slope, short, long, xtol=1e-300, disp=False), initial

    def _move(self, length: float) -> None:
        steps, gradients, products = zip(
            *self.crew.ask(part.move, length, self.stiffness * self.repeats), strict=True
        )
        free, flips, distances, largest = zip(*steps, strict=True)
        self.progress = Progress(sum(free), sum(flips), sum(distances), max(largest))
        self.weights += length * self.directions.direction
        self.gradient[:-1] += length * self.directions.direction[:-1]
        self.gradient += sum(gradients)
        self.directions.summed = np.sum(products, axis=0)

    def _stiffen(self, growth: float, anchored: bool) -> float:
        self.stiffness *= growth
        counts, drifts, jolts = zip(*self.crew.ask(part.stiffen, growth, anchored), strict=True)
        self.jolt[:] = sum(jolts)
        return sum(drifts) / sum(counts)

    def _shrink(self, reach: float, reach_by_drift: float) -> int:
        return sum(self.crew.ask(part.shrink, reach, reach_by_drift))

    def _store(self) -> None:
        self.beta[:] = self.crew.merged(self.task.variables, self.crew.ask(part.point))
