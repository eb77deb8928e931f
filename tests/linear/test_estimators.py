"""The linear solvers behind SVC and SVR, on more rows than the kernel solver keeps for itself."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, svm
from sklearn.base import clone
from svm_truth import dense
from threadpoolctl import threadpool_info, threadpool_limits

from widemargin import SVC, SVR, NotSeparableError, audit
from widemargin.solvers import plan


def classes(count=2):
    return datasets.make_classification(1200, 8, n_informative=5, n_classes=count, random_state=0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("count", [2, 3])
def test_classifier_matches_libsvm(form, count, monkeypatch):
    monkeypatch.setattr(plan.Shape, "tries_small_solver", False)
    X, y = classes(count)
    weights = np.arange(len(y)) % 3 + 0.5
    settings = {"kernel": "linear", "C": 0.05, "tol": 1e-6, "class_weight": {0: 2}}
    ours, theirs = SVC(**settings).fit(form(X), y, weights), svm.SVC(**settings).fit(X, y, weights)
    assert ours.certificate_.status == "optimal" and ours.kernel_evaluations_ == 0
    assert dense(ours.coef_) == pytest.approx(theirs.coef_, abs=1e-4)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)
    assert audit(ours, form(X), y, weights).kkt_violation <= 1e-6


def test_regressor_matches_libsvm():
    X, y = datasets.make_regression(1000, 5, noise=20, bias=300, random_state=0)
    ours, theirs = (kind(kernel="linear", epsilon=5, tol=1e-6).fit(X, y) for kind in (SVR, svm.SVR))
    assert ours.kernel_evaluations_ == 0
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-3)
    assert ours.dual_coef_ @ ours.support_vectors_ == pytest.approx(ours.coef_)


def test_one_against_rest_is_a_machine_for_each_class():
    X, y = classes(3)
    together = SVC(kernel="linear", multi_class="ovr", tol=1e-7).fit(X, y)
    for label in range(3):
        alone = SVC(kernel="linear", tol=1e-7).fit(X, y == label)
        assert together.coef_[label] == pytest.approx(alone.coef_[0], abs=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_unix_time_scores_like_its_difference(form):
    X, y = classes()
    X[:, 0] = (X[:, 0] * 10).round()
    moved = form(X + 1.7e9 * (np.arange(8) == 0))
    plain, model = (SVC(kernel="linear", tol=1e-6).fit(rows, y) for rows in (X, moved))
    scores = model.decision_function(moved)
    assert scores == pytest.approx(plain.decision_function(X), abs=1e-4)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).decision_function(moved), scores)


def test_pairs_that_the_kernel_solver_leaves_are_finished():
    X, y = classes(3)
    model = SVC(kernel="linear", C=1000).fit(X, y)
    assert model.kernel_evaluations_ > 0 and model.certificate_.status == "optimal"
    assert audit(model, X, y).kkt_violation <= 1e-3


def test_blas_gets_its_threads_back_whichever_fit_ends_last():
    X, y = classes(3)
    model = SVC(kernel="linear", C=1000, multi_class="ovr", n_jobs=3)
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        model.fit(X, y)
        assert threadpool_info() == before
    before = threadpool_info()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: clone(model).fit(X, y), range(6)))
    assert threadpool_info() == before


def test_hashed_features_give_the_weights_of_the_columns_in_use():
    X, y = classes()
    narrow, columns = sparse.csr_array(X), np.arange(8) * 500_000 + 3
    wide = sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), shape=(len(y), 2**22))
    plain, hashed = (SVC(kernel="linear", tol=1e-7).fit(rows, y) for rows in (X, wide))
    assert hashed.coef_.indices.tolist() == columns.tolist()
    assert hashed.coef_.data == pytest.approx(plain.coef_[0], abs=1e-5)


def test_overlapping_classes_have_a_witness():
    X, y = classes()
    with pytest.raises(NotSeparableError, match="not separable") as raised:
        SVC(kernel="linear", C=np.inf).fit(X, y)
    rows, weights = raised.value.rows, raised.value.weights
    assert (weights * (2 * y[rows] - 1)) @ X[rows] == pytest.approx(0, abs=1e-10)
    assert np.bincount(y[rows], weights) == pytest.approx(1)
