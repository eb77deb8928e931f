"""What a fit may spend, and how it hears that it must stop."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from widemargin.runtime.threads import thread_count
from widemargin.solvers.problem import Floats, Status

UNLIMITED = 2**62
RECORDING_PAUSE = 1.0  # seconds between the points that are recorded for a checkpoint


@dataclass
class Control:
    """Settings shared by all the problems of one fit."""

    tol: float = 1e-3
    max_steps: int = UNLIMITED  # for each problem
    deadline: float = math.inf  # on the clock of time.monotonic
    cache_bytes: int = 200 << 20
    shrinking: bool = True
    certify: bool = True  # if not, float32 residuals stand unchecked where their noise is slight beside tol
    n_jobs: int | None = None
    on_progress: Callable[[float], None] | None = None  # hears the fraction of the work that is done
    cancelled: bool = False
    checkpoint: str | os.PathLike[str] | None = None
    on_point: Callable[[Floats], None] | None = None  # hears a recent β of the batch in hand

    @cached_property
    def threads(self) -> int:
        return thread_count(self.n_jobs)

    def cancel(self) -> None:
        """Tell the other threads of this fit to wind up."""
        self.cancelled = True

    def stop_reason(self, steps: int, wind_up: float = 0.0) -> Status | None:
        """Why a problem that has taken `steps` must stop now, if it must. Ask about every 0.1 s.

        `wind_up` is the seconds that stopping will take.
        """
        if steps >= self.max_steps:
            return Status.MAX_ITER
        if self.cancelled or time.monotonic() + wind_up >= self.deadline:
            return Status.MAX_TIME
        return None
