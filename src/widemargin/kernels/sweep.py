"""The compiled tile: a pairwise quantity, then a scalar map, then weighted sums.

A long vector of *left* rows is transposed into a panel. The *right* rows then pass by in chunks, so every
operation runs down the lanes, and a row's result doesn't depend on which rows share its panel.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.runtime.compiling import compiled, internal
from widemargin.runtime.vectors import (
    SQUARE,
    add_to_float64,
    exp2,
    filled,
    item,
    lanes,
    load,
    long_filled,
    long_lanes,
    long_load,
    magnitude,
    multiply_add,
    store,
    transpose,
    with_sign_of,
)

Array = NDArray[Any]

# Pairwise quantities. EXPANDED is SQUARED by way of norms and a product: cheaper, but it can cancel.
PRODUCT, SQUARED, EXPANDED, ABSOLUTE, LOOKUP = range(5)
# Scalar maps of q: 2^(factor·q), (factor·q + offset)^degree, and tanh of (factor·q + offset)·ln(2)/2.
EXPONENTIAL, POWER, TANH = range(3)

GROUP = 6  # right rows whose sums stay in registers
CHUNK = 8 * GROUP  # right rows whose tile stays in the first cache
_COLUMNS = 512  # of the panel, which then stay in the second cache while a chunk passes by
_IN_ORDER = np.arange(SQUARE)
# Distances over sparse columns come from norms and products. Their rounding is this many times float64's,
# or less, as long as the norms are no more than this many times the distance or the kernel's width.
CANCELLATION = 1e3


class Formula(NamedTuple):
    pairwise: int
    scalar_map: int
    factor: float = 1.0
    offset: float = 0.0
    degree: int = 1


class PackedRows(NamedTuple):
    """Rows in two parts. Pairwise quantities are sums over columns, so the parts' shares simply add."""

    dense: Array  # for LOOKUP, the right rows hold the kernel values
    starts: Array  # the sparse part, as in CSR
    columns: Array
    values: Array
    norms: Array  # each row's distance from the origin over the columns that are handled by products


class Weights(NamedTuple):
    """A CSR matrix with a row for each sum, and a column for each right row that is swept."""

    starts: Array
    positions: Array
    values: Array

    @classmethod
    def of_matrix(cls, matrix: Any) -> "Weights":
        matrix = matrix.tocsr()
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)

    def as_matrix(self, columns: int) -> Any:
        from scipy import sparse

        return sparse.csr_array((self.values, self.positions, self.starts), (len(self.starts) - 1, columns))

    def of_columns(self, piece: slice, columns: int) -> "Weights":
        if piece.stop >= columns and not piece.start:
            return self
        return self.of_matrix(self.as_matrix(columns)[:, piece])


class Scratch(NamedTuple):
    panel: Array  # for each vector of left rows, one for each dense column
    sparse_panel: Array  # a long vector for each sparse column in use, after one of zeros
    slots: Array  # where each sparse column is in that panel; all 0 between sweeps
    tile: Array  # a long vector for each row of a chunk, one for the left rows' norms, and a spare
    members: Array  # the left row in each lane
    cursors: Array  # how far each sum has come


