"""A worker's half of a linear fit: its rows' shares of the gradient, the Hessian and the line search."""

import numpy as np

from widemargin.cluster.shard import Shard
from widemargin.runtime.compiling import compiled
from widemargin.solvers.control import Control
from widemargin.solvers.linear import smoothed
from widemargin.solvers.linear.directions import Directions
from widemargin.solvers.linear.rows import compressed, shifted_rows
from widemargin.solvers.linear.smoothed import Active, Progress, multiplier
from widemargin.solvers.linear.task import Task
from widemargin.solvers.problem import Floats, Indices, Problem


class LinearPart:
    """Variables are numbered among this worker's own."""

    def __init__(self, task: Task) -> None:
        self.task, self.directions = task, Directions(task)
        self.storage = self.active = Active.empty(len(task.movable))
        self.beta = np.zeros(len(task.problem.rows))


def adopt_problem(shard: Shard, problem: Problem, centre: Floats) -> None:
    data, own = compressed(shifted_rows(shard.X, centre)), problem._replace(rows=shard.places(problem.rows))
    shard.solver = LinearPart(Task(data, own, Control(n_jobs=shard.threads), 0, lambda fraction: None))


def norms(shard: Shard, variables: Indices) -> Floats:
    return shard.solver.task.norms(variables)


def scores(shard: Shard, rows: Indices, weights: Floats, bias: float) -> Floats:
    out = np.empty(len(rows))
    shard.solver.task.score(shard.places(rows), weights, bias, out)
    return out


def combine(shard: Shard, rows: Indices, beta: Floats) -> Floats:
    return shard.solver.task.combine(shard.places(rows), beta)


def activate(
    shard: Shard, variables: Indices, beta: Floats, weights: Floats, stiffness: float, repeats: float
) -> None:
    part = shard.solver
    part.active, part.beta[variables] = part.storage.first(len(variables)), beta
    part.active.variables[:], part.active.rows[:] = variables, part.task.problem.rows[variables]
    aim(shard, weights)
    smoothed.load(part.task.problem, part.active, part.beta, stiffness, repeats)


def aim(shard: Shard, direction: Floats) -> None:
    active = shard.solver.active
    shard.solver.task.score(active.rows, direction, direction[-1], active.change)


def slope(shard: Shard, shift: float) -> float:
    """What its rows add to the slope, at the length shift / σ along the direction."""
    return float(_slope(shard.solver.active, shift))


@compiled(reorder=True)
def _slope(active: Active, shift: float) -> float:
    _, _, _, lower, upper, _, rise, fall, beta, change, _ = active
    total = 0.0
    for i in range(len(beta)):
        new = multiplier(rise[i] - shift * change[i], fall[i] - shift * change[i], lower[i], upper[i])
        total += change[i] * (beta[i] - new)
    return total


def move(shard: Shard, length: float, stiffness: float) -> tuple[Progress, Floats, Floats]:
    """Take a step. Return how it went, the change in the gradient, and the Hessian of the free rows."""
    part = shard.solver
    nowhere, unused, gradient = np.zeros((3, part.task.data.width + 1))
    progress = smoothed.move(part.task.data, part.active, nowhere, length, stiffness, unused, gradient)
    return progress, gradient, part.directions.products(part.active.free[: progress.free])


def stiffen(shard: Shard, growth: float, anchored: bool) -> tuple[int, float, Floats]:
    """Return the number of active variables, their total drift, and their jolt."""
    part = shard.solver
    count, jolt = len(part.active.rows), np.zeros(part.task.data.width + 1)
    drift = smoothed.stiffen(part.task.data, part.active, growth, anchored, jolt) if count else 0.0
    return count, count * drift, jolt


def shrink(shard: Shard, reach: float, reach_by_drift: float) -> int:
    part = shard.solver
    part.active = part.active.first(smoothed.shrink(part.active, reach, reach_by_drift, part.beta))
    return len(part.active.rows)


def point(shard: Shard) -> Floats:
    part = shard.solver
    part.beta[part.active.variables] = part.active.beta
    return part.beta
