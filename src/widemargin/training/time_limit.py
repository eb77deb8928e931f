"""The best model that a time limit allows.

A solver that is stopped midway holds a poor model, and may not have reached some machines at all. So ever
larger samples are fitted to the end, each timed to predict the next, and all the rows only if they look
within reach. Whatever overruns is abandoned, and the last complete fit is returned.
"""

import math
from dataclasses import replace

import numpy as np

from widemargin.dual.problem import Indices, Status
from widemargin.dual.witness import NotSeparableError
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.model.certificate import Certificate
from widemargin.runtime.interrupts import OutOfTime, now, time_limit
from widemargin.training.checkpoint import Checkpoint
from widemargin.training.job import Fit, Job
from widemargin.training.pipeline import train
from widemargin.training.separability import renumbered
from widemargin.training.splitting import ranks_in_class

# `fit` promises to return within 1.2 × max_time + 1 s. These share out that allowance.
_SOLVING, _CERTIFYING, _GRACE = 0.05, 0.12, 0.3  # of max_time, of max_time, and seconds
_FIRST_SAMPLE_SECONDS = 0.6  # it is fitted however little time there is

_FIRST_ROWS, _FIRST_CELLS = 1000, 2e6  # of the first sample at most: a few hundredths of a second
_FEWEST_IN_CLASS = 3  # rows, as long as the first sample has room for them
_GROWTH = 4  # from sample to sample, so that the earlier ones together cost little beside the last
_WORTH_ANOTHER = 1.25  # times the last sample
_RESUMING_SHARE = 0.25  # of the time for samples, when the rest is owed to a fit that is under way
_MOST_FETCHED = 100_000  # rows of a cluster's, which is soon quicker on all its rows than its driver on these
_SECONDS_PER_VARIABLE = 3e-7  # to pose and to assemble, which can't be interrupted


def train_in_time(job: Job, max_time: float) -> Fit:
    """The settings' deadline is `max_time` after the fit began."""
    deadline, samples = job.settings.deadline, _Samples(job)
    late = _until(job, deadline + _SOLVING * max_time)
    job.formulation.made_solvable(
        job.rows, job.formulation.unit_costs(job.rows, job.class_weights), strictly=True
    )
    if job.checkpoint is not None:
        Checkpoint(job.checkpoint, job)  # which refuses a bad file before any time is spent
    insists = job.earlier is not None or job.checkpoint is not None or not job.data.is_local
    samples_end = deadline - (1 - _RESUMING_SHARE) * max_time * insists

    first = _until(job, max(deadline, now() + _FIRST_SAMPLE_SECONDS))
    if len(rows := samples.of_size(samples.first_size)) == samples.total:
        return train(first)
    best = samples.fit(first, rows)
    try:
        with time_limit(deadline + _CERTIFYING * max_time + _GRACE):
            while 0 < (size := samples.next_size(samples_end - now())) < samples.total:
                if not _is_complete(fit := samples.fit(late, samples.of_size(size))):
                    break
                best = fit
            if size >= samples.total or (insists and _can_pose(job, deadline - now())):
                whole = train(late)
                if _is_complete(whole):
                    return whole
                return _of_a_sample(job, best)._replace(unfinished=whole.model)
    except OutOfTime:
        pass
    return _of_a_sample(job, best)._replace(unfinished=job.earlier)


def _until(job: Job, deadline: float) -> Job:
    return job._replace(settings=replace(job.settings, deadline=deadline))


def _is_complete(fit: Fit) -> bool:
    return not fit.is_overconfident and (fit.status < Status.MAX_TIME or fit.is_usable)


def _can_pose(job: Job, seconds: float) -> bool:
    machines_per_row = job.formulation.paired_classes(job.rows) or job.formulation.batches(job.rows)[-1].stop
    return len(job.rows.rows) * machines_per_row * _SECONDS_PER_VARIABLE < seconds


def _of_a_sample(job: Job, fit: Fit) -> Fit:
    """The other rows were never scored, so only a dual value is known, if β is feasible with them."""
    figures = np.full((3, len(fit.steps)), np.nan)
    if job.formulation.bounds_ignore_other_rows:
        figures[1] = fit.certificate.parts.figures[1]  # type: ignore[attr-defined]
    certificate = Certificate.of_machines(np.full(len(fit.steps), Status.MAX_TIME), figures)
    return fit._replace(certificate=certificate, status=Status.MAX_TIME)


class _Samples:
    """Nested random samples that keep each class's share, and how long each took to fit."""

    def __init__(self, job: Job) -> None:
        rows, self.is_linear, self.is_local = job.rows, job.kernel.name == "linear", job.data.is_local
        order = np.random.default_rng(0).permutation(np.flatnonzero(rows.owners >= 0))
        classes = (
            rows.targets[rows.owners[order]] if job.formulation.is_classifier else np.zeros(len(order), int)
        )
        by_class = classes.astype(np.min_scalar_type(classes.max())).argsort(kind="stable")
        self.order = order[by_class]
        self.total = len(order)
        self.ranks, self.sizes = ranks_in_class(classes[by_class])
        width = job.data.shape[-1] if job.data.is_dense and not job.kernel.is_supplied else 1
        self.first_size = int(min(self.total / 4, _FIRST_ROWS, max(50, _FIRST_CELLS / width)))
        self.fewest = max(1, min(_FEWEST_IN_CLASS, self.first_size // (2 * int(classes.max() + 1))))
        self.timings: list[tuple[int, float]] = []

    def of_size(self, size: int) -> Indices:
        return np.sort(self.order[self.ranks < np.maximum(self.fewest, self.sizes * size // self.total)])

    def fit(self, job: Job, rows: Indices) -> Fit:
        began, whole, data = now(), job.rows, job.data.fetched(rows)
        unique = UniqueRows.of(data, job.kernel, whole.targets[whole.owners[rows]], whole.row_weights[rows])
        costs = job.formulation.unit_costs(unique, job.class_weights)
        formulation = job.formulation.made_solvable(unique, costs, strictly=False)
        sample = Job(
            formulation, job.kernel, data, unique, job.settings, job.class_weights, job.calibration_seed
        )
        try:
            fit = train(sample)
        except NotSeparableError as error:
            raise renumbered(error, rows) from None
        self.timings.append((len(rows), max(now() - began, 1e-5)))
        return fit._replace(
            model=replace(fit.model, support=rows[fit.model.support], items=None), sample_size=len(rows)
        )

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
        is_worthwhile = wanted >= _WORTH_ANOTHER * size and (self.is_local or wanted <= _MOST_FETCHED)
        return int(wanted) if is_worthwhile else 0
