"""From the scores of class pairs to a score for each class."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from widemargin.dual.problem import Floats, Indices
from widemargin.formulations.classifier import class_pairs

_MOST_DENSE_PRODUCTS = 9000


def winners(scores: Floats, paired_classes: int, break_ties: bool = False) -> Indices:
    """Each row's class, from machines × rows. `paired_classes` is 0 unless they are pairs of 3 or more."""
    if paired_classes:
        return tally(scores, paired_classes, break_ties).argmax(axis=1)
    return scores.argmax(axis=0) if len(scores) > 1 else (scores[0] >= 0).astype(np.int64)


def tally(scores: Floats, classes: int, with_margins: bool) -> Floats:
    """Rows × classes from pairs × rows: the votes, and `with_margins` a tie-breaker of under ⅓."""
    # A sparse product is slow to start, but a large dense one would wake BLAS's threads beside ours.
    signs = _signs(classes, is_dense=classes * scores.size < _MOST_DENSE_PRODUCTS)
    # As in scikit-learn, a score of 0 goes to the later class in plain votes, and otherwise to the earlier.
    wins = scores >= 0 if with_margins else scores > 0
    votes = signs @ wins + np.arange(classes * 1.0)[:, None]  # class j is the later of j pairs
    if not with_margins:
        return votes.T
    margins = signs @ scores
    return (votes + margins / (3 * (np.abs(margins) + 1))).T


@lru_cache(maxsize=4)
def _signs(classes: int, is_dense: bool) -> Any:
    """Classes × pairs: 1 for the pair's earlier class, and −1 for its later."""
    pairs = class_pairs(classes)
    signs = csc_array(
        (np.tile(np.array([1, -1], np.float32), len(pairs)), pairs.ravel(), np.arange(0, pairs.size + 1, 2))
    )
    return signs.toarray() if is_dense else signs
