"""Solve a batch for several folds at once. Calibration and the search both stand on this.

A fold is the same problem with other bounds: lower = upper = 0 on the rows that it holds out. All folds
therefore have the same variables, and one's solution is a guess for any other's. Folds give only scores, so
they take the pipeline's steps up to the model, and are not certified.
"""

from typing import NamedTuple

import numpy as np

from widemargin.dual.feasibility import made_feasible, scaled_to_fit
from widemargin.dual.problem import Batch, Floats, Mask, Status
from widemargin.formulations.classifier import MOST_VARIABLES
from widemargin.formulations.formulation import Formulation
from widemargin.kernels.layout import Matrix, stacked
from widemargin.solvers.solver import Solver
from widemargin.training.assembly import weights_of


class Bounds(NamedTuple):
    """A row for each fold."""

    lower: Floats
    upper: Floats
    totals: Floats  # folds × problems × 2

    def of(self, folds: slice) -> "Bounds":
        return Bounds(self.lower[folds], self.upper[folds], self.totals[folds])


class SolvedFolds(NamedTuple):
    """A row for each fold. A problem scores a row by Kβ + bias."""

    beta: Floats  # for each variable
    scores: Floats  # for each variable that took part
    biases: Floats  # for each problem
    violations: Floats
    weights: list[Matrix]  # for a linear kernel, if they were asked for: a matrix for each fold
    status: Status  # the worst


def solve_folds(
    formulation: Formulation,
    solver: Solver,
    batch: Batch,
    bounds: Bounds,
    guesses: Floats,
    scored: Mask | None = None,
    gradients: Floats | None = None,
) -> SolvedFolds:
    """Solve the batch within each fold's bounds, from `guesses` that need not be feasible.

    Held-out variables are left out, except those to be `scored`, whose gradient gives their scores. With
    none of those, a linear kernel's w is returned instead. Feasible guesses may come with their `gradients`.
    """
    (count, width), lower, upper = guesses.shape, bounds.lower.ravel(), bounds.upper.ravel()
    starts = (batch.offsets[:-1] + np.arange(0, count * width, width)[:, None]).ravel()
    # A fold may lack a class. The other one then wins everywhere, with nothing to solve.
    rises, falls = np.logical_or.reduceat(upper > 0, starts), np.logical_or.reduceat(lower < 0, starts)
    is_live, biases = rises & falls if formulation.is_classifier else rises, rises - falls * 1.0
    (beta, scores), violations = np.zeros((2, count * width)), np.zeros(len(starts))
    takes_part = lower < upper if scored is None else (lower < upper) | scored.ravel()
    if not is_live.all():
        sizes = np.diff(starts, append=len(lower))
        takes_part, scores = takes_part & is_live.repeat(sizes), biases.repeat(sizes)
    wants_w = solver.kernel.name == "linear" and scored is None
    weights = [solver.linear.to_features(np.zeros((1, solver.linear.width)))] if wants_w else []
    kept, status = takes_part.nonzero()[0], Status.OPTIMAL
    if len(kept):
        offsets, variables = kept.searchsorted(np.append(starts[is_live], len(lower))), kept % width
        problems = is_live.nonzero()[0] % batch.problems
        splits = kept.searchsorted(starts[is_live] + batch.splits[problems]) - offsets[:-1]
        arrays = batch.rows[variables], batch.target[variables], lower[kept], upper[kept]
        per_problem = batch.epsilons[problems], splits, bounds.totals.reshape(-1, 2)[is_live]
        joined = Batch(offsets, *arrays, *per_problem, batch.scale, batch.is_hard)
        guess = guesses.ravel()[kept]
        start = made_feasible(joined, scaled_to_fit(joined, guess) if joined.totals.any() else guess)
        gradient = None if gradients is None else gradients.ravel()[kept]
        solution = formulation.solve(solver, joined, start, gradient, None)
        machines = formulation.from_dual(joined, solution)
        found = formulation.assess(machines, solution.diagonal, None, solver.settings.tol)
        beta[kept], biases[is_live], violations[is_live] = machines.beta, found.bias, found.violation
        scores[kept] = machines.batch.target - machines.gradient + joined.spread(found.bias)
        status = Status(solution.status.max())
        if wants_w:
            weights.append(weights_of(solver, solution, machines))
    if wants_w:
        every = stacked(weights)
        weights = [every[places] for places in (is_live.cumsum() * is_live).reshape(count, -1)]
    by_fold = [values.reshape(count, -1) for values in (beta, scores, biases, violations)]
    return SolvedFolds(by_fold[0], by_fold[1], by_fold[2], by_fold[3], weights, status)


def in_groups(folds: int, variables: int) -> list[slice]:
    """The folds that can be solved together, if each has this many variables."""
    size = max(1, MOST_VARIABLES // variables)
    return [slice(first, first + size) for first in range(0, folds, size)]
