"""Hard margins and tubes that do, don't or barely exist."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from svm_truth import PATHS, assert_optimal, blobs, kernel_matrix, problem_for

from widemargin import SVC, SVR, NotSeparableError, audit

COUNTS = [count for count, _ in PATHS.values()]


def refusal(model, *data, match):
    with pytest.raises(NotSeparableError, match=match) as caught:
        model.fit(*data)
    return caught.value


def assert_hulls_meet(error, K, y):
    labels = np.asarray(y)[error.rows]
    beta = np.where(labels == labels[0], 1, -1) * error.weights
    assert len(set(labels)) == 2 and (error.weights > 0).all()
    assert_allclose([beta[beta > 0].sum(), beta[beta < 0].sum()], [1, -1])
    assert np.abs(K[:, error.rows] @ beta).max() <= 1e-10 * np.abs(K).max()


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("kind", ["linear", "sparse", "offset", "poly", "precomputed", "callable"])
def test_overlapping_classes_get_a_witness(kind, count):
    X, y = problem_for(SVC, count, noise=2)
    K = kernel_matrix("poly" if kind == "poly" else "linear", X, X, 1, 2, 1)
    kernel = {"sparse": "linear", "offset": "linear", "callable": lambda a, b: a @ b.T}.get(kind, kind)
    rows = {"sparse": sparse.csr_array(X), "offset": X + 1e4, "precomputed": K}.get(kind, X)
    model = SVC(kernel=kernel, C=math.inf, gamma=1, degree=2, coef0=1)
    assert_hulls_meet(refusal(model, rows, y, match="not separable"), K, y)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("features", [1, 30])
@pytest.mark.parametrize("epsilon", [0, 1])
def test_a_tube_that_is_too_narrow_gets_a_witness(epsilon, features, count):
    X, y = problem_for(SVR, count, features=features, noise=2)
    error = refusal(SVR(kernel="linear", C=math.inf, epsilon=epsilon), X, y + 1e3, match="No function")
    beta = error.weights
    assert abs(beta.sum()) < 1e-12 and np.abs(beta @ X[error.rows]).max() < 1e-10
    assert y[error.rows] @ beta > epsilon * np.abs(beta).sum()


def test_one_stray_row_among_many_classes_and_ignored_rows():
    X, y = blobs(900, 3, spread=0.1)
    X[700] = X[y == (y[700] + 1) % 3].mean(axis=0)
    weights = np.arange(900) % 3 > 0
    error = refusal(SVC(kernel="linear", C=math.inf), X, y, weights, match="not separable")
    assert_hulls_meet(error, X @ X.T, y)
    assert 700 in error.rows and weights[error.rows].all()
    weights[700] = False
    assert SVC(kernel="linear", C=math.inf).fit(X, y, weights).certificate_.status == "optimal"


def test_hulls_that_only_touch():
    X, y = np.array([[0.0, 0], [2, 0], [1, -1], [1, 0], [1, 1]]), [0, 0, 0, 1, 1]
    error = refusal(SVC(kernel="linear", C=math.inf), X, y, match="not separable")
    assert error.rows.tolist() == [0, 1, 3]
    assert_allclose(pickle.loads(pickle.dumps(error)).weights, [0.5, 0.5, 1])


def slab(count, half_width):
    """Two classes that a slab of exactly this half-width parts."""
    random = np.random.default_rng(0)
    X, y = random.uniform(-1, 1, (count, 2)), np.arange(count) % 2
    X[:, 1] = np.abs(X[:, 1]) + half_width
    X[:4] = [[-1, half_width], [-0.5, half_width], [1, half_width], [0.5, half_width]]
    X[:, 1] *= 2 * y - 1
    return X @ np.array([[0.6, 0.8], [-0.8, 0.6]]), y


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("half_width", [1e-2, 1e-5])
def test_a_thin_margin_is_found(half_width, count):
    X, y = slab(count, half_width)
    model = SVC(kernel="linear", C=math.inf).fit(X, y)
    assert_optimal(model, X, y)
    assert audit(model, X, y).margin == pytest.approx(half_width, rel=1e-3)


@pytest.mark.filterwarnings("ignore:The solver stalled")
@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("half_width", [1e-7, 1e-9, 1e-11])
def test_a_margin_at_the_edge_of_float64_is_never_denied(half_width, count):
    X, y = slab(count, half_width)
    try:
        assert SVC(kernel="linear", C=math.inf).fit(X, y).score(X, y) == 1
    except NotSeparableError as error:
        assert "too thin" in str(error)


@pytest.mark.parametrize("count", COUNTS)
def test_the_narrowest_tube_that_exists(count):
    X = np.linspace(0, 1, count + 1)[:, None]
    y = X[:, 0] ** 2  # the best line misses by ⅛
    assert_optimal(SVR(kernel="linear", C=math.inf, epsilon=0.125).fit(X, y), X, y)
    refusal(SVR(kernel="linear", C=math.inf, epsilon=0.1249, tol=1e-6), X, y, match="No function")


def test_distinct_rows_are_separable_under_rbf_in_theory_only():
    X, y = problem_for(SVC, 200, features=8, noise=5)
    assert_optimal(SVC(C=math.inf).fit(X, y), X, y)
    refusal(SVC(C=math.inf), X[:, :1], y, match="too thin")


def test_equal_rows_with_targets_too_far_apart():
    error = refusal(SVR(C=math.inf, epsilon=0.4), [[0], [1], [0]], [1, 5, 0], match="No function")
    assert error.rows.tolist() == [0, 2] and error.weights.tolist() == [1, -1]


def test_an_indefinite_kernel_has_no_hard_margin():
    X, y = problem_for(SVC, 30)
    for kernel, rows in ("sigmoid", X), ("precomputed", -X @ X.T):
        with pytest.raises(ValueError, match="indefinite"):
            SVC(kernel=kernel, C=math.inf).fit(rows, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_wide_rows_that_all_but_coincide(store):
    random = np.random.default_rng(0)
    X = random.normal(size=(6, 30))[np.arange(20) % 6] + 1e-9 * random.normal(size=(20, 30))
    refusal(SVC(kernel="linear", C=math.inf), store(X), random.integers(0, 2, 20), match="too thin")
