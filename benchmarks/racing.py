"""Timing in child processes, which can be stopped.

Children are forked, so they inherit the imports and the data for nothing. For that to be safe the parent
must never run a solver itself: OpenMP's and TBB's threads don't survive a fork.
"""

import math
import multiprocessing
import os
import signal
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from numba.core.event import install_recorder

from benchmarks.bench import OURS, Bench, Record

REPEAT_SECONDS = 1.0  # a run is repeated until this much time is spent
MOST_REPEATS = 5
GRACE_SECONDS = 0.5  # no peer is stopped sooner, since a first short run can be much the slowest
OUR_CAP = 600.0
MISSING = {"missing": True}


@dataclass(frozen=True)
class Job:
    """`run` is timed. `collect` turns its result into something to send back, and isn't timed."""

    run: Callable[[], Any]
    collect: Callable[[Any], Any] = lambda result: None
    calls: int = 1  # for runs too short to time singly


# Called in the child, untimed: converts the data, warms up, and returns the job.
Contender = Callable[[], Job]


def race(bench: Bench, contenders: dict[str, Contender]) -> tuple[dict[str, Record], dict[str, Any]]:
    """Time each contender in order, so put the likely fastest peer first. Ours is the one named `OURS`.

    Returns each one's run (`seconds`, `stopped_at`, `missing` or `failed`), and what those that finished
    collected. A peer is stopped once it has taken longer than the best peer so far.
    """
    runs, collected = {}, {}
    best = math.inf
    for name, contender in contenders.items():
        if name == OURS:
            runs[name], result = timed(contender, OUR_CAP)
        elif bench.ours_only:
            continue
        else:
            limit = math.inf if bench.to_the_end else min(bench.cap, max(best, GRACE_SECONDS))
            runs[name], result = timed(contender, limit)
            best = min(best, runs[name].get("seconds", math.inf))
        if "seconds" in runs[name]:
            collected[name] = result
    return runs, collected


def timed(contender: Contender, limit: float = OUR_CAP) -> tuple[Record, Any]:
    """The best of a few runs in a child, which is killed if its first takes more than `limit` seconds."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(contender, sender))
    child.start()
    sender.close()
    try:
        while (message := receiver.recv()) in ("started", "ran"):
            if message == "started" and not receiver.poll(None if math.isinf(limit) else limit):
                return {"stopped_at": limit}, None
        return message
    except EOFError:
        return {"failed": "the process died"}, None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid or 0, signal.SIGKILL)  # the child's own group: it and what it started
        child.kill()
        child.join()


def _serve(contender: Contender, sender: Connection) -> None:
    os.setpgid(0, 0)
    warnings.simplefilter("ignore", FutureWarning)
    warnings.filterwarnings("ignore", module="sklearnex")
    try:
        job = contender()
        sender.send("started")
        times: list[float] = []
        warm = False
        while len(times) < MOST_REPEATS and sum(times) < REPEAT_SECONDS:
            with install_recorder("numba:compile") as compiling:
                started = time.perf_counter()
                for _ in range(job.calls):
                    result = job.run()
                seconds = time.perf_counter() - started
            if warm or not compiling.buffer:  # a first run that compiled was only more warming up
                times.append(seconds)
            warm = True
            sender.send("ran")
        sender.send(({"seconds": min(times) / job.calls}, job.collect(result)))
    except ModuleNotFoundError:
        sender.send((MISSING, None))
    except Exception as error:
        traceback.print_exc()
        sender.send(({"failed": repr(error)}, None))
