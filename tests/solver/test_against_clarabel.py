"""Each machine against a general QP solver, which is given the textbook primal and the textbook dual."""

import clarabel
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from svm_truth import MACHINES, blobs, coefficients, kernel_of, problem_for, scores

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM


def minimise(quadratic, linear, inequalities, limits, equalities=(), totals=()):
    """The least ½ xᵀPx + qᵀx with Gx ≤ h and Ax = b, and its x."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    constraints = sparse.vstack(
        [*(sparse.csr_array([line]) for line in equalities), sparse.csr_array(inequalities)]
    )
    cones = [clarabel.ZeroConeT(len(totals)), clarabel.NonnegativeConeT(len(limits))]
    operands = sparse.triu(quadratic, format="csc"), linear, constraints.tocsc(), np.r_[totals, limits]
    solution = clarabel.DefaultSolver(*operands, cones, settings).solve()
    assert "Solved" in str(solution.status)
    return solution.obj_val, np.array(solution.x)


def sides(model, y, count):
    """A row, a sign and a target for each margin constraint: sign · (f(row) − target) ≥ −ε − slack."""
    rows = np.arange(count)
    if isinstance(model, SVR | NuSVR):
        return np.r_[rows, rows], np.repeat([1.0, -1.0], count), np.r_[y, y]
    signs = np.ones(count) if y is None else 2.0 * y - 1
    return rows, signs, signs * isinstance(model, SVC)


def solve_dual(model, K, y, weights):
    rows, signs, targets = sides(model, y, len(K))
    cost, mass = getattr(model, "C", 1.0), getattr(model, "nu", 0.0) * weights.sum()
    equalities = [] if isinstance(model, OneClassSVM) else [(signs, 0.0)]
    if mass:
        equalities.append((np.ones(len(rows)), cost * mass))
    box, limits = -sparse.eye(len(rows)), np.zeros(len(rows))
    if cost < np.inf:
        box, limits = sparse.vstack([box, -box]), np.r_[limits, cost * weights[rows]]
    quadratic = K[np.ix_(rows, rows)] * np.outer(signs, signs)
    linear = getattr(model, "epsilon", 0.0) - signs * targets
    value, alpha = minimise(quadratic, linear, box, limits, *zip(*equalities, strict=True))
    return -value, np.bincount(rows, signs * alpha)


def solve_primal(model, features, y, weights):
    """Over w, b, a width (ε for ν-regression, −ρ for ν-classification) and the slacks."""
    count, size = features.shape
    rows, signs, targets = sides(model, y, count)
    cost, mass = getattr(model, "C", 1.0), getattr(model, "nu", 0.0) * weights.sum()
    has_width, is_soft = isinstance(model, NuSVC | NuSVR), cost < np.inf
    columns = [features[rows] * signs[:, None], signs[:, None], np.full((len(rows), 1), has_width * 1.0)]
    margins = sparse.hstack([sparse.csr_array(np.hstack(columns)), sparse.eye(len(rows)) * is_soft])
    quadratic = sparse.diags(np.r_[np.ones(size), 0, 1.0 - has_width, np.zeros(len(rows))])
    prices = [mass * isinstance(model, OneClassSVM), cost * mass if has_width else 0]
    linear = np.r_[np.zeros(size), prices, weights[rows] * (cost if is_soft else 1)]
    inequalities = sparse.vstack([-margins, -sparse.eye(len(rows), len(linear), size + 2)])
    limits = np.r_[getattr(model, "epsilon", 0.0) - signs * targets, np.zeros(len(rows))]
    value, solution = minimise(quadratic, linear, inequalities, limits)
    return value, features @ solution[:size] + solution[size]


def in_common_form(model):
    """The certificate's objectives, with a ν-classifier's division by ρ undone."""
    objectives = np.array([model.certificate_.primal, model.certificate_.dual])
    if isinstance(model, NuSVC):
        return (objectives - np.abs(model.dual_coef_).sum()) * model.rho_**2
    return objectives


def assert_matches_both(model, X, y, weights):
    K, divisor = kernel_of(model, X, X), model.rho_ if isinstance(model, NuSVC) else 1.0
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-13 * values.max()
    primal, fitted = solve_primal(model, vectors[:, kept] * np.sqrt(values[kept]), y, weights)
    dual, beta = solve_dual(model, K, y, weights)
    assert model.certificate_.status == "optimal"
    assert_allclose(in_common_form(model), [primal, dual], rtol=1e-7)
    assert_allclose(K @ coefficients(model) * divisor, K @ beta, atol=1e-4)
    differences = scores(model, X) * divisor - fitted
    assert np.ptp(differences) < 1e-4  # the bias may be any in an interval, and the primal has checked it


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
@pytest.mark.parametrize("machine", MACHINES)
def test_a_small_problem_is_exact_whatever_the_tolerance(machine, kernel, weighted):
    X, y = problem_for(machine, 40, seed=3)
    weights = np.random.default_rng(0).uniform(0.2, 3, 40) if weighted else np.ones(40)
    settings = {"nu": 0.7} if machine is NuSVC else {"C": 3.0} if machine is not OneClassSVM else {}
    model = machine(kernel=kernel, coef0=1, tol=0.1, **settings).fit(X, y, weights)
    assert_matches_both(model, X, y, weights)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_a_hard_margin_and_a_hard_tube(kernel):
    X, y = blobs(40, 2, spread=0.3)
    assert_matches_both(SVC(kernel=kernel, coef0=1, C=np.inf).fit(X, y), X, y, np.ones(40))
    targets = X[:, 0] + np.random.default_rng(0).uniform(-0.2, 0.2, 40)
    model = SVR(kernel=kernel, coef0=1, C=np.inf, epsilon=0.2).fit(X, targets)
    assert_matches_both(model, X, targets, np.ones(40))


@pytest.mark.parametrize("cache_size", [200, 1])
@pytest.mark.parametrize("machine", MACHINES)
def test_a_larger_problem_reaches_the_primal_optimum(machine, cache_size):
    X, y = problem_for(machine, 1000, features=3)
    products = (X[:, :, None] * X[:, None]).reshape(len(X), -1)  # the features of (x·z)²
    settings = {"nu": 0.98} if machine is NuSVC else {}
    model = machine(kernel="poly", degree=2, gamma=1, tol=1e-7, cache_size=cache_size, **settings).fit(X, y)
    primal, _ = solve_primal(model, products, y, np.ones(len(X)))
    assert_allclose(in_common_form(model), primal, rtol=1e-6)
