"""The memory that one thread works in, and its way to the kernel from compiled code."""

from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.sweep import NO_SUMS, NO_WEIGHTS, Array, Formula, PackedRows, Scratch, Weights, sweep
from widemargin.kernels.tiles import CompiledTiles
from widemargin.runtime.compiling import internal
from widemargin.runtime.vectors import aligned_empty, padded
from widemargin.solvers.kernel_rows import KernelRows, reserve
from widemargin.solvers.smo import TABLE_ROWS
from widemargin.solvers.working_set import Selection, empty_selection

_WORKING_SET = 448  # variables, whose kernel then shares the processor's cache with the rows it came from


class KernelSource(NamedTuple):
    """The arguments of `sweep`."""

    formula: Formula
    data: PackedRows
    scratch: Scratch
    spare_rows: int
    missing: Indices
    segment: Indices
    no_weights: Weights
    no_sums: Floats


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


def kernel_source(tiles: CompiledTiles, size: int) -> KernelSource:
    """For one call on this thread, whose scratch it borrows."""
    lists = np.empty(size, np.int64), np.zeros((1, 4), np.int64), NO_WEIGHTS, NO_SUMS
    return KernelSource(tiles.formula, tiles.right, tiles.scratch(), tiles.spare_rows, *lists)


@internal
def fetch(cache: KernelRows, used: int, members: Indices, rows: Indices, source: KernelSource) -> int:
    """Compute the kernel rows that the members lack. Returns how many are now in use."""
    formula, data, scratch, spare_rows, missing, segment, no_weights, no_sums = source
    new = reserve(cache, used, members, rows, missing)
    if new:
        for i in range(len(rows)):
            if new < spare_rows and cache.slots[i] < 0:
                cache.slots[i], missing[new], new = used + new, rows[i], new + 1
        block = cache.values[used : used + new]
        segment[0, 1], segment[0, 3] = block.shape[1], new
        sweep(formula, data, rows, data, missing[:new], no_weights, no_sums, block, segment, scratch)
    return used + new
