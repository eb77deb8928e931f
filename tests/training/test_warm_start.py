"""Warm starts find their rows by value, and their classes by those rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from svm_truth import MACHINES, assert_optimal, blobs, for_every_machine, problem_for, scores

from widemargin import SVC, SVR, NuSVC, audit


def rows_of(X, y, which):
    return X[which], None if y is None else y[which]


@for_every_machine
def test_reordered_rows_leave_nothing_to_do(machine):
    X, y = problem_for(machine, 1200)
    model = machine(warm_start=True).fit(X, y)
    cold, (X, y) = np.max(model.n_iter_), rows_of(X, y, np.random.default_rng(0).permutation(len(X)))
    assert np.max(model.fit(sparse.csr_array(X), y).n_iter_) <= cold / 20
    assert_optimal(model, X, y)


@for_every_machine
def test_a_sliding_window_reaches_the_same_optimum_sooner(machine):
    X, y = problem_for(machine, 2020)
    model = machine(gamma=0.25, warm_start=True).fit(*rows_of(X, y, slice(2000)))
    X, y = rows_of(X, y, slice(20, None))
    cold = clone(model).fit(X, y)
    assert_optimal(model.fit(X, y), X, y)
    assert model.certificate_.dual == pytest.approx(cold.certificate_.dual, rel=1e-5)
    assert np.max(model.n_iter_) < 0.7 * np.max(cold.n_iter_)


@pytest.mark.parametrize("machine", [SVC, NuSVC])
@pytest.mark.parametrize(("multi_class", "classes"), [("ovo", 3), ("ovo", 5), ("ovr", 5)])
def test_a_new_class_may_sort_first_and_labels_may_change(machine, multi_class, classes):
    X, y = blobs(300 * classes, classes, spread=2)
    model = machine(gamma=0.1, multi_class=multi_class, warm_start=True)
    model.set_params(**{"nu": 0.6 if multi_class == "ovo" else 0.38} if machine is NuSVC else {})
    cold = clone(model).fit(X, y)
    model.fit(X[y > 0], -y[y > 0]).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert_allclose(model.certificate_.dual, cold.certificate_.dual, rtol=1e-2)
    if multi_class == "ovo":  # the pairs without the new class are as they were
        assert model.n_iter_[classes - 1 :].sum() < cold.n_iter_[classes - 1 :].sum() / 10


def test_equal_rows_with_other_targets_keep_their_own_coefficients():
    X, y = problem_for(SVR, 1000, features=2)
    X, order = X.round(), np.random.default_rng(0).permutation(len(X))
    model = SVR(warm_start=True).fit(X, y)
    assert model.n_iter_ / 10 >= model.fit(X[order], y[order]).n_iter_
    assert_optimal(model, X[order], y[order])


def test_rows_that_were_rescaled_in_place_are_found_by_number():
    X, y = problem_for(SVC, 1200)
    model = SVC(warm_start=True).fit(X, y)
    assert 0.7 * model.n_iter_ > model.fit(1.01 * X + 0.01, y).n_iter_


@pytest.mark.parametrize(
    ("machine", "classes"), [*((machine, 0) for machine in MACHINES), (SVC, 3), (NuSVC, 3)]
)
def test_carried_sums_stay_true_and_save_kernel_values(machine, classes):
    X, y = blobs(3200, classes, spread=3) if classes else problem_for(machine, 3200)
    X[::8] = X[1::8]
    model = machine(gamma=0.02 if classes else 0.25, warm_start=True)
    model.set_params(**{"nu": 0.85} if machine is NuSVC else {}).fit(*rows_of(X, y, slice(3000)))
    cold, spent = model.kernel_evaluations_, []
    for first in range(30, 200, 30):
        rows, targets = rows_of(X, y, np.random.default_rng(first).permutation(3000) + first)
        spent.append(model.fit(sparse.csr_array(rows) if first == 90 else rows, targets).kernel_evaluations_)
        assert model.certificate_.status == "optimal"
        assert audit(model, rows, targets).kkt_violation <= model.tol
    assert np.median(spent) < (0.9 if classes else 0.6) * cold  # these blobs have many free vectors


def test_removed_rows_leave_no_trace():
    X, y = problem_for(SVC, 300)
    model = SVC(warm_start=True).fit(X, y)
    X, y = rows_of(X, y, np.delete(np.arange(300), model.support_[:10]))
    assert_allclose(scores(model.fit(X, y), X), scores(SVC().fit(X, y), X), atol=1e-9)
