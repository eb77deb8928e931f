"""Where overhead is everything: tiny fits and single rows, against scikit-learn, with default settings."""

from functools import partial
from importlib import import_module

import numpy as np
from sklearn import datasets, preprocessing

from benchmarks import contenders, figures, fits, generated
from benchmarks.bench import OURS, Bench, Cases, Results
from benchmarks.racing import Job, race

TITLE = "Tiny fits and single rows"

PEER = "scikit-learn"
SETS = {"iris": "SVC", "breast_cancer": "SVC", "diabetes": "SVR", "100 classes": "SVC"}


def _job(module: str, machine: str, X: np.ndarray, y: np.ndarray, task: str) -> Job:
    estimator = getattr(import_module(module), machine)
    model = estimator().fit(X, y)
    model.predict(X[:1])
    if task == "fit":
        return Job(lambda: estimator().fit(X, y), calls=20)
    return Job(partial(model.predict, X[:1]), calls=200)


def measure(bench: Bench) -> None:
    for dataset, machine in SETS.items():
        is_generated = dataset == "100 classes"
        X, y = (
            generated.many_classes(100, 2, 16)
            if is_generated
            else getattr(datasets, f"load_{dataset}")(return_X_y=True)
        )
        X, y = preprocessing.scale(X), preprocessing.scale(y) if machine == "SVR" else y
        for task in ("fit", "predict one row")[is_generated:]:
            if bench.wants(name := f"{dataset}, {task}"):
                contenders.import_solvers()
                modules = {OURS: OURS, PEER: "sklearn.svm"}
                jobs = {who: partial(_job, module, machine, X, y, task) for who, module in modules.items()}
                bench.record(name, {"runs": race(bench, jobs)[0]})


def render(cases: Cases, results: Results) -> str:
    rows = [
        [name, *(figures.time_of(cases[name]["runs"].get(who), 1e-6) for who in (PEER, OURS)), ratio]
        for name, ratio in fits.speedups(cases).items()
    ]
    return figures.table(["microseconds", PEER, OURS, "ratio"], rows)
