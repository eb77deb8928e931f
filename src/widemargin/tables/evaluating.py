"""A saved model's scores on a file of labelled rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.preprocessing.cells import are_filled, places_among
from widemargin.preprocessing.model import TableModel
from widemargin.preprocessing.spelling import counted, listing
from widemargin.preprocessing.table import Table
from widemargin.tables.dataset import without_totals
from widemargin.tables.explaining import MOST_ROWS, importances
from widemargin.tables.heading import Tell
from widemargin.tables.predicting import Threshold, encoded
from widemargin.tables.reading import joined
from widemargin.tables.scoring import Assessment, answer, pooled, score, taken
from widemargin.tables.targets import read_outliers


def evaluate(
    model: TableModel,
    batches: Iterable[Table],
    tell: Tell,
    target_name: str | None = None,
    outlier: str | None = None,
    threshold: Threshold | None = None,
) -> Assessment:
    """Only the rows that have a target count. A one-class model has one if `target_name` is given."""
    target, missing = model.preprocessing.target, model.preprocessing.holes
    parts, truths, sample = [], [], _Sample()
    for table, X in encoded(model, _before_totals(batches, tell), tell):
        if name := _target_column(model, table, target_name):
            truths.append(replace(table, columns={name: table.columns[name]}, matrix=None))
        parts.append(answer(model, X, None, target.labels if target else ()))
        sample.add(X)
    if not parts:
        raise ValueError("the file has no rows of data")
    answers = pooled(parts)
    if threshold:
        values = answers.scores if answers.probabilities is None else answers.probabilities
        answers = replace(answers, predicted=threshold.decide(values))
    if name is None:
        return Assessment(answers, score(answers), {})

    table = joined(truths)
    truth: Any
    if target is None:
        known = (truth := read_outliers(table, name, outlier, missing, tell)) >= 0
    elif target.labels:
        texts, truth = places_among(target.labels, table.columns[name], missing)
        known, labels = are_filled(texts, truth), tuple(filter(None, texts))
        truth -= truth > texts.index("") if "" in texts else 0
        answers = replace(answers, labels=labels)
        if strange := sorted(labels[len(target.labels) :]):
            tell(f"The model doesn't know the classes {listing(strange)}, so their rows count as mistakes.")
    else:
        known = ~np.isnan(truth := table.numbers(name, missing))
    if not known.any():
        raise ValueError("no row has a value for the target")
    if not known.all():
        tell(f"Left out {counted(int((~known).sum()), 'row')} whose target is missing.")
    answers, usable = replace(answers, truth=truth), np.flatnonzero(known[sample.rows])
    losses = importances(model, sample.X[usable], taken(answers, sample.rows[usable])) if len(usable) else {}
    answers = taken(answers, known)
    return Assessment(answers, score(answers, target.scoring if target else ""), losses)


def _target_column(model: TableModel, table: Table, asked: str | None) -> str | None:
    target = model.preprocessing.target
    if asked is not None:
        return table.choose([asked])[0]
    if target is None:
        return None
    if table.matrix is not None:
        return next(iter(table.columns))
    used = table.require([column.name for column in model.preprocessing.columns])
    if name := table.find(target.name, {*used, *model.preprocessing.file_columns}):
        return name
    raise ValueError(f"the file lacks the target {target.name!r}; name its column with --target")


def _before_totals(batches: Iterable[Table], tell: Tell) -> Iterator[Table]:
    for table, following in pairwise(chain(batches, [None])):
        if table and (table := table if following else without_totals(table, tell)):
            yield table


class _Sample:
    """The features of a random sample of the rows so far, so that memory needn't hold them all."""

    def __init__(self) -> None:
        self.X: Any = None
        self.rows, self._keys, self._count = np.empty(0, np.intp), np.empty(0), 0

    def add(self, X: Any) -> None:
        rows = np.append(self.rows, self._count + np.arange(X.shape[0]))
        keys = np.append(self._keys, np.random.default_rng(self._count).random(X.shape[0]))
        self._count += X.shape[0]
        if self.X is not None:
            X = sparse.vstack([self.X, X], format="csr") if sparse.issparse(X) else np.vstack([self.X, X])
        kept = np.sort(keys.argsort()[: 2 * MOST_ROWS])
        self.X, self.rows, self._keys = X[kept], rows[kept], keys[kept]
