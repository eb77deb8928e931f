"""One problem in hand: passes over its rows, and feasible points judged from the data."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from widemargin.runtime.compiling import compiled
from widemargin.runtime.threads import parallel_map
from widemargin.solvers.conditions import ROUNDOFF, Assessment, assess
from widemargin.solvers.control import Control
from widemargin.solvers.linear.rows import Rows, combination, products, squared_norms
from widemargin.solvers.problem import Floats, Indices, Problem, Status

PART_COST = 2e6  # nanoseconds of work that are worth handing to another thread


class Point(NamedTuple):
    beta: Floats
    weights: Floats
    residual: Floats
    assessment: Assessment

    @property
    def gap(self) -> float:
        """Primal less dual, as a share of the primal."""
        primal, dual = self.assessment.primal, self.assessment.dual
        return 1 - dual / primal if primal > 0 else math.inf


class Task:
    """A problem with its data and settings, and the steps spent on it so far."""

    def __init__(
        self, data: Rows, problem: Problem, control: Control, steps: int, on_progress: Callable[[float], None]
    ) -> None:
        self.data, self.problem, self.control = data, problem, control
        self.steps, self.on_progress = steps, on_progress
        self.tolerance = control.tol * min(1.0, problem.scale)
        self.movable = np.flatnonzero(problem.lower < problem.upper)
        self.some = self.movable[:: len(self.movable) // 64 + 1]
        self.part_size = int(max(PART_COST, 200 * data.width) / data.row_cost) + 1

    @cached_property
    def row_norm(self) -> float:
        """A typical ‖x‖²."""
        return float(self.norms(self.some).sum()) / max(1, len(self.some)) or 1.0

    @cached_property
    def cost(self) -> float:
        """A typical bound on β, for targets of unit spread."""
        bounds = np.maximum(self.problem.upper[self.some], -self.problem.lower[self.some])
        return float(bounds.mean()) / self.problem.scale

    def stop_reason(self) -> Status | None:
        return self.control.stop_reason(self.steps)

    def report(self, violation: float) -> None:
        if self.control.on_progress is not None and 0 < self.tolerance < violation < self.problem.scale:
            scale = self.problem.scale
            self.on_progress(math.log(scale / violation) / math.log(scale / self.tolerance))

    def norms(self, variables: Indices) -> Floats:
        rows, out = self.problem.rows[variables], np.empty(len(variables))
        self._in_parts(len(rows), lambda part: squared_norms(self.data, rows[part], out[part]))
        return out

    def score(self, rows: Indices, weights: Floats, bias: float, out: Floats) -> None:
        self._in_parts(len(rows), lambda part: products(self.data, rows[part], weights, bias, out[part]))

    def combine(self, rows: Indices, beta: Floats) -> Floats:
        """Xᵀβ. The parts don't depend on the threads, so neither does the rounding."""
        first, *others = self._in_parts(
            len(beta), lambda part: combination(self.data, rows[part], beta[part])
        )
        return sum(others, first)

    def judge(self, beta: Floats) -> Point:
        """Restore Σβ = 0 in place, and compute everything else afresh."""
        _balance(beta, self.problem.lower, self.problem.upper, exact_sum(beta))
        return self.view(beta, self.combine(self.problem.rows, beta))

    def view(self, beta: Floats, weights: Floats) -> Point:
        """β as it looks from these weights."""
        residual = np.empty(len(beta))
        self.score(self.problem.rows, weights, 0.0, residual)
        np.subtract(self.problem.target, residual, out=residual)
        return Point(beta, weights, residual, assess(self.problem, beta, residual))

    def is_solved(self, point: Point) -> bool:
        """Where rounding could matter, the tolerance must also cover a second sum, in the opposite order."""
        room = self.tolerance - point.assessment.violation
        if not room >= 0:
            return False
        if 1e3 * ROUNDOFF * self.row_norm * np.abs(point.beta).sum() <= room:
            return True
        again = self.combine(self.problem.rows[::-1].copy(), point.beta[::-1].copy())
        noise = np.empty(len(self.movable))
        self.score(self.problem.rows[self.movable], again - point.weights, 0.0, noise)
        return bool(np.ptp(noise) <= room)

    def _in_parts(self, count: int, function: Callable[[slice], Any]) -> list[Any]:
        if count <= self.part_size:
            return [function(slice(None))]
        parts = [slice(first, first + self.part_size) for first in range(0, count, self.part_size)]
        return parallel_map(function, parts, self.control.threads)


@compiled
def exact_sum(values: Floats) -> float:
    """A sum with its rounding errors added back. What is left of Σβ moves w by that many rows."""
    total = error = 0.0
    for i in range(len(values)):
        after = total + values[i]
        taken = after - total
        error += (total - (after - taken)) + (values[i] - taken)
        total = after
    return total + error


@compiled(reorder=True)
def _balance(beta: Floats, lower: Floats, upper: Floats, excess: float) -> None:
    """Remove `excess` from Σβ: through the free variables if they have room, or by scaling one sign down."""
    room = heavier = lighter = 0.0
    for i in range(len(beta)):
        room += min(abs(beta[i]), upper[i] - beta[i] if beta[i] > 0 else beta[i] - lower[i])
        heavier += abs(beta[i]) * ((beta[i] > 0) == (excess > 0))
        lighter += abs(beta[i]) * ((beta[i] > 0) != (excess > 0))
    for i in range(len(beta)):
        if room > 2 * abs(excess):
            own = min(abs(beta[i]), upper[i] - beta[i] if beta[i] > 0 else beta[i] - lower[i])
            beta[i] -= own * (excess / room)
        elif (beta[i] > 0) == (excess > 0) and abs(excess) > 1e-14 * heavier:
            beta[i] *= min(1.0, lighter / heavier)
