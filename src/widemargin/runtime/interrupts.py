"""How long work hears that it must end: a time limit has passed, or a thread beside it has failed."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from numba.core import event

_cutoff: ContextVar[float] = ContextVar("cutoff", default=math.inf)
_reasons: ContextVar[tuple[Callable[[], object], ...]] = ContextVar("reasons", default=())


class OutOfTime(Exception):
    """The enclosing `time_limit` has passed."""


class Cancelled(Exception):
    """The condition of an enclosing `cancelled_when` holds."""


class _Clock(event.Listener):
    """It stands still while any thread compiles, or loads compiled code."""

    def __init__(self) -> None:
        self._lock, self._depth = threading.Lock(), 0
        self._reading: tuple[float, float] = 0.0, math.inf  # the seconds skipped, and when it last stopped

    def on_start(self, _: object) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._reading = self._reading[0], time.monotonic()

    def on_end(self, _: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                skipped, stopped = self._reading
                self._reading = skipped + time.monotonic() - stopped, math.inf

    def now(self) -> float:
        skipped, stopped = self._reading
        return min(time.monotonic(), stopped) - skipped


_clock = _Clock()
event.register("numba:compiler_lock", _clock)


def now() -> float:
    """Seconds on the clock of all deadlines, which leaves out compiling."""
    return _clock.now()


@contextmanager
def time_limit(cutoff: float) -> Iterator[None]:
    """Within the block, `check_interrupts` raises `OutOfTime` from this reading of `now` on."""
    token = _cutoff.set(min(cutoff, _cutoff.get()))
    try:
        yield
    finally:
        _cutoff.reset(token)


@contextmanager
def cancelled_when(condition: Callable[[], object]) -> Iterator[None]:
    """Within the block, `check_interrupts` raises `Cancelled` once the condition holds."""
    token = _reasons.set((*_reasons.get(), condition))
    try:
        yield
    finally:
        _reasons.reset(token)


def check_interrupts() -> None:
    """Long work calls this about every 0.1 s. `parallel_map` does before each item."""
    for condition in _reasons.get():
        if condition():
            raise Cancelled
    if (cutoff := _cutoff.get()) < math.inf and now() >= cutoff:
        raise OutOfTime
