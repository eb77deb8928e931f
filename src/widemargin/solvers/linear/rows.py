"""The data as the linear solvers see it: shifted rows to take products with. Dense and sparse meet here."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.centring import centred, scaled
from widemargin.kernels.layout import frozen
from widemargin.kernels.pieces import pieces
from widemargin.runtime.compiling import compiled, inlined
from widemargin.runtime.vectors import SHORT, load_short, multiply_add, prefetch, store_short, sum_of_lanes
from widemargin.solvers import plan

SPARSE_BELOW = 0.15  # the share of unusual entries under which dense data is worth compressing
NARROW = 64  # but no row this short is


class CentredRows(NamedTuple):
    """Row i is `values[i * width:][:width] − centre`, or with `starts` a row of a CSR matrix.

    Since Σβ = 0, shifting every row alike changes neither w nor the problem, only the rounding.
    """

    values: NDArray[Any]  # dense ones may have another type, but all arithmetic is in float64
    columns: NDArray[np.uint32]
    starts: Indices  # empty for dense data
    centre: Floats  # sparse values have it subtracted already
    constant: float = 0.0  # unless 0, the value of one more feature, which isn't stored

    @property
    def shape(self) -> tuple[int, int]:
        count = len(self.starts) - 1 if len(self.starts) else len(self.values) // len(self.centre)
        return count, self.width

    @property
    def is_wide(self) -> bool:
        """Whether the rows are dense, and long enough for `wide.py`."""
        return not len(self.starts) and self.width > plan.WIDE_FEATURES

    @property
    def width(self) -> int:
        return len(self.centre) + (self.constant != 0)

    @property
    def row_cost(self) -> float:
        """Roughly the nanoseconds that a product with one row takes."""
        if len(self.starts):
            return 5 + 0.7 * int(self.starts[-1]) / max(1, len(self.starts) - 1)
        return 4 + 0.15 * self.width

    @property
    def part_size(self) -> int:
        """The rows that are worth handing to another thread: 2 ms of work, and far more than one vector's.

        Wide rows are fewer, and each pass over them leaves less to Python, so a quarter of that will do.
        """
        least = (200 if len(self.starts) else 8) * self.width
        return int(max(5e5 if self.is_wide else 2e6, least) / self.row_cost) + 1

    def take(self, rows: Indices) -> Any:
        if not len(self.starts):
            return with_constant(self.values.reshape(-1, len(self.centre))[rows] - self.centre, self.constant)
        counts = self.starts[rows + 1] - self.starts[rows]
        ends = np.cumsum(counts)
        places = np.arange(counts.sum()) + np.repeat(self.starts[rows + 1] - ends, counts)
        parts = self.values[places], self.columns[places], np.append(0, ends)
        return with_constant(sparse.csr_array(parts, shape=(len(rows), len(self.centre))), self.constant)

    def columns_of(self, rows: Indices, features: Indices) -> Floats:
        """Some dense rows' entries in some features, as features × rows."""
        table, stored = self.values.reshape(-1, len(self.centre)), features[features < len(self.centre)]
        out = np.empty((len(features), len(rows)))
        out[len(stored) :] = self.constant
        for piece in pieces(len(rows), len(self.centre)):
            entries = table[rows[piece]].take(stored, axis=1)
            np.subtract(entries.T, self.centre[stored, None], out=out[: len(stored), piece])
        return out


def with_constant(X: Any, constant: float) -> Any:
    """X with a last column of this value, unless it is 0."""
    if not constant:
        return X
    column = np.full((X.shape[0], 1), constant)
    return (
        sparse.hstack([X, sparse.csr_array(column)], "csr") if sparse.issparse(X) else np.hstack([X, column])
    )


def with_rows_scaled(X: Any, factors: Floats) -> Any:
    return sparse.diags_array(factors) @ X if sparse.issparse(X) else X * factors[:, None]


def narrowed(X: Any) -> tuple[Any, Indices | slice]:
    """X without its empty columns, if they outnumber its entries as hashed features can, and those kept."""
    if not sparse.issparse(X) or X.shape[1] <= X.nnz + 1000:
        return X, slice(None)
    columns, places = np.unique(np.append(X.indices, 0), return_inverse=True)
    return sparse.csr_array((X.data, places[:-1], X.indptr), shape=(X.shape[0], len(columns))), columns


def stored_type(X: Any) -> np.dtype[Any]:
    """The type in which to read a dense array. It holds the values exactly, and each is compiled anew."""
    if X.dtype.kind == "f" and X.itemsize > 4:
        return np.dtype(np.float64)
    if X.dtype.kind == "f" or X.itemsize <= 2 or max(-int(X.min()), int(X.max())) <= 2**24:
        return np.dtype(np.float32)
    return X.dtype.newbyteorder("=")


