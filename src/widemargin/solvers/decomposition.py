"""The outer loop: choose a block, solve it, apply the change."""

import math
import time
from collections.abc import Callable

import numpy as np

from widemargin.solvers.block_solver import BlockSolver
from widemargin.solvers.conditions import CHEAP_RECOMPUTATION, ROUNDOFF, SLIGHT_NOISE, aim, tolerance
from widemargin.solvers.control import RECORDING_PAUSE, Control
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.line_cache import COST_WORTH_CACHING
from widemargin.solvers.problem import Floats, Problem, Solution, Status, Unbounded
from widemargin.solvers.view import View, whole_point
from widemargin.solvers.workspace import LARGEST_BLOCK, Workspace

_BLOCK = 1024
_MOST_FRESH = 512  # violators that join a block
_FEWEST_FRESH = 96
_FEWEST_THINNED = 4000
_SKETCH_VIOLATION = 1.5  # in margins
_FEWEST_NARROWED = 600
_NARROWED_SHARE = 0.6  # a view that would keep more isn't worth making
_NARROWED_REDUCTION = 0.03  # of the violation, after which the other variables get another look
_CRAWLING = 100  # SMO steps for each support vector; tens are usual
_NEAR_NEWTON, _FAR_NEWTON = 0.15, 5.0  # cycles, times the cube of the free variables


