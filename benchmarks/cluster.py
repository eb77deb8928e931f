"""Two one-thread workers against one thread, what a round costs the driver, and an estimate for many."""

import math
import statistics
import warnings
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from benchmarks import cluster_estimate as assumed
from benchmarks import figures
from benchmarks.bench import OURS, Bench, Cases, Record, Results
from benchmarks.cluster_estimate import Replay
from benchmarks.cluster_trace import Trace, Tracer, time_trips
from benchmarks.racing import Job, timed

TITLE = "On a cluster"

FEATURES, MEDIUM, LARGE = 20, 130_000, 350_000
FITS = [("rbf", 35_000), ("rbf", LARGE), ("linear", 2_000_000)]
WORKERS, ROUNDS = (2, 4, 8, 16), "rounds"


def name_of(kernel: str, rows: int) -> str:
    return f"{kernel}, {rows:,} rows"


def measure(bench: Bench) -> None:
    if bench.wants(ROUNDS):
        bench.record(ROUNDS, timed(_rounds)[1] or {})
    for kernel, rows in FITS:
        if bench.wants(name := name_of(kernel, rows)):
            alone, own = timed(partial(_alone, kernel, rows))
            spread, seen = timed(partial(_on_cluster, kernel, rows, bench.stored().get(ROUNDS, {}).get("2")))
            bench.record(name, {"alone": alone | (own or {}), "cluster": spread | (seen or {})})


