"""The results of a batch of problems, in arrays that compiled code can fill."""

from typing import NamedTuple

import numpy as np

from widemargin.runtime.compiling import internal
from widemargin.solvers.conditions import Assessment, assess, rounding_floor, tolerance
from widemargin.solvers.problem import Batch, Floats, Indices, Problem

UNFINISHED = -1
_FIELDS = len(Assessment._fields)


class Outcome(NamedTuple):
    beta: Floats  # end to end, as in the batch
    residual: Floats
    status: Indices  # for each problem, a Status or UNFINISHED
    steps: Indices
    evaluations: Indices  # kernel values computed
    assessments: Floats  # a line for each problem, with the fields of Assessment


def starting_outcome(batch: Batch, start: Floats) -> Outcome:
    count = len(batch.splits)
    steps, evaluations = np.zeros((2, count), np.int64)
    residual, status = np.empty(len(start)), np.full(count, UNFINISHED)
    return Outcome(start.copy(), residual, status, steps, evaluations, np.empty((count, _FIELDS)))


@internal
def problem_at(batch: Batch, outcome: Outcome, index: int) -> tuple[Problem, Floats, Floats]:
    span = slice(batch.offsets[index], batch.offsets[index + 1])
    rows, target, lower, upper = batch.rows[span], batch.target[span], batch.lower[span], batch.upper[span]
    problem = Problem(rows, target, lower, upper, batch.epsilon, batch.splits[index], batch.scale)
    return problem, outcome.beta[span], outcome.residual[span]


@internal
def record(
    outcome: Outcome,
    index: int,
    problem: Problem,
    beta: Floats,
    residual: Floats,
    diagonal: Floats,
    tol: float,
    steps: int,
) -> bool:
    """Assess a point whose deciding residuals are exact, and mark it if it is optimal."""
    found = assess(problem, beta, residual)
    for field in range(_FIELDS):
        outcome.assessments[index, field] = found[field]
    goal = tolerance(tol, problem.scale, found.bias, found.second_bias, problem.split < len(beta))
    optimal = found.violation + rounding_floor(problem, beta, diagonal) < goal
    outcome.status[index], outcome.steps[index] = 0 if optimal else UNFINISHED, steps
    return optimal
