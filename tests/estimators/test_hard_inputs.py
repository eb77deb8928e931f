"""Small inputs that other SVM software gets wrong, and larger ones of the same kinds."""

import math
import warnings
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from svm_truth import (
    assert_optimal,
    blobs,
    for_every_machine,
    kernel_matrix,
    on_every_path,
    problem_for,
    scores,
)

from widemargin import SVC, SVR, NotSeparableError, NuSVC, NuSVR, OneClassSVM

LINE, LABELS = np.array([[0.0], [1], [3], [4]]), [0, 0, 1, 1]
SQUARE, XOR = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), [0, 0, 1, 1]

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("model", "offset", "expected"),
    [(SVC(kernel="linear"), 1e5, [-2, -1, 1, 2]), (SVC(gamma=0.5, C=10), 1.7e9, [-1, -1, 1, 1])],
)
def test_an_offset_line(model, offset, expected):
    assert_allclose(model.fit(LINE + offset, LABELS).decision_function(LINE + offset), expected, atol=1e-9)


@on_every_path
@pytest.mark.parametrize("machine", [SVC, NuSVC, SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_an_offset_changes_no_score(machine, kernel, store, count, settings):
    X, y = problem_for(machine, count)
    offsets = np.array([1.7e9, -1e5, 0, 1e7])
    shifted = X + offsets
    shifted[0, 1] = 0  # as a missing value is often written
    X = shifted - offsets
    model = machine(
        kernel=kernel, gamma=0.3, tol=1e-6, **settings, **({"nu": 0.703} if machine in (NuSVC, NuSVR) else {})
    )
    assert_allclose(
        scores(clone(model).fit(store(shifted), y), store(shifted[1:])),
        scores(model.fit(X, y), X[1:]),
        atol=1e-4,
    )


@on_every_path
@for_every_machine
@pytest.mark.parametrize("factor", [1e-100, 1e-25, 1e25, 1e100])
def test_gamma_scale_undoes_any_scale(machine, factor, count, settings):
    X, y = problem_for(machine, count)
    model = machine(tol=1e-6, **settings)
    assert_allclose(
        scores(clone(model).fit(X * factor, y), X * factor), scores(model.fit(X, y), X), atol=1e-4
    )


@pytest.mark.parametrize("count", [20, 2000])
def test_large_features_cost_no_more_steps(count):
    X, y = blobs(count, 2, features=2, spread=2)
    model = SVC(kernel="linear").fit(1000 * X, y)
    assert_optimal(model, 1000 * X, y)
    assert model.n_iter_[0] < 50 * count


@on_every_path
@pytest.mark.parametrize("machine", [SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e-60, 0), (1e6, 0), (1, 1e9)])
def test_regression_follows_the_scale_of_its_targets(machine, kernel, factor, offset, count, settings):
    X, y = problem_for(machine, count)
    tube = {"epsilon": 0.1 * factor} if machine is SVR else {}
    found = machine(kernel=kernel, C=factor, **tube, **settings).fit(X, y * factor + offset).predict(X)
    expected = machine(kernel=kernel, **settings).fit(X, y).predict(X)
    assert_allclose((found - offset) / factor, expected, atol=1e-6 if count < 700 else 3e-2)


@pytest.mark.parametrize(
    ("X", "settings"),
    [
        ([[1, 99999], [2, 99999]], {"degree": 2, "gamma": 0.5}),
        (np.linspace(0, 20, 20)[:, None], {"degree": 4, "gamma": 1, "C": 100}),
        (np.linspace(0, 20, 2000)[:, None], {"degree": 4, "gamma": 1, "C": 100}),
    ],
)
def test_a_problem_beyond_float64_ends_at_once(X, settings):
    y = np.arange(len(X)) % 2
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = SVC(kernel="poly", **settings).fit(X, y)
    assert model.n_iter_[0] < 1500 * len(X) and np.isfinite(model.decision_function(X)).all()
    if model.certificate_.status == "stalled":
        assert "StandardScaler" in str(caught[0].message)
    else:
        assert_optimal(model, X, y)


@on_every_path
@pytest.mark.parametrize("machine", [SVC, SVR])
@pytest.mark.parametrize(("C", "factor"), [(1e15, 1), (1e10, 1e4), (1, 1e30), (1e300, 1)])
def test_a_cost_beyond_float64_still_gives_the_right_line(machine, C, factor, count, settings):
    X, y = problem_for(machine, count + 1)
    is_provable = C * factor**2 < 1e20  # beyond that, no β in float64 has a dual value near the primal
    with nullcontext() if is_provable else pytest.warns(ConvergenceWarning, match="stalled"):
        model = machine(kernel="linear", C=C, **settings).fit(X * factor, y)
    expected = scores(machine(kernel="linear", C=1e6).fit(X, y), X)
    assert_allclose(scores(model, X * factor), expected, atol=0.02)


@on_every_path
@pytest.mark.parametrize("C", [1e12, 1e30])
def test_nu_regression_at_a_vast_cost_interpolates(C, count, settings):
    X, y = problem_for(NuSVR, count, features=12)
    model = NuSVR(C=C, **settings).fit(X, y)
    assert_optimal(model, X, y)
    assert model.epsilon_ == 0


@pytest.mark.parametrize("C", [1e6, 1e10, 1e12])
def test_xor_at_a_large_cost_has_no_direction(C):
    model = SVC(kernel="linear", C=C).fit(SQUARE, XOR)
    assert model.certificate_.status == "optimal" and model.n_iter_[0] < 200
    assert_allclose(model.coef_, 0, atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "X", "y", "weights"), [("linear", SQUARE, XOR, [0.5] * 4), ("rbf", [[1], [1]], [0, 1], [1, 1])]
)
def test_no_hard_margin(kernel, X, y, weights):
    with pytest.raises(NotSeparableError) as caught:
        SVC(kernel=kernel, C=math.inf).fit(X, y)
    assert caught.value.rows.tolist() == list(range(len(y)))
    assert_allclose(caught.value.weights, weights)


