"""A smaller model of a given size or a given error, and what is known of that error."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.kernels.gram import Gram
from widemargin.model.compression.centres import move, pick
from widemargin.model.compression.least_squares import LeastSquares
from widemargin.model.model import Model
from widemargin.runtime.threads import single_threaded_blas

# Multiplications, for a few seconds in all.
_MOVING_WORK = 1.5e11
_FINAL_WORK = 5e10
_TRIAL_SHARE = 0.15  # of that work, for each size that is tried on the way to an error


def reduced(
    model: Model, X: Any, most: int, max_error: float | None, has_boundary: bool, n_jobs: int | None
) -> Model:
    """At most `most` vectors; and with `max_error`, about the fewest whose scores on X are that near."""
    total = len(model.support)
    if not total or (most >= total and max_error is None):
        return model
    problem = LeastSquares(model, X, has_boundary and max_error is None, n_jobs)

    def of_size(count: int, share: float) -> Model:
        if count >= total:
            return model
        with single_threaded_blas():
            centres = move(problem, pick(problem, count), share * _MOVING_WORK)
            return replace(problem.solve(centres, share * _FINAL_WORK), allowance=model.allowance)

    if max_error is None:
        return of_size(most, 1)
    expected = model.scores(X, n_jobs)
    # Double the size until it is enough, and then halve the interval, down to a fifth of the size.
    too_few, enough, best = 0, math.inf, model
    while enough - too_few > max(1, too_few / 5):
        count = (
            min(max(2 * too_few, 1 + total // 64), most, total)
            if enough == math.inf
            else int(too_few + enough) // 2
        )
        trial = of_size(count, _TRIAL_SHARE)
        if (error := np.abs(trial.scores(X, n_jobs) - expected).max()) <= max_error:
            enough, best = count, trial
        elif count == most:
            raise ValueError(
                f"{most} vectors leave an error of {error:.3g}, which is over max_error={max_error}."
            )
        else:
            too_few = count
    return best


def error_bound(model: Model, smaller: Model, n_jobs: int | None) -> float:
    """The largest ‖w − w̃‖ of any machine. By Cauchy–Schwarz no score differs by over this × √k(x, x)."""
    if smaller is model:
        return 0.0
    if model.kernel.name == "linear":
        difference = sparse.csr_array(model.linear_weights - smaller.linear_weights)
        return float(np.sqrt(difference.power(2).sum(axis=1).max()))
    if model.kernel.is_indefinite:
        return math.inf
    exact = [replace(each, allowance=0.0, biases=0 * each.biases) for each in (model, smaller)]
    squares, sizes = np.zeros((2, len(model.biases)))
    for sign, each in zip((1, -1), exact, strict=True):
        weights = each.weights.as_matrix(len(each.support))
        differences = exact[0].scores(each.vectors, n_jobs) - exact[1].scores(each.vectors, n_jobs)
        squares += sign * (weights * differences.T).sum(axis=1)
        sizes += abs(weights) @ np.sqrt(Gram(each.kernel, each.vectors, 0).diagonal)
    rounding = 1e-14 * sizes**2  # of sums that cancel
    in_float32 = 2 * model.allowance * model.kernel.is_radial
    return float(np.sqrt(np.max(np.maximum(squares, 0) + rounding)) + in_float32)
