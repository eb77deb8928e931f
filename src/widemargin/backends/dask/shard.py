"""What a worker holds for the length of a fit. It is a Dask actor, so it goes when its client does."""

import asyncio
import pickle
import weakref
from collections.abc import Callable
from concurrent import futures
from typing import Any

import numpy as np
from distributed import Future

from widemargin.backends.dask.backlog import Backlog
from widemargin.backends.dask.tree import Combine, branches, chained
from widemargin.dual.problem import Indices
from widemargin.kernels.layout import Matrix, stacked

_LOOK_FOR_LOSSES = 2.0  # seconds between looks, while children's answers are awaited

Call = tuple[Callable[..., Any], tuple[Any, ...]]


class WorkerLost(Exception):
    """A worker has gone, and its rows with it."""


class Own:
    """In a call, this class stands for the next of a worker's own arguments."""


class Session:
    """The state of one of the driver's threads, each of which has its own problem in hand."""

    def __init__(self) -> None:
        self.problem: Any = None
        self.product: Any = None
        self.loss: Any = None

    def backlogs(self) -> list[Backlog]:
        """Those needed soonest come first."""
        return chained([part.backlogs() for part in (self.product, self.problem) if part is not None])


def packed(value: Any) -> bytes:
    """Dask passes bytes far faster than nested arrays."""
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def packed_share(own: list[bytes], run: range) -> bytes:
    """The own arguments of a run of workers. A request that has none is the same for any number of them."""
    return packed(own[run.start : run.stop]) if own else b""


def combined(combine: Combine | None, answers: list[Any]) -> Any:
    return (combine or chained)(answers)


class Shard:
    """Some of the training rows. The driver sends it functions, which take it as their first argument.

    Requests are passed on from the worker's event loop, and run in the shard's one thread. So a worker
    that is busy holds up no other, and none waits for another with a thread.
    """

    def __init__(self, parts: list[Matrix], spans: list[range], threads: int) -> None:
        self.X, self.threads = stacked(parts), threads
        self.rows = np.concatenate([np.arange(span.start, span.stop, span.step) for span in spans])
        # This worker's halves of the operators in use.
        self.kernel: Any = None
        self.linear: Any = None
        self.session = Session()  # of the request in hand
        self._sessions: dict[int, Session] = {}
        self._children: list[Any] = []
        self._thread = futures.ThreadPoolExecutor(1, "widemargin-shard")
        self._arrived = self._begun = 0  # requests. Each count has one thread that writes it
        self._failure: BaseException | None = None  # of work done ahead

    def places(self, rows: Indices) -> Indices:
        """Where these rows of the whole data set are in X."""
        return self.rows.searchsorted(rows)

    def link(self, children: bytes) -> None:
        self._children = pickle.loads(children)

    async def serve(self, common: bytes, each: bytes) -> bytes:
        """Have this worker and those below it run some calls in turn. Returns their answers to the last."""
        own = pickle.loads(each) if each else []
        runs = branches(1, len(own)) if own else [range(0)] * len(self._children)
        below = [
            child.serve(common, packed_share(own, run))
            for child, run in zip(self._children, runs, strict=True)
        ]
        self._arrived += 1
        combine, answer = await asyncio.wrap_future(self._thread.submit(self._run, common, own[:1]))
        if below:
            answer = combined(combine, [answer, *map(pickle.loads, await self._gathered(below))])
        return packed(answer)

    def _run(self, common: bytes, own: list[bytes]) -> tuple[Combine | None, Any]:
        self._begun += 1
        if self._failure is not None:
            raise self._failure
        session, calls, combine = pickle.loads(common)
        self.session = self._sessions.setdefault(session, Session())
        values = iter(pickle.loads(own[0]) if own else ())
        for function, arguments in calls:
            answer = function(self, *[next(values) if one is Own else one for one in arguments])
        self._thread.submit(_work_ahead, weakref.ref(self))
        return combine, answer if combine else [answer]

    def step(self) -> bool:
        """Do a little of the backlog, unless a request waits. Returns whether it did."""
        try:
            return self._begun == self._arrived and any(
                backlog.step() for session in self._sessions.values() for backlog in session.backlogs()
            )
        except Exception as error:
            self._failure = error
            return False

    async def _gathered(self, below: list[Any]) -> list[bytes]:
        """A child that has gone never answers, and waiting for it would keep this shard in memory."""
        answers = asyncio.gather(*below)
        while not (await asyncio.wait([answers], timeout=_LOOK_FOR_LOSSES))[0]:
            if not await asyncio.to_thread(_are_held, self._children):
                answers.cancel()
                raise WorkerLost
        return answers.result()


def _work_ahead(reference: "weakref.ref[Shard]") -> None:
    """The reference is weak, so that the work ends with the fit."""
    while (shard := reference()) is not None and shard.step():
        del shard


def _are_held(actors: list[Any]) -> bool:
    client = actors[0].client
    return all(client.who_has([Future(actor.key, client) for actor in actors]).values())
