"""The kernel among rows that lie on the workers, as the solvers see any other."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.backends.dask import worker_kernel as worker
from widemargin.backends.dask.pool import WorkerPool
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
            np.ones(len(self.pool.owners)) if self.kernel.is_radial else self.pool.by_row(worker.diagonal)
        )

    def prepare(self) -> None:
        """Give the workers this kernel, if they are new or have another."""
        self.pool.adopt(self, worker.adopt, self.kernel, self.factors, self.centre)

    def take(self, rows: Indices) -> Matrix:
        return centred(scaled(self.pool.take(rows), self.factors), self.centre)


class RemoteTiles(Tiles):
    """For sums, the right rows travel to the left ones. For a block, both come to the driver."""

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

        def compute() -> Floats:
            gram.prepare()
            places, own_rows = pool.share(left_rows, left_rows)
            pool.tell(worker.begin_sums, own_rows, len(sums))
            self.send(count, len(right_rows), weights, lambda piece: gram.take(right_rows[piece]))
            return pool.merged(places, pool.ask(worker.sums))

        sums[:, :count] = pool.with_retries(compute).T

    def among(self, features: Matrix) -> Tiles:
        """The kernel among some rows that the driver has, in this precision."""
        gram = Gram(self.gram.kernel, features, 0)
        return gram.fast if self.dtype == np.float32 else gram.exact

    def send(self, targets: int, sources: int, weights: Weights, fetch: Callable[[slice], Matrix]) -> None:
        """Add the rows that `fetch` gives to the product that the workers have begun for so many `targets`.

        Each piece goes out with the request for the next, and the last with whatever is asked next.
        """
        pool, exactly = self.gram.pool, self.dtype == np.float64
        by_work = _PIECE_WORK * len(pool) / (1 + targets * self.cost)
        size = int(max(1024, min(by_work, _PIECE_BYTES / (1 + self.gram.row_bytes))))
        for first in range(0, sources, size):
            piece = slice(first, first + size)
            features = fetch(piece)
            pool.tell(worker.add, features, _columns(weights, sources, piece), exactly)


def _columns(weights: Weights, width: int, piece: slice) -> Weights:
    if piece.stop >= width and not piece.start:
        return weights
    matrix = weights.as_matrix(width)[:, piece]
    return Weights(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)
