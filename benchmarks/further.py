"""Other storage, kernels, machines and settings, on data of middling size."""

from benchmarks import figures, fits
from benchmarks.bench import OURS, Bench, Cases, Results
from benchmarks.problem import Case

TITLE = "Other machines, kernels and settings"

LIBSVM = ("LIBSVM",)
CASES = [
    Case("a9a, sparse", "a9a", {"C": 1}, sparse=True),
    Case("w8a, sparse", "w8a", {"C": 10}, sparse=True),
    Case("magic, polynomial", "magic", {"C": 1, "kernel": "poly", "degree": 3, "coef0": 1.0}),
    Case("magic, precomputed", "magic", {"C": 10, "kernel": "precomputed"}, rows=8000, peers=LIBSVM),
    Case("magic, NuSVC", "magic", {"nu": 0.35}, "NuSVC"),
    Case("cpu_act, NuSVR", "cpu_act", {"nu": 0.5, "C": 10}, "NuSVR"),
    Case("mammography, one-class", "mammography", {"nu": 0.1}, "OneClassSVM", peers=LIBSVM),
    Case("mammography, class weights", "mammography", {"C": 1, "class_weight": {1: 40}}),
    Case("magic, sample weights", "magic", {"C": 10}, weighted=True),
    Case("magic, probabilities", "magic", {"C": 10, "probability": True}),
    Case("magic, γ/16", "magic", {"C": 10}, gamma_factor=1 / 16),
    Case("magic, 16γ", "magic", {"C": 10}, gamma_factor=16),
    Case("cpu_act, γ/16", "cpu_act", {"C": 10}, gamma_factor=1 / 16),
    Case("cpu_act, 16γ", "cpu_act", {"C": 10}, gamma_factor=16),
]


def measure(bench: Bench) -> None:
    fits.measure(bench, CASES)


def render(cases: Cases, results: Results) -> str:
    text = fits.render(fits.in_order(cases, CASES))
    runs = cases.get("magic, probabilities", {}).get("runs", {})
    plain = results.get("table", {}).get("magic, C = 10", {}).get("runs", {}).get(OURS, {})
    if "seconds" in runs.get(OURS, {}) and "seconds" in plain:
        losses = ", ".join(f"{name} {run['log_loss']:.4f}" for name, run in runs.items() if "log_loss" in run)
        ratio = figures.Speedup(runs[OURS]["seconds"] / plain["seconds"])
        text += f"\n\nWith probabilities our fit takes {ratio} a plain one. Held-out log loss: {losses}."
    return text
