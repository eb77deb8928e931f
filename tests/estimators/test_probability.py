"""probability=True."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC as PeerSVC

from widemargin import SVC, NuSVC
from widemargin.model.sigmoids import Sigmoids
from widemargin.training import time_limit
from widemargin.training.platt import fit_sigmoids


def classes(count, rows=120):
    return make_classification(rows, 6, n_informative=4, n_classes=count, flip_y=0.05, random_state=0)


@pytest.mark.parametrize(("spread", "separation"), [(1, 1), (1e-3, 1), (300, 0.5), (1, 30)])
def test_a_sigmoid_minimises_the_log_loss(spread, separation):
    random = np.random.default_rng(0)
    labels, weights = np.repeat([1.0, -1.0], [30, 170]), random.uniform(0.5, 2, 200)
    scores = random.normal(size=200) + separation * labels + 1
    positive, negative = weights[:30].sum(), weights[30:].sum()
    aims = np.where(labels > 0, (positive + 0.5) / (positive + 1), 0.5 / (negative + 1))

    def loss(point):
        exponents = point[0] * scores + point[1]
        return weights @ (np.logaddexp(0, exponents) - (1 - aims) * exponents)

    given = scores * spread, weights
    (slope,), (shift,) = fit_sigmoids(np.array([0, 200]), labels, *given, np.zeros(1), *given)
    assert loss([slope * spread, shift]) < minimize(loss, [0, 0]).fun + 1e-8


def test_coupling_recovers_probabilities_that_agree():
    truth = np.random.default_rng(0).dirichlet(np.ones(5), 7)
    first, second = np.triu_indices(5, 1)
    scores = np.log(truth[:, first] / truth[:, second]).T
    np.testing.assert_allclose(Sigmoids(-np.ones(10), np.zeros(10)).probabilities(scores, 5), truth)


def test_two_rows_agree_with_predict():
    X = [[0], [1]]
    assert SVC(probability=True).fit(X, [0, 1]).predict_proba(X).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(8))
def test_probability_never_falls_as_the_score_rises(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(4 + 3 * seed, 2)), np.arange(4 + 3 * seed) % (2 + seed) == 0
    model, new = SVC(probability=True, C=10).fit(X, y), random.normal(size=(200, 2))
    assert (np.diff(model.predict_proba(new)[model.decision_function(new).argsort(), 1]) >= 0).all()


@pytest.mark.parametrize("model", [SVC(), SVC(multi_class="ovr"), SVC(C=np.inf), NuSVC(nu=0.02)], ids=repr)
def test_tiny_classes_leave_predictions_alone(model):
    X, y = classes(3, 60)
    y[:3] = 3, 4, 4
    X[:3] += 4
    model.set_params(decision_function_shape="ovr" if model.multi_class == "ovr" else "ovo")
    plain = model.fit(X, y).decision_function(X)
    chances = model.set_params(probability=True).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.decision_function(X), plain, atol=1e-12)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), chances)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), chances, atol=1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("count", [2, 3])
def test_weights_mean_repetition(kernel, count):
    X, y = classes(count, 60)
    weights = np.random.default_rng(0).integers(0, 7, len(y))
    repeated = np.arange(len(y)).repeat(weights)[::-1]
    model = SVC(kernel=kernel, probability=True, class_weight="balanced")
    X = rbf_kernel(X) if kernel == "precomputed" else X
    copies = X[:, repeated] if kernel == "precomputed" else sparse.csr_array(X)
    expected = model.fit(copies[repeated], y[repeated]).predict_proba(copies)
    np.testing.assert_allclose(model.fit(X, y, weights).predict_proba(X), expected, atol=1e-7)


def test_attributes_have_scikit_learns_signs():
    X, y = classes(2)
    model = SVC(probability=True).fit(X[y.argsort()][20:], np.sort(y)[20:])
    first = 1 / (1 + np.exp(-model.probA_ * model.decision_function(X) + model.probB_))
    np.testing.assert_allclose(model.predict_proba(X)[:, 0], first)


def test_only_with_probability():
    model = SVC().fit(*classes(2))
    assert not hasattr(model, "predict_proba") and not hasattr(model, "predict_log_proba")
    assert model.probA_.size == 0
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba([[0] * 6])


def test_running_out_of_time_is_told(monkeypatch):
    monkeypatch.setattr(time_limit, "_FIRST_SAMPLE_SECONDS", 0.0)
    with pytest.warns(ConvergenceWarning) as caught:
        model = SVC(probability=True, max_time=0).fit(*classes(2))
    assert any("probabilities" in str(warning.message) for warning in caught)
    assert np.isfinite(model.predict_proba([[0] * 6])).all()


def discrete():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (3000, 4))
    return X, random.random(3000) < 0.15 + 0.7 * (X.sum(axis=1) % 2)


@pytest.mark.parametrize(
    "load",
    [lambda: classes(2, 3000), lambda: classes(4, 3000), lambda: load_digits(return_X_y=True), discrete],
)
def test_held_out_log_loss_is_as_low_as_the_peers(load):
    X, y = load()
    ours, peer = (
        log_loss(y[::2], model.fit(X[1::2], y[1::2]).predict_proba(X[::2]))
        for model in (SVC(C=10, probability=True), CalibratedClassifierCV(PeerSVC(C=10), ensemble=False))
    )
    assert ours < peer + 0.01 + 0.05 * (len(set(y)) == 10)


@pytest.mark.parametrize("settings", [{"kernel": "poly"}, {"gamma": 0.1}, {"C": 10}])
def test_a_machine_that_memorises_random_labels_is_not_sure(settings):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1400, 50)), random.integers(2, size=1400)
    model = SVC(probability=True, **settings).fit(X[:400], y[:400])
    assert log_loss(y[400:], model.predict_proba(X[400:])) < np.log(2) + 0.02
