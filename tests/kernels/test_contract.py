"""What every kernel must do in every storage: give the formula's values, in blocks, sums and predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from svm_truth import assert_optimal, coefficients, kernel_matrix

from widemargin import SVC, SVR
from widemargin.kernels.expansion import Uncompiled
from widemargin.kernels.gram import Gram
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.summaries import first_duplicates, variance

FORMULAS = "linear", "poly", "rbf", "laplacian", "sigmoid"
COUNT = 210


def rows_stored_as(storage):
    """The rows, and a γ that keeps kernel values away from 0 and 1."""
    random = np.random.default_rng(0)
    width = {"one column": 1, "narrow": 7, "wide": 70, "narrow sparse": 7}.get(storage, 400)
    X = random.normal(size=(COUNT, width))
    if storage not in ("one column", "narrow", "wide"):
        X *= random.random(X.shape) < (0.5 if width == 7 else 0.03)
        X[:, :2] = random.normal(size=(COUNT, 2))
        X[5] = 0
    if storage == "standardised one-hot":
        X = (X != 0) - 0.25
    gamma = 0.5 / (X * X).sum(axis=1).mean()
    return sparse.csr_array(X) if "sparse" in storage else X, gamma


STORAGES = "one column", "narrow", "wide", "narrow sparse", "wide sparse", "mostly 0", "standardised one-hot"


def assert_keeps_the_contract(gram, expected):
    random = np.random.default_rng(1)
    scale = np.abs(expected).max()
    for sizes in (1, 1), (3, 70), (COUNT, 49):
        left, right = (random.permutation(COUNT)[:size] for size in sizes)
        wanted, weights = expected[np.ix_(right, left)], random.normal(size=len(right))
        for tiles, error in (gram.exact, 1e-14), (gram.fast, 1e-5 * np.max(gram.roughness)):
            assert_allclose(tiles.block(left, right)[:, : len(left)], wanted, rtol=0, atol=error * scale)
            sums = tiles.product(left, right, weights)
            assert_allclose(sums, weights @ wanted, rtol=0, atol=error * scale * np.abs(weights).sum())
    for tiles, error in (gram.exact, 1e-14), (gram.fast, 1e-5 * np.max(gram.roughness)):
        rows = random.permutation(COUNT)[:203]
        square = tiles.square(rows, 3)
        assert np.isfinite(square).all()
        assert_allclose(square[:, :203], expected[np.ix_(rows, rows)], rtol=0, atol=error * scale)
    assert (gram.diagonal >= np.abs(expected.diagonal()) * (1 - 1e-12)).all()


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_gives_its_values(name, storage):
    X, gamma = rows_stored_as(storage)
    assert_keeps_the_contract(
        Gram(Kernel(name, gamma, 3, 0.5), X, 0), kernel_matrix(name, X, X, gamma, 3, 0.5)
    )


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_supplied_values_pass_through(cache_bytes):
    X, _ = rows_stored_as("narrow")
    assert_keeps_the_contract(Gram(Kernel("precomputed"), X @ X.T, cache_bytes), X @ X.T)
    function = Kernel("callable", function=lambda left, right: left @ right.T)
    assert_keeps_the_contract(Gram(function, X, cache_bytes), X @ X.T)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", FORMULAS)
def test_predictions_are_the_kernel_expansion_in_either_storage(name, storage):
    X, gamma = rows_stored_as(storage)
    y = np.random.default_rng(2).normal(size=150)
    model = SVR(kernel=name, gamma=gamma, coef0=0.5).fit(X[:150], y)
    expected = kernel_matrix(name, X, X[:150], gamma, 3, 0.5) @ coefficients(model) + model.intercept_
    for rows in sparse.csr_array(X), sparse.csr_array(X).toarray():
        assert_allclose(model.predict(rows), expected, atol=1e-10)
        assert_allclose(model.predict(rows[[7]]), expected[7:8], atol=1e-10)


@pytest.mark.parametrize("storage", ["narrow", "wide", "wide sparse"])
@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_distances_survive_an_offset(name, storage):
    X, gamma = rows_stored_as(storage)
    shifted = sparse.csr_array(X).toarray()
    shifted[:, :2] += 1.7e9
    shifted[::9, 3] += 1e7  # a rare column, which a sparse layout would handle by norms
    rows = sparse.csr_array(shifted) if sparse.issparse(X) else shifted
    assert_keeps_the_contract(
        Gram(Kernel(name, gamma), rows, 0), kernel_matrix(name, shifted, shifted, gamma)
    )


def test_sums_are_the_same_on_any_number_of_threads():
    X = np.random.default_rng(0).normal(size=(3000, 20))
    gram, rows = Gram(Kernel("rbf", 0.05), X, 0), np.arange(3000)
    for tiles in gram.exact, gram.fast:
        assert_array_equal(
            tiles.product(rows, rows, X[:, 0].copy(), 1), tiles.product(rows, rows, X[:, 0].copy(), 3)
        )


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_equal_rows_and_the_weighted_variance(store):
    X = np.array([[0.0, 1], [1, 0], [-0.0, 1], [0, 1], [0, 0], [1, 0]])
    assert first_duplicates(store(X), np.arange(6), np.array([0, 0, 0, 1, 0, 0])).tolist() == [
        0,
        1,
        0,
        3,
        4,
        1,
    ]
    weights = np.array([1, 2, 3, 1, 4, 2])
    found = variance(store(X + 1e9), np.arange(6), weights * 1.0)
    assert found == pytest.approx(X.repeat(weights, axis=0).var(), rel=1e-6)


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("name", ["linear", "poly", "rbf", "sigmoid"])
def test_rows_fewer_than_their_features_have_their_kernel_stored_by_gemm(name, offset):
    X = np.random.default_rng(0).normal(size=(COUNT, 300)) + offset * (name == "rbf")
    gram = Gram(Kernel(name, 1 / 600, 3, 0.5), X, 1 << 20, lambda: 3)
    assert gram.exact.is_stored
    assert_keeps_the_contract(gram, kernel_matrix(name, X, X, 1 / 600, 3, 0.5))


@pytest.mark.parametrize(("columns", "is_stored"), [(1, True), (300, False)])
def test_gemm_is_used_only_if_few_columns_would_cancel(columns, is_stored):
    X = np.random.default_rng(0).normal(size=(COUNT, 300))
    X[::2, :columns] += 1e7
    gram = Gram(Kernel("rbf", 1 / 600), X, 1 << 20)
    assert gram.exact.is_stored == is_stored
    everything = np.arange(COUNT)
    assert_allclose(
        gram.exact.block(everything, everything)[:, :COUNT], kernel_matrix("rbf", X, X, 1 / 600), atol=1e-14
    )


@pytest.mark.parametrize("name", ["linear", "rbf"])
@pytest.mark.parametrize("count", [90, 800])
def test_wide_fits_are_optimal(name, count):
    X = np.random.default_rng(0).normal(size=(count, 900))
    y = X[:, :20].sum(axis=1) > 0
    assert_optimal(SVC(kernel=name).fit(X, y), X, y)


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("storage", ["one column", "wide", "wide sparse"])
@pytest.mark.parametrize("name", ["poly", "rbf", "sigmoid", "laplacian"])
def test_predicting_without_the_compiler_gives_the_same_scores(name, storage, classes, monkeypatch):
    X, gamma = rows_stored_as(storage)
    X = X + 1e6 if storage == "wide" and name == "rbf" else X
    model = SVC(kernel=name, gamma=gamma, decision_function_shape="ovo").fit(X, np.arange(COUNT) % classes)
    expected, calls, sums = model.decision_function(X), [], Uncompiled.sums
    monkeypatch.setattr(Uncompiled, "is_wanted", staticmethod(lambda: True))
    monkeypatch.setattr(Uncompiled, "sums", lambda self, X: calls.append(X) or sums(self, X))
    for rows in sparse.csr_array(X), sparse.csr_array(X).toarray():
        assert_allclose(model.decision_function(rows), expected, atol=1e-11)
    assert len(calls) >= 2 or (name == "laplacian" and "sparse" in storage)
