"""The decomposition method (Osuna, Freund and Girosi, 1997), with shrinking (Joachims, 1999).

Select a working set, solve it with the other variables fixed, update the gradient, and repeat. It steers by
float32 kernel values. `Strategy` says when to turn to float64, or from SMO to the active-set method.
"""

import math
from collections.abc import Callable

import numpy as np

from widemargin.dual.conditions import ROUNDOFF, Assessment, assess
from widemargin.dual.problem import Batch, Floats, Indices, Problem, Status
from widemargin.dual.recomputing import refresh
from widemargin.dual.witness import Unbounded
from widemargin.runtime.interrupts import now
from widemargin.solvers import plan, precision
from widemargin.solvers.backend import Backend, KernelOperator, Resources, Subproblem, WorkingSet
from widemargin.solvers.inner import solve_active_set, solve_smo
from widemargin.solvers.pivoting.errors import at_lower_cost, nearest_to_free
from widemargin.solvers.settings import Settings
from widemargin.solvers.solution import Method, Solution
from widemargin.solvers.strategy import Strategy

_USUAL_DISTANCE = 9.0  # the logarithm of the violation over its goal, at a cold start
_HOPELESS_FLOOR = 0.01  # of the targets: a hard margin's β has then grown past what float64 can judge
_RECORDING_PAUSE = 0.5  # seconds between the points that are written out for a checkpoint


