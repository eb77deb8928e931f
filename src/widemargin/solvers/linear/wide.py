"""The Newton directions of `directions.py` for long dense rows, where factorising is most of the work.

The products are matrix products on all threads, and a factor serves until many of the free rows have changed.
"""

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.solvers import plan
from widemargin.solvers.backend import LinearOperator
from widemargin.solvers.linear import blas
from widemargin.solvers.linear.bordered import BORDER_SHARE, BorderedFactor
from widemargin.solvers.linear.conjugate import conjugate_gradients
from widemargin.solvers.linear.directions import Directions
from widemargin.solvers.linear.rows import unpack

BLOCK_ROWS = 256  # in float64 at a time, which is enough for BLAS's full speed
ACCURACY = 1e-6  # of the curvature along a direction, beyond which a border has lost too many digits
_NONE = np.empty((0, 0))
_BIAS = -1  # its key in a border, where the other keys are variables


class WideDirections(Directions):
    """Any `costs` weight the variables' terms in AᵀA. There is then no bias."""

    def __init__(
        self,
        operator: LinearOperator,
        rows: Indices,
        has_bias: bool,
        threads: int,
        costs: Floats | None = None,
    ) -> None:
        super().__init__(operator.local_rows, rows, has_bias)
        self.operator = operator
        self.threads, self.costs = threads, np.ones(len(rows)) if costs is None else costs
        self.largest = plan.largest_wide_factor(*self.data.shape)
        self.storage = np.empty((min(operator.width, self.largest) + 1) ** 2)  # untouched pages cost nothing
        self.bordered: BorderedFactor | None = None
        self.base, self.penalty = self.free, 0.0  # the variables and the penalty that were factorised

    def products(self, free: Indices) -> Floats:
        joined, left = np.setdiff1d(free, self.in_gram, True), np.setdiff1d(self.in_gram, free, True)
        self.updates += (changes := len(joined) + len(left))
        if not len(self.gram) or changes > len(free) or self.updates > 4 * len(free):
            self.gram, self.kernel, self.in_kernel = _NONE, _NONE, free[:0]  # freed first
            self.gram, joined, left, self.updates = np.zeros((len(self.direction),) * 2), free, free[:0], 0
        block = np.empty((BLOCK_ROWS, len(self.direction)))
        for sign, variables in (1.0, joined), (-1.0, left):
            for first in range(0, len(variables), BLOCK_ROWS):
                some = variables[first : first + BLOCK_ROWS]
                self._fill_rows(some, block[: len(some)])
                blas.add_square(block[: len(some)], sign, self.gram, self.threads)
        self.in_gram = free.copy()
        return self.gram

    def _solve(self, free: Indices, penalty: float, gradient: Floats) -> bool:
        if self.bordered is not None and penalty == self.penalty:
            changed = np.setxor1d(self.base, free, True)
            if self.bordered.has_room(np.append(changed, _BIAS)):
                self._solve_bordered(changed, gradient)
                if self._is_accurate(free, gradient):
                    return True
        if not self._factorise(free, penalty):
            return False
        self._solve_bordered(free[:0], gradient)
        return True

    def _iterate(self, free: Indices, penalty: float, gradient: Floats) -> None:
        penalties = penalty * self.costs[free]
        conjugate_gradients(self.data, self.rows[free], penalties, gradient, self.direction, self.has_bias)

    def _factorise(self, free: Indices, penalty: float) -> bool:
        """False if both systems are too large."""
        count, width, self.bordered = len(free), self.data.width, None
        fresh = count - np.isin(free, self.in_kernel, True).sum()
        changes = min(count, len(np.setxor1d(free, self.in_gram, True)))
        is_safe = (
            width > self.largest or penalty * self.costs[free].mean() * self._row_norm < plan.MOST_CANCELLED
        )
        if count <= min(width, self.largest) and is_safe and plan.prefers_rows(count, fresh, width, changes):
            self._keep_in_kernel(free)
            self._add_to_kernel(np.setdiff1d(free, self.in_kernel, True))
            self.base = self.in_kernel
            matrix, ridges = self.kernel[:count, :count], 1 / (penalty * self.costs[self.base])
        elif width <= self.largest:
            order, self.base = width + self.has_bias, free
            matrix, ridges = self.products(free)[:order, :order], (np.arange(order) < width) / penalty
        else:
            return False
        self.bordered, self.penalty = BorderedFactor(matrix, ridges, self.storage, self.threads), penalty
        return True

    def _solve_bordered(self, changed: Indices, gradient: Floats) -> None:
        assert self.bordered is not None
        has_left, order = np.isin(changed, self.base, True), len(self.bordered.upper)
        if not len(self.kernel):  # over the features, where a row that changes adds or removes its term
            corner, top = np.diag(2.0 * has_left - 1), gradient[:order] / -self.penalty
            self.direction[:order], _ = self.bordered.solve(
                changed, self._fill_rows, corner, top, np.zeros(len(changed))
            )
            return
        # Over the rows, one that joins is another unknown. The bias, and one that leaves, are constraints.
        self._add_to_kernel(np.setdiff1d(joined := changed[~has_left], self.in_kernel, True))
        keys = np.concatenate([joined, changed[has_left], np.full(int(self.has_bias), _BIAS)])
        places, count, corner = self._places(joined), len(joined), np.zeros((len(keys), len(keys)))
        corner[:count, :count] = self.kernel[
            np.minimum.outer(places, places), np.maximum.outer(places, places)
        ]
        corner[range(count), range(count)] += 1 / (self.penalty * self.costs[joined])
        rows, sides = self.rows[np.append(self.base, joined)], np.zeros(order + len(keys))
        sides[: len(rows)] = self._scores(rows, gradient)
        if self.has_bias:
            corner[-1, :count], corner[:count, -1], sides[-1] = 1.0, 1.0, gradient[-1]
        x, u = self.bordered.solve(keys, self._fill_border, corner, sides[:order], sides[order:])
        x[self._places(changed[has_left])] = 0.0
        self.direction[:-1] = (
            self.operator.combine(np.array([0, len(rows)]), rows, np.append(x, u[:count]))[0] - gradient[:-1]
        )
        self.direction[-1] = u[-1] if self.has_bias else 0.0

    def _is_accurate(self, free: Indices, gradient: Floats) -> bool:
        """Along Newton's direction, the curvature is minus the slope."""
        direction = self.direction
        changes = self._scores(self.rows[free], direction) + direction[-1]
        curvature = direction[:-1] @ direction[:-1] + self.penalty * (self.costs[free] @ changes**2)
        return bool(abs(curvature + gradient @ direction) <= ACCURACY * curvature)

    def _scores(self, rows: Indices, vector: Floats) -> Floats:
        return self.operator.scores(np.array([0, len(rows)]), rows, vector[None, :-1])

    def _fill_rows(self, variables: Indices, out: Floats) -> None:
        """The rows of A, each times the root of its cost."""
        unpack(self.data, self.rows[variables], np.sqrt(self.costs[variables]), out)

    def _fill_border(self, keys: Indices, out: Floats) -> None:
        out[:] = (keys == _BIAS)[:, None]
        lines = np.flatnonzero(keys != _BIAS)
        has_joined = (places := self._places(keys[lines])) >= len(self.base)
        out[lines[has_joined]] = self.kernel[: len(self.base), places[has_joined]].T
        out[lines[~has_joined], places[~has_joined]] = 1.0

    def _places(self, variables: Indices) -> Indices:
        order = self.in_kernel.argsort()
        return order[self.in_kernel.searchsorted(variables, sorter=order)]

    def _keep_in_kernel(self, free: Indices) -> None:
        """Close up the products among those that are still free, with room for the rest and for a border."""
        kept = np.flatnonzero(np.isin(self.in_kernel, free, True))
        self.gram, self.in_gram, self.in_kernel = _NONE, free[:0], self.in_kernel[kept]
        if not len(self.kernel):
            size = int((1 + BORDER_SHARE) * min(self.data.width, self.largest)) + 1
            self.kernel = np.empty((min(size, len(self.rows)),) * 2)
        for place, source in enumerate(kept.tolist()):
            self.kernel[place, place : len(kept)] = self.kernel[source].take(kept[place:])

    def _add_to_kernel(self, variables: Indices) -> None:
        """Append their products with all the rows in the kernel, in its upper triangle."""
        for first in range(0, len(variables), BLOCK_ROWS):
            self._add_columns(variables[first : first + BLOCK_ROWS])

    def _add_columns(self, variables: Indices) -> None:
        first, self.in_kernel = len(self.in_kernel), np.append(self.in_kernel, variables)
        rows, columns = self.rows[self.in_kernel], self.kernel[:, first : len(self.in_kernel)]
        fresh = self._block(rows[first:])

        def fill(strip: slice) -> None:
            blas.multiply(self._block(rows[strip]), fresh.T, columns[strip])

        blas.in_strips(len(rows), fill, self.threads, BLOCK_ROWS // 2)

    def _block(self, rows: Indices) -> Floats:
        unpack(self.data, rows, np.ones(len(rows)), block := np.empty((len(rows), self.data.width)))
        return block
