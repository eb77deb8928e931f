"""Folds and samples that keep each class's share, and never leave a class out of training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.dual.problem import Indices


def shuffled_by_class(strata: NDArray[Any], seed: int) -> Indices:
    """The rows grouped by class, in a random order within each, however the classes are spelt."""
    _, firsts, codes = np.unique(strata, return_index=True, return_inverse=True)
    return np.lexsort((np.random.default_rng(seed).random(len(codes)), firsts[codes]))


def ranks_in_class(grouped: NDArray[Any]) -> tuple[Indices, Indices]:
    """For classes that come in runs: each row's place in its class, and its class's size."""
    starts = np.flatnonzero(np.append(True, grouped[1:] != grouped[:-1]))
    sizes = np.diff(starts, append=len(grouped))
    return np.arange(len(grouped)) - starts.repeat(sizes), sizes.repeat(sizes)


def deal(order: Indices, count: int) -> list[Indices]:
    """The test rows of each fold. An `order` that is grouped by class spreads every class evenly."""
    return [np.sort(order[fold::count]) for fold in range(min(count, len(order)))]


def folds(strata: NDArray[Any], count: int, seed: int) -> list[tuple[Indices, Indices]]:
    """The training and test rows of each fold. A class with one row is never tested."""
    order, everything = shuffled_by_class(strata, seed), np.arange(len(strata))
    tests = deal(order[ranks_in_class(strata[order])[1] > 1], count)
    return [(np.delete(everything, test), test) for test in tests]


def split(strata: NDArray[Any], share: float, seed: int, fewest: int = 1) -> tuple[Indices, Indices]:
    """About `share` of the rows, with at least `fewest` of each class if it has them; and the others."""
    order = shuffled_by_class(strata, seed)
    ranks, sizes = ranks_in_class(strata[order])
    is_taken = ranks < np.maximum(fewest, np.round(share * sizes))
    return np.sort(order[is_taken]), np.sort(order[~is_taken])