def test_rows_without_weight_keep_the_numbering():
    model = SVC(kernel="linear", C=10).fit(np.arange(6)[:, None], [0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1])
    assert model.support_.tolist() == [2, 3]
    X = np.r_[[[9]], LINE]
    model = SVC(kernel="precomputed", C=10).fit(X @ X.T, [0, *LABELS], [0, 1, 1, 1, 1])
    assert_allclose(model.decision_function(X @ X.T), [7, -2, -1, 1, 2])


@on_every_path
@for_every_machine
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_a_row_without_weight_may_hold_anything(machine, kernel, count, settings):
    X, y = problem_for(machine, count)
    weights = np.arange(count) % 5 < 2
    model = machine(kernel=kernel, tol=1e-6, **settings, **({"nu": 0.8} if machine is NuSVC else {}))
    expected = scores(clone(model).fit(X[weights], None if y is None else y[weights]), X)
    wild = np.where(weights[:, None], X, 1e60)
    assert_allclose(
        scores(model.fit(wild, None if y is None else np.where(weights, y, 7), weights), X),
        expected,
        atol=1e-4,
    )


@for_every_machine
@pytest.mark.parametrize("weight", [-1, math.nan, math.inf])
def test_a_bad_weight_is_refused(machine, weight):
    with pytest.raises(ValueError, match="row 2"):
        machine().fit(LINE, LABELS, [1, 1, weight, 1])


@on_every_path
@for_every_machine
def test_weights_mean_repetition(machine, count, settings):
    X, y = blobs(count, 3, spread=2)
    weights = np.random.default_rng(0).integers(0, 4, count) * (1 + (y == 0))
    model = machine(**settings, **({"class_weight": "balanced"} if machine in (SVC, NuSVC) else {}))
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(
        scores(model.fit(X, y, weights), X), scores(repeated, X), atol=1e-9 if count < 700 else 2e-3
    )


@on_every_path
@for_every_machine
@pytest.mark.parametrize("spread", [1e-12, 1e3])
def test_weights_of_very_different_sizes(machine, spread, count, settings):
    X, y = problem_for(machine, count)
    weights = spread ** np.random.default_rng(0).random(count)
    assert_optimal(machine(**settings).fit(X, y, weights), X, y, weights)


def test_two_rows_give_probabilities_that_agree_with_predict():
    model = SVC(probability=True).fit([[0], [1]], [0, 1])
    assert (
        model.predict_proba([[0], [1]]).argmax(axis=1).tolist()
        == model.predict([[0], [1]]).tolist()
        == [0, 1]
    )