def _dense_share(accumulate: Callable[..., Any]) -> Any:
    @internal
    def share(panel: Array, parts: int, dense: Array, chunk: Array, tile: Array) -> None:
        width, step, pitch, last = dense.shape[1], lanes(panel), long_lanes(panel), len(chunk) - 1
        for begin in range(0, max(width, 1), _COLUMNS):
            for j in range(0, len(chunk), GROUP):
                a0, a1 = item(chunk, j) * width, item(chunk, min(j + 1, last)) * width
                a2, a3 = item(chunk, min(j + 2, last)) * width, item(chunk, min(j + 3, last)) * width
                a4, a5 = item(chunk, min(j + 4, last)) * width, item(chunk, min(j + 5, last)) * width
                for part in range(parts if step < pitch else 1):
                    s0 = s1 = s2 = s3 = s4 = s5 = filled(panel, 0)
                    at = j * pitch + part * step
                    for column in range(begin, min(begin + _COLUMNS, width)):
                        left = load(panel, (part * width + column) * step)
                        s0 = accumulate(s0, left, item(dense, a0 + column))
                        s1 = accumulate(s1, left, item(dense, a1 + column))
                        s2 = accumulate(s2, left, item(dense, a2 + column))
                        s3 = accumulate(s3, left, item(dense, a3 + column))
                        s4 = accumulate(s4, left, item(dense, a4 + column))
                        s5 = accumulate(s5, left, item(dense, a5 + column))
                    if begin:
                        s0, s1 = s0 + load(tile, at), s1 + load(tile, at + pitch)
                        s2, s3 = s2 + load(tile, at + 2 * pitch), s3 + load(tile, at + 3 * pitch)
                        s4, s5 = s4 + load(tile, at + 4 * pitch), s5 + load(tile, at + 5 * pitch)
                    store(tile, at, s0)
                    store(tile, at + pitch, s1)
                    store(tile, at + 2 * pitch, s2)
                    store(tile, at + 3 * pitch, s3)
                    store(tile, at + 4 * pitch, s4)
                    store(tile, at + 5 * pitch, s5)

    return share


_products = _dense_share(internal(lambda total, x, z: multiply_add(x, z, total)))
_squares = _dense_share(internal(lambda total, x, z: multiply_add(x - z, x - z, total)))
_magnitudes = _dense_share(internal(lambda total, x, z: total + magnitude(x - z)))


@internal
def _pack(left: PackedRows, parts: int, scratch: Scratch) -> None:
    panel, sparse_panel, slots, tile, members, _ = scratch
    step, width, used = lanes(panel), left.dense.shape[1], 0
    whole = width - width % SQUARE
    for lane in range(parts * step):
        row, at = item(members, lane), (lane - lane % step) * width + lane % step
        for column in range(0, 0 if lane % SQUARE else whole, SQUARE):
            transpose(left.dense, members, lane, column, panel, at + column * step, step)
        for column in range(whole, width):
            panel[np.uint64(at + column * step)] = item(left.dense, row * width + column)
        tile[CHUNK, lane] = item(left.norms, row)
        for entry in range(item(left.starts, row), item(left.starts, row + 1) if len(slots) else 0):
            own = np.uint64(item(left.columns, entry))
            if slots[own] == 0:
                used += long_lanes(panel)
                slots[own] = used
                store(sparse_panel, used, long_filled(panel, 0))
            sparse_panel[np.uint64(slots[own] + lane)] = item(left.values, entry)


@internal
def _add_sparse_share(pairwise: int, right: PackedRows, chunk: Array, scratch: Scratch) -> None:
    _, starts, columns, values, norms = right
    _, panel, slots, tile, _, _ = scratch
    pitch = long_lanes(tile)
    for j in range(len(chunk)):
        row, total = item(chunk, j), long_filled(tile, 0)
        entries = range(item(starts, row), item(starts, row + 1))
        if pairwise == ABSOLUTE:
            for entry in entries:
                left = long_load(panel, item(slots, item(columns, entry)))
                total = total + (magnitude(left - item(values, entry)) - magnitude(left))
            total = total + long_load(tile, j * pitch) + long_load(tile, CHUNK * pitch)
        else:
            for entry in entries:
                left = long_load(panel, item(slots, item(columns, entry)))
                total = multiply_add(left, item(values, entry), total)
            if pairwise == SQUARED:
                total = multiply_add(total, -2, long_load(tile, CHUNK * pitch) + item(norms, row))
            total = total + long_load(tile, j * pitch)
            if pairwise == EXPANDED:
                total = multiply_add(total, -2, long_load(tile, CHUNK * pitch) + item(norms, row))
        store(tile, j * pitch, total)


