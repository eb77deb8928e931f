"""The parametric active-set method (Best, 1996; Ferreau, Bock and Diehl, 2008).

Any feasible β is the optimum for some other targets. As those move to the true ones the optimum moves along
straight lines, and the objective falls. At each corner one variable joins or leaves the free set, by a pivot.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.dual.conditions import fall_offset, rise_offset
from widemargin.dual.problem import Floats, Indices, Mask, Problem
from widemargin.runtime.compiling import compiled, internal
from widemargin.solvers.pivoting.tableau import Tableau, read_column, sweep_column

FINISHED, PAUSED, BROKE_DOWN = range(3)


class Path(NamedTuple):
    """A free variable's β moves while its error is still, and a fixed one's error moves while its β is.

    The arrays end with an entry for each sum's bias.
    """

    moving: Floats
    still: Floats
    low: Floats  # the limits of what moves
    high: Floats
    slope: Floats  # its change over the whole way, as the free set is now
    is_free: Mask
    remaining: Floats  # one number: the share of the way


@compiled
def sweep_in(tableau: Tableau, variables: Indices, least_pivot: float, path: Path) -> bool:
    """Free as many variables as can wait, at most. False if the matrix isn't positive definite on them."""
    for waiting in range(len(variables)):
        k = variables[waiting]
        read_column(tableau, waiting, k)
        is_bias = path.high[k] - path.low[k] == np.inf
        if not (tableau.columns[waiting, k] < 0 if is_bias else tableau.columns[waiting, k] > least_pivot):
            return False
        sweep_column(tableau, waiting, k, 1.0, path.slope)
    return True


@internal
def _next_corner(path: Path) -> tuple[Any, float]:
    """The first variable to reach a limit, or −1, and the share of the way until then."""
    first, length = np.int64(-1), path.remaining[0]
    for i in range(np.uint64(len(path.moving))):
        reached = path.moving[i] + length * path.slope[i]
        if (reached > path.high[i]) | (reached < path.low[i]):
            limit = path.high[i] if path.slope[i] > 0 else path.low[i]
            if path.slope[i] != 0 and (limit - path.moving[i]) / path.slope[i] < length:
                first, length = np.int64(i), max(0.0, (limit - path.moving[i]) / path.slope[i])
    return first, length


@compiled
def follow(problem: Problem, tableau: Tableau, most: int, least_pivot: float, path: Path) -> tuple[int, int]:
    """Make up to `most` pivots, which then wait. Returns how many, and the ending."""
    moving, still, low, high, slope, is_free, remaining = path
    lower, upper, epsilon, last = problem.lower, problem.upper, problem.epsilon, -1
    for waiting in range(most):
        k, length = _next_corner(path)
        for i in range(np.uint64(len(moving))):
            moving[i] += length * slope[i]
        remaining[0] -= length
        if k < 0:
            return waiting, FINISHED
        read_column(tableau, waiting, k)
        pivot, rises = tableau.columns[waiting, k], slope[k] > 0
        # In exact arithmetic the pivot has its sign, and a variable doesn't turn back at once.
        if not (pivot < 0 if is_free[k] else pivot > least_pivot) or (k == last and length == 0):
            return waiting, BROKE_DOWN
        moving[k], still[k], is_free[k], last = still[k], high[k] if rises else low[k], not is_free[k], k
        if is_free[k]:
            is_positive = moving[k] > 0 or (moving[k] == 0 and rises)
            low[k] = 0.0 if epsilon > 0 and is_positive else lower[k]
            high[k] = 0.0 if epsilon > 0 and not is_positive else upper[k]
        else:
            low[k], high[k] = (
                -fall_offset(still[k], lower[k], epsilon),
                -rise_offset(still[k], upper[k], epsilon),
            )
        sweep_column(tableau, waiting, k, 1.0 if is_free[k] else -1.0, slope)
    return most, PAUSED
