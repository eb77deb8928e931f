"""Held-out scores of any machine on given folds, for one setting after another."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin.dual.problem import Batch, Floats, Indices, Status
from widemargin.formulations.formulation import DualBatch, Formulation
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.layout import Matrix, stacked, to_dense
from widemargin.kernels.sweep import Weights
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.interrupts import check_interrupts
from widemargin.solvers.plan import MOST_EXACT_ROWS
from widemargin.solvers.precision import noise
from widemargin.solvers.solver import Solver
from widemargin.training.folds import Bounds, SolvedFolds, in_groups, solve_folds
from widemargin.training.separability import refuse_indefinite

_ROWS_AT_ONCE = 1 << 16  # that are copied, or fetched from a cluster, to be scored


class Fold(NamedTuple):
    rows: UniqueRows  # all of them, with the weights of the fold's training rows
    class_weights: Floats | None
    test: Indices  # the rows to score

    @classmethod
    def of(
        cls, rows: UniqueRows, train: Indices, test: Indices, class_weights: Floats | None = None
    ) -> "Fold":
        """The rows may overlap or leave others unused. A training row that is named twice counts twice."""
        weights = np.bincount(rows.owners[train] + 1, rows.row_weights[train], len(rows.rows) + 1)[1:]
        return cls(
            rows._replace(weights=weights.astype(np.float64)), class_weights, np.asarray(test, np.int64)
        )


class HeldOut(NamedTuple):
    scores: list[Floats]  # for each fold, machines × test rows, as `Model.scores` would give them transposed
    status: Status  # the worst


class _Expansions(NamedTuple):
    """Some machines' support vectors, end to end."""

    sizes: Indices
    rows: Indices
    coefficients: Floats
    biases: Floats


class FoldModels(NamedTuple):
    """One setting, on all the folds."""

    expansions: list[_Expansions]  # for each fold
    weights: list[list[Matrix]]  # for each fold of a linear kernel, and each batch
    status: Status  # the worst
    size: int  # the numbers that it and its scores take up


