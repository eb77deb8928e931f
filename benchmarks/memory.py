"""The memory that a fit and a prediction add to a process. Read from Linux's /proc."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import figures
from benchmarks.bench import Bench, Cases, Results

TITLE = "Memory"

# The estimator, rows, features and type.
CASES = {
    "`SVC`, 500,000 × 20, float64": ("SVC", 500_000, 20, "float64"),
    "`SVC`, 200,000 × 500, float32": ("SVC", 200_000, 500, "float32"),
    "`SVC`, 200,000 × 500, uint8": ("SVC", 200_000, 500, "uint8"),
    "`LinearSVC`, 200,000 × 500, float32": ("LinearSVC", 200_000, 500, "float32"),
}


def _status(name: str) -> float:
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def _added(work: Callable[[], object]) -> float:
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before = _status("VmRSS")
    work()
    return _status("VmHWM") - before


def _run(machine: str, rows: int, features: int, dtype: str) -> None:
    """Two clouds that are nearly apart. The small fit keeps compiling out of the figures."""
    import widemargin

    random = np.random.default_rng(0)
    y, X = random.integers(0, 2, rows), random.integers(0, 100, (rows, features), np.uint8).astype(dtype)
    X[:, : 10 + features // 10] += 45 * y[:, None].astype(dtype)
    model = getattr(widemargin, machine)()
    model.fit(X[:20_000], y[:20_000]).predict(X[:20_000])
    sizes = {"fit": _added(lambda: model.fit(X, y)), "predict": _added(lambda: model.predict(X))}
    print(json.dumps(sizes | {"data": X.nbytes / 1e6, "status": model.certificate_.status}))


def measure(bench: Bench) -> None:
    for name in filter(bench.wants, CASES):
        bench.record(name, json.loads(subprocess.check_output([sys.executable, "-m", __name__, name])))


def render(cases: Cases, results: Results) -> str:
    rows = [
        [name, *(f"{case[key]:,.0f}" for key in ("data", "fit", "predict"))] for name, case in cases.items()
    ]
    return figures.table(["megabytes", "X", "`fit` adds, its 200 of cache included", "`predict` adds"], rows)


if __name__ == "__main__":
    _run(*CASES[sys.argv[1]])
