"""Semismooth Newton on the augmented Lagrangian (Li, Sun and Toh, 2018), which `smoothed.py` defines.

It suits tall data, and whatever coordinate descent leaves. A *step* moves (w, b). A *phase* takes steps
towards the minimum for one proximal centre and penalty. A *round* runs phases with ever larger penalties on
ever fewer variables, and ends by judging all of them from the data.
"""

import math
from operator import attrgetter

import numpy as np

from widemargin.dual.conditions import ROUNDOFF
from widemargin.dual.feasibility import exact_sum
from widemargin.dual.problem import Floats, Indices, Status
from widemargin.dual.witness import Unbounded
from widemargin.solvers.backend import Move
from widemargin.solvers.linear.problem import Iterate, LinearProblem
from widemargin.solvers.linear.witness import refute
from widemargin.solvers.plan import scattered

MOST_ROUNDS, MOST_PHASES, MOST_STEPS = 20, 100, 300  # far more than a problem that converges needs
MOST_REFINEMENTS = 3  # rounds that fail through rounding alone
WARM_GAP = 0.3  # a start with a larger gap is worth less than one from samples
WARM_SMOOTHING = 0.05  # in margins: how far the loss is rounded off for a start that has no β
HOPELESS = 1e4  # rounding in the scores, in margins, at which a hard margin is too thin to go on with

# These only set the pace, and little depends on their exact values.
SAMPLE_GROWTH = 6  # the first sample has as many rows for each feature
FREE_PER_FEATURE = 12  # with fewer free rows, a sample no longer stands for the whole
LOOSE, FIRM = 0.08, 0.03  # how much a phase may leave undone, on a sample and on all rows
GROWTH_IF_HARD, GROWTH_IF_EASY, GROWTH_IF_IDLE = 2.5, 3.5, 16.0
BLOCKED = 0.1  # a step shorter than this was stopped by a kink


class _Stopped(Exception):
    """The fit has spent what it may."""


