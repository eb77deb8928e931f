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


class Solved(NamedTuple):
    """Each array has a line for each fold. A problem scores a row by Kβ + bias."""

    beta: Floats  # for each variable
    scores: Floats  # for each variable that took part, without the offset of regression targets
    biases: Floats  # for each problem
    status: Status  # the worst


def solve_folds(
    machine: Machine,
    solver: Solver,
    folds: list[Posed],
    guesses: Floats,
    scored: NDArray[np.bool_] | None = None,
) -> Solved:
    """Solve the same batch as each fold poses it, from `guesses` that need not be feasible.

    Held-out variables are left out, except those to be `scored`, whose residuals give their scores.
    """
    count, first = len(folds), folds[0].batch
    lower, upper, target = (
        np.concatenate([getattr(fold.batch, name) for fold in folds]) for name in ("lower", "upper", "target")
    )
    starts = (first.offsets[:-1] + len(first.rows) * np.arange(count)[:, None]).ravel()
    ends = np.append(starts[1:], len(lower))
    # A fold may lack a class. The other one then wins everywhere, with nothing to solve.
    rises, falls = np.logical_or.reduceat(upper > 0, starts), np.logical_or.reduceat(lower < 0, starts)
    is_live = rises & falls if machine.is_classifier else rises
    biases = rises - falls * 1.0
    beta, scores = np.zeros(len(lower)), biases.repeat(ends - starts)
    takes_part = lower < upper if scored is None else (lower < upper) | scored.ravel()
    kept = np.flatnonzero(takes_part & is_live.repeat(ends - starts))
    status = Status.OPTIMAL
    if len(kept):
        offsets = np.append(kept.searchsorted(starts[is_live]), len(kept))
        splits = kept.searchsorted((starts + np.tile(first.splits, count))[is_live]) - offsets[:-1]
        rows, scale = np.tile(first.rows, count)[kept], min(fold.batch.scale for fold in folds)
        batch = Batch(offsets, rows, target[kept], lower[kept], upper[kept], first.epsilon, splits, scale)
        joined = Posed(batch, 0, kept, 0, _totals(folds, is_live))
        guess = guesses.ravel()[kept]
        start = _balanced(batch, guess) if joined.totals is None else made_feasible(joined, guess)
        outcome = solver.solve(batch, start)
        results, sizes = interpret(machine, joined, outcome, solver), np.diff(offsets)
        divisors = results.divisors.repeat(sizes) if machine.kind == "nu_svc" else 1.0
        beta[kept], biases[is_live] = outcome.beta / divisors, results.biases
        scores[kept] = (batch.target - outcome.residual) / divisors + results.biases.repeat(sizes)
        status = Status(outcome.status.max())
    biases = biases.reshape(count, -1) + [[fold.offset] for fold in folds]
    return Solved(beta.reshape(count, -1), scores.reshape(count, -1), biases, status)


def in_groups(folds: int, variables: int) -> list[slice]:
    """The folds that can be solved together, if each has this many variables."""
    size = max(1, MOST_VARIABLES // variables)
    return [slice(first, first + size) for first in range(0, folds, size)]


def _totals(folds: list[Posed], is_live: NDArray[np.bool_]) -> Floats | None:
    totals = [fold.totals for fold in folds if fold.totals is not None]
    return np.reshape(totals, (len(is_live), -1))[is_live].ravel() if totals else None


def _balanced(batch: Batch, guess: Floats) -> Floats:
    """The guess within its bounds, with Σβ = 0 restored by emptying variables on the heavier side.

    Scaling that side down would set all its bounded variables free, and each would cost a step.
    """
    beta = guess.clip(batch.lower, batch.upper)
    _shed(beta, batch.offsets, np.add.reduceat(beta, batch.offsets[:-1]))
    return beta


@compiled
def _shed(beta: Floats, offsets: Indices, excesses: Floats) -> None:
    for problem in range(len(excesses)):
        excess = excesses[problem]
        for i in range(offsets[problem], offsets[problem + 1]):
            taken = max(0.0, min(beta[i], excess)) + min(0.0, max(beta[i], excess))
            beta[i], excess = beta[i] - taken, excess - taken
