"""Predicting a batch, against intelex."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks import contenders, figures, fits, machine, scorer, table, wide
from benchmarks.bench import OURS, Bench, Cases, Record, Results
from benchmarks.figures import field, time_of
from benchmarks.problem import Problem, Solution
from benchmarks.racing import Job, race

TITLE = "Batch prediction"

PEER, ROUGH_PEER = "intelex float64", "intelex float32"
BATCH_ROWS = 10_000
CHECKED_ROWS = 1000
WIDE = [case for case in wide.CASES if case.name in ("embeddings, RBF", "Fashion-MNIST, 2 classes, RBF")]
CASES = table.CASES + WIDE


def measure(bench: Bench) -> None:
    for case, problem in fits.problems(bench, CASES):
        batch = np.vstack([problem.data.X_test, problem.data.X])[:BATCH_ROWS]
        runs, collected = race(bench, {OURS: partial(_ours, problem, batch)})
        if OURS in collected:
            peer_runs, theirs = race(bench, {PEER: partial(_intelex, problem, batch, collected[OURS][0])})
            runs |= peer_runs
            if problem.classifies:
                rough = replace(problem, data=replace(problem.data, X=problem.data.X.astype(np.float32)))
                job = partial(_intelex, rough, batch.astype(np.float32), collected[OURS][0])
                runs |= race(bench, {ROUGH_PEER: job})[0]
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
    model.dual_coef_, model.intercept_ = (
        part.astype(batch.dtype) for part in (ours.coefficients, ours.intercepts)
    )
    if problem.classifies:
        model._n_support = np.array([np.sum(ours.coefficients < 0), np.sum(ours.coefficients > 0)])
    return _job(problem, model, batch, ours)


def render(cases: Cases, results: Results) -> str:
    gemm = cases.get("GEMM", {}).get("rate")
    cases, rows = fits.in_order(cases, CASES), []

    def speedup(case: Record, peer: str) -> figures.Speedup | None:
        return figures.speedup({name: run for name, run in case["runs"].items() if name in (OURS, peer)})

    for name, case in cases.items():
        ours = case["runs"][OURS]
        row = [name, field(ours, "support", ","), time_of(ours, 1e-3), speedup(case, PEER)]
        rows.append([*row, speedup(case, ROUGH_PEER), field(ours, "error", ".0e")])
    header = ["case", "support vectors", "our ms", f"against {PEER}", "against float32", "our worst error"]
    lines = [
        f"- Against {peer}{note}. "
        + figures.summary({name: ratio for name, case in cases.items() if (ratio := speedup(case, peer))})
        for peer, note in ((PEER, ""), (ROUGH_PEER, ", classifiers only"))
    ]
    for name, case in fits.in_order(cases, WIDE).items() if gemm else ():
        ours = case["runs"][OURS]
        rate = 2 * np.prod(case["shape"]) * ours["support"] / ours["seconds"]
        lines.append(f"- {name} runs at {rate / gemm:.0%} of float32 GEMM's {gemm / 1e9:.0f} GFLOP/s.")
    return "\n".join(lines) + f"\n\n{figures.table(header, rows)}"
