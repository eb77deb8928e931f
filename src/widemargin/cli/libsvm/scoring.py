"""A LIBSVM model's answers for rows of a data file."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from widemargin.dual.problem import Floats
from widemargin.formats.libsvm_conversion import as_matrix, from_libsvm
from widemargin.formats.libsvm_data import used_features, with_width
from widemargin.formats.libsvm_model import DENSITY_MARKS, LibsvmModel
from widemargin.kernels.layout import row_sums
from widemargin.model.model import Model
from widemargin.preprocessing.sparse import select_features

LAPLACE_LINES = (
    "Prob. model for test data: target value = predicted value + z,\n"
    "z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma="
)
_ROUGH = 2e-3  # an error in scores that lets most models use float32
_CHANCES_OF_MARKS = np.array([0.001, *np.arange(1, DENSITY_MARKS) / DENSITY_MARKS, 0.999])


class Predictor:
    def __init__(self, source: LibsvmModel) -> None:
        self.source, self.features = source, used_features(source.vectors)
        # One more column stands for all the features that the vectors lack.
        vectors = with_width(select_features(source.vectors, self.features), len(self.features) + 1)
        self.model, self.sigmoids = from_libsvm(source, as_matrix(vectors))
        if source.kernel_type == "precomputed":
            self.features, places = np.unique(self.model.support + 1, return_inverse=True)
            self.model = replace(self.model, support=places)

    def _matrix(self, rows: csr_array) -> Any:
        known = select_features(rows, self.features)
        if self.source.kernel_type == "precomputed":
            if rows.shape[1] <= self.features.max(initial=0):
                raise ValueError(f"the model needs precomputed kernel values up to index {self.features[-1]}")
            return known.toarray()
        if known.nnz == rows.nnz or self.source.kernel_type != "rbf":
            return as_matrix(with_width(known, len(self.features) + 1))
        squares = np.where(np.isin(rows.indices, self.features), 0.0, rows.data**2)
        lengths = np.sqrt(row_sums(rows.indptr, squares))  # they add to every distance
        return as_matrix(hstack([known, csr_array(lengths[:, None])], format="csr"))

    def scores(self, rows: csr_array) -> Floats:
        """Those of a model with a single machine."""
        return self.model.scores(self._matrix(rows))[:, 0]

    def predict(self, rows: csr_array) -> Floats:
        labels = self.source.labels
        if self.source.svm_type.endswith("svr"):
            return self.scores(rows)
        if labels is None:
            return np.where(self._is_positive(rows), 1.0, -1.0)
        if len(labels) == 1:
            return labels.repeat(rows.shape[0])
        return labels[
            self._is_positive(rows) * 1 if len(labels) == 2 else self.model.classify(self._matrix(rows))
        ]

    def _is_positive(self, rows: csr_array) -> Any:
        """A sign needs few digits, so only the rows near the boundary are scored in full."""
        X = self._matrix(rows)
        scores = self._rough_model.scores(X)[:, 0]
        if len(near := np.flatnonzero(~(np.abs(scores) > 20 * _ROUGH))):
            scores[near] = self.model.scores(X[near])[:, 0]
        return scores >= 0

    @cached_property
    def _rough_model(self) -> Model:
        return replace(self.model, allowance=_ROUGH)

    def predict_with_probabilities(self, rows: csr_array) -> tuple[Floats, Floats]:
        """A classifier predicts the likeliest class, which may not be that of the vote."""
        labels, marks = self.source.labels, self.source.density_marks
        if marks is not None:
            scores = self.scores(rows)
            normal = _CHANCES_OF_MARKS[marks.searchsorted(scores, side="right")]
            return np.where(scores >= 0, 1.0, -1.0), np.column_stack([normal, 1 - normal])
        assert labels is not None and self.sigmoids is not None
        chances = np.ones((rows.shape[0], 1))
        if len(labels) > 1:
            chances = self.model.probabilities(self._matrix(rows), self.sigmoids)
        return labels[chances.argmax(axis=1)], chances


def squared_errors(predicted: Floats, targets: Floats) -> tuple[float, float]:
    """The mean squared error, and the squared Pearson correlation."""
    x, y = predicted - predicted.mean(), targets - targets.mean()
    with np.errstate(all="ignore"):  # a constant has no correlation: NaN, as in LIBSVM
        return float(np.mean((predicted - targets) ** 2)), float((x @ y) / (x @ x) * (x @ y) / (y @ y))
