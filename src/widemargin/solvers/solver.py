"""The way in: send each problem of a batch to the method that the plan names."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from widemargin.dual.feasibility import made_feasible
from widemargin.dual.problem import Batch, Floats, Indices, Status
from widemargin.dual.recomputing import refresh
from widemargin.dual.witness import Unbounded
from widemargin.kernels.class_blocks import ClassBlocks
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.tiles import CallableTiles, CompiledTiles
from widemargin.runtime.threads import parallel_map, single_threaded_blas
from widemargin.solvers import plan
from widemargin.solvers.backend import Backend, KernelOperator, LinearOperator, Resources, WorkCounter
from widemargin.solvers.continuation import approach
from widemargin.solvers.device import is_for_the_host, is_on_device
from widemargin.solvers.large_costs import lower_lost_costs
from widemargin.solvers.settings import Settings
from widemargin.solvers.small.solver import solve_small
from widemargin.solvers.solution import UNFINISHED, Listener, Solution
from widemargin.solvers.vast_columns import VastColumns

_PREPARED = {"gram", "class_blocks", "linear", "vast_columns"}  # the cached properties


@dataclass(frozen=True, eq=False)
class Solver:
    """Solves any number of problems on some rows of one data set, with one kernel."""

    backend: Backend
    kernel: Kernel
    rows: Indices  # the distinct rows that problems are posed on
    settings: Settings
    centre: Floats | None = None  # taken from the rows of a linear kernel; gradients and biases refer to it
    classes: Indices | None = None  # of those rows, if each problem is a pair of them
    room_for_pairs: int = 0  # bytes for the kernel between classes, if each pair is to be solved many times

    @cached_property
    def gram(self) -> KernelOperator:
        return self.backend.kernel_operator(self.kernel, self.centre, self.settings)

    @cached_property
    def class_blocks(self) -> ClassBlocks:
        tiles = self.gram.fast
        if self.classes is None or not plan.shares_class_blocks(
            np.bincount(self.classes), tiles, self.settings
        ):
            return ClassBlocks.none(tiles.dtype)
        return ClassBlocks.of(tiles, self.rows, self.classes, self.room_for_pairs, self.settings.threads)

    @cached_property
    def linear(self) -> LinearOperator:
        settings = self.settings
        return self.backend.linear_operator(self.centre, lambda: settings.threads)

    @cached_property
    def vast_columns(self) -> VastColumns | None:
        return None if self.centre is None else VastColumns.among(self.backend, self.rows, self.centre)

    def with_settings(self, **changes: Any) -> "Solver":
        """A solver that shares what this one has prepared."""
        other = replace(self, settings=replace(self.settings, **changes))
        vars(other).update({name: vars(self)[name] for name in vars(self).keys() & _PREPARED})
        return other

    def solve(
        self,
        batch: Batch,
        start: Floats,
        gradient: Floats | None = None,
        listener: Listener | None = None,
        steps: Indices | int = 0,
    ) -> Solution:
        """Solve each problem from its part of `start`, which is feasible. May raise `Unbounded`.

        A `gradient` that is known to float32's accuracy saves a pass over the kernel. The `steps` that led
        to the start count towards the limit.
        """
        solution = Solution.at(batch, start, gradient)
        solution.steps[:] = steps
        if self._can_approach(batch) and not start.any():
            approach(self, batch, solution, listener)
        self.go_on(batch, solution, listener)
        lower_lost_costs(self, batch, solution)
        return solution

    def _can_approach(self, batch: Batch) -> bool:
        is_long = len(batch.rows) > plan.FEWEST_APPROACHED * batch.problems
        return is_long and not (batch.is_hard or batch.totals.any() or self.kernel.name == "linear")

    def resume(self, batch: Batch, solution: Solution, problems: Indices, afresh: bool) -> None:
        """Go on with problems that weren't solved after all; if `afresh`, trusting nothing that was found."""
        solution.status[problems] = UNFINISHED
        if afresh:
            part, variables = batch.only(problems)
            solution.beta[variables] = made_feasible(
                part, np.nan_to_num(solution.beta[variables], posinf=0, neginf=0)
            )
            solution.has_gradient[problems] = False
        elif solution.gram is not None and not solution.weights:
            point = solution.beta, solution.gradient, solution.errors
            refresh(self.gram.exact, batch, problems, *point, self.settings.threads)
            solution.drift[problems] = 0.0
        solution.forget_weights(problems)
        self.go_on(batch, solution, None, in_float64=afresh)

    def threads_for(self, work: float) -> int:
        """A kernel function of the user's is called from one thread."""
        is_callable = self.kernel.function is not None and isinstance(self.gram.exact, CallableTiles)
        return 1 if is_callable else plan.threads_for(work, self.settings)

    def go_on(
        self, batch: Batch, solution: Solution, listener: Listener | None, in_float64: bool = False
    ) -> None:
        """Solve the unfinished problems. If `in_float64`, with neither float32 nor the small solver."""
        if self.vast_columns is not None and self.vast_columns.solve(self, batch, solution, listener):
            in_float64 = True  # for any that those rounds left, since float32 would lose the other columns
        if is_on_device(self.backend):
            if is_for_the_host(len(self.rows), int(batch.sizes.max())) and len(solution.unfinished):
                self._solve_here(batch, solution, [solution.unfinished], listener)
        elif not self.backend.is_local:
            self._solve_short_ones_here(batch, solution, listener)
        shape = self._shape(batch, batch.sizes)
        if shape.tries_small_solver and not in_float64:
            tiles = self.gram.exact if shape.is_exact else self.gram.fast
            costs = plan.Costs(
                tiles.cost, np.dtype(tiles.dtype).itemsize, tiles.is_stored, isinstance(tiles, CompiledTiles)
            )
            route = plan.plan(shape, costs, self.settings)
            if route.small_steps >= 0:
                blocks = ClassBlocks.none(tiles.dtype) if shape.is_exact else self.class_blocks
                solve_small(
                    self.gram, blocks, batch, solution, route, shape.is_exact, self.settings, listener
                )
        if len(unfinished := solution.unfinished):
            if shape.keeps_w:
                self._solve_linear(batch, solution, unfinished, listener)
                if shape.is_local and not (shape.is_exact or shape.is_hard):
                    self._solve_stalled_exactly(batch, solution, unfinished, listener)
            else:
                self._decompose(batch, solution, unfinished, listener, in_float64)

    def _shape(self, batch: Batch, sizes: Indices) -> plan.Shape:
        backend = self.backend
        can_keep_w = self.centre is not None and bool(batch.splits.sum() == len(batch.rows))
        can_keep_w &= not is_on_device(backend)
        data = len(self.rows), backend.shape[-1], backend.is_dense, backend.is_local
        return plan.Shape(
            len(sizes), int(sizes.max()), float(sizes @ sizes), *data, batch.is_hard, can_keep_w
        )

    def _solve_linear(
        self, batch: Batch, solution: Solution, problems: Indices, listener: Listener | None
    ) -> None:
        from widemargin.solvers.linear.solver import solve_linear

        operator, threads = self.linear, self.settings.threads

        def solve_one(index: int) -> None:
            on_progress = listener and partial(solution.report, listener)
            self.backend.with_retries(
                partial(solve_linear, operator, batch, solution, index, self.settings, on_progress)
            )
            solution.report(listener)

        with single_threaded_blas():
            parallel_map(solve_one, problems.tolist(), threads)

    def _solve_stalled_exactly(
        self, batch: Batch, solution: Solution, problems: Indices, listener: Listener | None
    ) -> None:
        """Newton's method can stall on a short pair of classes with unscaled features, where K doesn't."""
        has_stalled = solution.status[problems] == Status.STALLED
        stalled = problems[has_stalled & (batch.sizes[problems] <= plan.MOST_EXACT_ROWS)]
        if len(stalled):
            solution.beta[batch.only(stalled)[1]] = 0
            self._solve_here(batch, solution, list(stalled[:, None]), listener)

    def _decompose(
        self, batch: Batch, solution: Solution, problems: Indices, listener: Listener | None, in_float64: bool
    ) -> None:
        from widemargin.solvers.decomposition import DecompositionSolver
        from widemargin.solvers.strategy import Strategy

        sizes, settings = batch.sizes[problems], self.settings
        shape, solution.gram = self._shape(batch, sizes), self.gram
        threads = self.threads_for(shape.largest**2 * shape.problems * self.gram.fast.cost)
        concurrent = plan.side_by_side(shape, threads)
        if 1 < concurrent < len(sizes) < 4 * concurrent and (odd := len(sizes) % concurrent):
            # The odd ones out would leave threads idle, so they go afterwards and share them all.
            self._decompose(batch, solution, problems[:-odd], listener, in_float64)
            return self._decompose(batch, solution, problems[-odd:], listener, in_float64)

        def solve_one(index: int, backend: Backend = self.backend, share: Resources | None = None) -> None:
            resources = share or Resources(
                threads // concurrent, settings.cache_bytes // concurrent, WorkCounter()
            )
            strategy = Strategy(batch.problem(index), settings, shape.is_exact, in_float64)
            on_progress = listener and partial(solution.report, listener)
            DecompositionSolver(
                backend, self.gram, batch, solution, index, settings, resources, strategy, on_progress
            ).solve()
            solution.report(listener)

        if is_on_device(self.backend):
            return self.backend.side_by_side(self.gram, batch, problems, settings, solve_one)
        parallel_map(solve_one, problems[np.argsort(-sizes, kind="stable")].tolist(), concurrent)

    def _solve_short_ones_here(self, batch: Batch, solution: Solution, listener: Listener | None) -> None:
        """Fetch the rows of remote problems that are too short to be worth round trips."""
        short = solution.unfinished[batch.sizes[solution.unfinished] <= plan.MOST_FETCHED]
        groups = [short] if len(self.rows) <= plan.MOST_FETCHED and len(short) else list(short[:, None])
        self._solve_here(batch, solution, groups, listener)

    def _solve_here(
        self, batch: Batch, solution: Solution, groups: list[Indices], listener: Listener | None
    ) -> None:
        """Each group of problems, on its own rows in this process's memory."""

        def solve_group(problems: Indices) -> bool:
            part, variables = batch.only(problems)
            rows, places = np.unique(part.rows, return_inverse=True)
            local = replace(self, backend=self.backend.fetched(rows), rows=np.arange(len(rows)), classes=None)
            steps = solution.steps[problems]
            try:
                found = local.solve(part._replace(rows=places), solution.beta[variables], steps=steps)
            except Unbounded as endless:
                raise Unbounded(rows[endless.rows], endless.ray, endless.is_witness) from None
            found.steps -= steps
            solution.take_over(found, problems, variables)
            solution.report(listener)
            return found.gram is not None

        if any(parallel_map(solve_group, groups, self.settings.threads)):
            solution.gram = self.gram
