"""Long dense rows, whose factors are updated, and rows that are read in their own type."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from widemargin import SVC, SVR, LinearSVC, LinearSVR, audit, l1_min_c
from widemargin.backends.cpu.backend import CpuBackend
from widemargin.kernels import pieces
from widemargin.solvers import plan
from widemargin.solvers.linear import crammer_singer
from widemargin.solvers.linear.wide import WideDirections

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def shorter_rows_are_wide(monkeypatch):
    monkeypatch.setattr(plan, "WIDE_FEATURES", 400)


def noisy(count, width, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, width))
    return X, X[:, :9].sum(axis=1) / 3 + 0.7 * random.normal(size=count)


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("count", [200, 900], ids=["over the rows", "over the features"])
def test_an_updated_factor_solves_the_new_system(count, has_bias):
    (X, _), random = noisy(1000, 420), np.random.default_rng(1)
    operator = CpuBackend(X).linear_operator(X[0], lambda: 2, 0.0 if has_bias else 0.3)
    rows, costs = random.permutation(1000), np.ones(1000) if has_bias else random.uniform(0.1, 2, 1000)
    A, factors = np.c_[X - X[0], np.full(1000, 1.0 if has_bias else 0.3)][rows], []
    directions, is_free = WideDirections(operator, rows, has_bias, 2, costs), np.arange(1000) < count
    for flips, penalty in (0, 3), (1, 3), (20, 3), (0, 3), (9, 3), (150, 3), (5, 8), (5, 8):
        is_free[random.choice(1000, flips, replace=False)] ^= True
        free, gradient = np.flatnonzero(is_free), random.normal(size=421)
        hessian = np.diag(np.r_[np.ones(420), not has_bias]) + penalty * (A[free].T * costs[free]) @ A[free]
        found, is_exact = directions.find(free, penalty, gradient if has_bias else np.r_[gradient, 0], False)
        assert is_exact
        assert_allclose(found[:421], np.linalg.solve(hessian, -gradient), atol=1e-9)
        factors.append(directions.bordered)
    assert [factors.index(factor) for factor in factors] == [0, 0, 0, 0, 0, 5, 6, 6]


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (SVC(kernel="linear", C=1e4), 1500),
        (SVR(kernel="linear"), 720),
        (LinearSVC(loss="hinge", C=100), 850),
        (LinearSVC(C=1e4), 850),
        (LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.3), 1000),
    ],
    ids=str,
)
def test_wide_fits_are_optimal_on_any_threads(model, count):
    X, y = noisy(count, 410)
    y, weights = y if isinstance(model, SVR | LinearSVR) else y > 0, 0.5 + np.arange(count) % 3
    model = clone(model).set_params(n_jobs=2).fit(X, y, weights)
    report = audit(model, X, y, weights)
    assert model.certificate_.status == "optimal" and "newton" in model.solvers_
    assert abs(report.gap) <= 1e-3 * abs(report.primal)
    assert_array_equal(model.coef_, clone(model).set_params(n_jobs=1).fit(X, y, weights).coef_)


def test_conjugate_gradients_take_what_is_too_large_to_factorise(monkeypatch):
    X, y = noisy(1500, 410)
    weights = 0.5 + np.arange(1500) % 3
    expected = LinearSVC(C=0.1).fit(X, y > 0, weights)
    monkeypatch.setattr(plan, "largest_wide_factor", lambda *shape: 10)
    monkeypatch.setattr(plan, "wide_visits", lambda *shape: 1)
    assert_allclose(LinearSVC(C=0.1).fit(X, y > 0, weights).coef_, expected.coef_, atol=1e-3)


def test_crammer_singer_takes_its_rows_in_pieces(monkeypatch):
    X, y = noisy(300, 8)
    model = LinearSVC(multi_class="crammer_singer")
    expected = clone(model).fit(X, y := np.digitize(y, [-0.5, 0.5]))
    monkeypatch.setattr(plan, "LARGEST_FACTOR", 0)
    monkeypatch.setattr(crammer_singer, "MOST_CELLS", 400)
    assert_allclose(model.fit(X, y).coef_, expected.coef_, atol=1e-4)


def mapped(X, folder):
    np.save(folder / "rows.npy", X.astype(np.float32))
    return np.load(folder / "rows.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "form",
    [mapped, lambda X, _: np.asfortranarray(X, np.int8), lambda X, _: X.astype(">i8"), lambda X, _: X > 0],
    ids=["float32 on disk", "bytes by columns", "big-endian", "boolean"],
)
@pytest.mark.parametrize("model", [SVC(kernel="linear", C=1e-3), LinearSVC(C=1e-3)], ids=str)
def test_any_type_gives_the_fit_of_its_values(model, form, monkeypatch, tmp_path):
    monkeypatch.setattr(pieces, "_CONVERTED_WHOLE", 0)
    X, y = noisy(800, 405)
    given = form((10 * X).round(), tmp_path)
    expected = clone(model).fit(X := np.array(given, np.float64, order="C"), y > 0)
    model = clone(model).fit(given, y > 0)
    assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    assert_allclose(model.decision_function(given), X @ model.coef_[0] + model.intercept_, atol=1e-10)


def test_integers_that_float32_would_round_are_read_exactly(monkeypatch):
    monkeypatch.setattr(pieces, "_CONVERTED_WHOLE", 0)
    X = np.random.default_rng(0).integers(-(2**30), 2**30, (20, 11), np.int32)
    operator = CpuBackend(np.asfortranarray(X)).linear_operator(None, lambda: 1)
    assert_array_equal(operator.scores(np.array([0, 20]), np.arange(20), np.ones((1, 11))), X.sum(axis=1))


def test_a_vast_column_is_rescaled_in_float32(monkeypatch):
    monkeypatch.setattr(pieces, "_CONVERTED_WHOLE", 0)
    X, factors = noisy(50, 9)[0].astype(np.float32), 2.0 ** -(np.arange(9) * 4)
    assert_array_equal(CpuBackend(X).rescaled(factors).X, (X * factors).astype(np.float32), strict=True)


@pytest.mark.parametrize("model", [SVC(kernel="linear"), LinearSVC(), LinearSVC("l1", C=0.01)], ids=str)
def test_float32_rows_are_never_copied(model):
    y = np.arange(14_000) % 2
    X = np.random.default_rng(0).standard_normal((len(y), 600), np.float32)
    X[:, :5] += 6 * y[:, None] - 3
    clone(model).fit(X[:4000], y[:4000])  # compiling isn't counted
    tracemalloc.start()
    try:
        assert_array_equal(clone(model).fit(X, y).predict(X), y)
        assert l1_min_c(X, y) == pytest.approx(
            0.5 / np.abs((2 * y - 1).astype(np.float32) @ X).max(), rel=1e-4
        )
        assert tracemalloc.get_traced_memory()[1] < 0.8 * X.nbytes
    finally:
        tracemalloc.stop()