def rescaled(X: Any, factors: Floats) -> Any:
    """Each column times a power of 2, which leaves exact whatever float32 holds exactly."""
    if sparse.issparse(X) or stored_type(X) != np.float32:
        return scaled(X, factors)
    copy = _copy(X, np.float32)
    copy[:, factors != 1] *= factors[factors != 1]
    return copy


def _copy(X: Any, dtype: Any) -> Any:
    """In pieces, which stay in the processor's cache if X lies by columns."""
    copy = np.empty(X.shape, dtype)
    for piece in pieces(*X.shape):
        copy[piece] = X[piece]
    return copy


def shifted_rows(X: Any, centre: Floats) -> CentredRows:
    """Wrap a dense array, which is copied unless it lies by rows in its `stored_type`, or a canonical CSR
    array, which is copied if it has offsets.
    """
    if not sparse.issparse(X):
        values = (
            X
            if X.dtype == (dtype := stored_type(X)) and X.flags.c_contiguous and X.flags.aligned
            else _copy(X, dtype)
        )
        return _frozen(np.asarray(values).reshape(-1), np.empty(0, np.uint32), np.empty(0, np.int64), centre)
    X = centred(X, centre)
    columns = X.indices.view(np.uint32) if X.indices.dtype == np.int32 else X.indices.astype(np.uint32)
    return _frozen(X.data, columns, X.indptr.astype(np.int64), centre)


