"""One linear problem in hand, and its feasible points as judged from the data."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from threading import Semaphore
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from widemargin.dual.conditions import Assessment, assess_batch
from widemargin.dual.feasibility import restore_sum
from widemargin.dual.problem import Batch, Floats, Indices, Problem, Status
from widemargin.dual.without_equality import assess_weights
from widemargin.solvers import plan
from widemargin.solvers.backend import LinearOperator
from widemargin.solvers.linear.products import stationarity_limit
from widemargin.solvers.settings import Settings

_FACTORISING = WeakKeyDictionary[LinearOperator, Semaphore]()


class Iterate(NamedTuple):
    """The primal comes from w, and the dual from β."""

    beta: Floats
    combined: Floats  # Xᵀβ
    weights: Floats  # w: the same, unless rounding keeps them apart
    gradient: Floats  # target − Xw
    assessment: Assessment

    @property
    def gap(self) -> float:
        """Primal less dual, as a share of the primal."""
        primal, dual = self.assessment.primal, self.assessment.dual
        return 1 - dual / primal if primal > 0 else math.inf


class LinearProblem:
    """A problem with its data and settings, and the steps spent on it so far."""

    def __init__(
        self,
        data: LinearOperator,
        problem: Problem,
        settings: Settings,
        steps: int = 0,
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        self.data, self.problem, self.settings = data, problem, settings
        self.steps, self.on_progress = steps, on_progress
        self.tolerance = settings.tol * min(1.0, problem.scale)

    @cached_property
    def movable(self) -> Indices:
        return np.flatnonzero(self.problem.lower < self.problem.upper)

    @property
    def _some(self) -> Indices:
        return self.movable[:: len(self.movable) // 64 + 1]

    @cached_property
    def row_norm(self) -> float:
        """A typical ‖x‖²."""
        return (
            float(self.data.squared_norms(self.problem.rows[self._some]).sum()) / max(1, len(self._some))
            or 1.0
        )

    @cached_property
    def cost(self) -> float:
        """A typical bound on β, for targets of unit spread."""
        bounds = np.maximum(self.problem.upper[self._some], -self.problem.lower[self._some])
        return float(bounds.mean()) / self.problem.scale

    @property
    def is_dense(self) -> bool:
        """Whether the rows are here, and dense."""
        return self.data.local_rows is not None and not len(self.data.local_rows.starts)

    @property
    def is_wide(self) -> bool:
        """Whether the rows are here, dense and long."""
        return self.data.local_rows is not None and self.data.local_rows.is_wide

    @property
    def starts_by_descent(self) -> bool:
        """Whether coordinate descent gives Newton's method its start, however far it is from the optimum."""
        return self.is_wide and not plan.is_tall(len(self.movable), self.data.width)

    def room_for_factors(self) -> AbstractContextManager[Any]:
        """Of the problems that run side by side, only as many factorise at once as fit in memory."""
        if not self.is_wide:
            return nullcontext()
        at_once = plan.wide_factors_at_once(*self.data.local_rows.shape)
        return _FACTORISING.setdefault(self.data, Semaphore(at_once))

    def stop_reason(self) -> Status | None:
        return self.settings.stop_reason(self.steps)

    def report(self, violation: float) -> None:
        if self.on_progress is not None and 0 < self.tolerance < violation < self.problem.scale:
            scale = self.problem.scale
            self.on_progress(math.log(scale / violation) / math.log(scale / self.tolerance))

    def scores(self, weights: Floats) -> Floats:
        return self.data.scores(np.array([0, len(self.problem.rows)]), self.problem.rows, weights[None])

    def combine(self, rows: Indices, beta: Floats) -> Floats:
        return self.data.combine(np.array([0, len(rows)]), rows, beta)[0]

    def judge(self, beta: Floats) -> Iterate:
        """Restore any Σβ = 0 in place, and compute everything else afresh, with w = Xᵀβ."""
        if self.problem.has_equality:
            restore_sum(beta, self.problem.lower, self.problem.upper, 0.0)
        combined = self.combine(self.problem.rows, beta)
        return self.with_weights(beta, combined, combined)

    def with_weights(self, beta: Floats, combined: Floats, weights: Floats) -> Iterate:
        batch, scores = Batch.of(self.problem), self.scores(weights)
        if not self.problem.has_equality:
            errors = np.subtract(batch.target, scores, out=scores)
            return Iterate(
                beta, combined, weights, errors, assess_weights(self.problem, beta, errors, weights, combined)
            )
        norm_errors = None
        if weights is not combined:
            norm_errors = np.array([[weights @ weights], [combined @ combined]]) - beta @ scores
        gradient = np.subtract(batch.target, scores, out=scores)
        found = assess_batch(batch, beta, gradient, norm_errors=norm_errors)
        return Iterate(beta, combined, weights, gradient, found.of_problem(0))

    def is_solved(self, point: Iterate) -> bool:
        apart, tol = point.weights - point.combined, self.settings.tol
        return (
            point.assessment.is_within(tol)
            and apart @ apart <= stationarity_limit(point.assessment.dual, tol) / 2
        )

    def slacks_swell(self, point: Iterate) -> bool:
        """At a large C, slacks within the tolerance can still keep the primal well above the dual."""
        problem, found = self.problem, point.assessment
        if not problem.has_equality:
            return point.gap > self.settings.tol
        errors = point.gradient - found.bias
        costs = np.where(errors > 0, problem.upper, -problem.lower)
        losses = np.where(costs < np.inf, costs, 0.0) @ np.maximum(np.abs(errors) - problem.epsilon, 0.0)
        return bool(found.squared_norm / 2 + losses > (1 + self.settings.tol) * found.dual)
