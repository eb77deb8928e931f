"""What `solvers/backend.py` asks, of every back end, against plain NumPy."""

from contextlib import ExitStack

import dask.array as da
import numpy as np
import pytest
from devices import NAMES, device_named
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from svm_truth import dense, kernel_matrix, problem_for

from widemargin import SVC
from widemargin.backends.array.backend import ArrayBackend
from widemargin.backends.cpu.backend import CpuBackend
from widemargin.dual.problem import Problem
from widemargin.estimators.lazy import training_data
from widemargin.kernels.kernel import Kernel
from widemargin.solvers.backend import Resources, WorkCounter
from widemargin.solvers.settings import Settings

X, LABELS = problem_for(SVC, 900, features=5)
X[np.abs(X) < 0.3], X[700] = 0.0, X[3] * (np.abs(X[3]) >= 0.3)
EVERY, SOME = np.arange(len(X)), np.arange(5, len(X), 7)
SIGNS = 2.0 * LABELS - 1
K = kernel_matrix("rbf", X, X, 0.3)


@pytest.fixture(
    params=["cpu", "cpu-sparse", "dask", "dask-sparse", *(f"array-{name}" for name in ("host", *NAMES))]
)
def backend(request):
    if request.param.startswith("array-"):
        yield ArrayBackend.from_host(X, device_named(request.param.removeprefix("array-")))
        return
    store = sparse.csr_array if "sparse" in request.param else np.asarray
    rows = store(X)
    if "dask" in request.param:
        request.getfixturevalue("client")
        rows = da.from_array(X, chunks=(200, -1)).map_blocks(store, meta=store(X[:0]))
    with ExitStack() as held:
        yield training_data(SVC(), rows, held)


def test_the_rows_and_their_summaries(backend):
    assert backend.shape == X.shape
    assert_array_equal(dense(backend.take(SOME)), X[SOME])
    assert_array_equal(dense(backend.fetched(SOME).take(np.arange(3))), X[SOME[:3]])
    assert_allclose(dense(backend.rescaled(np.arange(5.0)).take(SOME)), X[SOME] * np.arange(5))
    assert backend.variance(SOME, np.ones(len(SOME))) == pytest.approx(X[SOME].var())
    assert backend.checksum(True) == CpuBackend(X).checksum(True)
    assert_array_equal(backend.first_duplicates(EVERY, np.zeros(len(X))), np.where(EVERY == 700, 3, EVERY))


def test_the_kernel_operator(backend):
    gram, coefficients = backend.kernel_operator(Kernel("rbf", 0.3), None, Settings()), np.sin(SOME)
    assert_allclose(gram.diagonal, 1)
    for tiles, error in (gram.exact, 1e-13), (gram.fast, 1e-5):
        assert_allclose(tiles.block(SOME, EVERY[:9])[:, : len(SOME)], K[:9, SOME], atol=error)
        assert_allclose(tiles.product(EVERY, SOME, coefficients), K[:, SOME] @ coefficients, atol=10 * error)


def test_the_linear_operator(backend):
    centre = backend.linear_centre()
    operator, offsets = backend.linear_operator(centre, lambda: 1), np.array([0, 40, len(SOME)])
    first, second = np.split((X - centre)[SOME], [40])
    weights = operator.combine(offsets, SOME, np.sin(SOME))
    expected = np.array([np.sin(SOME[:40]) @ first, np.sin(SOME[40:]) @ second])
    assert_allclose(dense(operator.to_features(weights)), expected, atol=1e-12)
    assert_allclose(operator.scores(offsets, SOME, weights), np.r_[first @ expected[0], second @ expected[1]])


def test_a_subproblem_selects_the_worst_violators_and_keeps_its_gradient(backend):
    problem = Problem(EVERY, SIGNS, np.minimum(SIGNS, 0), np.maximum(SIGNS, 0), 0.0, len(X), 1.0)
    tiles, beta = backend.kernel_operator(Kernel("rbf", 0.3), None, Settings()).exact, np.zeros(len(X))
    whole = backend.subproblem(tiles, problem, beta, SIGNS.copy(), Resources(1, 10**6, WorkCounter()))

    def step(subproblem):
        violation, chosen = subproblem.select_working_set(64, 32, False), subproblem.working_set()
        rows = chosen.problem.rows[chosen.members]
        assert_allclose(chosen.kernel[: len(rows), : len(rows)], K[np.ix_(rows, rows)], atol=1e-13)
        change = np.abs(chosen.beta[chosen.members] - SIGNS[rows] / 2)
        assert subproblem.update(chosen, SIGNS[rows] / 2) == pytest.approx(change @ change)
        return violation

    assert step(whole) == 2
    part = whole.subsample(0.25)
    assert 0.2 * len(X) < part.size < 0.3 * len(X)
    step(part)
    whole.unshrink(part)
    whole.write_beta(beta)
    gradient = SIGNS - K @ beta
    rising, falling = gradient[beta < problem.upper], gradient[beta > problem.lower]
    assert whole.select_working_set(64, 32, False) == pytest.approx(rising.max() - falling.min())
    assert_allclose(whole.read_gradient(), gradient, atol=1e-11)
    assert whole.count_support() == whole.count_free() == np.count_nonzero(beta) > 32
