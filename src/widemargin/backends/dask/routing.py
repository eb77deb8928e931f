"""Whether rows that lie on a cluster are sooner fitted on the driver. Work is in cycles."""

from contextlib import suppress
from typing import Any, NamedTuple

import dask
import numpy as np
import psutil
from dask.utils import parse_bytes
from distributed.system import MEMORY_LIMIT
from sklearn.base import is_classifier

from widemargin.runtime.threads import thread_count
from widemargin.solvers.plan import is_fetched_for_weights, scattered

MEMORY_SETTING = "widemargin.driver-memory"  # in Dask's configuration
_SHARE_OF_MEMORY = (
    1 / 8
)  # of what is free: the rows arrive as chunks, are joined, and are copied for the tiles
_FITS_IN_A_SEARCH = 50  # counted as cold fits on all the rows
_LABELS_SEEN = 10_000  # in counting the classes

# What a cluster adds, as measured with local workers.
_DEALING = 1.5e9  # the rows, once
_PER_PROBLEM = 1e8  # in trips that any problem needs
_PER_VARIABLE = 5000  # in messages
_DRIVER_VALUES = 13_000  # of the kernel, for each variable, in solving the working sets
_PER_BYTE_FETCHED = 3  # at 10 Gbit/s


class Workload(NamedTuple):
    is_linear: bool
    classes: int  # 2 for a machine without any
    fits: int  # how many times over the data is fitted, as in a search
    driver_threads: int


class Size(NamedTuple):
    rows: int
    features: int
    entries: int  # that are stored
    nbytes: int


def workload_of(estimator: Any, y: Any) -> Workload:
    classes = 2
    if is_classifier(estimator):
        with suppress(TypeError, ValueError, ZeroDivisionError):  # the fit will say what is wrong with y
            labels = np.ravel(y)
            classes = max(2, len(set(labels[scattered(min(_LABELS_SEEN, len(labels)), len(labels))])))
    fits = _FITS_IN_A_SEARCH if hasattr(estimator, "cv") else 1
    return Workload(estimator.kernel == "linear", classes, fits, thread_count(estimator.n_jobs))


def driver_memory() -> float:
    """The most bytes of rows that the driver takes."""
    stated = dask.config.get(MEMORY_SETTING, None)
    if stated is None:
        return _SHARE_OF_MEMORY * min(MEMORY_LIMIT, psutil.virtual_memory().available)
    try:
        return parse_bytes(stated)
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise ValueError(
            f"Dask's setting {MEMORY_SETTING} must be a size such as '2 GB', not {stated!r}."
        ) from None


def is_quicker_on_driver(workload: Workload, size: Size, worker_threads: int) -> bool:
    if workload.is_linear and is_fetched_for_weights(size.rows, size.features):
        return True
    classes, threads, width = workload.classes, workload.driver_threads, size.entries / size.rows
    problems, variables = classes * (classes - 1) / 2, size.rows * (classes - 1)
    if workload.is_linear:  # some tens of passes, and a few Hessians
        work, solving = variables * (1000 + 50 * width + width**2 / 2), 0.0
    else:  # as if a third of the rows were support vectors
        value = 0.3 + width / 32
        work = 0.8 * variables**2 / problems * value
        solving = min(work, _DRIVER_VALUES * variables * value) / threads
    on_driver = workload.fits * work / threads + _PER_BYTE_FETCHED * size.nbytes
    overhead = _DEALING + _PER_PROBLEM * problems + _PER_VARIABLE * variables + solving
    return on_driver <= workload.fits * work / worker_threads + overhead
