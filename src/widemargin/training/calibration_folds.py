"""Folds for calibration that depend on the rows' values and weights, but not on their order."""

from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Mask
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.summaries import erratic
from widemargin.solvers.solver import Solver
from widemargin.training.splitting import ranks_in_class

FOLDS = 5


class CalibrationFolds(NamedTuple):
    trained: Floats  # folds × unique rows: the share of the row's weight that the fold trains on
    scored: Floats  # the same for the share that it scores
    is_first: Mask  # false for a row that has the place of another, since not all kernels merge duplicates


def _places(solver: Solver, rows: UniqueRows, seed: int) -> Floats:
    """A number for each row to sort by. Duplicates get the same."""
    if not solver.kernel.is_supplied:
        return solver.backend.projections(seed)[rows.rows]
    # The row's mean kernel value. The erratic part tells rows apart even where K is the identity.
    return solver.gram.exact.product(rows.rows, rows.rows, rows.weights * (1 + 1e-9 * erratic(rows.rows, 0)))


def calibration_folds(solver: Solver, rows: UniqueRows, seed: int) -> CalibrationFolds:
    """Duplicates stay together, or a copy would give the answer away.

    But a row with a copy for every fold is common enough to come again, and is shared among them.
    """
    keys = _places(solver, rows, seed)
    order = np.lexsort((keys, rows.targets))
    classes, keys = rows.targets[order], keys[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (classes[1:] != classes[:-1]) | (keys[1:] != keys[:-1])
    groups = np.empty(len(order), np.int64)
    groups[order] = is_new.cumsum() - 1
    classes, weights = classes[is_new], np.bincount(groups, rows.weights)
    sizes = np.bincount(classes)
    firsts = sizes.cumsum() - sizes
    scored = ranks_in_class(classes)[0] % FOLDS == np.arange(FOLDS)[:, None]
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
    return CalibrationFolds(trained.take(groups, axis=1), shares.take(groups, axis=1), is_first)
