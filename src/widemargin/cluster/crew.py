"""The driver's line to the workers: one round trip for all of them, and a fresh start when one is lost."""

import asyncio
import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from distributed import Client, Future
from distributed.protocol import to_serialize

from widemargin.cluster.loading import Check, WorkerLost, load, release
from widemargin.cluster.shard import Shard
from widemargin.kernels.digests import row_digests
from widemargin.solvers.problem import Floats, Indices

Result = TypeVar("Result")

MOST_LOSSES = 20  # in one fit. More than that is no accident
_WAIT_FOR_WORKERS = 120  # seconds
_WAIT_FOR_CONTACT = 3
_LOOK_FOR_LOSSES = 0.1


class Each(list[Any]):
    """An argument with a value for each worker."""


class Crew:
    """The workers that hold a data set's rows."""

    owners: Indices  # each row's worker
    digests: Floats

    def __init__(self, client: Client, X: Any, check: Check, most_threads: int) -> None:
        self.client, self.X, self.check, self.most_threads = client, X, check, most_threads
        self.shards: dict[str, Future] = {}
        self._is_guarded = False
        self._serves: object = None
        self._queued: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []

    def __len__(self) -> int:
        return len(self.shards)

    def persevere(self, work: Callable[[], Result]) -> Result:
        """Do the work, and again on the workers that are left if one is lost. Only the outermost retries."""
        if self._is_guarded:
            return work()
        self._is_guarded = True
        try:
            for _ in range(MOST_LOSSES):
                try:
                    if not self.shards:
                        self._hire()
                    return work()
                except WorkerLost:
                    self.dismiss()
        finally:
            self._is_guarded = False
        raise RuntimeError(f"The fit lost a worker {MOST_LOSSES} times. Do the workers run out of memory?")

    def _hire(self) -> None:
        self.client.wait_for_workers(1, _WAIT_FOR_WORKERS)
        spans = load(self.client, self.X, self.check, self.most_threads, self.shards)
        self.owners = np.empty(sum(len(span) for own in spans for span in own), np.int16)
        for worker, own in enumerate(spans):
            for span in own:
                self.owners[span.start : span.stop : span.step] = worker
        self._is_direct = self.client.direct_to_workers is not False and self.client.sync(self._can_reach)
        digests = self.merged(self.split(np.arange(len(self.owners))), self.ask(_digests))
        if hasattr(self, "digests") and not np.array_equal(digests, self.digests):
            raise RuntimeError("A worker was lost, and X gave other rows when it was computed again.")
        self.digests = digests

    def dismiss(self, *others: Future) -> None:
        """Free the workers of their shards, and of these other results."""
        futures, self.shards, self._queued, self._serves = [*self.shards.values(), *others], {}, [], None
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

    def tell(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Have every worker call function(shard, *arguments) ahead of the next question."""
        self._queued.append((function, arguments))

    def adopt(self, owner: object, function: Callable[..., Any], *arguments: Any) -> None:
        """`tell` the workers how to serve this owner, unless they do already."""
        if self._serves is not owner:
            self._serves = owner
            self.tell(function, *arguments)

    def ask(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Every worker's function(shard, *arguments)."""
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
        replies = self.client.sync(self._exchange, requests)
        if replies is None:
            raise WorkerLost
        for reply in replies:
            if reply["status"] != "OK":
                raise reply["exception"]
        return [reply["result"] for reply in replies]

    async def _exchange(self, requests: list[bytes]) -> list[Any] | None:
        """An `Actor` handle would go through the scheduler, and would hang if its worker forgot it."""
        calls = list(map(self._call, self.shards, requests))
        replies = asyncio.gather(*calls, return_exceptions=True)
        while not (await asyncio.wait([replies], timeout=_LOOK_FOR_LOSSES))[0]:
            if any(future.status != "finished" for future in self.shards.values()) or not self.shards:
                replies.cancel()
                replies.add_done_callback(asyncio.Future.exception)  # or asyncio logs it as unheard
                return None
        for reply in replies.result():
            if isinstance(reply, OSError | KeyError):  # no worker, or no actor on it
                return None
            if isinstance(reply, BaseException):
                raise reply
        return replies.result()

    def _call(self, address: str, request: bytes) -> Any:
        message = {"actor": self.shards[address].key, "function": "serve", "args": [to_serialize(request)]}
        if self._is_direct:
            return self.client.rpc(address).actor_execute(**message)
        return self.client.scheduler.proxy(worker=address, msg={"op": "actor_execute", **message})

    async def _can_reach(self) -> bool:
        """On some clusters only the scheduler has a route to the workers."""
        contacts = asyncio.gather(*(self.client.rpc(address).identity() for address in self.shards))
        try:
            await asyncio.wait_for(contacts, _WAIT_FOR_CONTACT)
        except OSError:
            return False
        return True


def _digests(shard: Shard) -> Floats:
    return row_digests(shard.X)
