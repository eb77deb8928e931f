"""Kernel values in float64, written apart from widemargin's so that they can judge it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

DENSE_FEATURES = 600


def against(columns: Any, parameters: dict[str, Any]) -> Callable[[Any], np.ndarray]:
    """A function from some rows to their kernel matrix with `columns`."""
    name, gamma = parameters["kernel"], parameters["gamma"]
    products, column_squares = _products_with(columns), _squares(columns)

    def matrix(rows: Any) -> np.ndarray:
        if name == "linear":
            return products(rows)
        if name == "poly":
            return (products(gamma * rows) + parameters["coef0"]) ** parameters["degree"]
        values = products(2 * gamma * rows)
        values -= gamma * column_squares
        values -= gamma * _squares(rows)[:, None]
        return np.exp(values, out=values)

    return matrix


def _squares(rows: Any) -> np.ndarray:
    return np.asarray((rows.power(2) if sparse.issparse(rows) else rows**2).sum(axis=1)).ravel()


def _products_with(columns: Any) -> Callable[[Any], np.ndarray]:
    if not sparse.issparse(columns):
        return lambda rows: rows @ columns.T
    # The commonest features make nearly all the work, so they go to BLAS.
    common, rare = np.split(np.argsort(-columns.getnnz(axis=0)), [DENSE_FEATURES])
    head, tail = columns[:, common].toarray().T, columns[:, rare].T.tocsr()
    return lambda rows: rows[:, common].toarray() @ head + (rows[:, rare] @ tail).toarray()
