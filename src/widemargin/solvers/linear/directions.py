"""Newton directions. With A the free rows extended by a 1, solve (I + σAᵀA)·direction = −gradient.

The identity has no entry for the bias. The system is factorised over the features or over the free rows,
whichever is smaller, and left to conjugate gradients where both are large. A problem with no equality has no
such bias, and the last entry of its direction is 0.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.layout import Matrix
from widemargin.runtime.compiling import compiled, internal
from widemargin.solvers.lapack import LOWER, PLAIN, potrf, potrs, syrk
from widemargin.solvers.linear.bordered import DAMPING
from widemargin.solvers.linear.conjugate import conjugate_gradients
from widemargin.solvers.linear.rows import (
    CentredRows,
    add,
    after,
    combination,
    dot,
    products,
    shifted_rows,
    squared_norms,
)
from widemargin.solvers.plan import LARGEST_FACTOR, MOST_CANCELLED

BLOCK_ROWS = 128  # added to the Hessian at a time, which is enough for BLAS's full speed


class Directions:
    """Keeps the products of the free rows from one step to the next, since few of those rows change."""

    def __init__(self, data: CentredRows, rows: Indices, has_bias: bool) -> None:
        self.data, self.rows, self.has_bias = data, rows, has_bias
        self.direction = np.zeros(data.width + 1)
        self.factor = self.gram = self.block = self.kernel = np.empty((0, 0))
        self.free = self.in_gram = self.in_kernel = np.empty(0, np.int64)
        self.updates = 0

    @cached_property
    def _row_norm(self) -> float:
        norms = np.empty(len(some := self.rows[:: len(self.rows) // 64 + 1].copy()))
        squared_norms(self.data, some, norms)
        return float(norms.mean())

    def find(
        self, free: Indices, penalty: float, gradient: Floats, sticky: bool
    ) -> tuple[Floats, bool] | None:
        """The direction, and whether it is exact; None if there are no rows.

        With `sticky`, the last system's rows stay in, so that steps can't zigzag between their kinks.
        """
        truly_free = len(free)
        self.free = free = np.union1d(self.free, free) if sticky else free.copy()
        if not len(free):
            return None
        if self._solve(free, penalty, gradient):
            return self.direction, len(free) == truly_free
        self._iterate(free, penalty, gradient)
        return self.direction, False

    def _solve(self, free: Indices, penalty: float, gradient: Floats) -> bool:
        """Find the exact direction, unless both systems are too large."""
        count, width = len(free), self.data.width
        # Over the rows, terms of size σ‖x‖² cancel, and a scale for each feature is not absorbed.
        are_few = count < min(0.6 * (width - 40), LARGEST_FACTOR)
        if are_few and (width > LARGEST_FACTOR or penalty * self._row_norm < MOST_CANCELLED):
            self._over_rows(free, penalty, gradient)
        elif width <= LARGEST_FACTOR:
            if not len(self.factor):
                self.factor = np.empty((width + 1, width + 1))
            solve_over_features(
                self.products(free), penalty, gradient, self.factor, self.direction, self.has_bias
            )
        else:
            return False
        return True

    def _iterate(self, free: Indices, penalty: float, gradient: Floats) -> None:
        penalties = np.full(len(free), penalty)
        conjugate_gradients(self.data, self.rows[free], penalties, gradient, self.direction, self.has_bias)

    def products(self, free: Indices) -> Floats:
        """AᵀA, in the upper triangle."""
        if not len(self.gram):
            size = len(self.direction)
            self.gram, self.block = np.zeros((size, size)), np.empty((BLOCK_ROWS, size))
        self.updates = _update_gram(
            self.data, self.rows, self.in_gram, free, self.updates, self.block, self.gram
        )
        self.in_gram = free.copy()
        return self.gram

    def _over_rows(self, free: Indices, penalty: float, gradient: Floats) -> None:
        count = len(free)
        kernel, factor = np.empty((2, count, count))
        sides, solved = np.ones((2, 2, count))
        places = np.empty(count, np.int64)
        _update_kernel(
            self.data, self.rows, self.in_kernel, self.kernel, free, kernel, places, self.direction
        )
        self.in_kernel, self.kernel = free, kernel
        rows = self.rows[free]
        products(self.data, rows, gradient, 0.0, sides[0])
        _solve(kernel, 1 / penalty, count, factor, sides.reshape(-1), 1.0, solved.reshape(-1))
        # Woodbury's identity, with the bias as the multiplier of a constraint on the sum.
        reached, per_bias = solved.sum(axis=1)
        self.direction[-1] = bias = (reached - gradient[-1]) / per_bias if self.has_bias else 0.0
        self.direction[:-1] = combination(self.data, rows, solved[0] - bias * solved[1]) - gradient[:-1]


def solve_over_features(
    gram: Floats, penalty: float, gradient: Floats, factor: Floats, direction: Floats, has_bias: bool
) -> None:
    """`gram` is AᵀA, in the upper triangle. `factor` is room for another such matrix."""
    if has_bias:
        _solve(gram, 1 / penalty, len(gradient) - 1, factor, gradient, -1 / penalty, direction)
    else:
        direction[:-1], direction[-1] = (
            solve_with_ridge(gram[:-1, :-1], 1 / penalty, gradient[:-1] / -penalty),
            0,
        )


def solve_with_ridge(gram: Floats, ridge: float, side: Floats) -> Floats:
    """(gram + ridge·I)⁻¹ side, from the upper triangle."""
    out = np.empty(len(side))
    _solve(np.ascontiguousarray(gram), ridge, len(side), np.empty(gram.shape), side, 1.0, out)
    return out


def solve_least_squares(A: Matrix, ridge: float, side: Floats) -> tuple[Floats, bool]:
    """(AᵀA + ridge·I)⁻¹ side, and whether that is exact."""
    A, rows = sparse.csr_array(A).sorted_indices() if sparse.issparse(A) else A, np.arange(A.shape[0])
    directions = Directions(shifted_rows(A, np.zeros(len(side))), rows, has_bias=False)
    found = directions.find(rows, 1 / ridge, np.append(side / -ridge, 0.0), sticky=False)
    return (side / ridge, True) if found is None else (found[0][:-1], found[1])


def weighted_gram(data: CentredRows, rows: Indices, factors: Floats) -> Floats:
    """Σ factor·xxᵀ, in the upper triangle."""
    gram, block = np.zeros((data.width + 1,) * 2), np.empty((BLOCK_ROWS, data.width + 1))
    for sign in 1.0, -1.0:
        wanted = np.flatnonzero(sign * factors > 0)
        _add_to_gram(data, rows, wanted, wanted[:0], sign, factors, block, gram)
    return gram[:-1, :-1]


@internal
def _clear(vector: Floats) -> None:
    for j in range(len(vector)):
        vector[j] = 0.0


@compiled
def _add_to_gram(
    data: CentredRows,
    rows: Indices,
    wanted: Indices,
    unless: Indices,
    sign: float,
    factors: Floats,
    block: Floats,
    gram: Floats,
) -> None:
    """Add sign·AᵀA for the variables in `wanted` but not in `unless`. Both lists ascend.

    Any `factors` weight the variables by their size.
    """
    size, filled, k = len(gram), 0, 0
    last = data.constant if data.constant else 1.0  # rows with a constant feature have no other bias
    for i in range(len(wanted)):
        while k < len(unless) and unless[k] < wanted[i]:
            k += 1
        if k == len(unless) or unless[k] != wanted[i]:
            row, weight = rows[wanted[i]], abs(factors[wanted[i]]) if len(factors) else 1.0
            if len(data.starts) and 4 * (data.starts[row + 1] - data.starts[row]) < size:
                end = np.uint64(data.starts[row + 1])
                for first in range(np.uint64(data.starts[row]), end):
                    gram_row, value = gram[data.columns[first]], sign * weight * data.values[first]
                    for second in range(first, end):
                        gram_row[data.columns[second]] += value * data.values[second]
                    gram_row[len(data.centre)] += value * last
                gram[len(data.centre), len(data.centre)] += sign * weight * last * last
            else:
                _clear(block[filled])
                add(data, row, np.sqrt(weight), block[filled], row)
                block[filled, size - 1] = 1.0
                filled += 1
        if filled == len(block) or (filled and i == len(wanted) - 1):
            syrk((LOWER, PLAIN, size, filled, sign, block, size, 1.0, gram, size))
            filled = 0


@compiled
def _update_gram(
    data: CentredRows, rows: Indices, old: Indices, new: Indices, updates: int, block: Floats, gram: Floats
) -> int:
    """Turn AᵀA of the `old` variables into that of the `new`. Returns the updates since it was built."""
    common = k = 0
    for i in range(len(new)):
        while k < len(old) and old[k] < new[i]:
            k += 1
        common += k < len(old) and old[k] == new[i]
    changes = len(old) + len(new) - 2 * common
    updates += changes
    if changes > len(new) or updates > 4 * len(new):  # which also keeps rounding from piling up
        for j in range(len(gram)):
            _clear(gram[j])
        old, updates = old[:0], 0
    _add_to_gram(data, rows, new, old, 1.0, block[0, :0], block, gram)
    _add_to_gram(data, rows, old, new, -1.0, block[0, :0], block, gram)
    return updates


@compiled
def _update_kernel(
    data: CentredRows,
    rows: Indices,
    old: Indices,
    old_kernel: Floats,
    new: Indices,
    kernel: Floats,
    places: Indices,
    scratch: Floats,
) -> None:
    """Fill in the products among the `new` variables, copying those known among the `old`."""
    k = 0
    for i in range(len(new)):
        while k < len(old) and old[k] < new[i]:
            k += 1
        places[i] = k if k < len(old) and old[k] == new[i] else -1
    _clear(scratch)
    for i in range(len(new)):
        if places[i] >= 0:
            for j in range(i, len(new)):
                if places[j] >= 0:
                    kernel[i, j] = old_kernel[places[i], places[j]]
        else:
            add(data, rows[new[i]], 1.0, scratch, rows[new[i]])
            for j in range(len(new)):
                if j >= i or places[j] >= 0:
                    kernel[min(i, j), max(i, j)] = dot(data, rows[new[j]], scratch, rows[after(new, j)])
            add(data, rows[new[i]], -1.0, scratch, rows[new[i]])


@compiled
def _solve(
    matrix: Floats, ridge: float, ridged: int, factor: Floats, sides: Floats, scale: float, out: Floats
) -> None:
    """Solve for `scale` times each side, with `ridge` added to the first `ridged` entries of the diagonal."""
    size, damping = len(matrix), DAMPING
    while damping < 1e3:
        for i in range(size):
            source, row = matrix[i, i:], factor[i, i:]
            for j in range(size - i):
                row[j] = source[j]
            row[0] = abs(row[0]) * (1 + damping) + ridge if i < ridged else max(row[0], 1.0) * (1 + damping)
        out[0] = 0.0  # LAPACK reports a failure in its bits
        potrf((LOWER, size, factor, size, out))
        if out[0] == 0:
            break
        damping *= 100
    for j in range(len(out)):
        out[j] = scale * sides[j]
    potrs((LOWER, size, len(out) // size, factor, size, out, size, 0))
