"""Cached kernel rows, each with one variable's values against all the variables of a subproblem."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.dual.problem import Floats, Indices
from widemargin.runtime.compiling import compiled
from widemargin.runtime.vectors import add_to_float64, filled, item, lanes, load, multiply_add

_TOGETHER = 16  # kernel rows summed in a register, few enough for the processor to prefetch them all


class KernelRows(NamedTuple):
    values: NDArray[Any]
    slots: Indices  # each variable's row of `values`, or −1


@compiled
def reserve(cache: KernelRows, used: int, members: Indices, rows: Indices, missing: Indices) -> int:
    """Give the next slots to the members that have none, and list their rows of the data. Return how many.

    Members beyond the end of `rows` are passed over.
    """
    count = 0
    for member in members:
        if member < len(rows) and cache.slots[member] < 0:
            cache.slots[member], missing[count] = used + count, rows[member]
            count += 1
    return count


@compiled
def gather(cache: KernelRows, members: Indices, gram: NDArray[Any]) -> None:
    """Fill in the kernel among the members, and pad it with zeros."""
    for j in range(len(members)):
        row, out = cache.values[cache.slots[members[j]]], gram[j]
        for k in range(np.uint64(len(members))):
            out[k] = item(row, members[k])
        for k in range(len(members), len(out)):
            out[k] = 0


@compiled
def subtract_rows(
    values: NDArray[Any], slots: Indices, changes: Floats, gradient: Floats, begin: int, end: int
) -> None:
    """gradient[begin:end] −= Σ changes[j] · values[slots[j]]. The gradient has room for whole vectors."""
    for first in range(0, len(slots), _TOGETHER):
        for i in range(begin, end, lanes(values)):
            total = filled(values, 0)
            for j in range(first, min(first + _TOGETHER, len(slots))):
                row = load(values, item(slots, j) * values.shape[1] + i)
                total = multiply_add(row, -item(changes, j), total)
            add_to_float64(gradient, i, total)


@compiled
def commit(
    members: Indices, values: Floats, beta: Floats, moved: Indices, changes: Floats
) -> tuple[int, float]:
    """Write a working set's new values, and list what moved. Returns their count and squared distance."""
    count, distance = 0, 0.0
    for k in range(len(members)):
        change = values[k] - beta[members[k]]
        beta[members[k]], moved[count], changes[count] = values[k], members[k], change
        count, distance = count + (change != 0), distance + change * change
    return count, distance
