"""Rate a fold's held-out scores with any scorer, without building a model for them."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.tiles import take
from widemargin.model.voting import tally, winners
from widemargin.tuning.grid import Point
from widemargin.tuning.search_settings import SearchSettings


class FoldScorer:
    """For one fold of a search."""

    def __init__(self, search: SearchSettings, train: Indices, test: Indices) -> None:
        self.search, self.train, self.test = search, train, test
        self.classifies = is_classifier(search.estimator)
        in_pairs = self.classifies and len(search.classes) > 2 and search.estimator.multi_class == "ovo"
        self.paired_classes = len(search.classes) if in_pairs else 0

    def score(self, point: Point, scores: Floats) -> float:
        """`scores` are machines × test rows. NaN if the fold's rows define no score."""
        search, truth = self.search, self.search.y[self.test]
        arguments = {
            name: take(value, self.test) if np.ndim(value) and len(value) == len(search.y) else value
            for name, value in search.score_arguments.items()
        }
        weights = np.asarray(arguments.get("sample_weight", np.ones(len(self.test))), np.float64)
        if not weights.any():
            return np.nan
        if search.scorer is not None:
            model, truth = _FoldModel(self, point, scores), take(search.shown_y, self.test)
            return float(search.scorer(model, self.test_rows, truth, **arguments))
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
        return self.search.classes[winners(scores, self.paired_classes, self.search.estimator.break_ties)]

    def rows(self, which: Indices) -> Any:
        search = self.search
        if search.estimator.kernel == "precomputed":
            return search.data.take(which)[:, self.train]
        return search.data.take(which) if search.shown is None else take(search.shown, which)

    @cached_property
    def test_rows(self) -> Any:
        return self.rows(self.test)

    @cached_property
    def trained_classes(self) -> Any:
        rows = self.search.rows
        owners = rows.owners[self.train]
        return self.search.classes[np.unique(rows.targets[owners[owners >= 0]])]


class _FoldModel:
    """Stands in for the estimator fitted to a fold.

    It answers for the held-out rows from their scores. For anything else that a scorer may want, such as
    probabilities, other rows or `n_support_`, it fits the real one.
    """

    def __init__(self, scorer: FoldScorer, point: Point, scores: Floats) -> None:
        self._scorer, self._point, self._held_out = scorer, point, scores

    def __sklearn_tags__(self) -> Any:
        return self._scorer.search.estimator.__sklearn_tags__()

    @cached_property
    def _real(self) -> Any:
        scorer, search = self._scorer, self._scorer.search
        model = clone(search.estimator).set_params(**self._point)
        return model.fit(
            scorer.rows(scorer.train), search.y[scorer.train], search.rows.row_weights[scorer.train]
        )

    @property
    def classes_(self) -> Any:
        return self._scorer.trained_classes if self._scorer.classifies else self._real.classes_

    def predict(self, X: Any) -> Any:
        return (
            self._scorer.predictions(self._held_out) if X is self._scorer.test_rows else self._real.predict(X)
        )

    def decision_function(self, X: Any) -> Floats:
        scorer, scores = self._scorer, self._held_out
        if X is not scorer.test_rows or len(self.classes_) < len(scorer.search.classes):
            return self._real.decision_function(X)
        if scorer.paired_classes and scorer.search.estimator.decision_function_shape == "ovr":
            return tally(scores, scorer.paired_classes, True)
        return (scores.T if len(scores) > 1 else scores[0]).copy()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = accuracy_score if self._scorer.classifies else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __getattr__(self, name: str) -> Any:
        unfitted = self._scorer.search.estimator
        if name in unfitted.get_params():
            return self._point.get(name, getattr(unfitted, name))
        if not callable(getattr(type(unfitted), name, None)):
            return getattr(self._real, name)
        method: Callable[..., Any] = getattr(unfitted, name)  # scorers look for methods that they never call
        return wraps(method)(lambda *given, **named: getattr(self._real, name)(*given, **named))
