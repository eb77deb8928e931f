"""A compressed model against the original, with kernel values from scikit-learn."""

import numpy as np
import onnxruntime
import pytest
from formats.model_catalogue import TABLE, answers, fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

from widemargin import (
    SVC,
    SVCCV,
    SVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    audit,
    compress,
    load,
    load_libsvm,
    save,
    save_libsvm,
    save_onnx,
)
from widemargin.cli.main import app

random = np.random.default_rng(0)
X, NEW = random.normal(size=(2, 400, 3))
FAR = random.normal(size=(3000, 3)) * random.exponential(2, (3000, 1))
VALUES = np.sin(X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=len(X))
TWO, THREE = 1 * (VALUES > 0), np.digitize(VALUES, [-0.5, 0.5])

CASES = {
    "two classes": (SVC(probability=True), X, TWO),
    "pairs": (SVC(probability=True, decision_function_shape="ovo"), X, THREE),
    "against the rest": (SVC(multi_class="ovr"), X, THREE),
    "nu": (NuSVC(kernel="laplacian"), X, TWO),
    "sparse": (SVR(), sparse.csr_array(X), VALUES),
    "polynomial": (NuSVR(kernel="poly", coef0=1, C=0.1), X, VALUES),
    "linear": (SVC(kernel="linear"), X, TWO),
    "one class": (OneClassSVM(gamma=0.1), X, None),
    "search": (SVCCV(Cs=[1], gammas=[0.3]), X, TWO),
}


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.mark.parametrize("name", CASES)
def test_a_compressed_model_is_near_and_knows_how_near(name, tmp_path):
    model, rows, y = CASES[name]
    before = scores(model.fit(rows, y), NEW)
    small = compress(model, rows, n_vectors=30)
    assert type(small) is type(model) and not hasattr(small, "certificate_")
    assert small.support_vectors_.shape[0] == small.n_support_.sum() == small.compression_["n_vectors"] == 30
    assert_array_equal(scores(model, NEW), before)
    assert np.median(np.abs(scores(small, NEW) - before)) < 0.1 * before.std()

    errors = np.abs(scores(small, rows) - scores(model, rows))
    assert small.compression_["max_error"] == pytest.approx(errors.max(), abs=1e-9)
    settings = {"metric": model.kernel, "gamma": model.gamma_, "degree": 3, "coef0": model.coef0}
    lengths = np.sqrt(pairwise_kernels(FAR, filter_params=True, **settings).diagonal())
    assert (
        small.compression_["bound"] * lengths + 1e-9 >= np.abs(scores(small, FAR) - scores(model, FAR)).T
    ).all()

    save(small, tmp_path / "small.wm")
    save_onnx(loaded := load(tmp_path / "small.wm"), tmp_path / "small.onnx")
    assert loaded.compression_ == small.compression_
    exported = onnxruntime.InferenceSession(tmp_path / "small.onnx").run(None, {"X": NEW})
    for actual, expected in zip(exported, answers(small, NEW).values(), strict=True):
        assert_allclose(actual, expected, atol=1e-7)


def test_the_bound_is_the_distance_in_feature_space():
    small = compress(model := SVR().fit(X, VALUES), X, n_vectors=10)
    vectors = np.vstack([model.support_vectors_, small.support_vectors_])
    difference = np.append(model.dual_coef_, -small.dual_coef_)
    distance = np.sqrt(difference @ pairwise_kernels(vectors, metric="rbf", gamma=model.gamma_) @ difference)
    assert distance <= small.compression_["bound"] <= distance + 1e-3


def test_a_fifth_of_the_vectors_keep_the_accuracy_and_the_probabilities(tmp_path):
    rows, digits = load_digits(return_X_y=True)
    rows, digits = rows[digits < 4], digits[digits < 4]
    model = SVC(probability=True).fit(rows[::2], digits[::2])
    small = compress(model, rows[::2], n_vectors=len(model.support_) // 5)
    test, truth = rows[1::2], digits[1::2]
    assert small.score(test, truth) >= model.score(test, truth) - 0.01
    assert log_loss(truth, small.predict_proba(test)) < log_loss(truth, model.predict_proba(test)) + 0.01
    save_libsvm(small, tmp_path / "small")
    assert_array_equal(load_libsvm(tmp_path / "small").predict(test), small.predict(test))


def test_an_error_is_met_with_few_vectors():
    model = SVR(gamma=0.1).fit(X, VALUES)
    small = compress(model, X, max_error=0.05)
    assert np.abs(small.predict(X) - model.predict(X)).max() <= 0.05
    assert len(small.support_) < len(model.support_) / 10
    with pytest.raises(ValueError, match="2 vectors leave an error"):
        compress(model, X, n_vectors=2, max_error=0.05)


def test_a_pipeline_is_compressed_and_a_new_fit_forgets_it():
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), SVR()), transformer=StandardScaler())
    small = compress(model.fit(100 * X, 50 * VALUES), 100 * X, n_vectors=20)
    assert small.score(100 * NEW, model.predict(100 * NEW)) > 0.99
    with pytest.raises(ValueError, match="compressed"):
        audit(small, 100 * X, 50 * VALUES)
    again = small.regressor_[-1].set_params(warm_start=True).fit(X, VALUES)
    assert again.certificate_.status == "optimal" and not hasattr(again, "compression_")


def test_the_fewest_and_the_most_vectors():
    model = SVC().fit(X, THREE)
    assert np.isfinite(compress(model, X[:1], n_vectors=1).decision_function(NEW)).all()
    assert_array_equal(
        compress(model, X, n_vectors=10**6).decision_function(NEW), model.decision_function(NEW)
    )
    assert compress(SVR(epsilon=9).fit(X, VALUES), None, max_error=1).compression_["n_vectors"] == 0


@pytest.mark.parametrize(
    ("model", "rows", "limits", "reason"),
    [
        (SVC(), X, {}, "n_vectors or max_error"),
        (SVC(), X, {"n_vectors": 0.1}, "whole number"),
        (SVC(), X, {"max_error": np.nan}, "at least 0"),
        (SVC(kernel="precomputed"), X @ X.T, {"n_vectors": 5}, "built-in kernel"),
        (svm.SVC(), X, {"n_vectors": 5}, "widemargin's"),
    ],
)
def test_refusals(model, rows, limits, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        compress(model.fit(rows, TWO), rows, **limits)


def test_the_export_command_compresses(tmp_path):
    save(model := fitted("table_values")[0], tmp_path / "whole.wm")
    result = CliRunner().invoke(
        app, ["export", str(tmp_path / "whole.wm"), "--vectors", "20", "-o", str(tmp_path / "small.wm")]
    )
    assert "Kept 20 of" in result.output
    assert load(tmp_path / "small.wm").score(TABLE, model.predict(TABLE)) > 0.95
