"""A fitted estimator together with the preprocessing that feeds it."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from widemargin.preprocessing.columns import Preprocessing


@dataclass(frozen=True)
class TableModel:
    """What `widemargin train` saves. Its methods take a data frame or a mapping of columns, matched by name.

    `estimator` is a fitted SVC, SVR, NuSVC, NuSVR or OneClassSVM. A classifier's `classes_` are the user's
    labels: integers or booleans if they all are, and otherwise text.
    """

    preprocessing: Preprocessing
    estimator: Any

    @property
    def classes_(self) -> NDArray[Any]:
        return self.estimator.classes_

    @property
    def certificate_(self) -> Any:
        return self.estimator.certificate_

    def transform(self, rows: Any) -> Any:
        """The features that the estimator sees."""
        from widemargin.preprocessing.encoding import encode  # loading a bare estimator needs no Arrow

        return encode(self.preprocessing, rows)

    def predict(self, rows: Any) -> NDArray[Any]:
        """A label, or a value in the target's own units, for each row."""
        predicted = self.estimator.predict(self.transform(rows))
        target = self.preprocessing.target
        return predicted if target is None or target.labels else target.in_own_units(predicted)

    def decision_function(self, rows: Any) -> NDArray[Any]:
        return self.estimator.decision_function(self.transform(rows))

    def predict_proba(self, rows: Any) -> NDArray[Any]:
        return self.estimator.predict_proba(self.transform(rows))
