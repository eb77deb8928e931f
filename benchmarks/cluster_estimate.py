"""What a traced fit on two workers would take with more rows, on more machines.

The trace is replayed with each of its parts grown. While the driver solves and messages travel, the worker
does what it has in its backlogs, and the rest when the trace says that it was needed.
"""

from collections import defaultdict
from typing import NamedTuple

from benchmarks.cluster_trace import Spent, Trace, Trip

ROWS, MACHINES = 10_000_000, (4, 8, 16, 32, 64)
CORES, EFFICIENCY = 16, 0.9  # of a worker's threads, and for the wait for the slowest worker
DRIVER_THREADS, HAND_OVER = 4, 50e-6  # seconds to give a thread its share of a tile
BYTES_A_SECOND, NETWORK_LATENCY = 1.25e9, 200e-6  # there and back


class Estimate(NamedTuple):
    """Seconds. The workers' overlap with the others."""

    workers: float
    driver: float
    tree: float
    fit: float


class Replay(NamedTuple):
    trace: Trace
    rows: int  # of the traced fit
    power: float  # of the rows, as which the trips grow
    per_row: float  # seconds that each of its rows adds to a worker's own time in a round
    empty_trip: float  # seconds, to two workers on one machine
    per_byte: float  # seconds, likewise

    def on(self, machines: int) -> Estimate:
        growth = ROWS / self.rows
        trips, work = growth**self.power, growth**2 * 2 / machines
        more_rows = max(0.0, ROWS / machines - self.rows / 2)  # on a worker

        def on_worker(spent: Spent) -> float:
            return work * spent.shared / (CORES * EFFICIENCY) + trips * (spent.total - spent.shared)

        owed: dict[int, list[float]] = defaultdict(list)
        workers = self.trace.loading * (1 + more_rows / (self.rows / 2))
        driver, tree = trips * _on_driver(self.trace.after), 0.0
        fit = workers + driver
        for trip in self.trace.trips:
            solving, travel = trips * _on_driver(trip.driver), trips * self._travel(trip, machines)
            idle = solving + travel
            for backlog in sorted(owed, reverse=True):
                for place, job in enumerate(owed[backlog]):
                    owed[backlog][place], idle = max(0.0, job - idle), max(0.0, idle - job)
            needed = on_worker(trip.worker) + trip.is_round * trips * self.per_row * more_rows
            workers += needed
            for event, backlog, value in trip.events:
                if event == "add":
                    owed[backlog].append(on_worker(value))
                    workers += owed[backlog][-1]
                while event == "finish" and len(owed[backlog]) > value:
                    needed += owed[backlog].pop(0)
            driver, tree, fit = driver + solving, tree + travel, fit + solving + travel + needed
        return Estimate(workers, driver, tree, fit)

    def _travel(self, trip: Trip, machines: int) -> float:
        """Down the tree and up again. A parent has one link, and passes on only what has wholly arrived."""
        from widemargin.backends.dask.tree import DRIVER_BRANCHES, branches

        def below(runs: list[range]) -> float:
            if not runs:
                return 0.0
            each = trip.common + (trip.own + trip.received) * len(runs[-1]) / machines
            carrying = each * (len(runs) / BYTES_A_SECOND + self.per_byte)
            deepest = max(below(branches(run.start + 1, run.stop)) for run in runs)
            return NETWORK_LATENCY + self.empty_trip * max(1, len(runs) / 2) + carrying + deepest

        return below(branches(0, machines, DRIVER_BRANCHES))


def _on_driver(spent: Spent) -> float:
    shared = spent.shared / DRIVER_THREADS + spent.shared_calls * DRIVER_THREADS * HAND_OVER
    return spent.total - spent.shared + min(spent.shared, shared)
