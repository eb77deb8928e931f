"""Data sets that no threshold was chosen on. Keep them so: never profile or tune with these."""

from benchmarks import fits
from benchmarks.bench import Bench, Cases, Results
from benchmarks.problem import Case

TITLE = "Data that was kept out of tuning"

CASES = [
    *(
        Case(name, name, {"C": 10}, peers=("scikit-learn",))
        for name in ("satellite", "shuttle", "dna", "pendigits")
    ),
    *(Case(name, name, {"C": 10}) for name in ("spam", "spectra")),
    Case("Friedman's first function", "friedman", {"C": 10}, "SVR"),
]


def measure(bench: Bench) -> None:
    fits.measure(bench, CASES)


def render(cases: Cases, results: Results) -> str:
    return fits.render(fits.in_order(cases, CASES))
