"""Two one-thread workers against one thread, what a round costs, and what follows for a large cluster."""

import math
import statistics
import time
import warnings
from functools import partial
from typing import Any

import numpy as np

from benchmarks import figures
from benchmarks.bench import OURS, Bench, Cases, Record, Results
from benchmarks.racing import Job, timed

TITLE = "On a cluster"

WORKERS, FEATURES = 2, 20
SMALL, LARGE = 35_000, 350_000
FITS = [("rbf", SMALL), ("rbf", 130_000), ("rbf", LARGE), ("linear", 2_000_000)]
# What the estimate assumes.
ROWS, MACHINES, CORES, BYTES_A_SECOND = 10_000_000, (16, 64), 16, 1.25e9


def name_of(kernel: str, rows: int) -> str:
    return f"{kernel}, {rows:,} rows"


def measure(bench: Bench) -> None:
    for kernel, rows in FITS:
        if bench.wants(name := name_of(kernel, rows)):
            alone, own = timed(partial(_alone, kernel, rows))
            spread, seen = timed(partial(_on_cluster, kernel, rows))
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


def _on_cluster(kernel: str, rows: int) -> Job:
    """The chunks are on the workers already. Dealing out their rows for the fit is timed."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    from widemargin import SVC

    warnings.filterwarnings("ignore", "Sending large graph")
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=quiet,
    )
    client, model = Client(cluster), SVC(kernel=kernel, n_jobs=1)
    X, y = _clouds(20_000)
    model.fit(da.from_array(X), y)
    X, y = _clouds(rows)
    wait(X := da.from_array(X, chunks=(rows // (4 * WORKERS), -1)).persist())
    meter = _Meter(b"nominate" if kernel != "linear" else b"move")

    def collect(record: Record) -> Record:
        client.close()
        cluster.close()
        return record | _verdict(model)

    return Job(lambda: meter.read(partial(model.fit, X, y)), collect)


class _Meter:
    """Counts what passes between the driver and the workers. A round is a trip whose request has the word."""

    def __init__(self, word: bytes) -> None:
        from widemargin.backends.dask.pool import WorkerPool

        exchange, self.trips = WorkerPool.exchange, []

        def counted(pool: Any, requests: list[bytes]) -> list[bytes]:
            replies = exchange(pool, requests)
            self.trips.append((word in requests[0], sum(map(len, requests)), sum(map(len, replies))))
            return replies

        WorkerPool.exchange = counted

    def read(self, fit: Any) -> Record:
        self.trips.clear()
        solving, in_all = time.thread_time(), time.process_time()
        fit()
        solving, in_all = time.thread_time() - solving, time.process_time() - in_all
        rounds = [sent + received for is_round, sent, received in self.trips if is_round]
        _, sent, received = np.sum(self.trips, axis=0)
        return {
            "rounds": len(rounds),
            "median_bytes": statistics.median(rounds),
            "sent": int(sent),
            "received": int(received),
            "solving": solving,
            "messaging": in_all - solving,
        }


def render(cases: Cases, results: Results) -> str:
    done = {name: case for name, case in cases.items() if all("seconds" in run for run in case.values())}
    parts = [
        f"`SVC` on two overlapping clouds with {FEATURES} features. The driver, the scheduler and {WORKERS} "
        "worker processes share this machine. The last column compares the two certificates.",
        figures.table(
            ["seconds to fit", "one thread", "two workers", "ratio", "status", "duals differ by"],
            [_race_line(name, **case) for name, case in cases.items()],
        ),
        "What a round costs. The mean spreads all of a fit's traffic over its rounds: that includes "
        "labels, the final check and the support vectors. The driver's processor time is split into "
        "solving, and messages together with the scheduler's work.",
        figures.table(
            ["a round", "rounds", "median kB", "mean kB", "solving, ms", "messages, ms"],
            [_round_line(name, case["cluster"]) for name, case in done.items()],
        ),
    ]
    if {name_of("rbf", SMALL), name_of("rbf", LARGE)} <= done.keys():
        parts.append(_estimate(done[name_of("rbf", SMALL)], done[name_of("rbf", LARGE)]))
    return "\n\n".join(parts)


def _race_line(name: str, alone: Record, cluster: Record) -> list[object]:
    both = "dual" in alone and "dual" in cluster
    difference = f"{abs(cluster['dual'] / alone['dual'] - 1):.0e}" if both else None
    ratio = figures.speedup({"alone": alone, OURS: cluster})
    return [name, figures.time_of(alone), figures.time_of(cluster), ratio, cluster.get("status"), difference]


def _round_line(name: str, run: Record) -> list[object]:
    totals = (run["sent"] + run["received"]) / 1e3, run["solving"] * 1e3, run["messaging"] * 1e3
    values = run["median_bytes"] / 1e3, *(total / run["rounds"] for total in totals)
    return [name, run["rounds"], *map(figures.number, values)]


def _estimate(small: Record, large: Record) -> str:
    run, growth = large["cluster"], ROWS / LARGE
    power = max(1.0, math.log(run["rounds"] / small["cluster"]["rounds"], LARGE / SMALL))
    more_rounds, work = growth**power, large["alone"]["seconds"] * growth**2
    fixed = more_rounds * (run["solving"] + run["received"] / BYTES_A_SECOND)
    for_each = more_rounds * (run["messaging"] + run["sent"] / BYTES_A_SECOND) / WORKERS

    def seconds(machines: int) -> tuple[float, float]:
        return work / (machines * CORES), fixed + for_each * machines

    limit = next(count for count in range(1, 10**6) if seconds(count)[1] >= seconds(count)[0])
    lines = [[count, *map(figures.number, (*seconds(count), sum(seconds(count))))] for count in MACHINES]
    return "\n\n".join(
        [
            f"**An estimate, not a measurement**: the same RBF fit on {ROWS:,} rows. It assumes one worker "
            f"on each machine, with {CORES} cores like this one's, and a {BYTES_A_SECOND * 8e-9:.0f} Gbit/s "
            "link to the driver. The workers' time is the one-thread time above, grown as the square of "
            f"the rows. The rounds grow as the rows to the power {power:.2f}. In each, the driver solves "
            "for as long as it did here, and pays for messages and outgoing bytes once for each worker.",
            figures.table(["machines", "workers, s", "driver, s", "estimated fit, s"], lines),
            f"By this estimate the driver takes as long as the workers at about {limit} machines. A fit is "
            f"quickest at about {max(1, round(math.sqrt(work / CORES / for_each)))}, and more machines slow "
            "it.",
        ]
    )
