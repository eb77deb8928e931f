"""Selecting the working set: the last one's free variables, and the worst violators (Joachims, 1999)."""

from typing import NamedTuple

import numpy as np

from widemargin.dual.conditions import fall_offset, rise_offset
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.runtime.compiling import compiled, internal
from widemargin.runtime.vectors import filled, item, lanes, larger, largest, load, padded


class Selection(NamedTuple):
    members: Indices  # the working set, newest first
    previous: Indices
    ends: Floats  # for each sum, the largest rising score and the smallest falling score
    scores: Floats  # rising scores, and falling scores negated
    keys: Floats  # a heap of the best scores so far
    is_part: bool = False  # whether there are variables elsewhere, against which any score may violate


def empty_selection(count: int, capacity: int) -> Selection:
    members, previous = np.zeros((2, capacity), np.int64)
    return Selection(members, previous, np.zeros((2, 2)), np.empty((2, padded(count))), np.empty(capacity))


@internal
def _best(scores: Floats, count: int, floor: float, keys: Floats, out: Indices) -> int:
    """Put the places of the highest scores above `floor` in `out`, as many as fit. Return how many."""
    room, found, step = len(out), 0, lanes(scores)
    for first in range(0, count if room else 0, step):
        if not largest(load(scores, first)) > floor:
            continue
        for i in range(first, first + step):
            score = item(scores, i)
            if not score > floor:
                continue
            if found < room:
                at, found = found, found + 1
                while at and keys[(at - 1) >> 1] > score:
                    keys[at], out[at], at = keys[(at - 1) >> 1], out[(at - 1) >> 1], (at - 1) >> 1
            else:
                at = 0
                while 2 * at + 1 < room:
                    child = 2 * at + 1
                    child += item(keys, min(child + 1, room - 1)) < item(keys, child)
                    if item(keys, child) >= score:
                        break
                    keys[at], out[at], at = item(keys, child), item(out, child), child
            keys[at], out[at] = score, i
            if found == room:
                floor = keys[0]
    return found


@compiled
def select_working_set(
    problem: Problem, beta: Floats, gradient: Floats, selection: Selection, size: int, most: int, fresh: int
) -> tuple[int, float]:
    """Replace the working set of `size` by its own newest free variables and up to `fresh` worst violators.

    Violators get at least a quarter of the `most` places. Return the new size and the KKT violation.
    """
    members, previous, ends, scores, keys, is_part = selection
    lower, upper, epsilon, split = problem.lower, problem.upper, problem.epsilon, problem.split
    kept, keep = 0, most - min(fresh, most // 4)
    for bounded in range(2):
        for k in range(size):
            i = members[k]
            if kept < keep and (beta[i] != 0 and lower[i] < beta[i] < upper[i]) != bounded:
                previous[kept], kept = i, kept + 1
        keep = min(keep, fresh or most)  # those that just reached a bound often leave it again
    fresh = min(fresh, most - kept)

    sums, step = 1 if split == len(beta) else 2, lanes(scores)
    size, violation = 0, 0.0
    for group in range(sums):
        start = group * split
        count = len(beta) - split if group else split
        rising, falling = scores[0], scores[1]
        for place in range(np.uint64(count)):
            i = start + np.int64(place)
            rising[place] = item(gradient, i) + rise_offset(item(beta, i), item(upper, i), epsilon)
            falling[place] = -item(gradient, i) - fall_offset(item(beta, i), item(lower, i), epsilon)
        for k in range(count, (count + step - 1) // step * step):
            rising[k] = falling[k] = -np.inf
        tops = bottoms = filled(scores, -np.inf)
        for k in range(0, count, step):
            tops, bottoms = larger(load(rising, k), tops), larger(load(falling, k), bottoms)
        ends[group, 0], ends[group, 1] = largest(tops), -largest(bottoms)
        violation = max(violation, ends[group, 0] - ends[group, 1])

        for k in range(kept):
            if 0 <= previous[k] - start < count:
                rising[previous[k] - start] = falling[previous[k] - start] = -np.inf
        for side in range(2):
            floor = -np.inf if is_part else -ends[group, 0] if side else ends[group, 1]
            found = _best(scores[side], count, floor, keys, members[size : size + fresh // (2 * sums)])
            for k in range(size, size + found):
                falling[members[k]] = -np.inf
                members[k] += start
            size += found
    for k in range(kept):
        members[size + k] = previous[k]
    return size + kept, violation


@compiled
def find_near(
    problem: Problem, beta: Floats, gradient: Floats, ends: Floats, reach: float, out: Indices
) -> int:
    """List the variables that score within reach × violation of the bias, or beyond it.

    `ends` holds each sum's `extremes`. Returns how many there are.
    """
    found = 0
    for group in range(1 if problem.split == len(beta) else 2):
        top, bottom = ends[group, 0], ends[group, 1]
        inset = max(0.0, top - bottom) * (0.5 - reach)
        rise_cut, fall_cut = min(top, bottom) + inset, max(top, bottom) - inset
        for i in range(group * problem.split, len(beta) if group else problem.split):
            rise = item(gradient, i) + rise_offset(item(beta, i), item(problem.upper, i), problem.epsilon)
            fall = item(gradient, i) + fall_offset(item(beta, i), item(problem.lower, i), problem.epsilon)
            out[found] = i
            found += ((rise >= rise_cut) & (rise > -np.inf)) | ((fall <= fall_cut) & (fall < np.inf))
    return found
