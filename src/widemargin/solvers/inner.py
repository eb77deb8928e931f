"""The two ways to solve a working set. Each returns the members' new values, and the steps that it took."""

import numpy as np

from widemargin.dual.problem import Floats
from widemargin.runtime.vectors import aligned_empty, padded
from widemargin.solvers.active_set import PAUSED, active_set, empty_free_set
from widemargin.solvers.backend import WorkCounter, WorkingSet
from widemargin.solvers.kernel_rows import KernelRows
from widemargin.solvers.plan import INNER_REDUCTION
from widemargin.solvers.settings import Settings
from widemargin.solvers.smo import TABLE_ROWS, smo, smo_work

_PAUSE = 1e8  # cycles between chances for Ctrl-C


def solve_smo(
    working_set: WorkingSet, violation: float, goal: float, max_steps: int, work: WorkCounter
) -> tuple[Floats, int]:
    """Lower its violation several times over."""
    size = len(working_set.members)
    values = np.empty(size)
    table = aligned_empty(TABLE_ROWS * padded(size), working_set.kernel.dtype).reshape(TABLE_ROWS, -1)
    steps = smo(*working_set, violation, max(goal / 2, violation * INNER_REDUCTION), max_steps, values, table)
    work.cycles += smo_work(steps, size)
    return values, steps


def solve_active_set(
    working_set: WorkingSet,
    diagonal: Floats,
    goal: float,
    max_steps: int,
    work: WorkCounter,
    settings: Settings,
) -> tuple[Floats, int]:
    """Go to its optimum. The kernel must be in float64."""
    order = np.argsort(working_set.members)
    members = working_set.members[order]
    kernel = KernelRows(
        np.ascontiguousarray(working_set.kernel[np.ix_(order, order)]), np.arange(len(members))
    )
    problem, beta = working_set.problem.restricted(members), working_set.beta[members]
    state = problem, beta, working_set.gradient[members], kernel, diagonal
    free, ending, steps = empty_free_set(len(members)), PAUSED, 0
    while ending == PAUSED and steps < max_steps and settings.stop_reason() is None:
        more, ending = active_set(*state, goal / 2, max_steps - steps, _PAUSE, free)
        steps += more
        work.cycles += _PAUSE if ending == PAUSED else _PAUSE / 10
    return beta[order.argsort()], steps
