"""Linear fits against LIBLINEAR, which is timed until it is within 1e-3 of the optimal primal objective."""

import signal
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from benchmarks import data, figures
from benchmarks.bench import OURS, Bench, Cases, Record, Results
from benchmarks.racing import Job, timed

TITLE = "Linear fits"

CLOSE = 1e-3  # the excess over the optimal objective that counts as having arrived
LONGEST = 60.0
EPSILON = 0.1
COSTS = (0.1, 1, 100)
SETS = ["a9a", "w8a", "ijcnn1", "codrna", "covtype50k", "musk2", "usps", "protein", "cadata"]
SETS += ["news20, two groups", "news20"]
PEERS = ("scikit-learn", "liblinear-multicore")

Weights = tuple[np.ndarray, np.ndarray]  # w and b, with a column for each machine


@dataclass(frozen=True)
class Problem:
    X: Any
    y: np.ndarray
    C: float
    regression: bool = False
    squared: bool = False  # `LinearSVC`'s default problem, with its penalised bias

    def targets(self) -> np.ndarray:
        """A column for each machine: each class against the rest, or the second of two."""
        if self.regression:
            return self.y[:, None]
        classes = np.unique(self.y)
        return np.where(self.y[:, None] == classes[len(classes) == 2 :], 1.0, -1.0)

    def primal(self, weights: Weights) -> float:
        (w, b), targets = weights, self.targets()
        scores = self.X @ w + b
        losses = np.abs(targets - scores) - EPSILON if self.regression else 1 - targets * scores
        if self.squared:
            return float(((w * w).sum() + (b * b).sum()) / 2 + self.C * (np.maximum(losses, 0) ** 2).sum())
        return float((w * w).sum() / 2 + self.C * np.maximum(losses, 0).sum())

    def dual(self, model: Any) -> float:
        """A lower bound on the primal, from the data and a model's dual coefficients."""
        beta, targets = _dense(model.dual_coef_).T, self.targets()[model.support_]
        assert np.abs(beta).max() <= self.C and np.abs(beta.sum(axis=0)).max() <= 1e-9 * np.abs(beta).sum()
        assert self.regression or (beta * targets).min() >= 0
        w = self.X[model.support_].T @ beta
        return float((targets * beta - self.regression * EPSILON * np.abs(beta)).sum() - (w * w).sum() / 2)


def fit(problem: Problem, **settings: Any) -> Any:
    import widemargin

    if problem.regression:
        model = widemargin.SVR(kernel="linear", C=problem.C, epsilon=EPSILON, **settings)
    else:
        model = widemargin.SVC(kernel="linear", C=problem.C, multi_class="ovr", **settings)
    model.fit(problem.X, problem.y).coef_  # noqa: B018  (the peers return w, so making it is timed)
    return model


def in_child(function: Callable[[], Record]) -> Record:
    """For measurements that time themselves."""

    def contender() -> Job:
        record = function()
        return Job(lambda: None, lambda _: record)

    run, record = timed(contender)
    return record or run


def clock(run: Callable[[], Any], patience: float = 0.0) -> tuple[float, Any]:
    """The best of up to seven runs, for as long as they take under `patience` seconds in all."""
    times: list[float] = []
    while not times or (len(times) < 7 and sum(times) + times[-1] < patience):
        started = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - started)
    return min(times), result


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def weights_of(model: Any) -> Weights:
    return np.atleast_2d(_dense(model.coef_)).T, model.intercept_


def _ours(problem: Problem) -> Record:
    optimum = problem.dual(fit(problem, tol=1e-6))
    seconds, model = clock(partial(fit, problem), 0.3)
    excess = problem.primal(weights_of(model)) / optimum - 1
    ours = {"seconds": seconds, "excess": excess, "status": model.certificate_.status}
    return {"optimum": optimum, "runs": {OURS: ours}}


def _scikit_learn(problem: Problem, optimum: float, cap: float) -> Record:
    """It follows the same path whatever `max_iter` is, so the least that arrives is searched for."""
    from sklearn.svm import LinearSVC, LinearSVR

    warnings.simplefilter("ignore")
    kind = partial(LinearSVR, epsilon=EPSILON) if problem.regression else partial(LinearSVC, loss="hinge")
    kind = partial(LinearSVC, tol=1e-12) if problem.squared else kind

    def attempt(passes: int, patience: float = 0.0) -> tuple[float, float, bool]:
        peer = kind(C=problem.C, max_iter=passes, random_state=0)
        seconds, model = clock(partial(peer.fit, problem.X, problem.y), patience)
        return seconds, problem.primal(weights_of(model)) / optimum - 1, model.n_iter_ < passes

    too_few, passes = 0, 2
    while True:
        seconds, excess, ended = attempt(passes)
        if excess <= CLOSE:
            break
        if ended:
            return {"seconds": seconds, "excess": excess}
        if seconds >= cap:
            return {"stopped_at": min(seconds, LONGEST), "excess": excess}
        too_few, passes = passes, int(passes * min(2 if excess < 0.02 else 8, 1.2 * cap / seconds)) + 1
    while passes > 1.15 * too_few + 1 and seconds < cap / 4:
        middle = (too_few + passes) // 2
        too_few, passes = (too_few, middle) if attempt(middle)[1] <= CLOSE else (middle, passes)
    if seconds < cap / 4:
        seconds, excess, _ = attempt(passes, 0.3)
    return {"seconds": seconds, "excess": excess}


