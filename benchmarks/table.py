"""The sixteen RBF fits that give the headline."""

from benchmarks import fits
from benchmarks.bench import Bench, Cases, Results
from benchmarks.problem import Case

TITLE = "RBF fits"


def _case(dataset: str, C: int, likely_fastest: str = "intelex float32") -> Case:
    return Case(f"{dataset}, C = {C}", dataset, {"C": C}, peers=(likely_fastest,))


CASES = [
    _case("ijcnn1", 32),
    _case("a9a", 1),
    _case("w8a", 10),
    _case("magic", 10),
    _case("magic", 1000),
    _case("codrna", 10),
    _case("skin", 10),
    _case("covtype50k", 10),
    _case("musk2", 10),
    _case("letter", 10, "LIBSVM"),
    _case("usps", 10, "scikit-learn"),
    _case("cadata", 10),
    _case("protein", 1),
    _case("kin8nm", 100),
    _case("cpu_act", 10),
    _case("abalone", 10),
]


def measure(bench: Bench) -> None:
    fits.measure(bench, CASES)


def render(cases: Cases, results: Results) -> str:
    return fits.render(fits.in_order(cases, CASES))
