"""Apply the fitted preprocessing to rows."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, issparse

from widemargin.preprocessing.cells import Cells, are_filled, as_cells, distinct, places_among
from widemargin.preprocessing.columns import (
    CategoryColumn,
    Column,
    NumberColumn,
    Preprocessing,
    TextColumn,
    feature_count,
)
from widemargin.preprocessing.sparse import select_features
from widemargin.preprocessing.table import Table

# Hears a column, and its numbers or else its cells that are none of its levels.
Observer = Callable[[Column, Cells], None]

# Spelt out, since saved vocabularies depend on them.
TF_IDF = {"lowercase": True, "token_pattern": r"(?u)\b\w\w+\b", "sublinear_tf": True, "norm": "l2"}


def encode(preprocessing: Preprocessing, rows: Any, observe: Observer = lambda column, cells: None) -> Any:
    """The feature matrix of a `Table`, a data frame, a mapping or a matrix. With text, it is sparse."""
    table = rows if isinstance(rows, Table) else _as_table(preprocessing, rows)
    if table.matrix is not None:
        return _encode_matrix(preprocessing, table.matrix)
    columns, missing = preprocessing.columns, preprocessing.holes
    names = table.require([column.name for column in columns], preprocessing.file_columns)
    blocks: list[Any] = []  # features × rows
    for name, column in zip(names, columns, strict=True):
        if isinstance(column, NumberColumn):
            observe(column, values := table.numbers(name, missing))
            absent = np.isnan(values)
            values[absent] = column.fill
            blocks += [(values - column.centre) / column.scale, *[absent] * column.marks_holes]
        elif isinstance(column, CategoryColumn):
            texts, places = places_among(column.levels, table.columns[name], missing)
            unseen = (places >= feature_count(column)) & are_filled(texts, places)
            observe(column, table.columns[name].take(np.flatnonzero(unseen)))
            blocks.append(np.arange(feature_count(column))[:, None] == places)
        else:
            texts, places = distinct(table.columns[name], missing)
            blocks.append(_vectorizer(column).transform(texts)[places].T)
    if any(map(issparse, blocks)):
        parts = [csr_array(block.T if block.ndim == 2 else block[:, None], dtype=float) for block in blocks]
        return hstack(parts, format="csr")
    return np.ascontiguousarray(np.vstack(blocks, dtype=np.float64).T)


@lru_cache(maxsize=16)
def _vectorizer(column: TextColumn) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(vocabulary=column.words, **TF_IDF)
    vectorizer.idf_ = np.array(column.idf)
    return vectorizer


def _encode_matrix(preprocessing: Preprocessing, matrix: Any) -> Any:
    if not preprocessing.indexed:
        raise ValueError(
            "the model was trained on named columns, so it can't read LIBSVM text or a sparse matrix"
        )
    features = select_features(matrix, np.array([int(column.name) for column in preprocessing.columns]))
    scales = np.array([column.scale for column in preprocessing.columns if isinstance(column, NumberColumn)])
    features.data = features.data / scales[features.indices]
    return features


def _as_table(preprocessing: Preprocessing, rows: Any) -> Table:
    if issparse(rows) or not hasattr(rows, "keys"):
        return _unnamed_table(preprocessing, rows if issparse(rows) else np.asarray(rows))
    names = list(rows.keys())
    columns = {str(name): np.atleast_1d(np.asarray(rows[name])) for name in names}
    shapes = {cells.shape for cells in columns.values()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
        raise ValueError("give columns of one length, each under a name of its own")
    table = Table({name: as_cells(cells) for name, cells in columns.items()}, np.arange(shape[0]), "row")
    if names == list(range(len(names))) and not table.find(preprocessing.columns[0].name):
        return _unnamed_table(
            preprocessing, np.column_stack([cells.astype(object) for cells in columns.values()])
        )
    return table


def _unnamed_table(preprocessing: Preprocessing, rows: Any) -> Table:
    if rows.ndim != 2:
        raise ValueError("give a data frame, a mapping of columns, or a matrix with a row for each case")
    count, width = rows.shape
    if preprocessing.indexed or issparse(rows):
        matrix = csr_array(rows, dtype=np.float64)
        if preprocessing.indexed:
            first, last = (int(preprocessing.columns[end].name) for end in (0, -1))
            if first > 0 and width == last:  # as scikit-learn reads LIBSVM text: feature 1 is in column 0
                matrix = csr_array((matrix.data, matrix.indices + 1, matrix.indptr), shape=(count, width + 1))
            elif width != last + 1:
                raise ValueError(f"the matrix has {width} columns, but the model's features run up to {last}")
        return Table({}, np.arange(count), "row", matrix=matrix)
    names = preprocessing.names_by_position(width)
    if names is None:
        raise ValueError(f"the matrix has {width} columns, but the model uses {len(preprocessing.columns)}")
    return Table(dict(zip(names, map(as_cells, rows.T), strict=True)), np.arange(count), "row")
