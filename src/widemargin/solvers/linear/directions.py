"""Newton directions. With A the free rows extended by a 1, solve (I + σAᵀA)·direction = −gradient.

The identity has no entry for the bias. The system is factorised over the features or over the free rows,
whichever is smaller, and left to conjugate gradients where both are large.
"""

import numpy as np

from widemargin.runtime.compiling import compiled, internal
from widemargin.solvers.linear.conjugate import conjugate_gradients
from widemargin.solvers.linear.lapack import LOWER, PLAIN, potrf, potrs, syrk
from widemargin.solvers.linear.rows import Rows, add, combination, dot, products
from widemargin.solvers.linear.task import Task
from widemargin.solvers.problem import Floats, Indices

LARGEST_FACTOR = 2048
BLOCK_ROWS = 128
DAMPING = 1e-14  # of the diagonal: about its rounding error


class Directions:
    """Keeps the products of the free rows from one step to the next, since few of those rows change."""

    def __init__(self, task: Task) -> None:
        self.task, self.data, self.rows = task, task.data, task.problem.rows
        self.direction = np.zeros(task.data.width + 1)
        self.factor = self.gram = self.block = self.kernel = np.empty((0, 0))
        self.free = self.in_gram = self.in_kernel = np.empty(0, np.int64)
        self.updates = 0
        self.exact = True  # whether the last direction was
        self.whole = True  # whether it moved w as well as the bias

    def find(self, free: Indices, stiffness: float, gradient: Floats, sticky: bool = False) -> Floats:
        """With `sticky`, the last system's rows stay in, so that steps can't zigzag between their kinks."""
        truly_free = len(free)
        self.free = free = np.union1d(self.free, free) if sticky else free.copy()
        count, width = len(free), self.data.width
        self.whole = bool(count or not self.whole or not gradient[-1])
        self.exact = self.whole and count == truly_free
        # Over the rows, terms of size σ‖x‖² cancel, and a scale for each feature is not absorbed.
        precise = stiffness * self.task.row_norm < 1e9
        if not count:  # nothing ties the bias to w, and it has no curvature, so the two take turns
            self.direction[:-1] = -gradient[:-1] * self.whole
            self.direction[-1] = 0.0 if self.whole else -gradient[-1] / stiffness
        elif count < min(0.6 * (width - 40), LARGEST_FACTOR) and (precise or width > LARGEST_FACTOR):
            self._over_rows(free, stiffness, gradient)
        elif width <= LARGEST_FACTOR:
            self._over_features(free, stiffness, gradient)
        else:
            self.exact = False
            conjugate_gradients(self.task, self.rows[free], stiffness, gradient, self.direction)
        return self.direction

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

    def _over_features(self, free: Indices, stiffness: float, gradient: Floats) -> None:
        gram = self.products(free)
        if not len(self.factor):
            self.factor = np.empty_like(gram)
        _solve(gram, 1 / stiffness, len(gradient) - 1, self.factor, gradient, -1 / stiffness, self.direction)

    def _over_rows(self, free: Indices, stiffness: float, gradient: Floats) -> None:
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
        _solve(kernel, 1 / stiffness, count, factor, sides.reshape(-1), 1.0, solved.reshape(-1))
        # Woodbury's identity, with the bias as the multiplier of a constraint on the sum.
        reached, per_bias = solved.sum(axis=1)
        self.direction[-1] = bias = (reached - gradient[-1]) / per_bias
        self.direction[:-1] = combination(self.data, rows, solved[0] - bias * solved[1]) - gradient[:-1]


@internal
def _clear(vector: Floats) -> None:
    for j in range(len(vector)):
        vector[j] = 0.0


@internal
def _add_to_gram(
    data: Rows, rows: Indices, wanted: Indices, unless: Indices, sign: float, block: Floats, gram: Floats
) -> None:
    """Add sign·AᵀA for the variables in `wanted` but not in `unless`. Both lists ascend."""
    size, filled, k = len(gram), 0, 0
    for i in range(len(wanted)):
        while k < len(unless) and unless[k] < wanted[i]:
            k += 1
        if k == len(unless) or unless[k] != wanted[i]:
            row = rows[wanted[i]]
            if len(data.starts) and 4 * (data.starts[row + 1] - data.starts[row]) < size:
                end = np.uint64(data.starts[row + 1])
                for first in range(np.uint64(data.starts[row]), end):
                    line, value = gram[data.columns[first]], sign * data.values[first]
                    for second in range(first, end):
                        line[data.columns[second]] += value * data.values[second]
                    line[size - 1] += value
                gram[size - 1, size - 1] += sign
            else:
                _clear(block[filled])
                add(data, row, 1.0, block[filled])
                block[filled, size - 1] = 1.0
                filled += 1
        if filled == len(block) or (filled and i == len(wanted) - 1):
            syrk((LOWER, PLAIN, size, filled, sign, block, size, 1.0, gram, size))
            filled = 0


@compiled
def _update_gram(
    data: Rows, rows: Indices, old: Indices, new: Indices, updates: int, block: Floats, gram: Floats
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
    _add_to_gram(data, rows, new, old, 1.0, block, gram)
    _add_to_gram(data, rows, old, new, -1.0, block, gram)
    return updates


@compiled
def _update_kernel(
    data: Rows,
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
            add(data, rows[new[i]], 1.0, scratch)
            for j in range(len(new)):
                if j >= i or places[j] >= 0:
                    kernel[min(i, j), max(i, j)] = dot(data, rows[new[j]], scratch)
            add(data, rows[new[i]], -1.0, scratch)


@compiled
def _solve(
    matrix: Floats, ridge: float, ridged: int, factor: Floats, sides: Floats, scale: float, out: Floats
) -> None:
    """Solve for `scale` times each side, with `ridge` added to the first `ridged` entries of the diagonal."""
    size, damping = len(matrix), DAMPING
    while damping < 1e3:
        for i in range(size):
            source, line = matrix[i, i:], factor[i, i:]
            for j in range(size - i):
                line[j] = source[j]
            line[0] = (
                abs(line[0]) * (1 + damping) + ridge if i < ridged else max(line[0], 1.0) * (1 + damping)
            )
        out[0] = 0.0  # LAPACK reports a failure in its bits
        potrf((LOWER, size, factor, size, out))
        if out[0] == 0:
            break
        damping *= 100
    for j in range(len(out)):
        out[j] = scale * sides[j]
    potrs((LOWER, size, len(out) // size, factor, size, out, size, 0))
