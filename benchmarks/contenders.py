"""Each solver, as a contender on a problem."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.bench import OURS
from benchmarks.problem import CACHE_MEGABYTES, TOLERANCE, Problem, Solution
from benchmarks.racing import Contender, Job

PEERS = ("scikit-learn", "LIBSVM", "intelex float64", "intelex float32")
LIBSVM_MACHINES = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")
LIBSVM_KERNELS = {"linear": 0, "poly": 1, "rbf": 2, "precomputed": 4}
LIBSVM_FLAGS = {"C": "c", "nu": "n", "gamma": "g", "degree": "d", "coef0": "r", "epsilon": "p"}
PEER_WARM_UP_ROWS = 300
OUR_WARM_UP_ROWS = 4000  # enough to compile what large problems use


def import_solvers() -> None:
    """Import once, in the parent, what every child would import."""
    for module in ("sklearn.svm", "sklearnex.svm", "libsvm.svmutil"):
        with suppress(ImportError):
            import_module(module)
    with suppress(AttributeError):
        import_module(OURS).SVC  # noqa: B018  (names load on first use)


def peers(problem: Problem) -> dict[str, Contender]:
    """The peers that have code of their own for this problem."""
    kernel = problem.parameters["kernel"]
    found: dict[str, Contender] = {"scikit-learn": partial(estimator_job, "sklearn.svm", problem)}
    if kernel in LIBSVM_KERNELS and problem.weights is None:
        found["LIBSVM"] = partial(_libsvm_job, problem)
    if kernel in ("rbf", "poly", "linear") and problem.machine != "OneClassSVM":
        found["intelex float64"] = partial(estimator_job, "sklearnex.svm", problem)
        found["intelex float32"] = partial(_float32_job, problem)
    return found


def fit(module: str, problem: Problem, **extra: Any) -> Any:
    parameters = problem.parameters | {"tol": TOLERANCE} | extra
    if module != OURS:
        parameters["cache_size"] = CACHE_MEGABYTES
    if parameters.get("probability"):
        parameters["random_state"] = 0
    model = getattr(import_module(module), problem.machine)(**parameters)
    return model.fit(problem.data.X, problem.data.y, sample_weight=problem.weights)


def estimator_job(module: str, problem: Problem, **extra: Any) -> Job:
    fit(module, problem.sample(OUR_WARM_UP_ROWS if module == OURS else PEER_WARM_UP_ROWS), **extra)
    return Job(partial(fit, module, problem, **extra), partial(solution_of, problem))


def solution_of(problem: Problem, model: Any) -> Solution:
    coefficients = model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_
    classes = model.classes_ if problem.classifies else None
    if classes is not None and len(classes) == 2:
        classes = classes[::-1]  # with two classes, scikit-learn's score is positive for the second
    return Solution(
        np.asarray(model.support_, np.intp).ravel(),
        np.asarray(coefficients, np.float64),
        np.asarray(model.intercept_, np.float64).ravel(),
        classes,
        model.predict_proba(problem.data.X_test) if problem.parameters.get("probability") else None,
        getattr(model, "kernel_evaluations_", None),
    )


def _float32_job(problem: Problem) -> Job:
    X, X_test = problem.data.X.astype(np.float32), problem.data.X_test.astype(np.float32)
    return estimator_job("sklearnex.svm", replace(problem, data=replace(problem.data, X=X, X_test=X_test)))


def _libsvm_job(problem: Problem) -> Job:
    """Building LIBSVM's own form of the data isn't timed."""
    from libsvm import svm, svmutil

    svm.jit_enabled = False  # or each child would compile its converter
    parameters = problem.parameters
    options = [f"-{flag} {parameters[name]}" for name, flag in LIBSVM_FLAGS.items() if name in parameters]
    options += [f"-w{label} {weight}" for label, weight in parameters.get("class_weight", {}).items()]
    options += [f"-s {LIBSVM_MACHINES.index(problem.machine)} -t {LIBSVM_KERNELS[parameters['kernel']]}"]
    options += [f"-b {int(parameters.get('probability', 0))} -m {CACHE_MEGABYTES} -e {TOLERANCE} -q"]

    def trainer(problem: Problem) -> Any:
        X, precomputed = problem.data.X, parameters["kernel"] == "precomputed"
        if precomputed:  # each row starts with its number, and no zero may be left out
            X = np.c_[np.arange(1, len(X) + 1), np.maximum(X, np.finfo(float).tiny)]
        rows = svm.svm_problem(problem.data.y, sparse.csr_matrix(X), isKernel=precomputed)
        return partial(svmutil.svm_train, rows, " ".join(options))

    def solution(model: Any) -> Solution:
        classes = np.array(model.get_labels()) if problem.classifies else None
        coefficients = np.array([model.sv_coef[row][: model.l] for row in range(model.nr_class - 1)])
        intercepts = -np.array(model.rho[: model.nr_class * (model.nr_class - 1) // 2])
        chances = None
        if parameters.get("probability"):
            chances = np.array(svmutil.svm_predict([], problem.data.X_test, model, "-b 1 -q")[2])
            chances = chances[:, np.argsort(model.get_labels())]
        return Solution(np.array(model.get_sv_indices()) - 1, coefficients, intercepts, classes, chances)

    trainer(problem.sample(PEER_WARM_UP_ROWS))()
    return Job(trainer(problem), solution)
