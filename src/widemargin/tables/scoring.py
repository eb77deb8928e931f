"""A model's answers for rows whose truth is known, and their scores beside a trivial baseline's."""

import re
import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier, is_regressor

from widemargin.preprocessing.model import TableModel
from widemargin.tables.targets import RARE_SHARE, Task

NEEDS_PROBABILITIES = re.compile("log_loss|brier|_ov[or]")
POOR_RECALL = 0.6  # at or near which a class is missed about as often as it is found
_OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")


@dataclass(frozen=True)
class Answers:
    """A class is its place among `labels`. Scores and probabilities have a column for each that is learnt."""

    task: Task
    labels: tuple[str, ...]
    truth: Any  # None for a one-class model without labels
    predicted: Any
    scores: Any = None
    probabilities: Any = None
    positive: int = 1  # of two classes


@dataclass(frozen=True)
class Assessment:
    answers: Answers
    scores: dict[str, Any]
    importances: dict[str, float]  # the loss of score with each column shuffled


def task_of(estimator: Any) -> Task:
    if is_classifier(estimator):
        return Task.CLASSIFICATION
    return Task.REGRESSION if is_regressor(estimator) else Task.NOVELTY


def class_scores(estimator: Any, X: Any) -> Any:
    """Rows × classes. A one-class model's classes are inlier and outlier."""
    if getattr(estimator, "decision_function_shape", "ovr") != "ovr":  # a model from Python may score pairs
        estimator = copy(estimator).set_params(decision_function_shape="ovr")
    scores = np.asarray(estimator.decision_function(X))
    if scores.ndim == 2:
        return scores
    return np.column_stack([-scores, scores] if is_classifier(estimator) else [scores, -scores])


def class_places(estimator: Any, X: Any) -> Any:
    predicted = np.asarray(estimator.predict(X))
    if not is_classifier(estimator):
        return (predicted < 0).astype(np.intp)
    order = np.argsort(estimator.classes_)
    return order[np.searchsorted(estimator.classes_, predicted, sorter=order)]


def answer(model: TableModel, X: Any, truth: Any, labels: tuple[str, ...]) -> Answers:
    """`labels` include the model's own, which lack any class that its training rows did."""
    estimator, target, task = model.estimator, model.preprocessing.target, task_of(model.estimator)
    if target and task is Task.REGRESSION:
        return Answers(task, (), truth, target.in_own_units(np.asarray(estimator.predict(X))))
    if target is None:
        return Answers(
            task, ("inlier", "outlier"), truth, class_places(estimator, X), class_scores(estimator, X)
        )
    own = np.array([labels.index(label) for label in target.labels])

    def widened(values: Any, least: float) -> Any:
        wide = np.full((len(values), len(labels)), least)
        wide[:, own] = values
        return wide

    scores, probabilities = class_scores(estimator, X), None
    if estimator.probability:
        probabilities = widened(np.asarray(estimator.predict_proba(X)), 0.0)
    positive = labels.index(target.positive) if target.positive else 1
    predicted = own[class_places(estimator, X)]
    return Answers(task, labels, truth, predicted, widened(scores, scores.min()), probabilities, positive)


def taken(answers: Answers, rows: Any) -> Answers:
    return replace(answers, **{name: values[rows] for name, values in _arrays(answers).items()})


def _arrays(answers: Answers) -> dict[str, Any]:
    return {name: value for name, value in vars(answers).items() if isinstance(value, np.ndarray)}


def pooled(parts: Sequence[Answers]) -> Answers:
    joined: Any = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _arrays(parts[0])
    }
    return replace(parts[-1], **joined)


def scorer_named(name: str, positive: Any) -> Any:
    """scikit-learn's scorer. Those that score one class get the `positive` one, which needn't be 1."""
    if name not in _OF_ONE_CLASS or positive is None:
        return metrics.get_scorer(name)
    response = ("decision_function", "predict_proba") if name == "average_precision" else "predict"
    return metrics.make_scorer(
        getattr(metrics, f"{name}_score"), response_method=response, pos_label=positive
    )


