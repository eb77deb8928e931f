"""Newton's method on the augmented Lagrangian, for tall data and for whatever coordinate descent leaves.

A *step* moves (w, b). A *phase* takes steps towards the minimum for one anchor and stiffness. A *round* runs
ever stiffer phases on ever fewer variables, and ends by judging all of them from the data.
"""

import math

import numpy as np

from widemargin.solvers.conditions import ROUNDOFF
from widemargin.solvers.linear.directions import Directions
from widemargin.solvers.linear.smoothed import Active, Progress, line_search, load, move, shrink, stiffen
from widemargin.solvers.linear.task import Point, Task, exact_sum
from widemargin.solvers.linear.witness import refute
from widemargin.solvers.problem import Floats, Indices, Status, Unbounded

MOST_ROUNDS, MOST_PHASES, MOST_STEPS = 20, 100, 300
MOST_REFINEMENTS = 3  # rounds that fail through rounding alone
WARM_GAP = 0.3  # a start with a larger gap is worth less than a sketch
HOPELESS = 1e4  # rounding in the scores, in margins, at which a hard margin is too thin to go on with
GOLDEN = (math.sqrt(5) - 1) / 2

# These only set the pace, and little depends on their exact values.
SAMPLE_GROWTH = 6  # the first sample has as many rows for each feature
FREE_PER_FEATURE = 12  # with fewer free rows, a sample no longer stands for the whole
LOOSE, FIRM = 0.08, 0.03  # how much a phase may leave undone, on a sample and on all rows
GROWTH_IF_HARD, GROWTH_IF_EASY, GROWTH_IF_IDLE = 2.5, 3.5, 16.0
BLOCKED = 0.1  # a step shorter than this was stopped by a kink


class _Stopped(Exception):
    """The fit has spent what it may."""