@internal
def _distance(is_squared: bool, left: PackedRows, i: int, right: PackedRows, j: int) -> float:
    """From differences alone, which is slow but can't cancel."""
    total = 0.0
    for column in range(left.dense.shape[1]):
        difference = left.dense[i, column] - right.dense[j, column]
        total += difference * difference if is_squared else abs(difference)
    one, one_end, other, other_end = left.starts[i], left.starts[i + 1], right.starts[j], right.starts[j + 1]
    while one < one_end or other < other_end:
        takes_one = other == other_end or (one < one_end and left.columns[one] <= right.columns[other])
        takes_other = one == one_end or (other < other_end and right.columns[other] <= left.columns[one])
        difference = (left.values[one] if takes_one else 0.0) - (right.values[other] if takes_other else 0.0)
        total += difference * difference if is_squared else abs(difference)
        one, other = one + takes_one, other + takes_other
    return total


@internal
def _apply_map(formula: Formula, tile: Array, count: int, parts: int, out: Array, start: int) -> None:
    step, factor, offset = lanes(tile), filled(tile, formula.factor), filled(tile, formula.offset)
    pitch, stride = long_lanes(tile), out.shape[1]
    for lane in range(0, parts * step if step < pitch else step, step):
        if formula.scalar_map == EXPONENTIAL:
            for j in range(count):
                # A distance that cancelled to just under 0 must not come out large.
                store(out, start + j * stride + lane, exp2(magnitude(load(tile, j * pitch + lane)) * factor))
            continue
        for j in range(count):
            base, value = multiply_add(load(tile, j * pitch + lane), factor, offset), filled(tile, 1)
            if formula.scalar_map == POWER:
                degree = formula.degree
                while degree:
                    if degree & 1:
                        value = value * base
                    base, degree = base * base, degree >> 1
            else:
                decay = exp2(0 - magnitude(base))
                value = with_sign_of((1 - decay) / (1 + decay), base)
            store(out, start + j * stride + lane, value)


@internal
def _mirror(block: Array, top: int, bottom: int, left: int, right: int) -> None:
    """Copy a rectangle to the other side of the diagonal."""
    stride = block.shape[1]
    whole_bottom, whole_right = bottom - (bottom - top) % SQUARE, right - (right - left) % SQUARE
    for column in range(left, whole_right, SQUARE):
        for row in range(top, whole_bottom, SQUARE):
            transpose(block[row:], _IN_ORDER, 0, column, block, column * stride + row, stride)
    for column in range(left, right):
        for row in range(whole_bottom if column < whole_right else top, bottom):
            block[np.uint64(column), np.uint64(row)] = item(block, row * stride + column)


@internal(reorder=True)
def _look_up(
    values: Array,
    left_rows: Array,
    right_rows: Array,
    weights: Weights,
    sums: Array,
    block: Array,
    segment: Array,
) -> None:
    """`sweep` for stored values. They come from main memory, so each kernel row is read in one go."""
    end = segment[1]
    places = range(np.uint64(segment[0]), np.uint64(min(end, len(left_rows))))
    for j in range(len(block)):
        row, out = values[right_rows[j]], block[j]
        for i in places:
            out[i] = item(row, left_rows[i])
        for i in range(len(left_rows), end):
            out[i] = 0
    for output in range(len(sums)):
        total, stop = sums[output], weights.starts[output + 1] - (len(right_rows) - segment[3])
        for entry in range(
            weights.starts[output] + segment[2], stop, 2
        ):  # two rows keep more reads in flight
            partner = min(entry + 1, stop - 1)
            one = values[right_rows[weights.positions[entry]]]
            other = values[right_rows[weights.positions[partner]]]
            weight, other_weight = weights.values[entry], weights.values[partner] * (partner - entry)
            for i in places:
                total[i] += weight * item(one, left_rows[i]) + other_weight * item(other, left_rows[i])


