"""Fit a classifier's sigmoids to held-out scores, from folds that start at the finished solution.

Leaving out a row that is well clear of the margin changes nothing, so its score is a held-out one already.
The folds therefore need only the support vectors, and the rows most likely to replace them.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from widemargin.dual.conditions import Assessment
from widemargin.dual.problem import Batch, Floats, Indices, Status
from widemargin.formulations.c_svc import CSvc
from widemargin.formulations.formulation import Machines
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.model.sigmoids import Sigmoids
from widemargin.runtime.compiling import compiled
from widemargin.solvers.solver import Solver
from widemargin.training.calibration_folds import FOLDS, CalibrationFolds, calibration_folds
from widemargin.training.folds import Bounds, in_groups, solve_folds
from widemargin.training.platt import fit_sigmoids

# Of the scores' spread. A sigmoid averages over all the held-out scores, so those needn't be exact.
_TOLERANCE = 0.1
_CLEAR = 1.01  # a margin that no support vector reaches
_PLENTY = 2000  # support vectors in each problem, from which some of the folds give scores enough


class Calibration:
    """Call `add` for each batch of machines, and then read `sigmoids`."""

    def __init__(self, solver: Solver, rows: UniqueRows, seed: int) -> None:
        self.solver, self.rows, self.seed = solver, rows, seed
        self.timed_out = False  # some sigmoids rest on the training scores, and so are too sure
        self._parts: list[Sigmoids] = []

    @property
    def sigmoids(self) -> Sigmoids:
        return self._parts[0] if len(self._parts) == 1 else Sigmoids(*np.concatenate(self._parts, axis=1))

    @cached_property
    def _folds(self) -> CalibrationFolds:
        return calibration_folds(self.solver, self.rows, self.seed)

    def add(self, machines: Machines, positions: Indices, found: Assessment) -> None:
        """A ν machine comes as the soft margin at C = 1/ρ, which unlike ν is feasible in every fold."""
        batch, beta = machines.batch, machines.beta
        own = batch.target - machines.gradient + batch.spread(found.bias)
        # Weights that only give proportions must not make the sample look smaller than it is.
        weights = self.rows.weights[positions] * max(1.0, len(self.rows.weights) / self.rows.weights.sum())
        scores = own.copy()
        shares = np.ones(len(own))
        noise = np.minimum(found.violation, self.solver.settings.tol)
        if (self._folds.trained < 1).any():  # which fails if each class has one row
            is_near = np.empty(len(beta), bool)
            counted = self._folds.is_first[positions] & (batch.lower < batch.upper)
            fewest = _mark_near(batch.offsets, batch.target * own, batch.target, counted, is_near)
            near = (is_near | (beta != 0)).nonzero()[0]
            variables = batch.rows[near], batch.target[near], batch.lower[near], batch.upper[near]
            narrowed = Batch.with_zero_sums(
                near.searchsorted(batch.offsets), *variables, is_hard=batch.is_hard
            )
            # A linear machine has fewer degrees of freedom, and its solver gains less from a start.
            folds = FOLDS if fewest <= _PLENTY else 2 if self.solver.kernel.name == "linear" else 3
            spread = np.sqrt(
                batch.sum((own - batch.spread(batch.sum(own) / batch.sizes)) ** 2) / batch.sizes
            ).min()
            solver = self.solver.with_settings(
                tol=max(_TOLERANCE * min(1.0, 2 * spread), self.solver.settings.tol)
            )
            held_out = self._held_out(solver, narrowed, positions[near], beta[near], own[near], folds)
            if held_out is None:
                self.timed_out = True
            else:
                scores[near] = held_out[0]
                shares[near] = held_out[1]
                noise = np.maximum(noise, held_out[2] / FOLDS)
        self._parts.append(
            fit_sigmoids(batch.offsets, batch.target, scores, weights * shares, noise, own, weights)
        )

    def _held_out(
        self, solver: Solver, batch: Batch, positions: Indices, beta: Floats, own: Floats, folds: int
    ) -> tuple[Floats, Floats, Floats] | None:
        """Each variable's held-out score and a factor for its weight, and each machine's worst violation.

        `own` are the model's scores. None if time runs out.
        """
        is_clear, limits = batch.target * own >= _CLEAR, batch.lower + batch.upper
        trained = np.maximum(self._folds.trained[:folds].take(positions, axis=1), is_clear)
        scored = self._folds.scored[:folds].take(positions, axis=1) * ~is_clear
        limits = np.where(trained > 0, limits, 0.0) * trained
        scores = np.zeros(len(own))
        violations = np.zeros(batch.problems)
        for group in in_groups(folds, len(positions)):
            totals = np.zeros((len(limits[group]), batch.problems, 2))
            bounds = Bounds(np.minimum(limits[group], 0), np.maximum(limits[group], 0), totals)
            solved = solve_folds(CSvc(), solver, batch, bounds, beta * trained[group], scored[group] > 0)
            if solved.status == Status.MAX_TIME:
                return None
            scores += (solved.scores * scored[group]).sum(axis=0)
            violations = np.maximum(violations, solved.violations.max(axis=0).clip(max=solver.settings.tol))
        shares = scored.sum(axis=0)
        # No part of a support vector's own score may be mixed in: it gives the label away.
        scores = np.divide(scores, shares, out=own.copy(), where=shares > 0)
        return scores, shares * (FOLDS / folds) + is_clear, violations


@compiled
def _mark_near(
    offsets: Indices, margins: Floats, labels: Floats, counted: NDArray[np.bool_], near: NDArray[np.bool_]
) -> int:
    """Mark the rows within the margin and, on each side, enough reserves. Return the fewest within."""
    fewest = len(margins)
    for problem in range(len(offsets) - 1):
        span, within = range(offsets[problem], offsets[problem + 1]), 0
        for side in (-1.0, 1.0):
            free = inside = clear = found = 0
            for i in span:
                counts = counted[i] & (labels[i] == side)
                free += counts & (abs(margins[i] - 1) < _CLEAR - 1)
                inside += counts & (margins[i] < _CLEAR)
                clear += counts & (margins[i] >= _CLEAR)
            # More reserves make the scores a little truer, and are cheap where few rows are within.
            wanted, edge = min(clear, 8 + max(free / 2, (clear - 1000) / 5 - inside)), _CLEAR
            while found < wanted:
                edge, found = 1 + (edge - 1) * 1.5, 0
                for i in span:
                    found += counted[i] & (labels[i] == side) & (margins[i] >= _CLEAR) & (margins[i] <= edge)
            for i in span:
                near[i] = margins[i] <= edge if labels[i] == side else near[i]
            within += inside
        fewest = min(fewest, within)
    return fewest
