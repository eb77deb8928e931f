"""Fit a classifier's sigmoids to held-out scores, from folds that start at the finished solution.

Leaving out a row that is well clear of the margin changes nothing, so its score is a held-out one already.
The folds therefore need only the support vectors, and the rows next in line to replace them.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from widemargin.machines.dealing import FOLDS, Dealt, deal, row_keys
from widemargin.machines.folds import Bounds, in_groups, solve_folds
from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed
from widemargin.machines.results import Results
from widemargin.machines.sample import Sample
from widemargin.machines.sigmoids import Sigmoids, fit_sigmoids
from widemargin.runtime.compiling import compiled
from widemargin.solvers.outcome import Outcome
from widemargin.solvers.problem import Batch, Floats, Indices, Status
from widemargin.solvers.solver import Solver

# A sigmoid's two numbers average over all the held-out scores, so those needn't be as exact as a model's.
_TOLERANCE = 0.1
_SOFT_MARGIN = Machine("c_svc")
_CLEAR = 1.01  # a margin that no support vector reaches
_PLENTY = 2000  # support vectors in each problem, from which some of the folds give scores enough


class Calibration:
    """Give `add` to `train` as its `on_solved`, with the same solver, and then read `sigmoids`."""

    def __init__(self, solver: Solver, sample: Sample, seed: int = 0) -> None:
        self.solver, self.sample, self.seed = solver, sample, seed
        self.timed_out = False  # some sigmoids rest on the training scores, and so are too sure
        self._parts: list[Sigmoids] = []

    @property
    def sigmoids(self) -> Sigmoids:
        return self._parts[0] if len(self._parts) == 1 else Sigmoids(*np.concatenate(self._parts, axis=1))

    @cached_property
    def _dealt(self) -> Dealt:
        return deal(self.sample, row_keys(self.solver, self.sample, self.seed))

    def add(self, posed: Posed, outcome: Outcome, results: Results) -> None:
        batch, sizes = posed.batch, posed.batch.offsets[1:] - posed.batch.offsets[:-1]
        labels, beta, limits = batch.target, outcome.beta, batch.lower + batch.upper
        pulls = batch.target - outcome.residual
        if posed.totals is not None:
            # A ν machine is the soft margin at C = 1/ρ, which unlike ν is feasible in every fold.
            beta, limits, pulls = np.array([beta, limits, pulls]) / results.divisors.repeat(sizes)
            first_negatives = (batch.offsets[:-1] + batch.splits).repeat(sizes)
            labels = np.where(np.arange(len(beta)) < first_negatives, 1.0, -1.0)
        scores, is_near = pulls + results.biases.repeat(sizes), np.empty(len(beta), bool)
        counted = self._dealt.is_first[posed.members] & (limits != 0)
        fewest = _mark_near(batch.offsets, labels * scores, labels, counted, is_near)
        near = (is_near | (beta != 0)).nonzero()[0]
        offsets, limits = near.searchsorted(batch.offsets), limits[near]
        bounds, sizes = (np.minimum(limits, 0), np.maximum(limits, 0)), offsets[1:] - offsets[:-1]
        narrowed = Batch(offsets, batch.rows[near], labels[near], *bounds, 0.0, sizes, 1.0)
        # A linear machine has fewer degrees of freedom, and its solver gains less from a start.
        folds = FOLDS if fewest <= _PLENTY else 2 if self.solver.kernel.name == "linear" else 3
        scores[near], shares = self._held_out(narrowed, posed.members[near], beta[near], scores[near], folds)
        # Weights that only give proportions must not make the sample look smaller than it is.
        weights = self.sample.weights
        weights = weights[posed.members] * max(1.0, len(weights) / weights.sum())
        weights[near] *= shares
        self._parts.append(fit_sigmoids(batch.offsets, scores, labels, weights))

    def _held_out(
        self, batch: Batch, members: Indices, beta: Floats, own: Floats, folds: int
    ) -> tuple[Floats, Floats | float]:
        """Each variable's held-out score, and a factor for its weight. `own` are the model's scores."""
        solver, control = copy(self.solver), self.solver.control
        solver.control = replace(control, tol=max(_TOLERANCE, control.tol), certify=False, on_progress=None)
        is_clear, limits = batch.target * own >= _CLEAR, batch.lower + batch.upper
        trained = np.maximum(self._dealt.trained[:folds].take(members, axis=1), is_clear)
        scored = self._dealt.scored[:folds].take(members, axis=1) * ~is_clear
        limits, scores = np.where(trained > 0, limits, 0.0) * trained, np.zeros(len(own))
        for group in in_groups(folds, len(members)):
            bounds = Bounds(np.minimum(limits[group], 0), np.maximum(limits[group], 0))
            solved = solve_folds(
                _SOFT_MARGIN, solver, batch, bounds, beta * trained[group], scored[group] > 0
            )
            if solved.status == Status.MAX_TIME:
                self.timed_out = True
                return own, 1.0
            scores += (solved.scores * scored[group]).sum(axis=0)
        shares = scored.sum(axis=0)
        # No part of a support vector's own score may be mixed in: it gives the label away.
        scores = np.divide(scores, shares, out=own.copy(), where=shares > 0)
        return scores, shares * (FOLDS / folds) + is_clear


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
