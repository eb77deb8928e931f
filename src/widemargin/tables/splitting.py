"""Folds and samples that keep each class's share, and never leave a class out of training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]


def _shuffled_classes(strata: NDArray[Any], seed: int) -> list[Rows]:
    """The rows of each class in a random order. How the classes are spelt has no effect."""
    _, firsts, codes = np.unique(strata, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(codes)), firsts[codes]))
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def folds(strata: NDArray[Any], count: int, seed: int) -> list[tuple[Rows, Rows]]:
    """The training and test rows of each fold. A class with one row is never tested."""
    dealt = np.array(
        [row for rows in _shuffled_classes(strata, seed) if len(rows) > 1 for row in rows], np.intp
    )
    tests = [np.sort(dealt[fold::count]) for fold in range(min(count, len(dealt)))]
    return [(np.delete(np.arange(len(strata)), test), test) for test in tests]


def split(strata: NDArray[Any], share: float, seed: int, fewest: int = 1) -> tuple[Rows, Rows]:
    """About `share` of the rows, with at least `fewest` of each class if it has them; and the others."""
    parts = [rows[: max(fewest, round(share * len(rows)))] for rows in _shuffled_classes(strata, seed)]
    taken = np.sort(np.concatenate(parts))
    return taken, np.delete(np.arange(len(strata)), taken)
