"""The decomposition solver's choice of precision and of inner solver, from how a problem is getting on."""

import math

from widemargin.dual.problem import Problem, Status
from widemargin.solvers import plan
from widemargin.solvers.backend import Subproblem
from widemargin.solvers.settings import Settings

_NOISIEST = 0.05  # of the targets' size: float32 noise that steering by it can't survive
_FEW_PIVOTS = 10


class Strategy:
    """It starts with SMO in float32, and only ever turns to the slower and surer."""

    def __init__(self, problem: Problem, settings: Settings, is_exact: bool, distrusts_float32: bool) -> None:
        self.problem, self.settings = problem, settings
        self.ignores_tolerance = self.uses_active_set = self._wants_active_set = is_exact
        self.uses_float64 = is_exact or distrusts_float32 or problem.is_hard
        self.wants_pivoting, self.can_pivot = False, not (problem.is_hard or is_exact)
        self._largest_cost = 0.0
        self._halving = 0.0  # the work that the last one took
        self._pivoted_at = 0.0  # the work by the end of the last pivoting
        self.smo_failures = 0  # working sets on which SMO ran out of steps
        self.best, self._best_at = math.inf, 0.0  # the violation at its last halving, and the work by then
        self._whole_violation = math.inf  # the last that was seen among all the variables
        self._support = 0  # the most support vectors seen
        self._next_review, self._is_hopeless = plan.FIRST_REVIEW, False
        self._lowest, self._failures = math.inf, 0  # of the violations that the solver came to rest at

    def note_cost(self, largest: float) -> None:
        """How far any variable can move a score, over the size of the targets."""
        self._largest_cost = largest
        self.can_pivot &= largest < plan.LARGEST_PIVOTED_COST

    def working_set_size(self, subproblem: Subproblem) -> tuple[int, int, bool]:
        """The arguments of `select_working_set`."""
        if self.uses_active_set:
            return *plan.active_working_set(subproblem.count_free(), self.settings), True
        if self._support < 2 * plan.WORKING_SET:  # beyond that it changes nothing
            self._support = max(self._support, subproblem.count_support())
        return *plan.smo_working_set(subproblem.tiles, self._support), False

    def review(self, subproblem: Subproblem, violation: float, work: float, steps: int) -> Status | None:
        """Once a round. Returns a status if the solver should give up."""
        variables = len(self.problem.rows)
        if subproblem.size == variables:
            self._whole_violation = violation
        if violation < self.best / 2:
            self.best, self._best_at, self._halving = violation, work, work - self._best_at
        if work > self._next_review:
            self._next_review, self._support = (
                work + (plan.REVIEW_GROWTH - 1) * (work - self._pivoted_at),
                max(self._support, subproblem.count_support()),
            )
            counts = steps, self.smo_failures, self._support, subproblem.count_free()
            pace = plan.Pace(
                work,
                self._best_at,
                *counts,
                self._whole_violation / abs(self.problem.scale),
                max(self._halving, work - self._best_at),
                work - self._pivoted_at,
            )
            if self.can_pivot and not self.uses_active_set:
                self.wants_pivoting = plan.prefers_pivoting(
                    pace, variables, self._largest_cost, self.settings
                )
            else:
                self._wants_active_set |= plan.prefers_active_set(pace, self.problem.is_hard, self.settings)
            self._is_hopeless |= plan.is_hopeless(pace, variables**2 * subproblem.tiles.cost)
        return Status.NO_PROGRESS if self._is_hopeless else None

    @property
    def is_changing(self) -> bool:
        """Whether the solver should leave its subproblems and call `escalate`."""
        return self.wants_pivoting or (self._wants_active_set and not self.uses_active_set)

    def escalate(self, relative_noise: float) -> None:
        """Turn to float64, or to the active-set method, if either is due."""
        self.uses_active_set = self._wants_active_set | (self._failures >= plan.FAILURES_FOR_ACTIVE_SET)
        is_defeated = self._failures >= plan.FAILURES_FOR_FLOAT64 or relative_noise > _NOISIEST
        self.uses_float64 |= self.uses_active_set or is_defeated

    def after_pivoting(self, went_well: bool, pivots: int, work: float) -> None:
        self.wants_pivoting, self.can_pivot, self._pivoted_at = False, went_well, work
        self._next_review = work + plan.FIRST_REVIEW / 4
        if pivots > _FEW_PIVOTS:  # the objective fell, whatever became of the violation
            self._lowest = math.inf

    def after_failure(self, violation: float) -> Status | None:
        """The solver came to rest, but not within the tolerance. Returns a status if it should give up."""
        self._failures += not violation < self._lowest / 2
        self._lowest = min(self._lowest, violation)
        return Status.STALLED if self._failures > plan.MOST_FAILED_REFRESHES else None
