"""Nested random samples of a job's rows, each of which stands for them all."""

import math
from dataclasses import replace

import numpy as np

from widemargin.dual.problem import Floats, Indices, Status
from widemargin.dual.witness import NotSeparableError
from widemargin.formulations.classifier import class_pairs
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.model.certificate import Certificate
from widemargin.runtime.interrupts import now
from widemargin.solvers.device import is_on_device
from widemargin.training.job import Fit, Job
from widemargin.training.pipeline import train
from widemargin.training.separability import renumbered
from widemargin.training.splitting import ranks_in_class

_FIRST_ROWS, _FIRST_CELLS = 1000, 2e6  # of the first sample at most: a few hundredths of a second
_FEWEST_IN_CLASS = 3  # rows, as long as the first sample has room for them
_GROWTH = 4  # from sample to sample, so that the earlier ones together cost little beside the last
_WORTH_ANOTHER = 1.25  # times the last sample
_MOST_FROM_CLUSTER = 100_000  # rows. A cluster is soon quicker on all its rows than its driver on these


class Samples:
    """Each class keeps its share, or a few rows if that is more. How long each fit took predicts the next.

    Rows are drawn by their weights, by priority sampling (Duffield, Lund and Thorup, 2007).
    """

    def __init__(self, job: Job) -> None:
        rows, self.is_linear, self.is_local = job.rows, job.kernel.name == "linear", job.data.is_local
        self.is_local |= is_on_device(job.data)  # where the samples are fitted too
        present, is_classifier = np.flatnonzero(rows.owners >= 0), job.formulation.is_classifier
        classes = rows.targets[rows.owners[present]] if is_classifier else np.zeros(len(present), int)
        weights, self.total = rows.row_weights[present], len(present)
        random, self.has_weights = np.random.default_rng(0), bool(np.ptp(weights))
        priorities = weights / (1 - random.random(self.total))
        order = np.argsort(-priorities) if self.has_weights else random.permutation(self.total)
        order = order[classes[order].astype(np.min_scalar_type(classes.max())).argsort(kind="stable")]
        self.order, self.classes, self.priorities = present[order], classes[order], priorities[order]
        self.ranks = ranks_in_class(self.classes)[0]
        self.sizes, self.masses = np.bincount(classes), np.bincount(classes, weights)
        width = job.data.shape[-1] if job.data.is_dense and not job.kernel.is_supplied else 1
        self.first_size = int(min(self.total / 4, _FIRST_ROWS, max(50, _FIRST_CELLS / width)))
        self.fewest = max(1, min(_FEWEST_IN_CLASS, self.first_size // (2 * len(self.sizes))))
        self.timings: list[tuple[int, float]] = []

    def _rates(self, size: int) -> Floats:
        """The share of each class's weight that a sample of about this size has."""
        return np.maximum(self.fewest, self.sizes * size // self.total).clip(max=self.sizes) / self.sizes

    def counts(self, size: int) -> Indices:
        """Its rows of each class. A class of few but heavy rows gets more."""
        by_weight = np.minimum(self.masses / self.masses.sum() * size, self.sizes)
        return np.maximum(np.rint(self._rates(size) * self.sizes), by_weight).astype(np.int64)

    def _draw(self, job: Job, size: int) -> tuple[Indices, Floats]:
        """The rows, in order, and their weights."""
        counts = self.counts(size)
        places = np.flatnonzero(self.ranks < counts[self.classes])
        rows, classes = self.order[places], self.classes[places]
        weights = job.rows.row_weights[rows]
        if self.has_weights:  # a light row that was drawn stands for those that weren't
            thresholds = self.priorities[places[counts.cumsum() - 1]] * (counts < self.sizes)
            weights = np.maximum(weights, thresholds[classes])
            weights *= (self._rates(size) * self.masses / np.bincount(classes, weights))[classes]
        return np.sort(rows), weights[rows.argsort()]

    def fit(self, job: Job, size: int) -> Fit:
        """The status is the sample's own."""
        began, whole, (rows, weights) = now(), job.rows, self._draw(job, size)
        data = job.data.subset(rows) if is_on_device(job.data) else job.data.fetched(rows)
        unique = UniqueRows.of(data, job.kernel, whole.targets[whole.owners[rows]], weights)
        costs = job.formulation.unit_costs(unique, job.class_weights)
        formulation = job.formulation.made_solvable(unique, costs)
        try:
            fit = train(
                Job(
                    formulation,
                    job.kernel,
                    data,
                    unique,
                    job.settings,
                    job.class_weights,
                    job.calibration_seed,
                )
            )
        except NotSeparableError as error:
            raise renumbered(error, rows) from None
        self.timings.append((len(rows), max(now() - began, 1e-5)))
        if fit.sigmoids is not None:
            shifts = fit.sigmoids.shifts + self._excess_log_odds(job, self._rates(size))
            fit = fit._replace(sigmoids=fit.sigmoids._replace(shifts=shifts))
        model = replace(fit.model, support=rows[fit.model.support], items=None)
        return fit._replace(model=model, sample_size=len(rows), points=None)

    def _excess_log_odds(self, job: Job, rates: Floats) -> Floats:
        """Of each machine's positive side in the sample, where rare classes have more than their share."""
        if classes := job.formulation.paired_classes(job.rows):
            return -np.diff(np.log(rates)[class_pairs(classes)])[:, 0]
        taken = rates * self.masses
        against_rest = np.log(rates * (self.masses.sum() - self.masses) / (taken.sum() - taken))
        return against_rest if len(rates) > 2 else against_rest[1:]

    def for_all_rows(self, job: Job, fit: Fit) -> Fit:
        """The other rows were never scored, so only a dual value is known, if β is feasible with them."""
        figures = np.full((3, len(fit.steps)), np.nan)
        if job.formulation.bounds_ignore_other_rows and not self.has_weights:
            figures[1] = fit.certificate.parts.figures[1]  # type: ignore[attr-defined]
        certificate = Certificate.of_machines(np.full(len(fit.steps), Status.MAX_TIME), figures)
        return fit._replace(certificate=certificate, status=Status.MAX_TIME)

    def next_size(self, seconds: float) -> int:
        """The rows to fit next, with this much time left; 0 if it is better to stop."""
        (size, took), power = self.timings[-1], 2.0
        if len(self.timings) > 1 and size > self.timings[-2][0]:
            # Small samples are slowed by overheads, so the true power is higher than they show.
            power = math.log(took / self.timings[-2][1]) / math.log(size / self.timings[-2][0]) + 0.25
            power = min(max(power, 1.1 if self.is_linear else 1.5), 2.5)
        elif len(self.timings) > 1:
            return 0
        affordable = size * (max(seconds, 0.0) / took) ** (1 / power)
        if affordable >= self.total * (1 if self.total <= _GROWTH * size else 2):
            return self.total
        if affordable > _GROWTH * size:  # too far to predict: go to where the next fit can be the last
            wanted = min(_GROWTH * size, max(2 * size, min(affordable, self.total) / 3))
        else:
            wanted = 0.9 * affordable
        is_worthwhile = wanted >= _WORTH_ANOTHER * size and (self.is_local or wanted <= _MOST_FROM_CLUSTER)
        return int(wanted) if is_worthwhile else 0
