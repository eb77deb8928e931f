"""Held-out scores of any machine on given folds, for one setting after another."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.layout import is_dense
from widemargin.kernels.sweep import Weights
from widemargin.machines.folds import Bounds, Solved, in_groups, solve_folds
from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed, pose, unit_costs
from widemargin.machines.results import SCORE_SHARE
from widemargin.machines.sample import Sample
from widemargin.solvers.linear.weights import linear_weights
from widemargin.solvers.problem import Floats, Indices, Status
from widemargin.solvers.solver import Solver

_ROUNDING_32 = 2.0**-22  # of a score, for each unit of ‖β‖ and of the kernel's roughness


class Fold(NamedTuple):
    sample: Sample  # all the members, with the weights of the fold's training rows
    class_weights: Floats | None
    test: Indices  # the rows to score

    @classmethod
    def of(cls, sample: Sample, train: Indices, test: Indices, class_weights: Floats | None = None) -> "Fold":
        """The rows may overlap or leave others unused. A training row that is named twice counts twice."""
        weights = np.bincount(sample.owners[train] + 1, sample.row_weights[train], len(sample.rows) + 1)[1:]
        return cls(sample._replace(weights=weights), class_weights, np.asarray(test, np.int64))


class HeldOut(NamedTuple):
    scores: list[Floats]  # for each fold, machines × test rows, as `Model.scores` would give them transposed
    status: Status  # the worst


class CrossValidation:
    """Folds that share a solver, and so a kernel. Each call starts from the solutions of the last.

    `voting.winners` turns a fold's scores into classes. A class that the fold lacks never wins.
    """

    def __init__(self, solver: Solver, folds: Sequence[Fold]) -> None:
        self.solver, self.folds = solver, folds
        self._last: dict[int, tuple[Floats, float]] = {}  # β and C, by the batch's first problem

    def held_out(self, machine: Machine) -> HeldOut:
        """Train on each fold and score its test rows. A hard margin may raise `Unbounded`."""
        sample, status = self.folds[0].sample, Status.OPTIMAL
        classes = int(sample.targets.max()) + 1 if machine.is_classifier else 0
        parts: list[list[Floats]] = [[] for _ in self.folds]
        for group in in_groups(len(self.folds), len(sample.rows) * max(1, classes - 1)):
            for posed in zip(*(_pose(machine, fold, classes) for fold in self.folds[group]), strict=True):
                solved = self._solve(machine, posed)
                status = max(status, solved.status)
                outputs = zip(self.folds[group], parts[group], solved.beta, solved.biases, strict=True)
                for fold, scores, beta, biases in outputs:
                    scores.append(self._sums(posed[0], beta, fold.test) + (biases + posed[0].offset)[:, None])
        joined = [np.concatenate(scores) for scores in parts]
        if classes > 2 and machine.multi_class == "ovr":
            for fold, lines in zip(self.folds, joined, strict=True):
                lines[np.bincount(sample.targets, fold.sample.weights) == 0] = -np.inf
        return HeldOut(joined, status)

    def _solve(self, machine: Machine, posed: Sequence[Posed]) -> Solved:
        """One batch, as each of some folds poses it."""
        batches, totals = [fold.batch for fold in posed], [fold.totals for fold in posed]
        lower, upper = np.array([[batch.lower, batch.upper] for batch in batches]).transpose(1, 0, 2)
        bounds = Bounds(lower, upper, None if totals[0] is None else np.array(totals))
        strictest = batches[0]._replace(scale=min(batch.scale for batch in batches))
        beta, cost = self._last.get(posed[0].first, (np.zeros(lower.shape), math.inf))
        guesses = beta * (0.0 if machine.is_hard else machine.C / cost)
        solved = solve_folds(machine, self.solver, strictest, bounds, guesses)
        # Folds that are too many to solve together are too many to remember.
        if len(posed) == len(self.folds) and totals[0] is None:
            self._last[posed[0].first] = solved.beta, machine.C
        return solved

    def _sums(self, posed: Posed, beta: Floats, test: Indices) -> Floats:
        """Kβ of each problem on the test rows, in one sweep over all the problems' support vectors."""
        solver, batch = self.solver, posed.batch
        present = np.flatnonzero(beta)
        starts = present.searchsorted(batch.offsets)
        vectors, positions = np.unique(batch.rows[present], return_inverse=True)
        order = np.argsort(np.arange(len(starts) - 1).repeat(np.diff(starts)) * len(vectors) + positions)
        weights = Weights(starts, positions[order], beta[present[order]])
        if not len(vectors) or not len(test):
            return np.zeros((len(starts) - 1, len(test)))
        if solver.kernel.name == "linear":
            return _linear_sums(solver, linear_weights(solver.X[vectors], weights), test)
        gram, norm = solver.gram, float(np.add.reduceat(beta * beta, batch.offsets[:-1]).max()) ** 0.5
        allowance = SCORE_SHARE * solver.control.tol * min(1.0, abs(batch.scale))
        exactly = solver.is_small or _ROUNDING_32 * gram.roughness * gram.diagonal.max() * norm > allowance
        tiles = gram.exact if exactly else gram.fast
        return tiles.sums(test, vectors, weights, solver.control.threads)


def _linear_sums(solver: Solver, w: Any, test: Indices) -> Floats:
    sums = w @ solver.X[test].T
    sums = sums if is_dense(sums) else sums.toarray()
    return sums if solver.centre is None else sums - (w @ solver.centre)[:, None]


def _pose(machine: Machine, fold: Fold, classes: int) -> Iterator[Posed]:
    """The fold's problems. A ν that a pair of classes can't carry in this fold is lowered until it can."""
    costs = unit_costs(machine, fold.sample, fold.class_weights)
    if machine.kind != "nu_svc":
        yield from pose(machine, fold.sample, costs, classes)
        return
    with np.errstate(invalid="ignore"):  # a pair that the fold lacks has no mass
        batches = list(pose(machine._replace(nu=0.0), fold.sample, costs, classes))
    for posed in batches:
        sides = posed.batch.upper, -posed.batch.lower, fold.sample.weights[posed.members] * machine.nu / 2
        totals = np.add.reduceat(sides, posed.batch.offsets[:-1], axis=1).min(axis=0)
        yield posed._replace(totals=np.outer(totals, [1.0, -1.0]).ravel())
