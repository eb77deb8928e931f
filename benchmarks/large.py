"""The two longest fits. Only the likeliest peers are raced, unless all are asked for."""

from benchmarks import fits
from benchmarks.bench import Bench, Cases, Results
from benchmarks.problem import Case

TITLE = "Text and images"

CASES = [
    Case("news20", "news20", {"C": 10}, sparse=True, peers=("intelex float32", "LIBSVM"), slow=True),
    Case("Fashion-MNIST, whole", "fashion-mnist", {"C": 10}, peers=("intelex float32", "LIBSVM"), slow=True),
]


def measure(bench: Bench) -> None:
    fits.measure(bench, CASES)


def render(cases: Cases, results: Results) -> str:
    return fits.render(fits.in_order(cases, CASES))
