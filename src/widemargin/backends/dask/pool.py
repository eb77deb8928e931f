"""The driver's connection to the workers: one round trip for all, and a fresh start when one is lost."""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from distributed import Client, Future

from widemargin.backends.dask.loading import Source, load, release
from widemargin.backends.dask.shard import Call, Own, Shard, WorkerLost, combined, packed, packed_share
from widemargin.backends.dask.tree import DRIVER_BRANCHES, Combine, branches, families
from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.digests import row_digests
from widemargin.kernels.layout import Matrix, stacked
from widemargin.runtime.interrupts import check_interrupts

Result = TypeVar("Result")

MOST_LOSSES = 20  # in one piece of work. More than that is no accident
_LOOK_FOR_LOSSES = 0.1  # seconds between looks, while an answer is awaited


class Each(list[Any]):
    """An argument with a value for each worker. No round has one, since it costs the driver for each."""


class _Shards:
    """One dealing of the rows, which serves until a worker is lost."""

    def __init__(self) -> None:
        self.futures: dict[str, Future] = {}
        self.owners: Indices = np.empty(0, np.int16)  # each row's worker
        self.roots: list[
            tuple[Any, range]
        ] = []  # the driver's children, and the workers that each speaks for
        self.served: dict[Callable[..., Any], object] = {}
        self.queued: dict[int, list[Call]] = defaultdict(list)  # by thread
        self.adopting = threading.Lock()
        self.is_ready = False

    def require_all(self) -> None:
        if not self.futures or any(future.status != "finished" for future in self.futures.values()):
            raise WorkerLost


class WorkerPool:
    """The workers that hold a data set's rows. Threads may share it: each has a session of its own there."""

    digests: Floats

    def __init__(self, source: Source, most_threads: int) -> None:
        self.source, self.most_threads = source, most_threads
        self.client: Client = source.client
        self._latest, self._loading = _Shards(), threading.Lock()
        self._attempt = threading.local()

    @property
    def _shards(self) -> _Shards:
        """A thread keeps to those that it began with, though another may have dealt the rows again."""
        return getattr(self._attempt, "shards", self._latest)

    def __len__(self) -> int:
        return len(self._shards.futures)

    def with_retries(self, work: Callable[[], Result]) -> Result:
        """Do the work, and again on the workers that are left if one is lost. Only the outermost retries."""
        if hasattr(self._attempt, "shards"):
            return work()
        for _ in range(MOST_LOSSES):
            try:
                with self._loading:
                    if not self._latest.is_ready:
                        self._load()
                    self._attempt.shards = self._latest
                return work()
            except WorkerLost:
                self._shards.is_ready = False
            finally:
                vars(self._attempt).clear()
        raise RuntimeError(f"The fit lost a worker {MOST_LOSSES} times. Do the workers run out of memory?")

    def _load(self) -> None:
        self.release_all()
        self._latest = self._attempt.shards = shards = _Shards()
        spans = load(self.source, self.most_threads, shards.futures)
        shards.owners = np.empty(sum(len(span) for own in spans for span in own), np.int16)
        for worker, own in enumerate(spans):
            for span in own:
                shards.owners[span.start : span.stop : span.step] = worker
        actors, runs = (
            self.client.gather(list(shards.futures.values())),
            branches(0, len(self), DRIVER_BRANCHES),
        )
        shards.roots = [(actors[run.start], run) for run in runs]
        shards.require_all()
        self._await(
            [
                actors[parent].link(packed([actors[one] for one in children]))
                for parent, children in families(runs)
            ]
        )
        digests = self.by_row(_digests)
        if hasattr(self, "digests") and not np.array_equal(digests, self.digests):
            raise RuntimeError("A worker was lost, and X gave other rows when it was computed again.")
        self.digests, shards.is_ready = digests, True

    def release_all(self, *others: Future) -> None:
        """Free the workers of their shards, and of these other results."""
        futures = [*self._latest.futures.values(), *others]
        self._latest.is_ready, self._latest = False, _Shards()
        if futures and self.client.status == "running":
            self.client.cancel(futures, force=True)  # each actor's handle holds a future of its own
        release(futures)

    def split(self, rows: Indices) -> Each:
        """For each worker, the places of its own among these rows."""
        owners = self._shards.owners[rows]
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
        return self.merged(self.split(np.arange(len(self._shards.owners))), self.ask(function, *arguments))

    def take(self, rows: Indices) -> Matrix:
        def fetch() -> Matrix:
            places, own_rows = self.share(rows, rows)
            return stacked(self.ask(_take, own_rows))[np.concatenate(places).argsort()]

        return self.with_retries(fetch)

    def tell(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Have every worker call function(shard, *arguments) ahead of this thread's next question."""
        self._shards.queued[threading.get_ident()].append((function, arguments))

    def adopt(self, owner: object, function: Callable[..., Any], *arguments: Any) -> None:
        """Have the workers call the function that makes them serve this owner, unless they do already."""
        shards = self._shards
        with shards.adopting:
            if shards.served.get(function) is not owner:
                self.ask(function, *arguments)
                shards.served[function] = owner

    def ask(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Every worker's function(shard, *arguments)."""
        return self.reduce(None, function, *arguments)

    def reduce(self, combine: Combine | None, function: Callable[..., Any], *arguments: Any) -> Any:
        """The same, combined into one answer on the way up the tree."""
        check_interrupts()
        session = threading.get_ident()
        calls = [*self._shards.queued.pop(session, ()), (function, arguments)]
        shared = [(call, [Own if type(one) is Each else one for one in given]) for call, given in calls]
        each = [one for _, given in calls for one in given if type(one) is Each]
        answers = self.exchange(packed((session, shared, combine)), [*map(packed, zip(*each, strict=True))])
        return combined(combine, [*map(pickle.loads, answers)])

    def exchange(self, common: bytes, own: list[bytes]) -> list[bytes]:
        """One trip. Returns an answer from each of the driver's children."""
        self._shards.require_all()
        try:
            answers = [actor.serve(common, packed_share(own, run)) for actor, run in self._shards.roots]
            return self._await(answers)
        except RuntimeError:  # as an actor's handle says that its worker has gone
            self._shards.require_all()
            raise

    def _await(self, answers: list[Any]) -> list[Any]:
        """An actor never answers if its worker has forgotten it, so the shards are watched meanwhile."""
        results: list[Any] = []
        while len(results) < len(answers):
            try:
                results.append(answers[len(results)].result(timeout=_LOOK_FOR_LOSSES))
            except TimeoutError:
                self._shards.require_all()
            except OSError:
                raise WorkerLost from None
        return results


def _digests(shard: Shard) -> Floats:
    return row_digests(shard.X)


def _take(shard: Shard, rows: Indices) -> Matrix:
    return shard.X[shard.places(rows)]
