"""The method for a large C, and the way there through smaller ones."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from svm_truth import assert_optimal, kernel_matrix, problem_for

from widemargin import SVC, SVR, NuSVR
from widemargin.dual.problem import Problem
from widemargin.kernels.tiles import CompiledTiles
from widemargin.solvers.backend import Resources, WorkCounter
from widemargin.solvers.pivoting.solver import solve_by_pivots
from widemargin.solvers.settings import Settings

COUNT = 230


def random_problem(kind, seed):
    """With a kernel that is singular, and a feasible β that has free and bounded variables."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(COUNT, 2))
    X[-10:] = X[:10]
    target, cost = X[:, 0] + random.normal(size=COUNT), random.uniform(50, 100, COUNT)
    lower, upper = -cost, cost
    if kind in ("classes", "two sums"):
        target = np.sign(target)
        lower, upper = np.minimum(target * cost, 0), np.maximum(target * cost, 0)
    split, epsilon = COUNT // 2 if kind == "two sums" else COUNT, 0.2 * (kind == "tube")
    beta = random.uniform(-60, 60, COUNT) * random.choice([0, 1, 100], COUNT)
    problem = Problem(np.arange(COUNT), target, lower, upper, epsilon, split, 1.0)
    return problem, kernel_matrix("rbf", X, X, 0.5), beta.clip(lower, upper)


def pivoted(problem, K, beta, max_steps=10**6):
    resources = Resources(1, 0, WorkCounter())
    point = beta, problem.target - K @ beta
    return solve_by_pivots(problem, *point, CompiledTiles.stored(K), 1e-6, max_steps, resources, Settings())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["classes", "two sums", "tube", "no tube"])
def test_the_path_ends_at_the_optimum_and_descends_all_the_way(kind, seed):
    problem, K, start = random_problem(kind, seed)
    objectives = []
    for most in 0, 3, 40, 100, 10**6:
        beta, steps, went_well = pivoted(problem, K, start, most)
        assert went_well and steps <= most
        assert (problem.lower <= beta).all() and (beta <= problem.upper).all()
        objectives.append(beta @ K @ beta / 2 - problem.target @ beta + problem.epsilon * np.abs(beta).sum())
    assert (np.diff(objectives) < 1e-3).all()
    errors, epsilon = problem.target - K @ beta, problem.epsilon
    for own in filter(len, np.split(np.arange(COUNT), [problem.split])):
        assert beta[own].sum() == pytest.approx(start[own].sum(), abs=1e-8)
        rising = (errors + np.where(beta < 0, epsilon, -epsilon))[own][beta[own] < problem.upper[own]]
        falling = (errors + np.where(beta > 0, -epsilon, epsilon))[own][beta[own] > problem.lower[own]]
        assert rising.max() - falling.min() < 1e-4  # from about 100; a singular kernel limits one pass


def test_an_indefinite_kernel_is_left_to_other_methods():
    problem, K, start = random_problem("classes", 0)
    beta, _, went_well = pivoted(problem, K - 0.1 * np.eye(COUNT), start)
    assert not went_well and (beta == start).all()


@pytest.mark.parametrize("model", [SVC(C=1e5), SVR(C=3e4), NuSVR(C=1e4), SVC(C=1e4, kernel="poly")])
def test_a_large_cost_is_solved_by_pivoting(model):
    X, y = problem_for(type(model), 2000, features=3)
    weights = np.random.default_rng(0).integers(0, 30, len(y)) / 10
    assert "pivoting" in model.fit(X, y, weights).solvers_
    assert_optimal(model, X, y, weights)


def test_a_limit_on_the_way_to_a_large_cost_leaves_a_feasible_model():
    X, y = problem_for(SVC, 2000, features=3)
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=1e5, max_iter=3000).fit(X, y)
    assert model.certificate_.status == "max_iter" and model.n_iter_[0] == 3000
    assert model.certificate_.dual > 0 and abs(model.dual_coef_.sum()) < 1e-6
