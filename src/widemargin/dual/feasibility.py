"""Feasible points: within the bounds, and with the right sums."""

import math

import numpy as np

from widemargin.dual.problem import Batch, Floats
from widemargin.runtime.compiling import compiled, internal

_NEGLIGIBLE = 1e-14  # of ‖β‖₁: what rounding leaves of a sum


def made_feasible(batch: Batch, guess: Floats, moves_few: bool = False) -> Floats:
    """A feasible point near `guess`. A variable that only rounding keeps off its bound is put on it.

    With `moves_few`, the sums are restored by as few variables as can do it.
    """
    lower, upper, nearly = batch.lower, batch.upper, 1 - 1e-13
    beta = np.where(guess >= upper * nearly, upper, np.where(guess <= lower * nearly, lower, guess))
    _restore_sums(batch, beta, moves_few)
    return beta


@compiled
def _restore_sums(batch: Batch, beta: Floats, moves_few: bool) -> None:
    for index in range(len(batch.splits)):
        begin, end = batch.offsets[index], batch.offsets[index + 1]
        middle = begin + batch.splits[index]
        for group in range(1 if middle == end else 2):
            span = slice(middle if group else begin, end if group else middle)
            own, lower, upper = beta[span], batch.lower[span], batch.upper[span]
            total = batch.totals[index, group]
            if moves_few:
                missing = total - exact_sum(own)
                _move_in_turn(own, lower, upper, missing, _NEGLIGIBLE * (abs(total) + abs(missing)))
            restore_sum(own, lower, upper, total)


@compiled
def exact_sum(values: Floats) -> float:
    """A sum with its rounding errors added back. What is left of Σβ moves w by that many rows."""
    total = error = 0.0
    for i in range(len(values)):
        after = total + values[i]
        taken = after - total
        error += (total - (after - taken)) + (values[i] - taken)
        total = after
    return total + error


@compiled
def restore_sum(beta: Floats, lower: Floats, upper: Floats, total: float) -> None:
    """Make Σβ = total, in place and within the bounds.

    The free variables share a small excess. A large one is taken from one variable after another, since
    scaling them all would set the bounded ones free, and each of those would cost a solver a step.
    """
    excess, room, size = exact_sum(beta) - total, 0.0, abs(total)
    for i in range(len(beta)):
        room, size = room + _room(beta[i], lower[i], upper[i]), size + abs(beta[i])
    if room > 8 * abs(excess):
        for i in range(len(beta)):
            beta[i] -= _room(beta[i], lower[i], upper[i]) * (excess / room)
    elif abs(excess) > _NEGLIGIBLE * size:
        _move_in_turn(beta, lower, upper, -excess, _NEGLIGIBLE * size)


@internal
def _room(beta: float, lower: float, upper: float) -> float:
    """How far a variable can move either way, and stay free."""
    return min(abs(beta), upper - beta if beta > 0 else beta - lower)


@internal
def _move_in_turn(beta: Floats, lower: Floats, upper: Floats, missing: float, negligible: float) -> None:
    """Add `missing` to Σβ: by emptying variables, then by filling those in use, then by filling others."""
    count, sign, missing, lost = len(beta), math.copysign(1.0, missing), abs(missing), 0.0
    stride = int(0.618 * count) + 1  # the first rows of a sorted file say little about the rest
    while math.gcd(stride, count) > 1:
        stride += 1
    for turn in range(3 * count):
        i = turn * stride % count
        if missing <= negligible:
            return
        if turn < count and beta[i] * sign < 0:
            limit = 0.0
        elif turn >= 2 * count or (turn >= count and beta[i] != 0):
            limit = upper[i] if sign > 0 else lower[i]
        else:
            continue
        room = abs(limit - beta[i])
        beta[i] = limit if room <= missing + negligible else beta[i] + sign * missing
        before, missing = missing, missing - (room + lost)
        lost = (missing - before) + (room + lost)  # to rounding, in a long run of equal subtractions


def scaled_to_fit(batch: Batch, guess: Floats) -> Floats:
    """The solution of a problem with other bounds or totals, scaled to keep its shape in this one."""
    beta = np.where(guess > 0, batch.upper > 0, batch.lower < 0) * guess
    with np.errstate(divide="ignore", invalid="ignore"):
        if batch.totals.any():
            factors = np.abs(batch.totals).sum(axis=1) / batch.sum(np.abs(beta))
        else:
            fullness = np.where(beta == 0, 0.0, beta / np.where(beta > 0, batch.upper, batch.lower))
            factors = 1 / np.maximum.reduceat(fullness, batch.offsets[:-1]).clip(min=1.0)
    return beta * batch.spread(np.where(np.isfinite(factors), factors, 0.0))
