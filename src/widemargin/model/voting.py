"""From the scores of class pairs to a score for each class."""

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.runtime.compiling import compiled


def winners(scores: Floats, paired_classes: int, break_ties: bool = False) -> Indices:
    """Each row's class, from machines × rows. `paired_classes` is 0 unless they are pairs of 3 or more."""
    if paired_classes:
        return tally(scores, paired_classes, break_ties).argmax(axis=1)
    return scores.argmax(axis=0) if len(scores) > 1 else (scores[0] >= 0).astype(np.int64)


def tally(scores: Floats, classes: int, with_margins: bool) -> Floats:
    """Rows × classes from pairs × rows: the votes, and `with_margins` a tie-breaker of under ⅓."""
    votes, margins = np.zeros((2, classes, scores.shape[1]))
    # As in scikit-learn, a score of 0 goes to the later class in plain votes, and otherwise to the earlier.
    _count(np.ascontiguousarray(scores), bool(with_margins), votes, margins)
    return (votes + margins / (3 * (np.abs(margins) + 1)) if with_margins else votes).T


@compiled
def _count(scores: Floats, zero_wins: bool, votes: Floats, margins: Floats) -> None:
    pair = 0
    for first in range(len(votes)):
        for second in range(first + 1, len(votes)):
            for row in range(scores.shape[1]):
                score = scores[pair, row]
                wins = (score > 0) | (zero_wins & (score == 0))
                votes[first, row] += wins
                votes[second, row] += not wins
                margins[first, row] += score
                margins[second, row] -= score
            pair += 1
