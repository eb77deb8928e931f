"""The kernel among rows that lie on the workers, as the solvers see any other."""

from typing import Any

import numpy as np

from widemargin.backends.dask import worker_kernel as worker
from widemargin.backends.dask.pool import Each, WorkerPool
from widemargin.backends.dask.tree import summed
from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.centring import centred, scaled
from widemargin.kernels.gram import Gram
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import Matrix
from widemargin.kernels.sweep import Array, Weights
from widemargin.kernels.tiles import Tiles

# A long product is sent in pieces, which bounds the driver's memory, and the wait after an interruption.
_PIECE_BYTES = 32 << 20
_PIECE_WORK = 2e9  # cycles on each worker


class RemoteGram:
    """A `KernelOperator`. Rows travel as its kernel sees them: rescaled and centred."""

    def __init__(
        self,
        pool: WorkerPool,
        kernel: Kernel,
        factors: Floats | None,
        centre: Floats | None,
        row_bytes: float,
    ) -> None:
        self.pool = pool
        self.kernel = kernel
        self.factors = factors
        self.centre = centre
        self.row_bytes = row_bytes
        pool.with_retries(self._survey)

    def _survey(self) -> None:
        self.prepare()
        exact_costs, fast_costs, rounds, roughness = zip(*self.pool.ask(worker.describe), strict=True)
        self.exact: Tiles = RemoteTiles(self, np.float64, max(exact_costs))
        self.fast = RemoteTiles(self, np.float32, max(fast_costs)) if all(rounds) else self.exact
        self.roughness = max(roughness) if all(rounds) else 1.0
        self.diagonal = (
            np.ones(len(self.pool.digests)) if self.kernel.is_radial else self.pool.by_row(worker.diagonal)
        )

    def prepare(self) -> None:
        """Give the workers this kernel, if they are new or have another."""
        self.pool.adopt(self, worker.adopt, self.kernel, self.factors, self.centre)

    def take(self, rows: Indices) -> Matrix:
        return centred(scaled(self.pool.take(rows), self.factors), self.centre)


class RemoteTiles(Tiles):
    """For sums, the rows of the shorter side travel to the others. For a block, both come to the driver."""

    def __init__(self, gram: RemoteGram, dtype: Any, cost: float) -> None:
        self.gram, self.dtype, self.cost = gram, dtype, cost

    def evaluate(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        gram, pool, count = self.gram, self.gram.pool, len(left_rows)
        if len(block):
            rows, places = np.unique(np.concatenate([left_rows, right_rows]), return_inverse=True)
            block[:] = Gram(gram.kernel, gram.take(rows), 0).exact.block(
                places[:count], places[count:], threads
            )
            return

        compute = self._by_sending_left if count < len(right_rows) else self._by_sending_right
        sums[:, :count] = pool.with_retries(lambda: compute(left_rows, right_rows, weights))

    def among(self, features: Matrix) -> Tiles:
        """The kernel among some rows that the driver has, in this precision."""
        gram = Gram(self.gram.kernel, features, 0)
        return gram.fast if self.dtype == np.float32 else gram.exact

    def _pieces(self, travelling: int, staying: int) -> list[slice]:
        by_work = _PIECE_WORK * len(self.gram.pool) / (1 + staying * self.cost)
        size = int(max(1024, min(by_work, _PIECE_BYTES / (1 + self.gram.row_bytes))))
        return [slice(first, first + size) for first in range(0, travelling, size)]

    def _by_sending_right(self, left: Indices, right: Indices, weights: Weights) -> Floats:
        """Each piece goes out with the request for the next."""
        gram, pool, matrix = self.gram, self.gram.pool, weights.as_matrix(len(right)).tocsc()
        gram.prepare()
        places, own_rows = pool.share(left, left)
        pool.tell(worker.begin_sums, own_rows, matrix.shape[0])
        for piece in self._pieces(len(right), len(left)):
            pool.tell(
                worker.add,
                gram.take(right[piece]),
                Weights.of_matrix(matrix[:, piece]),
                self.dtype == np.float64,
            )
        return pool.merged(places, pool.ask(worker.sums)).T

    def _by_sending_left(self, left: Indices, right: Indices, weights: Weights) -> Floats:
        gram, pool, matrix = self.gram, self.gram.pool, weights.as_matrix(len(right)).tocsc()
        gram.prepare()
        places, own_rows = pool.share(right, right)
        own = own_rows, Each(Weights.of_matrix(matrix[:, some]) for some in places), self.dtype == np.float64
        parts = [
            pool.reduce(summed, worker.sums_over_own, gram.take(left[piece]), *own)
            for piece in self._pieces(len(left), len(right))
        ]
        return np.hstack([np.empty((matrix.shape[0], 0)), *parts])
