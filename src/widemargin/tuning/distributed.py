"""A search's tasks on a Dask cluster. Each task runs on one worker, which needs all the rows."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from distributed import get_client, get_worker, wait

from widemargin.backends.cpu.backend import CpuBackend
from widemargin.backends.dask.backend import DaskBackend
from widemargin.backends.dask.loading import released
from widemargin.kernels.layout import Matrix
from widemargin.runtime.interrupts import cancelled_when, now
from widemargin.solvers.settings import Settings
from widemargin.tuning.grid import Point
from widemargin.tuning.search_settings import SearchSettings
from widemargin.tuning.trials import KernelTask, Trial, run_task

_SHARE_OF_MEMORY = 0.15  # that the rows may fill: they are joined from chunks, and each task rounds a copy
_TASKS_PER_THREAD = 2
_LOOK_FOR_CANCELLING = 1.0  # seconds between a task's questions to the scheduler


def fits_on_each_worker(data: DaskBackend) -> bool:
    """If not, the search makes one fit after another, each on all the workers."""
    limits = [
        worker["memory_limit"] for worker in data.pool.client.scheduler_info(n_workers=-1)["workers"].values()
    ]
    return all(not limit or data.nbytes <= _SHARE_OF_MEMORY * limit for limit in limits)


def run_distributed(
    search: SearchSettings,
    data: DaskBackend,
    tasks: list[KernelTask],
    settings: Settings,
    cutoff: Callable[[], float],
    on_point: Callable[[Point, int], None],
) -> list[Trial]:
    client, settings = data.pool.client, replace(settings, n_jobs=1)
    threads = max(1, sum(client.nthreads().values()))
    if len(tasks) < _TASKS_PER_THREAD * threads:
        tasks = [task._replace(folds=[fold]) for task in tasks for fold in task.folds]
    waiting, trials = tasks[::-1], []
    running: dict[Any, KernelTask] = {}
    with released() as futures:
        # The settings go as one task's result, which the workers pass to each other.
        whole = client.submit(
            _with_rows, _Opaque(search._asdict() | {"data": None}), data.whole(), pure=False
        )
        futures.append(whole)
        while running or (waiting and now() < cutoff()):
            # A task is sent only when it can start, since the time left goes with it.
            while waiting and len(running) < threads and (left := cutoff() - now()) > 0:
                task = waiting.pop()
                futures.append(client.submit(_run, whole, _Opaque((task, settings, left)), pure=False))
                running[futures[-1]] = task
            for future in wait(list(running), return_when="FIRST_COMPLETED").done if running else ():
                task, found = running.pop(future), future.result()
                trials += found
                for number in {trial.point for trial in found}:
                    on_point(task.points[number], len(task.folds))
    return trials


class _Opaque:
    """Keeps Dask from looking for tasks inside a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _with_rows(search: _Opaque, X: Matrix) -> SearchSettings:
    return SearchSettings(**search.value | {"data": CpuBackend(X)})


class _Cancellation:
    """Dask can't stop a task that is running, so the task asks whether the scheduler still wants it."""

    def __init__(self) -> None:
        self._worker = get_worker()
        self._key, self._asked_at = self._worker.get_current_task(), time.monotonic()

    def has_come(self) -> bool:
        if time.monotonic() < self._asked_at + _LOOK_FOR_CANCELLING:
            return False
        self._asked_at, address = time.monotonic(), self._worker.address
        return self._key not in get_client().processing([address]).get(address, ())


def _run(search: SearchSettings, job: _Opaque) -> list[Trial]:
    task, settings, seconds = job.value
    cutoff = now() + seconds
    with cancelled_when(_Cancellation().has_come):
        return run_task(search, task, settings, lambda: cutoff)
