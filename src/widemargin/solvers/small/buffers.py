"""The memory that one thread works in."""

from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.sweep import Array
from widemargin.runtime.vectors import aligned_empty, padded
from widemargin.solvers.smo import TABLE_ROWS
from widemargin.solvers.working_set import Selection, empty_selection

_WORKING_SET = 448  # variables, whose kernel then shares the processor's cache with the rows it came from


class Buffers(NamedTuple):
    cache: Array
    kernel: Array  # among the working set
    table: Array
    selection: Selection
    slots: Indices
    moved: Indices
    changes: Floats
    values: Floats
    gradient: Floats  # with room for whole vectors


def allocate(size: int, dtype: np.dtype) -> Buffers:
    """For problems of up to `size` variables. Only the pages that a problem needs get touched."""
    most, room = min(_WORKING_SET, 4 * size), padded(size + 1)
    side = padded(min(size, most))
    memory = aligned_empty(size * room + side * side + TABLE_ROWS * side, dtype)
    table, memory = memory[: TABLE_ROWS * side].reshape(TABLE_ROWS, side), memory[TABLE_ROWS * side :]
    squares = memory[side * side :], memory[: side * side], table
    return Buffers(
        *squares, empty_selection(size, most), *np.empty((2, room), np.int64), *np.zeros((3, room))
    )
