"""Judge a fold's held-out scores with any scorer, without building a model for them."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from widemargin.kernels.tiles import take
from widemargin.machines.voting import tally, winners
from widemargin.solvers.problem import Floats, Indices
from widemargin.tuning.grid import Point
from widemargin.tuning.study import Study


class Judge:
    """For one fold of a study."""

    def __init__(self, study: Study, train: Indices, test: Indices) -> None:
        self.study, self.train, self.test = study, train, test
        self.classifies = is_classifier(study.estimator)
        in_pairs = self.classifies and len(study.classes) > 2 and study.estimator.multi_class == "ovo"
        self.paired_classes = len(study.classes) if in_pairs else 0

    def score(self, point: Point, scores: Floats) -> float:
        """`scores` are machines × test rows. NaN if the fold's rows define no score."""
        study, truth = self.study, self.study.y[self.test]
        weights = study.sample.row_weights[self.test]
        if not weights.any():
            return np.nan
        if study.scorer is not None:
            extra = {"sample_weight": weights} if study.scorer_takes_weights else {}
            model, truth = _FoldModel(self, point, scores), take(study.shown_y, self.test)
            return float(study.scorer(model, self.test_rows, truth, **extra))
        # scikit-learn's own checks of the same two scores take longer than a small fit.
        if self.classifies:
            return float(weights @ (self.predictions(scores) == truth) / weights.sum())
        shares = weights / weights.sum()
        if np.ptp(truth[weights > 0]) == 0:
            return float(r2_score(truth, scores[0], sample_weight=weights)) if len(truth) > 1 else np.nan
        return float(1 - shares @ (truth - scores[0]) ** 2 / (shares @ (truth - shares @ truth) ** 2))

    def predictions(self, scores: Floats) -> Any:
        if not self.classifies:
            return scores[0].copy()
        return self.study.classes[winners(scores, self.paired_classes, self.study.estimator.break_ties)]

    def rows(self, which: Indices) -> Any:
        study = self.study
        if study.estimator.kernel == "precomputed":
            return study.X[np.ix_(which, self.train)]
        return take(study.shown, which)

    @cached_property
    def test_rows(self) -> Any:
        return self.rows(self.test)

    @cached_property
    def trained_classes(self) -> Any:
        sample = self.study.sample
        owners = sample.owners[self.train]
        return self.study.classes[np.unique(sample.targets[owners[owners >= 0]])]


class _FoldModel:
    """Stands in for the estimator fitted to a fold.

    It answers for the held-out rows from their scores. For anything else that a scorer may want, such as
    probabilities, other rows or `n_support_`, it fits the real one.
    """

    def __init__(self, judge: Judge, point: Point, scores: Floats) -> None:
        self._judge, self._point, self._held_out = judge, point, scores

    def __sklearn_tags__(self) -> Any:
        return self._judge.study.estimator.__sklearn_tags__()

    @cached_property
    def _real(self) -> Any:
        judge, study = self._judge, self._judge.study
        model = clone(study.estimator).set_params(**self._point)
        return model.fit(judge.rows(judge.train), study.y[judge.train], study.sample.row_weights[judge.train])

    @property
    def classes_(self) -> Any:
        return self._judge.trained_classes if self._judge.classifies else self._real.classes_

    def predict(self, X: Any) -> Any:
        return (
            self._judge.predictions(self._held_out) if X is self._judge.test_rows else self._real.predict(X)
        )

    def decision_function(self, X: Any) -> Floats:
        judge, scores = self._judge, self._held_out
        if X is not judge.test_rows or len(self.classes_) < len(judge.study.classes):
            return self._real.decision_function(X)
        if judge.paired_classes and judge.study.estimator.decision_function_shape == "ovr":
            return tally(scores, judge.paired_classes, True)
        return (scores.T if len(scores) > 1 else scores[0]).copy()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if self._judge.classifies else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __getattr__(self, name: str) -> Any:
        unfitted = self._judge.study.estimator
        if name in unfitted.get_params():
            return self._point.get(name, getattr(unfitted, name))
        if not callable(getattr(type(unfitted), name, None)):
            return getattr(self._real, name)
        method: Callable[..., Any] = getattr(unfitted, name)  # scorers look for methods that they never call
        return wraps(method)(lambda *given, **named: getattr(self._real, name)(*given, **named))
