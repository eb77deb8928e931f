"""Work that a worker owes, and does while it waits for the driver."""

from collections import deque
from collections.abc import Iterator

Job = Iterator[None]  # yields every few milliseconds


class Backlog:
    """Jobs run in the order given, so results don't depend on how much was done ahead of need."""

    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()

    def add(self, job: Job) -> None:
        self._jobs.append(job)

    def step(self) -> bool:
        """Do a little. Returns whether there was anything to do."""
        if not self._jobs:
            return False
        if next(self._jobs[0], self) is self:
            self._jobs.popleft()
        return True

    def finish(self, but: int = 0) -> None:
        """All the jobs, `but` so many of the newest."""
        while len(self._jobs) > but:
            self.step()
