"""Recognising a direction along which the dual falls without end, which proves that no separator exists."""

from contextlib import suppress

import numpy as np

from widemargin.solvers.linear.task import Task
from widemargin.solvers.problem import Floats, Indices, Unbounded

PROMISING = 1e-5  # |Xᵀray|, as a share of each feature's range, at which an exact witness is looked for
ZERO = 1e-11  # and at which it counts as nothing
EXACT_BUDGET = 2e9  # operations


def refute(task: Task, variables: Indices, ray: Floats) -> None:
    """Raise Unbounded if `ray`, given for some variables, is such a direction or close to one."""
    problem = task.problem
    endless = np.where(ray > 0, problem.upper[variables], -problem.lower[variables]) == np.inf
    kept = endless & (np.abs(ray) > 1e-13 * np.abs(ray).max())
    variables, ray = variables[kept], ray[kept]
    signs, rising = np.sign(ray), ray > 0
    if rising.all() or not rising.any():
        return
    sizes = np.abs(ray) / np.where(rising, ray[rising].sum(), -ray[~rising].sum())
    rows = problem.rows[variables]
    if not np.linalg.norm(task.combine(rows, signs * sizes)) <= PROMISING * np.sqrt(task.row_norm):
        return

    # From here each feature is measured in its own units, so that a small one can still separate.
    block = task.data.take(rows)
    block = block[:, np.unique(block.indices)]
    if block.shape[1]:
        ranges = abs(block).max(axis=0).toarray().ravel()
        block = block.multiply(1 / np.where(ranges > 0, ranges, 1.0))
    system = block.multiply(signs[:, None]).T
    targets = problem.target[variables]
    gains = signs * (targets - targets.mean()) - problem.epsilon
    if np.abs(system @ sizes).max(initial=0) > PROMISING or not gains @ sizes > 0:
        return
    candidates = [sizes]
    if min(system.shape) * system.shape[0] * system.shape[1] < EXACT_BUDGET:
        from scipy.optimize import nnls

        equations = np.vstack([system.toarray(), signs, gains / (gains @ sizes)])
        wanted = np.append(np.zeros(len(equations) - 1), 1.0)
        with suppress(RuntimeError):  # this also leaves at most one row for each equation
            candidates.insert(0, nnls(equations, wanted)[0])
    for sizes in candidates:
        error = np.abs(system @ sizes).max(initial=abs(signs @ sizes))
        if error <= ZERO * sizes.sum() and gains @ sizes > 1e3 * ZERO * np.abs(gains) @ sizes:
            whole = np.zeros(len(problem.rows))
            whole[variables] = signs * sizes
            raise Unbounded(problem.rows, whole)
