"""The coefficients with which given centres best reproduce a model's scores."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from widemargin.dual.problem import Floats, Indices
from widemargin.formulations.classifier import class_pairs, pair_numbers
from widemargin.kernels.gram import Gram
from widemargin.kernels.layout import to_dense
from widemargin.kernels.tiles import Tiles
from widemargin.model.model import Model
from widemargin.model.voting import winners
from widemargin.runtime.threads import parallel_map, thread_count

# The weight of ‖w − w̃‖² beside the mean squared error. Without it the scores go wild far from the rows.
_FEATURE_SPACE = 1e-6
_NEAR = 0.5  # margins. Within this of a boundary errors count in full, and beyond it relative to the score
_MOST_VALUES = 3e7  # of the kernel, held at once
_WORTH_THREADS = 1e5  # kernel values
VALUE_WORK = 300  # a kernel value and the passes over it take as long as this many multiplications in BLAS


class Centres(NamedTuple):
    """The vectors of a smaller model."""

    points: Any
    origins: Indices  # ascending: the support vector that each started as, and whose class it keeps


class Sample(NamedTuple):
    """One machine's weighted least-squares problem."""

    members: Indices  # the centres that it may use
    rows: Indices
    roots: Floats  # of the rows' weights
    targets: Floats  # times the roots


class LeastSquares:
    """Each machine's scores, on the support vectors followed by the user's rows. The biases stay as they are.

    With `by_boundary` an error counts most where the score is near 0, and for a pair of classes only on
    their own rows.
    """

    def __init__(self, model: Model, X: Any, by_boundary: bool, n_jobs: int | None) -> None:
        self.model, self.n_jobs, self.threads = replace(model, allowance=0.0), n_jobs, thread_count(n_jobs)
        if sparse.issparse(model.vectors):
            self.rows = sparse.vstack([model.vectors, sparse.csr_array(X)], format="csr")
        else:
            self.rows = np.vstack([model.vectors, to_dense(X)])
        self.gram = Gram(model.kernel, self.rows, 0)
        self.scores = model.scores(self.rows, n_jobs).T
        self.weights = 1 / (1 + (self.scores / _NEAR) ** 2) if by_boundary else np.ones(self.scores.shape)
        self.is_member = np.ones((len(model.biases), len(model.support)), bool)  # machines × vectors
        if (sizes := model.class_sizes) is not None:
            pairs, self.classes = class_pairs(len(sizes))[:, :, None], np.arange(len(sizes)).repeat(sizes)
            self.is_member = (pairs == self.classes).any(axis=1)
            if by_boundary:
                predicted = winners(self.scores[:, len(self.classes) :], len(sizes))
                self.weights *= np.hstack([self.is_member, (pairs == predicted).any(axis=1)])
        self._priorities = self.weights / (1 - np.random.default_rng(0).random(self.gram.size))

    def samples(self, origins: Indices, work: float) -> list[Sample]:
        """As many rows as the work allows, by priority sampling (Duffield, Lund and Thorup, 2007)."""
        samples = []
        for machine, (weights, priorities) in enumerate(zip(self.weights, self._priorities, strict=True)):
            members = np.flatnonzero(self.is_member[machine, origins])
            size = len(members) + 1
            most = 1 + int(min(work / len(self.weights) / (size + VALUE_WORK), _MOST_VALUES) / size)
            threshold = (
                np.partition(priorities, -most - 1)[-most - 1] if most < np.count_nonzero(weights) else 0
            )
            rows = np.flatnonzero(priorities > threshold)
            roots = np.sqrt(np.maximum(weights[rows], threshold) / (weights.sum() or 1))
            targets = roots * (self.scores[machine, rows] - self.model.biases[machine])
            samples.append(Sample(members, rows, roots, targets))
        return samples

    def normal_matrix(self, tiles: Tiles, sample: Sample) -> tuple[Floats, Floats]:
        """A, the weighted kernel values as centres × rows, and AAᵀ. A lone machine gets two threads."""
        values = np.empty((len(sample.members), count := len(sample.rows)))

        def half(part: slice) -> Floats:
            rows = sample.rows[part]
            np.multiply(
                tiles.block(rows, sample.members)[:, : len(rows)], sample.roots[part], out=values[:, part]
            )
            return values[:, part] @ values[:, part].T

        if len(self.scores) > 1 or values.size < _WORTH_THREADS:
            return values, half(slice(None))
        return values, np.add(*parallel_map(half, [slice(count // 2), slice(count // 2, None)], self.threads))

    def solve(self, centres: Centres, work: float) -> Model:
        """The best model on these centres."""
        model = self.model
        tiles, among = self.gram.against(centres.points, True), Gram(model.kernel, centres.points, 0)
        at_centres = (model.scores(centres.points, self.n_jobs) - model.biases).T
        coefficients = np.zeros(at_centres.shape)
        penalty = 0.0 if model.kernel.is_indefinite else _FEATURE_SPACE * among.diagonal.mean()
        samples = self.samples(centres.origins, work)

        def solve_machine(machine: int) -> None:
            members = samples[machine].members
            values, system = self.normal_matrix(tiles, samples[machine])
            system += penalty * among.exact.block(members, members)[:, : len(members)]
            side = values @ samples[machine].targets + penalty * at_centres[machine, members]
            # A ridge just above the rounding errors, for centres that nearly coincide.
            coefficients[machine, members] = ridge_solve(system, side, 1e-13 * system.trace())

        parallel_map(solve_machine, range(len(samples)), self.threads)
        sizes = None
        if model.class_sizes is not None:
            own, count = self.classes[centres.origins], len(model.class_sizes)
            others = np.arange(count - 1)[:, None]
            coefficients = coefficients[
                pair_numbers(own, others + (others >= own), count), np.arange(len(own))
            ]
            sizes = np.bincount(own, minlength=count)
        return Model(
            model.kernel, model.support[centres.origins], centres.points, coefficients, model.biases, sizes
        )


def ridge_solve(system: Floats, side: Floats, ridge: float) -> Floats:
    system[np.diag_indices_from(system)] += max(ridge, np.finfo(float).tiny)
    return linalg.cho_solve((np.linalg.cholesky(system).T, False), side, check_finite=False)
