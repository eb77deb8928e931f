"""The back end for rows that lie on the workers."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from typing import Any

import numpy as np
from distributed import Client, Future

from widemargin.backends.cpu.backend import CpuBackend
from widemargin.backends.dask.kernel import RemoteGram, RemoteTiles
from widemargin.backends.dask.linear import RemoteLinearOperator
from widemargin.backends.dask.loading import Check, checked_chunks, released
from widemargin.backends.dask.pool import WorkerPool
from widemargin.backends.dask.shard import Shard
from widemargin.backends.dask.subproblem import RemoteSubproblem
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.centring import linear_centre, scaled
from widemargin.kernels.inspection import evenly_spaced
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import Matrix, is_dense, stacked
from widemargin.kernels.summaries import first_duplicates, projections, variance
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.threads import MOST_THREADS
from widemargin.solvers.backend import Resources, Result
from widemargin.solvers.settings import Settings

_CENTRING_ROWS = 127


@contextmanager
def on_cluster(client: Client, X: Any, check: Check, n_jobs: int | None) -> Iterator["DaskBackend"]:
    """Hold the rows of a Dask array or data frame on the workers, and free them at the end."""
    pool = WorkerPool(client, X, check, n_jobs if n_jobs and n_jobs > 0 else MOST_THREADS)
    with ExitStack() as ending:
        ending.callback(pool.release_all)
        backend = DaskBackend(pool)
        ending.callback(backend.release)
        yield backend


class DaskBackend:
    is_local = False

    def __init__(self, pool: WorkerPool) -> None:
        self.pool, self._whole = pool, list[Future]()
        self.factors: Floats | None = None  # of the columns
        widths, sizes, are_dense = zip(*pool.with_retries(lambda: pool.ask(_measure)), strict=True)
        self.shape: tuple[int, ...] = len(pool.owners), widths[0]
        self.nbytes, self.is_dense = sum(sizes), all(are_dense)

    def take(self, rows: Indices) -> Matrix:
        return scaled(self.pool.take(rows), self.factors)

    def fetched(self, rows: Indices) -> CpuBackend:
        return CpuBackend(self.take(rows))

    def rescaled(self, factors: Floats) -> "DaskBackend":
        other = copy(self)
        other.factors = factors if self.factors is None else self.factors * factors
        return other

    def checksum(self, are_numbers: bool) -> bytes:
        return self.pool.digests.tobytes()

    def first_duplicates(self, rows: Indices, tags: Array) -> Indices:
        """The rows' digests stand in for them."""
        return first_duplicates(self.pool.digests, rows, tags)

    def variance(self, rows: Indices, weights: Floats) -> float:
        parts = self.with_retries(lambda: self.pool.ask(_moments, *self.pool.share(rows, rows, weights)[1:]))
        totals, means, variances = np.array([part for part in parts if part[0]]).T
        shares, distances = totals / totals.sum(), means - means[0]
        with np.errstate(over="ignore", invalid="ignore"):
            return float(shares @ (variances + (distances - shares @ distances) ** 2))

    def projections(self, seed: int) -> Floats:
        return self.with_retries(lambda: self.pool.by_row(_projections, seed))

    def linear_centre(self) -> Floats:
        return linear_centre(self.take(evenly_spaced(np.arange(self.shape[0]), _CENTRING_ROWS)))

    def linear_operator(
        self, centre: Floats | None, threads: Callable[[], int], constant: float = 0.0
    ) -> RemoteLinearOperator:
        return RemoteLinearOperator(self.pool, self.shape[1], self.is_dense, self.factors, centre, constant)

    def kernel_operator(self, kernel: Kernel, centre: Floats | None, settings: Settings) -> RemoteGram:
        return RemoteGram(self.pool, kernel, self.factors, centre, self.nbytes / self.shape[0])

    def subproblem(
        self, tiles: Tiles, problem: Problem, beta: Floats, gradient: Floats, resources: Resources
    ) -> RemoteSubproblem:
        assert isinstance(tiles, RemoteTiles)
        whole = RemoteSubproblem(tiles, problem, beta.copy(), resources, [len(beta)])
        whole.replace_gradient(gradient)
        return whole

    def with_retries(self, work: Callable[[], Result]) -> Result:
        return self.pool.with_retries(work)

    def whole(self) -> Future:
        """All the rows as one matrix, for tasks on the workers."""
        if not self._whole:
            with released() as chunks:
                chunks += checked_chunks(self.pool.client, self.pool.X, self.pool.check)
                self._whole.append(self.pool.client.submit(_joined, chunks))
        return self._whole[0]

    def release(self) -> None:
        self.pool.release_all(*self._whole)


def _measure(shard: Shard) -> tuple[int, int, bool]:
    X = shard.X
    return X.shape[1], X.nbytes if is_dense(X) else X.data.nbytes + X.indices.nbytes, is_dense(X)


def _joined(chunks: list[Matrix | None]) -> Matrix:
    return stacked([chunk for chunk in chunks if chunk is not None])


def _projections(shard: Shard, seed: int) -> Floats:
    return projections(shard.X, seed)


def _moments(shard: Shard, rows: Indices, weights: Floats) -> tuple[float, float, float]:
    if not len(rows):
        return 0.0, 0.0, 0.0
    places, total = shard.places(rows), weights.sum()
    spread = variance(shard.X, places, weights)
    mean = weights @ shard.X.mean(axis=1)[places] / total if spread else shard.X[places[0], 0]
    return total, mean, spread
