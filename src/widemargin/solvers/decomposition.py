"""The outer loop: choose a block, solve it, apply the change."""

import math
import time
from collections.abc import Callable

import numpy as np

from widemargin.solvers.active_set import active_set, empty_free_set
from widemargin.solvers.conditions import ROUNDOFF, middle, tolerance
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Floats, Problem, Solution, Status, Unbounded
from widemargin.solvers.smo import smo, smo_table
from widemargin.solvers.tune import T
from widemargin.solvers.workspace import LARGEST_BLOCK, Block, Ledger, Workspace, restricted

_ROUNDOFF_32 = 2.0**-24
_STEPS_PER_MEMBER = 50  # a block that needs more has beaten SMO
_PAUSE = 1e8  # cycles between chances for Ctrl-C


class Descent:
    """One problem on its way to the optimum.

    It steers by float32 kernel values, checks the result in float64, and goes on from the corrected
    residuals. It turns to float64 throughout when that stops helping, and to Newton steps when SMO has
    spent what they would cost.
    """

    def __init__(
        self, problem: Problem, ledger: Ledger, control: Control, on_progress: Callable[[float], None]
    ) -> None:
        self.problem, self.ledger, self.control, self.on_progress = problem, ledger, control, on_progress
        self.steps = self.struggles = 0
        self.entries = 0
        self.newton = self.to_the_floor = False
        self.stop: Status | None = None
        self.drift = 0.0  # Σ‖change‖² since the last check: rounding errors grow with its root
        self.travel = 0.0  # the same since the start
        self.floor = 0.0
        self.debt = 0.0  # kernel values that the wider views are owed
        self.best, self.best_at, self.next_review = math.inf, 0.0, 3e7
        self.began = time.monotonic()
        diagonal = np.abs(ledger.gram.diagonal[problem.rows])
        self.magnitude = math.sqrt(diagonal.max()) * math.sqrt(diagonal.mean())
        self.span = float(np.abs(problem.target).max()) or 1.0
        self.hard = bool(np.isinf(problem.upper).any())
        self.table = smo_table(0, np.float32)

    def run(self, start: Floats, steps: int = 0, exactly: bool = False) -> Solution:
        """Solve from a feasible point. With `exactly`, go as far as float64 allows whatever the tolerance."""
        ledger, problem = self.ledger, self.problem
        self.steps, self.newton, self.to_the_floor = steps, exactly, exactly
        ledger.precise = exactly or self.hard or ledger.gram.fast is ledger.gram.exact
        workspace = Workspace.start(problem, start, ledger)
        self.drift = self.travel = float(start @ start) if not ledger.precise else 0.0
        last, failures = math.inf, 0
        while True:
            self.descend(workspace, 0.0, 0)
            rough = not ledger.precise and self.noise(self.drift) > 0.05 * self.span
            ledger.precise |= rough or self.newton or failures >= 2
            self.check(workspace, everything=ledger.precise and self.checked_roughly)
            found, self.floor = workspace.assess()
            goal = tolerance(self.control.tol, problem.scale, found.bias, found.second_bias, self.two_sums)
            if self.hard and not self.floor < 0.01 * self.span:
                raise Unbounded(problem.rows, workspace.beta)
            if found.violation + self.floor <= goal:
                return Solution(workspace.beta, workspace.residual, Status.OPTIMAL, self.steps)
            failures += not found.violation < last / 2
            last = min(last, found.violation)
            at_floor = ledger.precise and found.violation <= 4 * self.floor and self.floor > goal / 2
            if self.stop is not None or at_floor or failures > 8:
                status = Status.STALLED if self.stop is None else self.stop
                return Solution(workspace.beta, workspace.residual, status, self.steps)

    checked_roughly = True

    @property
    def two_sums(self) -> bool:
        return self.problem.split < len(self.problem.rows)

    def noise(self, squared_distance: float) -> float:
        """The usual error of a residual after moving this far."""
        roundoff = ROUNDOFF if self.ledger.precise else _ROUNDOFF_32
        return 2 * roundoff * self.magnitude * math.sqrt(squared_distance)

    def check(self, workspace: Workspace, everything: bool) -> None:
        """Recompute in float64 the residuals that decide the violation."""
        noise, gram = self.noise(self.travel), self.ledger.gram
        # The objectives also depend on the bounded support vectors' residuals.
        cheap = np.count_nonzero(workspace.beta) ** 2 * gram.exact.cost < 4e6
        error = math.inf if everything and gram.fast is not gram.exact else 4 * gram.roughness * noise
        workspace.recompute(error, cheap or noise > 10 * self.control.tol)
        self.drift, self.checked_roughly = 0.0, not self.ledger.precise

    def goal(self, workspace: Workspace) -> float:
        """The violation to aim for: under the tolerance by the noise, but never into the noise."""
        first, second = workspace.ends.tolist()
        aim = tolerance(self.control.tol, self.problem.scale, middle(*first), middle(*second), self.two_sums)
        noise = max(self.noise(self.drift), self.floor, 4 * ROUNDOFF * self.span)
        return noise if self.to_the_floor else max(0.98 * aim - 2 * noise, aim / 2, noise)

    def descend(self, workspace: Workspace, enough: float, depth: int) -> None:
        """Lower the violation among the variables in view to the goal, or to `enough`."""
        rounds, was_newton = 0, self.newton
        while True:
            if self.newton:
                most = self.largest_block()
                workspace.choose_free(most * 3 // 4)
                violation = workspace.choose(
                    most * 3 // 4, min(most // 4, max(512, workspace.count_free() // 3))
                )
            else:
                violation = workspace.choose(T.keep, T.fresh)
            goal = max(self.goal(workspace), enough)
            if (
                not violation > goal
                or self.must_stop(workspace, violation, goal, depth)
                or self.newton != was_newton
            ):
                return
            rounds += 1
            if (
                self.control.shrinking
                and rounds % T.every == 0
                and workspace.size > T.smallest
                and not self.newton
                and not workspace.caches
            ):
                inner = workspace.narrow(T.reach, T.most)
                if inner is not None:
                    owed = (workspace.size - inner.size) * inner.size / 2
                    self.debt += owed
                    self.descend(inner, max(enough, violation * T.deep), depth + 1)
                    workspace.absorb(inner)
                    self.debt -= owed
                    rounds = T.every - 1 if inner.size < 0 else 0
                    continue
            block = workspace.block()
            values = self.solve_exactly(block, goal) if self.newton else self.improve(block, violation, goal)
            moved, distance = workspace.apply(block, values)
            self.drift += distance
            self.travel += distance
            if not moved:
                return

    def improve(self, block: Block, violation: float, goal: float) -> Floats:
        size = len(block.members)
        if self.table.shape[1] < size or self.table.dtype != block.gram.dtype:
            self.table = smo_table(size, block.gram.dtype)
        values, allowed = np.empty(size), _STEPS_PER_MEMBER * size
        limit = min(allowed, self.control.max_steps - self.steps)
        steps = smo(*block, violation, max(goal / 2, violation * T.inner), limit, values, self.table)
        self.steps += steps
        self.struggles += steps == allowed
        self.ledger.work += steps * (size / 2 + 150)
        return values

    def solve_exactly(self, block: Block, goal: float) -> Floats:
        order = np.argsort(block.members)
        members = block.members[order]
        gram = np.ascontiguousarray(block.gram[np.ix_(order, order)])
        state = restricted(block.problem, members), block.beta[members], block.residual[members], gram
        free, finished, limit = empty_free_set(len(members)), False, self.steps + 50 * len(members)
        while not finished and self.steps < limit and self.control.stop_reason(self.steps) is None:
            allowed = min(limit, self.control.max_steps) - self.steps
            steps, finished = active_set(*state, self.ledger.gram.diagonal, goal / 2, allowed, _PAUSE, free)
            self.steps += steps
            self.ledger.work += _PAUSE / 10 if finished else _PAUSE
        values = np.empty(len(members))
        values[order] = state[1]
        return values

    def largest_block(self) -> int:
        """Newton steps keep three square matrices, within the cache's size."""
        return max(1024, min(LARGEST_BLOCK, math.isqrt(self.control.cache_bytes // 24)))

    def must_stop(self, workspace: Workspace, violation: float, goal: float, depth: int) -> bool:
        """Whether a limit is reached. Now and then, also review whether the method still suits."""
        work = self.ledger.work
        if violation < self.best / 2:
            self.best, self.best_at = violation, work
            self.on_progress(max(0.0, min(1.0, 1 - math.log(violation / goal) / math.log(4000))))
        owed = (time.monotonic() - self.began) * min(0.5, self.debt * self.ledger.tiles.cost / work)
        self.stop = self.stop or self.control.stop_reason(self.steps, owed)
        if work > self.next_review:
            self.next_review = 1.2 * work
            free, count = workspace.count_free(), len(self.problem.rows)
            self.entries = max(self.entries, np.count_nonzero(workspace.beta), 1)
            affordable = free < self.largest_block() * 0.7 and work > 2e8 + 2 * free**3
            self.newton = (
                self.newton or (affordable and self.steps > T.crawl * self.entries) or self.struggles > 30
            )
            if work > 20 * self.best_at + 2e11 + 200 * count**2 * self.ledger.tiles.cost:
                self.stop = Status.STALLED
        return self.stop is not None
