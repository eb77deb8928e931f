"""LinearSVC and LinearSVR, against their objectives as Clarabel and scikit-learn minimise them."""

import pickle
import warnings

import clarabel
import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from svm_truth import blobs, problem_for

from widemargin import SVR, LinearSVC, LinearSVR, audit, l1_min_c, svm

MACHINES = {
    "squared_hinge": LinearSVC(),
    "hinge": LinearSVC(loss="hinge"),
    "l1": LinearSVC(penalty="l1"),
    "crammer_singer": LinearSVC(multi_class="crammer_singer"),
    "tube": LinearSVR(epsilon=0.2),
    "squared_tube": LinearSVR(epsilon=0.2, loss="squared_epsilon_insensitive"),
}
for_every_machine = pytest.mark.parametrize("model", MACHINES.values(), ids=MACHINES)
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def data_for(model, count, classes=3, features=4):
    if isinstance(model, LinearSVR):
        return problem_for(SVR, count, features=features)
    return blobs(count, classes, features=features, spread=2)


def text_like(model, count=800, features=2500):
    random = np.random.default_rng(0)
    X = sparse.random_array((count, features), density=0.01, rng=random, format="csr")
    values = X @ random.normal(size=(features, 3))
    return X, values[:, 0] if isinstance(model, LinearSVR) else values.argmax(axis=1)


def objective(model, X, y, weights=1.0):
    """Of any library's model, from its definition. Class weights are left to the caller."""
    w, b = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    scores, costs = X @ w.T + b, model.C * np.ones(len(y)) * weights
    w = np.append(w, b / model.intercept_scaling)
    if not hasattr(model, "classes_"):
        slack = np.abs(y[:, None] - scores) - model.epsilon
    elif model.multi_class == "crammer_singer":
        if len(model.classes_) == 2:
            scores, w = np.hstack([-scores, scores]) / 2, w / np.sqrt(2)
        is_own = y[:, None] == model.classes_
        return w @ w / 2 + costs @ ((scores + ~is_own).max(axis=1) - scores[is_own])
    else:
        slack = 1 - np.where(y[:, None] == model.classes_[-scores.shape[1] :], scores, -scores)
    losses = np.maximum(slack, 0) ** (2 if model.loss.startswith("squared") else 1)
    return (np.abs(w).sum() if getattr(model, "penalty", "") == "l1" else w @ w / 2) + (costs @ losses).sum()


def assert_certified(model, X, y, weights=None):
    certificate, report = model.certificate_, audit(model, X, y, weights)
    assert certificate.status == "optimal" and certificate.gap <= model.tol * certificate.primal
    assert_allclose(
        [certificate.primal, report.primal], objective(model, X, y, 1 if weights is None else weights)
    )
    assert -1e-9 <= report.gap / report.primal <= model.tol and report.dual_feasibility < 1e-9
    assert certificate.dual <= report.primal * (1 + 1e-12)


def peer_of(model):
    names = getattr(sklearn.svm, type(model).__name__)().get_params()
    parameters = {name: getattr(model, name) for name in names} | {"tol": 1e-9, "max_iter": 100_000}
    return getattr(sklearn.svm, type(model).__name__)(**parameters).set_params(random_state=0)


@for_every_machine
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("settings", [{"intercept_scaling": 3, "C": 0.3}, {"fit_intercept": False}])
def test_the_weights_are_scikit_learns(model, classes, settings):
    X, y = data_for(model, 90, classes)
    model, weights = clone(model).set_params(**settings), np.arange(90) % 4 / 2
    assert_certified(model.fit(X, y, weights), X, y, weights)
    if isinstance(model, LinearSVC):
        model.set_params(class_weight={0: 3, 1: 0.5})
    weights += 0.5  # its Crammer–Singer solver mishandles weights of 0
    with warnings.catch_warnings(action="ignore"):
        peer = peer_of(model).fit(X, y, weights)
    if getattr(model, "multi_class", "") == "crammer_singer":  # and takes the others in another order
        weights, peer = None, peer.fit(X, y)
    for rows in X, sparse.csr_matrix(X):
        model.fit(rows, y, weights)
        assert model.coef_.shape == peer.coef_.shape and np.shape(model.intercept_) == np.shape(
            peer.intercept_
        )
        assert_allclose(model.coef_, peer.coef_, atol=1e-5)
        assert_allclose(model.intercept_, peer.intercept_, atol=1e-5)
    report = audit(peer, X, y, weights)
    assert abs(report.gap) < 1e-5 * report.primal


@pytest.mark.parametrize("C", [1e-3, 1e3])
def test_the_hinge_optimum_is_clarabels(C):
    X, y = blobs(900, 2, spread=3)
    rows, slacks = np.column_stack([X + 5, np.ones(900)]) * (2 * y - 1)[:, None], sparse.eye_array(900)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    quadratic = sparse.diags_array(1.0 * (np.arange(905) < 5), format="csc")
    constraints = -sparse.block_array([[rows, slacks], [None, slacks]], format="csc")
    cones, limits = [clarabel.NonnegativeConeT(1800)], np.repeat([-1.0, 0.0], 900)
    linear = np.repeat([0, C], [5, 900])
    truth = clarabel.DefaultSolver(quadratic, linear, constraints, limits, cones, settings).solve().obj_val
    found = LinearSVC(loss="hinge", C=C).fit(X + 5, y).certificate_
    assert found.dual <= truth * (1 + 1e-7) and truth * (1 - 1e-7) <= found.primal <= truth * (1 + 1e-5)


