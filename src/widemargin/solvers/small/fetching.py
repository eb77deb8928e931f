"""Computing a small problem's kernel rows from compiled code."""

from typing import NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.class_blocks import ClassBlocks
from widemargin.kernels.sweep import NO_SUMS, NO_WEIGHTS, Formula, PackedRows, Scratch, Weights, sweep
from widemargin.kernels.tiles import CompiledTiles
from widemargin.runtime.compiling import internal
from widemargin.runtime.vectors import MOST_LANES, item
from widemargin.solvers.kernel_rows import KernelRows, reserve

# A problem of up to this many variables needs over half of its kernel rows, so it is cheaper to compute one
# triangle, in one go. A pair of classes has more support vectors if they have many features, as these do.
_MOST_AT_ONCE, _MOST_AT_ONCE_WITH_BLOCKS = 96, 480


class KernelSource(NamedTuple):
    """Mostly the arguments of `sweep`."""

    formula: Formula
    data: PackedRows
    scratch: Scratch
    blocks: ClassBlocks
    spare_rows: int
    most_at_once: int
    missing: Indices
    segments: Indices
    no_weights: Weights
    no_sums: Floats


def kernel_source(tiles: CompiledTiles, blocks: ClassBlocks, size: int) -> KernelSource:
    """For one call on this thread, whose scratch it borrows."""
    most = 2 * tiles.spare_rows + (_MOST_AT_ONCE_WITH_BLOCKS if len(blocks.values) else _MOST_AT_ONCE)
    lists = np.empty(size, np.int64), np.zeros((2, 4), np.int64), NO_WEIGHTS, NO_SUMS
    return KernelSource(tiles.formula, tiles.right, tiles.scratch(), blocks, tiles.spare_rows, most, *lists)


@internal
def second_class_start(rows: Indices, blocks: ClassBlocks) -> int:
    """If the variables are one class and then another, whose blocks are known; otherwise 0."""
    start = changes = 0
    for i in range(1, len(rows) if len(blocks.values) else 0):
        if blocks.classes[rows[i]] != blocks.classes[rows[i - 1]]:
            start, changes = i, changes + 1
    return start if changes == 1 else 0


@internal
def fetch(
    cache: KernelRows, used: int, members: Indices, rows: Indices, second: int, source: KernelSource
) -> int:
    """Compute the kernel rows that the members lack. Returns how many are now in use.

    With a `second_class_start`, only values that the class blocks lack are computed.
    """
    formula, data, scratch, blocks, spare_rows, most_at_once, missing, segments, no_weights, no_sums = source
    count, width, new = len(rows), cache.values.shape[1], 0
    is_known = second > 0 and blocks.classes[rows[0]] < min(blocks.with_later, blocks.classes[rows[second]])
    mirrors = used == 0 and len(members) > 0 and count <= most_at_once and not is_known
    for side in range(2 if second else 1):
        begin, end, before = side * second, count if side or not second else second, new
        new += 0 if mirrors else reserve(cache, used + new, members, rows[:end], missing[new:])
        wanted = count if mirrors else before + spare_rows * (end - begin) // count if new > before else 0
        for i in range(begin, end if wanted > new else begin):
            if new < wanted and cache.slots[i] < 0:
                cache.slots[i], missing[new], new = used + new, rows[i], new + 1
        left = 0 if side else second - second % MOST_LANES
        segments[side, 0], segments[side, 2], segments[side, 3] = left, before, new
        segments[side, 1] = left if new == before or (side and mirrors) else second if side else width
    block = cache.values[used : used + new]
    listed, sides = missing[:new], segments[: 0 if is_known else 2 if second else 1]
    sweep(formula, data, rows, data, listed, no_weights, no_sums, block, sides, mirrors, scratch)

    for j in range(new if second else 0):
        start, place, is_first = blocks.starts[missing[j]], blocks.places[missing[j]], j < segments[0, 3]
        out, end = block[j], second if is_first and not is_known else count
        for i in range(np.uint64(0 if is_first else second), np.uint64(end)):
            out[i] = item(blocks.values, start + item(blocks.places, item(rows, i)))
        for i in range(np.uint64(second if is_known and not is_first else 0)):
            out[i] = item(blocks.values, item(blocks.starts, item(rows, i)) + place)
        for i in range(count, width):
            out[i] = 0
    return used + new
