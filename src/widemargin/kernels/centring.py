"""Shifting and scaling columns. Where Σβ = 0, a shift changes only the linear kernel's rounding."""

from typing import Any

import numpy as np

from widemargin.kernels.layout import Matrix, is_dense, medians, sample_of
from widemargin.kernels.sweep import Array

SAMPLED_ROWS = 64  # enough for a median within the bulk of a column
_SAMPLED_WIDE_ROWS = 15


def linear_centre(X: Matrix) -> Array:
    """A point near the rows, 0 in every column that is mostly 0. Subtracting it keeps rows sparse."""
    if is_dense(X) and SAMPLED_ROWS < len(X) <= X.shape[1] / 2:  # a copy would be much of such a fit's time
        sample = sample_of(X, _SAMPLED_WIDE_ROWS).astype(np.float64)
        centre = _offsets(sample)
        with np.errstate(over="ignore"):
            return centre * (np.square(centre).sum() > np.median(np.square(sample - centre).sum(axis=1)))
    if is_dense(X):
        return _offsets(X.astype(np.float64)) if 0 < len(X) <= SAMPLED_ROWS else medians(X)
    centre, sample = np.zeros(X.shape[1]), X[:: (X.shape[0] - 1) // SAMPLED_ROWS + 1] if X.shape[0] else X
    columns, counts = np.unique(sample.indices, return_counts=True)
    if len(crowded := columns[counts > sample.shape[0] / 2]):
        centre[crowded] = _offsets(sample[:, crowded].toarray())
    return centre


def _offsets(dense: Array) -> Array:
    """The medians of the columns that are far from 0 for their spread, other than indicators; else 0.

    Shifting no more spares a sparse matrix its copy, and gives a tiny fit the same result in any storage.
    """
    ordered, quarter = np.sort(dense, axis=0), len(dense) // 4
    middle = ordered[len(dense) // 2]
    is_far = np.abs(middle) > 4 * (ordered[-1 - quarter] - ordered[quarter])
    return np.where(is_far & (np.abs(middle) != 1), middle, 0.0)


def centred(X: Any, centre: Array | None) -> Any:
    if centre is None or not centre.any():
        return X
    if is_dense(X):
        return np.subtract(X, centre, order="C")
    columns, count = np.flatnonzero(centre), X.shape[0]
    parts = np.tile(centre[columns], count), np.tile(columns, count), np.arange(count + 1) * len(columns)
    return X - type(X)(parts, shape=X.shape)


def scaled(X: Matrix, factors: Array | None) -> Matrix:
    """Each column times its factor."""
    if factors is None:
        return X
    return (
        np.multiply(X, factors, order="C")
        if is_dense(X)
        else type(X)((X.data * factors[X.indices], X.indices, X.indptr), X.shape)
    )