class Newton:
    last: Move
    repeats: float  # how many variables each active one stands for

    def __init__(self, linear: LinearProblem) -> None:
        self.linear, self.problem, self.loss = (
            linear,
            linear.problem,
            linear.data.smoothed_loss(linear.problem),
        )
        # Each ends with the bias.
        self.weights, self.gradient, self.gradient_change, self.direction = np.zeros(
            (4, linear.data.width + 1)
        )
        self.beta = np.zeros(len(linear.problem.rows))
        self.winding_up = self.blocked = False
        self.is_exact = self.moves_w = True  # said of the last direction
        self.penalty = min(linear.cost, 0.7 / linear.row_norm)

    def solve(self, start: Iterate | None, weights: Floats | None = None) -> tuple[Iterate, Status]:
        """Solve from `start` if it is roughly right, or from a guess at w alone, or from scratch."""
        with self.linear.room_for_factors():
            return self._solve(start, weights)

    def _solve(self, start: Iterate | None, weights: Floats | None) -> tuple[Iterate, Status]:
        try:
            if weights is not None:
                self.weights[:-1], self.penalty = weights, self.linear.cost / WARM_SMOOTHING
                self._activate(self.linear.movable)
            elif start is None or (start.gap > WARM_GAP and not self.linear.starts_by_descent):
                self._start_on_samples()
            else:
                self.weights[:] = np.append(start.weights, start.assessment.bias)
                self._resume(start, math.inf)
            return self._rounds()
        except _Stopped:
            point = self._wind_up(start)
            reason = self.linear.stop_reason() or Status.MAX_TIME
            return point, Status.OPTIMAL if self.linear.is_solved(point) else reason

    def _start_on_samples(self) -> None:
        """Get near the optimum on growing samples, centred at β = 0, while many rows are free."""
        movable, width = self.linear.movable, self.linear.data.width
        size = max(256, SAMPLE_GROWTH * width)
        while 2 * size < len(movable):
            self._activate(movable[scattered(size, len(movable))])
            for _ in range(MOST_PHASES // 2):
                growth = self._phase(LOOSE)
                few_are_free = self.last.free < min(FREE_PER_FEATURE * (width + 8), 0.4 * size)
                if few_are_free or self._violation <= 1e-3 * self.problem.scale:
                    break
                self._raise_penalty(growth, recentres=False)
                self._predict()
            size *= SAMPLE_GROWTH
        self._activate(movable)

    def _rounds(self) -> tuple[Iterate, Status]:
        linear, refinements = self.linear, 0
        tries: list[Iterate] = []
        aim = max(linear.tolerance, 1e-13 * self.problem.scale)
        for caution in 2.0 ** np.arange(MOST_ROUNDS):
            self._round(aim, caution)
            point = linear.judge(self.beta.copy())
            if linear.is_solved(point):
                return point, Status.OPTIMAL
            # Seen from w, rows that were set aside may be wrong. If none is, rounding keeps Xᵀβ from w.
            own = self._with_own_weights(point)
            is_rounding = own.assessment.violation <= max(aim, point.assessment.violation / 2)
            is_unresolved = (
                refinements or not 100 * ROUNDOFF * linear.row_norm * np.abs(point.beta).sum() < aim
            )
            if is_unresolved and linear.is_solved(own):
                return own, Status.OPTIMAL
            tries = [min([*tries, point, own], key=attrgetter("assessment.primal", "assessment.violation"))]
            if (refinements := refinements + is_rounding) > MOST_REFINEMENTS:
                break
            self._resume(own, self.penalty)
        return tries[0], Status.STALLED if is_unresolved or self.problem.is_hard else Status.NO_PROGRESS

    def _with_own_weights(self, point: Iterate) -> Iterate:
        return self.linear.with_weights(point.beta, point.combined, self.weights[:-1].copy())

    def _resume(self, point: Iterate, largest_penalty: float) -> None:
        """Take up all variables, at a penalty where the worst violator just about crosses its range."""
        self.beta[:] = point.beta
        size = float(np.abs(point.beta).sum() / (np.count_nonzero(point.beta) or 1))
        if size > 0 and point.assessment.violation > 0:
            self.penalty = min(largest_penalty, size / point.assessment.violation)
        self._activate(self.linear.movable, point.combined)

    def _round(self, aim: float, caution: float) -> None:
        everyone = kept = len(self.linear.movable)
        growth = self._phase(FIRM)
        for _ in range(MOST_PHASES):
            if self._violation <= 0.2 * aim:
                self._phase(0.0)
                if self._violation <= 0.4 * aim:
                    break
            self.linear.report(violation := self._violation)
            drift = self._raise_penalty(growth, recentres=True)
            if kept == everyone:
                self.loss.write_beta(self.beta)
                combined = (self.weights - self.gradient)[:-1]
                safe = self.beta.copy(), self.weights.copy(), self.penalty
            # A row stays if its score may yet reach a kink, to judge by how it and the others have moved.
            reach = caution * self.penalty
            if not (kept := self.loss.shrink(reach * (drift + 0.7 * violation), reach)):
                break
            self._predict()
            if not (growth := self._phase(FIRM, may_run_off=kept < everyone)):
                self.beta[:], self.weights[:], self.penalty = safe
                self._activate(self.linear.movable, combined)
                growth, kept, caution = self._phase(FIRM), everyone, 2 * caution
        self.loss.write_beta(self.beta)

    def _phase(self, looseness: float, may_run_off: bool = False) -> float:
        """Step until little is left to gain beside ‖β − β₀‖²/σ. Returns how much the penalty may then grow.

        It returns 0 if w runs off, as it can when the rows that would have held it have been set aside.
        """
        penalty, w, self.blocked = self.penalty * self.repeats, self.weights[:-1], False
        steps, flips, calm, size = 0, 0, 0, w @ w
        while steps < MOST_STEPS:
            self._find_direction(self.gradient)
            length, slope = self.loss.line_search(self.direction, penalty, self.weights, self.gradient)
            self._move(length)
            steps, flips = steps + 1, flips + self.last.flips
            self.blocked = length < BLOCKED and self.last.flips > 0
            if may_run_off and steps % 4 == 0 and w @ w > 9 * size:
                return 0.0
            # Without a flip the function was quadratic, so a whole step solves it, rounding permitting.
            calm = calm + 1 if self.is_exact and not self.last.flips else 0
            if calm == 3 or (calm and abs(length - 1) < 1e-3):
                break
            gain = -slope * penalty * max(1, length)
            if self.moves_w and gain <= max(looseness, 1e-24) * self.last.distance:
                break
        if steps == 1 and 20 * flips <= self.last.free:
            return GROWTH_IF_IDLE
        return GROWTH_IF_EASY if steps <= 2 else GROWTH_IF_HARD

    @property
    def _violation(self) -> float:
        """How far the active variables are from their KKT conditions, once the gradient is zero."""
        return self.last.largest / (self.penalty * self.repeats)

    def _raise_penalty(self, growth: float, recentres: bool) -> float:
        """Start the next phase. Returns how far a typical score moved in the last."""
        if self.problem.is_hard:
            variables, beta, change = self.loss.active_multipliers()
            refute(self.linear, variables, change)
            if ROUNDOFF * self.linear.row_norm * np.abs(beta).sum() > HOPELESS * self.problem.scale:
                raise Unbounded(self.problem.rows[variables], beta)
        self.penalty *= growth
        return self.loss.raise_penalty(growth, recentres, self.gradient_change)

    def _predict(self) -> None:
        """Follow the minimum to the new phase as if the same variables stayed free, which most of them do."""
        self.blocked = False
        self._find_direction(self.gradient_change)
        self._move(0.0)
        length, _ = self.loss.line_search(
            self.direction, self.penalty * self.repeats, self.weights, self.gradient
        )
        self._move(min(1.0, length))

    def _find_direction(self, gradient: Floats) -> None:
        if not self.winding_up:
            if self.linear.stop_reason():
                raise _Stopped
            self.linear.steps += 1
        penalty = self.penalty * self.repeats
        if (found := self.loss.newton_direction(gradient, penalty, self.blocked)) is not None:
            (self.direction, self.is_exact), self.moves_w = found, True
        else:  # nothing ties the bias to w, and it has no curvature, so the two take turns
            self.is_exact = self.moves_w = not (self.moves_w and gradient[-1] and self.problem.has_equality)
            self.direction[:-1] = -gradient[:-1] * self.moves_w
            self.direction[-1] = 0.0 if self.moves_w else -gradient[-1] / penalty
        self.loss.aim(self.direction)

    def _move(self, length: float) -> None:
        self.last = self.loss.move(
            self.direction, length, self.penalty * self.repeats, self.weights, self.gradient
        )

    def _activate(self, variables: Indices, combined: Floats | None = None) -> None:
        """Let these variables stand for all. The proximal centre is `self.beta`, with Xᵀβ given unless 0."""
        self.repeats = len(self.linear.movable) / len(variables)
        self.loss.activate(variables, self.beta, self.weights, self.penalty * self.repeats, self.repeats)
        self.gradient[:-1], self.gradient[-1] = self.weights[:-1], 0.0
        if combined is not None:
            self.gradient -= np.append(combined, exact_sum(self.beta))
        self._move(0.0)

    def _wind_up(self, start: Iterate | None) -> Iterate:
        """Xᵀβ is far from w midway through a phase, so with no `start` to fall back on, that is finished."""
        if start is None:
            self.winding_up = True
            if self.repeats > 1:
                self._activate(self.linear.movable)
            self._move(0.0)
            self._phase(0.0)
        if self.repeats == 1:
            self.loss.write_beta(self.beta)
        point = self.linear.judge(self.beta)
        if start is not None:
            return max(point, start, key=lambda tried: tried.assessment.dual)
        own = self._with_own_weights(point)
        return own if own.assessment.primal < 0.99 * point.assessment.primal else point
