"""A very large C is reached by way of smaller ones, each optimum being a start for the next.

From β = 0, the variables that a working set leaves out would undo much of its work in every round.
"""

import math
from typing import TYPE_CHECKING

from widemargin.dual.problem import Batch, Status
from widemargin.solvers import plan
from widemargin.solvers.solution import UNFINISHED, Listener, Solution

if TYPE_CHECKING:
    from widemargin.solvers.solver import Solver


def approach(solver: "Solver", batch: Batch, solution: Solution, listener: Listener | None) -> None:
    """Take a cold start to a feasible point that is nearer to the optimum, if C is so large that it pays."""
    cost = plan.relative_cost(batch.upper - batch.lower, solver.gram.diagonal[batch.rows], batch.target)
    if not 2 * plan.LARGE_COST < cost < plan.LARGEST_PIVOTED_COST:
        return
    rough = solver.with_settings(tol=max(solver.settings.tol, plan.STAGE_TOL))
    silent = listener and (lambda _, beta: listener(0.0, beta))
    for stage in range(math.ceil(math.log(cost / plan.LARGE_COST, plan.COST_STEP)), 0, -1):
        share = plan.COST_STEP**-stage  # a power of 2, so that β returns to its bounds exactly
        lower, upper, beta = batch.lower * share, batch.upper * share, solution.beta
        rough.go_on(batch._replace(lower=lower, upper=upper), solution, silent)
        is_solved, solution.status[:] = (solution.status == Status.OPTIMAL).all(), UNFINISHED
        if not is_solved or not plan.scales_with_cost(beta, lower, upper):
            return
        beta *= plan.COST_STEP
        solution.gradient[:] = batch.target - plan.COST_STEP * (batch.target - solution.gradient)
        solution.errors *= plan.COST_STEP
        solution.drift *= plan.COST_STEP**2
