"""From scores to probabilities: Platt's sigmoid for each machine, and the coupling of class pairs."""

import math
from typing import NamedTuple

import numpy as np

from widemargin.runtime.compiling import compiled, internal
from widemargin.solvers.problem import Floats, Indices

_LEAST = 1e-7  # LIBSVM's floor on a machine's probability
_FLATTEST = 1e-3  # of a slope, so that scores which predict nothing still keep their order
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
    """A multiple of the p that minimises Σ (r_ji p_i − r_ij p_j)²: Wu, Lin and Weng's second method."""
    first, second = np.triu_indices(classes, 1)
    wins = np.zeros((len(chances), classes, classes))
    wins[:, first, second], wins[:, second, first] = chances, 1 - chances
    # Adding 1 everywhere makes the matrix definite, and leaves the direction of the solution alone.
    system = 1 - wins * wins.transpose(0, 2, 1)
    system[:, np.arange(classes), np.arange(classes)] += np.einsum("rji,rji->ri", wins, wins)
    return np.maximum(np.linalg.solve(system, np.ones((classes, 1)))[:, :, 0], 1e-15)


def fit_sigmoids(offsets: Indices, scores: Floats, labels: Floats, weights: Floats) -> Sigmoids:
    """Machine k has the held-out `scores` from offsets[k] to offsets[k + 1], with `labels` of ±1."""
    slopes, shifts = np.empty((2, len(offsets) - 1))
    _fit(offsets, scores, labels, weights, slopes, shifts)
    return Sigmoids(slopes, shifts)


@internal
def _derivatives(
    scores: Floats, labels: Floats, weights: Floats, aims: tuple[float, float], slope: float, shift: float
) -> tuple[float, float, float, float, float]:
    """The log loss's gradient by slope and shift, then its Hessian's three entries."""
    by_slope = by_shift = squares = mixed = plain = 0.0
    for i in range(len(scores)):
        chance = 1 / (1 + math.exp(slope * scores[i] + shift))
        error = weights[i] * ((aims[0] if labels[i] > 0 else aims[1]) - chance)
        curvature = weights[i] * (chance * (1 - chance) + 1e-12)
        by_slope, by_shift, plain = by_slope + error * scores[i], by_shift + error, plain + curvature
        squares, mixed = squares + curvature * scores[i] * scores[i], mixed + curvature * scores[i]
    return by_slope, by_shift, squares, mixed, plain


@compiled
def _fit(
    offsets: Indices, scores: Floats, labels: Floats, weights: Floats, slopes: Floats, shifts: Floats
) -> None:
    for machine in range(len(slopes)):
        span = slice(offsets[machine], offsets[machine + 1])
        own, sides, shares = scores[span], labels[span], weights[span]
        positive = negative = 0.0
        for i in range(len(own)):
            positive, negative = positive + shares[i] * (sides[i] > 0), negative + shares[i] * (sides[i] < 0)
        # Soft labels keep the slope finite. Platt's add a whole row to each count, which blurs clean classes.
        aims = (positive + 0.5) / (positive + 1), 0.5 / (negative + 1)
        slope, shift = -1.0, math.log((negative + 1) / (positive + 1))
        step_slope = step_shift = 0.0
        descent = np.inf
        for _ in range(200):
            by_slope, by_shift, squares, mixed, plain = _derivatives(own, sides, shares, aims, slope, shift)
            if by_slope * step_slope + by_shift * step_shift > descent / 2:  # far past the lowest point
                step_slope, step_shift, descent = step_slope / 2, step_shift / 2, descent / 2
                slope, shift = slope - step_slope, shift - step_shift
                continue
            spread = max(squares - mixed * mixed / plain, 1e-12 * squares, 1e-300)
            step_slope = min((by_shift * mixed / plain - by_slope) / spread, -_FLATTEST - slope)
            step_shift = -(by_shift + mixed * step_slope) / plain
            descent = -(by_slope * step_slope + by_shift * step_shift)
            if not descent > 1e-15 * (positive + negative):
                break
            # A long step can land where the loss is straight, and says nothing about the way back.
            damping = min(1.0, 4 / math.sqrt(descent / plain))
            step_slope, step_shift, descent = damping * step_slope, damping * step_shift, damping * descent
            slope, shift = slope + step_slope, shift + step_shift
            if descent < 1e-7 * plain:  # the next step would be of this one's square
                break
        slopes[machine], shifts[machine] = slope, shift
