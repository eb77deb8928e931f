"""Recording a fit on a cluster, trip by trip: what the driver and a worker spend, and on what.

Times are each thread's own processor time, so they hold when there are more processes than cores.
"""

import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

_PROBE_BYTES = 1 << 20


@dataclass
class Spent:
    """Processor seconds."""

    total: float = 0.0
    shared: float = 0.0  # the part that threads would share
    shared_calls: int = 0


@dataclass
class Trip:
    is_round: bool
    common: int  # bytes that go to all the workers
    own: int  # bytes that each worker gets its share of
    sent: int  # by the driver
    received: int
    driver: Spent  # since the last trip
    messages: float  # the driver's processor time in this trip
    worker: Spent = field(default_factory=Spent)  # outside its jobs
    # ("add", backlog, a job's Spent) or ("finish", backlog, jobs left). Later backlogs have higher numbers.
    events: list[tuple[str, int, Any]] = field(default_factory=list)


@dataclass
class Trace:
    trips: list[Trip]
    after: Spent  # by the driver, after the last trip
    loading: float  # seconds before the first

    @property
    def rounds(self) -> list[Trip]:
        return [trip for trip in self.trips if trip.is_round]


class _Account:
    """Charges this process's solving thread to whichever `Spent` is open."""

    def __init__(self) -> None:
        self.open, self.since, self.depth = Spent(), time.thread_time(), 0

    def count_as_shared(self, owner: Any, name: str) -> None:
        function = getattr(owner, name)

        def charged(*arguments: Any) -> None:
            began, self.depth = time.thread_time(), self.depth + 1
            function(*arguments)
            self.depth -= 1
            if not self.depth:
                self.open.shared += time.thread_time() - began
                self.open.shared_calls += 1

        setattr(owner, name, charged)

    def switch(self, other: Spent) -> Spent:
        """Returns the one that was open."""
        last, now = self.open, time.thread_time()
        last.total += now - self.since
        self.open, self.since = other, now
        return last


_requests: list[tuple[Spent, list[tuple[str, int, Any]]]] = []  # on a worker


def _watch_worker() -> None:
    from widemargin.backends.dask import worker_kernel
    from widemargin.backends.dask.backlog import Backlog
    from widemargin.backends.dask.shard import Shard
    from widemargin.kernels.tiles import CompiledTiles

    account, numbers = _Account(), itertools.count()
    account.count_as_shared(CompiledTiles, "evaluate")
    account.count_as_shared(worker_kernel, "parallel_map")
    create, add, finish, run = Backlog.__init__, Backlog.add, Backlog.finish, Shard._run

    def steps(job: Iterator[None], spent: Spent) -> Iterator[None]:
        while True:
            before = account.switch(spent)
            has_ended = next(job, True)
            account.switch(before)
            if has_ended:
                return
            yield

    def on_create(backlog: Any) -> None:
        create(backlog)
        backlog.number = next(numbers)

    def on_add(backlog: Any, job: Iterator[None]) -> None:
        _requests[-1][1].append(("add", backlog.number, spent := Spent()))
        add(backlog, steps(job, spent))

    def on_finish(backlog: Any, but: int = 0) -> None:
        _requests[-1][1].append(("finish", backlog.number, but))
        finish(backlog, but)

    def on_run(*arguments: Any) -> Any:
        _requests.append((Spent(), []))
        account.switch(_requests[-1][0])
        answer = run(*arguments)
        account.switch(Spent())
        return answer

    Backlog.__init__, Backlog.add, Backlog.finish, Shard._run = on_create, on_add, on_finish, on_run


def _take_requests() -> list[Any]:
    requests, _requests[:] = _requests.copy(), []
    return requests


class Tracer:
    """One to a process. The client must have an event loop of its own, apart from the scheduler's."""

    def __init__(self, client: Any) -> None:
        from widemargin.backends.dask.pool import WorkerPool
        from widemargin.backends.dask.tree import DRIVER_BRANCHES
        from widemargin.kernels.tiles import CompiledTiles

        async def thread() -> int:
            return threading.get_ident()

        self.client, self.account, self.trips, self.first_trip = client, _Account(), [], 0.0
        self.account.count_as_shared(CompiledTiles, "evaluate")
        self.watched = [min(client.nthreads())]
        client.run(_watch_worker, workers=self.watched)
        exchange, loop = WorkerPool.exchange, time.pthread_getcpuclockid(client.sync(thread))

        def traced(pool: Any, common: bytes, own: list[bytes]) -> list[bytes]:
            self.first_trip = self.first_trip or time.perf_counter()
            driver, began = self.account.switch(Spent()), time.clock_gettime(loop)
            answers = exchange(pool, common, own)
            messages = self.account.switch(Spent()).total + time.clock_gettime(loop) - began
            shares, is_round = sum(map(len, own)), b"nominate" in common and not own
            sizes = len(common), shares, DRIVER_BRANCHES * len(common) + shares, sum(map(len, answers))
            self.trips.append(Trip(is_round, *sizes, driver, messages))
            return answers

        WorkerPool.exchange = traced

    def trace(self, fit: Callable[[], Any]) -> Trace:
        self.client.run(_take_requests, workers=self.watched)
        self.trips, self.first_trip, began = [], 0.0, time.perf_counter()
        self.account.switch(Spent())
        fit()
        after = self.account.switch(Spent())
        (requests,) = self.client.run(_take_requests, workers=self.watched).values()
        for trip, request in zip(self.trips, requests, strict=True):
            trip.worker, trip.events = request
        return Trace(self.trips, after, max(0.0, self.first_trip - began))


def _nothing(shard: Any, load: bytes) -> None:
    pass


def time_trips(client: Any) -> tuple[float, float]:
    """On two workers: the seconds of a trip that carries nothing, and those that each byte sent adds."""
    import dask.array as da
    import numpy as np

    from widemargin.backends.dask.loading import Source
    from widemargin.backends.dask.pool import WorkerPool

    pool = WorkerPool(Source(client, da.zeros((2, 1)), np.asarray), 1)

    def seconds(load: bytes) -> float:
        began = time.perf_counter()
        pool.with_retries(lambda: pool.ask(_nothing, load))
        return time.perf_counter() - began

    empty, full = (statistics.median(seconds(bytes(size)) for _ in range(51)) for size in (0, _PROBE_BYTES))
    pool.release_all()
    return empty, (full - empty) / (2 * _PROBE_BYTES)
