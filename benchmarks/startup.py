"""A new process that imports, fits and predicts: with compiled code cached, and for the first time ever."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks import figures
from benchmarks.bench import OURS, Bench, Cases, Record, Results

TITLE = "Starting up"

PEER = "scikit-learn"
REPEATS = 3
SCRIPT = """
import numpy as np
from {module} import SVC
X = np.random.default_rng(0).normal(size=({rows}, 10))
SVC().fit(X, X[:, 0] * X[:, 1] > 0).predict(X[:100])
"""


def _process(module: str, rows: int, repeats: int, **environment: str) -> Record:
    command, times = [sys.executable, "-c", SCRIPT.format(module=module, rows=rows)], []
    for _ in range(repeats):
        started = time.perf_counter()
        if failure := subprocess.run(command, env=os.environ | environment).returncode:
            return {"failed": f"exit status {failure}"}
        times.append(time.perf_counter() - started)
    return {"seconds": min(times)}


def measure(bench: Bench) -> None:
    for rows in (200, 3000, 10_000):  # small and large problems need different code
        if bench.wants(name := f"{rows:,} rows"):
            with tempfile.TemporaryDirectory() as cache:
                first = _process(OURS, rows, 1, NUMBA_CACHE_DIR=cache)
                runs = {OURS: _process(OURS, rows, REPEATS, NUMBA_CACHE_DIR=cache)}
            if not bench.ours_only:
                runs[PEER] = _process("sklearn.svm", rows, REPEATS)
            bench.record(name, {"first": first, "runs": runs})


def render(cases: Cases, results: Results) -> str:
    rows = []
    for name, case in cases.items():
        runs, speedup = case["runs"], figures.speedup(case["runs"])
        times = [figures.time_of(run) for run in (runs.get(PEER), runs[OURS], case["first"])]
        rows.append([name, *times[:2], speedup and figures.Speedup(1 / speedup.ratio), times[2]])
    return figures.table(["seconds", PEER, OURS, "ours over theirs", "our first ever, compiling"], rows)
