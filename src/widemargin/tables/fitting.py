"""Fit the preprocessing to training rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import categories
from widemargin.preprocessing.columns import CategoryColumn, NumberColumn, Preprocessing, Target
from widemargin.preprocessing.sparse import select_features
from widemargin.tables.columns import FEW_VALUES, MOST_LEVELS
from widemargin.tables.dataset import Dataset

MOST_VALUES = 1_000_000_000  # in the feature matrix


def fit_preprocessing(data: Dataset, rows: NDArray[np.intp], scale: bool = True) -> Preprocessing:
    """Learn fills, scales and levels from these `rows` and no others."""
    target = _fit_target(data, rows, scale)
    if data.table.matrix is not None:
        indexed = _fit_indexed(data.table.matrix[rows], scale)
        names = (*data.file_columns, *(column.name for column in indexed))
        return Preprocessing(indexed, target, names, indexed=True, holes=data.holes)
    columns = tuple(
        _fit_numbers(name, cells[rows], scale)
        if cells.dtype.kind == "f"
        else _fit_categories(name, cells[rows])
        for name, cells in data.table.columns.items()
    )
    preprocessing = Preprocessing(columns, target, data.file_columns, holes=data.holes)
    if (width := len(preprocessing.feature_names)) * len(data.table) > MOST_VALUES:
        raise ValueError(
            f"{len(data.table):,} rows of {width:,} features are more than {MOST_VALUES:,} values; "
            "--drop the columns with the most categories, or train on fewer rows"
        )
    return preprocessing


def _fit_target(data: Dataset, rows: NDArray[np.intp], scale: bool) -> Target | None:
    if data.target is None:
        return None
    values = data.target.values[rows]
    if spellings := data.target.spellings:
        return Target(data.target.name, tuple(spellings[value] for value in np.unique(values).tolist()))
    if not scale:
        return Target(data.target.name)
    return Target(data.target.name, centre=float(values.mean()), scale=float(values.std()) or 1.0)


def _fit_numbers(name: str, values: NDArray[np.float64], scale: bool) -> NumberColumn:
    holes = np.isnan(values)
    if holes.all():
        return NumberColumn(name)
    fill = float(np.median(values[~holes]))
    values = np.where(holes, fill, values)
    low, high = float(values.min()), float(values.max())
    if not scale:
        centre, spread = 0.0, 1.0
    elif ((values == low) | (values == high)).all():
        centre, spread = low, high - low  # standardising would make a rare flag huge
    else:
        centre, spread = float(values.mean()), float(values.std())
    return NumberColumn(
        name, fill, centre, spread or 1.0, marks_holes=bool(holes.sum() >= max(2, len(holes) / 50))
    )


def _fit_categories(name: str, texts: NDArray[Any]) -> CategoryColumn:
    levels, codes = categories(texts)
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
