"""Small jobs that together call every compiled function, with each of its signatures."""

import tempfile
from pathlib import Path

import numba
import numpy as np
from scipy import sparse

from widemargin import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from widemargin.formats.libsvm_data import read_libsvm
from widemargin.runtime.code_cache import CodeCache
from widemargin.solvers.linear import conjugate, coordinate_descent, crammer_singer, directions, smoothed
from widemargin.solvers.linear import rows as linear_rows

_random = np.random.default_rng(0)
X = _random.normal(size=(3000, 4))
SPARSE = sparse.random_array((3000, 6000), density=0.002, format="csr", rng=_random)
VALUES = X[:, 0] + _random.normal(size=len(X))
TWO, THREE = VALUES > 0, np.digitize(VALUES, [-1, 1])


def _kernel_machines() -> None:
    for count in 60, 900, 3000:  # solved exactly, by the small solver, and by decomposition
        rows, two = X[:count], TWO[:count]
        SVC().fit(rows, two).predict(X)
        SVC(kernel="precomputed").fit(rows @ rows.T, two)
        SVC(C=100, cache_size=1).fit(rows, two)
    SVR(C=1e4).fit(X[:1600, :2], VALUES[:1600])  # by pivoting
    SVC(C=np.inf).fit(X, X[:, 0] > 0)  # by the active-set method
    SVC(warm_start=True).fit(X.round(), TWO).fit(X.round(), TWO)
    SVC(kernel="precomputed").fit((X @ X.T).astype(np.float32), TWO)
    SVC().fit(SPARSE, TWO).predict(SPARSE)
    for machine in NuSVC(), SVR(), NuSVR(), OneClassSVM():
        machine.fit(X[:900], TWO[:900])


def _probabilities_and_searches() -> None:
    SVC(probability=True).fit(X, THREE).predict(X)
    SVCCV(Cs=[1, 10], gammas=[0.1]).fit(X[:900], THREE[:900])


def _linear_machines() -> None:
    for rows in X, SPARSE, SPARSE[:, :300].toarray():
        SVC(kernel="linear", C=100).fit(rows, TWO).predict(rows)
    SVC(kernel="linear", C=10).fit(_random.normal(size=(1200, 510)), TWO[:1200])
    # A shared dense part slows coordinate descent, which leaves these wide rows to Newton's method.
    wide = sparse.hstack([SPARSE, 30 * X], format="csr")
    for count in 1200, 3000:
        SVR(kernel="linear", epsilon=0, C=100).fit(wide[:count], VALUES[:count])


def _liblinear_machines() -> None:
    for rows in X, SPARSE:
        for settings in {}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}:
            LinearSVC(**settings).fit(rows, THREE).predict(rows)
        LinearSVR(loss="squared_epsilon_insensitive").fit(rows, VALUES)


def _linear_machines_in_float32() -> None:
    """Only large input is read in float32, so what the jobs above compiled is compiled for it with no fit."""
    double, single = (
        numba.typeof(linear_rows.shifted_rows(X.astype(dtype), X[0])) for dtype in (float, np.float32)
    )
    for module in linear_rows, smoothed, directions, conjugate, coordinate_descent, crammer_singer:
        for function in vars(module).values():
            if isinstance(getattr(function, "_cache", None), CodeCache):
                for signature in function.signatures:
                    function.compile(tuple(single if kind == double else kind for kind in signature))


def _readers() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows")).write_text("1 1:0.5\n")
        read_libsvm(path)


STAGES = {
    "kernel machines": _kernel_machines,
    "probabilities and searches": _probabilities_and_searches,
    "linear machines": _linear_machines,
    "LinearSVC and LinearSVR": _liblinear_machines,
    "linear machines in float32": _linear_machines_in_float32,
    "file readers": _readers,
}
