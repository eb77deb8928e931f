"""Passes over the data that come before a fit: duplicates, an order for the rows, and the variance."""

import numpy as np

from widemargin.kernels.digests import row_digests
from widemargin.kernels.layout import Matrix, columns_of, entries_of, is_dense, row_sums
from widemargin.kernels.pieces import in_float64, is_float64, kept_as, pieces, pieces_of, rows_in_float64
from widemargin.kernels.sweep import Array
from widemargin.runtime.compiling import compiled
from widemargin.runtime.vectors import item

_TELLING_COLUMNS = 16  # enough to tell most wide rows apart, at a glance
_MIXERS = np.random.default_rng(0).integers(0, 2**63, 1024, np.uint64) * np.uint64(2) + np.uint64(1)


def first_duplicates(X: Matrix, rows: Array, tags: Array) -> Array:
    """For each of `rows`, the place among them of the first with the same values and the same tag."""
    if not is_dense(X) or X.shape[1] <= 4 * _TELLING_COLUMNS:
        return _first_duplicates(X, rows, tags)
    firsts = _first_duplicates(X[:, :: X.shape[1] // _TELLING_COLUMNS], rows, tags)
    alike = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
    firsts[alike] = alike[_first_duplicates(X, rows[alike], tags[alike])]
    return firsts


def _first_duplicates(X: Matrix, rows: Array, tags: Array) -> Array:
    X = kept_as(X)
    if not is_float64(X):  # digests stand in for the rows
        parts = [row_digests(rows_in_float64(X, rows[piece])) for piece in pieces(len(rows), X.shape[1])]
        X, rows = np.concatenate(parts), np.arange(len(rows))
    table, firsts = np.full(2 << len(rows).bit_length(), -1), np.empty(len(rows), np.int64)
    _find_duplicates(*entries_of(X), columns_of(X), rows, tags + 0.0, _MIXERS, table, firsts)
    return firsts


@compiled
def _find_duplicates(
    values: Array,
    starts: Array,
    columns: Array,
    rows: Array,
    tags: Array,
    mixers: Array,
    table: Array,
    out: Array,
) -> None:
    half = np.uint64(32)
    for place in range(len(rows)):
        start, length = starts[rows[place]], starts[rows[place] + 1] - starts[rows[place]]
        key = np.float64(tags[place]).view(np.uint64)
        key = (key ^ (key >> half)) * mixers[0]
        for k in range(length):
            bits = np.float64(item(values, start + k) + 0.0).view(np.uint64)  # −0 + 0 is 0
            if len(columns):
                bits += np.uint64(item(columns, start + k))
            key += (bits ^ (bits >> half)) * item(mixers, (k + 1) & 1023) * np.uint64(2 * (k >> 10) + 1)
        slot = np.int64((key ^ (key >> half)) * mixers[1] >> np.uint64(24)) & (len(table) - 1)
        while table[slot] >= 0:
            other = table[slot]
            offset = starts[rows[other]]
            k, same = 0, tags[other] == tags[place] and starts[rows[other] + 1] - offset == length
            while same and k < length:
                same = item(values, start + k) == item(values, offset + k)
                same &= len(columns) == 0 or item(columns, start + k) == item(columns, offset + k)
                k += 1
            if same:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = place
        out[place] = table[slot]


def projections(X: Matrix, seed: int = 0) -> Array:
    """Each row's place along an arbitrary direction: an order that doesn't depend on the rows' own."""
    if is_dense(X):
        along = erratic(np.arange(X.shape[1]), seed)
        return np.concatenate([np.einsum("ij,j->i", in_float64(X[piece]), along) for piece in pieces_of(X)])
    is_wide = X.shape[1] > X.nnz
    along = erratic(X.indices, seed) if is_wide else erratic(np.arange(X.shape[1]), seed)[X.indices]
    return row_sums(X.indptr, X.data * along)


def erratic(places: Array, seed: int) -> Array:
    """Numbers with no simple relations. Seeding a generator would take as long as a small fit."""
    return np.sin((places + 1.0) ** 1.5 * (1 + seed / 1024 % 4099))


def variance(X: Matrix, rows: Array, weights: Array) -> float:
    """The variance of all the cells of these rows, each row counted by its weight."""
    moments = np.zeros(3)
    if is_float64(X):
        _add_moments(*entries_of(X), X.shape[1], rows, weights, moments)
    else:
        for piece in pieces(len(rows), X.shape[1]):
            part = rows_in_float64(X, rows[piece])
            _add_moments(*entries_of(part), X.shape[1], np.arange(len(part)), weights[piece], moments)
    return float(moments[2]) / float(moments[0])


@compiled(reorder=True)
def _add_moments(
    values: Array, starts: Array, width: int, rows: Array, weights: Array, moments: Array
) -> None:
    """To the total weight, the mean, and the weighted sum of squared distances from it."""
    total, mean, squares = moments[0], moments[1], moments[2]
    for place in range(len(rows)):
        start, stop = starts[rows[place]], starts[rows[place] + 1]
        # Measuring from one of the row's own values makes a constant row exactly constant.
        origin, own_mean = item(values, start) if stop - start == width else 0.0, 0.0
        for entry in range(start, stop):
            own_mean += item(values, entry) - origin
        own_mean = origin + own_mean / width
        own_squares = (width - stop + start) * own_mean * own_mean
        for entry in range(start, stop):
            own_squares += (item(values, entry) - own_mean) * (item(values, entry) - own_mean)
        weight, distance = weights[place], own_mean - mean
        is_first = total == 0
        if not is_first:
            squares += weight * distance * distance * (total / (total + weight))
        squares += weight * own_squares / width
        total += weight
        mean = own_mean if is_first else mean + distance * (weight / total)
    moments[0], moments[1], moments[2] = total, mean, squares
