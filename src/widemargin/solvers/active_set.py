"""The active-set method (Scheinberg, 2006): Newton steps on the free variables of a working set, which end at
its exact solution however it is conditioned.

On directions that keep the sums, K acts like H = K + c·(1 where two variables share a sum). The Cholesky
factor of H over the free set is updated as variables join and leave. Where H is singular the factor gets
a tiny pivot, and the step runs along the flat direction to a bound, or off towards infinity.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.dual.conditions import (
    extremes,
    fall_offset,
    middle,
    moved_within,
    rise_offset,
    rounding_floor,
)
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.runtime.compiling import compiled, internal
from widemargin.runtime.vectors import item
from widemargin.solvers.kernel_rows import KernelRows

FINISHED, PAUSED = -1, -2

_SIZE, _SCANNED = range(2)
_SLOPE, _DIRECTION, _CHANGE, _NORMAL = range(4)


class FreeSet(NamedTuple):
    """The method's state, kept between calls so that Python gets a turn."""

    factor: Floats  # upper triangular
    members: Indices
    signs: Floats  # for each variable, the side of 0 on which it is free; 0 if it is fixed
    counts: Indices
    work: Floats


def empty_free_set(size: int) -> FreeSet:
    counts = np.zeros(2, np.int64)
    return FreeSet(
        np.empty((size, size)), np.empty(size, np.int64), np.zeros(size), counts, np.empty((5, size))
    )


@internal(reorder=True)
def _dot(first: Floats, second: Floats, start: int, stop: int) -> float:
    total = 0.0
    for k in range(start, stop):
        total += item(first, k) * item(second, k)
    return total


@internal(reorder=True)
def add_multiple(total: Floats, multiple: float, vector: Floats, start: int, stop: int) -> None:
    for k in range(np.uint64(start), np.uint64(stop)):
        total[k] += multiple * vector[k]


@internal
def _solve_transposed(factor: Floats, vector: Floats, size: int) -> None:
    for k in range(size):
        vector[k] /= factor[k, k]
        add_multiple(vector, -vector[k], factor[k], k + 1, size)


@internal
def _join(
    free: FreeSet, kernel_row: Floats, split: int, shift: float, joiner: int, sign: float, eager: bool
) -> None:
    """Free a variable; unless `eager`, only if it is independent of the others."""
    factor, members, signs, counts, work = free
    size, column = counts[_SIZE], work[_CHANGE]
    for k in range(size):
        column[k] = kernel_row[members[k]] + (shift if (members[k] < split) == (joiner < split) else 0.0)
    _solve_transposed(factor, column, size)
    own = abs(kernel_row[joiner]) + shift
    pivot = kernel_row[joiner] + shift - _dot(column, column, size - size, size)
    if eager or pivot > 1e-10 * own:
        for k in range(size):
            factor[k, size] = column[k]
        factor[size, size] = math.sqrt(max(abs(pivot), 1e-14 * own))
        members[size], signs[joiner], counts[_SIZE] = joiner, sign, size + 1


@internal
def _leave(free: FreeSet, place: int) -> None:
    """Drop a column of the factor, and rotate its rows back into a triangle."""
    factor, members, signs, counts, _ = free
    size = counts[_SIZE] = counts[_SIZE] - 1
    signs[members[place]] = 0
    for k in range(size + 1):
        row = factor[k]
        for column in range(np.uint64(max(place, k - 1)), np.uint64(size)):
            row[column] = item(row, column + np.uint64(1))
    for k in range(place, size):
        members[k] = members[k + 1]
        above, below = factor[k], factor[k + 1]
        length = math.sqrt(above[k] * above[k] + below[k] * below[k])
        cosine, sine = above[k] / length, below[k] / length
        for column in range(np.uint64(k), np.uint64(size)):
            high, low = above[column], below[column]
            above[column], below[column] = cosine * high + sine * low, cosine * low - sine * high


