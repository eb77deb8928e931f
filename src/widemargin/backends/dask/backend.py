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
from widemargin.backends.dask.loading import Check, Source, joined, release, released
from widemargin.backends.dask.pool import WorkerPool
from widemargin.backends.dask.routing import Size, Workload, driver_memory, is_quicker_on_driver
from widemargin.backends.dask.shard import Shard
from widemargin.backends.dask.subproblem import RemoteSubproblem
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.centring import linear_centre, scaled
from widemargin.kernels.inspection import evenly_spaced
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import Matrix, is_dense
from widemargin.kernels.summaries import first_duplicates, projections, variance
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.threads import MOST_THREADS
from widemargin.solvers.backend import Backend, Resources, Result
from widemargin.solvers.settings import Settings

_CENTRING_ROWS = 127


@contextmanager
def on_cluster(
    client: Client, X: Any, check: Check, n_jobs: int | None, workload: Workload
) -> Iterator[Backend]:
    """Hold the rows of a Dask array or data frame where they are soonest fitted, and free them at the end."""
    source, most_threads = Source(client, X, check), n_jobs if n_jobs and n_jobs > 0 else MOST_THREADS
    with ExitStack() as ending:
        ending.callback(source.release)
        size, threads = source.size(), sum(min(count, most_threads) for count in client.nthreads().values())
        if size.nbytes < driver_memory() and is_quicker_on_driver(workload, size, max(1, threads)):
            with released() as chunks:
                chunks += source.hand_over()
                ending.callback(release, chunks)  # which waits until they have gone
                # One at a time, since they may pass through the scheduler.
                rows = joined([chunk.result() for chunk in chunks])
            yield CpuBackend(rows, n_jobs=n_jobs)
            return
        pool = WorkerPool(source, most_threads)
        ending.callback(pool.release_all)
        backend = DaskBackend(pool, size)
        ending.callback(backend.release)
        yield backend


class DaskBackend:
    is_local = False

    def __init__(self, pool: WorkerPool, size: Size) -> None:
        self.pool, self._whole = pool, list[Future]()
        self.factors: Floats | None = None  # of the columns
        self.shape: tuple[int, ...] = size.rows, size.features
        self.nbytes, self.is_dense = size.nbytes, all(pool.with_retries(lambda: pool.ask(_is_dense)))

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
        return RemoteSubproblem(tiles, problem, beta.copy(), gradient, resources)

    def with_retries(self, work: Callable[[], Result]) -> Result:
        return self.pool.with_retries(work)

    def whole(self) -> Future:
        """All the rows as one matrix, for tasks on the workers."""
        if not self._whole:
            with released() as chunks:
                chunks += self.pool.source.hand_over()
                self._whole.append(self.pool.client.submit(joined, chunks))
        return self._whole[0]

    def release(self) -> None:
        self.pool.release_all(*self._whole)


def _is_dense(shard: Shard) -> bool:
    return is_dense(shard.X)


def _projections(shard: Shard, seed: int) -> Floats:
    return projections(shard.X, seed)


def _moments(shard: Shard, rows: Indices, weights: Floats) -> tuple[float, float, float]:
    if not len(rows):
        return 0.0, 0.0, 0.0
    places, total = shard.places(rows), weights.sum()
    spread = variance(shard.X, places, weights)
    mean = weights @ shard.X.mean(axis=1)[places] / total if spread else shard.X[places[0], 0]
    return total, mean, spread
