"""Kernel values that are kept, shared or spared change no answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV, KFold
from svm_truth import assert_optimal, blobs, coefficients, kernel_of, problem_for

from widemargin import SVC, SVCCV, NuSVC, audit
from widemargin.kernels import expansion
from widemargin.kernels.class_blocks import ClassBlocks
from widemargin.solvers import plan


def texts(count, classes):
    X = sparse.random_array((count, 9000), density=0.012, rng=0, format="csr")
    return X, np.arange(count) % classes


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(), lambda: blobs(1003, 7, features=100, spread=6)),  # each pair in one go
        (SVC(probability=True), lambda: blobs(1501, 4, features=100, spread=6)),  # row by row
        (NuSVC(nu=0.2), lambda: blobs(1501, 4, features=100, spread=6)),
        (SVC(), lambda: texts(3700, 4)),  # with spare rows
    ],
)
def test_pairs_share_the_kernel_within_each_class(model, data, monkeypatch):
    X, y = data()
    shared = model.fit(X, y).kernel_evaluations_
    assert model.solvers_ == ("small",) and model.certificate_.status == "optimal"
    assert audit(model, X, y).kkt_violation == pytest.approx(model.certificate_.kkt_violation, abs=1e-9)
    monkeypatch.setattr(plan, "shares_class_blocks", lambda *_: False)
    assert shared < model.fit(X, y).kernel_evaluations_


@pytest.mark.parametrize(("cache_size", "with_later"), [(2.0, range(1, 6)), (4.1, [7])])
def test_a_search_with_no_room_for_the_kernel_shares_it_between_classes(cache_size, with_later, monkeypatch):
    X, y = blobs(1003, 6, features=100, spread=6)
    y[:2], weights = 6, np.arange(len(y)) % 9 / 4  # the first fold trains without the last class
    made, make, costs = [], ClassBlocks.of, [0.3, 1, 3, 10]
    monkeypatch.setattr(ClassBlocks, "of", lambda *given: made.append(make(*given)) or made[-1])
    settings = {"cv": KFold(3), "scoring": "accuracy"}
    search = SVCCV(Cs=costs, gammas=[2e-4], tol=1e-5, cache_size=cache_size, **settings).fit(X, y, weights)
    assert max(blocks.with_later for blocks in made) in with_later
    expected = GridSearchCV(SVC(gamma=2e-4, tol=1e-5), {"C": costs}, **settings).fit(
        X, y, sample_weight=weights
    )
    assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


def test_a_full_cache_turns_to_the_free_variables():
    X, y = problem_for(SVC, 3000, features=100)
    uncached, model = (SVC(C=0.5, cache_size=size).fit(X, y) for size in (1, 8))
    assert_optimal(model, X, y)
    assert model.kernel_evaluations_ < uncached.kernel_evaluations_


def test_a_certificate_from_the_worst_violators_alone_is_true():
    X, y = problem_for(SVC, 2500, features=200)
    model, tight = SVC(gamma=0.01).fit(X, y), SVC(gamma=0.01, tol=1e-9).fit(X, y)
    stated, found, beta = model.certificate_, audit(model, X, y), coefficients(tight)
    assert stated.kkt_violation == pytest.approx(found.kkt_violation, abs=1e-12)
    assert stated.dual <= found.dual <= found.primal <= stated.primal < 1.001 * stated.dual
    assert stated.dual <= np.abs(beta).sum() - beta @ kernel_of(tight, X, X) @ beta / 2 <= stated.primal


def test_labels_from_float32_have_the_signs_of_the_scores_even_on_the_boundary(monkeypatch):
    X, y = problem_for(SVC, 2500)
    model = SVC(C=300).fit(X, y)
    scores = model.decision_function(X)
    positive, negative = X[scores > 0][:1100], X[scores < 0][:1100]
    for _ in range(30):
        middle = (positive + negative) / 2
        is_positive = model.decision_function(middle)[:, None] >= 0
        positive, negative = np.where(is_positive, middle, positive), np.where(is_positive, negative, middle)
    rows, calls, sums = np.vstack([X, positive, negative]), [], expansion._Signs.sums
    monkeypatch.setattr(expansion._Signs, "sums", lambda self, X: calls.append(X) or sums(self, X))
    assert_array_equal(model.predict(rows), model.decision_function(rows) >= 0)
    assert calls
