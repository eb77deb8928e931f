"""The judge against scikit-learn's solutions and a case solved by hand, and the rules of a race."""

import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, metrics, preprocessing

from benchmarks import contenders, figures, kernel, page, scorer
from benchmarks.bench import OURS, Bench, read_results
from benchmarks.data import Data
from benchmarks.problem import Problem, Solution
from benchmarks.racing import Job, race


def test_two_points_by_hand():
    X, y = np.array([[-1.0], [1.0]]), np.array([0.0, 1.0])
    linear = {"kernel": "poly", "gamma": 1.0, "degree": 1, "coef0": 0.0, "C": 10}
    best = Solution(np.arange(2), np.array([[0.5, -0.5]]), np.zeros(1), np.array([0.0, 1.0]))
    solutions = {"best": best, "half": replace(best, coefficients=best.coefficients / 2)}
    scores = scorer.score(Problem("SVC", linear, Data(X, y, X, y)), solutions)
    assert scores["best"] == {"violation": 0, "objective": 0.5, "support": 2, "score": 1}
    assert (scores["half"]["violation"], scores["half"]["objective"]) == (1, 0.375)


@pytest.mark.parametrize("machine", contenders.LIBSVM_MACHINES)
def test_judge_accepts_a_solution_and_refuses_another_problems(machine):
    X, y = datasets.load_wine(return_X_y=True)
    X, y = preprocessing.scale(X), y.astype(float)
    parameters = {"kernel": "rbf", "gamma": 0.1} | ({} if machine in ("SVC", "SVR") else {"nu": 0.3})
    problem = Problem(machine, parameters, Data(X[::2].copy(), y[::2].copy(), X[1::2], y[1::2]))
    models = {
        "right": contenders.fit("sklearn.svm", problem, tol=1e-7),
        "wrong": contenders.fit("sklearn.svm", problem, gamma=0.15),
    }
    scores = scorer.score(problem, {name: contenders.solution_of(problem, m) for name, m in models.items()})
    assert scores["right"]["violation"] < 1e-5
    assert scores["wrong"]["violation"] > 1e-2
    assert scores["right"]["objective"] > scores["wrong"]["objective"]
    if machine != "OneClassSVM":
        assert scores["right"]["score"] == pytest.approx(models["right"].score(X[1::2], y[1::2]))


@pytest.mark.parametrize("width", [5, 2000])
def test_sparse_kernel_values(width):
    X = sparse.random(20, width, density=0.3, format="csr", random_state=0)
    values = kernel.against(X[:7], {"kernel": "rbf", "gamma": 0.01})(X)
    np.testing.assert_allclose(values, metrics.pairwise.rbf_kernel(X, X[:7], gamma=0.01))


def test_a_slow_peer_is_stopped_and_an_absent_one_is_missing(tmp_path):
    jobs = {
        OURS: lambda: Job(lambda: 20, collect=lambda result: result + 1),
        "quick": lambda: Job(lambda: None),
        "slow": lambda: Job(lambda: time.sleep(600)),
        "absent": lambda: __import__("no_such_peer"),
    }
    runs, collected = race(Bench("table", tmp_path, tmp_path / "results.json"), jobs)
    assert collected == {OURS: 21, "quick": None}
    assert [figures.time_of(runs[name]) for name in ("slow", "absent")] == ["> 0.500", "missing"]


def test_our_rerun_keeps_the_peers_and_reaches_the_page(tmp_path):
    pytest.importorskip("matplotlib")
    bench = Bench("table", tmp_path, tmp_path / "results.json")
    for name, peer in (("a9a, C = 1", {"seconds": 8}), ("w8a, C = 10", {"stopped_at": 32})):
        bench.record(name, {"shape": [9, 2], "runs": {OURS: {"seconds": 4}, "LIBSVM": peer}})
        replace(bench, ours_only=True).record(name, {"shape": [9, 2], "runs": {OURS: {"seconds": 2}}})
    (tmp_path / "benchmarks.md").write_text(f"before\n{page.BEGIN}stale{page.END}\nafter")
    page.write(read_results(bench.results_path), tmp_path)
    text = (tmp_path / "benchmarks.md").read_text(encoding="utf-8")
    assert "**> 8.0x**. The weakest is a9a, C = 1, at 4.0x" in text
    assert text.startswith("before") and text.endswith("after") and "stale" not in text
    assert (tmp_path / page.CHART).exists()
