"""LIBSVM's usual grid, most of whose time goes on its largest values of C, against another release.

Set `EARLIER_RELEASE` to the `src` folder of that release to race it.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import figures, instructions
from benchmarks.bench import OURS, Bench, Cases, Record, Results
from benchmarks.problem import Case
from benchmarks.table_commands import EARLIER

TITLE = "LIBSVM's usual grid"

SETS, ROWS = ("magic", "cadata"), 8000
PATIENCE = 2.5  # times our own, after which the other release is stopped


def _search(folder: Path, name: str) -> None:
    import widemargin

    problem = Case(name, name, {}, rows=ROWS).load(folder)
    X, y, more = problem.data.X, problem.data.y, {} if problem.classifies else {"epsilons": [0.1]}
    search = getattr(widemargin, f"{problem.machine}CV")
    search(Cs=[1, 3e4], gammas=[0.01], **more).fit(X[:2500], y[:2500])  # which compiles
    print("started", flush=True)
    started = time.perf_counter()
    found = search(Cs=2.0 ** np.arange(-5, 16, 2), gammas=2.0 ** np.arange(-15, 4, 2), **more).fit(X, y)
    print(json.dumps({"seconds": time.perf_counter() - started, "best": found.best_score_}), flush=True)


def _run(bench: Bench, name: str, limit: float | None, **environment: str) -> Record:
    command = [sys.executable, "-m", __name__, str(bench.folder), name]
    environment = instructions.native_environment() | environment
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        try:
            return json.loads(child.communicate(timeout=limit)[0])
        except subprocess.TimeoutExpired:
            child.kill()
            return {"stopped_at": limit}


def measure(bench: Bench) -> None:
    for name in SETS:
        if bench.wants(name) and (bench.folder / f"{name}.npz").exists():
            runs = {OURS: _run(bench, name, None)}
            if "EARLIER_RELEASE" in os.environ and not bench.ours_only:
                limit = None if bench.to_the_end else PATIENCE * runs[OURS]["seconds"]
                runs[EARLIER] = _run(bench, name, limit, PYTHONPATH=os.environ["EARLIER_RELEASE"])
            bench.record(name, {"runs": runs})


def render(cases: Cases, results: Results) -> str:
    rows = [
        [
            name,
            *(figures.time_of(runs.get(side)) for side in (EARLIER, OURS)),
            figures.speedup(runs),
            " / ".join(figures.field(runs.get(side), "best", ".4f") for side in (OURS, EARLIER)),
        ]
        for name, case in cases.items()
        for runs in [case["runs"]]
    ]
    note = f"C from 2⁻⁵ to 2¹⁵ and γ from 2⁻¹⁵ to 2³, on 5 folds of {ROWS:,} rows, "
    note += "with all the processor's instructions."
    return f"{note}\n\n" + figures.table(
        ["seconds", EARLIER, OURS, "ratio", "best score, ours / earlier"], rows
    )


if __name__ == "__main__":
    _search(Path(sys.argv[1]), sys.argv[2])
