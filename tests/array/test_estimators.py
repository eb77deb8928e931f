"""Fits, searches and predictions on each device, judged in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from svm_truth import assert_optimal, blobs, coefficients, for_every_machine, kernel_of, problem_for, scores

from widemargin import SVC, SVCCV, SVR, SVRCV, NotSeparableError, QuantileSVR, audit

COUNT = 750  # just too many for the host to take over


def on(device, array):
    with device.active():
        return device.upload(array)


def assert_fits_and_predicts(model, X, y):
    model.fit(X, y)
    assert model.solvers_[0] == "decomposition"
    assert_optimal(model, X, y)
    expected = kernel_of(model, X[:40], X) @ coefficients(model) + model.intercept_
    assert_allclose(scores(model, X[:40]), expected, atol=1e-9)


@for_every_machine
def test_every_machine(gpu, machine):
    assert_fits_and_predicts(machine(device="cuda"), *problem_for(machine, COUNT))


@pytest.mark.parametrize("kernel", ["linear", "poly", "laplacian"])
def test_every_kernel(gpu, kernel):
    X, y = problem_for(SVR, COUNT)
    assert_fits_and_predicts(SVR(kernel=kernel, device="cuda"), X + 100 * (kernel == "linear"), y)


def test_a_quantile_and_the_sigmoid_kernel(gpu):
    X, y = problem_for(SVR, COUNT)
    model = QuantileSVR(0.8, kernel="sigmoid", gamma=0.02, device="cuda").fit(X, y)
    assert model.certificate_.status == "stationary"
    assert (y < model.predict(X)).mean() == pytest.approx(0.8, abs=0.02)


def test_a_long_fit_subsamples_and_shrinks(gpu):
    X, y = problem_for(SVC, 4500, noise=0.1)
    model = SVC(device="cuda").fit(X, y)
    assert_optimal(model, X, y)
    assert model.kernel_evaluations_ < SVC(device="cuda", shrinking=False).fit(X, y).kernel_evaluations_


def test_weights_duplicates_and_a_tight_tolerance(gpu):
    X, y = problem_for(SVC, 1000)
    X[900:], y[900:], weights = X[:100], y[:100], np.arange(1000) % 9 / 4
    assert_optimal(SVC(tol=1e-9, device="cuda").fit(X, y, weights), X, y, weights)


def test_a_hard_margin_is_found_or_refuted(gpu):
    X, y = blobs(COUNT, 3, spread=0.2)
    model = SVC(kernel="linear", C=np.inf, device="cuda").fit(X, y)
    assert_allclose(model.coef_, SVC(kernel="linear", C=np.inf).fit(X, y).coef_, rtol=0.02, atol=0.01)
    with pytest.raises(NotSeparableError):
        model.fit(X[:, :1], np.arange(COUNT) % 3)


@pytest.mark.parametrize(
    "settings",
    [{"probability": True, "decision_function_shape": "ovo"}, {"multi_class": "ovr"}],
    ids=["pairs", "rest"],
)
def test_many_classes(gpu, settings):
    X, y = blobs(COUNT, 4)
    X, y = np.r_[X, X[y == 1] + 0.1], np.r_[y, y[y == 1]]  # so that the problems differ in size
    model, on_cpu = (SVC(device=device, **settings).fit(X, y) for device in ("cuda", "cpu"))
    assert model.certificate_.status == "optimal" and audit(model, X, y).kkt_violation <= model.tol
    assert_allclose(model.decision_function(X), on_cpu.decision_function(X), atol=0.01)
    if model.probability:
        assert_allclose(model.predict_proba(X), on_cpu.predict_proba(X), atol=0.03)


@pytest.mark.parametrize(("search", "machine"), [(SVCCV, SVC), (SVRCV, SVR)])
def test_a_search(gpu, search, machine):
    X, y = problem_for(machine, COUNT)
    grid = {"Cs": [0.1, 1], "gammas": [0.2], "cv": 3} | ({"epsilons": [0.3]} if machine is SVR else {})
    found, expected = search(device="cuda", **grid).fit(on(gpu, X), on(gpu, y)), search(**grid).fit(X, y)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], atol=0.003)
    assert found.best_estimator_.solvers_ == ("decomposition",)


def test_arrays_on_the_device_are_checked_there(gpu):
    X, y = problem_for(SVC, COUNT)
    X = X.astype(np.float32)
    rows = on(gpu, X)
    model = SVC().fit(rows, on(gpu, y))
    assert_optimal(model, X, y)
    assert_array_equal(model.predict(rows), model.predict(X))
    with gpu.active():
        assert_array_equal(gpu.download(rows), X)
    for bad, cause in (X[:, :3], "3 features"), (X[0], "2D"), (X[:0], "one row"), (X * np.nan, "NaN"):
        with pytest.raises(ValueError, match=cause):
            model.predict(on(gpu, bad))


def test_few_rows_are_still_solved_to_float64s_precision(gpu):
    X, y = blobs(90, 3)
    assert SVC(device="cuda").fit(X, y).certificate_.kkt_violation < 1e-10
