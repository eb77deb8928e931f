"""Witnesses: directions β along which a hard-margin dual falls without end, so that no model exists.

A witness has Σβ = 0, Kβ = 0 and a positive gain targetᵀβ − ε‖β‖₁.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.layout import Matrix, is_dense, to_dense

_ZERO = 2e-12  # of Kβ, relative to the values summed: some thousand roundings
_MOST_OPERATIONS = 2e10  # of the least-squares solve, which can't be interrupted


class NotSeparableError(ValueError):
    """No hard margin, or no function within the hard tube, exists.

    Attributes
    ----------
    rows, weights : ndarray
        The witness. For a classifier the weights sum to 1 within each class, and the two weighted
        means of the rows coincide in feature space. For a regressor they are a signed β with
        Σβ = 0, Kβ = 0 and yᵀβ > ε‖β‖₁.
    """

    def __init__(self, message: str, rows: Indices, weights: Floats) -> None:
        super().__init__(message)
        self.rows = rows
        self.weights = weights

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.rows, self.weights)


class Unbounded(Exception):
    """The objective falls without end along `ray`, which has an entry for each of `rows`.

    Unless it `is_witness`, that only holds as far as float64 can tell.
    """

    def __init__(self, rows: Indices, ray: Floats, is_witness: bool = False) -> None:
        super().__init__("the dual problem is unbounded")
        self.rows, self.ray, self.is_witness = rows, ray, is_witness


def normalised(ray: Floats) -> Floats:
    """Its positive entries then sum to 1, and its negative ones to −1."""
    return ray / np.where(ray > 0, ray[ray > 0].sum(), -ray[ray < 0].sum())


def feature_columns(rows: Matrix) -> Matrix:
    """A column for each row, with each feature in its own units, so that a small one can still separate."""
    if is_dense(rows):
        return rows.T / np.maximum(np.abs(rows).max(axis=0), 1e-300)[:, None]
    rows = rows[:, np.unique(np.append(rows.indices, 0))]
    return rows.multiply(1 / np.maximum(to_dense(abs(rows).max(axis=0)).ravel(), 1e-300)).T.tocsr()


def find_witness(columns: Matrix, ray: Floats, gains: Floats) -> Floats | None:
    """A `normalised` witness with the signs of `ray`, or None. `gains` are for a unit of each |β|.

    `columns` are on a scale of 1, and a witness weighs them to nothing. Non-negative least squares finds
    one with at most two rows more than the columns' rank. Where that costs too much, only `ray` is tried.
    """
    from scipy.optimize import nnls

    signs, candidates = np.sign(ray), [np.abs(ray)]
    if min(columns.shape) * columns.shape[0] * columns.shape[1] < _MOST_OPERATIONS:
        system = np.vstack([to_dense(columns) * signs, signs, gains / (np.abs(gains).max() or 1.0)])
        with suppress(RuntimeError):  # rounding made it cycle
            wanted = np.eye(1, len(system), len(system) - 1)[0]
            candidates.insert(0, nnls(system, wanted, maxiter=30 * len(signs))[0])
    for sizes in candidates:
        beta = signs * np.where(sizes > 1e-14 * sizes.max(), sizes, 0.0)
        if beta.min() < 0 < beta.max():
            beta = normalised(beta)
            is_gainful = gains @ np.abs(beta) > 1e3 * _ZERO * (np.abs(gains) @ np.abs(beta))
            if is_gainful and np.abs(columns @ beta).max(initial=0) <= _ZERO:
                return beta
    return None
