"""What is being drawn: the machine inside a pipeline or a search, and its scores."""

import copy
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import widemargin
from widemargin.kernels.layout import to_dense
from widemargin.plot.style import literal


@dataclass(frozen=True)
class Subject:
    machine: Any
    transformers: tuple[Any, ...]

    @classmethod
    def of(cls, model: Any, *, fitted: bool = True) -> "Subject":
        transformers: list[Any] = []
        while hasattr(model, "best_estimator_") or isinstance(model, Pipeline):
            if isinstance(model, Pipeline):
                transformers += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
                model = model[-1]
            else:
                model = model.best_estimator_
        if fitted:
            check_is_fitted(model)
        return cls(model, tuple(transformers))

    @property
    def classifies(self) -> bool:
        return bool(is_classifier(self.machine))

    @property
    def regresses(self) -> bool:
        return bool(is_regressor(self.machine))

    @property
    def epsilon(self) -> float:
        if hasattr(self.machine, "epsilon_"):
            return float(self.machine.epsilon_)
        return float(self.machine.epsilon)

    def features(self, X: Any) -> Any:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def predict(self, X: Any) -> NDArray[Any]:
        return self.machine.predict(self.features(X))

    def scores(self, X: Any) -> NDArray[Any]:
        """f(x), with a column for each machine if there are several."""
        if self.regresses:
            return self.predict(X)
        machine = copy.copy(self.machine)
        if self.classifies:
            machine.decision_function_shape, machine.break_ties = "ovo", False
        return machine.decision_function(self.features(X))

    def class_numbers(self, y: Any) -> NDArray[np.int64]:
        """Each label's place in `classes_`."""
        places = {label: place for place, label in enumerate(self.machine.classes_)}
        try:
            return np.array([places[label] for label in self.targets(y)], np.int64)
        except KeyError as error:
            raise ValueError(f"y holds the label {error.args[0]}, which the model wasn't fitted on") from None

    def targets(self, y: Any) -> NDArray[Any]:
        if y is None:
            raise ValueError(f"a picture of {type(self.machine).__name__} needs y as well as X")
        return np.asarray(y).ravel()

    def functional_margins(self, X: Any, y: Any) -> NDArray[Any]:
        """y f(x). With many classes, the smallest over the machines that the row trains."""
        own, scores = self.class_numbers(y)[:, None], self.scores(X)
        count = len(self.machine.classes_)
        if count == 2:
            return np.where(own[:, 0] == 1, scores, -scores)
        if getattr(self.machine, "multi_class", "ovo") == "ovr":
            return np.where(own == np.arange(count), scores, -scores).min(axis=1)
        first, second = np.array(list(combinations(range(count), 2))).T
        return np.where(own == first, scores, np.where(own == second, -scores, np.inf)).min(axis=1)

    def roles(self, X: Any, y: Any, sample_weight: Any) -> NDArray[Any]:
        """The role of each training row."""
        return np.asarray(widemargin.audit(self.machine, self.features(X), y, sample_weight).role, str)


def coordinates(X: Any) -> NDArray[np.float64]:
    points = np.asarray(to_dense(X), np.float64)
    if points.ndim != 2:
        raise ValueError(
            f"X must have a row for each sample and a column for each feature, not {points.shape}"
        )
    return points


def like(X: Any, points: NDArray[Any]) -> Any:
    """New rows in the form of X, so that a model fitted on a data frame finds its columns."""
    return type(X)(dict(zip(X.columns, points.T, strict=True))) if hasattr(X, "columns") else points


def feature_labels(X: Any) -> list[str]:
    return [literal(name) for name in getattr(X, "columns", ("feature 1", "feature 2"))]
