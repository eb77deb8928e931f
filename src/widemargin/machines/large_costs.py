"""Costs so large that float64 loses the solution among the coefficients' digits, and how to get it back."""

import numpy as np

from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed
from widemargin.machines.starts import made_feasible
from widemargin.machines.witness import is_lost, require_separation
from widemargin.solvers.conditions import Assessment, assess, rounding_floor
from widemargin.solvers.outcome import Outcome
from widemargin.solvers.problem import Batch, Floats, Problem, Status
from widemargin.solvers.solver import Solver

_RESOLVED = 1e-4  # the rounding of the scores, on the problem's scale, that a lowered cost allows
_VAST = 1e9  # a cost, on the problem's scale, at which ν-regression tries ε = 0 first


def solve_at_any_cost(machine: Machine, posed: Posed, start: Floats, solver: Solver) -> Outcome:
    """May raise `Unbounded`."""
    if machine.kind == "nu_svr":
        return _solve_nu_tube(posed, start, solver)
    outcome = solver.solve(posed.batch, start)
    if machine.kind in ("c_svc", "epsilon_svr") and outcome.status.any():
        if machine.is_hard:
            require_separation(machine, posed.batch, outcome, solver)
        else:
            for index in np.flatnonzero(outcome.status == Status.STALLED).tolist():
                if is_lost(posed.batch, outcome, index, solver, 0.01):
                    _lower_the_cost(posed.batch, outcome, index, solver)
    return outcome


def _alone(problem: Problem) -> Batch:
    ends = np.array([0, len(problem.rows)])
    return Batch(ends, *problem[:4], problem.epsilon, ends[1:], problem.scale)


def _solve_aside(batch: Batch, start: Floats, solver: Solver) -> Outcome:
    """Out of sight of a checkpoint, which holds the variables of the problem as it was posed."""
    listener, solver.control.on_point = solver.control.on_point, None
    outcome = solver.solve(batch, start)
    solver.control.on_point = listener
    return outcome


def _lower_the_cost(batch: Batch, outcome: Outcome, index: int, solver: Solver) -> None:
    """The optimum at the largest cost that float64 resolves is feasible, and often the same function."""
    problem, span = batch.problem(index), batch.span(index)
    bounds = np.maximum(problem.upper, -problem.lower)
    cost = bounds.max()
    floor = rounding_floor(problem._replace(target=0 * bounds), bounds / cost, solver.gram.diagonal)
    if not _RESOLVED * problem.scale / cost < floor:
        return
    factor = _RESOLVED * problem.scale / floor / cost
    lowered = problem._replace(lower=problem.lower * factor, upper=problem.upper * factor)
    second = _solve_aside(_alone(lowered), np.zeros(len(bounds)), solver)
    bias, found = Assessment(*second.assessments[0]).bias, assess(problem, second.beta, second.residual)
    errors = second.residual - bias
    slacks = np.maximum(np.abs(errors) - problem.epsilon, 0.0)
    with np.errstate(over="ignore"):
        primal = found.squared_norm / 2 + np.where(errors > 0, problem.upper, -problem.lower) @ slacks
    outcome.steps[index] += second.steps[0]
    first = Assessment(*outcome.assessments[index])
    # Residuals that come from w show their rounding. Those from K can hide it.
    shown = solver.centre is not None and first.violation < problem.scale
    if not first.primal < primal or (not shown and is_lost(batch, outcome, index, solver, 1)):
        outcome.beta[span], outcome.residual[span] = second.beta, second.residual
        outcome.assessments[index] = found._replace(bias=bias, second_bias=bias, primal=primal)


def overlaps(beta: Floats) -> bool:
    """Whether ν-regression gives some row both an α and an α*. Then ‖β‖₁ is under its limit, and ε is 0."""
    return bool(np.minimum(*np.abs(beta).reshape(2, -1)).sum() > 1e-12 * np.abs(beta).sum())


def _solve_nu_tube(posed: Posed, start: Floats, solver: Solver) -> Outcome:
    """Where ε is 0, α − α* cancels most of β's digits. Plain regression at ε = 0 keeps them."""
    limit = np.abs(start).sum()
    if posed.batch.upper.max() > _VAST * posed.batch.scale:
        plain = _without_a_tube(posed, 0 * start, solver)
        if np.abs(plain.beta).sum() <= limit:
            return plain
    outcome = solver.solve(posed.batch, start)
    status = outcome.status[0]
    if (status == Status.STALLED or (solver.is_small and status == Status.OPTIMAL)) and overlaps(
        outcome.beta
    ):
        plain = _without_a_tube(posed, outcome.beta, solver)
        if plain.status[0] <= status and np.abs(plain.beta).sum() <= limit:
            return plain._replace(steps=plain.steps + outcome.steps)
    return outcome


def _without_a_tube(posed: Posed, guess: Floats, solver: Solver) -> Outcome:
    """The solution at ε = 0, in ν-regression's two variables for each row."""
    batch, count = posed.batch, len(guess) // 2
    variables = batch.rows[:count], batch.target[:count], batch.lower[count:], batch.upper[:count]
    tube = _alone(Problem(*variables, 0.0, count, batch.scale))
    start = made_feasible(posed._replace(batch=tube, totals=None), guess[:count] + guess[count:])
    plain = _solve_aside(tube, start, solver)
    halves = np.concatenate([np.maximum(plain.beta, 0.0), np.minimum(plain.beta, 0.0)])
    return plain._replace(beta=halves, residual=np.tile(plain.residual, 2))
