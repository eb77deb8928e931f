"""The best model that a time limit allows.

A solver that is stopped midway holds a poor model, and may not have reached some machines at all. So ever
larger samples are fitted to the end, each timed to predict the next, and all the rows only if they look
within reach. Whatever overruns is abandoned, and the last complete fit is returned.
"""

from contextlib import suppress
from dataclasses import replace

from widemargin.dual.problem import Status
from widemargin.runtime.interrupts import OutOfTime, now, time_limit
from widemargin.solvers.device import is_on_device
from widemargin.training.checkpoint import Checkpoint, digest_of
from widemargin.training.job import Fit, Job, Resumption
from widemargin.training.pipeline import train
from widemargin.training.samples import Samples

# `fit` promises to return within 1.2 × max_time + 1 s. These share out that allowance.
_SOLVING, _CERTIFYING, _GRACE = 0.05, 0.12, 0.3  # of max_time, of max_time, and seconds
_FIRST_SAMPLE_SECONDS = 0.6  # it is fitted however little time there is
_RESUMING_SHARE = 0.25  # of the time for samples, when the rest is owed to a fit that is under way
_SECONDS_PER_VARIABLE = 3e-7  # to pose and to assemble, which can't be interrupted


def train_in_time(job: Job, max_time: float, resumption: Resumption | None, may_resume: bool) -> Fit:
    """The settings' deadline is `max_time` after the fit began. If `may_resume`, a later fit can go on."""
    deadline, problem = job.settings.deadline, _identity(job) if may_resume else ()
    cutoff = deadline + _CERTIFYING * max_time + _GRACE
    if resumption is not None and resumption.problem == problem:
        return _on_all_rows(job._replace(earlier=resumption.earlier), max_time, cutoff, resumption)
    job.formulation.check_solvable(job.rows, job.formulation.unit_costs(job.rows, job.class_weights))
    if job.checkpoint is not None:
        Checkpoint(job.checkpoint, job)  # which refuses a bad file before any time is spent
    is_on_cluster = not (job.data.is_local or is_on_device(job.data))
    insists = job.earlier is not None or job.checkpoint is not None or is_on_cluster
    samples, samples_end = Samples(job), deadline - (1 - _RESUMING_SHARE) * max_time * insists

    first = _until(job, max(deadline, now() + _FIRST_SAMPLE_SECONDS))
    if samples.counts(samples.first_size).sum() == samples.total:
        return train(first)
    best, size = samples.fit(first, samples.first_size), 0
    with suppress(OutOfTime), time_limit(cutoff):
        while 0 < (size := samples.next_size(samples_end - now())) < samples.total:
            if not _is_complete(fit := samples.fit(_until(job, deadline + _SOLVING * max_time), size)):
                break
            best = fit
    resumption = Resumption(problem, samples.for_all_rows(job, best), None, 1.0)
    if size >= samples.total or insists:
        return _on_all_rows(job, max_time, cutoff, resumption)
    return resumption.best._replace(resumption=resumption)


def _on_all_rows(job: Job, max_time: float, cutoff: float, resumption: Resumption) -> Fit:
    """Their fit if it gets near enough, and otherwise the best sample's."""
    deadline = job.settings.deadline + (_SOLVING + resumption.share - 1) * max_time
    if _can_pose(job, job.settings.deadline - now()):
        try:
            with time_limit(cutoff):
                fit = train(_until(job, deadline)._replace(points=resumption.points))
        except OutOfTime:
            resumption = resumption._replace(share=resumption.share / 2)
        else:
            share = min(1.0, 1.25 * resumption.share)
            earlier = fit.model if fit.points is None else None
            resumption = resumption._replace(points=fit.points, share=share, earlier=earlier)
            if _is_complete(fit):
                is_cut_short = fit.status == Status.MAX_TIME
                return fit._replace(resumption=resumption._replace(best=fit) if is_cut_short else None)
    return resumption.best._replace(resumption=resumption)


def _identity(job: Job) -> tuple[object, ...]:
    class_weights = None if job.class_weights is None else job.class_weights.tolist()
    return digest_of(job), job.formulation, job.kernel, class_weights, job.calibration_seed


def _until(job: Job, deadline: float) -> Job:
    return job._replace(settings=replace(job.settings, deadline=deadline))


def _is_complete(fit: Fit) -> bool:
    return not fit.is_overconfident and (fit.status < Status.MAX_TIME or fit.is_usable)


def _can_pose(job: Job, seconds: float) -> bool:
    machines_per_row = job.formulation.paired_classes(job.rows) or job.formulation.batches(job.rows)[-1].stop
    return len(job.rows.rows) * machines_per_row * _SECONDS_PER_VARIABLE < seconds
