"""Two cores against one, on our longest fits."""

from functools import partial

from benchmarks import contenders, figures, fits, large, table
from benchmarks.bench import OURS, Bench, Cases, Results
from benchmarks.racing import timed

TITLE = "Two cores against one"

LONGEST = 4


def measure(bench: Bench) -> None:
    seconds = {name: case["runs"][OURS].get("seconds", 0) for name, case in bench.stored("table").items()}
    wanted = [case for case in table.CASES if bench.wants(case.name)]
    longest = sorted(wanted, key=lambda case: -seconds.get(case.name, 0))[:LONGEST]
    for case, problem in fits.problems(bench, longest + large.CASES):
        one, two = (timed(partial(contenders.estimator_job, OURS, problem, n_jobs=n))[0] for n in (1, 2))
        bench.record(case.name, {"one": one, "two": two})


def render(cases: Cases, results: Results) -> str:
    rows = [
        [name, figures.time_of(one), figures.time_of(two), figures.speedup({"one": one, OURS: two})]
        for name, case in cases.items()
        for one, two in [(case["one"], case["two"])]
    ]
    return figures.table(["seconds to fit", "one thread", "two threads", "ratio"], rows)
