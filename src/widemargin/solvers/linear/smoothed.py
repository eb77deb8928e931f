"""The augmented Lagrangian: a smoothed primal whose minimum is one proximal step on the dual.

With errors e = target − Xw − b, a proximal centre β₀ and a penalty σ, each row has the multiplier

    β = clip(β₀ + σ(e − ε), 0, upper) + clip(β₀ + σ(e + ε), lower, 0)

and the gradient in (w, b) is (w − Xᵀβ, −Σβ). The two clipped terms, `rise` and `fall`, and the gradient
are only ever changed by increments. So rounding disturbs the targets a little instead of being magnified
by σ, and rows that have been set aside need no attention.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.runtime.compiling import compiled, inlined, internal
from widemargin.solvers.backend import Move
from widemargin.solvers.linear.rows import CentredRows, add

FLAT = 0.05  # a line search ends once the slope has fallen to this share
MEMORY = 0.2  # the share of a row's drift that the next phase remembers
unsigned: Any = np.uint64  # an index that needs no test for being negative


class Active(NamedTuple):
    """The variables that are being worked on."""

    variables: Indices  # their places in the problem, ascending
    rows: Indices
    free: Indices  # starts with the places in the problem of those that aren't clipped
    lower: Floats
    upper: Floats
    proximal: Floats  # β₀
    rise: Floats
    fall: Floats
    beta: Floats
    change: Floats  # of the score, along the current direction
    drift: Floats  # how far the score has travelled of late

    @classmethod
    def empty(cls, count: int) -> "Active":
        block = np.empty((len(cls._fields), count))
        return cls(*block[:3].view(np.int64), *block[3:])

    def first(self, count: int) -> "Active":
        return Active._make([column[:count] for column in self])


@inlined
def multiplier(rise: float, fall: float, lower: float, upper: float) -> float:
    up, down = rise if rise > 0 else 0.0, fall if fall < 0 else 0.0
    return (up if up < upper else upper) + (down if down > lower else lower)


@inlined
def is_free(beta: float, lower: float, upper: float) -> bool:
    return (beta != 0) & (beta > lower) & (beta < upper)


@compiled
def load(problem: Problem, active: Active, beta: Floats, penalty: float, repeats: float) -> None:
    """Fill in the variables, whose scores are in `change`, with `beta` as β₀. Each stands for `repeats`."""
    for i in range(len(active.variables)):
        variable = unsigned(active.variables[i])
        error = problem.target[variable] - active.change[i]
        active.lower[i] = repeats * problem.lower[variable]
        active.upper[i] = repeats * problem.upper[variable]
        active.proximal[i] = active.beta[i] = beta[variable]
        active.rise[i] = beta[variable] + penalty * (error - problem.epsilon)
        active.fall[i] = beta[variable] + penalty * (error + problem.epsilon)
        active.change[i] = active.drift[i] = 0.0


@compiled(reorder=True)
def move(
    data: CentredRows,
    active: Active,
    direction: Floats,
    length: float,
    penalty: float,
    weights: Floats,
    gradient: Floats,
) -> Move:
    """Go `length` along the direction, and bring the multipliers and the gradient up to date."""
    variables, rows, listed, lower, upper, proximal, rise, fall, beta, change, drift = active
    for j in range(len(weights)):
        weights[j] += length * direction[j]
    for j in range(len(weights) - 1):
        gradient[j] += length * direction[j]
    # Short loops without branches vectorise. Only the last has any, and it visits few variables.
    for i in range(len(rows)):
        drift[i] += abs(length * change[i])
        rise[i] -= length * penalty * change[i]
        fall[i] -= length * penalty * change[i]
    for i in range(len(rows)):
        new = multiplier(rise[i], fall[i], lower[i], upper[i])
        listed[i] = (new != beta[i]) | (new != proximal[i]) | is_free(new, lower[i], upper[i])
    count = 0
    for i in range(len(rows)):
        wanted = listed[i]
        listed[unsigned(count)] = i
        count += wanted

    free = flips = 0
    distance = largest = total = 0.0
    for k in range(count):
        i = unsigned(listed[k])
        old, new = beta[i], multiplier(rise[i], fall[i], lower[i], upper[i])
        distance += (new - proximal[i]) ** 2
        largest = max(largest, abs(new - proximal[i]))
        now_free = is_free(new, lower[i], upper[i])
        listed[unsigned(free)] = variables[i]
        free += now_free
        if new != old:
            flips += not (now_free & is_free(old, lower[i], upper[i]) & ((old > 0) == (new > 0)))
            add(data, rows[i], old - new, gradient, rows[i])
            total += old - new
            beta[i] = new
    gradient[-1] += total
    return Move(free, flips, distance, largest)


@compiled(reorder=True)
def slope_along(active: Active, shift: float) -> tuple[float, float]:
    """The rows' shares of the slope, and of the curvature over σ, after a step of length shift / σ."""
    _, _, _, lower, upper, _, rise, fall, beta, change, _ = active
    slope = curvature = 0.0
    for i in range(len(beta)):
        new = multiplier(rise[i] - shift * change[i], fall[i] - shift * change[i], lower[i], upper[i])
        slope += change[i] * (beta[i] - new)
        curvature += change[i] * change[i] * is_free(new, lower[i], upper[i])
    return slope, curvature