def score(answers: Answers, scoring: str = "") -> dict[str, Any]:
    """The baseline always answers with the commonest class, or the mean, of these same rows."""
    truth, predicted = answers.truth, answers.predicted
    scores: dict[str, Any] = {"rows": len(predicted)}
    if answers.task is Task.NOVELTY:
        scores["outlier_share"] = float(predicted.mean())
    with warnings.catch_warnings(action="ignore"):  # about a class that is never predicted, or never true
        if answers.task is Task.REGRESSION:
            scores |= _errors(truth, predicted) | {
                "baseline": _errors(truth, np.full(len(truth), truth.mean()))
            }
        elif truth is not None:
            scores |= _class_metrics(answers)
        if scoring:
            scores |= {"tuned_for": scoring, scoring: _named_score(answers, scoring)}
    return scores


def _errors(truth: Any, predicted: Any) -> dict[str, float | None]:
    return {
        "r2": float(metrics.r2_score(truth, predicted)) if np.ptp(truth) else None,
        "rmse": float(metrics.root_mean_squared_error(truth, predicted)),
        "mae": float(metrics.mean_absolute_error(truth, predicted)),
    }


def _class_metrics(answers: Answers) -> dict[str, Any]:
    truth, predicted, labels = answers.truth, answers.predicted, answers.labels
    table = metrics.precision_recall_fscore_support(
        truth, predicted, labels=range(len(labels)), zero_division=np.nan
    )
    classes = {}
    for place, (precision, recall, f1, rows) in enumerate(zip(*table, strict=True)):
        area = average = np.nan
        precision = np.nan_to_num(precision) if rows else precision  # 0 for a class that is never found
        if 0 < rows < len(truth) and place < answers.scores.shape[1]:
            ranking = truth == place, answers.scores[:, place]
            area, average = metrics.roc_auc_score(*ranking), metrics.average_precision_score(*ranking)
        figures = {
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "roc_auc": area,
            "average_precision": average,
        }
        classes[labels[place]] = {"rows": int(rows)} | {name: _figure(each) for name, each in figures.items()}
    counts = table[3][table[3] > 0]
    scores: dict[str, Any] = {}
    if answers.task is Task.CLASSIFICATION:
        scores["accuracy"] = float(metrics.accuracy_score(truth, predicted))
        scores["balanced_accuracy"] = float(np.nanmean(table[1]))
        scores["baseline"] = {
            "accuracy": float(counts.max() / len(truth)),
            "balanced_accuracy": 1 / len(counts),
        }
    if answers.scores.shape[1] == 2:
        scores["positive_class"] = positive = labels[answers.positive]
        scores |= {
            name: classes[positive][name] for name in ("precision", "recall", "roc_auc", "average_precision")
        }
    else:
        for name in "roc_auc", "average_precision":
            scores[name] = _figure(np.nanmean(np.array([each[name] for each in classes.values()], float)))
    return scores | {"per_class": classes}


def _figure(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _named_score(answers: Answers, name: str) -> float | None:
    """None where these rows, or a model without probabilities, don't define it."""
    if NEEDS_PROBABILITIES.search(name) and answers.probabilities is None:
        return None
    scorer = scorer_named(name, answers.positive if len(answers.labels) == 2 else None)
    try:
        return _figure(scorer(_Replay(answers), answers.predicted, answers.truth))
    except ValueError:
        return None


class _Replay(ClassifierMixin, BaseEstimator):
    """Gives a scorer the answers that were already computed."""

    def __init__(self, answers: Answers) -> None:
        self.answers, self.classes_ = answers, np.arange(len(answers.labels))

    def __sklearn_tags__(self) -> Any:
        return replace(
            super().__sklearn_tags__(), estimator_type="classifier" if self.answers.labels else "regressor"
        )

    def predict(self, X: Any) -> Any:
        return self.answers.predicted

    def predict_proba(self, X: Any) -> Any:
        return self.answers.probabilities

    def decision_function(self, X: Any) -> Any:
        return self.answers.scores[:, 1] if len(self.classes_) == 2 else self.answers.scores


def poorly_found(scores: dict[str, Any]) -> list[str]:
    """The rare classes whose recall is poor, which accuracy hides."""
    classes = {label: each for label, each in scores.get("per_class", {}).items() if each["rows"]}
    return [
        label
        for label, each in classes.items()
        if each["rows"] < RARE_SHARE * scores["rows"] / len(classes) and each["recall"] < POOR_RECALL
    ]
