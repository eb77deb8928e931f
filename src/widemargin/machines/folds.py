"""Solve a machine's problems for several folds in one batch. Calibration and the search both stand on this.

A fold is the same problem with other bounds: lower = upper = 0 on the rows that it holds out. All folds
therefore have the same variables, and one's solution is a guess for any other's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed
from widemargin.machines.results import interpret
from widemargin.machines.starts import made_feasible
from widemargin.runtime.compiling import compiled
from widemargin.solvers.problem import Batch, Floats, Indices, Status
from widemargin.solvers.solver import Solver

MOST_VARIABLES = 1 << 21  # of the folds that are solved together, unless one has more
_NUDGE = 1 + 2.0**-50  # so that a variable scaled along with its bound stays on it


class Bounds(NamedTuple):
    """A line for each fold."""

    lower: Floats
    upper: Floats
    totals: Floats | None = None  # what each sum must be; None if all are 0

    def of(self, folds: slice) -> "Bounds":
        return Bounds(
            self.lower[folds], self.upper[folds], None if self.totals is None else self.totals[folds]
        )


class Solved(NamedTuple):
    """A line for each fold. A problem scores a row by Kβ + bias."""

    beta: Floats  # for each variable
    scores: Floats  # for each variable that took part
    biases: Floats  # for each problem
    status: Status  # the worst


def solve_folds(
    machine: Machine,
    solver: Solver,
    batch: Batch,
    bounds: Bounds,
    guesses: Floats,
    scored: NDArray[np.bool_] | None = None,
    pulls: Floats | None = None,
) -> Solved:
    """Solve the batch within each fold's bounds, from `guesses` that need not be feasible.

    Held-out variables are left out, except those to be `scored`, whose residuals give their scores.
    With feasible guesses, `pulls` may give their Kβ.
    """
    (count, width), lower, upper = guesses.shape, bounds.lower.ravel(), bounds.upper.ravel()
    shifts = np.arange(0, count * width, width)[:, None]
    starts = (batch.offsets[:-1] + shifts).ravel()
    splits = (batch.offsets[:-1] + batch.splits + shifts).ravel()
    # A fold may lack a class. The other one then wins everywhere, with nothing to solve.
    rises, falls = np.logical_or.reduceat(upper > 0, starts), np.logical_or.reduceat(lower < 0, starts)
    is_live, biases = rises & falls if machine.is_classifier else rises, rises - falls * 1.0
    beta, scores = np.zeros((2, count * width))
    takes_part = lower < upper if scored is None else (lower < upper) | scored.ravel()
    if not is_live.all():
        sizes = np.diff(starts, append=len(lower))
        takes_part, scores = takes_part & is_live.repeat(sizes), biases.repeat(sizes)
    kept, status = takes_part.nonzero()[0], Status.OPTIMAL
    if len(kept):
        offsets, variables = kept.searchsorted(np.concatenate([starts[is_live], [len(lower)]])), kept % width
        arrays = batch.rows[variables], batch.target[variables], lower[kept], upper[kept]
        splits = kept.searchsorted(splits[is_live]) - offsets[:-1]
        joined = Batch(offsets, *arrays, batch.epsilon, splits, batch.scale)
        totals = None if bounds.totals is None else bounds.totals.reshape(len(starts), -1)[is_live].ravel()
        posed, guess = Posed(joined, 0, variables, 0, totals), guesses.ravel()[kept]
        start = _balanced(joined, guess) if totals is None else made_feasible(posed, guess)
        outcome = solver.solve(joined, start, None if pulls is None else pulls.ravel()[kept])
        results, sizes = interpret(machine, posed, outcome, solver), offsets[1:] - offsets[:-1]
        divisors = results.divisors.repeat(sizes) if machine.kind == "nu_svc" else 1.0
        beta[kept], biases[is_live] = outcome.beta / divisors, results.biases
        scores[kept] = (joined.target - outcome.residual) / divisors + results.biases.repeat(sizes)
        status = Status(outcome.status.max())
    return Solved(beta.reshape(count, -1), scores.reshape(count, -1), biases.reshape(count, -1), status)


def in_groups(folds: int, variables: int) -> list[slice]:
    """The folds that can be solved together, if each has this many variables."""
    size = max(1, MOST_VARIABLES // variables)
    return [slice(first, first + size) for first in range(0, folds, size)]


def _balanced(batch: Batch, guess: Floats) -> Floats:
    """The guess within its bounds, with Σβ = 0 restored by emptying variables on the heavier side.

    Scaling that side down would set all its bounded variables free, and each would cost a step.
    """
    beta = (guess * _NUDGE).clip(batch.lower, batch.upper)
    _shed(beta, batch.offsets, np.add.reduceat(beta, batch.offsets[:-1]))
    return beta


@compiled
def _shed(beta: Floats, offsets: Indices, excesses: Floats) -> None:
    for problem in range(len(excesses)):
        excess, span, total = excesses[problem], range(offsets[problem], offsets[problem + 1]), 0.0
        for i in span:
            total += abs(beta[i])
        if abs(excess) < 1e-15 * total:  # only rounding
            continue
        for i in span:
            taken = max(0.0, min(beta[i], excess)) + min(0.0, max(beta[i], excess))
            beta[i], excess = beta[i] - taken, excess - taken
