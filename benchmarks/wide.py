"""Dense rows with hundreds to tens of thousands of features."""

from benchmarks import fits
from benchmarks.bench import Bench, Cases, Results
from benchmarks.problem import Case

TITLE = "Wide dense rows"

_SETS = [
    ("embeddings", "embeddings", 1, None),
    ("embeddings in 50 classes", "embeddings-50", 10, None),
    ("normal 3,000 × 4,096", "normal-3000x4096", 1, None),
    ("normal 1,000 × 20,000", "normal-1000x20000", 1, None),
    ("normal 150 × 50,000", "normal-150x50000", 1, None),
    ("Fashion-MNIST, 2 classes", "fashion-mnist-odd", 10, 12_000),
    ("Fashion-MNIST, 10 classes", "fashion-mnist", 10, 12_000),
]
CASES = [Case(f"{name}, RBF", dataset, {"C": C}, rows=rows) for name, dataset, C, rows in _SETS] + [
    Case(f"{name}, linear", dataset, {"C": 0.1 if rows else 1, "kernel": "linear"}, rows=rows)
    for name, dataset, _, rows in _SETS
]


def measure(bench: Bench) -> None:
    fits.measure(bench, CASES)


def render(cases: Cases, results: Results) -> str:
    return fits.render(fits.in_order(cases, CASES))
