"""The tile on matrix products (GEMM): for GPUs, for very wide rows, and for work not worth compiling for.

The arithmetic uses only the array API. Squared distances come from norms and products, ‖x‖² + ‖z‖² − 2x·z,
which can cancel. So rows are centred; a few vast columns, such as timestamps, go by differences; and where
two rows are still far from the centre and near each other, their distance is recomputed from differences.
The Laplacian kernel has no products, and all its columns go by differences.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from widemargin.kernels import sweep
from widemargin.kernels.layout import Matrix, is_dense, medians, row_sums, to_dense
from widemargin.kernels.sweep import Array, Formula, Weights
from widemargin.kernels.tiles import Tiles, single_sum
from widemargin.runtime.device import HOST, Device, DeviceArray, Places, as_index
from widemargin.runtime.interrupts import check_interrupts
from widemargin.runtime.threads import parallel_map, single_threaded_blas

# A row's *reach* is γ × its squared norm. An RBF value from products is off by about that many roundoffs.
_NEAR = 8.0  # up to which centring isn't worth a copy
FAR = 100.0  # beyond which a row's values are checked for cancellation
_OVERFLOWING = 1e30  # beyond which float32 may give NaN or infinity
_EXPONENT_ROUNDOFFS = 1000.0  # times the reach: far more than an exponent from products is off by
_MOST_APART = 8  # columns that go by differences, each of which costs as much as the rest of a narrow tile
_MOST_FAR = 1 / 16  # of the rows. With more, the compiled tile may be quicker
_SAMPLED = 32  # rows: enough for a median within the bulk of a column
_PIECE = 512  # rows on each side, at which GEMM reaches its full rate
_FEW_ROWS = 8  # features for each row, from which threads had better share the columns than the rows
_RUN = 32  # terms that are summed in float32, before their sum joins the others in float64
_MOST_DENSE_SUMS = 64  # more have mostly zeros among their weights, as class pairs do
_SPARSEST, _NARROWEST_BAND = 4, 8  # factors stored for each weight, unless a band would have fewer rows


class Operand(NamedTuple):
    """Rows made ready for the tile. The first three arrays are on the device."""

    rows: Matrix  # for products, about the centre; None if the kernel has none
    norms: DeviceArray  # squared; None if `rows` has them as a column: see `in_float32`
    apart: DeviceArray  # the columns that go by differences, or None
    source: Matrix  # the rows as they were given, of which these are the `numbers`
    numbers: Array
    reach: Array  # zeros unless the kernel is RBF
    device: Device

    def take(self, places: Places) -> "Operand":
        """Consecutive rows aren't copied."""
        device, chosen = self.device, as_index(places)
        rows, norms, apart = (None if part is None else device.rows(part, places) for part in self[:3])
        return Operand(rows, norms, apart, self.source, self.numbers[chosen], self.reach[chosen], device)

    @np.errstate(over="ignore", invalid="ignore")
    def in_float32(self, formula: Formula) -> "Operand":
        """The rows in the kernel's units, so that their product needs no factor.

        RBF rows end in −reach and 1. With those two swapped on one side, the product is the whole exponent.
        """
        device, xp, (count, width) = self.device, self.device.xp, self.rows.shape
        is_rbf = formula.pairwise == sweep.SQUARED
        scale = math.sqrt(2 * _gamma(formula) if is_rbf else formula.factor)
        rows = xp.empty((count, width + 2 * is_rbf), dtype=xp.float32, device=device.place)
        for part in slices(count, device.tile_values() // width):
            rows[part, :width] = xp.astype(self.rows[part, :] * scale, xp.float32)
        if is_rbf:
            rows[:, width] = xp.astype(self.norms * -_gamma(formula), xp.float32)
            rows[:, width + 1] = 1.0
        return self._replace(rows=rows, norms=None)


class Frame(NamedTuple):
    """How the rows on both sides of a tile become operands."""

    formula: Formula
    centre: Array | None = None
    apart: Array | None = None  # the columns that go by differences

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def choose(cls, formula: Formula, X: Matrix) -> "Frame":
        """For rows like these, which are on the host. Only the tile's speed depends on the choice."""
        if formula.pairwise != sweep.SQUARED or not is_dense(X):
            return cls(formula)
        sample, gamma = X[:: len(X) // _SAMPLED | 1].astype(np.float64, copy=False), _gamma(formula)
        if gamma * np.vecdot(sample, sample).max(initial=0.0) <= _NEAR:
            return cls(formula)
        centre = medians(sample)
        shares = gamma * ((sample - centre) ** 2).mean(axis=0)
        order = shares.argsort()
        vast = order[shares[order].cumsum() > FAR / 4]
        return cls(formula, centre, vast if 0 < len(vast) <= _MOST_APART else None)

    @property
    def keeps_sparse(self) -> bool:
        return self.centre is None and self.formula.pairwise != sweep.ABSOLUTE

    @np.errstate(over="ignore", invalid="ignore")
    def operand(self, X: Matrix, device: Device = HOST) -> Operand:
        """X is on the device. Rows in float64 that need no centre aren't copied."""
        xp, count, X = device.xp, X.shape[0], X if self.keeps_sparse else to_dense(X)
        numbers, reach, apart = np.arange(count), np.zeros(count), None
        if self.formula.pairwise == sweep.ABSOLUTE:
            return Operand(None, None, xp.astype(X, xp.float64, copy=False), X, numbers, reach, device)
        if hasattr(X, "indptr"):
            rows, norms = X, row_sums(X.indptr, X.data**2)
        else:
            rows = xp.astype(X, xp.float64, copy=self.centre is not None)
            if self.apart is not None:
                apart = xp.take(rows, device.upload(self.apart), axis=1)
                for column in self.apart.tolist():
                    rows[:, column] = float(self.centre[column])  # type: ignore[index]
            if self.centre is not None:
                rows -= device.upload(self.centre)
            norms = device.squared_norms(rows)
        if self.formula.pairwise == sweep.SQUARED:
            reach = np.nan_to_num(_gamma(self.formula) * device.download(norms), nan=np.inf, posinf=np.inf)
        return Operand(rows, norms, apart, X, numbers, reach, device)


def operand_for(formula: Formula, X: Matrix) -> Operand | None:
    """For rows on the host. None if products wouldn't do most of the work, so the compiled tile wins."""
    if formula.pairwise not in (sweep.PRODUCT, sweep.SQUARED):
        return None
    operand = Frame.choose(formula, X).operand(X)
    allowed = _MOST_FAR * len(X) if is_dense(X) else 0  # sparse rows are made dense to be subtracted
    return operand if np.count_nonzero(operand.reach > FAR) <= allowed else None


def _gamma(formula: Formula) -> float:
    return -formula.factor * math.log(2)


@np.errstate(over="ignore", invalid="ignore")
def kernel_values(
    formula: Formula, left: Operand, right: Operand, products: DeviceArray = None
) -> DeviceArray:
    """K[j, i] for right row j and left row i. Their `products`, if known in float64, are overwritten."""
    xp = left.device.xp
    if formula.scalar_map == sweep.EXPONENTIAL:
        return xp.exp(_exponents(formula, left, right, products))
    values = to_dense(right.rows @ left.rows.T) if products is None else products
    if right.norms is not None and formula.factor != 1:
        values *= formula.factor
    if formula.offset:
        values += formula.offset
    if formula.scalar_map == sweep.TANH:
        return xp.tanh(values * (math.log(2) / 2))
    return values if formula.degree == 1 else values**formula.degree


def _exponents(formula: Formula, left: Operand, right: Operand, products: DeviceArray) -> DeviceArray:
    xp, gamma = left.device.xp, _gamma(formula)
    if formula.pairwise == sweep.ABSOLUTE:
        return xp.sum(xp.abs(right.apart[:, None, :] - left.apart), axis=2) * -gamma
    if right.norms is None:
        values = (
            xp.concat([right.rows[:, :-2], right.rows[:, -1:], right.rows[:, -2:-1]], axis=1) @ left.rows.T
        )
    else:
        values = to_dense(right.rows @ left.rows.T) if products is None else products
        values *= -2
        values += left.norms
        values += right.norms[:, None]
        values *= -gamma
    for column in range(0 if right.apart is None else right.apart.shape[1]):
        differences = right.apart[:, column][:, None] - left.apart[:, column]
        values -= xp.astype(gamma * differences * differences, values.dtype, copy=False)
    reaches = left.reach.max(), right.reach.max()
    if min(reaches) > FAR or max(reaches) > _OVERFLOWING:
        return _without_cancellation(values, gamma, left, right)
    return values


def _without_cancellation(exponents: DeviceArray, gamma: float, left: Operand, right: Operand) -> DeviceArray:
    """Recompute those of far rows, unless the kernel value is so small that its error is under a roundoff."""
    device, xp = left.device, left.device.xp
    slack = _EXPONENT_ROUNDOFFS * float(xp.finfo(exponents.dtype).eps)
    limits = np.where(right.reach > FAR, -np.log1p(right.reach) - slack * right.reach, np.inf)
    limits[right.reach > _OVERFLOWING] = -np.inf
    is_safe = exponents < xp.astype(device.upload(limits), exponents.dtype)[:, None]  # which no NaN is
    cells, flat = xp.nonzero(xp.reshape(~is_safe, (-1,)))[0], xp.reshape(exponents, (-1,))
    count, left_numbers, right_numbers = len(left.numbers), *map(device.upload, (left.numbers, right.numbers))

    def originals(source: Matrix, numbers: DeviceArray, places: DeviceArray) -> DeviceArray:
        return xp.astype(to_dense(device.take(source, device.take(numbers, places))), xp.float64, copy=False)

    for part in slices(cells.shape[0], device.tile_values() // left.source.shape[1]):
        some = cells[part]
        differences = originals(left.source, left_numbers, some % count)
        differences -= originals(right.source, right_numbers, some // count)
        device.put(flat, some, xp.astype(device.squared_norms(differences) * -gamma, flat.dtype))
    return xp.reshape(flat, exponents.shape)


def sum_in_runs(device: Device, factors: DeviceArray, values: DeviceArray) -> DeviceArray:
    """factors @ values, in float64. For float32, the terms must be `whole_runs`, with any factors of 0.

    The last two axes are sums × terms, and terms × rows. A long sum in float32 would lose too many digits.
    """
    xp = device.xp
    if values.dtype == xp.float64:
        return factors @ values
    *stack, terms, width = values.shape
    runs = xp.reshape(factors, (*factors.shape[:-1], terms // _RUN, 1, _RUN))
    parts = runs @ xp.reshape(values, (*stack, 1, terms // _RUN, _RUN, width))
    return xp.sum(parts[..., 0, :], axis=-2, dtype=xp.float64)


def whole_runs(terms: int) -> int:
    return -(-terms // _RUN) * _RUN


class Band(NamedTuple):
    """Some right rows, the sums that they take part in, and their factors in those."""

    operand: Operand
    sums: Array
    factors: DeviceArray


class GemmTiles(Tiles):
    """`evaluate` gives its results to the host. `each_tile` and `summed` leave them on the device."""

    def __init__(self, formula: Formula, left: Operand, right: Operand) -> None:
        self.formula, self.left, self.right, self.device = formula, left, right, right.device
        # Costs are a processor's on any device, since the solver weighs them against its own steps.
        self.tile_values, self._depth = self.device.tile_values(), 1
        if right.rows is None:
            self._depth = self._width = right.apart.shape[1]  # all the differences of a tile are held at once
            self.cost = 20.0 + 4 * self._width
        elif right.norms is None:
            self._width, self.dtype = right.rows.shape[1], np.float32
            self.cost = 0.5 + self._width / 32
        else:
            is_sparse = hasattr(right.rows, "nnz")
            self._width = (
                8 * right.rows.nnz // max(1, right.rows.shape[0]) if is_sparse else right.rows.shape[1]
            )
            self.cost = 20 + self._width / 16

    def evaluate(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        def fill(band: slice, part: slice, values: DeviceArray) -> None:
            block[band, part] = self.device.download(values)

        with self.device.active():
            if len(block):
                block[:, len(left_rows) :] = 0
                self.each_tile(self.left, left_rows, right_rows, fill, threads)
            else:
                bands = self.bands(right_rows, weights, len(left_rows))
                sums += self.device.download(self.summed(self.left, left_rows, bands, len(sums), threads))

    def each_tile(
        self,
        left: Operand,
        left_rows: Places,
        right_rows: Array,
        visit: Callable[[slice, slice, DeviceArray], None],
        threads: int,
    ) -> None:
        """Give `visit` each tile's span of the right rows, its span of the left ones, and its values."""
        spans = slices(len(right_rows), self._band_size(len(left_rows)))
        bands = [(span, self.right.take(right_rows[span])) for span in spans]

        def compute(part: slice) -> None:
            own = left.take(left_rows[part])
            for span, right in bands:
                check_interrupts()
                visit(span, part, kernel_values(self.formula, own, right))

        self._in_parts(compute, len(left_rows), spans[0].stop, 0, threads)

    def bands(self, right_rows: Array, weights: Weights, left_count: int) -> list[Band]:
        """These rows and their weights on the device, for sums over about so many left rows."""
        count, sums, size = len(right_rows), len(weights.starts) - 1, self._band_size(left_count)
        if sums <= _MOST_DENSE_SUMS:
            cells = np.arange(0, sums * count, count).repeat(np.diff(weights.starts)) + weights.positions
            matrix = np.bincount(cells, weights.values, sums * count).reshape(sums, count)
        else:
            matrix = weights.as_matrix(count).tocsc()
            size = _dense_enough(matrix, min(size, _PIECE)) if self.device.is_gpu else size
        spans = [slice(first, first + size) for first in range(0, count, size)]
        return [self._band(right_rows[span], matrix[:, span]) for span in spans]

    def _band(self, rows: Array, factors: Matrix) -> Band:
        sums = np.arange(factors.shape[0])
        if not is_dense(factors):
            if not self.device.is_gpu and self.dtype == np.float64:  # SciPy multiplies them as they are
                return Band(self.right.take(rows), sums, factors)
            sums = np.unique(factors.indices).astype(np.int64)
            factors = factors[sums].toarray()
        width = whole_runs(len(rows)) if self.dtype == np.float32 else len(rows)
        padded = np.zeros((len(sums), width), self.dtype)
        padded[:, : len(rows)] = factors
        return Band(self.right.take(np.resize(rows, width)), sums, self.device.upload(padded))

    def summed(
        self, left: Operand, left_rows: Places, bands: list[Band], count: int, threads: int
    ) -> DeviceArray:
        """`count` sums over the bands, for each of these left rows."""
        device = self.device
        sums = device.zeros((count, len(left_rows)))

        def compute(part: slice) -> None:
            own = left.take(left_rows[part])
            for right, used, factors in bands:
                check_interrupts()
                values = kernel_values(self.formula, own, right)
                device.add_to_rows(sums[:, part], used, sum_in_runs(device, factors, values))

        if bands:
            self._in_parts(compute, len(left_rows), len(bands[0].operand.numbers), count, threads)
        return sums

    def product_on_device(
        self, left: Operand, left_rows: Places, right_rows: Array, coefficients: Array, threads: int
    ) -> DeviceArray:
        bands = self.bands(right_rows, single_sum(coefficients), len(left_rows))
        return self.summed(left, left_rows, bands, 1, threads)[0, :]

    def _band_size(self, left_count: int) -> int:
        """Right rows in a tile. Against few left rows it takes more, so that launches stay few."""
        room = self.tile_values // self._depth
        return whole_runs(max(min(_PIECE, math.isqrt(room)), room // max(left_count, self._width, 1), 1))

    def _in_parts(
        self, compute: Callable[[slice], None], count: int, band: int, sums: int, threads: int
    ) -> None:
        """A part's tile, its own rows and its sums all stay near `tile_values`."""
        size = self.tile_values // max(band * self._depth, min(self._width // 4, 2048), sums // 4, 1)
        if self.device.is_gpu:
            parallel_map(compute, slices(count, size), 1)
        else:
            with single_threaded_blas():
                parallel_map(compute, slices(count, size, threads), threads)

    def symmetric(self, threads: int) -> Array:
        """All of K, where the left rows are the right ones and are on the host. One triangle is computed."""
        count, size = len(self.right.numbers), math.isqrt(self.tile_values // self._depth)
        if self._width > _FEW_ROWS * count and self.right.rows is not None:
            parts = [self.right.rows[:, columns] for columns in slices(self._width, self._width, threads)]
            with single_threaded_blas():
                products = reduce(iadd, parallel_map(lambda part: part @ part.T, parts, threads))
            return kernel_values(self.formula, self.right, self.right, products)
        matrix, bands = np.empty((count, count), self.dtype), slices(count, size, min(threads, 4))
        operands = [self.right.take(range(count)[band]) for band in bands]

        def fill(pair: tuple[int, int]) -> None:
            values = kernel_values(self.formula, operands[pair[0]], operands[pair[1]])
            matrix[bands[pair[1]], bands[pair[0]]], matrix[bands[pair[0]], bands[pair[1]]] = values, values.T

        # BLAS halves the work of a block on the diagonal, so those go last and even out the threads.
        pairs = [
            (i, i + distance) for distance in range(len(bands))[::-1] for i in range(len(bands) - distance)
        ]
        with single_threaded_blas():
            parallel_map(fill, pairs, threads)
        return matrix


def _dense_enough(weights: Matrix, size: int) -> int:
    """Columns in a band, halved until a typical one's sums aren't mostly zeros."""
    while size > _NARROWEST_BAND:
        middle = weights.shape[1] // size // 2 * size
        sums = weights[:, middle : middle + size].indices
        if len(np.unique(sums)) * size <= _SPARSEST * len(sums):
            break
        size //= 2
    return size


def slices(count: int, most: int, threads: int = 1) -> list[slice]:
    """Even pieces of at most this many, but at least one; and as many for each thread."""
    size = math.ceil(count / (threads * math.ceil(count / (threads * max(most, 1))))) if count else 1
    return [slice(begin, min(begin + size, count)) for begin in range(0, count, size)]
