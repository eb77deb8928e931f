"""A search's tasks on a Dask cluster. Each task runs on one worker, which needs all the rows."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from distributed import get_worker, wait

from widemargin.cluster.loading import released
from widemargin.kernels.layout import Matrix
from widemargin.solvers.control import Control
from widemargin.tuning.grid import Point
from widemargin.tuning.study import Study
from widemargin.tuning.trials import Task, Trial, run_task

_SHARE_OF_MEMORY = 0.15  # that the rows may fill: they are joined from chunks, and each task rounds a copy
_TASKS_PER_THREAD = 2


def fits_on_each_worker(study: Study) -> bool:
    """If not, the search makes one fit after another, each on all the workers."""
    limits = study.X.crew.client.run(_memory_limit, on_error="ignore").values()
    return all(not limit or study.X.nbytes <= _SHARE_OF_MEMORY * limit for limit in limits)


def _memory_limit(dask_worker: Any) -> int | None:
    return dask_worker.memory_manager.memory_limit


def run_spread(
    study: Study, tasks: list[Task], control: Control, on_point: Callable[[Point, int], None]
) -> list[Trial]:
    client = study.X.crew.client
    threads = max(1, sum(client.nthreads().values()))
    if len(tasks) < _TASKS_PER_THREAD * threads:
        tasks = [task._replace(folds=[fold]) for task in tasks for fold in task.folds]
    waiting, trials = tasks[::-1], []
    running: dict[Any, Task] = {}
    with released() as futures:
        # The study goes as one task's result, which the workers pass to each other.
        whole = client.submit(
            _with_rows, _Opaque(study._replace(X=None, shown=None)), study.X.whole(), pure=False
        )
        futures.append(whole)
        while running or (waiting and time.monotonic() < control.deadline):
            # A task is sent only when it can start, since the time left goes with it.
            while waiting and len(running) < threads and (left := control.deadline - time.monotonic()) > 0:
                task, own = waiting.pop(), replace(control, deadline=left, n_jobs=1)
                futures.append(client.submit(_run, whole, _Opaque((task, own)), pure=False))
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


def _with_rows(study: _Opaque, X: Matrix) -> Study:
    return study.value._replace(X=X, shown=X)


def _run(study: Study, job: _Opaque) -> list[Trial]:
    task, control = job.value
    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def stop_if_abandoned(fraction: float) -> None:
        if state.state == "cancelled":
            own.cancel()

    own = replace(control, deadline=time.monotonic() + control.deadline, on_progress=stop_if_abandoned)
    return run_task(study, task, own)