class DecompositionSolver:
    """Solves problem `index` of a batch, in place in its `solution`."""

    def __init__(
        self,
        backend: Backend,
        gram: KernelOperator,
        batch: Batch,
        solution: Solution,
        index: int,
        settings: Settings,
        resources: Resources,
        strategy: Strategy,
        on_progress: Callable[[float], None] | None,
    ) -> None:
        self.backend, self.gram, self.settings, self.resources = backend, gram, settings, resources
        self.solution, self.index, self.strategy, self.on_progress = solution, index, strategy, on_progress
        self.problem, span = batch.problem(index), batch.span(index)
        self.beta = solution.beta[span]
        self.gradient = solution.gradient[span]
        self.errors = solution.errors[span]
        # The drift is Σ‖change of β‖², by which the gradient's rounding errors grow: see `precision.py`.
        self.steps, self.drift = int(solution.steps[index]), float(solution.drift[index])
        self.counted = self.drift if self.errors.any() else 0.0  # the part of the drift that `errors` has
        diagonal = np.abs(gram.diagonal[self.problem.rows])
        self.magnitude = math.sqrt(diagonal.max()) * math.sqrt(diagonal.mean())  # of kernel values
        self.target_size = float(np.abs(self.problem.target).max()) or self.magnitude * float(
            self.problem.upper.max()
        )
        cost = float((self.problem.upper - self.problem.lower).max())
        strategy.note_cost(cost * self.magnitude / self.target_size if self.target_size else math.inf)
        self.itemsize = 8  # of the kernel values in use
        self.floor = 0.0  # of the violation, set by float64's rounding
        self.latest: Subproblem | None = None  # in which variables last moved
        self.recorded_at = now()

    def solve(self) -> None:
        """May raise `Unbounded`."""
        status, solution, index = self.backend.with_retries(self._solve_or_record), self.solution, self.index
        solution.status[index], solution.steps[index], solution.has_gradient[index] = status, self.steps, True
        solution.drift[index] = self.drift
        solution.evaluations[index] += self.resources.work.kernel_values
        solution.methods[index] |= Method.DECOMPOSITION | Method.ACTIVE_SET * self.strategy.uses_active_set

    def _solve(self) -> Status:
        whole = self._open(self.solution.has_gradient[self.index] and not self.strategy.uses_float64)
        if not (self.strategy.uses_float64 or self.beta.any()):
            self._start_on_subsample(whole)
        self.strategy.wants_pivoting = self._starts_with_pivoting()
        while True:
            stop = self._minimise(whole, wait=1)
            whole.write_beta(self.beta)
            if stop is None:
                self.strategy.escalate(self._noise(self.drift) / self.target_size)
                if self.strategy.uses_float64 and self.itemsize == 4:
                    whole = self._open(has_gradient=False)
                if self.strategy.wants_pivoting:
                    whole = self._pivot(whole)
            found = self._assess(whole, refreshes=stop is None)
            if (status := self._ending(found, stop)) is not None:
                return status

    def _minimise(self, subproblem: Subproblem, enough: float = 0.0, wait: int = 2) -> Status | None:
        """Lower the violation to the goal, or to `enough`. Returns why the solve must stop, if it must.

        It also returns, with None, when nothing moves or when the strategy is to change. It first tries
        to shrink in round `wait`.
        """
        while True:
            violation = subproblem.select_working_set(*self.strategy.working_set_size(subproblem))
            goal = max(self._goal(subproblem), enough)
            if not violation > goal:
                return None
            if (stop := self._review(subproblem, violation, goal)) or self.strategy.is_changing:
                return stop
            if (wait := wait - 1) == 0:
                wait, steps = 2, self.steps
                shrunk, reduction = self._shrink(subproblem, violation)
                if shrunk is not None:
                    self._minimise(shrunk, max(enough, violation * reduction))
                    subproblem.unshrink(shrunk)
                    if self.steps > steps:  # it paid, so try again at once
                        wait = 1
                    continue
            if not self._improve_working_set(subproblem, violation, goal):
                return None

    def _improve_working_set(self, subproblem: Subproblem, violation: float, goal: float) -> bool:
        """Returns whether any variable moved."""
        working_set, work, before = subproblem.working_set(), self.resources.work, self.steps
        if not isinstance(working_set, WorkingSet):
            self._minimise(working_set, violation * plan.LARGE_SET_REDUCTION)
            subproblem.unshrink(working_set)
            return self.steps > before
        allowed = plan.STEPS_PER_MEMBER * len(working_set.members)
        limit = min(allowed, self.settings.max_steps - before)
        if self.strategy.uses_active_set:
            values, steps = solve_active_set(
                working_set, self.gram.diagonal, goal, limit, work, self.settings
            )
        else:
            values, steps = solve_smo(working_set, violation, goal, limit, work)
            self.strategy.smo_failures += steps == allowed
        self.steps += steps
        has_moved = (values != working_set.beta[working_set.members]).any()
        self.drift += subproblem.update(working_set, values)
        return bool(has_moved)

    def _starts_with_pivoting(self) -> bool:
        """The optimum for a smaller C says which variables will be free, until SMO has moved them."""
        problem = self.problem
        if not (self.strategy.can_pivot and self.beta.any()):
            return False
        free, diagonal = len(problem.free_variables(self.beta)), self.gram.diagonal[problem.rows]
        pays = plan.can_pivot(free, self.settings) and plan.scales_with_cost(
            self.beta, problem.lower, problem.upper
        )
        return (
            pays
            and plan.relative_cost(problem.upper - problem.lower, diagonal, problem.target) >= plan.LARGE_COST
            and at_lower_cost(problem, self.beta, self.gradient)[1] > 1
        )

    def _pivot(self, whole: Subproblem) -> Subproblem:
        """Solve exactly for the free variables and those nearest to them."""
        from widemargin.solvers.pivoting.solver import solve_by_pivots  # which loads BLAS

        problem, exact, (threads, _, work) = self.problem, self.gram.exact, self.resources
        self.gradient[:], free = whole.read_gradient(), whole.count_free()
        distance = assess(problem, self.beta, self.gradient).violation / abs(problem.scale)
        size = plan.pivoting_size(free, distance, self.settings)
        members = nearest_to_free(problem, self.beta, self.gradient, size)
        part, before, support = problem.restricted(members), self.beta[members], _support(problem, self.beta)
        gradient = part.target - exact.product(part.rows, *support, threads)
        work.add_values(len(members) * len(support[0]), exact)
        limits = self._goal(whole), self.settings.max_steps - self.steps, self.resources, self.settings
        self.beta[members], steps, went_well = solve_by_pivots(part, before, gradient, exact, *limits)
        moved, changes = _support(part, self.beta[members] - before)
        self.gradient -= whole.tiles.product(problem.rows, moved, changes, threads)
        work.add_values(len(self.beta) * len(moved), whole.tiles)
        self.steps, self.drift = self.steps + steps, self.drift + float(changes @ changes)
        self.solution.methods[self.index] |= Method.PIVOTING
        self.strategy.after_pivoting(went_well, steps, work.cycles)
        return self._open(has_gradient=True)

    def _start_on_subsample(self, subproblem: Subproblem) -> None:
        """Solve roughly on some of the rows, so that most others can be shrunk away at once.

        The idea is that of DC-SVM (Hsieh, Si and Dhillon, 2014), with a random part in place of clusters.
        """
        pays = self.settings.shrinking and not (subproblem.tiles.is_stored or subproblem.is_cached)
        if pays and subproblem.size > plan.FEWEST_SUBSAMPLED:
            sample = subproblem.subsample(plan.SUBSAMPLE_SHARE)
            self._start_on_subsample(sample)
            self._minimise(sample, plan.SUBSAMPLE_VIOLATION * min(1.0, self.problem.scale))
            subproblem.unshrink(sample)

    def _shrink(self, subproblem: Subproblem, violation: float) -> tuple[Subproblem | None, float]:
        """A smaller subproblem, if one pays, and the share of the violation that it is to be solved to."""
        pays = self.settings.shrinking and not (self.strategy.uses_active_set or subproblem.is_cached)
        if not pays or subproblem.size <= plan.FEWEST_SHRUNK:
            return None, 0.0
        # A few outliers can make the violation large, while rows a whole margin away are still safe.
        reach = 0.5 if self.problem.scale < 0 else min(0.5, self.problem.scale / violation)
        if (safe := subproblem.shrink(reach * plan.SAFE_REACH, plan.SAFE_SHARE)) is not None:
            return safe, 0.0
        return subproblem.shrink(reach, plan.SHRUNK_SHARE), plan.SHRUNK_REDUCTION

    def _review(self, subproblem: Subproblem, violation: float, goal: float) -> Status | None:
        """Once a round: tell of the progress, let the strategy change, and say whether to stop."""
        self.latest = subproblem
        verdict = self.strategy.review(subproblem, violation, self.resources.work.cycles, self.steps)
        if self.on_progress is not None:
            if now() > self.recorded_at + _RECORDING_PAUSE:
                subproblem.write_beta(self.beta)
                self.recorded_at = now()
            distance = math.log(max(1.0, self.strategy.best / max(goal, 1e-300)))
            self.on_progress(max(0.0, 1 - distance / _USUAL_DISTANCE))
        return verdict or self.settings.stop_reason(self.steps)

    def _assess(self, whole: Subproblem, refreshes: bool) -> Assessment:
        """If the gradient's noise could matter, its deciding entries are first recomputed in float64."""
        self.gradient[:], problem = whole.read_gradient(), self.problem
        found = assess(problem, self.beta, self.gradient, self.gram.diagonal)
        roughness = np.broadcast_to(self.gram.roughness, self.gram.diagonal.shape)[problem.rows]
        self.errors += precision.error_bound(self._noise(self.drift - self.counted), roughness, found.floor)
        self.floor, self.counted, limit = found.floor, self.drift, self.settings.tol * found.tolerance
        if not refreshes or precision.is_beyond_doubt(
            found.violation, limit, self._noise(self.drift), self.floor
        ):
            return found
        point = (Batch.of(problem), np.zeros(1, np.int64), self.beta, self.gradient, self.errors)
        exact = self.gram.exact
        self.resources.work.add_values(refresh(exact, *point, self.resources.threads), exact)
        whole.replace_gradient(self.gradient)
        self.errors += precision.error_bound(0.0, 1.0, self.floor)
        self.drift = self.counted = 0.0
        return assess(problem, self.beta, self.gradient, self.gram.diagonal)

    def _ending(self, found: Assessment, stop: Status | None) -> Status | None:
        """None to go on."""
        if self.problem.is_hard and not found.floor < _HOPELESS_FLOOR * self.target_size:
            raise Unbounded(self.problem.rows, self.beta)
        if found.is_within(self.settings.tol):
            return Status.OPTIMAL
        # The violation is little more than rounding, which alone takes up half the tolerance.
        is_at_floor = (
            found.violation <= 4 * found.floor and 2 * found.floor > self.settings.tol * found.tolerance
        )
        if stop is None and is_at_floor and self.itemsize == 8:
            return Status.STALLED
        return stop or self.strategy.after_failure(found.violation)

    def _goal(self, subproblem: Subproblem) -> float:
        problem, tol = self.problem, 0.0 if self.strategy.ignores_tolerance else self.settings.tol
        noise = max(self._noise(self.drift), self.floor, 4 * ROUNDOFF * self.target_size)
        limit = precision.limit_for(tol, problem.scale, subproblem.ends, problem.split < len(problem.rows))
        return precision.goal_for(limit, noise)

    def _noise(self, squared_distance: float) -> float:
        return precision.noise(self.itemsize, self.magnitude, squared_distance)

    def _open(self, has_gradient: bool) -> Subproblem:
        """All the variables, with kernel values in the strategy's precision."""
        tiles, problem = self.gram.exact if self.strategy.uses_float64 else self.gram.fast, self.problem
        self.itemsize, self.latest = np.dtype(tiles.dtype).itemsize, None
        if not has_gradient:
            rows, coefficients = _support(problem, self.beta)
            self.gradient[:] = problem.target - tiles.product(
                problem.rows, rows, coefficients, self.resources.threads
            )
            self.resources.work.add_values(len(problem.rows) * len(rows), tiles)
            self.drift, self.counted, self.errors[:] = float(coefficients @ coefficients), 0.0, 0.0
        return self.backend.subproblem(tiles, problem, self.beta, self.gradient, self.resources)

    def _solve_or_record(self) -> Status:
        """If a machine is lost, the next try goes on from the last β."""
        try:
            return self._solve()
        except BaseException:
            self.solution.has_gradient[self.index] = False
            if self.latest is not None:
                self.latest.write_beta(self.beta)
            raise


def _support(problem: Problem, beta: Floats) -> tuple[Indices, Floats]:
    """The rows with a coefficient, each once, even where two variables stand for it."""
    present = np.flatnonzero(beta)
    if problem.split == len(beta):
        return problem.rows[present], beta[present]
    totals = np.bincount(problem.rows[present], beta[present])
    rows = np.flatnonzero(totals)
    return rows, totals[rows].astype(np.float64)
