"""A cache of kernel lines, each holding one variable's values against all the variables in view."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.runtime.compiling import compiled
from widemargin.runtime.vectors import add_to_float64, filled, item, lanes, load, multiply_add
from widemargin.solvers.problem import Floats, Indices

_TOGETHER = 16  # lines summed in a register, few enough for the processor to prefetch them all


class Lines(NamedTuple):
    values: NDArray[Any]
    slots: Indices  # each variable's line, or −1


@compiled
def reserve(lines: Lines, used: int, members: Indices, rows: Indices, missing: Indices) -> int:
    """Give the next lines to the members that have none, and list their rows. Return how many."""
    count = 0
    for member in members:
        if lines.slots[member] < 0:
            lines.slots[member], missing[count] = used + count, rows[member]
            count += 1
    return count


@compiled
def gather(lines: Lines, members: Indices, gram: NDArray[Any]) -> None:
    """Fill in the kernel among the members, and pad it with zeros."""
    for j in range(len(members)):
        line, out = lines.values[lines.slots[members[j]]], gram[j]
        for k in range(np.uint64(len(members))):
            out[k] = item(line, members[k])
        for k in range(len(members), len(out)):
            out[k] = 0


@compiled
def subtract_lines(
    values: NDArray[Any], slots: Indices, changes: Floats, residual: Floats, begin: int, end: int
) -> None:
    """residual[begin:end] −= Σ changes[j] · values[slots[j]]. The residual has room for whole vectors."""
    for first in range(0, len(slots), _TOGETHER):
        for i in range(begin, end, lanes(values)):
            total = filled(values, 0)
            for j in range(first, min(first + _TOGETHER, len(slots))):
                line = load(values, item(slots, j) * values.shape[1] + i)
                total = multiply_add(line, -item(changes, j), total)
            add_to_float64(residual, i, total)


@compiled
def commit(
    members: Indices, values: Floats, beta: Floats, moved: Indices, changes: Floats
) -> tuple[int, float]:
    """Write a block's new values, and list what moved. Return how many did, and their squared distance."""
    count, distance = 0, 0.0
    for k in range(len(members)):
        change = values[k] - beta[members[k]]
        beta[members[k]], moved[count], changes[count] = values[k], members[k], change
        count, distance = count + (change != 0), distance + change * change
    return count, distance
