"""Seeded properties of the solution, on each of the solver's paths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from svm_truth import (
    assert_optimal,
    blobs,
    for_every_machine,
    kernel_matrix,
    on_every_path,
    problem_for,
    relative_violation,
    scores,
)

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, audit

pytestmark = pytest.mark.filterwarnings("error")


@on_every_path
@for_every_machine
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_optimal_means_within_the_tolerance(machine, kernel, tol, count, settings):
    X, y = problem_for(machine, count)
    weights = (
        np.random.default_rng(1).integers(0, 3, count) * 0.7 if kernel in ("poly", "laplacian") else None
    )
    settings = settings | ({"nu": 0.7} if machine is NuSVC else {})
    model = machine(kernel=kernel, tol=tol, coef0=1, **settings).fit(X, y, weights)
    assert_optimal(model, X, y, weights)
    assert model.certificate_.gap >= -1e-9 * abs(model.certificate_.dual)


@on_every_path
@pytest.mark.parametrize("machine", [SVC, SVR, NuSVR])
@pytest.mark.parametrize(("C", "tol"), [(1e-12, 1e-9), (1e-3, 1e-9), (1e3, 1e-9), (1e5, 1e-3)])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_any_cost(machine, kernel, C, tol, count, settings):
    X, y = problem_for(machine, count, features=2)
    assert_optimal(machine(kernel=kernel, C=C, tol=tol, **settings).fit(X, y), X, y)


@on_every_path
@for_every_machine
def test_order_storage_shrinking_and_a_supplied_kernel_leave_the_solution(machine, count, settings):
    X, y = problem_for(machine, count)
    model = machine(tol=1e-8, gamma=0.3, **settings)
    expected, order = scores(clone(model).fit(X, y), X), np.random.default_rng(0).permutation(count)
    K = kernel_matrix("rbf", X, X, 0.3)
    for found in (
        scores(clone(model).fit(X[order], None if y is None else y[order]), X),
        scores(clone(model).fit(sparse.csr_array(X), y), X),
        scores(clone(model).set_params(shrinking=False).fit(X, y), X),
        scores(clone(model).set_params(kernel="precomputed").fit(K, y), K),
        scores(model.set_params(kernel=lambda a, b: kernel_matrix("rbf", a, b, 0.3)).fit(X, y), X),
    ):
        assert_allclose(found, expected, atol=1e-6)


@on_every_path
@for_every_machine
def test_the_same_model_from_run_to_run_and_on_any_number_of_threads(machine, count, settings):
    X, y = problem_for(machine, count, features=12)
    first, *others = (machine(n_jobs=n_jobs, **settings).fit(X, y) for n_jobs in (1, 1, 3))
    for other in others:
        assert_array_equal(other.dual_coef_, first.dual_coef_)
        assert_array_equal(scores(other, X), scores(first, X))


@on_every_path
def test_negated_targets_negate_the_function(count, settings):
    X, y = problem_for(SVR, count)
    for machine, targets in (SVR, y), (NuSVR, y), (SVC, np.sign(y)), (NuSVC, np.sign(y)):
        one, other = (scores(machine(tol=1e-8, **settings).fit(X, sign * targets), X) for sign in (1, -1))
        assert_allclose(one, -other, atol=1e-6)


@on_every_path
@pytest.mark.parametrize("machine", [NuSVC, NuSVR, OneClassSVM])
@pytest.mark.parametrize("nu", [0.4, 0.7, 1.0])
def test_nu_lies_between_the_shares_of_errors_and_of_vectors(machine, nu, count, settings):
    X, y = problem_for(machine, count)
    model = machine(nu=nu, **settings).fit(X, y)
    assert_optimal(model, X, y)
    assert np.mean(audit(model, X, y).slack > 2e-3) <= nu <= len(model.support_) / count


@on_every_path
def test_a_nu_machine_is_its_plain_twin(count, settings):
    X, y = problem_for(SVR, count)
    tube, margin = NuSVR(tol=1e-8, **settings).fit(X, y), NuSVC(tol=1e-8, **settings).fit(X, y > 0)
    assert_allclose(SVR(epsilon=tube.epsilon_, tol=1e-8).fit(X, y).predict(X), tube.predict(X), atol=1e-6)
    twin = SVC(C=1 / margin.rho_, tol=1e-8).fit(X, y > 0)
    assert_allclose(twin.decision_function(X), margin.decision_function(X), atol=1e-6)


@on_every_path
@pytest.mark.parametrize("machine", [SVC, NuSVC])
def test_many_classes_are_their_binary_machines(machine, count, settings):
    X, y = blobs(count, 4, spread=1.5)
    model = machine(gamma=0.2, tol=1e-8, **settings, **({"nu": 0.4} if machine is NuSVC else {}))
    pairs = clone(model).set_params(decision_function_shape="ovo").fit(X, y).decision_function(X)
    for column, (first, second) in enumerate(zip(*np.triu_indices(4, 1), strict=True)):
        rows = (y == first) | (y == second)
        assert_allclose(pairs[:, column], scores(clone(model).fit(X[rows], y[rows] == first), X), atol=1e-5)
    rest = clone(model).set_params(multi_class="ovr").fit(X, y)
    assert_allclose(rest.decision_function(X)[:, 2], scores(model.fit(X, y == 2), X), atol=1e-5)
    assert_array_equal(rest.predict(X), rest.decision_function(X).argmax(axis=1))
    assert rest.dual_coef_.shape == (4, len(rest.support_)) and len(rest.certificate_.parts) == 4


@on_every_path
@pytest.mark.parametrize("machine", [SVC, SVR])
def test_an_indefinite_kernel_is_only_stationary(machine, count, settings):
    X, y = problem_for(machine, count)
    model = machine(kernel="sigmoid", **settings).fit(X, y)
    assert model.certificate_.status == "stationary" and relative_violation(model, X, y) <= model.tol


@pytest.mark.parametrize(("machine", "features"), [(SVC, 10), (SVR, 10), (NuSVC, 60), (OneClassSVM, 60)])
def test_thousands_of_rows_with_shrinking_and_float32_predictions(machine, features):
    X, y = problem_for(machine, 6000, features=features)
    model = machine().fit(X, y)
    report = audit(model, X, y)
    assert model.certificate_.status == "optimal" and report.kkt_violation <= model.tol
    found = model.epsilon - np.abs(y - model.predict(X)) if machine is SVR else np.abs(scores(model, X))
    assert_allclose(
        found, report.functional_margin if machine is SVR else np.abs(report.functional_margin), atol=2e-4
    )