def multicore_weights(problem: Problem, model: Any) -> Weights:
    lines = problem.targets().shape[1]
    w = np.ctypeslib.as_array(model.w, (problem.X.shape[1] + 1, lines)).copy()
    if not problem.regression:  # in the order of its labels; with two, positive for the first
        labels = model.get_labels()
        w = w[:, np.argsort(labels)] if lines > 1 else w * (1 if labels[0] > labels[1] else -1)
    return w[:-1], w[-1]


def _multicore(problem: Problem, optimum: float, cap: float, method: int) -> Record:
    """Its limit on passes is fixed, so its tolerance is tightened until it arrives or that limit ends it."""
    from liblinear import liblinear, liblinearutil

    liblinear.jit_enabled = False  # or each child would compile its converter
    rows = liblinear.problem(problem.y, sparse.csr_matrix(problem.X), bias=1)  # not timed
    solver = f"-s 13 -p {EPSILON}" if problem.regression else f"-s {method} -m {joblib.cpu_count()}"

    def train(tol: float) -> Any:
        settings = liblinear.parameter(f"{solver} -B 1 -c {problem.C} -e {tol}")
        settings.print_func = liblinear.PRINT_STRING_FUN(said.append)
        signal.setitimer(signal.ITIMER_REAL, cap)  # nothing else can stop it
        model = liblinearutil.train(rows, settings)
        signal.setitimer(signal.ITIMER_REAL, 0)
        return model

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    said: list[bytes] = []
    is_primal = method == 2  # whose tolerance is on the gradient, as a share of the first
    tol, least = (1e-2, 1e-12) if is_primal else (1.0 if problem.regression else 4.0, 1e-3)
    while True:
        seconds, model = clock(partial(train, tol))
        excess = problem.primal(multicore_weights(problem, model)) / optimum - 1
        if excess <= CLOSE or tol < least or any(b"reaching max" in line for line in said):
            break
        tol /= (1.4 if excess < 10 * CLOSE else 2) ** (3 if is_primal else 1)
    if seconds < 0.2:
        seconds = min(seconds, clock(partial(train, tol), 0.3)[0])
    return {"seconds": seconds, "excess": excess}


def peer_runs(bench: Bench, problem: Problem, optimum: float, cap: float = LONGEST) -> Cases:
    cap, tries = LONGEST if bench.to_the_end else min(bench.cap, cap), []
    for method in (2, 1) if problem.squared else (3,):
        started = time.perf_counter()
        run = in_child(partial(_multicore, problem, optimum, cap, method))
        is_stopped = run.get("failed") == "the process died" and time.perf_counter() - started >= cap
        tries.append({"stopped_at": cap} if is_stopped else run)
    multicore = min(tries, key=lambda run: (run.get("excess", 1) > CLOSE, run.get("seconds", cap)))
    return dict(zip(PEERS, [in_child(partial(_scikit_learn, problem, optimum, cap)), multicore], strict=True))


def measure(bench: Bench) -> None:
    import sklearn.svm  # noqa: F401  (once, for all the children)

    from widemargin import SVC  # noqa: F401

    for title in SETS:
        name = title.split(",")[0]
        wanted = {case: C for C in COSTS if bench.wants(case := f"{title}, C = {C}")}
        if not wanted or not (bench.folder / f"{name}.npz").exists():
            continue
        loaded = data.load(bench.folder, name)
        y = 1.0 * (loaded.y < 10) if title.endswith("two groups") else loaded.y
        for case, C in wanted.items():
            problem = Problem(loaded.X, y, C, name in data.REGRESSION)
            record = in_child(partial(_ours, problem))
            if "runs" in record and not bench.ours_only:
                record["runs"] |= peer_runs(bench, problem, record["optimum"])
            bench.record(case, record)


def speedup(runs: Cases, must_arrive: bool) -> figures.Speedup | None:
    """A peer that gave up counts with the time it took, or with `must_arrive` only as a lower bound."""
    peers = [runs[peer] for peer in PEERS if {"seconds", "stopped_at"} & set(runs.get(peer, ()))]
    if OURS not in runs or not peers:
        return None
    times = [(run.get("seconds") or run["stopped_at"], run) for run in peers]
    arrived = [pair for pair in times if pair[1].get("excess", 1) <= CLOSE]
    if must_arrive and not arrived:
        return figures.Speedup(max(seconds for seconds, _ in times) / runs[OURS]["seconds"], True)
    seconds, run = min(arrived if must_arrive else times, key=lambda pair: pair[0])
    return figures.Speedup(seconds / runs[OURS]["seconds"], "seconds" not in run)


def cell(run: Record | None) -> str:
    short = f" ({run['excess']:.0e})" if run and run.get("excess", 0) > CLOSE else ""
    return figures.time_of(run, 1e-3) + short


def render(cases: Cases, results: Results) -> str:
    runs = {name: case.get("runs", {}) for name, case in cases.items()}
    summaries = [
        f"- Against the first peer to {text}. "
        + figures.summary({name: speedup(case, must) for name, case in runs.items()})
        for text, must in (("arrive or give up", False), ("arrive", True))
    ]
    rows = [
        [title, *(f"{cell(case.get(OURS))} ({speedup(case, False) or figures.ABSENT})" for case in own)]
        for title in SETS
        if any(own := [runs.get(f"{title}, C = {C}", {}) for C in COSTS])
    ]
    note = (
        f"A peer *arrives* when its primal objective is within {CLOSE:g} of the optimum. Ours runs to its "
        "default `tol`. Many classes are one against the rest."
    )
    table = figures.table(["our milliseconds (ratio)", *(f"C = {C}" for C in COSTS)], rows)
    return "\n\n".join([note, "\n".join(summaries), table])