class Descent:
    """One problem on its way to the optimum.

    It steers by float32 kernel values, checks the result in float64, and goes on from the corrected
    residuals. It turns to float64 throughout when that stops helping, and to Newton steps when SMO
    crawls and has spent what they would cost.
    """

    def __init__(
        self, problem: Problem, ledger: Ledger, control: Control, on_progress: Callable[[float], None]
    ) -> None:
        self.problem, self.ledger, self.control, self.on_progress = problem, ledger, control, on_progress
        self.two_sums = problem.split < len(problem.rows)
        self.is_hard = bool(np.isinf(problem.upper).any() or np.isinf(problem.lower).any())
        self.span = float(np.abs(problem.target).max()) or ledger.magnitude * float(problem.upper.max())
        self.newton = self.to_the_floor = False
        self.stop: Status | None = None
        self.floor = 0.0  # of the violation, set by float64's rounding
        self.widest_violation = math.inf  # the last that was seen among all the variables
        self.support = 0  # the most support vectors seen in a view
        self.debt = 0.0  # kernel values that the wider views are owed
        self.best, self.best_at, self.next_review = math.inf, 0.0, 3e7
        self.began = self.recorded = time.monotonic()

    def run(
        self,
        start: Floats,
        steps: int = 0,
        exactly: bool = False,
        open_view: Callable[[Problem, Floats, Ledger], View] = Workspace.start,
    ) -> Solution:
        """Solve from a feasible point. With `exactly`, go as far as float64 allows whatever the tolerance."""
        ledger, problem = self.ledger, self.problem
        self.blocks = BlockSolver(ledger, self.control, steps)
        self.newton = self.to_the_floor = exactly
        ledger.precise = exactly or self.is_hard
        self.start, self.debt = start, 0.0
        self.latest: View | None = None  # the view in which variables last moved
        workspace = open_view(problem, start, ledger)
        if not (exactly or self.is_hard or start.any()):
            self.sketch(workspace)
        lowest, failures = math.inf, 0
        while True:
            self.descend(workspace)
            self.newton |= failures >= 4
            self.check(workspace, distrust=failures >= 2)
            found, self.floor = workspace.assess()
            if self.is_hard and not self.floor < 0.01 * self.span:
                raise Unbounded(problem.rows, workspace.beta)
            goal = tolerance(self.control.tol, problem.scale, found.bias, found.second_bias, self.two_sums)
            failures += not found.violation < lowest / 2
            lowest = min(lowest, found.violation)
            at_floor = not ledger.is_rough and found.violation <= 4 * self.floor and self.floor > goal / 2
            if found.violation + self.floor <= goal:
                self.stop = Status.OPTIMAL
            elif self.stop is None and (at_floor or failures > 8):
                self.stop = Status.STALLED
            if self.stop is not None:
                return Solution(workspace.beta, workspace.residual, self.stop, self.blocks.steps)

    def record(self) -> None:
        """Write the current point over `start`, so that another run can go on from it."""
        if self.latest is not None:
            self.start[:], self.recorded = whole_point(self.latest), time.monotonic()

    def sketch(self, workspace: View) -> None:
        """Get the rough shape from a quarter of the rows, so that most others can be set aside at once."""
        pays = self.control.shrinking and not (self.ledger.tiles.is_stored or workspace.is_cached)
        if pays and workspace.size > _FEWEST_THINNED:
            inner = workspace.thin(0.25)
            self.sketch(inner)
            self.descend(inner, _SKETCH_VIOLATION * min(1.0, self.problem.scale))
            workspace.absorb(inner)

    def descend(self, workspace: View, enough: float = 0.0) -> None:
        """Lower the violation among the variables in view to the goal, or to `enough`."""
        newton, wait = self.newton, 2
        while True:
            violation = workspace.choose(*self.block_shape(workspace))
            goal = max(self.goal(workspace), enough)
            if not violation > goal or self.must_stop(workspace, violation, goal) or self.newton != newton:
                return
            wait -= 1
            if wait == 0:
                progressed = self.descend_narrowed(workspace, violation, enough)
                wait = 1 if progressed else 2
                if progressed is not None:
                    continue
            block = workspace.block()
            values = (
                self.blocks.exactly(block, goal) if newton else self.blocks.roughly(block, violation, goal)
            )
            if not workspace.apply(block, values):
                return

    def descend_narrowed(self, workspace: View, violation: float, enough: float) -> bool | None:
        """Shrinking: work on the variables near violation. Return whether any moved; None if untried."""
        if (
            not self.control.shrinking
            or self.newton
            or workspace.size <= _FEWEST_NARROWED
            or workspace.is_cached
        ):
            return None
        # A few outliers can make the violation large, while rows a whole margin away are still safe.
        reach = 0.5 if self.problem.scale < 0 else min(0.5, self.problem.scale / violation)
        inner = workspace.narrow(reach, _NARROWED_SHARE)
        if inner is None:
            return None
        steps, owed = self.blocks.steps, (workspace.size - inner.size) * min(inner.size, self.support) / 2
        self.debt += owed
        self.descend(inner, max(enough, violation * _NARROWED_REDUCTION))
        self.debt -= owed
        workspace.absorb(inner)
        return self.blocks.steps > steps

    def block_shape(self, workspace: View) -> tuple[int, int, bool]:
        """The block's size at most, how many violators may join, and whether all free variables stay."""
        if self.newton:
            most = self.largest_exact_block()
            return most, min(most // 4, max(512, workspace.count_free() // 3)), True
        if self.support < 4 * _MOST_FRESH:
            self.support = max(self.support, workspace.count_support())
        if self.ledger.tiles.is_stored:  # a block's kernel then costs a trip along each member's whole line
            return _BLOCK * 3 // 8, _MOST_FRESH * 3 // 8, False
        # Where kernel values are dear, few are spent on violators that their neighbours' moves would cure.
        dear = self.ledger.tiles.cost >= COST_WORTH_CACHING
        return (
            _BLOCK,
            min(_MOST_FRESH, max(_FEWEST_FRESH + self.ledger.tiles.spare_lines, self.support // 4))
            if dear
            else _MOST_FRESH,
            False,
        )

    def largest_exact_block(self) -> int:
        """Newton steps keep three square matrices, within the cache's size."""
        return max(1024, min(LARGEST_BLOCK, math.isqrt(self.control.cache_bytes // 24)))

    def goal(self, workspace: View) -> float:
        noise = max(self.ledger.noise(self.ledger.drift), self.floor, 4 * ROUNDOFF * self.span)
        tol = 0.0 if self.to_the_floor else self.control.tol
        return float(aim(tol, self.problem.scale, workspace.ends, self.two_sums, noise))

    def check(self, workspace: View, distrust: bool) -> None:
        """Recompute in float64 the residuals that decide the violation, and give up float32 if it is time."""
        ledger, noise = self.ledger, self.ledger.noise(self.ledger.travel)
        error = 4 * ledger.gram.roughness * noise  # generous, and tested by the recomputation
        if self.stop is not None:
            workspace.recompute(error, reach=-0.5, with_support=False)  # the extremes alone
            return
        if ledger.is_rough and (distrust or self.newton or ledger.noise(ledger.drift) > 0.05 * self.span):
            ledger.precise, error = True, math.inf
        if not self.control.certify:
            if not ledger.is_rough or noise > SLIGHT_NOISE * self.goal(workspace):
                workspace.recompute(error, reach=0.5, with_support=False)
            return
        # The objectives also depend on the residuals of support vectors at their bounds.
        cheap = (
            workspace.count_support() ** 2 * ledger.gram.exact.cost < CHEAP_RECOMPUTATION + ledger.work / 20
        )
        workspace.recompute(
            error, reach=0.5, with_support=cheap or workspace.spoils_objectives(noise, self.control.tol)
        )

    def must_stop(self, workspace: View, violation: float, goal: float) -> bool:
        work, self.latest = self.ledger.work, workspace
        if self.control.on_point is not None and time.monotonic() > self.recorded + RECORDING_PAUSE / 2:
            self.record()
        if workspace.size == len(self.problem.rows):
            self.widest_violation = violation
        if violation < self.best / 2:
            self.best, self.best_at = violation, work
        if work > self.next_review:
            self.review(workspace)
        self.on_progress(max(0.0, 1 - math.log(max(1.0, self.best / max(goal, 1e-300))) / 9))
        wind_up = (time.monotonic() - self.began) * min(0.5, self.debt * self.ledger.tiles.cost / work)
        self.stop = self.stop or self.control.stop_reason(self.blocks.steps, wind_up)
        return self.stop is not None

    def review(self, workspace: View) -> None:
        """Turn to Newton steps if they now look cheaper, or give up if the violation no longer falls."""
        work, free = self.ledger.work, workspace.count_free()
        self.next_review, self.support = 1.2 * work, max(self.support, workspace.count_support())
        # The farther the optimum, the more variables must join and leave the free set.
        distance = min(1.0, self.widest_violation / abs(self.problem.scale))
        newton_cost = (_NEAR_NEWTON + _FAR_NEWTON * distance) * free**3
        affordable = free < 0.7 * self.largest_exact_block() and work > 2e8 + newton_cost
        crawls = self.blocks.steps > _CRAWLING * self.support or (self.is_hard and work > 20 * self.best_at)
        self.newton |= (affordable and crawls) or self.blocks.defeats > 30
        if work > 20 * self.best_at + 2e11 + 200 * len(self.problem.rows) ** 2 * self.ledger.tiles.cost:
            self.stop = Status.STALLED