@compiled(reorder=True)
def _products(direction: Floats, weights: Floats, gradient: Floats) -> tuple[float, float, float]:
    """The slope, and the squared norms of the direction and of w without their biases."""
    slope, norm, size = gradient[-1] * direction[-1], 0.0, 0.0
    for j in range(len(direction) - 1):
        slope += gradient[j] * direction[j]
        norm += direction[j] * direction[j]
        size += weights[j] * weights[j]
    return slope, norm, size


def line_search_by(shares: Callable[[Any, float], tuple[float, float]]) -> Callable[..., tuple[float, float]]:
    """A line search that gets `slope_along` from `shares`, which may be compiled or may ask a cluster."""

    def search(
        rows: Any, direction: Floats, penalty: float, weights: Floats, gradient: Floats
    ) -> tuple[float, float]:
        initial, norm, size = _products(direction, weights, gradient)
        if not initial < 0:
            return 0.0, 0.0

        # The slope is piecewise linear in the length: find its root by Newton's method within a bracket.
        # A rare feature's weight can move very far for little gain, so long steps are tried short first.
        length, short, long = np.sqrt(size / norm) if norm > size > 0 else 1.0, 0.0, np.inf
        for _attempt in range(60):
            slope, curvature = shares(rows, length * penalty)
            slope += initial + length * norm
            better = length - slope / (norm + penalty * curvature)
            if slope < 0:
                short = length
            else:
                long = length
            if abs(slope) <= -FLAT * initial:
                return (better if abs(better - length) < 0.2 * length else length), initial
            if short < better < long:
                length = min(better, 4 * length) if length < 1 else better
            elif short == 0:
                length = long * max(0.01, initial / (initial - slope))
            else:
                length = np.sqrt(short * min(long, 16 * short))
        return (short if long < np.inf else 0.0), initial

    return search


def step_length(
    along: Callable[[float], tuple[float, float]], direction: Floats, weights: Floats, gradient: Floats
) -> float:
    """The same search for ½‖w‖² plus any loss. `along` gives its slope's rise and its curvature."""
    direction, weights, gradient = (np.append(vector, 0.0) for vector in (direction, weights, gradient))
    return line_search_by(lambda _, length: along(length))(None, direction, 1.0, weights, gradient)[0]


_line_search = internal(line_search_by(slope_along), reorder=True)


@compiled
def line_search(
    active: Active, direction: Floats, penalty: float, weights: Floats, gradient: Floats
) -> tuple[float, float]:
    """The length of the step to the minimum along `direction`, and the slope at the start."""
    return _line_search(active, direction, penalty, weights, gradient)


@compiled(reorder=True)
def raise_penalty(
    data: CentredRows, active: Active, growth: float, recentres: bool, gradient_change: Floats
) -> float:
    """Multiply σ by `growth`, and if `recentres` move β₀ to β. Returns a typical drift.

    `gradient_change` gets the change in the gradient that would follow if no free variable met its bound.
    """
    _, rows, _, lower, upper, proximal, rise, fall, beta, _, drift = active
    total = 0.0
    for i in range(len(beta)):
        new = beta[i] if recentres else proximal[i]
        rise[i] = new + growth * (rise[i] - proximal[i])
        fall[i] = new + growth * (fall[i] - proximal[i])
        proximal[i] = new
        total += np.sqrt(np.sqrt(drift[i]))  # a few rows with rare features drift vastly further
    for j in range(len(gradient_change)):
        gradient_change[j] = 0.0
    excesses = 0.0
    for i in range(len(beta)):
        if is_free(beta[i], lower[i], upper[i]):
            excess = beta[i] - (rise[i] if beta[i] > 0 else fall[i])
            add(data, rows[i], excess, gradient_change, rows[i])
            excesses += excess
    gradient_change[-1] = excesses
    return 1.45 * (total / len(beta)) ** 4


@compiled
def shrink(active: Active, reach: float, reach_by_drift: float, beta_out: Floats) -> int:
    """Drop the variables that are clipped by more than the reach, in units of β. Returns how many remain."""
    variables, rows, _, lower, upper, proximal, rise, fall, beta, _, drift = active
    kept = unsigned(0)
    for i in range(len(rows)):
        beta_out[variables[i]] = beta[i]
        room = reach + reach_by_drift * drift[i]
        above = multiplier(rise[i] + room, fall[i] + room, lower[i], upper[i])
        below = multiplier(rise[i] - room, fall[i] - room, lower[i], upper[i])
        keep = (above != beta[i]) | (below != beta[i]) | is_free(beta[i], lower[i], upper[i])
        variables[kept], rows[kept], lower[kept], upper[kept] = variables[i], rows[i], lower[i], upper[i]
        proximal[kept], rise[kept], fall[kept], beta[kept] = proximal[i], rise[i], fall[i], beta[i]
        drift[kept] = MEMORY * drift[i]
        kept += unsigned(keep)
    return int(kept)
