"""The driver's connection to the workers: one round trip for all, and a fresh start when one is lost."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from distributed import Client, Future

from widemargin.backends.dask.loading import Check, WorkerLost, load, release
from widemargin.backends.dask.shard import Shard
from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.digests import row_digests
from widemargin.kernels.layout import Matrix, stacked
from widemargin.runtime.interrupts import check_interrupts

Result = TypeVar("Result")

MOST_LOSSES = 20  # in one fit. More than that is no accident
_WAIT_FOR_WORKERS = 120  # seconds
_LOOK_FOR_LOSSES = 0.1  # seconds between looks, while an answer is awaited


class Each(list[Any]):
    """An argument with a value for each worker."""


class WorkerPool:
    """The workers that hold a data set's rows."""

    owners: Indices  # each row's worker
    digests: Floats

    def __init__(self, client: Client, X: Any, check: Check, most_threads: int) -> None:
        self.client, self.X, self.check, self.most_threads = client, X, check, most_threads
        self.shards: dict[str, Future] = {}
        self._is_guarded = False
        self._actors: list[Any] = []
        self._served: dict[Callable[..., Any], object] = {}
        self._queued: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []

    def __len__(self) -> int:
        return len(self.shards)

    def with_retries(self, work: Callable[[], Result]) -> Result:
        """Do the work, and again on the workers that are left if one is lost. Only the outermost retries."""
        if self._is_guarded:
            return work()
        self._is_guarded = True
        try:
            for _ in range(MOST_LOSSES):
                try:
                    if not self.shards:
                        self._load()
                    return work()
                except WorkerLost:
                    self.release_all()
        finally:
            self._is_guarded = False
        raise RuntimeError(f"The fit lost a worker {MOST_LOSSES} times. Do the workers run out of memory?")

    def _load(self) -> None:
        self.client.wait_for_workers(1, _WAIT_FOR_WORKERS)
        spans = load(self.client, self.X, self.check, self.most_threads, self.shards)
        self.owners = np.empty(sum(len(span) for own in spans for span in own), np.int16)
        for worker, own in enumerate(spans):
            for span in own:
                self.owners[span.start : span.stop : span.step] = worker
        self._actors = self.client.gather(list(self.shards.values()))
        digests = self.by_row(_digests)
        if hasattr(self, "digests") and not np.array_equal(digests, self.digests):
            raise RuntimeError("A worker was lost, and X gave other rows when it was computed again.")
        self.digests = digests

    def release_all(self, *others: Future) -> None:
        """Free the workers of their shards, and of these other results."""
        futures = [*self.shards.values(), *others]
        self.shards, self._actors, self._queued, self._served = {}, [], [], {}
        if futures and self.client.status == "running":
            self.client.cancel(futures, force=True)  # each actor's handle holds a future of its own
        release(futures)

    def split(self, rows: Indices) -> Each:
        """For each worker, the places of its own among these rows."""
        owners = self.owners[rows]
        order = owners.argsort(kind="stable")
        return Each(np.split(order, owners[order].searchsorted(np.arange(1, len(self)))))

    def share(self, rows: Indices, *vectors: Any) -> list[Each]:
        """The `split` of these rows, then each worker's part of each of the vectors that go with them."""
        places = self.split(rows)
        return [places, *(Each(vector[own] for own in places) for vector in vectors)]

    @staticmethod
    def merged(places: Sequence[Indices], parts: Sequence[Any]) -> Any:
        """The workers' arrays, in the order of the rows that were `split`."""
        whole = np.empty((sum(map(len, places)), *parts[0].shape[1:]), parts[0].dtype)
        for own, part in zip(places, parts, strict=True):
            whole[own] = part
        return whole

    def by_row(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """function(shard, *arguments) gives a value for each of a shard's rows. Returns those of all rows."""
        return self.merged(self.split(np.arange(len(self.owners))), self.ask(function, *arguments))

    def take(self, rows: Indices) -> Matrix:
        def fetch() -> Matrix:
            places, own_rows = self.share(rows, rows)
            return stacked(self.ask(_take, own_rows))[np.concatenate(places).argsort()]

        return self.with_retries(fetch)

    def tell(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Have every worker call function(shard, *arguments) ahead of the next question."""
        self._queued.append((function, arguments))

    def adopt(self, owner: object, function: Callable[..., Any], *arguments: Any) -> None:
        """`tell` the workers how to serve this owner, unless they do already."""
        if self._served.get(function) is not owner:
            self._served[function] = owner
            self.tell(function, *arguments)

    def ask(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Every worker's function(shard, *arguments)."""
        check_interrupts()
        calls, self._queued = [*self._queued, (function, arguments)], []
        requests = [
            pickle.dumps(
                [
                    (call, [one[worker] if type(one) is Each else one for one in given])
                    for call, given in calls
                ],
                pickle.HIGHEST_PROTOCOL,
            )
            for worker in range(len(self))
        ]
        return [pickle.loads(answer) for answer in self.exchange(requests)]

    def exchange(self, requests: list[bytes]) -> list[bytes]:
        self._require_all()
        answers = [self._actors[worker].serve(request) for worker, request in enumerate(requests)]
        return [self._await(answer) for answer in answers]

    def _await(self, answer: Any) -> bytes:
        """An actor never answers if its worker has forgotten it, so the shards are watched meanwhile."""
        while True:
            try:
                return answer.result(timeout=_LOOK_FOR_LOSSES)
            except TimeoutError:
                self._require_all()
            except OSError:
                raise WorkerLost from None

    def _require_all(self) -> None:
        if not self.shards or any(future.status != "finished" for future in self.shards.values()):
            raise WorkerLost


def _digests(shard: Shard) -> Floats:
    return row_digests(shard.X)


def _take(shard: Shard, rows: Indices) -> Matrix:
    return shard.X[shard.places(rows)]
