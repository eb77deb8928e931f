"""Linear fits on thousands of dense features, against LIBLINEAR at the same objective."""

from functools import partial

import numpy as np

from benchmarks import figures
from benchmarks.bench import OURS, Bench, Cases, Record, Results
from benchmarks.linear import (
    CLOSE,
    PEERS,
    Problem,
    cell,
    clock,
    fit,
    in_child,
    peer_runs,
    speedup,
    weights_of,
)

TITLE = "Linear fits on wide dense rows"

COSTS = (1, 10_000)
PATIENCE = 4  # times our own, after which a peer is stopped


def normal(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy labels, which can be separated all the same once the rows are under twice the features."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, features))
    return X, 1.0 * (X[:, :50].sum(axis=1) + 4 * random.normal(size=rows) > 0)


def fourier(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    """Random Fourier features of six hidden ones, so that the spectrum falls as an RBF kernel's does."""
    random = np.random.default_rng(0)
    hidden, phases = random.normal(size=(rows, 6)), random.uniform(0, 2 * np.pi, features)
    X = np.sqrt(2 / features) * np.cos(hidden @ random.normal(0, 0.6, (6, features)) + phases)
    return X, 1.0 * (hidden[:, 0] * hidden[:, 1] + np.sin(2 * hidden[:, 2]) > 0.5 * random.normal(size=rows))


SETS = {
    "normal 6,000 × 1,000": partial(normal, 6000, 1000),
    "Fourier 6,000 × 2,000": partial(fourier, 6000, 2000),
    "normal 6,000 × 4,000": partial(normal, 6000, 4000),
}


def _ours(problem: Problem) -> Record:
    from widemargin import LinearSVC

    run = (
        partial(LinearSVC(C=problem.C).fit, problem.X, problem.y)
        if problem.squared
        else partial(fit, problem)
    )
    run()  # which loads the compiled code
    seconds, model = clock(run, 0.5)
    optimum = model.certificate_.dual if problem.squared else problem.dual(model)
    excess = problem.primal(weights_of(model)) / optimum - 1
    ours = {"seconds": seconds, "excess": excess, "status": model.certificate_.status}
    return {"optimum": optimum, "runs": {OURS: ours}}


def measure(bench: Bench) -> None:
    import sklearn.svm  # noqa: F401  (once, for all the children)

    from widemargin import SVC  # noqa: F401

    for title, generate in SETS.items():
        cases = {f"{title}, {loss}, C = {C:,}": (C, loss) for loss in ("hinge", "squared") for C in COSTS}
        if not (wanted := [case for case in cases if bench.wants(case)]):
            continue
        X, y = generate()
        for case in wanted:
            problem = Problem(X, y, cases[case][0], squared=cases[case][1] == "squared")
            record = in_child(partial(_ours, problem))
            if "runs" in record and not bench.ours_only:
                cap = PATIENCE * record["runs"][OURS]["seconds"]
                record["runs"] |= peer_runs(bench, problem, record["optimum"], cap)
            bench.record(case, record)


def render(cases: Cases, results: Results) -> str:
    runs = {name: case.get("runs", {}) for name, case in cases.items()}
    speedups = {name: speedup(case, True) for name, case in runs.items()}
    rows = [
        [name, *(cell(case.get(key)) for key in (OURS, *PEERS)), speedups[name]]
        for name, case in runs.items()
    ]
    note = (
        f"Milliseconds until the primal objective is within {CLOSE:g} of the optimum; a solver that didn't "
        f"get there has its excess in brackets. Peers are stopped at {PATIENCE} times our time. *Hinge* is "
        '`SVC(kernel="linear")` and *squared* is `LinearSVC`, both at their default `tol`.'
    )
    return "\n\n".join(
        [note, figures.summary(speedups), figures.table(["case", OURS, *PEERS, "speed-up"], rows)]
    )