@for_every_machine
@pytest.mark.parametrize("shape", ["tall", "text", "hashed"])
def test_larger_data_is_certified(model, shape):
    X, y = data_for(model, 4500, features=8) if shape == "tall" else text_like(model)
    if shape == "hashed":
        X = sparse.csr_array((X.data, X.indices * 40, X.indptr), (X.shape[0], 100_000))[:200]
    model, y = clone(model), y[: X.shape[0]]
    assert_certified(model.fit(X, y), X, y)
    assert type(model.coef_) is np.ndarray
    assert_array_equal(model.coef_, clone(model).set_params(n_jobs=1).fit(X, y).coef_)


@for_every_machine
@pytest.mark.parametrize("name", ["cancer", "wine", "timestamps"])
def test_the_defaults_converge_on_unscaled_data(model, name):
    X, y = (load_breast_cancer if name == "cancer" else load_wine)(return_X_y=True)
    if name == "timestamps":
        X, y = data_for(model, 2000)
        X = X * [1, 1e7, 1e4, 1e-3] + [0, 1.7e9, 5e4, 0]
    assert_certified(clone(model).fit(X, y), X, y)


@pytest.mark.parametrize("name", ["squared_hinge", "hinge", "l1"])
def test_few_rows_that_are_far_apart(name):
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 750)) * 10 ** random.uniform(-3, 0 if name == "l1" else 6, 750)
    model = clone(MACHINES[name]).set_params(C=1e3).fit(X, y := np.arange(60) % 2)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.primal == pytest.approx(objective(model, X, y), rel=1e-4)


@for_every_machine
def test_a_stopped_fit_says_so_and_a_warm_start_finishes(model):
    X, y = data_for(model, 1000)
    model = clone(model).set_params(max_iter=0, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model.fit(X, y)
    assert model.certificate_.status == "max_iter" and model.n_iter_ == 0
    assert model.certificate_.primal == pytest.approx(objective(model, X, y))
    cold = clone(model).set_params(max_iter=1000).fit(X, y)
    assert model.certificate_.dual <= cold.certificate_.primal
    assert_certified(model.set_params(max_iter=1000).fit(X, y), X, y)
    assert model.fit(X[::-1], y[::-1]).n_iter_ <= cold.n_iter_
    assert_certified(model.fit(X[:, :2], y), X[:, :2], y)


@for_every_machine
def test_no_time_still_gives_a_model(model):
    X, y = data_for(model, 6000)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = clone(model).set_params(max_time=0).fit(X, y)
    assert model.score(X, y) > 0.4


@for_every_machine
def test_rows_of_zeros_without_an_intercept(model):
    X, y = data_for(model, 40)
    for rows in X * (np.arange(40) % 2)[:, None], 0 * X:
        assert_certified(clone(model).set_params(fit_intercept=False).fit(rows, y), rows, y)


@for_every_machine
def test_the_audit_finds_wrong_weights(model):
    X, y = data_for(model, 100)
    model = clone(model).fit(X, y)
    model.coef_ = 1.5 * model.coef_
    assert audit(model, X, y).gap > 1e-3 * model.certificate_.primal


def test_a_model_is_as_small_as_its_weights():
    assert len(pickle.dumps(LinearSVC().fit(*blobs(5000, 2, spread=3)))) < 3000


def test_features_are_selected_from_l1_min_c_on():
    X, y = blobs(200, 3, features=12, spread=3)
    least = l1_min_c(X, y)
    assert least == pytest.approx(sklearn.svm.l1_min_c(X, y))
    assert not LinearSVC("l1", C=least).fit(X, y).coef_.any()
    selector = SelectFromModel(LinearSVC("l1", C=1.5 * least)).fit(X, y)
    assert 0 < selector.transform(X).shape[1] < 12
    model, expected = selector.estimator_, selector.estimator_.decision_function(X)
    assert sparse.issparse(model.sparsify().coef_)
    assert_allclose(model.decision_function(X), expected)
    assert type(model.densify().coef_) is np.ndarray


@pytest.mark.parametrize(
    "settings",
    [{"C": np.inf}, {"loss": "log"}, {"multi_class": "ovo"}, {"intercept_scaling": 0}, {"dual": 2}],
)
def test_a_bad_parameter_is_named(settings):
    with pytest.raises(ValueError, match=f"The {next(iter(settings))!r} parameter of LinearSVC"):
        LinearSVC(**settings).fit([[0], [1]], [0, 1])


def test_svm_has_every_name_of_scikit_learns():
    assert sorted(svm.__all__) == sorted(sklearn.svm.__all__)
    assert all(getattr(svm, name).__module__.startswith("widemargin") for name in svm.__all__)
