"""The linear solver on its own, against KKT conditions recomputed here and against a QP solver."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import clarabel
import numpy as np
import pytest
from scipy import sparse

from widemargin.backends.cpu.backend import CpuBackend
from widemargin.dual.conditions import assess
from widemargin.dual.problem import Batch, Problem, Status
from widemargin.dual.witness import Unbounded
from widemargin.kernels.centring import linear_centre
from widemargin.kernels.layout import to_dense
from widemargin.solvers import plan
from widemargin.solvers.linear import directions
from widemargin.solvers.linear.rows import CentredRows
from widemargin.solvers.linear.solver import solve_linear
from widemargin.solvers.settings import Settings
from widemargin.solvers.solution import Solution

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def pose(y, C, epsilon=None):
    cost, count = C * np.ones(len(y)), len(y)
    if epsilon is not None:
        return Problem(
            np.arange(count), y, -cost, cost, float(epsilon), count, float(y.std()), bool(np.isinf(C).any())
        )
    return Problem(
        np.arange(count),
        y,
        np.where(y < 0, -cost, 0),
        np.where(y > 0, cost, 0),
        0.0,
        count,
        1.0,
        bool(np.isinf(C).any()),
    )


def operator_on(X, threads=1):
    return CpuBackend(X).linear_operator(linear_centre(X), lambda: threads)


def solve(X, problem, start=None, operator=None, **settings):
    batch = Batch.of(problem)
    solution = Solution.at(batch, np.zeros(len(problem.rows)) if start is None else start)
    solve_linear(operator or operator_on(X), batch, solution, 0, Settings(**settings), None)
    point = SimpleNamespace(
        beta=solution.beta, gradient=solution.gradient, weights=to_dense(solution.weights[0])[0]
    )
    point.assessment = assess(problem, point.beta, point.gradient)
    return point, solution.status[0], solution.steps[0]


def generate(count, width, density=1.0, noise=0.5, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, width)) * (random.random((count, width)) < density)
    signal = X @ random.normal(size=width)
    return X, signal / (signal.std() or 1) + noise * random.normal(size=count)


def violation(X, problem, beta):
    """Also asserts that β is feasible."""
    assert (problem.lower <= beta).all() and (beta <= problem.upper).all()
    assert abs(beta.sum()) <= 1e-13 * np.abs(beta).sum()
    rows, epsilon = X[problem.rows] - X[0], problem.epsilon
    residual = problem.target - rows @ (rows.T @ beta)
    rising = (residual - np.where(beta < 0, -epsilon, epsilon))[beta < problem.upper]
    falling = (residual + np.where(beta > 0, -epsilon, epsilon))[beta > problem.lower]
    return rising.max(initial=-np.inf) - falling.min(initial=np.inf)


def assert_solves(X, problem, form=np.asarray, tol=1e-3):
    point, status, _ = solve(form(X), problem, tol=tol)
    assert status == Status.OPTIMAL
    assert violation(X, problem, point.beta) <= tol * min(1, problem.scale)
    return point


@pytest.fixture(params=["newton", "descent", "handover", "conjugate gradients"])
def method(request, monkeypatch):
    sweeps = {"descent": 5e4, "handover": 300}.get(request.param, 0)
    monkeypatch.setattr(plan, "descent_sweeps", lambda *shape: sweeps)
    if request.param == "conjugate gradients":
        monkeypatch.setattr(directions, "LARGEST_FACTOR", 0)


@FORMS
@pytest.mark.parametrize("epsilon", [None, 0.2])
def test_each_method_finds_the_weights_of_a_qp_solver(method, form, epsilon):
    X, signal = generate(120, 9, density=0.6)
    y = np.sign(signal) if epsilon is None else signal
    cost = np.random.default_rng(1).choice([0.2, 1.0], len(y))
    point = assert_solves(X, pose(y, cost, epsilon), form, tol=1e-7)

    # The primal, in (w, b, slacks).
    scores, slacks = np.c_[X, np.ones(len(y))], -np.eye(len(y))
    if epsilon is None:
        lines, limits = [np.c_[-y[:, None] * scores, slacks]], [-np.ones(len(y))]
    else:
        lines, limits = [np.c_[scores, slacks], np.c_[-scores, slacks]], [y + epsilon, epsilon - y]
    A, b = np.vstack([*lines, np.c_[0 * scores, slacks]]), np.concatenate([*limits, 0 * y])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    P, q = sparse.csc_matrix(np.diag(np.arange(A.shape[1]) < 9) * 1.0), np.r_[np.zeros(10), cost]
    cones = [clarabel.NonnegativeConeT(len(b))]
    truth = clarabel.DefaultSolver(P, q, sparse.csc_matrix(A), b, cones, settings).solve()
    assert X.T @ point.beta == pytest.approx(truth.x[:9], abs=1e-4)
    assert point.assessment.dual == pytest.approx(truth.obj_val, rel=1e-6)


@pytest.mark.parametrize("seed", range(80))
def test_awkward_problems_are_solved(seed):
    random = np.random.default_rng(seed)
    count, width = random.choice([3, 40, 400, 2500]), random.choice([1, 5, 20, 100])
    density, noise = random.choice([1, max(0.08, 2 / width)]), random.choice([0, 0.3, 5])
    X, signal = generate(count, width, density, noise, seed)
    X = [X, X.round(), X[random.integers(0, 2 + count // 5, count)], X[:, :2] @ X[:3, :2].T][seed % 4]
    X = np.ascontiguousarray(X * 10.0 ** random.uniform(-3, 1, X.shape[1]))
    cost = random.choice([1e-4, 1, 1e3]) * random.choice([[1, 1, 1], [0, 0.01, 5]])[np.arange(count) % 3]
    if seed % 3:
        problem = pose(np.where(signal > np.quantile(signal, random.choice([0.5, 0.97])), 1.0, -1.0), cost)
    else:
        problem = pose(signal, cost, random.choice([0, 0.1, 2]))
    assert_solves(X, problem, sparse.csr_array if seed % 5 < 2 else np.asarray)


@FORMS
@pytest.mark.parametrize("shape", [(150, 3000, 0.01), (150, 600, 1), (2000, 200, 0.04)])
def test_wide_and_mostly_zero_data(form, shape):
    X, signal = generate(*shape)
    assert_solves(X, pose(np.sign(signal), 10), form)


def test_descent_closes_the_gap_at_a_large_cost():
    X, signal = generate(600, 4000, 0.005)
    X[1], signal[1] = X[0] * 1.001, -signal[0]  # not separable at this cost
    problem = pose(np.sign(signal), 30)
    point = assert_solves(X, problem, sparse.csr_array)
    w = X.T @ point.beta
    slacks = np.maximum(0, 1 - problem.target * (X @ w + point.assessment.bias))
    assert w @ w / 2 + 30 * slacks.sum() <= 1.0011 * (np.abs(point.beta).sum() - w @ w / 2)


def test_rows_are_picked_and_those_without_bounds_only_scored():
    X, signal = generate(3000, 6)
    rows = np.random.default_rng(0).permutation(3000)[:2000]
    problem = pose(np.sign(signal[rows]), np.arange(2000) % 4 > 0)._replace(rows=rows)
    point = assert_solves(X, problem)
    scores = (X[rows] - linear_centre(X)) @ (X[rows].T @ point.beta)
    assert point.gradient == pytest.approx(problem.target - scores, abs=1e-9)


@FORMS
def test_offsets_change_nothing(form):
    X, signal = generate(2000, 4)
    X, problem = (X * 64).round() / 64, pose(np.sign(signal), 1)
    plain = assert_solves(X, problem, form, tol=1e-8)
    moved = assert_solves(X + np.array([1.7e9, 0, 1e5, 0]), problem, form, tol=1e-8)
    assert moved.weights == pytest.approx(plain.weights, abs=1e-7)


def test_a_tolerance_out_of_reach_stalls_at_a_good_point(method):
    X, signal = generate(60, 4)
    problem = pose(np.sign(signal), 0.7)
    point, status, _ = solve(X, problem, tol=1e-20)
    assert status == Status.STALLED
    assert violation(X, problem, point.beta) < 1e-8


@pytest.mark.parametrize("limit", [{"max_steps": 2}, {"max_steps": 15}, {"deadline": -np.inf}])
def test_a_stopped_solve_is_feasible_and_usable(limit):
    X, signal = generate(4000, 10, noise=0.3)
    problem = pose(np.sign(signal), 100)
    point, status, steps = solve(X, problem, **limit)
    assert status == (Status.MAX_TIME if "deadline" in limit else Status.MAX_ITER)
    assert steps == limit.get("max_steps", 0)
    assert violation(X, problem, point.beta) > 1e-3
    scores = problem.target - point.gradient + point.assessment.bias
    assert np.mean(scores * signal > 0) > 0.88


def test_a_warm_start_saves_steps():
    X, signal = generate(3000, 10)
    problem = pose(np.sign(signal), 1)
    point, _, cold = solve(X, problem)
    assert solve(X, problem, point.beta)[1:] == (Status.OPTIMAL, 0)
    nearby = pose(np.sign(signal), 1.001)
    again, status, warm = solve(X, nearby, point.beta * 1.001, tol=1e-4)
    assert status == Status.OPTIMAL and warm < cold
    assert violation(X, nearby, again.beta) <= 1e-4


def test_threads_share_a_solver_and_change_no_bit(monkeypatch):
    monkeypatch.setattr(CentredRows, "part_size", 900)
    X, signal = generate(3000, 8)
    X.flags.writeable = False
    problems = [pose(np.sign(signal), C) for C in (0.1, 1, 10, 100)]
    shared = operator_on(X, threads=3)
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda problem: solve(X, problem, operator=shared)[0], problems)
    for problem, point in zip(problems, together, strict=True):
        assert np.array_equal(point.beta, solve(X, problem)[0].beta)


def test_hard_margin_finds_a_planted_separator():
    X, _ = generate(5000, 5)
    y = np.sign(X[:, 0])
    X[:, 0] += 0.01 * y
    X[:2], y[:2] = [[0.01, 0, 0, 0, 0], [-0.01, 0, 0, 0, 0]], [1, -1]
    assert assert_solves(X, pose(y, np.inf), tol=1e-8).weights == pytest.approx([100, 0, 0, 0, 0], abs=1e-4)


@FORMS
@pytest.mark.parametrize("case", ["overlap", "one wrong row", "wide duplicates", "tube"])
def test_no_separator_raises_a_witness(form, case):
    shape = (100, 3000, 0.01) if case == "wide duplicates" else (5000, 5, 1)
    X, signal = generate(*shape, noise=case == "overlap")
    if case == "wide duplicates":
        X[1], signal[1] = X[0], -signal[0]
    elif case != "overlap":
        signal[signal.argmax()] *= -1
    problem = pose(signal, np.inf, 0.1) if case == "tube" else pose(np.sign(signal), np.inf)
    with pytest.raises(Unbounded) as raised:
        solve(form(X), problem)
    ray = raised.value.ray / np.abs(raised.value.ray).sum()
    ray = np.bincount(raised.value.rows, ray, len(X))
    assert (problem.lower <= ray).all() and (ray <= problem.upper).all()
    assert np.abs(np.append(X.T @ ray, ray.sum())).max() < 1e-10
    assert problem.target @ ray > problem.epsilon
    assert np.count_nonzero(np.abs(ray) > 1e-10) <= 7