class CrossValidation:
    """Folds that share a solver, and so a kernel. Each call starts from the solutions of the last.

    `voting.winners` turns a fold's scores into classes. A class that the fold lacks never wins.
    """

    def __init__(self, solver: Solver, folds: Sequence[Fold]) -> None:
        self.solver, self.folds = solver, folds
        self._last: dict[range, tuple[SolvedFolds, float]] = {}  # for each batch, with its cost
        self._scale = 1.0  # of the scores, in the strictest problem so far

    def held_out(self, formulation: Formulation) -> HeldOut:
        """Train on each fold and score its test rows."""
        models = self.train(formulation)
        return HeldOut([self.scores(fold, [models])[0] for fold in range(len(self.folds))], models.status)

    def train(self, formulation: Formulation) -> FoldModels:
        """A hard margin may raise `Unbounded`."""
        if formulation.is_hard:
            refuse_indefinite(self.solver.kernel)
        rows, status = self.folds[0].rows, Status.OPTIMAL
        batches, paired_classes = formulation.batches(rows), formulation.paired_classes(rows)
        parts: list[list[_Expansions]] = [[] for _ in self.folds]
        weights: list[list[Matrix]] = [[] for _ in self.folds]
        for group in in_groups(len(self.folds), len(rows.rows) * (paired_classes or batches[-1].stop)):
            costs = [
                (fold.rows, formulation.unit_costs(fold.rows, fold.class_weights))
                for fold in self.folds[group]
            ]
            for numbers in batches:
                check_interrupts()
                duals = [formulation.to_dual(*own, numbers) for own in costs]
                solved, batch = self._solve(formulation, numbers, duals), duals[0].batch
                status = max(status, solved.status)
                for own, beta, biases in zip(parts[group], solved.beta, solved.biases, strict=True):
                    present = np.flatnonzero(beta[:0] if solved.weights else beta)
                    sizes = np.diff(present.searchsorted(batch.offsets))
                    own.append(
                        _Expansions(sizes, batch.rows[present], beta[present], biases + duals[0].offset)
                    )
                for own_weights, w in zip(weights[group], solved.weights, strict=False):
                    own_weights.append(w)
        expansions, size = [_joined(own) for own in parts], sum(w.size for own in weights for w in own)
        for fold, (_, vectors, _, biases) in zip(self.folds, expansions, strict=True):
            size += len(vectors) + len(biases) * len(fold.test)
            if len(biases) > 1 and not paired_classes:
                biases[np.bincount(rows.targets, fold.rows.weights) == 0] = -np.inf
        return FoldModels(expansions, weights, status, size)

    def scores(self, fold: int, settings: Sequence[FoldModels]) -> list[Floats]:
        """For each setting, machines × the fold's test rows.

        All the settings and class pairs share one sweep over their support vectors.
        """
        solver, test = self.solver, self.folds[fold].test
        sizes, rows, coefficients, biases = _joined([models.expansions[fold] for models in settings])
        if solver.kernel.name == "linear" and len(test):
            sums = _linear_sums(
                solver, stacked([w for models in settings for w in models.weights[fold]]), test
            )
        elif len(rows) and len(test):
            vectors, positions = np.unique(rows, return_inverse=True)
            order = np.argsort(np.arange(len(sizes)).repeat(sizes) * len(vectors) + positions, kind="stable")
            weights = Weights(np.concatenate([[0], sizes.cumsum()]), positions[order], coefficients[order])
            tiles = self._tiles_for_scores(sizes, coefficients)
            sums = tiles.sums(test, vectors, weights, solver.settings.threads)
        else:
            sums = np.zeros((len(sizes), len(test)))
        return np.split(sums + biases[:, None], len(settings))

    def _tiles_for_scores(self, sizes: Indices, coefficients: Floats) -> Tiles:
        """In float32, if its errors are well within those that the tolerance leaves in the solutions."""
        gram, squares = self.solver.gram, np.bincount(np.arange(len(sizes)).repeat(sizes), coefficients**2)
        if len(self.solver.rows) <= MOST_EXACT_ROWS:
            return gram.exact
        error = noise(4, float(np.abs(gram.diagonal).max()), squares.max()) * np.median(gram.roughness)
        return gram.fast if error < self.solver.settings.tol * self._scale / 2 else gram.exact

    def _solve(self, formulation: Formulation, numbers: range, duals: Sequence[DualBatch]) -> SolvedFolds:
        """One batch, as each of some folds poses it."""
        batches, cost = [dual.batch for dual in duals], formulation.cost(self.folds[0].rows)
        bounds = Bounds(*(np.array([getattr(batch, name) for batch in batches]) for name in Bounds._fields))
        strictest = batches[0]._replace(scale=min(batch.scale for batch in batches))
        self._scale = min(self._scale, max(0.0, strictest.scale))
        if numbers in self._last and not formulation.is_hard:
            last, last_cost = self._last[numbers]
            guesses, gradients = _continued(strictest, last, cost / last_cost)
            solved = solve_folds(formulation, self.solver, strictest, bounds, guesses, gradients=gradients)
        else:
            solved = self._solve_from_the_first(formulation, strictest, bounds)
        # Folds that are too many to solve together are too many to remember.
        if len(duals) == len(self.folds) and not (bounds.totals.any() or formulation.is_hard):
            self._last[numbers] = solved, cost
        return solved

    def _solve_from_the_first(self, formulation: Formulation, batch: Batch, bounds: Bounds) -> SolvedFolds:
        """Folds have most of their rows in common, so the first one's solution is a guess for the others."""
        first = solve_folds(
            formulation, self.solver, batch, bounds.of(slice(1)), np.zeros((1, len(batch.rows)))
        )
        if len(bounds.lower) == 1:
            return first
        guesses = first.beta.repeat(len(bounds.lower) - 1, axis=0)
        rest = solve_folds(formulation, self.solver, batch, bounds.of(slice(1, None)), guesses)
        beta, scores, biases, violations = map(np.concatenate, zip(first[:4], rest[:4], strict=True))
        return SolvedFolds(
            beta, scores, biases, violations, first.weights + rest.weights, max(first.status, rest.status)
        )


def _continued(batch: Batch, last: SolvedFolds, ratio: float) -> tuple[Floats, Floats]:
    """The last solutions and their gradients, for a cost `ratio` times as large.

    A solution is scaled with C if the dual improves all the way, as it does while there is much slack.
    """
    sizes, starts = batch.sizes, batch.offsets[:-1]
    K_beta = last.scores - last.biases.repeat(sizes, axis=1)
    gains = last.beta * batch.target - batch.spread(batch.epsilons) * np.abs(last.beta)
    linear = np.add.reduceat(gains, starts, axis=1)
    quadratic = np.add.reduceat(last.beta * K_beta, starts, axis=1)
    factors = np.where((ratio < 1) | (linear >= ratio * quadratic), ratio, 1.0).repeat(sizes, axis=1)
    return last.beta * factors, batch.target - K_beta * factors


def _joined(parts: list[_Expansions]) -> _Expansions:
    return parts[0] if len(parts) == 1 else _Expansions(*map(np.concatenate, zip(*parts, strict=True)))


def _linear_sums(solver: Solver, w: Any, test: Indices) -> Floats:
    parts = (w @ solver.backend.take(rows).T for rows in np.array_split(test, 1 + len(test) // _ROWS_AT_ONCE))
    sums = np.hstack([to_dense(part) for part in parts])
    return sums if solver.centre is None else sums - (w @ solver.centre)[:, None]
