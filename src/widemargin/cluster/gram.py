"""The kernel among rows that lie on the workers, as the solvers see any other."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.cluster import part
from widemargin.cluster.rows import RemoteRows
from widemargin.kernels.gram import Gram
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import Matrix
from widemargin.kernels.sweep import Array, Weights
from widemargin.kernels.tiles import Tiles
from widemargin.solvers.problem import Floats

# A long product is sent in pieces, which bounds the driver's memory, and the wait after an interruption.
_PIECE_BYTES = 32 << 20
_PIECE_WORK = 2e9  # cycles on each worker


class RemoteGram(Gram):
    def __init__(self, kernel: Kernel, X: RemoteRows, centre: Floats | None) -> None:
        self.kernel, self.X, self.centre, self.size, self.crew = kernel, X, centre, len(X), X.crew
        self.crew.persevere(self._survey)

    def _survey(self) -> None:
        self.prepare()
        exact_costs, fast_costs, rounds, roughness = zip(*self.crew.ask(part.describe), strict=True)
        self.exact, fast = (
            RemoteTiles(self, np.float64, max(exact_costs)),
            RemoteTiles(self, np.float32, max(fast_costs)),
        )
        self._rounded = (fast, max(roughness)) if all(rounds) else (self.exact, 1.0)
        self.diagonal = np.ones(self.size) if self.kernel.is_radial else self.X.by_row(part.diagonal)

    def prepare(self) -> None:
        """Give the workers this kernel, if they are new or have another."""
        self.crew.adopt(self, part.adopt_kernel, self.kernel, self.centre)

    def among(self, features: Matrix, cache_bytes: int = 0) -> Gram:
        """The kernel among some rows that the driver has."""
        return part.gram_of(self.kernel, self.centre, features, cache_bytes)


class RemoteTiles(Tiles):
    """For sums, the right rows travel to the left ones. For a block, both come to the driver."""

    def __init__(self, gram: RemoteGram, dtype: Any, cost: float) -> None:
        self.gram, self.dtype, self.cost = gram, dtype, cost

    def _spread(
        self, left_rows: Array, right_rows: Array, weights: Weights, sums: Array, block: Array, threads: int
    ) -> None:
        gram, crew, count = self.gram, self.gram.crew, len(left_rows)
        if len(block):
            rows, places = np.unique(np.concatenate([left_rows, right_rows]), return_inverse=True)
            block[:] = gram.among(gram.X[rows]).exact.block(places[:count], places[count:], threads)
            return

        def compute() -> Floats:
            gram.prepare()
            places, own_rows = crew.share(left_rows, left_rows)
            crew.tell(part.begin_sums, own_rows, len(sums))
            self.send(count, len(right_rows), weights, lambda piece: gram.X[right_rows[piece]])
            return crew.merged(places, crew.ask(part.sums))

        sums[:, :count] = crew.persevere(compute).T

    def send(self, targets: int, sources: int, weights: Weights, fetch: Callable[[slice], Matrix]) -> None:
        """Add the rows that `fetch` gives to the product that the workers have begun for so many `targets`.

        Each piece goes out with the request for the next, and the last with whatever is asked next.
        """
        X, exactly = self.gram.X, self.dtype == np.float64
        by_work = _PIECE_WORK * len(X.crew) / (1 + targets * self.cost)
        size = int(max(1024, min(by_work, _PIECE_BYTES * len(X) / (1 + X.nbytes))))
        for first in range(0, sources, size):
            piece = slice(first, first + size)
            features = fetch(piece)
            X.crew.tell(part.add, features, _columns(weights, sources, piece), exactly)


def _columns(weights: Weights, width: int, piece: slice) -> Weights:
    if piece.stop >= width and not piece.start:
        return weights
    shape = len(weights.starts) - 1, width
    matrix = sparse.csr_array((weights.values, weights.positions, weights.starts), shape=shape)[:, piece]
    return Weights(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)
