"""Costs so large that float64 loses the solution among the coefficients' digits, and how to get it back."""

from typing import TYPE_CHECKING

import numpy as np

from widemargin.dual.conditions import assess, best_bias, loss
from widemargin.dual.problem import Batch, Floats, Problem, Status
from widemargin.dual.witness import Unbounded
from widemargin.solvers.solution import Method, Solution

if TYPE_CHECKING:
    from widemargin.solvers.solver import Solver

# These are on the problem's scale.
_LOST = 0.01  # an error in the scores that shows in predictions
_RESOLVED = 1e-4  # the rounding of the scores that a lowered cost allows


def lower_lost_costs(solver: "Solver", batch: Batch, solution: Solution) -> None:
    """Mend the problems that stalled far from their optimum. A hard margin that did raises `Unbounded`."""
    for index in (solution.status == Status.STALLED.value).nonzero()[0].tolist():
        problem, span = batch.problem(index), batch.span(index)
        if batch.totals[index].any():
            continue
        beta, gradient = solution.beta[span], solution.gradient[span]
        found = assess(problem, beta, gradient, solver.gram.diagonal)
        # A gradient that comes from w shows its rounding. One that comes from K can hide it.
        error = (found.violation + found.floor * (index not in solution.weights)) / problem.scale
        if problem.is_hard:
            is_margin = not (
                (problem.upper > 0) & (problem.lower < 0)
            ).any()  # which holds up to an error of 1
            if not error < (1.0 if is_margin else _LOST):
                raise Unbounded(problem.rows, beta)
        elif not error < _LOST and (lowered := _solve_at_resolved_cost(solver, problem)) is not None:
            first, second = _primal(problem, beta, gradient), _primal(problem, lowered.beta, lowered.gradient)
            if not (error < 1 and first < second):
                lowered.status[:], lowered.methods[:] = Status.STALLED, lowered.methods | Method.LOWERED_COST
                solution.take_over(lowered, np.array([index]), span)


def _solve_at_resolved_cost(solver: "Solver", problem: Problem) -> Solution | None:
    """The optimum at the largest cost that float64 resolves is feasible, and often the same function."""
    bounds = np.maximum(problem.upper, -problem.lower)
    cost, zeros = bounds.max(), np.zeros(len(bounds))
    floor = assess(problem._replace(target=zeros), bounds / cost, zeros, solver.gram.diagonal).floor
    if not 2 * _RESOLVED * problem.scale / cost < floor:
        return None
    factor = _RESOLVED * problem.scale / floor / cost
    return solver.solve(
        Batch.of(problem._replace(lower=problem.lower * factor, upper=problem.upper * factor)), zeros
    )


def _primal(problem: Problem, beta: Floats, gradient: Floats) -> float:
    return assess(problem, beta, gradient).squared_norm / 2 + loss(
        problem, gradient - best_bias(problem, gradient)
    )