class Newton:
    sample: Indices  # the variables last taken up
    active: Active
    progress: Progress  # after the last move
    repeats: float  # how many variables each active one stands for

    def __init__(self, task: Task) -> None:
        self.task, self.data, self.problem = task, task.data, task.problem
        self.directions = Directions(task)
        self.weights, self.gradient, self.jolt = np.zeros((3, task.data.width + 1))  # each ends with the bias
        self.beta = np.zeros(len(task.problem.rows))
        self.storage = Active.empty(len(task.movable))
        self.has_endless = self.problem.upper.max() == np.inf or self.problem.lower.min() == -np.inf
        self.winding_up = self.blocked = False
        self.stiffness = min(task.cost, 0.7 / task.row_norm)

    def solve(self, start: Point | None) -> tuple[Point, Status]:
        """Solve from `start` if it is roughly right, and otherwise from scratch."""
        try:
            if start is None or start.gap > WARM_GAP:
                self._sketch()
            else:
                self.weights[:] = np.append(start.weights, start.assessment.bias)
                self._resume(start, start.weights, math.inf)
            return self._rounds()
        except _Stopped:
            reason = self.task.stop_reason() or Status.MAX_TIME
            point = self._wind_up(start, reason)
            return point, Status.OPTIMAL if self.task.is_solved(point) else reason

    def _sketch(self) -> None:
        """Get near the optimum on growing samples, anchored at 0, stiffening while many rows are free."""
        movable, width = self.task.movable, self.data.width
        size = max(256, SAMPLE_GROWTH * width)
        while 2 * size < len(movable):
            places = np.arange(size)  # one from each stretch, but at no fixed period
            self._activate(movable[((places + places * GOLDEN % 1) * (len(movable) / size)).astype(np.int64)])
            for _ in range(MOST_PHASES // 2):
                growth = self._phase(LOOSE)
                few_are_free = self.progress.free < min(FREE_PER_FEATURE * (width + 8), 0.4 * size)
                if few_are_free or self._violation <= 1e-3 * self.problem.scale:
                    break
                self._stiffen(growth, anchored=False)
                self._predict()
            size *= SAMPLE_GROWTH
        self._activate(movable)

    def _rounds(self) -> tuple[Point, Status]:
        task, refinements = self.task, 0
        tries: list[Point] = []
        aim = max(task.tolerance, 1e-13 * self.problem.scale)
        while len(tries) < MOST_ROUNDS and refinements <= MOST_REFINEMENTS:
            self._round(aim, caution=2.0 ** len(tries))
            point = task.judge(self.beta.copy())
            if task.is_solved(point):
                return point, Status.OPTIMAL
            # Seen from w, rows that were set aside may be wrong. If none is, rounding keeps Xᵀβ from w.
            own = task.view(point.beta, self.weights[:-1].copy())
            refinements += own.assessment.violation <= max(aim, point.assessment.violation / 2)
            tries.append(point)
            self._resume(own, point.weights, self.stiffness)
        return min(tries, key=lambda point: point.assessment.violation), Status.STALLED

    def _resume(self, point: Point, dual_weights: Floats, stiffest: float) -> None:
        """Take up all variables, at a stiffness where the worst violator just about crosses its range."""
        self.beta[:] = point.beta
        size = float(np.abs(point.beta).sum() / (np.count_nonzero(point.beta) or 1))
        if size > 0 and point.assessment.violation > 0:
            self.stiffness = min(stiffest, size / point.assessment.violation)
        self._activate(self.task.movable, dual_weights)

    def _round(self, aim: float, caution: float) -> None:
        everyone = kept = len(self.task.movable)
        growth = self._phase(FIRM)
        for _ in range(MOST_PHASES):
            if self._violation <= 0.2 * aim:
                self._phase(0.0)
                if self._violation <= 0.4 * aim:
                    break
            self.task.report(violation := self._violation)
            drift = self._stiffen(growth, anchored=True)
            if kept == everyone:
                self._store()
                dual_weights = (self.weights - self.gradient)[:-1]
                safe = self.beta.copy(), self.weights.copy(), self.stiffness
            # A row stays if its score may yet reach a kink, to judge by how it and the others have moved.
            reach = caution * self.stiffness
            if not (kept := self._shrink(reach * (drift + 0.7 * violation), reach)):
                break
            self._predict()
            if not (growth := self._phase(FIRM, may_run_off=kept < everyone)):
                self.beta[:], self.weights[:], self.stiffness = safe
                self._activate(self.task.movable, dual_weights)
                growth, kept, caution = self._phase(FIRM), everyone, 2 * caution
        self._store()

    def _phase(self, looseness: float, may_run_off: bool = False) -> float:
        """Step until little is left to gain beside ‖β − β₀‖²/σ. Returns how much stiffer the next may be.

        It returns 0 if w runs off, as it can when the rows that would have held it have been set aside.
        """
        stiffness, w, self.blocked = self.stiffness * self.repeats, self.weights[:-1], False
        steps, flips, calm, size = 0, 0, 0, w @ w
        while steps < MOST_STEPS:
            length, slope = self._search(self._aim(self.gradient), stiffness)
            self._move(length)
            steps, flips = steps + 1, flips + self.progress.flips
            self.blocked = length < BLOCKED and self.progress.flips > 0
            if may_run_off and steps % 4 == 0 and w @ w > 9 * size:
                return 0.0
            # Without a flip the function was quadratic, so a whole step solves it, rounding permitting.
            calm = calm + 1 if self.directions.exact and not self.progress.flips else 0
            if calm == 3 or (calm and abs(length - 1) < 1e-3):
                break
            gain = -slope * stiffness * max(1, length)
            if self.directions.whole and gain <= max(looseness, 1e-24) * self.progress.distance:
                break
        if steps == 1 and 20 * flips <= self.progress.free:
            return GROWTH_IF_IDLE
        return GROWTH_IF_EASY if steps <= 2 else GROWTH_IF_HARD

    @property
    def _violation(self) -> float:
        """How far the active variables are from their KKT conditions, once the gradient is zero."""
        return self.progress.largest / (self.stiffness * self.repeats)

    def _stiffen(self, growth: float, anchored: bool) -> float:
        """Start the next phase. Returns how far a typical score moved in the last."""
        if self.has_endless:
            refute(self.task, self.active.variables, self.active.beta - self.active.anchor)
            if ROUNDOFF * self.task.row_norm * np.abs(self.active.beta).sum() > HOPELESS * self.problem.scale:
                self._store()
                raise Unbounded(self.problem.rows, self.beta)
        self.stiffness *= growth
        return stiffen(self.data, self.active, growth, anchored, self.jolt)

    def _predict(self) -> None:
        """Follow the minimum to the new phase as if the same variables stayed free, which most of them do."""
        self.blocked = False
        direction = self._aim(self.jolt)
        self._move(0.0)
        self._move(min(1.0, self._search(direction, self.stiffness * self.repeats)[0]))

    def _aim(self, gradient: Floats) -> Floats:
        """Find a direction, and how each active score changes along it."""
        if not self.winding_up:
            if self.task.stop_reason():
                raise _Stopped
            self.task.steps += 1
        return self._direct(gradient)

    def _direct(self, gradient: Floats) -> Floats:
        free = self.active.free[: self.progress.free]
        direction = self.directions.find(free, self.stiffness * self.repeats, gradient, self.blocked)
        self.task.score(self.active.rows, direction, direction[-1], self.active.change)
        return direction

    def _search(self, direction: Floats, stiffness: float) -> tuple[float, float]:
        return line_search(self.active, direction, stiffness, self.weights, self.gradient)

    def _shrink(self, reach: float, reach_by_drift: float) -> int:
        self.active = self.active.first(shrink(self.active, reach, reach_by_drift, self.beta))
        return len(self.active.rows)

    def _store(self) -> None:
        self.beta[self.active.variables] = self.active.beta

    def _move(self, length: float) -> None:
        stiffness, direction = self.stiffness * self.repeats, self.directions.direction
        self.progress = move(
            self.data, self.active, direction, length, stiffness, self.weights, self.gradient
        )

    def _activate(self, variables: Indices, dual_weights: Floats | None = None, alone: bool = False) -> None:
        """Work on these variables, anchored at `self.beta`: 0, or one with Xᵀβ given.

        Unless `alone`, they stand for all.
        """
        self.sample, self.repeats = variables, 1.0 if alone else len(self.task.movable) / len(variables)
        self._load(variables)
        self.gradient[:-1], self.gradient[-1] = self.weights[:-1], 0.0
        if dual_weights is not None:
            self.gradient -= np.append(dual_weights, exact_sum(self.beta))
        self._move(0.0)

    def _load(self, variables: Indices) -> None:
        self.active = active = self.storage.first(len(variables))
        active.variables[:] = variables
        self.problem.rows.take(variables, out=active.rows, mode="clip")
        self.task.score(active.rows, self.weights, self.weights[-1], active.change)
        load(self.problem, active, self.beta, self.stiffness * self.repeats, self.repeats)

    def _wind_up(self, start: Point | None, reason: Status) -> Point:
        """A usable model. Xᵀβ is far from w midway through a phase, so with no start that is finished."""
        if start is None and not self.task.control.cancelled:
            self.winding_up = True
            if self.repeats > 1:
                row_cost = self.data.row_cost
                nanoseconds = len(self.task.movable) * row_cost * (20 + row_cost)  # passes, and a Hessian
                hurried = reason == Status.MAX_TIME and nanoseconds > 1e8
                self._activate(self.sample if hurried else self.task.movable, alone=True)
            self._move(0.0)
            self._phase(0.0)
        if self.repeats == 1:
            self._store()
        point = self.task.judge(self.beta)
        return start if start and start.assessment.dual > point.assessment.dual else point
