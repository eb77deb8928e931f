"""The `LinearOperator` and the `SmoothedLoss` of rows in this process's memory."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.layout import Matrix, is_dense, to_dense
from widemargin.runtime.threads import parallel_map
from widemargin.solvers.backend import Move
from widemargin.solvers.linear import rows as products
from widemargin.solvers.linear import smoothed


class CpuLinearOperator:
    """With `keeps_columns`, vectors have an entry for every feature, even if its column is empty here."""

    def __init__(
        self,
        X: Matrix,
        centre: Floats | None,
        threads: Callable[[], int],
        constant: float,
        keeps_columns: bool = False,
    ) -> None:
        self._features, self._is_dense, self.threads = X.shape[1], is_dense(X), threads
        centre = np.zeros(X.shape[1]) if centre is None else centre
        X, self._columns = (X, slice(None)) if keeps_columns else products.narrowed(X)
        stored = products.compressed(products.shifted_rows(X, centre[self._columns]))
        self.local_rows = stored._replace(constant=constant)
        self.width = self.local_rows.width
        self.row_cost = self.local_rows.row_cost
        self._part_size = self.local_rows.part_size

    def in_parts(self, count: int, function: Callable[[slice], Any], size: int = 0) -> list[Any]:
        """The parts don't depend on the threads, so neither does the rounding."""
        if count <= (size := size or self._part_size):
            return [function(slice(0, count))]
        parts = [slice(first, first + size) for first in range(0, count, size)]
        return parallel_map(function, parts, self.threads())

    def take(self, rows: Indices) -> Matrix:
        return self.local_rows.take(rows)

    def squared_norms(self, rows: Indices) -> Floats:
        out = np.empty(len(rows))
        self.in_parts(len(rows), lambda part: products.squared_norms(self.local_rows, rows[part], out[part]))
        return out

    def scores(self, offsets: Indices, rows: Indices, weights: Floats) -> Floats:
        out, weights = np.empty(len(rows)), np.require(weights, np.float64, ["C", "W"])

        def score(part: slice) -> None:
            stretches, own = _within(offsets, part)
            products.products_by_stretch(self.local_rows, own, rows[part], weights[stretches], out[part])

        self.in_parts(len(rows), score)
        return out

    def combine(self, offsets: Indices, rows: Indices, beta: Floats) -> Floats:
        def combine(part: slice) -> tuple[slice, Floats]:
            stretches, own = _within(offsets, part)
            return stretches, products.combinations(self.local_rows, own, rows[part], beta[part])

        parts = self.in_parts(len(rows), combine)
        if len(parts) == 1:
            return parts[0][1]
        totals = np.zeros((len(offsets) - 1, self.width))
        for stretches, part in parts:
            totals[stretches] += part
        return totals

    def gram(self, rows: Indices, factors: Floats) -> Floats:
        from widemargin.solvers.linear.directions import weighted_gram  # which loads LAPACK

        size = max(self._part_size // (1 + self.width // 16), len(rows) // 16, 4 * self.width)
        parts = self.in_parts(
            len(rows), lambda part: weighted_gram(self.local_rows, rows[part], factors[part]), size
        )
        return reduce(np.add, parts)

    def to_features(self, weights: Floats) -> Matrix:
        if self._is_dense:
            return weights
        cells, width = np.flatnonzero(weights != 0), weights.shape[1]
        places, starts = cells % width, cells.searchsorted(np.arange(len(weights) + 1) * width)
        columns = places if isinstance(self._columns, slice) else self._columns[places]
        return sparse.csr_array(
            (weights.ravel()[cells], columns, starts), shape=(len(weights), self._features)
        )

    def from_features(self, weights: Matrix) -> Floats:
        return to_dense(weights if isinstance(self._columns, slice) else weights[:, self._columns])

    def smoothed_loss(self, problem: Problem) -> "CpuSmoothedLoss":
        return CpuSmoothedLoss(self, problem)


def _within(offsets: Indices, part: slice) -> tuple[slice, Indices]:
    """The stretches that reach into a part of the rows, and their offsets in it."""
    if part.start == 0 and part.stop >= offsets[-1]:
        return slice(None), offsets
    first = offsets.searchsorted(part.start, "right") - 1
    last = min(offsets.searchsorted(part.stop), len(offsets) - 1)
    return slice(first, last), offsets[first : last + 1].clip(part.start, part.stop) - part.start


class CpuSmoothedLoss:
    def __init__(self, operator: CpuLinearOperator, problem: Problem) -> None:
        from widemargin.solvers.linear.directions import Directions  # which loads LAPACK
        from widemargin.solvers.linear.wide import WideDirections

        self.operator, self.data, self.problem = operator, operator.local_rows, problem
        self.directions = (
            WideDirections(operator, problem.rows, problem.has_equality, operator.threads())
            if self.data.is_wide
            else Directions(self.data, problem.rows, problem.has_equality)
        )
        self.storage = self.active = smoothed.Active.empty(len(problem.rows))
        self.beta = np.zeros(len(problem.rows))  # of the variables that have been shrunk away
        self.free = self.storage.free[:0]

    def activate(
        self, variables: Indices, beta: Floats, weights: Floats, penalty: float, repeats: float
    ) -> None:
        self.active = active = self.storage.first(len(variables))
        active.variables[:], self.beta[:] = variables, beta
        self.problem.rows.take(variables, out=active.rows, mode="clip")
        self.aim(weights)
        smoothed.load(self.problem, active, beta, penalty, repeats)

    def newton_direction(self, gradient: Floats, penalty: float, sticky: bool) -> tuple[Floats, bool] | None:
        return self.directions.find(self.free, penalty, gradient, sticky)

    def aim(self, direction: Floats) -> None:
        rows, change, bias = self.active.rows, self.active.change, direction[-1]
        self.operator.in_parts(
            len(rows), lambda part: products.products(self.data, rows[part], direction, bias, change[part])
        )

    def line_search(
        self, direction: Floats, penalty: float, weights: Floats, gradient: Floats
    ) -> tuple[float, float]:
        return smoothed.line_search(self.active, direction, penalty, weights, gradient)

    def move(
        self, direction: Floats, length: float, penalty: float, weights: Floats, gradient: Floats
    ) -> Move:
        move = smoothed.move(self.data, self.active, direction, length, penalty, weights, gradient)
        self.free = self.storage.free[: move.free]
        return move

    def raise_penalty(self, growth: float, recentres: bool, gradient_change: Floats) -> float:
        return smoothed.raise_penalty(self.data, self.active, growth, recentres, gradient_change)

    def shrink(self, reach: float, reach_by_drift: float) -> int:
        self.active = self.active.first(smoothed.shrink(self.active, reach, reach_by_drift, self.beta))
        return len(self.active.rows)

    def write_beta(self, out: Floats) -> None:
        out[:] = self.beta
        out[self.active.variables] = self.active.beta

    def active_multipliers(self) -> tuple[Indices, Floats, Floats]:
        return self.active.variables, self.active.beta, self.active.beta - self.active.proximal
