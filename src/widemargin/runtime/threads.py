"""One pool of threads for the process, safe to nest, to share between fits and to fork."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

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
    """joblib and threadpoolctl both state their limit by setting the BLAS thread count."""
    if _shared.blas_is_held:
        return _shared.limit_before_hold
    return min((library.num_threads for library in _blas().lib_controllers), default=_cores())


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
    with _shared.lock:
        limiter = None
        if not _shared.blas_is_held:
            _shared.limit_before_hold = _outside_limit()
            limiter, _shared.blas_is_held = _blas().limit(limits=1), True
    try:
        yield
    finally:
        if limiter is not None:
            with _shared.lock:
                limiter.restore_original_limits()
                _shared.blas_is_held = False


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    on_error: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Apply `function` to each item, on this thread and up to `threads - 1` others.

    After an error or Ctrl-C no new item starts, and `on_error` can tell those under way to stop.
    """
    if threads <= 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    pending = iter(range(len(items)))

    def abandon() -> None:
        deque(pending, maxlen=0)
        on_error()

    def drain() -> None:
        try:
            for index in pending:
                results[index] = function(items[index])
        except BaseException:
            abandon()
            raise

    helpers = [_shared.pool.submit(drain) for _ in range(min(threads, len(items)) - 1)]
    try:
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        abandon()
        raise
    return results
