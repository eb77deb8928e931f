"""A linear model is its w and b, and is optimal whatever the scales of the columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from svm_truth import dense, problem_for, scores

from widemargin import SVC, SVR, NotSeparableError, audit, load, load_libsvm, save, save_libsvm

COLUMNS = {"price": (0.0, 1e6), "seconds": (1.4e9, 3.15e8), "milliseconds": (1.6e12, 3.15e10)}


def with_column(machine, count, name, matters):
    X, y = problem_for(SVR, count, features=6)
    moments = np.random.default_rng(1).random(count)
    y = y + 3 * matters * (moments - 0.5)
    return np.c_[X, COLUMNS[name][0] + COLUMNS[name][1] * moments], y > 0 if machine is SVC else y


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("matters", [False, True])
@pytest.mark.parametrize("count", [150, 4000])
@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("machine", [SVC, SVR])
def test_a_vast_column_gives_the_model_of_a_merely_large_one(machine, name, count, matters, store):
    X, y = with_column(machine, count, name, matters)
    model = machine(kernel="linear").fit(store(X), y)
    assert model.certificate_.status == "optimal" and "rescaled_columns" in model.solvers_
    assert audit(model, X, y).kkt_violation <= model.tol
    assert_allclose(scores(model, X), X @ dense(model.coef_)[0] + model.intercept_, atol=1e-9)

    # At a spread of 1e3 the column's weight already costs a millionth of the others'.
    tame = np.c_[X[:, :-1], 1e3 * (X[:, -1] - X[:, -1].mean()) / X[:, -1].std()]
    expected = machine(kernel="linear", tol=1e-6).fit(tame, y)
    assert model.certificate_.dual <= expected.certificate_.primal <= model.certificate_.primal * (1 + 1e-4)
    assert_allclose(scores(model, X), scores(expected, tame), atol=0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_such_a_model_keeps_its_scores_in_files(classes, tmp_path):
    X, y = with_column(SVR, 900, "milliseconds", matters=True)
    y = np.digitize(y, [-0.5, 0.5][: classes - 1])
    model = SVC(kernel="linear").fit(X, y)
    save(model, tmp_path / "model.wm")
    assert_array_equal(load(tmp_path / "model.wm").decision_function(X), model.decision_function(X))
    save_libsvm(model, tmp_path / "model.txt")
    assert_allclose(
        load_libsvm(tmp_path / "model.txt").decision_function(X), model.decision_function(X), atol=1e-6
    )


def test_regression_on_raw_columns_of_many_scales_does_not_stall():
    random = np.random.default_rng(0)
    X, y = problem_for(SVR, 6000, features=12)
    X = np.exp(X) * 10 ** random.uniform(-1, 6, 12)
    model = SVR(kernel="linear").fit(X, 20 * y)
    assert model.certificate_.status == "optimal" and audit(model, X, 20 * y).kkt_violation <= model.tol


@pytest.mark.parametrize("matters", [False, True])
@pytest.mark.parametrize("count", [200, 3000])
def test_a_hard_margin_is_found_or_refuted_beside_a_vast_column(count, matters):
    X, _ = with_column(SVR, count, "milliseconds", matters)
    signal = X[:, 0] + matters * (X[:, -1] - X[:, -1].mean()) / X[:, -1].std()
    X, y = X[np.abs(signal) > 0.3], signal[np.abs(signal) > 0.3] > 0
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert ((2 * y - 1) * model.decision_function(X)).min() > 1 - 1e-3
    assert_allclose(
        model.decision_function(X), SVC(kernel="linear", C=1e5).fit(X, y).decision_function(X), atol=0.05
    )
    y[:20] = ~y[:20]
    with pytest.raises(NotSeparableError) as caught:
        SVC(kernel="linear", C=np.inf).fit(X, y)
    rows, signed = caught.value.rows, caught.value.weights * (2 * y[caught.value.rows] - 1)
    assert_allclose(signed @ (X[rows] - X.mean(axis=0)) / X.std(axis=0), 0, atol=1e-6)
