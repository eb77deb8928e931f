"""New processes: with no compiled code yet, and with it cached.

Set `EARLIER_RELEASE` to the `src` folder of another release to race its first fits.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks import figures, instructions
from benchmarks.bench import OURS, Bench, Cases, Record, Results
from benchmarks.table_commands import EARLIER

TITLE = "Starting up"

PEER, REPEATS = "scikit-learn", 5
DATA = """
import numpy as np
X = np.random.default_rng(0).normal(size=({rows}, 10))
values = X[:, 0] * X[:, 1]
"""
FIT = "from {module} import SVC\nmodel = SVC().fit(X, values > 0)\nmodel.predict(X[:100])\n"
MORE_FITS = """
from scipy import sparse
from widemargin import SVCCV, SVR
SVC().fit(X, np.digitize(values, [-0.3, 0.3]))
SVR().fit(X, values)
SVC(kernel="linear").fit(X, values > 0)
SVC().fit(sparse.random(len(X), 2000, 0.01, format="csr", random_state=0), values > 0)
SVCCV(Cs=[1, 10], gammas=[0.1, 1]).fit(X, values > 0)
"""
SAVE = {
    OURS: "import widemargin; widemargin.save(model, 'model')",
    PEER: "import joblib; joblib.dump(model, 'model')",
}
LOAD = "import {library}; {library}.load('model').predict(X[:1000])"


def _process(script: str, rows: int, folder: str, repeats: int = 1, **environment: str) -> Record:
    environment = instructions.native_environment() | {"NUMBA_CACHE_DIR": folder} | environment
    command, times = [sys.executable, "-c", DATA.format(rows=rows) + script], []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run(command, env=environment, cwd=folder, check=True)
        times.append(time.perf_counter() - started)
    return {"seconds": min(times)}


def _first_ever(script: str, rows: int, **environment: str) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        return _process(script, rows, folder, **environment)


def measure(bench: Bench) -> None:
    # As installing does. An editable package may otherwise be read from its source in every process.
    for source in filter(
        None, [find_spec(OURS).submodule_search_locations[0], os.environ.get("EARLIER_RELEASE")]
    ):
        compileall.compile_dir(source, quiet=1)
    for rows in (200, 3000):  # small and large problems need different code
        for title, script in ("the first fit ever", FIT), ("the first fits of six kinds", FIT + MORE_FITS):
            if bench.wants(name := f"{title}, {rows:,} rows"):
                runs = {OURS: _first_ever(script := script.format(module=OURS), rows)}
                if "EARLIER_RELEASE" in os.environ:
                    runs[EARLIER] = _first_ever(script, rows, PYTHONPATH=os.environ["EARLIER_RELEASE"])
                bench.record(name, {"runs": runs})
    fitting, loading = {}, {}
    for side, module, library in (OURS, OURS, OURS), (PEER, "sklearn.svm", "joblib"):
        with tempfile.TemporaryDirectory() as folder:
            _process(FIT.format(module=module) + SAVE[side], 3000, folder)
            fitting[side] = _process(FIT.format(module=module), 3000, folder, REPEATS)
            empty = str(Path(folder, "empty"))
            loading[side] = _process(
                LOAD.format(library=library), 3000, folder, REPEATS, NUMBA_CACHE_DIR=empty
            )
    bench.record("a later fit, 3,000 rows", {"runs": fitting})
    bench.record("loading a model and predicting 1,000 rows, with no compiled code", {"runs": loading})


def render(cases: Cases, results: Results) -> str:
    rows = []
    for name, case in cases.items():
        runs, other, speedup = case["runs"], figures.fastest_peer(case["runs"]), figures.speedup(case["runs"])
        times = [figures.time_of(runs.get(side or "")) for side in (other, OURS)]
        rows.append([name, other, *times, speedup and f"{1 / speedup.ratio:.2f}"])
    return figures.table(["a new process", "against", "its seconds", "ours", "ours / its"], rows)
