"""Which method solves which shape of problem, and that each reaches the optimum."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from svm_truth import PATHS, assert_optimal, for_every_machine, problem_for

from widemargin import SVC, SVR
from widemargin.solvers import plan


@for_every_machine
@pytest.mark.parametrize(
    ("path", "solver"), [("small", "small"), ("medium", "small"), ("large", "decomposition")]
)
def test_the_sizes_that_other_tests_use_reach_their_solvers(machine, path, solver):
    count, settings = PATHS[path]
    assert machine(**settings).fit(*problem_for(machine, count)).solvers_[0] == solver


def wide_and_sparse():
    X = sparse.random_array((1500, 5000), density=0.004, rng=0, format="csr")
    return X, X @ np.random.default_rng(0).normal(size=5000) > 0


@pytest.mark.parametrize(
    ("solver", "model", "data"),
    [
        ("newton", SVC(kernel="linear"), lambda: problem_for(SVC, 2000)),
        ("coordinate_descent", SVC(kernel="linear"), wide_and_sparse),
        ("pivoting", SVR(C=1e4), lambda: problem_for(SVR, 1500, features=2)),
        ("active_set", SVC(C=np.inf), lambda: problem_for(SVC, 1500, features=3, noise=0.05)),
    ],
)
def test_each_other_method_is_reached(solver, model, data):
    X, y = data()
    assert solver in model.fit(X, y).solvers_
    assert_optimal(model, X, y)


def test_a_fit_that_makes_no_progress_does_not_blame_float64(monkeypatch):
    monkeypatch.setattr(plan, "is_hopeless", lambda pace, pass_work: True)
    monkeypatch.setattr(plan, "FIRST_REVIEW", 0)
    with pytest.warns(ConvergenceWarning, match="stopped falling") as caught:
        model = SVC(C=100, cache_size=1).fit(*problem_for(SVC, 3000))
    assert model.certificate_.status == "stalled" and "float64" not in str(caught[0].message)