@internal
def _newton_step(problem: Problem, beta: Floats, gradient: Floats, cache: KernelRows, free: FreeSet) -> int:
    """Descend on the free set from its slopes. Return the place of the variable that hit a bound, or −1."""
    factor, members, signs, counts, work = free
    count, size, split = len(beta), counts[_SIZE], problem.split
    slope, direction, change, zero = work[_SLOPE], work[_DIRECTION], work[_CHANGE], size - size
    for k in range(size):
        direction[k] = slope[k]
    _solve_transposed(factor, direction, size)
    sums = 1 if split == count else 2
    for group in range(sums):  # project out each sum's normal
        normal = work[_NORMAL + group]
        for k in range(size):
            normal[k] = (members[k] >= split) == group
        _solve_transposed(factor, normal, size)
        if group:
            earlier = work[_NORMAL]
            overlap = _dot(earlier, normal, zero, size) / (_dot(earlier, earlier, zero, size) + 1e-300)
            add_multiple(normal, -overlap, earlier, zero, size)
        share = _dot(normal, direction, zero, size) / (_dot(normal, normal, zero, size) + 1e-300)
        add_multiple(direction, -share, normal, zero, size)
    for k in range(size - 1, -1, -1):
        direction[k] = (direction[k] - _dot(factor[k], direction, k + 1, size)) / factor[k, k]
    for group in range(sums):  # and what rounding left of it
        total, biggest = 0.0, -1
        for k in range(size):
            if (members[k] >= split) == group:
                total += direction[k]
                biggest = k if biggest < 0 or abs(direction[k]) > abs(direction[biggest]) else biggest
        if biggest >= 0:
            direction[biggest] -= total

    for i in range(count):
        change[i] = 0
    for k in range(size):
        add_multiple(change, direction[k], cache.values[cache.slots[members[k]]], zero, count)
    gain, curvature, reach = _dot(slope, direction, zero, size), 0.0, 0.0
    for k in range(size):
        curvature += direction[k] * change[members[k]]
    if not 0 < gain < np.inf:
        return -1
    length, blocker = gain / max(curvature, gain / 100), -1
    for k in range(size):
        i = members[k]
        limit = 0.0 if direction[k] * signs[i] < 0 else problem.upper[i] if signs[i] > 0 else problem.lower[i]
        if direction[k] != 0 and (limit - beta[i]) / direction[k] < length:
            length, blocker = (limit - beta[i]) / direction[k], k
        reach = max(reach, abs(direction[k]))
    for k in range(size):
        i = members[k]
        low, high = (0.0, problem.upper[i]) if signs[i] > 0 else (problem.lower[i], 0.0)
        beta[i] = moved_within(beta[i], length * direction[k], low, high, max(length * reach, abs(beta[i])))
    add_multiple(gradient, -length, change, zero, count)
    return blocker


@compiled
def active_set(
    problem: Problem,
    beta: Floats,
    gradient: Floats,
    cache: KernelRows,
    diagonal: Floats,
    goal: float,
    max_steps: int,
    budget: float,
    free: FreeSet,
) -> tuple[int, int]:
    """Solve in place to a violation of `goal`, or of what rounding allows. Return (steps, ending).

    The ending is FINISHED, PAUSED after `budget` cycles, or a variable whose kernel row it needs.
    Call it again with the same `free` to go on. Every support vector must have its kernel row.
    """
    _, members, signs, counts, work = free
    count, split, epsilon = len(beta), problem.split, problem.epsilon
    shift = 1e-300
    for i in range(count):
        shift += abs(diagonal[problem.rows[i]]) / count
    steps = idle = 0
    newest, blocked, caution = -1, False, 1.0
    while steps < max_steps and budget > 0:
        size = counts[_SIZE]
        budget -= size * size / 4
        if counts[_SCANNED] < count:
            i = counts[_SCANNED]
            counts[_SCANNED] += 1
            if beta[i] != 0 and problem.lower[i] < beta[i] < problem.upper[i]:
                _join(
                    free,
                    cache.values[cache.slots[i]],
                    split,
                    shift,
                    i,
                    1.0 if beta[i] > 0 else -1.0,
                    size < 0,
                )
            continue

        # Compare each score with its sum's Lagrange multiplier: the free need a step, and the fixed may join.
        enough = max(goal, rounding_floor(problem, beta, diagonal)) * caution / 2
        steepest, best, joiner, sign = 0.0, enough, -1, 0.0
        for group in range(1 if split == count else 2):
            total, number = 0.0, 0
            for k in range(size):
                if (members[k] >= split) == group:
                    total, number = total + gradient[members[k]] - epsilon * signs[members[k]], number + 1
            top, bottom = extremes(problem, beta, gradient, group)
            bias = total / number if number else middle(top, bottom)
            for k in range(size):
                if (members[k] >= split) == group:
                    work[_SLOPE, k] = gradient[members[k]] - epsilon * signs[members[k]] - bias
                    steepest = max(steepest, abs(work[_SLOPE, k]))
            for i in range(group * split, count if group else split):
                rise = gradient[i] + rise_offset(beta[i], problem.upper[i], epsilon) - bias
                fall = bias - gradient[i] - fall_offset(beta[i], problem.lower[i], epsilon)
                if signs[i] == 0 and max(rise, fall) > best:
                    best, joiner = max(rise, fall), i
                    sign = 1.0 if beta[i] > 0 or (beta[i] == 0 and rise > fall) else -1.0

        if joiner >= 0 and (steepest <= enough or (idle and not blocked)):
            if cache.slots[joiner] < 0:
                return steps, joiner
            _join(free, cache.values[cache.slots[joiner]], split, shift, joiner, sign, size >= 0)
            newest, idle = joiner, 0
            continue
        if steepest <= enough or idle > 8:
            return steps, FINISHED
        before = beta[newest]
        place = _newton_step(problem, beta, gradient, cache, free)
        steps, budget, blocked = steps + 1, budget - size * (size + count / 2) - 20 * count, place >= 0
        idle = 0 if blocked else idle + 1
        if blocked:
            if members[place] == newest and beta[newest] == before:
                caution *= 2  # it was let in by rounding alone, and would be again
            _leave(free, place)
    return steps, PAUSED