@compiled
def sweep(
    formula: Formula,
    left: PackedRows,
    left_rows: Array,
    right: PackedRows,
    right_rows: Array,
    weights: Weights,
    sums: Array,
    block: Array,
    segments: Array,
    mirrors: bool,
    scratch: Scratch,
) -> None:
    """For each (a, b, c, d) in `segments`, evaluate K between `left_rows[a:b]` and `right_rows[c:d]`.

    With K[j, i] the value for right row j and left row i: if `block` has rows, K goes there; otherwise
    weights @ K is added to `sums`. The block has room for whole vectors of left rows. Only a single sum,
    with a weight for every right row, can take a part of those rows.

    If it `mirrors`, the left rows are the right ones. Only values with j ≤ i are computed, and go to
    K[i, j] too.
    """
    panel, tile, members, cursors = scratch.panel, scratch.tile, scratch.members, scratch.cursors
    step, pairwise = long_lanes(tile), formula.pairwise
    for number in range(len(segments)):
        if pairwise == LOOKUP:
            _look_up(right.dense, left_rows, right_rows, weights, sums, block, segments[number])
            continue
        end, right_begin = segments[number, 1], segments[number, 2]
        for first in range(segments[number, 0], end, step):
            stop_left = min(first + step, end, len(left_rows))
            right_end = min(segments[number, 3], stop_left) if mirrors else segments[number, 3]
            for lane in range(step):
                members[lane] = left_rows[min(first + lane, stop_left - 1)]
            parts = -(-min(end - first, step) // lanes(tile))  # the vectors that have any left rows
            _pack(left, parts, scratch)
            for output in range(len(sums)):
                cursors[output] = weights.starts[output] + right_begin

            for passed in range(right_begin, right_end, CHUNK):
                chunk = right_rows[passed : min(passed + CHUNK, right_end)]
                if pairwise == SQUARED:
                    _squares(panel, parts, right.dense, chunk, tile)
                elif pairwise == ABSOLUTE:
                    _magnitudes(panel, parts, right.dense, chunk, tile)
                else:
                    _products(panel, parts, right.dense, chunk, tile)
                if pairwise == EXPANDED or len(scratch.slots):
                    _add_sparse_share(pairwise, right, chunk, scratch)
                if len(scratch.slots) and (pairwise == SQUARED) | (pairwise == ABSOLUTE):
                    for j in range(len(chunk)):
                        norm = right.norms[chunk[j]]
                        for lane in range(
                            parts * lanes(tile) if -formula.factor * norm > CANCELLATION else 0
                        ):
                            if not tile[j, lane] * CANCELLATION > norm:
                                tile[j, lane] = _distance(
                                    pairwise == SQUARED, left, members[lane], right, chunk[j]
                                )

                out, start = (block, passed * block.shape[1] + first) if len(block) else (tile, 0)
                _apply_map(formula, tile, len(chunk), parts, out, start)
                if mirrors:
                    _mirror(block, passed, passed + len(chunk), first, stop_left)
                for output in range(len(sums)):
                    entry, stop = item(cursors, output), item(weights.starts, output + 1)
                    total = long_filled(tile, 0)
                    while entry < stop and item(weights.positions, entry) < passed + len(chunk):
                        value = long_load(tile, (item(weights.positions, entry) - passed) * step)
                        total = multiply_add(value, item(weights.values, entry), total)
                        entry += 1
                    if entry == item(cursors, output):
                        continue
                    cursors[output] = entry
                    if first + step <= end:
                        add_to_float64(sums, output * sums.shape[1] + first, total)
                    else:
                        store(tile, (CHUNK + 1) * step, total)
                        for lane in range(end - first):
                            sums[output, first + lane] += tile[CHUNK + 1, lane]

            if len(scratch.slots):
                for lane in range(parts * lanes(tile)):
                    for entry in range(left.starts[members[lane]], left.starts[members[lane] + 1]):
                        scratch.slots[left.columns[entry]] = 0


NO_SUMS = np.zeros((0, 0))
NO_WEIGHTS = Weights(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0))
