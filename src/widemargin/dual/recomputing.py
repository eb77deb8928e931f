"""Recomputing parts of an estimated gradient from the data, in float64."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.dual.conditions import fall_offset, rise_offset
from widemargin.dual.problem import Batch, Floats, Indices, Mask, variables_of
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.compiling import compiled, internal


@internal
def mark_deciding(
    batch: Batch, index: int, beta: Floats, gradient: Floats, errors: Floats, worst_only: bool, marks: Mask
) -> float:
    """Mark the variables that could violate, or be the worst violators, if each is off by its error.

    Returns the least that the violation could then be.
    """
    epsilon, violation = batch.epsilons[index], 0.0
    for group in range(2):
        members = variables_of(batch, index, group)
        # Bounds on the largest rising score, and on the smallest falling score.
        least_top = most_top = -np.inf
        least_bottom = most_bottom = np.inf
        for i in members:
            rise = gradient[i] + rise_offset(beta[i], batch.upper[i], epsilon)
            fall = gradient[i] + fall_offset(beta[i], batch.lower[i], epsilon)
            least_top, most_top = max(least_top, rise - errors[i]), max(most_top, rise + errors[i])
            least_bottom = min(least_bottom, fall - errors[i])
            most_bottom = min(most_bottom, fall + errors[i])
        rise_cut = least_top if worst_only else min(least_top, least_bottom)
        fall_cut = most_bottom if worst_only else max(most_bottom, most_top)
        for i in members:
            rise = gradient[i] + rise_offset(beta[i], batch.upper[i], epsilon) + errors[i]
            fall = gradient[i] + fall_offset(beta[i], batch.lower[i], epsilon) - errors[i]
            marks[i] = ((rise >= rise_cut) & (rise > -np.inf)) | ((fall <= fall_cut) & (fall < np.inf))
        violation = max(violation, least_top - most_bottom)
    return violation


class _Lists(NamedTuple):
    """The arguments of `Tiles.products`."""

    left_rows: Indices
    right_rows: Indices
    coefficients: Floats
    segments: Indices


@compiled
def _list(offsets: Indices, rows: Indices, beta: Floats, marks: Mask, lists: _Lists) -> tuple[int, int, int]:
    left = right = values = 0
    for index in range(len(offsets) - 1):
        first_left, first_right = left, right
        for i in range(np.uint64(offsets[index]), np.uint64(offsets[index + 1])):
            if marks[i]:
                lists.left_rows[left], left = rows[i], left + 1
            if beta[i] != 0:
                lists.right_rows[right], lists.coefficients[right], right = rows[i], beta[i], right + 1
        segment = lists.segments[index]
        segment[0], segment[1], segment[2], segment[3] = first_left, left, first_right, right
        values += (left - first_left) * (right - first_right)
    return left, right, values


def exact_sums(
    exact: Tiles, batch: Batch, beta: Floats, marks: Mask, threads: Callable[[float], int]
) -> tuple[Floats, int]:
    """Kβ for the marked variables, and the kernel values spent. `threads` maps work to a thread count."""
    size = len(beta)
    lists = _Lists(
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty((len(batch.splits), 4), np.int64),
    )
    left, right, values = _list(batch.offsets, batch.rows, beta, marks, lists)
    operands = lists.left_rows[:left], lists.right_rows[:right], lists.coefficients[:right], lists.segments
    return exact.products(*operands, threads(values * exact.cost)), values


@compiled
def _mark_each(
    batch: Batch, problems: Indices, beta: Floats, gradient: Floats, errors: Floats, marks: Mask
) -> None:
    for index in problems:
        mark_deciding(
            batch, index, beta, gradient, errors, index < 0, marks
        )  # a literal False would recompile


def refresh(
    exact: Tiles,
    batch: Batch,
    problems: Indices,
    beta: Floats,
    gradient: Floats,
    errors: Floats,
    threads: int,
) -> int:
    """Recompute the entries that decide these problems' violations, whose `errors` then become 0.

    Changes that exceed the errors widen the search. Returns the kernel values spent.
    """
    marks, spent = np.zeros(len(beta), bool), 0
    while True:
        _mark_each(batch, problems, beta, gradient, errors, marks)
        if not len(chosen := np.logical_and(marks, errors > 0, out=marks).nonzero()[0]):
            return spent
        sums, values = exact_sums(exact, batch, beta, marks, lambda work: threads)
        recomputed = batch.target[chosen] - sums
        excess = float((np.abs(recomputed - gradient[chosen]) / errors[chosen]).max())
        gradient[chosen], errors[chosen], spent = recomputed, 0.0, spent + values
        if not excess > 0.5:
            return spent
        for index in problems.tolist():
            errors[batch.span(index)] *= min(2 * excess, 1e10)
