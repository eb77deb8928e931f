"""What a fit may spend."""

import math
from dataclasses import dataclass
from functools import cached_property

from widemargin.dual.problem import Status
from widemargin.runtime.interrupts import check_interrupts, now
from widemargin.runtime.threads import thread_count

UNLIMITED = 2**62


@dataclass(frozen=True)
class Settings:
    tol: float = 1e-3
    max_steps: int = UNLIMITED  # for each problem
    deadline: float = math.inf  # a reading of `now`, from which solvers return the point that they have
    cache_bytes: int = 200 << 20
    shrinking: bool = True
    n_jobs: int | None = None

    @cached_property
    def threads(self) -> int:
        return thread_count(self.n_jobs)

    def stop_reason(self, steps: int = -1) -> Status | None:
        """Why a problem that has taken `steps` must stop now, if it must. Ask about every 0.1 s."""
        check_interrupts()
        if steps >= self.max_steps:
            return Status.MAX_ITER
        return Status.MAX_TIME if self.deadline < math.inf and now() >= self.deadline else None
