"""What wm-svm-train learns from held-out rows: the score of -v, and the probabilities of -b 1."""

from dataclasses import replace

import numpy as np

from widemargin.cli.libsvm.command import warn
from widemargin.cli.libsvm.fitting import Job
from widemargin.cli.libsvm.scoring import LAPLACE_LINES, Predictor, squared_errors
from widemargin.formats.libsvm_model import DENSITY_MARKS, LibsvmModel
from widemargin.machines.cross_validation import CrossValidation, Fold
from widemargin.machines.dealing import FOLDS
from widemargin.machines.voting import winners
from widemargin.solvers.problem import Floats, Indices, Status, Unbounded

_FOLDS_AT_ONCE = 32  # each has a weight for every row


def cross_validate(job: Job, folds: int) -> None:
    labels = job.data.labels
    if len(labels) < 2:
        raise ValueError("cross-validation needs at least two rows")
    if folds > len(labels):
        warn(f"# folds ({folds}) > # data ({len(labels)}). Will use leave-one-out cross validation")
    predicted = _held_out(job, folds)
    if job.machine.kind.endswith("svr"):
        error, correlation = squared_errors(predicted, labels)
        print(f"Cross Validation Mean squared error = {error:g}")
        print(f"Cross Validation Squared correlation coefficient = {correlation:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * np.mean(predicted == labels):g}%")


def _test_rows(job: Job, folds: int) -> list[Indices]:
    """Shuffled the same way in every run, and with each class spread evenly."""
    order = np.random.default_rng(0).permutation(len(job.targets))
    if job.machine.is_classifier:
        order = order[job.targets[order].argsort(kind="stable")]
    return [np.sort(order[fold::folds]) for fold in range(min(folds, len(order)))]


def _held_out(job: Job, folds: int) -> Floats:
    """Each row's prediction by the model that didn't see it."""
    tests, everything = _test_rows(job, folds), np.arange(len(job.targets))
    predicted = job.data.labels.copy()
    if job.has_one_class:
        return predicted
    if job.wants_probabilities and job.machine.is_classifier:
        for test in tests:
            model = replace(job.on_rows(np.delete(everything, test)), quiet=True).fit()
            predicted[test], _ = Predictor(model).predict_with_probabilities(job.data.rows[test])
        return predicted
    for first in range(0, len(tests), _FOLDS_AT_ONCE):
        group = tests[first : first + _FOLDS_AT_ONCE]
        posed = [Fold.of(job.sample, np.delete(everything, test), test, job.class_weights) for test in group]
        try:
            held_out = CrossValidation(job.solver, posed).held_out(job.machine)
        except Unbounded:
            raise ValueError("a fold has no hard margin; use a finite -c") from None
        if held_out.status >= Status.STALLED:
            warn("the solver stalled, so held-out scores are rough. Scale the data with wm-svm-scale.")
        for test, scores in zip(group, held_out.scores, strict=True):
            if job.machine.is_classifier:
                predicted[test] = job.classes[winners(scores, len(job.classes) * (len(job.classes) > 2))]
            else:
                predicted[test] = (
                    np.where(scores[0] >= 0, 1, -1) if job.machine.kind == "one_class" else scores[0]
                )
    return predicted


def fit_with_probabilities(job: Job) -> LibsvmModel:
    model = job.fit()
    if job.machine.is_classifier:
        return model
    if job.machine.kind == "one_class":
        return replace(model, density_marks=density_marks(Predictor(model).scores(job.data.rows)))
    if len(job.targets) < 2:
        raise ValueError("-b 1 needs at least two rows")
    scale = laplace_scale(job.data.labels - _held_out(job, FOLDS))
    if not job.quiet:
        print(f"{LAPLACE_LINES} {scale:g}")
    return replace(model, prob_a=np.array([scale]))


def laplace_scale(residuals: Floats) -> float:
    """The mean absolute residual, without those beyond five standard deviations of a first estimate."""
    sizes = np.abs(residuals)
    return float(sizes[sizes <= 5 * np.sqrt(2) * sizes.mean()].mean())


def density_marks(scores: Floats) -> Floats | None:
    """The middles between 0 and the fifths of the training scores on each side of it."""
    below, above, half = np.sort(scores[scores < 0]), np.sort(scores[scores >= 0]), DENSITY_MARKS // 2
    if min(len(below), len(above)) < half:
        warn(f"fewer than {half} training rows lie on one side of the boundary, too few for probabilities")
        return None
    steps = np.arange(half)
    edges = np.r_[below[steps * len(below) // half], 0.0, above[(steps + 1) * len(above) // half - 1]]
    return (edges[:-1] + edges[1:]) / 2
