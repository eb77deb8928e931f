"""The one judge of every solver: from the data and a solution's coefficients, in float64.

Each machine is: minimise ½ βᵀKβ − yᵀβ + ε‖β‖₁ with low ≤ β ≤ high and Σβ fixed. With r = y − Kβ, the KKT
violation is the largest slope among the variables that can rise less the smallest among those that can fall.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any

import joblib
import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks import kernel
from benchmarks.bench import Record
from benchmarks.problem import Problem, Solution

ROWS_AT_ONCE = 128
AT_BOUND = 1e-6  # a float32 solver's C is rounded


def score(problem: Problem, solutions: dict[str, Solution]) -> dict[str, Record]:
    """Each solution's KKT violation, dual objective and test score. One kernel pass serves them all."""
    if not solutions:
        return {}
    betas = [coefficients(problem, solution) for solution in solutions.values()]
    products = [
        np.hsplit(kernel_product(problem, rows, np.hstack(betas)), len(betas))
        for rows in (problem.data.X, problem.data.X_test)
    ]
    return {
        name: _optimality(problem, solution, beta, fitted) | _test_scores(problem, solution, tested)
        for (name, solution), beta, fitted, tested in zip(solutions.items(), betas, *products, strict=True)
    }


def coefficients(problem: Problem, solution: Solution) -> np.ndarray:
    """β, with a row for each training row and a column for each machine."""
    beta = np.zeros((len(problem.data.y), len(solution.intercepts)))
    if solution.classes is None:
        beta[solution.support, 0] = solution.coefficients[0]
        return beta
    members = [problem.data.y[solution.support] == label for label in solution.classes]
    for machine, (first, second) in enumerate(combinations(range(len(members)), 2)):
        for member, row in ((members[first], second - 1), (members[second], first)):
            beta[solution.support[member], machine] = solution.coefficients[row, member]
    return beta


def kernel_product(problem: Problem, rows: Any, beta: np.ndarray) -> np.ndarray:
    if problem.parameters["kernel"] == "precomputed":
        return rows @ beta
    support = np.flatnonzero(beta.any(axis=1))
    matrix, beta = kernel.against(problem.data.X[support], problem.parameters), beta[support]
    starts = range(0, rows.shape[0], ROWS_AT_ONCE)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(joblib.cpu_count()) as pool:
        return np.vstack(list(pool.map(lambda at: matrix(rows[at : at + ROWS_AT_ONCE]) @ beta, starts)))


def _optimality(problem: Problem, solution: Solution, beta: np.ndarray, fitted: np.ndarray) -> Record:
    y, parameters = problem.data.y, problem.parameters
    cost = parameters.get("C", 1.0) * (np.ones(len(y)) if problem.weights is None else problem.weights)
    for label, weight in parameters.get("class_weight", {}).items():
        cost[y == label] *= weight
    if solution.classes is None:
        machines = [(np.arange(len(y)), y)]
    else:
        pairs = [(np.flatnonzero(np.isin(y, pair)), pair[0]) for pair in combinations(solution.classes, 2)]
        machines = [(rows, np.where(y[rows] == first, 1.0, -1.0)) for rows, first in pairs]
    violations, objectives, floor = [], [], 0
    for machine, (rows, targets) in enumerate(machines):
        violation, objective = _judge(
            problem, targets, cost[rows], beta[rows, machine], fitted[rows, machine]
        )
        violations.append(violation)
        objectives.append(objective)
        floor += len(rows) * np.count_nonzero(beta[:, machine])
    record = {"violation": max(violations), "objective": sum(objectives), "support": len(solution.support)}
    if solution.kernel_evaluations is not None:
        record |= {
            "kernel_values": solution.kernel_evaluations,
            "passes": solution.kernel_evaluations / floor,
        }
    return record


def _judge(
    problem: Problem, y: np.ndarray, cost: np.ndarray, beta: np.ndarray, fitted: np.ndarray
) -> tuple[float, float]:
    """One machine's KKT violation and dual objective."""
    machine, size = problem.machine, np.abs(beta).sum()
    if machine == "NuSVC":  # its solution has been divided by the margin ρ, which makes the bound 1/ρ
        cost = cost * size / (problem.parameters["nu"] * cost.sum())
    if machine == "OneClassSVM":
        y = np.zeros_like(y)
    positive = y > 0 if problem.classifies else np.ones(len(y), bool)
    negative = y < 0 if problem.classifies else np.full(len(y), machine != "OneClassSVM")
    epsilon = problem.parameters.get("epsilon", 0.1) if machine == "SVR" else 0.0
    residual, bound = y - fitted, cost * (1 - AT_BOUND)

    def extremes(can_rise: np.ndarray, can_fall: np.ndarray, shift: float) -> np.ndarray:
        rising, falling = residual[can_rise] + shift, residual[can_fall] + shift
        return np.array([rising.max(initial=-np.inf), -falling.min(initial=np.inf)])

    above = extremes(positive & (beta < bound), beta > 0, -epsilon)
    below = extremes(beta < 0, negative & (beta > -bound), epsilon)
    # A ν machine has a second multiplier, so its positive and negative variables are judged apart.
    violation = max(above.sum(), below.sum()) if machine.startswith("Nu") else np.maximum(above, below).sum()
    if machine == "NuSVC":
        return float(violation), float(-beta @ fitted / 2 / cost.max() ** 2)
    return float(violation), float(y @ beta - beta @ fitted / 2 - epsilon * size)


def _test_scores(problem: Problem, solution: Solution, product: np.ndarray) -> Record:
    """Accuracy, or R². A one-class machine gets the area under its ROC curve, for rows whose label is 0.

    Accuracy wouldn't do there: many equal rows can lie on the boundary, where rounding decides their side.
    """
    y, scores = problem.data.y_test, product + solution.intercepts
    if problem.machine == "OneClassSVM":
        return {"score": float(roc_auc_score(y == 0, scores[:, 0]))}
    if solution.classes is None:
        return {"score": float(1 - np.mean((scores[:, 0] - y) ** 2) / y.var())}
    labels, places = np.unique(solution.classes, return_inverse=True)
    votes = np.zeros((len(y), len(labels)))
    for machine, (first, second) in enumerate(combinations(places, 2)):
        votes[np.arange(len(y)), np.where(scores[:, machine] > 0, first, second)] += 1
    record = {"score": float(np.mean(labels[votes.argmax(axis=1)] == y))}
    if solution.probabilities is not None:
        chances = solution.probabilities[np.arange(len(y)), np.searchsorted(labels, y)]
        record["log_loss"] = float(-np.log(np.maximum(chances, 1e-15)).mean())
    return record
