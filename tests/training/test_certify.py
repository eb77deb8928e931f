"""Whatever goes wrong inside a solver, the model is either mended or not called optimal."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from svm_truth import assert_optimal, for_every_machine, kernel_matrix, on_every_path, problem_for

from widemargin import SVC, SVR, audit
from widemargin.kernels.gram import Gram
from widemargin.solvers.solver import Solver

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def shift_gradient(batch, solution):
    solution.gradient += 0.05 * np.sin(np.arange(len(solution.beta)))


def swap_coefficients(batch, solution):
    """Still feasible, and the solver's gradient goes on saying that all is well."""
    own = np.flatnonzero(batch.upper[: batch.splits[0]] > 0)
    pair = own[[solution.beta[own].argmax(), solution.beta[own].argmin()]]
    solution.beta[pair] = solution.beta[pair[::-1]]


def break_the_sum(batch, solution):
    solution.beta[solution.beta.argmax()] *= 0.9


def solve_other_targets(batch, solution):
    solution.beta *= 0.7


def lose_a_coefficient(batch, solution):
    solution.beta[solution.beta.argmax()] = np.nan


CORRUPTIONS = shift_gradient, swap_coefficients, break_the_sum, solve_other_targets, lose_a_coefficient


def corrupt_solutions(monkeypatch, corruption, times):
    go_on, calls = Solver.go_on, []

    def corrupted(self, batch, solution, *arguments, **options):
        go_on(self, batch, solution, *arguments, **options)
        calls.append(None)
        if len(calls) <= times:
            corruption(batch, solution)

    monkeypatch.setattr(Solver, "go_on", corrupted)


@on_every_path
@pytest.mark.parametrize("corruption", CORRUPTIONS[:-1])
@pytest.mark.parametrize(("machine", "kernel"), [(SVC, "rbf"), (SVR, "rbf"), (SVC, "linear")])
def test_a_solution_that_is_corrupted_once_is_mended(
    machine, kernel, corruption, count, settings, monkeypatch
):
    X, y = problem_for(machine, count)
    corrupt_solutions(monkeypatch, corruption, times=1)
    assert_optimal(machine(kernel=kernel, **settings).fit(X, y), X, y)


@on_every_path
@for_every_machine
@pytest.mark.parametrize("corruption", CORRUPTIONS[1:])
def test_coefficients_that_are_always_corrupted_are_never_optimal(
    machine, corruption, count, settings, monkeypatch
):
    corrupt_solutions(monkeypatch, corruption, times=np.inf)
    model = machine(**settings).fit(*problem_for(machine, count))
    assert model.certificate_.status != "optimal" and model.fit_status_


@for_every_machine
@pytest.mark.parametrize(("count", "settings"), [(900, {}), (1600, {"cache_size": 1})])
@pytest.mark.parametrize("error", [1e-3, 0.3])
def test_wrong_kernel_values_in_the_solver_do_not_reach_the_model(
    machine, error, count, settings, monkeypatch
):
    fast, seen = Gram.fast.fget, []

    def wrong(gram):
        if gram not in seen:
            seen.append(gram)
            tiles = fast(gram)
            rows = tiles.right.dense.copy()
            rows[::3] *= 1 + error
            rows.flags.writeable = False
            gram.wrong = tiles.against(tiles.right._replace(dense=rows))
        return gram.wrong

    monkeypatch.setattr(Gram, "fast", property(wrong))
    X, y = problem_for(machine, count)
    assert_optimal(machine(**settings).fit(X, y), X, y)
    assert seen


@pytest.mark.parametrize("seed", range(12))
def test_the_optimum_lies_between_the_dual_and_the_primal(seed):
    X, y = problem_for(SVR, 900, seed, features=12)
    X, y = X**3, 20 * y  # heavy tails, whose float32 kernel values err the most
    stated = SVR(kernel="laplacian", C=30).fit(X, y).certificate_
    exact = SVR(kernel="laplacian", C=30, tol=1e-9).fit(X, y)
    beta, rows = exact.dual_coef_[0], exact.support_
    values = kernel_matrix("laplacian", X[rows], X[rows], exact.gamma_)
    assert (
        stated.dual <= beta @ y[rows] - 0.1 * np.abs(beta).sum() - beta @ values @ beta / 2 <= stated.primal
    )


def test_sparse_rows_of_vast_entries_lose_nothing_to_cancellation():
    random = np.random.default_rng(0)
    count, entries = 3000, 12
    columns = np.argsort(random.random((count, count)), axis=1)[:, :entries].ravel()
    values = 1.7e9 + random.uniform(0, 3e7, count * entries)
    X, y = sparse.csr_array((values, columns, entries * np.arange(count + 1))), np.arange(count) % 2
    model = SVC(gamma="auto", C=10).fit(X, y)  # K is the identity
    assert model.certificate_.status == "optimal" and audit(model, X, y).kkt_violation <= 1e-3
    assert_allclose(model.decision_function(X), 2 * y - 1, atol=1e-3)
    assert_allclose(np.abs(model.dual_coef_.toarray()), 1, atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_nan_is_refused_even_if_scikit_learn_is_told_to_assume_none(kernel):
    X, y = problem_for(SVC, 900)
    X[5, 1] = np.nan
    with sklearn.config_context(assume_finite=True), pytest.raises(ValueError, match="NaN"):
        SVC(kernel=kernel).fit(X, y)


def test_a_machine_with_no_signal_gives_each_class_its_share():
    random = np.random.default_rng(1)
    X = random.normal(size=(10_000, 100))
    y = X[:, 0] + 3 * random.normal(size=len(X)) > 5
    model = SVC(kernel="linear", C=0.1, probability=True).fit(X[:5000], y[:5000])
    assert np.abs(model.coef_).max() < 1e-3
    assert_allclose(model.predict_proba(X[5000:])[:, 1], y[:5000].mean(), atol=0.01)


def test_duplicates_are_held_out_together_under_a_large_precomputed_kernel():
    random = np.random.default_rng(0)
    X, y = np.tile(random.normal(size=(1100, 20)), (2, 1)), np.tile(random.integers(0, 2, 1100), 2)
    model = SVC(kernel="precomputed", C=10, probability=True).fit(kernel_matrix("rbf", X, X, 0.05), y)
    assert_allclose(
        model.predict_proba(kernel_matrix("rbf", random.normal(size=(200, 20)), X, 0.05)), 0.5, atol=0.15
    )
