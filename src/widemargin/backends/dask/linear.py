"""The `LinearOperator` and the `SmoothedLoss` of rows on the workers, which are sums of the workers' own.

A step of Newton's method sends out a direction, and sums the workers' gradients and Hessians.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.backends.dask import worker_linear as worker
from widemargin.backends.dask.pool import Each, WorkerPool
from widemargin.backends.dask.tree import summed
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.centring import centred, scaled
from widemargin.kernels.layout import Matrix, to_dense
from widemargin.solvers.backend import Move
from widemargin.solvers.linear.directions import solve_over_features
from widemargin.solvers.linear.rows import with_constant
from widemargin.solvers.linear.smoothed import line_search_by


class RemoteLinearOperator:
    local_rows, row_cost = None, 1.0

    def __init__(
        self,
        pool: WorkerPool,
        width: int,
        is_dense: bool,
        factors: Floats | None,
        centre: Floats | None,
        constant: float,
    ) -> None:
        self.pool = pool
        self.width = width + (constant != 0)
        self.is_dense = is_dense
        self.factors = factors
        self.centre = centre
        self.constant = constant

    def prepare(self) -> None:
        self.pool.adopt(self, worker.adopt, self.factors, self.centre, self.constant)

    def _ask(self, question: Callable[[Each, Each], Any], rows: Indices) -> Any:
        """`question` gets each worker's places among the rows, and those rows."""

        def attempt() -> Any:
            self.prepare()
            return question(*self.pool.share(rows, rows))

        return self.pool.with_retries(attempt)

    def take(self, rows: Indices) -> Matrix:
        return with_constant(centred(scaled(self.pool.take(rows), self.factors), self.centre), self.constant)

    def squared_norms(self, rows: Indices) -> Floats:
        pool = self.pool
        return self._ask(lambda places, own: pool.merged(places, pool.ask(worker.squared_norms, own)), rows)

    def scores(self, offsets: Indices, rows: Indices, weights: Floats) -> Floats:
        def question(places: Each, own: Each) -> Floats:
            return self.pool.merged(
                places, self.pool.ask(worker.scores, _offsets(offsets, places), own, weights)
            )

        return self._ask(question, rows)

    def combine(self, offsets: Indices, rows: Indices, beta: Floats) -> Floats:
        support = np.flatnonzero(beta)

        def question(places: Each, own: Each) -> Floats:
            stretches = _offsets(support.searchsorted(offsets), places)
            factors = Each(beta[support[some]] for some in places)
            return self.pool.reduce(summed, worker.combine, stretches, own, factors)

        return self._ask(question, rows[support])

    def gram(self, rows: Indices, factors: Floats) -> Floats:
        def question(places: Each, own: Each) -> Floats:
            return self.pool.reduce(summed, worker.gram, own, Each(factors[some] for some in places))

        return self._ask(question, rows)

    def to_features(self, weights: Floats) -> Matrix:
        return weights if self.is_dense else sparse.csr_array(weights)

    def from_features(self, weights: Matrix) -> Floats:
        return to_dense(weights)

    def smoothed_loss(self, problem: Problem) -> "RemoteSmoothedLoss":
        self.prepare()
        return RemoteSmoothedLoss(self.pool, problem, self.width)


def _offsets(offsets: Indices, places: Each) -> Each:
    return Each(own.searchsorted(offsets) for own in places)


class RemoteSmoothedLoss:
    def __init__(self, pool: WorkerPool, problem: Problem, width: int) -> None:
        self.pool, self.problem, self.variables = pool, problem, pool.split(problem.rows)  # of each worker
        self.numbers = pool.merged(self.variables, [np.arange(len(own)) for own in self.variables])
        self.free, self.direction = 0, np.zeros(width + 1)
        self.products, self.factor = np.zeros((2, width + 1, width + 1))
        pool.tell(worker.open_problem, Each(map(problem.restricted, self.variables)))

    def activate(
        self, variables: Indices, beta: Floats, weights: Floats, penalty: float, repeats: float
    ) -> None:
        numbers = self.pool.share(self.problem.rows[variables], self.numbers[variables])[1]
        own = Each(beta[some] for some in self.variables)
        self.pool.tell(worker.call, "activate", numbers, own, weights.copy(), penalty, repeats)

    def newton_direction(self, gradient: Floats, penalty: float, sticky: bool) -> tuple[Floats, bool] | None:
        if not self.free:
            return None
        solve_over_features(
            self.products, penalty, gradient, self.factor, self.direction, self.problem.has_equality
        )
        return self.direction, True

    def aim(self, direction: Floats) -> None:
        self.pool.tell(worker.call, "aim", direction.copy())

    def line_search(
        self, direction: Floats, penalty: float, weights: Floats, gradient: Floats
    ) -> tuple[float, float]:
        search = line_search_by(lambda pool, shift: tuple(np.array(pool.reduce(summed, worker.slope, shift))))
        with np.errstate(all="ignore"):
            return search(self.pool, direction, penalty, weights, gradient)

    def move(
        self, direction: Floats, length: float, penalty: float, weights: Floats, gradient: Floats
    ) -> Move:
        moved, change, self.products = self.pool.reduce(worker.joined_moves, worker.move, length, penalty)
        weights += length * direction
        gradient += change + length * np.append(direction[:-1], 0.0)
        self.free = moved.free
        return moved

    def raise_penalty(self, growth: float, recentres: bool, gradient_change: Floats) -> float:
        count, drift, gradient_change[:] = self.pool.reduce(summed, worker.raise_penalty, growth, recentres)
        return drift / count

    def shrink(self, reach: float, reach_by_drift: float) -> int:
        return self.pool.reduce(summed, worker.call, "shrink", reach, reach_by_drift)

    def write_beta(self, out: Floats) -> None:
        out[:] = self.pool.merged(self.variables, self.pool.ask(worker.multipliers))

    def active_multipliers(self) -> tuple[Indices, Floats, Floats]:
        numbers, betas, changes = zip(*self.pool.ask(worker.call, "active_multipliers"), strict=True)
        variables = [own[some] for own, some in zip(self.variables, numbers, strict=True)]
        return np.concatenate(variables), np.concatenate(betas), np.concatenate(changes)
