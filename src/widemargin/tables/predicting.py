"""A saved model's answers for a file, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

import widemargin
from widemargin.preprocessing.cells import TEXT, Cells, Codes, distinct
from widemargin.preprocessing.columns import Column, NumberColumn, Preprocessing, Target
from widemargin.preprocessing.encoding import encode
from widemargin.preprocessing.model import TableModel
from widemargin.preprocessing.spelling import counted, find_levels, listing
from widemargin.preprocessing.table import Table
from widemargin.tables.heading import ReadOptions, Tell
from widemargin.tables.reading import read_batches
from widemargin.tables.scoring import class_places, class_scores, task_of
from widemargin.tables.targets import Task

FAR_SPANS = 5  # a value this many training ranges outside that range is hardly a tail of the same data


def load_table_model(path: Path, more_missing: Sequence[str] = (), device: str | None = None) -> TableModel:
    model = widemargin.load(path)
    if not isinstance(model, TableModel):
        model = _without_preprocessing(model)
    if device not in (None, "cpu"):
        if not hasattr(model.estimator, "device"):
            raise ValueError(
                f"--device means nothing to {type(model.estimator).__name__}, which runs on the CPU"
            )
        model.estimator.device = device
    missing = (*model.preprocessing.holes, *more_missing)
    return replace(model, preprocessing=replace(model.preprocessing, holes=missing))


def _without_preprocessing(model: Any) -> TableModel:
    """An estimator that was saved from Python takes its features as they are."""
    if not hasattr(model, "intercept_"):
        raise ValueError("the model is a scikit-learn pipeline; use it from Python")
    if model.kernel == "precomputed":
        raise ValueError("the model takes a precomputed kernel, not a table; use it from Python")
    named = hasattr(model, "feature_names_in_")
    names = tuple(map(str, model.feature_names_in_ if named else range(1, model.n_features_in_ + 1)))
    labels = tuple(str(label) for label in model.classes_.tolist()) if is_classifier(model) else ()
    target = Target("label", labels) if task_of(model) is not Task.NOVELTY else None
    columns = tuple(NumberColumn(name, fill=np.nan) for name in names)
    return TableModel(Preprocessing(columns, target, names, indexed=not named), model)


def batches_for(model: TableModel, path: Path, reading: dict[str, Any], tell: Tell) -> Iterator[Table]:
    known = model.preprocessing
    return read_batches(path, ReadOptions(**reading, missing=known.holes, model=known), tell)


class Threshold(NamedTuple):
    """A class is predicted exactly where its probability, or else its score, reaches `value`."""

    place: int
    value: float

    @classmethod
    def of(cls, label: str, value: float, model: TableModel, tell: Tell) -> "Threshold":
        """With no `label`, the class is the one for which `score` is positive."""
        target = model.preprocessing.target
        labels = target.labels if target else ("inlier", "outlier")
        if not labels:
            raise ValueError("--threshold is for classifiers and one-class models")
        place = find_levels(labels, [label])[0] if label or len(labels) > 2 else int(target is not None)
        if place < 0:
            raise ValueError(f"--threshold takes LABEL=VALUE with a label among {listing(labels)}")
        measure = "probability" if getattr(model.estimator, "probability", False) else "score"
        if measure == "probability" and not 0 <= value <= 1:
            raise ValueError("the model has probabilities, so --threshold takes one, between 0 and 1")
        tell(f"Predicting {labels[place]!r} where its {measure} is at least {value:g}.")
        return cls(place, value)

    def decide(self, values: Any) -> Codes:
        """From rows × classes. Where the class falls short, the best of the others is predicted."""
        others = np.where(np.arange(values.shape[1]) == self.place, -np.inf, values).argmax(axis=1)
        return np.where(values[:, self.place] >= self.value, self.place, others)


def predictions(
    model: TableModel,
    batches: Iterable[Table],
    tell: Tell,
    keep: Sequence[str] = (),
    scores: bool = False,
    probabilities: bool = False,
    threshold: Threshold | None = None,
) -> Iterator[dict[str, Cells]]:
    """For each batch: the columns to `keep` (or "all"), `prediction`, and what else is asked for."""
    estimator, target = model.estimator, model.preprocessing.target
    if probabilities and not getattr(estimator, "probability", False):
        raise ValueError("the model gives no probabilities; a classifier trained with --probability does")
    if scores and task_of(estimator) is Task.REGRESSION:
        raise ValueError(
            "--scores is for classifiers and one-class models; a regressor's score is its prediction"
        )
    labels = target.labels if target else ()
    for table, X in encoded(model, batches, tell):
        answers = {"prediction": _predict(model, X, threshold)}
        if scores:
            values = estimator.decision_function(X)
            answers |= {"score": values} if values.ndim == 1 else _by_class("score", labels, values)
        if probabilities:
            answers |= _by_class("probability", labels, estimator.predict_proba(X))
        everything = list(keep) == ["all"] and not table.find("all")
        kept = {name: table.columns[name] for name in (table.columns if everything else table.choose(keep))}
        if clashes := sorted(kept.keys() & answers.keys()):
            raise ValueError(f"can't keep {listing(clashes)}: the output has its own column of that name")
        yield kept | answers


def encoded(model: TableModel, batches: Iterable[Table], tell: Tell) -> Iterator[tuple[Table, Any]]:
    """Each batch with its features. At the end, `tell` hears of values unlike those of training."""
    unseen: Counter[Column] = Counter()
    outside: Counter[NumberColumn] = Counter()
    examples: dict[Column, Any] = {}
    rows = 0

    def observe(column: Column, cells: Cells) -> None:
        if isinstance(column, NumberColumn):
            outside[column] += int((strays := (cells < column.low) | (cells > column.high)).sum())
            if strays.any():
                strays = np.append(cells[strays], examples.get(column, []))
                examples[column] = strays[np.abs(strays - column.fill).argmax()]
        elif len(cells):
            unseen[column] += len(cells)
            examples.setdefault(column, listing(distinct(cells[:1])[0]))

    for table in batches:
        rows += len(table)
        yield table, encode(model.preprocessing, table, observe)
    for column, count in unseen.items():
        what = f"a category of {column.name!r} new to the model"
        tell(f"{counted(count, 'row')} had {what}, such as {examples[column]}.")
    for column, count in (+outside).items():
        low, high, farthest = column.low, column.high, examples[column]
        if count > rows / 2 or max(low - farthest, farthest - high) > FAR_SPANS * (high - low):
            tell(
                f"{counted(count, 'row')} had {column.name!r} outside its range in training, {low:,.6g} to "
                f"{high:,.6g}, such as {farthest:,.10g}. If it is in other units, the predictions are wrong."
            )


def _predict(model: TableModel, X: Any, threshold: Threshold | None) -> Cells:
    """Labels as the user spelt them, or values in the user's units."""
    estimator, target = model.estimator, model.preprocessing.target
    if target and not target.labels:
        return target.in_own_units(estimator.predict(X))
    if threshold is None:
        places = class_places(estimator, X)
    elif getattr(estimator, "probability", False):
        places = threshold.decide(estimator.predict_proba(X))
    else:
        places = threshold.decide(class_scores(estimator, X))
    if target is None:
        return 1 - 2 * places
    if model.classes_.dtype.kind == "i" and target.labels == tuple(map(str, model.classes_)):
        return model.classes_[places].astype(np.int64)  # so that Parquet holds numbers
    return pa.array(target.labels, TEXT).take(places)


def _by_class(prefix: str, labels: Sequence[str], values: Cells) -> dict[str, Cells]:
    pairs = (f"{first}_vs_{second}" for first, second in combinations(labels, 2))
    names = labels if values.shape[1] == len(labels) else pairs
    return {f"{prefix}_{name}": column for name, column in zip(names, values.T, strict=True)}
