"""One pool of threads for the process, safe to nest, to share between fits and to fork."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

from widemargin.runtime.interrupts import cancelled_when, check_interrupts

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256


class _Shared:
    """What the threads of one process share. A forked child starts afresh."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="widemargin")
        self.lock = threading.Lock()
        self.blas_is_held = False
        self.limit_before_hold = 0


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


@cache
def _cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _outside_limit() -> int:
    """threadpoolctl states its limit in the BLAS thread count, and joblib in OMP_NUM_THREADS too."""
    if _shared.blas_is_held:
        return _shared.limit_before_hold
    limits = [library.num_threads for library in _blas().lib_controllers]
    if (stated := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()).isdecimal() and int(stated):
        limits.append(int(stated))
    return min(limits, default=_cores())


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for. Negative values count back from all cores, as in joblib."""
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, MOST_THREADS)
    return max(1, min(_cores(), _outside_limit(), MOST_THREADS) + 1 + (n_jobs or -1))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS's own threads from contending with ours.

    Of holds that overlap, only the first counts: threadpoolctl lets no other thread lift its limit.
    """
    with ExitStack() as hold:
        with _shared.lock:
            if is_first := not _shared.blas_is_held:
                _shared.limit_before_hold, _shared.blas_is_held = _outside_limit(), True
                hold.callback(setattr, _shared, "blas_is_held", False)
        if is_first:
            hold.enter_context(_blas().limit(limits=1))
        yield


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Apply `function` to each item, on this thread and up to `threads - 1` others.

    After an error or Ctrl-C no new item starts, and `check_interrupts` ends those under way. The first
    error is raised once they have all ended.
    """
    if len(items) == 1:
        check_interrupts()
        return [function(items[0])]
    results: list[Any] = [None] * len(items)
    pending, errors = iter(range(len(items))), list[BaseException]()

    def take_items() -> None:
        for index in pending:
            check_interrupts()
            results[index] = function(items[index])

    def take_items_until_any_fails() -> None:
        try:
            with cancelled_when(lambda: errors):
                take_items()
        except BaseException as error:
            errors.append(error)

    if threads <= 1:
        take_items()
        return results
    helpers = []
    try:
        with suppress(RuntimeError):  # the pool takes no work once the main thread has ended
            for _ in range(min(threads, len(items)) - 1):
                helpers.append(_shared.pool.submit(copy_context().run, take_items_until_any_fails))
        take_items_until_any_fails()
        wait([helper for helper in helpers if not helper.cancel()])
    except BaseException as interruption:
        errors.insert(0, interruption)
        wait([helper for helper in helpers if not helper.cancel()])
    if errors:
        raise errors[0]
    return results
