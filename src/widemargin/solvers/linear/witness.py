"""Recognising, from a phase of Newton's method, that no hard margin exists."""

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.dual.witness import Unbounded, feature_columns, find_witness, normalised
from widemargin.solvers.linear.problem import LinearProblem

_PROMISING = (
    1e-5  # |Xᵀray| on the features' scale, under which the search for an exact witness is worth its cost
)


def refute(linear: LinearProblem, variables: Indices, ray: Floats) -> None:
    """Raise `Unbounded` if `ray`, a change of these variables, is close to a witness."""
    problem = linear.problem
    has_no_bound = np.where(ray > 0, problem.upper[variables], problem.lower[variables]) != 0
    kept = has_no_bound & (np.abs(ray) > 1e-13 * np.abs(ray).max())
    variables, ray = variables[kept], ray[kept]
    if not ray.min(initial=0) < 0 < ray.max(initial=0):
        return
    rows, ray = problem.rows[variables], normalised(ray)
    if not np.linalg.norm(linear.combine(rows, ray)) <= _PROMISING * np.sqrt(linear.row_norm):
        return
    columns, targets = feature_columns(linear.data.take(rows)), problem.target[variables]
    gains = np.sign(ray) * (targets - targets.mean()) - problem.epsilon
    is_promising = np.abs(columns @ ray).max(initial=0) <= _PROMISING and gains @ np.abs(ray) > 0
    if is_promising and (witness := find_witness(columns, ray, gains)) is not None:
        raise Unbounded(rows, witness, is_witness=True)
