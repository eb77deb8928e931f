"""Folds for calibration that depend on the rows' values and weights, but not on their order."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import is_dense, row_sums
from widemargin.machines.sample import Sample
from widemargin.solvers.problem import Floats, Indices
from widemargin.solvers.solver import Solver

FOLDS = 5
_MOST_AVERAGED = 2000  # rows of a supplied kernel that are told apart by their mean value


class Dealt(NamedTuple):
    trained: Floats  # folds × members: the share of the member's weight that the fold trains on
    scored: Floats  # the same for the share that it scores
    is_first: NDArray[np.bool_]  # false for a member that equals another, since not all kernels merge them


def row_keys(solver: Solver, sample: Sample, seed: int = 0) -> Floats:
    """A number for each member to sort by. Equal rows get the same, and others almost surely don't."""
    X, rows = solver.X, sample.rows
    if not solver.kernel.is_supplied:
        return projections(X, seed)[rows]
    if len(rows) > _MOST_AVERAGED:
        return _scattered(rows, seed)
    return solver.gram.exact.product(rows, rows, sample.weights)


@singledispatch
def projections(X: Any, seed: int = 0) -> Floats:
    """Each row's place along an arbitrary line."""
    if is_dense(X):
        return np.einsum("ij,j->i", X, _scattered(np.arange(X.shape[1]), seed))
    is_wide = X.shape[1] > X.nnz
    along = _scattered(X.indices, seed) if is_wide else _scattered(np.arange(X.shape[1]), seed)[X.indices]
    return row_sums(X.indptr, X.data * along)


def _scattered(places: Indices, seed: int) -> Floats:
    """Numbers with no simple relations. Seeding a generator would take as long as a small fit."""
    return np.sin((places + 1.0) ** 1.5 * (1 + seed / 1024 % 4099))


def deal(sample: Sample, keys: Floats) -> Dealt:
    """Deal each class out to the folds, in the order of its keys.

    Equal rows stay together, or a copy would give the answer away. But a row with a copy for every fold
    is common enough to come again, and is shared among them.
    """
    order = np.lexsort((keys, sample.targets))
    classes, keys = sample.targets[order], keys[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (classes[1:] != classes[:-1]) | (keys[1:] != keys[:-1])
    groups = np.empty(len(order), np.int64)
    groups[order] = is_new.cumsum() - 1
    classes, weights = classes[is_new], np.bincount(groups, sample.weights)
    sizes = np.bincount(classes)
    firsts = sizes.cumsum() - sizes
    scored = (np.arange(len(classes)) - firsts[classes]) % FOLDS == np.arange(FOLDS)[:, None]
    shares = scored * 1.0
    if FOLDS <= weights.max() < 2**53:
        # Only whole numbers count copies, and a factor common to a class is a class weight.
        copies = np.where(weights % 1 == 0, weights, 0).astype(np.int64)
        units = np.where(sizes < FOLDS, 1, np.gcd.reduceat(copies, firsts))
        are_counts = np.minimum.reduceat(copies, firsts) > 0
        shares[:, are_counts[classes] & (copies >= FOLDS * units[classes])] = 1 / FOLDS
    # The only row of a class has to stay in training.
    trained = (
        1 - shares if sizes.min() > 1 else np.where((shares == 1) & (sizes[classes] == 1), 1.0, 1 - shares)
    )
    is_first = np.empty(len(order), bool)
    is_first[order] = is_new
    return Dealt(trained.take(groups, axis=1), shares.take(groups, axis=1), is_first)
