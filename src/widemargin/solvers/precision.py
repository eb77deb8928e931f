"""How far a gradient that was updated step by step can be trusted, and so when to stop.

The compiled loop for small problems and the decomposition solver both follow these rules.
"""

import math
from typing import Any

from numba.extending import register_jitable

from widemargin.dual.conditions import ROUNDOFF, middle, tolerance
from widemargin.dual.problem import Floats

_ROUNDOFF_32 = 2.0**-24
_SAFETY = 8.0  # the worst of many entries against the usual one, on top of the kernel's roughness
_VIOLATION = 6.0  # times the usual error: how far the violation, a difference of two extremes, is off
_UNDER = 0.98  # of the tolerance, so that the certify step, which rounds otherwise, agrees
_AFFORDABLE = 0.3  # of the tolerance: room that is sooner left for noise than the gradient is recomputed


@register_jitable
def noise(itemsize: int, magnitude: float, squared_distance: float) -> float:
    """The usual error of a gradient's entry after β has moved this far. Roundings add like a random walk.

    `itemsize` is that of the kernel values, and `magnitude` their size.
    """
    return 2 * (_ROUNDOFF_32 if itemsize == 4 else ROUNDOFF) * magnitude * math.sqrt(squared_distance)


@register_jitable
def error_bound(usual_error: float, roughness: Any, floor: float) -> Any:
    """What no entry should be off by. Whatever relies on this also tests it."""
    at_least_3 = (roughness + 3 + abs(roughness - 3)) / 2  # for a number in compiled code, or for an array
    return _SAFETY * (at_least_3 / 2 * usual_error + floor)


@register_jitable
def limit_for(tol: float, scale: float, ends: Floats, two_sums: bool) -> float:
    """The violation that counts as optimal. `ends` holds each sum's `extremes`."""
    biases = middle(float(ends[0, 0]), float(ends[0, 1])), middle(float(ends[1, 0]), float(ends[1, 1]))
    return tol * tolerance(scale, biases[0], biases[1], two_sums)


@register_jitable
def goal_for(limit: float, usual_error: float) -> float:
    """The violation to steer for: under the limit by the noise, but never into the noise."""
    room = _VIOLATION * usual_error if _VIOLATION * usual_error <= _AFFORDABLE * limit else 2 * usual_error
    return max(max(_UNDER * limit - room, limit / 2), usual_error)


@register_jitable
def is_beyond_doubt(violation: float, limit: float, usual_error: float, floor: float) -> bool:
    """Whether the violation is within the limit by so much that the float64 gradient isn't needed."""
    return violation + _VIOLATION * usual_error + floor <= limit
