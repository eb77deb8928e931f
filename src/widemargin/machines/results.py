"""From a batch's solutions back to the machine's terms: coefficients, biases and certificates."""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.expansion import MOST_IN_FLOAT64
from widemargin.machines.large_costs import overlaps
from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed
from widemargin.solvers.conditions import Assessment, assess, rounding_floor
from widemargin.solvers.outcome import Outcome
from widemargin.solvers.problem import Floats, Problem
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
    epsilon = 0.0 if overlaps(beta) else max(0.0, (found.bias - found.second_bias) / 2)
    net, halves = beta[:count] + beta[count:], residual.reshape(2, count)
    # A row's two variables share one residual. Only that of the one nearer the tube was recomputed.
    shared = np.where(halves[0] >= (found.bias + found.second_bias) / 2, *halves)
    rows, target = problem.rows[:count], problem.target[:count]
    tube = Problem(rows, target, problem.lower[count:], problem.upper[:count], epsilon, count, problem.scale)
    judged = assess(tube, net, shared)
    primal, dual = judged.primal + epsilon * np.abs(beta).sum(), judged.dual + epsilon * np.abs(net).sum()
    return judged.bias, 1.0, epsilon, judged.violation, primal, dual


def _one_class(problem: Problem, beta: Floats, residual: Floats, found: Assessment, solver: Solver) -> Line:
    """ρ is lowered until only rows at their bound can score under 0, so at most the fraction ν does."""
    rho = min(-found.bias, -residual[beta < problem.upper].max(initial=-np.inf))
    if len(beta) > MOST_IN_FLOAT64:
        rho -= SCORE_SHARE * solver.control.tol * min(1.0, abs(rho))
    rho -= 64 * rounding_floor(problem, beta, solver.gram.diagonal)
    shortfall = rho + residual
    gap = problem.upper @ np.maximum(shortfall, 0.0) - beta @ shortfall
    return -rho, 1.0, rho, found.violation, found.dual + gap, found.dual
