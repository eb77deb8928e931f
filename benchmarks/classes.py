"""Hundreds of classes with a few rows each."""

from benchmarks import fits
from benchmarks.bench import Bench, Cases, Results
from benchmarks.problem import Case

TITLE = "Hundreds of classes"

CASES = [
    Case(
        f"{count} classes{suffix}",
        f"{count}-classes",
        {"C": 1} | more,
        peers=("scikit-learn", "LIBSVM"),
        slow=True,
    )
    for count in (100, 300)
    for suffix, more in (("", {}), (", probabilities", {"probability": True}))
]


def measure(bench: Bench) -> None:
    fits.measure(bench, CASES)


def render(cases: Cases, results: Results) -> str:
    return fits.render(fits.in_order(cases, CASES))
