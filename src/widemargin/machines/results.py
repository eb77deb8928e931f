"""From a batch's solutions back to the machine's terms: coefficients, biases and certificates."""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.expansion import MOST_IN_FLOAT64
from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed
from widemargin.machines.starts import made_feasible
from widemargin.solvers.conditions import Assessment, assess, rounding_floor
from widemargin.solvers.outcome import Outcome
from widemargin.solvers.problem import Batch, Floats, Problem, Status
from widemargin.solvers.solver import Solver

SCORE_SHARE = 0.1  # of the tolerance, for the rounding of predicted scores


class Results(NamedTuple):
    """An entry for each problem. Its scores are (Kβ) / divisor + bias."""

    biases: Floats
    divisors: Floats
    found: Floats  # ρ for ν-classification and one-class, ε for ν-regression
    violations: Floats
    primals: Floats
    duals: Floats


def interpret(machine: Machine, posed: Posed, outcome: Outcome, solver: Solver) -> Results:
    violations, biases, _, primals, duals, _ = outcome.assessments.T
    if machine.kind in ("c_svc", "epsilon_svr"):
        ones = np.ones(len(biases))
        return Results(biases + posed.offset, ones, ones, violations, primals, duals)
    convert = {"nu_svc": _nu_classes, "nu_svr": _nu_tube, "one_class": _one_class}[machine.kind]
    lines = []
    for index, line in enumerate(outcome.assessments.tolist()):
        problem, span = posed.batch.problem(index), posed.batch.span(index)
        lines.append(convert(problem, outcome.beta[span], outcome.residual[span], Assessment(*line), solver))
    results = Results(*np.array(lines).T)
    return results._replace(biases=results.biases + posed.offset)


Line = tuple[float, float, float, float, float, float]  # one problem's Results


def _nu_classes(problem: Problem, beta: Floats, residual: Floats, found: Assessment, solver: Solver) -> Line:
    """Divided by its margin ρ, the solution is that of the soft margin at C = 1/ρ."""
    margin = (found.second_bias - found.bias) / 2
    # A collapsed margin is 0, or negative if the kernel is indefinite. The scores keep their signs.
    divisor = max(abs(margin), 1000 * rounding_floor(problem, beta, solver.gram.diagonal)) or 1.0
    labels = np.where(np.arange(len(beta)) < problem.split, 1.0, -1.0)
    lower, upper = problem.lower / divisor, problem.upper / divisor
    soft = Problem(problem.rows, labels, lower, upper, 0.0, len(beta), 1.0)
    judged = assess(soft, beta / divisor, labels + residual / divisor)
    bias = judged.bias if divisor == margin else (found.bias + found.second_bias) / 2 / divisor
    return bias, divisor, margin, judged.violation, judged.primal, judged.dual


def _nu_tube(problem: Problem, beta: Floats, residual: Floats, found: Assessment, solver: Solver) -> Line:
    """The solution is that of ε-regression at the ε found, whose price joins the objectives."""
    count = problem.split
    epsilon = 0.0 if _overlaps(beta) else max(0.0, (found.bias - found.second_bias) / 2)
    net, halves = beta[:count] + beta[count:], residual.reshape(2, count)
    # A row's two variables share one residual. Only that of the one nearer the tube was recomputed.
    shared = np.where(halves[0] >= (found.bias + found.second_bias) / 2, *halves)
    rows, target = problem.rows[:count], problem.target[:count]
    tube = Problem(rows, target, problem.lower[count:], problem.upper[:count], epsilon, count, problem.scale)
    judged = assess(tube, net, shared)
    primal, dual = judged.primal + epsilon * np.abs(beta).sum(), judged.dual + epsilon * np.abs(net).sum()
    return judged.bias, 1.0, epsilon, judged.violation, primal, dual


def _overlaps(beta: Floats) -> bool:
    """Whether some row has both an α and an α*. Then ‖β‖₁ is under its limit, and ε is 0."""
    return bool(np.minimum(*np.abs(beta).reshape(2, -1)).sum() > 1e-12 * np.abs(beta).sum())


def without_overlap(posed: Posed, outcome: Outcome, solver: Solver) -> Outcome:
    """At a large C, α − α* cancels most of β's digits. Regression at ε = 0 gets them back."""
    batch, count = posed.batch, len(outcome.beta) // 2
    wants_digits = outcome.status[0] == Status.STALLED or (
        solver.is_small and outcome.status[0] == Status.OPTIMAL
    )
    if not (wants_digits and _overlaps(outcome.beta)):
        return outcome
    variables = batch.rows[:count], batch.target[:count], batch.lower[count:], batch.upper[:count]
    tube = Batch(batch.offsets // 2, *variables, 0.0, batch.splits, batch.scale)
    start = made_feasible(posed._replace(batch=tube, totals=None), outcome.beta.reshape(2, -1).sum(axis=0))
    plain = solver.solve(tube, start)
    if plain.status[0] > outcome.status[0] or np.abs(plain.beta).sum() > np.abs(outcome.beta).sum():
        return outcome
    halves = np.concatenate([np.maximum(plain.beta, 0.0), np.minimum(plain.beta, 0.0)])
    steps, evaluations = outcome.steps + plain.steps, outcome.evaluations + plain.evaluations
    return plain._replace(
        beta=halves, residual=np.tile(plain.residual, 2), steps=steps, evaluations=evaluations
    )


def _one_class(problem: Problem, beta: Floats, residual: Floats, found: Assessment, solver: Solver) -> Line:
    """ρ is lowered until only rows at their bound can score under 0, so at most the fraction ν does."""
    rho = min(-found.bias, -residual[beta < problem.upper].max(initial=-np.inf))
    if len(beta) > MOST_IN_FLOAT64:
        rho -= SCORE_SHARE * solver.control.tol * min(1.0, abs(rho))
    rho -= 64 * rounding_floor(problem, beta, solver.gram.diagonal)
    shortfall = rho + residual
    gap = problem.upper @ np.maximum(shortfall, 0.0) - beta @ shortfall
    return -rho, 1.0, rho, found.violation, found.dual + gap, found.dual
