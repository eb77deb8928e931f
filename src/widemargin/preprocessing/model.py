"""A fitted estimator together with the preprocessing that feeds it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from widemargin.preprocessing.columns import Preprocessing


def _estimator_has(method: str) -> Any:
    return available_if(lambda model: hasattr(model.estimator, method))


@dataclass(eq=False, repr=False)
class TableModel(BaseEstimator):
    """What `widemargin train` saves. Its methods take a data frame or a mapping of columns, matched by name.

    `estimator` is a fitted SVC, SVR, NuSVC, NuSVR or OneClassSVM. A classifier's `classes_` are the user's
    labels: integers or booleans if they all are, and otherwise text.
    """

    preprocessing: Preprocessing
    estimator: Any

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.estimator)
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self.estimator.__sklearn_is_fitted__())

    @property
    def classes_(self) -> NDArray[Any]:
        return self.estimator.classes_

    @property
    def certificate_(self) -> Any:
        return self.estimator.certificate_

    @property
    def compression_(self) -> Any:
        return self.estimator.compression_

    def transform(self, rows: Any) -> Any:
        """The features that the estimator sees."""
        from widemargin.preprocessing.encoding import encode  # loading a bare estimator needs no Arrow

        return encode(self.preprocessing, rows)

    def transform_targets(self, y: Any) -> Any:
        """The targets that the estimator sees: labels in its spelling, or scaled values."""
        from widemargin.preprocessing.cells import as_cells, places_among

        target = self.preprocessing.target
        if target is None or y is None:
            return None
        if not target.labels:
            return (np.asarray(y, np.float64) - target.centre) / target.scale
        if np.asarray(getattr(self, "classes_", y)).dtype.kind in "biuf":
            return y
        texts, places = places_among(target.labels, as_cells(y), self.preprocessing.holes)
        return np.array(texts)[places]

    def fit(self, rows: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the estimator again. The preprocessing stays as `widemargin train` found it."""
        self.estimator = clone(self.estimator).fit(
            self.transform(rows), self.transform_targets(y), sample_weight
        )
        return self

    def predict(self, rows: Any) -> NDArray[Any]:
        """A label, or a value in the target's own units, for each row."""
        predicted = self.estimator.predict(self.transform(rows))
        target = self.preprocessing.target
        return predicted if target is None or target.labels else target.in_own_units(predicted)

    @_estimator_has("decision_function")
    def decision_function(self, rows: Any) -> NDArray[Any]:
        return self.estimator.decision_function(self.transform(rows))

    @_estimator_has("predict_proba")
    def predict_proba(self, rows: Any) -> NDArray[Any]:
        return self.estimator.predict_proba(self.transform(rows))

    @_estimator_has("score")
    def score(self, rows: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or R²."""
        return float(self.estimator.score(self.transform(rows), self.transform_targets(y), sample_weight))