@pytest.mark.parametrize("count", [200, 3000])
@pytest.mark.parametrize("nu", [1e-6, 1e-4, 0.01, 0.5])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
def test_one_class_flags_at_most_its_share(kernel, nu, count):
    X = np.random.default_rng(0).random((count, 4))
    assert np.mean(OneClassSVM(kernel=kernel, nu=nu).fit_predict(X) == -1) <= nu


@pytest.mark.parametrize(
    ("count", "kernel"), [(200, "rbf"), (200, "linear"), (200, "sigmoid"), (900, "rbf"), (900, "linear")]
)
def test_a_collapsed_margin_is_reported(count, kernel):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(count, 2)), random.integers(0, 2, count)
    with pytest.warns(ConvergenceWarning, match="collapsed.*Raise nu"):
        model = NuSVC(nu=0.1, kernel=kernel).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.certificate_.status == "stalled" or model.certificate_.kkt_violation <= model.tol


def test_a_tiny_nu_on_parted_classes_is_the_hard_margin():
    X, y = blobs(100, 2, spread=0.3)
    assert_allclose(scores(NuSVC(nu=1e-9).fit(X, y), X), scores(SVC(C=math.inf).fit(X, y), X), atol=1e-9)


def test_one_class_around_the_origin_is_reported():
    with pytest.warns(ConvergenceWarning, match="surround the origin"):
        OneClassSVM(kernel="linear").fit(np.random.default_rng(0).normal(size=(100, 2)))


def test_the_largest_feasible_nu_is_named_and_works():
    X, y = blobs(30, 2)[0], np.arange(30) < 5
    with pytest.raises(ValueError, match=r"largest feasible nu is 0\.333333"):
        NuSVC(nu=0.34).fit(X, y)
    for model in NuSVC(nu=0.333333), NuSVC(nu=1 / 3), NuSVC(nu=1, class_weight="balanced"):
        assert (
            np.isfinite(model.fit(X, y).decision_function(X)).all() and model.certificate_.status == "optimal"
        )


@pytest.mark.parametrize("count", [1, 5, 900])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_constant_rows_and_constant_targets(kernel, count):
    X, y = problem_for(SVR, count)
    for machine in SVR, NuSVR:
        assert_allclose(machine(kernel=kernel).fit(X, np.full(count, 0.3)).predict(X), 0.3)
        flat = machine(kernel=kernel).fit(np.ones_like(X), y).predict(X * 0 + 1)
        assert abs(flat[0] - np.median(y)) < 0.5
    assert (OneClassSVM(kernel=kernel).fit_predict(np.ones_like(X)) == 1).all()
    if count > 1:
        assert SVC(kernel=kernel).fit(np.zeros_like(X), np.arange(count) % 3 > 0).predict(X * 0).all()


@pytest.mark.parametrize("count", [40, 900])
@pytest.mark.parametrize("as_function", [False, True])
def test_a_matrix_that_is_no_kernel(as_function, count):
    X, y = problem_for(SVC, count)

    def fit(kernel):
        return SVC(kernel=kernel).fit(X, y) if as_function else SVC(kernel="precomputed").fit(kernel(X, X), y)

    with pytest.raises(ValueError, match="not symmetric"):
        fit(lambda a, b: a @ b.T + a[:, :1])
    with pytest.warns(UserWarning, match="not positive semi-definite"):
        assert fit(lambda a, b: -a @ b.T).certificate_.status == "stationary"
    assert fit(lambda a, b: kernel_matrix("rbf", a, b).astype(np.float32)).certificate_.status == "optimal"


def test_sparse_and_dense_rows_mix():
    wide = sparse.csr_array(LINE)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    expected = SVC().fit(LINE, LABELS).decision_function(LINE)
    assert_array_equal(SVC().fit(wide, LABELS).decision_function(LINE), expected)
    assert_array_equal(SVC().fit(LINE, LABELS).decision_function(wide), expected)


def test_a_callable_kernel_is_evaluated_against_the_support_vectors_alone():
    (X, y), sizes = blobs(200, 2, features=2, spread=0.1), []
    model = SVC(kernel=lambda a, b: sizes.append(len(b)) or a @ b.T, C=100).fit(X, y)
    assert model.score(X, y) == 1 and sizes[-1] == len(model.support_) <= 3
