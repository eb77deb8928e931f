"""From scores to probabilities: a sigmoid for each machine (Platt, 1999), and the coupling of class pairs."""

from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats

_LEAST = 1e-7  # LIBSVM's floor on a machine's probability
_CELLS_AT_ONCE = 1 << 18


class Sigmoids(NamedTuple):
    """A machine's positive class has the probability 1 / (1 + exp(slope × score + shift))."""

    slopes: Floats
    shifts: Floats

    def probabilities(self, scores: Floats, paired_classes: int) -> Floats:
        """Rows × classes, from machines × rows. `paired_classes` is 0 unless they are pairs of 3 or more."""
        exponents = self.slopes[:, None] * scores + self.shifts[:, None]
        chances = (1 / (1 + np.exp(exponents.clip(-40, 40)))).clip(_LEAST, 1 - _LEAST).T
        if len(scores) == 1:
            return np.hstack([1 - chances, chances])
        if paired_classes:
            pieces = np.array_split(chances, min(len(chances), 1 + chances.size // _CELLS_AT_ONCE))
            chances = np.concatenate([_coupled(piece, paired_classes) for piece in pieces])
        return chances / chances.sum(axis=1, keepdims=True)


def _coupled(chances: Floats, classes: int) -> Floats:
    """A multiple of the p that minimises Σ (r_ji p_i − r_ij p_j)²: method 2 of Wu, Lin and Weng (2004)."""
    first, second = np.triu_indices(classes, 1)
    wins = np.zeros((len(chances), classes, classes))
    wins[:, first, second], wins[:, second, first] = chances, 1 - chances
    # Adding 1 everywhere makes the matrix definite, and leaves the direction of the solution alone.
    system = 1 - wins * wins.transpose(0, 2, 1)
    system[:, np.arange(classes), np.arange(classes)] += np.einsum("rji,rji->ri", wins, wins)
    return np.maximum(np.linalg.solve(system, np.ones((classes, 1)))[:, :, 0], 1e-15)
