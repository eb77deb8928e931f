"""A grid of 6 values of C × 4 of γ × 5 folds: our search against GridSearchCV."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

from benchmarks import figures, fits
from benchmarks.bench import OURS, Bench, Cases, Results
from benchmarks.contenders import OUR_WARM_UP_ROWS, PEER_WARM_UP_ROWS
from benchmarks.problem import CACHE_MEGABYTES, TOLERANCE, Case, Problem
from benchmarks.racing import Job, race, timed

TITLE = "Searches"

CS = [0.1, 0.3, 1, 3, 10, 30]
GAMMA_FACTORS = [0.25, 0.5, 1, 2]  # of what "scale" gives
EPSILON = 0.1
PEERS = {"scikit-learn": "sklearn.svm", "intelex float32": "sklearnex.svm"}
OUR_GRID = "GridSearchCV over widemargin"

# A `slow` case races only its first peer, since the other is several times slower at each fit.
CASES = [
    Case("musk2", "musk2", {}, peers=("scikit-learn", "intelex float32")),
    Case("usps", "usps", {}, peers=("scikit-learn", "intelex float32")),
    Case("magic", "magic", {}, peers=("intelex float32", "scikit-learn"), slow=True),
    Case("abalone", "abalone", {}, peers=("intelex float32", "scikit-learn")),
    Case("cpu_act", "cpu_act", {}, peers=("intelex float32", "scikit-learn")),
]


def _search(module: str, problem: Problem, Cs: list[float], shared: bool) -> Any:
    gammas = [factor * problem.parameters["gamma"] for factor in GAMMA_FACTORS]
    folds = (StratifiedKFold if problem.classifies else KFold)(5, shuffle=True, random_state=0)
    settings: dict[str, Any] = {"tol": TOLERANCE} | (
        {} if module == OURS else {"cache_size": CACHE_MEGABYTES}
    )
    X = problem.data.X.astype(np.float32) if module == "sklearnex.svm" else problem.data.X
    if shared:
        settings |= {} if problem.classifies else {"epsilons": [EPSILON]}
        search = getattr(import_module(module), f"{problem.machine}CV")(
            Cs=Cs, gammas=gammas, cv=folds, **settings
        )
    else:
        settings |= {} if problem.classifies else {"epsilon": EPSILON}
        estimator = getattr(import_module(module), problem.machine)(**settings)
        search = GridSearchCV(estimator, {"C": Cs, "gamma": gammas}, cv=folds, n_jobs=-1)
    return search.fit(X, problem.data.y)


def _job(module: str, problem: Problem, shared: bool = False) -> Job:
    """Warming up also starts GridSearchCV's workers."""
    _search(
        module, problem.sample(OUR_WARM_UP_ROWS if module == OURS else PEER_WARM_UP_ROWS), CS[2:4], shared
    )
    return Job(
        partial(_search, module, problem, CS, shared), lambda search: search.cv_results_["mean_test_score"]
    )


def measure(bench: Bench) -> None:
    for case, problem in fits.problems(bench, CASES):
        peers = case.peers[:1] if case.slow and not bench.to_the_end else case.peers
        contenders = {name: partial(_job, PEERS[name], problem) for name in peers}
        runs, means = race(bench, {OURS: partial(_job, OURS, problem, shared=True)} | contenders)
        own, means[OUR_GRID] = timed(partial(_job, OURS, problem))
        for name, run in (runs | {OUR_GRID: own}).items():
            if "seconds" in run and OURS in means:
                run |= {"best": means[name].max(), "difference": np.abs(means[name] - means[OURS]).max()}
        bench.record(case.name, {"runs": runs, "own": own})


def render(cases: Cases, results: Results) -> str:
    rows = []
    for name, case in fits.in_order(cases, CASES).items():
        runs, own = case["runs"], case["own"]
        times = [*(runs.get(peer) for peer in PEERS), own, runs[OURS]]
        ratios = figures.speedup(runs), figures.speedup({OUR_GRID: own, OURS: runs[OURS]})
        peer = runs.get(figures.fastest_peer(runs) or "")
        scores = figures.field(runs[OURS], "best", ".4f"), figures.field(peer, "difference", ".1e")
        rows.append([name, *map(figures.time_of, times), *ratios, *scores])
    header = ["seconds to search", *PEERS, OUR_GRID, "SVCCV, SVRCV", "against the fastest peer"]
    header += ["against GridSearchCV over ours", "best score", "largest difference from the peer's scores"]
    grid = (
        f"C is {', '.join(map(str, CS))}, and γ is {', '.join(map(str, GAMMA_FACTORS))} times the value of "
        '`"scale"`, on 5 shuffled folds. Peers run under `GridSearchCV(n_jobs=-1)`. Times include the refit.'
    )
    own_gains = {
        name: figures.speedup({OUR_GRID: case["own"], OURS: case["runs"][OURS]})
        for name, case in cases.items()
    }
    summaries = f"- Against the peers. {figures.summary(fits.speedups(cases))}\n"
    summaries += f"- The search's own gain. {figures.summary(own_gains)}"
    return f"{grid}\n\n{summaries}\n\n{figures.table(header, rows)}"
