"""Fitting each machine's sigmoid to its held-out scores, by Newton's method (Lin, Lin and Weng, 2007)."""

import math

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.model.sigmoids import Sigmoids
from widemargin.runtime.compiling import compiled, internal

_FLATTEST = 1e-3  # of a slope, so that scores which predict nothing still keep their order
_LEAST_NOISE = 1e-7  # in a score: float32's rounding, at which it may be predicted


def fit_sigmoids(
    offsets: Indices,
    labels: Floats,
    held_out: Floats,
    weights: Floats,
    noise: Floats,
    own: Floats,
    own_weights: Floats,
) -> Sigmoids:
    """Machine k has the `labels` from offsets[k] to offsets[k + 1], and scores that are off by noise[k].

    The noise keeps a slope from magnifying what a solver left undone. The folds' biases may also stand apart
    from the model's, so the sigmoid is tried on the model's `own` scores, where it must beat a constant.
    """
    slopes, shifts = np.empty((2, len(offsets) - 1))
    variances = np.maximum(noise, _LEAST_NOISE) ** 2
    _fit(offsets, labels, held_out, weights, variances, own, own_weights, slopes, shifts)
    return Sigmoids(slopes, shifts)


@internal
def _targets(labels: Floats, weights: Floats) -> tuple[float, float, float]:
    """The target probabilities of a positive and of a negative row, and the shift for a slope of 0.

    They are short of 1 and 0 by half a row, to keep the slope finite. Platt's whole row blurs clean classes.
    """
    positive = negative = 0.0
    for i in range(len(labels)):
        positive, negative = positive + weights[i] * (labels[i] > 0), negative + weights[i] * (labels[i] < 0)
    return (positive + 0.5) / (positive + 1), 0.5 / (negative + 1), math.log((negative + 1) / (positive + 1))


@internal
def _descend(
    labels: Floats, scores: Floats, weights: Floats, variance: float, slope: float, keeps_slope: bool
) -> tuple[float, float]:
    """The slope and the shift with the least log loss."""
    high, low, shift = _targets(labels, weights)
    step_slope = step_shift = total = mean = 0.0
    for i in range(len(scores)):
        total, mean = total + weights[i], mean + weights[i] * scores[i]
    mean = mean / total if total else 0.0  # scores are taken about it, or it would cancel
    descent = np.inf
    for _ in range(200):
        by_slope = by_shift = squares = mixed = plain = 0.0
        for i in range(len(scores)):
            score = scores[i] - mean
            chance = 1 / (1 + math.exp(slope * score + shift))
            error = weights[i] * ((high if labels[i] > 0 else low) - chance)
            curvature = weights[i] * (chance * (1 - chance) + 1e-12)
            by_slope, by_shift, plain = by_slope + error * score, by_shift + error, plain + curvature
            squares, mixed = squares + curvature * score * score, mixed + curvature * score
        by_slope, squares = by_slope + variance * plain * slope, squares + variance * plain
        if by_slope * step_slope + by_shift * step_shift > descent / 2:  # far past the lowest point
            step_slope, step_shift, descent = step_slope / 2, step_shift / 2, descent / 2
            slope, shift = slope - step_slope, shift - step_shift
            continue
        spread = max(squares - mixed * mixed / plain, 1e-12 * squares, 1e-300)
        step_slope = (
            0.0 if keeps_slope else min((by_shift * mixed / plain - by_slope) / spread, -_FLATTEST - slope)
        )
        step_shift = -(by_shift + mixed * step_slope) / plain
        descent = -(by_slope * step_slope + by_shift * step_shift)
        if not descent > 1e-15 * total:
            break
        # A long step can land where the loss is straight, and says nothing about the way back.
        damping = min(1.0, 4 / math.sqrt(descent / plain))
        step_slope, step_shift, descent = damping * step_slope, damping * step_shift, damping * descent
        slope, shift = slope + step_slope, shift + step_shift
        if descent < 1e-7 * plain:  # the next step would be of this one's square
            break
    return slope, shift - slope * mean


@internal
def _excess_loss(labels: Floats, scores: Floats, weights: Floats, slope: float, shift: float) -> float:
    """Over that of the classes' shares, but without a logarithm wherever the sign is plain anyway."""
    constant, positive, total, bound = _targets(labels, weights)[2], 0.0, 0.0, 0.0
    for i in range(len(scores)):
        positive, total = positive + weights[i] * (labels[i] > 0), total + weights[i]
        exponent = labels[i] * (slope * scores[i] + shift)
        bound += weights[i] * (max(exponent, 0.0) + 0.7 / (1 + exponent * exponent / 2))
    base = positive * math.log1p(math.exp(constant)) + (total - positive) * math.log1p(math.exp(-constant))
    if bound < base:
        return bound - base
    loss = 0.0
    for i in range(len(scores)):
        exponent = labels[i] * (slope * scores[i] + shift)
        loss += weights[i] * (max(exponent, 0.0) + math.log1p(math.exp(-abs(exponent))))
    return loss - base


@compiled
def _fit(
    offsets: Indices,
    labels: Floats,
    held_out: Floats,
    weights: Floats,
    variances: Floats,
    own: Floats,
    own_weights: Floats,
    slopes: Floats,
    shifts: Floats,
) -> None:
    for machine in range(len(slopes)):
        span, slope, shift = slice(offsets[machine], offsets[machine + 1]), -1.0, 0.0
        for attempt in range(3):  # then only the shift, to the model's own scores; then a flat sigmoid
            scores, shares = (own[span], own_weights[span]) if attempt else (held_out[span], weights[span])
            slope = -_FLATTEST if attempt == 2 else slope
            slope, shift = _descend(labels[span], scores, shares, variances[machine], slope, attempt > 0)
            if _excess_loss(labels[span], own[span], own_weights[span], slope, shift) <= 0:
                break
        slopes[machine], shifts[machine] = slope, shift
