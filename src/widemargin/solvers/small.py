"""Problems of a few hundred rows, solved to float64 precision on a stored kernel, without leaving compiled code."""

import numpy as np

from widemargin.runtime.compiling import compiled, internal
from widemargin.runtime.vectors import padded
from widemargin.solvers.active_set import FreeSet, active_set, add_multiple, empty_free_set
from widemargin.solvers.conditions import extremes
from widemargin.solvers.lines import gather
from widemargin.solvers.outcome import Outcome, problem_at, record
from widemargin.solvers.problem import Batch, Floats, Indices, Problem
from widemargin.solvers.smo import smo, smo_table

MOST_ROWS = 700
_BUDGET = 2e8  # cycles for one call, after which Python gets a turn


def solve_small(
    batch: Batch,
    which: range,
    stored: Floats,
    places: Indices,
    diagonal: Floats,
    tol: float,
    max_steps: int,
    outcome: Outcome,
) -> None:
    """Try these problems of the batch. `stored` is the kernel, and `places` gives each row's line in it."""
    size = int(np.diff(batch.offsets).max())
    whole = len(batch.splits) == 1 and np.array_equal(places[batch.rows], np.arange(size))
    gram = stored if whole else np.zeros((size, padded(size)))
    scratch = (
        gram,
        np.arange(padded(max(size, len(stored)))),
        np.empty(size, np.int64),
        smo_table(size, np.float64),
    )
    free = empty_free_set(size)
    for index in which:
        _solve(batch, index, stored, places, whole, diagonal, tol, max_steps, outcome, *scratch, free)


@internal
def _recompute(problem: Problem, beta: Floats, residual: Floats, gram: Floats) -> float:
    count = len(beta)
    for i in range(count):
        residual[i] = problem.target[i]
    for i in range(count):
        if beta[i] != 0:
            add_multiple(residual, -beta[i], gram[i], count - count, count)
    violation = 0.0
    for group in range(1 if problem.split == count else 2):
        top, bottom = extremes(problem, beta, residual, group)
        violation = max(violation, top - bottom)
    return violation


@compiled
def _solve(
    batch: Batch,
    index: int,
    stored: Floats,
    places: Indices,
    whole: bool,
    diagonal: Floats,
    tol: float,
    max_steps: int,
    outcome: Outcome,
    gram: Floats,
    counting: Indices,
    lines: Indices,
    table: Floats,
    free: FreeSet,
) -> None:
    problem, beta, residual = problem_at(batch, outcome, index)
    count = len(beta)
    if not whole:
        for i in range(count):
            lines[i] = places[problem.rows[i]]
        gather(stored, counting, lines[:count], gram)
    violation, steps, finished = _recompute(problem, beta, residual, gram), count - count, True
    if violation > 0:
        limit, goal = min(max_steps, 30 * count), 1e-3 * min(violation / 2, abs(problem.scale))
        steps = smo(problem, beta, residual, counting[:count], gram, violation, goal, limit, beta, table)
    for i in range(count):
        free.signs[i] = 0
    free.counts[0] = free.counts[1] = 0
    for _ in range(2):  # the second turn removes the rounding that the first gathered
        _recompute(problem, beta, residual, gram)
        limit = min(max_steps - steps, 50 * count)
        more, finished = active_set(problem, beta, residual, gram, diagonal, 0.0, limit, _BUDGET, free)
        steps += more
        if more < 2 or not finished:
            break
    _recompute(problem, beta, residual, gram)
    record(outcome, index, problem, beta, residual, diagonal, tol if finished else 0.0, steps)
