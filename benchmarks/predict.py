"""Predicting a batch, against intelex in float64. It also shows the rate of our kernel tile."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import contenders, figures, fits, machine, scorer, table
from benchmarks.bench import OURS, Bench, Cases, Results
from benchmarks.figures import field, time_of
from benchmarks.problem import Problem, Solution
from benchmarks.racing import Job, race

TITLE = "Batch prediction"

PEER = "intelex float64"
BATCH_ROWS = 10_000
CHECKED_ROWS = 1000


def measure(bench: Bench) -> None:
    for case, problem in fits.problems(bench, table.CASES):
        batch = np.vstack([problem.data.X_test, problem.data.X])[:BATCH_ROWS]
        runs, collected = race(bench, {OURS: partial(_ours, problem, batch)})
        if OURS in collected:
            peer_runs, theirs = race(bench, {PEER: partial(_intelex, problem, batch, collected[OURS][0])})
            runs |= peer_runs
            for name, (solution, scores) in (collected | theirs).items():
                beta = scorer.coefficients(problem, solution)
                exact = scorer.kernel_product(problem, batch[:CHECKED_ROWS], beta) + solution.intercepts
                error = np.abs(scores.reshape(exact.shape) - exact).max()
                runs[name] |= {"error": error, "support": len(solution.support)}
        bench.record(case.name, {"shape": batch.shape, "runs": runs})
    if bench.stored():
        bench.record("GEMM", {"rate": machine.gemm_rate()})


def _job(problem: Problem, model: Any, batch: np.ndarray, solution: Solution) -> Job:
    def collect(_: np.ndarray) -> tuple[Solution, np.ndarray]:
        if problem.classifies:
            model.decision_function_shape = "ovo"
        return solution, (model.decision_function if problem.classifies else model.predict)(
            batch[:CHECKED_ROWS]
        )

    model.predict(batch[:CHECKED_ROWS])
    return Job(partial(model.predict, batch), collect)


def _ours(problem: Problem, batch: np.ndarray) -> Job:
    model = contenders.fit(OURS, problem)
    return _job(problem, model, batch, contenders.solution_of(problem, model))


def _intelex(problem: Problem, batch: np.ndarray, ours: Solution) -> Job:
    """intelex is handed our model, which spares a slow fit. With many classes it only takes its own."""
    if len(ours.intercepts) > 1:
        model = contenders.fit("sklearnex.svm", problem)
        return _job(problem, model, batch, contenders.solution_of(problem, model))
    model = contenders.fit("sklearnex.svm", problem.sample(contenders.PEER_WARM_UP_ROWS))
    model.support_vectors_ = problem.data.X[ours.support]
    model.dual_coef_, model.intercept_ = ours.coefficients, ours.intercepts
    if problem.classifies:
        model._n_support = np.array([np.sum(ours.coefficients < 0), np.sum(ours.coefficients > 0)])
    return _job(problem, model, batch, ours)


def render(cases: Cases, results: Results) -> str:
    gemm = cases.get("GEMM", {}).get("rate")
    cases = fits.in_order(cases, table.CASES)
    rows = []
    for name, case in cases.items():
        runs, (batch_rows, features) = case["runs"], case["shape"]
        ours = runs[OURS]
        row = [name, field(ours, "support", ","), time_of(runs.get(PEER), 1e-3), time_of(ours, 1e-3)]
        row += [figures.speedup(runs), field(ours, "error", ".0e")]
        rate = batch_rows * ours["support"] / ours["seconds"] / 1e9 if "seconds" in ours else None
        rows.append([*row, rate and figures.number(rate), rate and figures.number(2 * features * rate)])
    header = ["case", "support vectors", "intelex, ms", "widemargin, ms", "ratio", "our worst error"]
    header += ["10⁹ kernel values a second", "as GFLOP/s"]
    text = f"{figures.summary(fits.speedups(cases))}\n\n{figures.table(header, rows)}"
    return text + (f"\n\nThis machine's float32 GEMM runs at {gemm / 1e9:.0f} GFLOP/s." if gemm else "")
