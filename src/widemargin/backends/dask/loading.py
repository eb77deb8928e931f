"""From a Dask collection to a shard on each worker. The driver sees the chunks' sizes and nothing else."""

import math
import operator
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, wait

from widemargin.backends.dask.routing import Size
from widemargin.backends.dask.shard import Shard, WorkerLost
from widemargin.kernels.layout import Matrix, is_dense, stacked

_PIECES_PER_WORKER = 8  # of the smallest size that is worth cutting
_WAIT_FOR_RELEASE, _WAIT_FOR_WORKERS = 2, 120  # seconds

Check = Callable[[Any], Matrix]  # turns a chunk into a float64 matrix, or says what is wrong with it


def row_chunks(X: Any) -> list[Any]:
    """An array or a data frame as delayed chunks of whole rows."""
    return list(X.rechunk({1: -1}).to_delayed()[:, 0]) if hasattr(X, "numblocks") else X.to_delayed()


def _checked(check: Check, chunk: Any) -> Matrix | None:
    return check(chunk) if chunk.shape[0] else None


def _size(matrix: Matrix | None) -> Size:
    if matrix is None:
        return Size(0, 0, 0, 0)
    nbytes = matrix.nbytes if is_dense(matrix) else matrix.data.nbytes + matrix.indices.nbytes
    return Size(matrix.shape[0], matrix.shape[1], matrix.size, nbytes)


def joined(chunks: list[Matrix | None]) -> Matrix:
    return stacked([chunk for chunk in chunks if chunk is not None])


class Source:
    """A Dask array or data frame, whose chunks are computed when they are needed."""

    def __init__(self, client: Client, X: Any, check: Check) -> None:
        self.client, self._X, self._check = client, X, check
        self._chunks: list[Future] = []
        self._sizes: list[Size] = []

    def chunks(self) -> list[Future]:
        """As matrices, in order; None for an empty one."""
        if not self._chunks:
            self.client.wait_for_workers(1, _WAIT_FOR_WORKERS)
            checked = [dask.delayed(_checked)(self._check, chunk) for chunk in row_chunks(self._X)]
            self._chunks = self.client.compute(checked)
        return self._chunks

    def sizes(self) -> list[Size]:
        if not self._sizes:
            with released() as sizes:
                sizes += self.client.map(_size, self.chunks())
                self._sizes = [Size(*size) for size in self.client.gather(sizes)]
        return self._sizes

    def size(self) -> Size:
        rows, features, entries, nbytes = zip(*self.sizes(), strict=True)
        if not sum(rows):
            raise ValueError("X has 0 samples, while a minimum of 1 is required.")
        return Size(sum(rows), max(features), sum(entries), sum(nbytes))

    def hand_over(self) -> list[Future]:
        """The `chunks`, for the caller to release. They will be computed again if they are needed again."""
        chunks = self.chunks()
        self._chunks, self._sizes = [], []
        return chunks

    def release(self) -> None:
        release(self._chunks)


def release(futures: list[Future], waiting: bool = True) -> None:
    """Let results go, even if a traceback still refers to them, and wait until they have gone."""
    for future in futures:
        future.release()
    deadline, keys = time.monotonic() + _WAIT_FOR_RELEASE, [future.key for future in futures]
    while waiting and futures and futures[0].client.status == "running" and time.monotonic() < deadline:
        if not any(map(futures[0].client.who_has().get, keys)):
            return
        time.sleep(0.005)


@contextmanager
def released() -> Iterator[list[Future]]:
    """A list of futures to let go at the end. Unless that comes early, the fit goes on meanwhile."""
    futures: list[Future] = []
    try:
        yield futures
    except BaseException:
        release(futures)
        raise
    release(futures, waiting=False)


def deal(heights: list[int], workers: int) -> list[list[tuple[int, slice]]]:
    """For each worker, which rows of which chunks it gets.

    A large chunk is dealt out row by row, so that even sorted data gives each worker its share of the work.
    """
    hands: list[list[tuple[int, slice]]] = [[] for _ in range(workers)]
    loads, piece = np.zeros(workers), sum(heights) / workers / _PIECES_PER_WORKER
    for chunk, height in enumerate(heights):
        cuts = min(workers, height, math.ceil(height / piece))
        for first, worker in enumerate(loads.argsort(kind="stable")[:cuts]):
            hands[worker].append((chunk, slice(first, None, cuts)))
            loads[worker] += len(range(first, height, cuts))
    return hands


def load(source: Source, most_threads: int, shards: dict[str, Future]) -> list[list[range]]:
    """Put a future of a `Shard` in `shards` for each worker that gets rows. Return the rows of each."""
    client = source.client
    with released() as passing:
        heights = [size.rows for size in source.sizes()]
        passing += (chunks := source.hand_over())
        threads = client.nthreads()
        if not threads:
            raise WorkerLost
        edges, spans = np.cumsum([0, *heights]).tolist(), []
        for address, hand in zip(threads, deal(heights, len(threads)), strict=True):
            if not hand:
                continue
            parts = [client.submit(operator.getitem, chunks[chunk], cut) for chunk, cut in hand]
            passing += parts
            spans.append([range(edges[chunk], edges[chunk + 1])[cut] for chunk, cut in hand])
            arguments = parts, spans[-1], min(threads[address], most_threads)
            shards[address] = client.submit(Shard, *arguments, actor=True, workers=[address], pure=False)
        _await(client, shards)
    return spans


def _await(client: Client, shards: dict[str, Future]) -> None:
    """A shard that is meant for a worker which has gone would wait for ever."""
    while not all(future.status == "finished" for future in shards.values()):
        with suppress(TimeoutError):
            wait(list(shards.values()), timeout=1)
            for future in shards.values():
                if future.status == "error":
                    future.result()
            return
        if not shards.keys() <= client.nthreads().keys():
            raise WorkerLost
