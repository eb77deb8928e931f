"""`LinearSVC` and `LinearSVR` against LIBLINEAR, everyone at their default tolerance."""

import signal
import warnings
from functools import partial
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from benchmarks import data, figures
from benchmarks.bench import OURS, Bench, Cases, Record, Results
from benchmarks.linear import PEERS, SETS, Problem, Weights, clock, in_child, multicore_weights, weights_of

TITLE = "LinearSVC and LinearSVR"

PATIENCE = 0.3


def _objective(problem: Problem, penalty: str, weights: Weights) -> float:
    (w, b), targets = weights, problem.targets()
    scores, w = problem.X @ w + b, np.vstack([w, b + 0 * w[0]])
    losses = np.abs(targets - scores) if problem.regression else np.maximum(1 - targets * scores, 0) ** 2
    return float((np.abs(w) if penalty == "l1" else w * w / 2).sum() + problem.C * losses.sum())


def _estimator(library: Any, problem: Problem, penalty: str) -> Record:
    warnings.simplefilter("ignore")
    model = (
        library.LinearSVR(random_state=0)
        if problem.regression
        else library.LinearSVC(penalty, random_state=0)
    )
    if library.__name__.startswith(OURS):
        model.fit(problem.X, problem.y)  # which loads the compiled code
    seconds, _ = clock(partial(model.fit, problem.X, problem.y), PATIENCE)
    return {"seconds": seconds, "objective": _objective(problem, penalty, weights_of(model))}


def _multicore(problem: Problem, penalty: str, solver: str, cap: float) -> Record:
    from liblinear import liblinear, liblinearutil

    liblinear.jit_enabled = False  # or each child would compile its converter
    rows = liblinear.problem(problem.y, sparse.csr_matrix(problem.X), bias=1)  # not timed
    settings = liblinear.parameter(f"-s {solver} -B 1 -p 0 -q")
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, cap)  # nothing else can stop it
    seconds, model = clock(partial(liblinearutil.train, rows, settings), PATIENCE)
    signal.setitimer(signal.ITIMER_REAL, 0)
    objective = _objective(problem, penalty, multicore_weights(problem, model))
    return {"seconds": seconds, "objective": objective, "solver": solver}


def measure(bench: Bench) -> None:
    import sklearn.svm

    from widemargin import svm

    for penalty in "l2", "l1":
        for title in SETS:
            name, case = title.split(",")[0], f"{title}, {penalty.upper()}"
            is_regression = name in data.REGRESSION
            if not (bench.wants(case) and (bench.folder / f"{name}.npz").exists()) or (
                is_regression and penalty == "l1"
            ):
                continue
            loaded = data.load(bench.folder, name)
            y = 1.0 * (loaded.y < 10) if title.endswith("two groups") else loaded.y
            problem = Problem(loaded.X, y, 1.0, is_regression)
            runs = {OURS: in_child(partial(_estimator, svm, problem, penalty))}
            if not bench.ours_only:
                runs[PEERS[0]] = in_child(partial(_estimator, sklearn.svm, problem, penalty))
                solvers = ["13"] if is_regression else ["5"] if penalty == "l1" else ["2", "1"]
                if not is_regression:  # which has no threads
                    solvers += [f"{solver} -m {joblib.cpu_count()}" for solver in solvers]
                tries = [in_child(partial(_multicore, problem, penalty, each, bench.cap)) for each in solvers]
                runs[PEERS[1]] = min(tries, key=lambda run: run.get("seconds", np.inf))
            bench.record(case, {"runs": runs})


def render(cases: Cases, results: Results) -> str:
    def speedup(runs: Cases, peer: str) -> figures.Speedup | None:
        return figures.speedup({name: runs[name] for name in (OURS, peer) if name in runs})

    runs = {name: case["runs"] for name, case in cases.items()}
    summaries = [
        f"- {penalty}, against {peer}. "
        + figures.summary(
            {name: speedup(case, peer) for name, case in runs.items() if name.endswith(penalty)}
        )
        for penalty in ("L2", "L1")
        for peer in PEERS
    ]
    excesses = [
        case[peer]["objective"] / case[OURS]["objective"] - 1
        for case in runs.values()
        for peer in PEERS
        if "objective" in case.get(peer, ()) and "objective" in case[OURS]
    ]
    note = (
        "At each library's defaults, on the same sets. `liblinear-multicore` runs its fastest solver and "
        f"thread count. The peers' objectives differ from ours by {min(excesses, default=0):+.0e} to "
        f"{max(excesses, default=0):+.0e} of it."
    )
    return "\n\n".join([note, "\n".join(summaries)])
