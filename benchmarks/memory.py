"""Peak memory of a whole process that fits 500,000 rows. Read from Linux's /proc."""

import json
import subprocess
import sys

from benchmarks import figures
from benchmarks.bench import Bench, Cases, Results

TITLE = "Memory"

ALLOWANCE_MEGABYTES = 300
# Two overlapping Gaussian clouds. The small fit in `measure` keeps compiling out of the figure.
SCRIPT = """
import json, re, sys, time
import numpy as np
from widemargin import SVC
random = np.random.default_rng(0)
y = random.integers(0, 2, int(sys.argv[1]))
X = random.normal(size=(len(y), 20))
X[:, 0] += 5 * y
started = time.perf_counter()
model = SVC().fit(X, y)
seconds = time.perf_counter() - started
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps({"seconds": seconds, "peak": peak / 1e6, "data": X.nbytes / 1e6,
                  "cache": model.cache_size, "status": model.certificate_.status}))
"""


def measure(bench: Bench) -> None:
    if sys.platform == "linux" and bench.wants(name := "500,000 × 20"):
        for rows in (20_000, 500_000):
            output = subprocess.check_output([sys.executable, "-c", SCRIPT, str(rows)])
        bench.record(name, json.loads(output))


def render(cases: Cases, results: Results) -> str:
    rows = []
    for name, case in cases.items():
        budget = 2 * case["data"] + case["cache"] + ALLOWANCE_MEGABYTES
        values = (case["data"], case["peak"], budget, case["seconds"])
        rows.append([name, *map(figures.number, values), case["status"]])
    budget_title = f"twice the data + `cache_size` + {ALLOWANCE_MEGABYTES} MB"
    return figures.table(["rows × features", "data, MB", "peak, MB", budget_title, "seconds", "status"], rows)