def _clouds(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Two Gaussian clouds that overlap, so that over a third of the rows are support vectors."""
    random = np.random.default_rng(0)
    y = random.integers(0, 2, rows)
    X = random.normal(size=(rows, FEATURES))
    X[:, 0] += 2 * y
    return X, y


def _verdict(model: Any) -> Record:
    return {"dual": model.certificate_.dual, "status": model.certificate_.status}


def _alone(kernel: str, rows: int) -> Job:
    from widemargin import SVC

    model, data = SVC(kernel=kernel, n_jobs=1), _clouds(rows)
    model.fit(*_clouds(20_000))
    return Job(lambda: model.fit(*data), _verdict)


class _Cluster(ExitStack):
    """Two workers at first, and a model that has loaded its code on them and on the driver."""

    def __init__(self, kernel: str) -> None:
        from distributed import Client, LocalCluster

        from widemargin import SVC

        super().__init__()
        warnings.filterwarnings("ignore", "Sending large graph")
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        local = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "scheduler_kwargs": quiet,
            "memory_limit": None,
        }
        self.cluster = self.enter_context(LocalCluster(n_workers=WORKERS[0], threads_per_worker=1, **local))
        self.client = self.enter_context(Client(self.cluster.scheduler_address, direct_to_workers=True))
        self.model = SVC(kernel=kernel, n_jobs=1).fit(*_clouds(20_000))
        self.fit_on_workers(*self.spread(20_000))

    def spread(self, rows: int) -> tuple[Any, np.ndarray]:
        import dask.array as da
        from distributed import wait

        X, y = _clouds(rows)
        wait(X := da.from_array(X, chunks=(rows // 8, -1)).persist())
        return X, y

    def fit_on_workers(self, X: Any, y: np.ndarray) -> None:
        import dask

        with dask.config.set({"widemargin.driver-memory": 0}):
            self.model.fit(X, y)


def _summary(trace: Trace) -> Record:
    rounds = trace.rounds
    return {
        "rounds": len(rounds),
        "solving": statistics.fmean(trip.driver.total for trip in rounds),
        "messages": statistics.fmean(trip.messages for trip in rounds),
        "sent": statistics.fmean(trip.sent for trip in rounds),
        "received": statistics.fmean(trip.received for trip in rounds),
        "worker": statistics.median(trip.worker.total for trip in rounds),
    }


def _rounds() -> Job:
    """Only processor times count here, so nothing is left to be timed."""
    found = {}
    with _Cluster("rbf") as own:
        tracer, data = Tracer(own.client), own.spread(MEDIUM)
        for workers in WORKERS:
            own.cluster.scale(workers)
            own.client.wait_for_workers(workers)
            own.fit_on_workers(*own.spread(5000))  # for the new workers to load their code
            found[str(workers)] = _summary(tracer.trace(partial(own.fit_on_workers, *data)))
    return Job(lambda: None, lambda _: found)


def _on_cluster(kernel: str, rows: int, medium: Record | None) -> Job:
    """The chunks are on the workers already. Dealing out their rows, or fetching them, is timed."""
    own = _Cluster(kernel)
    trip_times, tracer, data = time_trips(own.client), Tracer(own.client), own.spread(rows)

    def collect(trace: Trace) -> Record:
        own.close()
        record = _verdict(own.model) | {"place": "workers" if trace.trips else "driver"}
        if rows != LARGE or not medium:
            return record
        large = _summary(trace)
        power = max(1.0, math.log(large["rounds"] / medium["rounds"], LARGE / MEDIUM))
        per_row = max(0.0, large["worker"] - medium["worker"]) / ((LARGE - MEDIUM) / WORKERS[0])
        replay = Replay(trace, rows, power, per_row, *trip_times)
        estimates = {str(machines): replay.on(machines)._asdict() for machines in assumed.MACHINES}
        return record | {"power": power, "empty_trip": trip_times[0], "estimates": estimates}

    return Job(partial(tracer.trace, partial(own.model.fit, *data)), collect)


def render(cases: Cases, results: Results) -> str:
    races = {name: cases[name] for fit in FITS if (name := name_of(*fit)) in cases}
    parts = [
        f"`SVC` on two overlapping clouds with {FEATURES} features. The driver, the scheduler and the worker "
        "processes share this machine, with one thread each.",
        figures.table(
            [
                "seconds to fit",
                "one thread",
                "two workers",
                "ratio",
                "fitted on the",
                "status",
                "duals differ by",
            ],
            [_race_line(name, **case) for name, case in races.items()],
        ),
    ]
    if cases.get(ROUNDS):
        parts += [
            f"The driver's processor time and traffic in a mean round, on {MEDIUM:,} rows:",
            figures.table(
                ["workers", "rounds", "solving, ms", "messages, ms", "kB sent", "kB received"],
                [_round_line(workers, run) for workers, run in cases[ROUNDS].items()],
            ),
        ]
    large = races.get(name_of("rbf", LARGE), {})
    if "estimates" in large.get("cluster", ()) and "seconds" in large["alone"]:
        parts += _estimate(**large)
    return "\n\n".join(parts)


def _race_line(name: str, alone: Record, cluster: Record) -> list[object]:
    both = "dual" in alone and "dual" in cluster
    difference = f"{abs(cluster['dual'] / alone['dual'] - 1):.0e}" if both else None
    times = figures.time_of(alone), figures.time_of(cluster), figures.speedup({"alone": alone, OURS: cluster})
    return [name, *times, cluster.get("place"), cluster.get("status"), difference]


def _round_line(workers: str, run: Record) -> list[object]:
    values = run["solving"] * 1e3, run["messages"] * 1e3, run["sent"] / 1e3, run["received"] / 1e3
    return [workers, run["rounds"], *map(figures.number, values)]


def _estimate(alone: Record, cluster: Record) -> list[str]:
    work, lines = alone["seconds"] * (assumed.ROWS / LARGE) ** 2 / assumed.CORES, []
    for machines, each in cluster["estimates"].items():
        seconds = work / int(machines), each["workers"], each["driver"], each["tree"], each["fit"]
        lines.append([machines, *map(figures.number, seconds), f"{each['fit'] / each['workers']:.2f}"])
    return [
        f"**An estimate, not a measurement**, of the RBF fit on {assumed.ROWS:,} rows. It replays the "
        f"{LARGE:,}-row fit trip by trip, with kernel work grown as the square of the rows, and the trips as "
        f"their power {cluster['power']:.2f}. It assumes machines of {assumed.CORES} cores like these, "
        f"used to {assumed.EFFICIENCY:.0%}; {assumed.DRIVER_THREADS} threads on the driver; and "
        f"{assumed.BYTES_A_SECOND * 8e-9:.0f} Gbit/s links. Each level of the tree costs at least the "
        f"{cluster['empty_trip'] * 1e3:.1f} ms that an empty trip took here. *Ideal* is one thread's time "
        "shared among all the cores. The workers' time has their overheads, and overlaps with the next two.",
        figures.table(
            ["machines", "ideal, s", "workers, s", "driver, s", "tree, s", "fit, s", "fit / workers"], lines
        ),
    ]
