"""Held-out scores of any machine on given folds, for one setting after another."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.layout import to_dense
from widemargin.kernels.sweep import Weights
from widemargin.machines.diagnosis import refuse_indefinite
from widemargin.machines.folds import Bounds, Solved, in_groups, solve_folds
from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed, pose, unit_costs
from widemargin.machines.sample import Sample
from widemargin.solvers.linear.weights import linear_weights
from widemargin.solvers.problem import Batch, Floats, Indices, Status
from widemargin.solvers.solver import Solver

_ROWS_AT_ONCE = 1 << 16  # that are copied, or fetched from a cluster, to be scored


class Fold(NamedTuple):
    sample: Sample  # all the members, with the weights of the fold's training rows
    class_weights: Floats | None
    test: Indices  # the rows to score

    @classmethod
    def of(cls, sample: Sample, train: Indices, test: Indices, class_weights: Floats | None = None) -> "Fold":
        """The rows may overlap or leave others unused. A training row that is named twice counts twice."""
        weights = np.bincount(sample.owners[train] + 1, sample.row_weights[train], len(sample.rows) + 1)[1:]
        return cls(
            sample._replace(weights=weights.astype(np.float64)), class_weights, np.asarray(test, np.int64)
        )


class HeldOut(NamedTuple):
    scores: list[Floats]  # for each fold, machines × test rows, as `Model.scores` would give them transposed
    status: Status  # the worst


class _Machines(NamedTuple):
    sizes: Indices  # each machine's support vectors, which follow end to end
    rows: Indices
    coefficients: Floats
    biases: Floats


class Trained(NamedTuple):
    """One setting, on all the folds."""

    machines: list[_Machines]  # for each fold
    status: Status  # the worst
    size: int  # the numbers that it and its scores take up


class CrossValidation:
    """Folds that share a solver, and so a kernel. Each call starts from the solutions of the last.

    `voting.winners` turns a fold's scores into classes. A class that the fold lacks never wins.
    """

    def __init__(self, solver: Solver, folds: Sequence[Fold]) -> None:
        self.solver, self.folds = solver, folds
        self._last: dict[int, tuple[Solved, float]] = {}  # with its C, by the batch's first problem

    def held_out(self, machine: Machine) -> HeldOut:
        """Train on each fold and score its test rows."""
        trained = self.train(machine)
        return HeldOut([self.scores(fold, [trained])[0] for fold in range(len(self.folds))], trained.status)

    def train(self, machine: Machine) -> Trained:
        """A hard margin may raise `Unbounded`."""
        if machine.is_hard:
            refuse_indefinite(self.solver.kernel)
        sample, status = self.folds[0].sample, Status.OPTIMAL
        classes = int(sample.targets.max()) + 1 if machine.is_classifier else 0
        parts: list[list[_Machines]] = [[] for _ in self.folds]
        for group in in_groups(len(self.folds), len(sample.rows) * max(1, classes - 1)):
            for posed in zip(*(_pose(machine, fold, classes) for fold in self.folds[group]), strict=True):
                solved, batch = self._solve(machine, posed), posed[0].batch
                status = max(status, solved.status)
                for own, beta, biases in zip(parts[group], solved.beta, solved.biases, strict=True):
                    present = np.flatnonzero(beta)
                    sizes = np.diff(present.searchsorted(batch.offsets))
                    own.append(_Machines(sizes, batch.rows[present], beta[present], biases + posed[0].offset))
        machines, size = [_joined(own) for own in parts], 0
        for fold, (_, rows, _, biases) in zip(self.folds, machines, strict=True):
            size += len(rows) + len(biases) * len(fold.test)
            if classes > 2 and machine.multi_class == "ovr":
                biases[np.bincount(sample.targets, fold.sample.weights) == 0] = -np.inf
        return Trained(machines, status, size)

    def scores(self, fold: int, settings: Sequence[Trained]) -> list[Floats]:
        """For each setting, machines × the fold's test rows.

        All the settings and class pairs share one sweep over their support vectors, in float64.
        """
        solver, test = self.solver, self.folds[fold].test
        sizes, rows, coefficients, biases = _joined([trained.machines[fold] for trained in settings])
        vectors, positions = np.unique(rows, return_inverse=True)
        order = np.argsort(np.arange(len(sizes)).repeat(sizes) * len(vectors) + positions, kind="stable")
        weights = Weights(np.concatenate([[0], sizes.cumsum()]), positions[order], coefficients[order])
        if not len(vectors) or not len(test):
            sums = np.zeros((len(sizes), len(test)))
        elif solver.kernel.name == "linear":
            sums = _linear_sums(solver, linear_weights(solver.X[vectors], weights), test)
        else:
            sums = solver.gram.exact.sums(test, vectors, weights, solver.control.threads)
        return np.split(sums + biases[:, None], len(settings))

    def _solve(self, machine: Machine, posed: Sequence[Posed]) -> Solved:
        """One batch, as each of some folds poses it."""
        batches, totals = [fold.batch for fold in posed], [fold.totals for fold in posed]
        lower, upper = np.array([[batch.lower, batch.upper] for batch in batches]).transpose(1, 0, 2)
        bounds = Bounds(lower, upper, None if totals[0] is None else np.array(totals))
        strictest = batches[0]._replace(scale=min(batch.scale for batch in batches))
        key = posed[0].first
        if key in self._last and not machine.is_hard:
            last, cost = self._last[key]
            guesses, pulls = _continued(strictest, last, machine.C / cost)
            solved = solve_folds(machine, self.solver, strictest, bounds, guesses, pulls=pulls)
        else:
            solved = self._solve_from_the_first(machine, strictest, bounds)
        # Folds that are too many to solve together are too many to remember.
        if len(posed) == len(self.folds) and totals[0] is None and not machine.is_hard:
            self._last[key] = solved, machine.C
        return solved

    def _solve_from_the_first(self, machine: Machine, batch: Batch, bounds: Bounds) -> Solved:
        """Folds have most of their rows in common, so the first one's solution is a guess for the others."""
        first = solve_folds(machine, self.solver, batch, bounds.of(slice(1)), np.zeros((1, len(batch.rows))))
        if len(bounds.lower) == 1:
            return first
        guesses = first.beta.repeat(len(bounds.lower) - 1, axis=0)
        rest = solve_folds(machine, self.solver, batch, bounds.of(slice(1, None)), guesses)
        beta, scores, biases = map(np.concatenate, zip(first[:3], rest[:3], strict=True))
        return Solved(beta, scores, biases, max(first.status, rest.status))


def _continued(batch: Batch, last: Solved, ratio: float) -> tuple[Floats, Floats]:
    """The last solutions and their Kβ, for a cost `ratio` times as large.

    A solution is scaled with C if the dual improves all the way, as it does while there is much slack.
    """
    sizes, starts = np.diff(batch.offsets), batch.offsets[:-1]
    pulls = last.scores - last.biases.repeat(sizes, axis=1)
    linear = np.add.reduceat(last.beta * batch.target - batch.epsilon * np.abs(last.beta), starts, axis=1)
    quadratic = np.add.reduceat(last.beta * pulls, starts, axis=1)
    factors = np.where((ratio < 1) | (linear >= ratio * quadratic), ratio, 1.0).repeat(sizes, axis=1)
    return last.beta * factors, pulls * factors


def _joined(parts: list[_Machines]) -> _Machines:
    return parts[0] if len(parts) == 1 else _Machines(*map(np.concatenate, zip(*parts, strict=True)))


def _linear_sums(solver: Solver, w: Any, test: Indices) -> Floats:
    parts = (w @ solver.X[rows].T for rows in np.array_split(test, 1 + len(test) // _ROWS_AT_ONCE))
    sums = np.hstack([to_dense(part) for part in parts])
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
