"""Large dense input keeps its own type, and gives the fit of the same values in float64."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from svm_truth import kernel_matrix

from widemargin import SVC, SVCCV, SVR, NuSVC, audit
from widemargin.kernels import arranging, pieces


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "_CONVERTED_WHOLE", 0)
    monkeypatch.setattr(pieces.pieces, "__defaults__", (5000, 1))
    monkeypatch.setattr(arranging, "_CELLS_AT_ONCE", 20_000)


def counts(rows, features, density=1.0):
    random = np.random.default_rng(0)
    X = random.integers(0, 200, (rows, features)) * (random.random((rows, features)) < density)
    X[-20:] = X[:20]
    return X.astype(np.float64), X[:, :10].sum(axis=1)


def mapped(X, folder):
    np.save(folder / "rows.npy", np.asfortranarray(X))
    return np.load(folder / "rows.npy", mmap_mode="r")


FORMS = {
    "float32": lambda X, _: X.astype(np.float32),
    "uint8 in Fortran order": lambda X, _: np.asfortranarray(X, np.uint8),
    "big-endian": lambda X, _: X.astype(">i4"),
    "data frame": lambda X, _: pd.DataFrame(X.astype(np.float32)),
    "memory map": mapped,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("model", "classes", "density"),
    [
        (SVC(C=10), 2, 1.0),
        (SVC(kernel="poly", decision_function_shape="ovo"), 20, 1.0),
        (SVR(kernel="laplacian", gamma=1e-3), 3, 0.1),
        (NuSVC(kernel="linear", nu=0.8), 2, 1.0),
    ],
)
def test_any_type_gives_the_fit_of_its_values(form, model, classes, density, small_pieces, tmp_path):
    X, order = counts(900, 70, density)
    y, given = order.argsort().argsort() * classes // len(X), FORMS[form](X, tmp_path)
    method = "predict" if isinstance(model, SVR) else "decision_function"
    expected, gamma = getattr(model.fit(X, y), method)(X), model.gamma_
    model.fit(given, y)
    assert model.gamma_ == pytest.approx(gamma, rel=1e-12)
    assert model.certificate_.status == "optimal"
    assert audit(model, X, y).kkt_violation == pytest.approx(model.certificate_.kkt_violation, abs=1e-9)
    assert_array_equal(model.support_vectors_, X[model.support_], strict=True)
    assert_allclose(getattr(model, method)(given), expected, atol=5e-3)


@pytest.mark.parametrize("order", "CF")
def test_a_float32_kernel_matrix_is_checked_and_fitted(order, small_pieces):
    X, sums = counts(800, 12)
    K, y = kernel_matrix("rbf", X, X, 2e-5).astype(np.float32, order), sums > np.median(sums)
    model = SVC(kernel="precomputed").fit(K, y)
    assert audit(model, K, y).kkt_violation == pytest.approx(model.certificate_.kkt_violation, abs=1e-9)
    K[701, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(K, y)


def test_a_search_takes_bytes(small_pieces):
    X, sums = counts(900, 30)
    scores = [
        SVCCV(Cs=[1, 10], gammas=[1e-5]).fit(rows, sums > 1000).cv_results_["mean_test_score"]
        for rows in (X, X.astype(np.uint8))
    ]
    assert_allclose(*scores, atol=0.003)


@pytest.mark.parametrize(("dtype", "bytes_for_a_cell"), [(np.float32, 6), (np.uint8, 7)])
def test_memory_follows_the_type(dtype, bytes_for_a_cell):
    y = np.arange(30_000) % 2
    X = np.random.default_rng(0).integers(0, 100, (len(y), 500), np.uint8).astype(dtype)
    X[y == 1] += 100
    SVC(cache_size=1).fit(X[:5000], y[:5000]).predict(X[:5000])  # compiling isn't counted
    tracemalloc.start()
    try:
        assert_array_equal(SVC(cache_size=1).fit(X, y).predict(X), y)
        assert tracemalloc.get_traced_memory()[1] < bytes_for_a_cell * X.size
    finally:
        tracemalloc.stop()
