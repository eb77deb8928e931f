"""The audit against hand-worked cases, plain NumPy, the certificate and scikit-learn's models."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svm_truth import MACHINES, PATHS, blobs, problem_for, relative_violation

from widemargin import SVC, SVCCV, SVR, NuSVC, audit

LINE, LABELS = np.array([[0.0], [1], [3], [4]]), [0, 0, 1, 1]


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_every_role_of_a_soft_margin(offset, store):
    # The light rows at 2.25 and 1.5 shift the free α a little, and leave f(x) = x − 2.
    X, y = store(np.r_[LINE, [[2.25], [1.5]]] + offset), [*LABELS, 1, 1]
    weights = [1, 1, 1, 1, 0.01, 0.01]
    report = audit(SVC(kernel="linear").fit(X, y, weights), X, y, weights)
    assert report.role.tolist() == [
        *("outside_margin", "on_margin", "on_margin", "outside_margin", "inside_margin", "misclassified")
    ]
    assert_allclose(report.functional_margin, [2, 1, 1, 2, 0.25, -0.5], atol=1e-6)
    assert_allclose(report.geometric_margin, report.functional_margin)
    assert_allclose(report.slack, [0, 0, 0, 0, 0.75, 1.5], atol=1e-6)
    assert_allclose(report.alpha, [0, 0.51125, 0.49125, 0, 0.01, 0.01])
    assert_allclose([report.primal, report.dual, report.margin], [0.5225, 0.5225, 1], atol=1e-6)
    assert report.min_functional_margin == pytest.approx(-0.5, abs=1e-6) and report.kkt_violation < 1e-12
    assert report.to_frame().loc[5, "role"] == "misclassified" and "1 misclassified" in str(report)


def test_every_role_of_a_tube():
    X, y, weights = [[0], [1], [2], [1]], [0, 2, 4, 5], [1, 1, 1, 0.01]
    report = audit(SVR(kernel="linear", C=10, epsilon=0.5).fit(X, y, weights), X, y, weights)
    assert report.role.tolist() == ["on_tube", "inside_tube", "on_tube", "outside_tube"]
    assert_allclose(report.slack, [0, 0, 0, 2.5], atol=1e-12)
    assert report.primal == pytest.approx(1.125 + 0.1 * 2.5)


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_the_margin_is_infinite_at_w_0(kernel):
    X, y = np.array([[0.1, 0.1], [0.7, 0.7], [0.1, 0.7], [0.7, 0.1]]), [0, 0, 1, 1]
    X = X @ X.T if kernel == "precomputed" else X
    assert audit(SVC(kernel=kernel, C=1e3).fit(X, y), X, y).margin == math.inf


@pytest.mark.parametrize(("count", "settings"), PATHS.values(), ids=PATHS)
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_it_agrees_with_the_certificate_and_with_numpy(machine, kernel, count, settings):
    X, y = problem_for(machine, count)
    weights = np.arange(count) % 4 / 2
    model = machine(kernel=kernel, coef0=1, **settings, **({"nu": 0.7} if machine is NuSVC else {}))
    report, certificate = audit(model.fit(X, y, weights), X, y, weights), model.certificate_
    assert_allclose([report.primal, report.dual], [certificate.primal, certificate.dual], rtol=1e-5)
    assert report.kkt_violation == pytest.approx(certificate.kkt_violation, abs=1e-8)
    assert report.kkt_violation == pytest.approx(relative_violation(model, X, y, weights), abs=1e-8)
    assert max(report.stationarity, report.dual_feasibility, report.primal_feasibility) < 1e-8
    assert report.complementary_slackness <= report.gap + 1e-7


@pytest.mark.parametrize("kernel", ["linear", "laplacian"])
@pytest.mark.parametrize(
    "model",
    [
        SVC(class_weight="balanced"),
        SVC(multi_class="ovr", reduction="mean", C=50),
        NuSVC(nu=0.4),
        SVC(C=math.inf),
    ],
    ids=repr,
)
def test_many_classes_have_parts(model, kernel):
    X, y = blobs(101, 4, spread=0.2 if getattr(model, "C", 1) == math.inf else 1.5)
    y, weights = np.array(list("dcbae"))[np.r_[4, y[1:]]], np.arange(101) % 3  # "e" has no weight
    report = audit(model.set_params(kernel=kernel).fit(X, y, weights), sparse.csr_array(X), y, weights)
    for part, certificate in zip(report.parts, model.certificate_.parts, strict=True):
        assert_allclose([part.primal, part.dual], [certificate.primal, certificate.dual], rtol=1e-9)
    assert report.dual == pytest.approx(model.certificate_.dual) and report.kkt_violation < 1e-9
    assert_array_equal(np.flatnonzero(report.alpha), np.sort(model.support_))
    assert report.min_functional_margin == report.functional_margin[weights > 0].min()


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
@pytest.mark.filterwarnings("ignore:Solver terminated early")
def test_it_audits_scikit_learn(machine, kernel):
    X, y = blobs(90, 3, spread=1.5)
    X = (X + 2) @ (X + 2).T if kernel == "precomputed" else X + 2
    loose, tight = (
        audit(getattr(svm, machine.__name__)(kernel=kernel, **limit).fit(X, y), X, y)
        for limit in ({"max_iter": 3}, {"tol": 1e-6})
    )
    assert tight.kkt_violation < 1e-3
    optimum = machine(kernel=kernel).fit(X, y).certificate_.dual
    assert_allclose([tight.primal, tight.dual], optimum, rtol=1e-4)
    assert loose.gap > 100 * tight.gap


def test_it_notices_a_model_that_was_tampered_with():
    model = SVC(kernel="linear", C=math.inf).fit(LINE, LABELS)
    model.intercept_ = model.intercept_ + 0.25
    report = audit(model, LINE, LABELS)
    assert report.primal_feasibility == pytest.approx(0.25) and report.gap > 0.3
    model.dual_coef_ = model.dual_coef_ * [1, -1]
    report = audit(model, LINE, LABELS)
    assert report.stationarity >= 1 and report.dual_feasibility == pytest.approx(0.5)


def test_it_wants_the_training_data():
    model = SVC().fit(LINE, LABELS)
    for X, y, message in (
        (LINE[:3], LABELS[:3], "4 training"),
        (LINE + 1, LABELS, "order"),
        (LINE, [0, 0, 1, 2], "label 2"),
    ):
        with pytest.raises(ValueError, match=message):
            audit(model, X, y)


def test_it_looks_inside_pipelines_and_searches():
    X, y = blobs(60, 2, spread=2)
    assert audit(make_pipeline(StandardScaler(), SVCCV()).fit(X, y), X, y).kkt_violation < 1e-6


def test_its_memory_is_linear():
    X, y = problem_for(SVC, 6000, noise=3)
    model = SVC().fit(X, y)
    tracemalloc.start()
    audit(model, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(model.support_) > 3000 and peak < 600 * len(X)
