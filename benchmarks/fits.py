"""Racing kernel fits, scoring them, and the tables that show the outcome."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import starmap

from benchmarks import contenders, figures, scorer
from benchmarks.bench import OURS, Bench, Cases, Record
from benchmarks.figures import field, time_of
from benchmarks.problem import Case, Problem
from benchmarks.racing import race


def problems(bench: Bench, cases: Iterable[Case]) -> Iterable[tuple[Case, Problem]]:
    """The wanted cases whose data is at hand."""
    for case in cases:
        if bench.wants(case.name):
            try:
                problem = case.load(bench.folder)
            except FileNotFoundError as error:
                print(f"{bench.suite}: skipped {case.name}, for want of {error.filename}")
                continue
            contenders.import_solvers()
            yield case, problem


def measure(bench: Bench, cases: Iterable[Case]) -> None:
    for case, problem in problems(bench, cases):
        peers = contenders.peers(problem)
        order = [name for name in case.peers if name in peers]
        if bench.to_the_end or not case.slow:
            order += [name for name in reversed(peers) if name not in order]
        ours = partial(contenders.estimator_job, OURS, problem)
        runs, solutions = race(bench, {OURS: ours} | {name: peers[name] for name in order})
        for name, scores in scorer.score(problem, solutions).items():
            runs[name] |= scores
        bench.record(case.name, {"shape": problem.data.X.shape, "runs": runs})


def in_order(stored: Cases, cases: Sequence[Case]) -> Cases:
    return {case.name: stored[case.name] for case in cases if case.name in stored}


def speedups(cases: Cases) -> dict[str, figures.Speedup | None]:
    return {name: figures.speedup(case["runs"]) for name, case in cases.items()}


def render(cases: Cases) -> str:
    header = ["case", "rows × features", "fastest peer", "its seconds", "ours", "ratio"]
    header += ["KKT violation", "dual objective", "test score"]
    return f"{figures.summary(speedups(cases))}\n\n{figures.table(header, starmap(_row, cases.items()))}"


def _row(name: str, case: Record) -> list[object]:
    runs, fastest = case["runs"], figures.fastest_peer(case["runs"])
    ours, peer = runs.get(OURS), runs.get(fastest or "")
    styles = {"violation": ".0e", "objective": ",.6g", "score": ".3f"}
    pairs = [f"{field(ours, key, style)} / {field(peer, key, style)}" for key, style in styles.items()]
    shape = "{:,} × {:,}".format(*case["shape"])
    return [name, shape, fastest, time_of(peer), time_of(ours), figures.speedup(runs), *pairs]
