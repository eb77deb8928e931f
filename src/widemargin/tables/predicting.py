"""A saved model's answers for a file, a batch of rows at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor

import widemargin
from widemargin.preprocessing.cells import TEXT, as_texts, counted, listing, places_among
from widemargin.preprocessing.columns import NumberColumn, Preprocessing, Target
from widemargin.preprocessing.encoding import encode
from widemargin.preprocessing.model import TableModel
from widemargin.preprocessing.table import Table
from widemargin.tables.dataset import without_totals
from widemargin.tables.scoring import score
from widemargin.tables.targets import Task

Tell = Callable[[str], None]


def load_table_model(path: Path, more_holes: Sequence[str] = ()) -> TableModel:
    model = widemargin.load(path)
    if not isinstance(model, TableModel):
        model = _without_preprocessing(model)
    holes = (*model.preprocessing.holes, *more_holes)
    return replace(model, preprocessing=replace(model.preprocessing, holes=holes))


def _without_preprocessing(model: Any) -> TableModel:
    """An estimator that was saved from Python takes its features as they are."""
    if model.kernel == "precomputed":
        raise ValueError("the model takes a precomputed kernel, not a table; use it from Python")
    named = hasattr(model, "feature_names_in_")
    names = tuple(map(str, model.feature_names_in_ if named else range(1, model.n_features_in_ + 1)))
    labels = tuple(str(label) for label in model.classes_.tolist()) if is_classifier(model) else ()
    target = Target("label", labels) if task_of(model) is not Task.NOVELTY else None
    columns = tuple(NumberColumn(name, fill=np.nan) for name in names)
    return TableModel(Preprocessing(columns, target, names, indexed=not named), model)


def task_of(estimator: Any) -> Task:
    if is_classifier(estimator):
        return Task.CLASSIFICATION
    return Task.REGRESSION if is_regressor(estimator) else Task.NOVELTY


def predictions(
    model: TableModel,
    batches: Iterable[Table],
    tell: Tell,
    keep: Sequence[str] = (),
    scores: bool = False,
    probabilities: bool = False,
) -> Iterator[dict[str, NDArray[Any]]]:
    """For each batch: the columns to `keep` (or "all"), `prediction`, and what else is asked for."""
    estimator, task = model.estimator, task_of(model.estimator)
    if probabilities and not getattr(estimator, "probability", False):
        raise ValueError("the model gives no probabilities; a classifier trained with --probability does")
    if scores and task is Task.REGRESSION:
        raise ValueError(
            "--scores is for classifiers and one-class models; a regressor's score is its prediction"
        )
    labels = model.preprocessing.target.labels if model.preprocessing.target else ()
    whole_labels = labels and model.classes_.dtype.kind == "i" and labels == tuple(map(str, model.classes_))
    any_rows = False
    for table, X in _encoded(model, batches, tell):
        any_rows = True
        answers = {"prediction": _predict(model, X)}
        if whole_labels:  # so that Parquet holds numbers
            answers["prediction"] = answers["prediction"].astype(np.int64)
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
    if not any_rows:
        raise ValueError("the file has no rows of data")


def evaluate(
    model: TableModel, batches: Iterable[Table], target_name: str | None, tell: Tell
) -> dict[str, Any]:
    """The scores on the rows that have a target."""
    target, holes, task = model.preprocessing.target, model.preprocessing.holes, task_of(model.estimator)
    truths, guesses = [], []
    for table, X in _encoded(model, _before_totals(batches, tell), tell):
        guesses.append(_predict(model, X))
        if target is None:
            continue
        if target_name is None and table.matrix is not None:
            target_name = next(iter(table.columns))
        if target_name is None and not table.find(target.name):
            raise ValueError(f"the file lacks the target {target.name!r}; name its column with --target")
        name = table.choose([target_name or target.name])[0]
        if target.labels:
            texts = as_texts(table.columns[name], holes)
            places = places_among(target.labels, texts)
            texts[places >= 0] = np.array(target.labels, dtype=TEXT)[places[places >= 0]]
            truths.append(texts)
        else:
            truths.append(table.numbers(name, holes))
    if not guesses:
        raise ValueError("the file has no rows of data")
    if target is None:
        return score(task, None, np.concatenate(guesses))
    truth, predicted = np.concatenate(truths), np.concatenate(guesses)
    known = truth != "" if target.labels else ~np.isnan(truth)
    if not known.any():
        raise ValueError("no row has a value for the target")
    if not known.all():
        tell(f"Left out {counted(int((~known).sum()), 'row')} with a hole for a target.")
    if target.labels and (strange := sorted(set(truth[known].tolist()) - set(target.labels))):
        tell(f"The model doesn't know the classes {listing(strange)}, so their rows count as mistakes.")
    return score(task, truth[known], predicted[known])


def _before_totals(batches: Iterable[Table], tell: Tell) -> Iterator[Table]:
    for table, following in pairwise(chain(batches, [None])):
        if table and (table := table if following else without_totals(table, tell)):
            yield table


def _encoded(model: TableModel, batches: Iterable[Table], tell: Tell) -> Iterator[tuple[Table, Any]]:
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}

    def note(name: str, unseen: list[str]) -> None:
        counts[name] += len(unseen)
        examples.setdefault(name, unseen[0])

    for table in batches:
        yield table, encode(model.preprocessing, table, note)
    for name, count in counts.items():
        example = listing([examples[name]])
        tell(f"{counted(count, 'row')} had a category of {name!r} new to the model, such as {example}.")


def _predict(model: TableModel, X: Any) -> NDArray[Any]:
    """Labels as the user spelt them, or values in the user's units."""
    predicted, target = model.estimator.predict(X), model.preprocessing.target
    if target is None:
        return predicted
    if not target.labels:
        return target.in_own_units(predicted)
    classes = model.classes_
    order = np.argsort(classes)
    return np.array(target.labels, dtype=TEXT)[order[np.searchsorted(classes, predicted, sorter=order)]]


def _by_class(prefix: str, labels: Sequence[str], values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    pairs = (f"{first}_vs_{second}" for first, second in combinations(labels, 2))
    names = labels if values.shape[1] == len(labels) else pairs
    return {f"{prefix}_{name}": column for name, column in zip(names, values.T, strict=True)}
