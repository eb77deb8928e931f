"""Apply the fitted preprocessing to rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from widemargin.preprocessing.cells import as_texts, places_among
from widemargin.preprocessing.columns import NumberColumn, Preprocessing
from widemargin.preprocessing.sparse import select_features
from widemargin.preprocessing.table import Table

# Hears a column's name and its cells that are none of its levels.
OnUnseen = Callable[[str, list[str]], None]


def encode(preprocessing: Preprocessing, rows: Any, on_unseen: OnUnseen | None = None) -> Any:
    """The feature matrix of a `Table`, a data frame, a mapping of columns, or a matrix."""
    table = rows if isinstance(rows, Table) else _as_table(preprocessing, rows)
    if table.matrix is not None:
        return _encode_matrix(preprocessing, table.matrix)
    names = table.require([column.name for column in preprocessing.columns])
    features = np.zeros((len(table), len(preprocessing.feature_names)))
    start = 0
    for name, column in zip(names, preprocessing.columns, strict=True):
        if isinstance(column, NumberColumn):
            values = table.numbers(name, preprocessing.holes)
            holes = np.isnan(values)
            features[:, start] = (np.where(holes, column.fill, values) - column.centre) / column.scale
            if column.marks_holes:
                features[:, start + 1] = holes
        else:
            texts = as_texts(table.columns[name], preprocessing.holes)
            places = places_among(column.levels, texts)
            features[places >= 0, start + places[places >= 0]] = 1
            if on_unseen and (unseen := texts[(places < 0) & (texts != "")].tolist()):
                on_unseen(name, unseen)
        start += len(column.feature_names)
    return features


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
    table = Table(columns, np.arange(shape[0]), "row")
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
    return Table(dict(zip(names, rows.T, strict=True)), np.arange(count), "row")
