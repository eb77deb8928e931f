"""What wm-svm-train learns from held-out rows: the score of -v, and the probabilities of -b 1."""

from dataclasses import replace

import numpy as np

from widemargin.cli.libsvm.command import warn
from widemargin.cli.libsvm.fitting import Request
from widemargin.cli.libsvm.scoring import LAPLACE_LINES, Predictor, squared_errors
from widemargin.dual.problem import Floats, Status
from widemargin.dual.witness import Unbounded
from widemargin.formats.libsvm_model import DENSITY_MARKS, LibsvmModel
from widemargin.model.voting import winners
from widemargin.training.calibration_folds import FOLDS
from widemargin.training.cross_validation import CrossValidation, Fold
from widemargin.training.splitting import deal, shuffled_by_class

_FOLDS_AT_ONCE = 32  # each has a weight for every row


def cross_validate(request: Request, folds: int) -> None:
    labels = request.data.labels
    if len(labels) < 2:
        raise ValueError("cross-validation needs at least two rows")
    if folds > len(labels):
        warn(f"# folds ({folds}) > # data ({len(labels)}). Will use leave-one-out cross validation")
    predicted = _held_out(request, folds)
    if request.formulation.name.endswith("svr"):
        error, correlation = squared_errors(predicted, labels)
        print(f"Cross Validation Mean squared error = {error:g}")
        print(f"Cross Validation Squared correlation coefficient = {correlation:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * np.mean(predicted == labels):g}%")


def _held_out(request: Request, folds: int) -> Floats:
    """Each row's prediction by the model that didn't see it."""
    strata = request.targets if request.formulation.is_classifier else np.zeros(len(request.targets))
    tests, everything = deal(shuffled_by_class(strata, 0), folds), np.arange(len(strata))
    predicted = request.data.labels.copy()
    if request.has_one_class:
        return predicted
    if request.wants_probabilities and request.formulation.is_classifier:
        for test in tests:
            model = replace(request.on_rows(np.delete(everything, test)), quiet=True).fit()
            predicted[test], _ = Predictor(model).predict_with_probabilities(request.data.rows[test])
        return predicted
    solver = request.job.solver()
    for first in range(0, len(tests), _FOLDS_AT_ONCE):
        group = tests[first : first + _FOLDS_AT_ONCE]
        posed = [
            Fold.of(request.job.rows, np.delete(everything, test), test, request.class_weights)
            for test in group
        ]
        try:
            held_out = CrossValidation(solver, posed).held_out(request.formulation)
        except Unbounded:
            raise ValueError("a fold has no hard margin; use a finite -c") from None
        if held_out.status >= Status.STALLED:
            warn("the solver stalled, so held-out scores are rough. Scale the data with wm-svm-scale.")
        for test, scores in zip(group, held_out.scores, strict=True):
            if request.formulation.is_classifier:
                predicted[test] = request.classes[
                    winners(scores, len(request.classes) * (len(request.classes) > 2))
                ]
            else:
                predicted[test] = (
                    np.where(scores[0] >= 0, 1, -1) if request.formulation.name == "one_class" else scores[0]
                )
    return predicted


def fit_with_probabilities(request: Request) -> LibsvmModel:
    model = request.fit()
    if request.formulation.is_classifier:
        return model
    if request.formulation.name == "one_class":
        return replace(model, density_marks=density_marks(Predictor(model).scores(request.data.rows)))
    if len(request.targets) < 2:
        raise ValueError("-b 1 needs at least two rows")
    scale = laplace_scale(request.data.labels - _held_out(request, FOLDS))
    if not request.quiet:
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
