"""How a linear fit's time and memory depend on scaling, C and size. Memory is read from Linux's /proc."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import data, figures
from benchmarks.bench import Bench, Cases, Record, Results
from benchmarks.linear import Problem, clock, fit, in_child

TITLE = "Linear fits at scale"

MILLION = 1_000_000
ENTRIES = 50


def _labelled(X: np.ndarray | sparse.csr_array, noise: float, C: float = 1.0) -> Problem:
    """The sides of a random plane, blurred by `noise` times the spread of the distances from it."""
    random = np.random.default_rng(1)
    distances = X @ random.standard_normal(X.shape[1])
    return Problem(X, distances + noise * distances.std() * random.standard_normal(X.shape[0]) > 0, C)


def _tall(rows: int, noise: float = 0.5, C: float = 1.0) -> Problem:
    return _labelled(np.random.default_rng(0).standard_normal((rows, ENTRIES)), noise, C)


def _wide(rows: int) -> Problem:
    """Rows of about unit length, with their entries in uniformly random columns."""
    random = np.random.default_rng(0)
    columns = random.integers(0, MILLION - ENTRIES, (rows, ENTRIES), np.int32)
    columns.sort(axis=1)
    columns += np.arange(ENTRIES, dtype=np.int32)  # which makes them distinct
    values = random.random(rows * ENTRIES)
    values *= (3 / ENTRIES) ** 0.5
    starts = np.arange(rows + 1, dtype=np.int32) * ENTRIES
    return _labelled(sparse.csr_array((values, columns.ravel(), starts), shape=(rows, MILLION)), 0.5)


def _covtype(folder: Path, scaled: bool, C: float) -> Problem:
    loaded = data.load(folder, "covtype50k")
    with np.load(folder / "covtype50k.npz") as file:
        return Problem(loaded.X if scaled else file["X"][: len(loaded.y)].astype(np.float64), loaded.y, C)


def _memory(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def _status(problem: Problem, keeps_only_w: bool) -> str:
    from widemargin import LinearSVC, NotSeparableError

    if keeps_only_w:
        return LinearSVC(C=problem.C).fit(problem.X, problem.y).certificate_.status
    try:
        return fit(problem).certificate_.status
    except NotSeparableError as error:
        return f"witness of {len(error.rows)} rows"


def _run(make: Callable[[], Problem], keeps_only_w: bool) -> Record:
    problem = make()
    X = problem.X
    _status(Problem(X[:5000], problem.y[:5000], problem.C), keeps_only_w)
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of making the data
    before = _memory("VmRSS")
    seconds, status = clock(partial(_status, problem, keeps_only_w), 1.5)
    return {"seconds": seconds, "status": status, "memory": 1 + (_memory("VmHWM") - before) / size}


def _cases(folder: Path) -> dict[str, tuple[Callable[[], Problem], str]]:
    """Each case, and the one that its time is compared with."""
    covtype, soft, wide = "covtype50k, C = 1", "1 million × 50", "100,000 × 1 million, sparse"
    real = {
        covtype: (partial(_covtype, folder, True, 1.0), ""),
        "covtype50k, unscaled": (partial(_covtype, folder, False, 1.0), covtype),
        "covtype50k, C = 1e4": (partial(_covtype, folder, True, 1e4), covtype),
    }
    return (real if (folder / "covtype50k.npz").exists() else {}) | {
        soft: (partial(_tall, MILLION), ""),
        "10 million × 50": (partial(_tall, 10 * MILLION), soft),
        "10 million × 50, LinearSVC": (partial(_tall, 10 * MILLION), soft),
        "1 million × 50, hard margin, separable": (partial(_tall, MILLION, 0.0, np.inf), soft),
        "1 million × 50, hard margin, barely not": (partial(_tall, MILLION, 0.001, np.inf), soft),
        "1 million × 50, hard margin, overlapping": (partial(_tall, MILLION, 0.5, np.inf), soft),
        wide: (partial(_wide, MILLION // 10), ""),
        "1 million × 1 million, sparse": (partial(_wide, MILLION), wide),
    }


def measure(bench: Bench) -> None:
    for name, (make, against) in _cases(bench.folder).items():
        if bench.wants(name):
            bench.record(name, in_child(partial(_run, make, "LinearSVC" in name)) | {"against": against})


def render(cases: Cases, results: Results) -> str:
    rows = []
    for name, case in cases.items():
        base = cases.get(case["against"], {}).get("seconds")
        ratio = f"{case['seconds'] / base:.2f}x of {case['against']}" if base and "seconds" in case else None
        rows.append(
            [name, figures.time_of(case), ratio, figures.field(case, "memory", ".2f"), case.get("status")]
        )
    header = ["case", "seconds", "time", "memory with the data, over the data's", "outcome"]
    return f"Sparse rows have {ENTRIES} entries and unit length.\n\n{figures.table(header, rows)}"