def compressed(data: CentredRows) -> CentredRows:
    """Dense rows in sparse form, if most of their entries equal the centre's."""
    if len(data.starts) or data.width <= NARROW:
        return data
    count = len(data.values) // data.width
    sample = data.values.reshape(count, -1)[:: count // 32 + 1]
    if np.count_nonzero(sample != data.centre) > SPARSE_BELOW * sample.size:
        return data
    room = int(2 * SPARSE_BELOW * len(data.values)) + data.width  # pages that stay untouched cost nothing
    parts = np.empty(room), np.empty(room, np.uint32), np.zeros(count + 1, np.int64)
    return _frozen(*parts, data.centre) if _compress(data, *parts) else data


def combinations(data: CentredRows, offsets: Indices, rows: Indices, factors: Floats) -> Floats:
    """Σ factor·row from offsets[k] to offsets[k + 1], by compensated summation."""
    totals = np.zeros((len(offsets) - 1, data.width))
    _combine(
        data, offsets, rows, factors, 8 + int(4 * data.width / data.row_cost), totals, np.empty(data.width)
    )
    return totals


def combination(data: CentredRows, rows: Indices, factors: Floats) -> Floats:
    return combinations(data, np.array([0, len(rows)]), rows, factors)[0]


def _frozen(*parts: Any) -> CentredRows:
    return CentredRows._make([*(frozen(np.ascontiguousarray(part)) for part in parts), 0.0])


@compiled
def _compress(dense: CentredRows, values: Floats, columns: NDArray[np.uint32], starts: Indices) -> bool:
    """Store the entries that differ from the centre. False if there is no room for them."""
    width, used = len(dense.centre), 0
    for row in range(len(starts) - 1):
        if used + width > len(values):
            return False
        entries = dense.values[row * width : (row + 1) * width]
        for j in range(width):
            value = entries[j] - dense.centre[j]
            values[np.uint64(used)], columns[np.uint64(used)] = value, j
            used += value != 0
        starts[row + 1] = used
    return True


@inlined
def after(items: Indices, i: int) -> int:
    return items[i + (i + 1 < len(items))]


@inlined
def dot(data: CentredRows, row: int, vector: Floats, following: int) -> float:
    """Meanwhile it asks memory for the first half of the dense row that is `following`."""
    values, columns, starts, centre, constant = data
    last = constant * vector[len(centre)] if constant else 0.0
    if not len(starts):
        width, whole = len(centre), len(centre) & -SHORT
        total = load_short(centre, 0, 0)
        for j in range(0, whole, SHORT):
            prefetch(values, following * width + (j >> 1))
            entries = load_short(values, row * width + j, SHORT) - load_short(centre, j, SHORT)
            total = multiply_add(entries, load_short(vector, j, SHORT), total)
        if whole < width:
            left = width - whole
            entries = load_short(values, row * width + whole, left) - load_short(centre, whole, left)
            total = multiply_add(entries, load_short(vector, whole, left), total)
        return sum_of_lanes(total) + last
    k, end, one = np.uint64(starts[row]), np.uint64(starts[row + 1]), np.uint64(1)
    even, odd = 0.0, last
    while k + one < end:
        even += values[k] * vector[columns[k]]
        odd += values[k + one] * vector[columns[k + one]]
        k += one + one
    if k < end:
        even += values[k] * vector[columns[k]]
    return even + odd


@inlined
def add(data: CentredRows, row: int, factor: float, vector: Floats, following: int) -> None:
    """And this asks for the second half, so that memory is never idle in a visit that does both."""
    values, columns, starts, centre, constant = data
    if constant:
        vector[len(centre)] += factor * constant
    if len(starts):
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            vector[columns[k]] += factor * values[k]
        return
    width, whole = len(centre), len(centre) & -SHORT
    for j in range(0, whole, SHORT):
        prefetch(values, following * width + ((width + j) >> 1))
        entries = load_short(values, row * width + j, SHORT) - load_short(centre, j, SHORT)
        store_short(vector, j, SHORT, multiply_add(entries, factor, load_short(vector, j, SHORT)))
    if whole < width:
        left = width - whole
        entries = load_short(values, row * width + whole, left) - load_short(centre, whole, left)
        store_short(vector, whole, left, multiply_add(entries, factor, load_short(vector, whole, left)))


@inlined
def fetch(data: CentredRows, row: int) -> None:
    """Ask memory for the start of a row. The processor follows a longer one by itself."""
    is_sparse = len(data.starts) > 0
    first = data.starts[row] if is_sparse else row * len(data.centre)
    count = data.starts[row + 1] - first if is_sparse else len(data.centre)
    for place in range(first, first + min(count, 64) + 7, 8):
        prefetch(data.values, place)
        prefetch(data.columns, place * is_sparse)


@compiled(reorder=True)
def squared_norms(data: CentredRows, rows: Indices, out: Floats) -> None:
    width = len(data.centre)
    for i in range(len(rows)):
        total = data.constant**2
        if len(data.starts):
            for k in range(np.uint64(data.starts[rows[i]]), np.uint64(data.starts[rows[i] + 1])):
                total += data.values[k] ** 2
        else:
            entries = data.values[rows[i] * width :]
            for j in range(width):
                total += (entries[j] - data.centre[j]) ** 2
        out[i] = total


@compiled
def add_squares(data: CentredRows, rows: Indices, factors: Floats, out: Floats) -> None:
    """Add the squares of these rows' entries, times their factors, to `out`, column by column."""
    width = len(data.centre)
    for i in range(len(rows)):
        if data.constant:
            out[width] += factors[i] * data.constant**2
        if len(data.starts):
            for k in range(data.starts[rows[i]], data.starts[rows[i] + 1]):
                out[data.columns[k]] += factors[i] * data.values[k] ** 2
        else:
            entries = data.values[rows[i] * width :]
            for j in range(width):
                out[j] += factors[i] * (entries[j] - data.centre[j]) ** 2


@compiled
def unpack(data: CentredRows, rows: Indices, factors: Floats, out: Floats) -> None:
    """Dense rows times their factors. Any column beyond the features is the constant's, or else a 1."""
    width = len(data.centre)
    for i in range(len(rows)):
        entries, row, factor = data.values[rows[i] * width :], out[i], factors[i]
        for j in range(width):
            row[j] = factor * (entries[j] - data.centre[j])
        for j in range(width, len(row)):
            row[j] = factor * (data.constant if data.constant else 1.0)


@compiled
def products(data: CentredRows, rows: Indices, vector: Floats, bias: float, out: Floats) -> None:
    for i in range(len(rows)):
        out[i] = dot(data, rows[i], vector, after(rows, i)) + bias


@compiled
def products_by_stretch(
    data: CentredRows, offsets: Indices, rows: Indices, vectors: Floats, out: Floats
) -> None:
    for k in range(len(offsets) - 1):
        span = slice(offsets[k], offsets[k + 1])
        products(data, rows[span], vectors[k], 0.0, out[span])


@compiled
def _combine(
    data: CentredRows,
    offsets: Indices,
    rows: Indices,
    factors: Floats,
    block: int,
    totals: Floats,
    pending: Floats,
) -> None:
    """Kahan's summation, by blocks of rows: what the total can't take up stays pending."""
    for k in range(len(totals)):
        total, waiting = totals[k], 0
        for j in range(len(total)):
            pending[j] = 0.0
        for i in range(offsets[k], offsets[k + 1]):
            if factors[i] != 0:
                add(data, rows[i], factors[i], pending, after(rows, i))
                waiting += 1
            if waiting == block or i == offsets[k + 1] - 1:
                waiting = 0
                for j in range(len(total)):
                    before = total[j]
                    total[j] = before + pending[j]
                    pending[j] -= total[j] - before
