"""Kernel values in float64, written apart from widemargin's so that they can judge it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

WIDEST_MADE_DENSE = 1000


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else rows


def against(columns: Any, parameters: dict[str, Any]) -> Callable[[Any], np.ndarray]:
    """A function from some rows to their kernel matrix with `columns`."""
    name, gamma = parameters["kernel"], parameters["gamma"]
    if columns.shape[1] <= WIDEST_MADE_DENSE:
        columns = _dense(columns)
    column_squares = np.asarray((columns.power(2) if sparse.issparse(columns) else columns**2).sum(axis=1))

    def matrix(rows: Any) -> np.ndarray:
        rows = _dense(rows)
        if name == "laplacian":
            return np.exp(-gamma * cdist(rows, columns, "cityblock"))
        if name == "poly":
            return (gamma * rows @ columns.T + parameters["coef0"]) ** parameters["degree"]
        values = (2 * gamma * rows) @ columns.T
        values -= gamma * column_squares.ravel()
        values -= gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
        return np.exp(values, out=values)

    return matrix
