"""Fit the preprocessing to training rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer

from widemargin.preprocessing.cells import Cells, Codes, categories, distinct
from widemargin.preprocessing.columns import (
    CategoryColumn,
    Column,
    NumberColumn,
    Preprocessing,
    Target,
    TextColumn,
    feature_count,
)
from widemargin.preprocessing.encoding import TF_IDF, encode
from widemargin.preprocessing.sparse import select_features
from widemargin.tables.columns import FEW_VALUES, Kind
from widemargin.tables.dataset import Dataset
from widemargin.tables.identifiers import MOST_LEVELS
from widemargin.tables.targets import Outcomes

MOST_VALUES = 1_000_000_000  # in the feature matrix
MOST_WORDS = 100_000  # of a column; rarer ones add more to the file than to the score


def fit_preprocessing(data: Dataset, rows: Codes, scale: bool = True, scoring: str = "") -> Preprocessing:
    """Learn fills, scales, levels and words from these `rows` and no others."""
    target = fit_target(data.target, rows, scale, scoring) if data.target else None
    if data.table.matrix is not None:
        indexed = _fit_indexed(data.table.matrix[rows], scale)
        names = (*data.file_columns, *(column.name for column in indexed))
        return Preprocessing(indexed, target, names, indexed=True, holes=data.missing)
    columns: list[Column] = []
    for name, cells in data.table.columns.items():
        if (kind := data.decisions[name].kind) is Kind.NUMBERS:
            columns.append(_fit_numbers(name, cells[rows], scale))
        else:
            columns.append(
                (_fit_text if kind is Kind.TEXT else _fit_categories)(name, cells.take(rows), data.missing)
            )
    return Preprocessing(tuple(columns), target, data.file_columns, holes=data.missing)


def examples(data: Dataset, rows: Codes, preprocessing: Preprocessing) -> tuple[Any, Any]:
    """The X and y of these rows, as an estimator takes them."""
    width = sum(
        feature_count(column) for column in preprocessing.columns if not isinstance(column, TextColumn)
    )
    if width * len(rows) > MOST_VALUES and not preprocessing.indexed:
        raise ValueError(
            f"{len(rows):,} rows of {width:,} features are more than {MOST_VALUES:,} values; "
            "--drop the columns with the most categories, or give fewer --fit-rows"
        )
    return encode(preprocessing, data.table.take(rows)), targets(data.target, rows, preprocessing.target)


def targets(outcomes: Outcomes | None, rows: Codes, target: Target | None) -> Any:
    if outcomes is None or target is None:
        return None
    values = outcomes.values[rows]
    return outcomes.classes[values] if outcomes.labels else (values - target.centre) / target.scale


def fit_target(outcomes: Outcomes, rows: Codes, scale: bool, scoring: str) -> Target:
    values = outcomes.values[rows]
    if labels := outcomes.labels:
        present = tuple(labels[place] for place in np.flatnonzero(np.bincount(values)))
        return Target(outcomes.name, present, positive=labels[outcomes.positive], scoring=scoring)
    centre, spread = (float(values.mean()), float(values.std())) if scale else (0.0, 1.0)
    return Target(outcomes.name, centre=centre, scale=spread or 1.0, scoring=scoring)


def _fit_numbers(name: str, values: NDArray[np.float64], scale: bool) -> NumberColumn:
    absent = np.isnan(values)
    if absent.all():
        return NumberColumn(name)
    fill = float(np.median(values[~absent]))
    values = np.where(absent, fill, values)
    low, high = float(values.min()), float(values.max())
    if not scale:
        centre, spread = 0.0, 1.0
    elif ((values == low) | (values == high)).all():
        centre, spread = low, high - low  # standardising would make a rare flag huge
    else:
        centre, spread = float(values.mean()), float(values.std())
    marks_missing = bool(absent.sum() >= max(2, len(absent) / 50))
    return NumberColumn(name, fill, centre, spread or 1.0, marks_missing, low, high)


def _fit_text(name: str, cells: Cells, missing: tuple[str, ...]) -> TextColumn:
    texts, _ = distinct(cells, missing)
    try:
        vectorizer = TfidfVectorizer(max_features=MOST_WORDS, **TF_IDF).fit(texts)
    except ValueError:
        raise ValueError(f"the text in {name!r} has no word of two letters; give --drop {name!r}") from None
    return TextColumn(name, tuple(vectorizer.get_feature_names_out()), tuple(vectorizer.idf_.tolist()))


def _fit_categories(name: str, cells: Cells, missing: tuple[str, ...]) -> CategoryColumn:
    levels, codes = categories(cells, missing)
    counts = np.bincount(codes)
    kept = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    if len(levels) > FEW_VALUES and counts.max() > 1:
        kept = kept[counts[kept] > 1]  # one row can't teach what a level means
    return CategoryColumn(name, tuple(sorted(levels[place] for place in kept)))


def _fit_indexed(matrix: Any, scale: bool) -> tuple[NumberColumn, ...]:
    """Zeros must stay zeros, so features are only divided by their spread. Data within ±1 is left alone."""
    indices = np.unique(matrix.indices)
    if not len(indices):
        raise ValueError("no row has a feature")
    spreads = np.ones(len(indices))
    if scale and np.abs(matrix.data).max() > 1:
        used = select_features(matrix, indices)
        spreads = (used.max(axis=0) - used.min(axis=0)).toarray().ravel()
        full = np.bincount(used.indices, minlength=len(indices)) > matrix.shape[0] / 2
        if full.all():  # standard deviations stand up to outliers better, but would inflate rare features
            spreads = used.toarray().std(axis=0) * (spreads > 0)
    return tuple(
        NumberColumn(str(index), scale=spread or 1.0)
        for index, spread in zip(indices.tolist(), spreads.tolist(), strict=True)
    )
