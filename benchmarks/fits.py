"""Racing kernel fits, scoring them, and the tables that show the outcome."""

from collections.abc import Iterable, Sequence
from functools import partial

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
    solvers = [*contenders.PEERS, OURS]
    times = figures.table(
        ["seconds to fit", "rows × features", *solvers, "against the fastest"],
        (
            [name, "{:,} × {:,}".format(*case["shape"])]
            + [time_of(case["runs"].get(solver)) for solver in solvers]
            + [figures.speedup(case["runs"])]
            for name, case in cases.items()
        ),
    )
    quality = figures.table(
        ["ours / the fastest peer's", "KKT violation", "dual objective", "test score", "our passes"],
        ([name, *_quality(case["runs"])] for name, case in cases.items()),
    )
    return f"{figures.summary(speedups(cases))}\n\n{times}\n\n{quality}"


def _quality(runs: dict[str, Record]) -> list[str]:
    ours, peer = runs.get(OURS), runs.get(figures.fastest_peer(runs) or "")
    styles = {"violation": ".1e", "objective": ",.7g", "score": ".4f"}
    pairs = [f"{field(ours, name, style)} / {field(peer, name, style)}" for name, style in styles.items()]
    return [*pairs, field(ours, "passes", ".1f")]
