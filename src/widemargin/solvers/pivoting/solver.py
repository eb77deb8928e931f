"""Solve a working set of thousands of variables exactly, by following the `Path` from where it stands."""

import numpy as np

from widemargin.dual.feasibility import restore_sum
from widemargin.dual.problem import Floats, Problem
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.threads import single_threaded_blas
from widemargin.solvers.backend import Resources
from widemargin.solvers.pivoting.errors import Errors, at_lower_cost, sums_of
from widemargin.solvers.pivoting.path import BROKE_DOWN, PAUSED, Path, follow, sweep_in
from widemargin.solvers.pivoting.tableau import Tableau
from widemargin.solvers.settings import Settings

# A proximal term, ridge × ‖change of β‖² / 2, keeps pivots from 0. It leaves the gradient off by the ridge
# times each change, which should be well within the goal. The limits are relative to the kernel's values.
_RIDGE_SHARE, _LEAST_RIDGE, _MOST_RIDGE = 0.1, 1e-10, 1e-6
_FEWEST_FOR_THREADS = 700  # variables
_DEPTH = 3.0  # in worst violations. Less makes for more corners, as variables join that leave again


def solve_by_pivots(
    problem: Problem,
    beta: Floats,
    gradient: Floats,
    exact: Tiles,
    goal: float,
    max_steps: int,
    resources: Resources,
    settings: Settings,
) -> tuple[Floats, int, bool]:
    """The new β, the pivots, and whether it went well. The bounds must be finite."""
    errors, count, sums = Errors.of(problem, beta, gradient), len(beta), sums_of(problem)
    is_free = errors.low == errors.high
    if not all(is_free[own].any() for own in sums):
        return beta, 0, False
    threads = resources.threads if count > _FEWEST_FOR_THREADS else 1
    tableau, ridge = _tableau(problem, exact, goal, threads)
    resources.work.add_values(count * count // 2, exact)
    path, depth, steps, ending = _start(problem, beta, gradient, errors), len(tableau.columns), 0, PAUSED
    with single_threaded_blas():
        free = np.concatenate([np.flatnonzero(is_free), count + np.arange(len(sums))])
        for variables in np.split(free, range(depth, len(free), depth)):
            if settings.stop_reason() is not None or not sweep_in(tableau, variables, ridge / 2, path):
                return beta, 0, False
            tableau.apply_waiting(len(variables), threads)
        # The path has about as many corners as variables. Far more are a cycle among degenerate ones.
        while ending == PAUSED and steps < min(max_steps, 20 * count) and settings.stop_reason() is None:
            waiting, ending = follow(problem, tableau, min(depth, max_steps - steps), ridge / 2, path)
            steps += waiting
            if ending == PAUSED:
                tableau.apply_waiting(waiting, threads)
    values = np.where(path.is_free, path.moving.clip(path.low, path.high), path.still)[:count]
    for own in sums:
        restore_sum(values[own], problem.lower[own], problem.upper[own], float(beta[own].sum()))
    return values, steps, ending != BROKE_DOWN


def _tableau(problem: Problem, exact: Tiles, goal: float, threads: int) -> tuple[Tableau, float]:
    """The kernel with its ridge, bordered by a row for each sum."""
    count, sums = len(problem.rows), sums_of(problem)
    tableau = Tableau.of_kernel(exact, np.concatenate([problem.rows, problem.rows[: len(sums)]]), threads)
    diagonal = tableau.starts[:count] + np.arange(count)
    size, cost = np.abs(tableau.values[diagonal]).max(), (problem.upper - problem.lower).max()
    ridge = float(np.clip(_RIDGE_SHARE * goal / cost, _LEAST_RIDGE * size, _MOST_RIDGE * size))
    tableau.values[diagonal] += ridge
    for number, own in enumerate(sums):
        border = tableau.values[tableau.starts[count + number] : tableau.starts[count + number + 1]]
        border[:] = 0
        border[own] = 1
    return tableau, ridge


def _start(problem: Problem, beta: Floats, gradient: Floats, errors: Errors) -> Path:
    """Errors at which β would be optimal. Fixed variables get them well within their limits, so that they
    join only when the free ones have nearly settled, and at no two times alike."""
    is_free = errors.low == errors.high
    earlier, ratio = at_lower_cost(problem, beta, gradient)
    earlier_errors = Errors.of(problem, beta, earlier)
    depth = (_DEPTH * -earlier_errors.slack.min() + (ratio > 1) * ratio * earlier_errors.slack.clip(0)) * (
        1 + np.arange(len(beta)) * 0.6180339887498949 % 1 / 2
    )
    depth = np.minimum(depth, (errors.high - errors.low) / 2)
    start = earlier_errors.values.clip(errors.low + depth, errors.high - depth)
    has_corner = problem.epsilon > 0
    low = np.where(is_free, np.where(has_corner & (beta > 0), 0.0, problem.lower), errors.low)
    high = np.where(is_free, np.where(has_corner & (beta < 0), 0.0, problem.upper), errors.high)
    parts = (
        np.where(is_free, beta, start),
        np.where(is_free, start, beta),
        low,
        high,
        errors.values - start,
        is_free,
    )
    biases = 0.0, 0.0, -np.inf, np.inf, 0.0, True
    sums = len(sums_of(problem))
    arrays = [np.append(part, [end] * sums) for part, end in zip(parts, biases, strict=True)]
    return Path._make([*arrays, np.ones(1)])
