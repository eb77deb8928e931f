"""Kernel values from their formulas, in NumPy and SciPy. They share nothing with the solvers' tiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import to_dense
from widemargin.kernels.tiles import take

_CANCELS = (
    100.0  # norms that are this many times a squared distance, and the kernel's width, cost it two digits
)
_DENSE_COLUMNS = 300  # of sparse vectors: their commonest, which are most of the work, go to BLAS
_DIFFERENCES_AT_ONCE = 1 << 20


def against(kernel: Kernel, X: Any, support: Indices) -> Callable[[Indices], Floats]:
    """A function from some rows of X to their values with the `support`, as rows × vectors."""
    if kernel.name == "precomputed":
        return lambda rows: X[np.ix_(rows, support)]
    vectors, function, gamma = take(X, support), kernel.function, kernel.gamma
    if function is not None:
        return lambda rows: np.asarray(to_dense(function(take(X, rows), vectors)), np.float64)
    if kernel.is_radial:
        distances = (_squared_distances if kernel.name == "rbf" else _absolute_distances)(vectors, gamma)
        return lambda rows: np.exp(
            values := np.multiply(values := distances(X[rows]), -gamma, out=values), out=values
        )
    products = _products_with(vectors)
    if kernel.name == "poly":
        return lambda rows: (gamma * products(X[rows]) + kernel.coef0) ** kernel.degree
    return lambda rows: np.tanh(gamma * products(X[rows]) + kernel.coef0)


def _products_with(vectors: Any) -> Callable[[Any], Floats]:
    if not sparse.issparse(vectors):
        return lambda rows: rows @ vectors.T
    columns, counts = np.unique(vectors.indices, return_counts=True)
    common, rare = np.split(columns[np.argsort(-counts)], [_DENSE_COLUMNS])
    head, tail = vectors[:, common].toarray().T, vectors[:, rare].T.tocsr()
    return lambda rows: (
        rows[:, common].toarray() @ head + ((rows[:, rare] @ tail).toarray() if len(rare) else 0.0)
    )


def _squared_distances(vectors: Any, gamma: float) -> Callable[[Any], Floats]:
    """From norms and products, and again from differences wherever those could cancel."""
    centre = None if sparse.issparse(vectors) or not len(vectors) else np.median(vectors, axis=0)
    shifted = vectors if centre is None else vectors - centre
    products, norms = _products_with(shifted * -2), (shifted * shifted).sum(axis=1)

    def distances(rows: Any) -> Floats:
        own = rows if centre is None else rows - centre
        own_norms, values = (own * own).sum(axis=1)[:, None], products(own)
        values += norms
        values += own_norms
        is_far = gamma * own_norms[:, 0] > _CANCELS
        far, near = np.nonzero(~(values[is_far] * _CANCELS > own_norms[is_far]))
        far = np.flatnonzero(is_far)[far]
        size = 1 + _DIFFERENCES_AT_ONCE * rows.shape[0] // max(1, rows.size)
        for begin in range(0, len(far), size):
            pairs = far[begin : begin + size], near[begin : begin + size]
            differences = rows[pairs[0]] - vectors[pairs[1]]
            values[pairs] = (differences * differences).sum(axis=1)
        return values

    return distances


def _absolute_distances(vectors: Any, gamma: float) -> Callable[[Any], Floats]:
    from sklearn.metrics.pairwise import manhattan_distances  # which takes differences, of sparse rows too

    def narrow(rows: Any) -> Any:
        if not sparse.issparse(rows):
            return rows
        return sparse.csr_array(
            (rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int32)), rows.shape
        )

    vectors = narrow(vectors)
    return lambda rows: manhattan_distances(narrow(rows), vectors)
