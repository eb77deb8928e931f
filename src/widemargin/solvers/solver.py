"""The way in: send each problem of a batch to the method that suits its size."""

from dataclasses import replace
from functools import cached_property, partial, singledispatch
from typing import TYPE_CHECKING, Any

import numpy as np

from widemargin.kernels.gram import Gram, centred, linear_centre
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.tiles import WORTH_A_THREAD, CallableTiles
from widemargin.runtime.threads import parallel_map, single_threaded_blas
from widemargin.solvers import small
from widemargin.solvers.conditions import assess
from widemargin.solvers.control import Control
from widemargin.solvers.line_cache import COST_WORTH_CACHING
from widemargin.solvers.outcome import UNFINISHED, Outcome, starting_outcome
from widemargin.solvers.polish import MOST_POLISHED_ROWS
from widemargin.solvers.problem import Batch, Floats, Indices, Problem, Solution

if TYPE_CHECKING:
    from widemargin.solvers.decomposition import Descent
    from widemargin.solvers.ledger import Ledger
    from widemargin.solvers.workspace import Workspace

_LONGEST_CHEAP_LINE = 3000


class Solver:
    """Solves any number of problems on the `rows` of one data set, with one kernel."""

    def __init__(
        self, kernel: Kernel, X: Any, rows: Indices, control: Control, sums_to_zero: bool = True
    ) -> None:
        self.kernel, self.X, self.rows, self.control = kernel, X, rows, control
        self.is_small = len(rows) <= MOST_POLISHED_ROWS
        self.centre: Floats | None = None  # subtracted from the rows; residuals and biases refer to it
        self.portion = 0.0, 1.0  # where the next batch starts in the progress bar, and how much it fills
        if kernel.name == "linear" and sums_to_zero:
            self.centre = linear_centre(X)

    @cached_property
    def gram(self) -> Gram:
        X = self.X if self.centre is None else centred(self.X, self.centre)
        return Gram(self.kernel, X, self.control.cache_bytes)

    def solve(self, batch: Batch, start: Floats, pulls: Floats | None = None) -> Outcome:
        """Solve each problem from its part of `start`, which is feasible. May raise `Unbounded`.

        `pulls` are K·start to float32's accuracy, if known. They save a pass over the kernel.
        """
        outcome = starting_outcome(batch, start)
        sizes = batch.offsets[1:] - batch.offsets[:-1]
        keeps_w = self.centre is not None and bool((batch.splits == sizes).all())
        if self.is_small or not keeps_w:
            self._try_small(batch, sizes, outcome, self.control)
        elif self._kernel_is_cheap(sizes):  # for about as long as keeping w would take
            most = min(self.control.max_steps, 3000 + 40 * self.X.shape[1])
            self._try_small(batch, sizes, outcome, replace(self.control, max_steps=most))
        unfinished = np.flatnonzero(outcome.status == UNFINISHED)
        if len(unfinished) and keeps_w:
            self._finish_linear(batch, unfinished, outcome)
        elif len(unfinished):
            self._finish(batch, unfinished, outcome, pulls)
        return outcome

    def _kernel_is_cheap(self, sizes: Indices) -> bool:
        """Whether problems of the linear kernel are so short that forming K beats keeping w."""
        many = len(sizes) >= 3 and (isinstance(self.X, np.ndarray) or self.X.shape[1] <= 1000)
        return bool(sizes.max() <= (_LONGEST_CHEAP_LINE if many else 200))

    @cached_property
    def _linear(self) -> Any:
        from widemargin.solvers.linear.solver import LinearSolver

        assert self.centre is not None
        return LinearSolver(self.X, self.centre, self.control)

    def _finish_linear(self, batch: Batch, unfinished: Indices, outcome: Outcome) -> None:
        linear, control = self._linear, self.control

        def solve_one(index: int) -> None:
            span = batch.span(index)
            point, outcome.status[index], outcome.steps[index] = linear.solve(
                batch.problem(index),
                outcome.beta[span],
                int(outcome.steps[index]),
                partial(self._report, outcome),
            )
            outcome.beta[span], _, outcome.residual[span], outcome.assessments[index] = point
            self._report(outcome, 0.0)

        with single_threaded_blas():
            parallel_map(solve_one, unfinished.tolist(), control.threads, control.cancel)

    def _threads(self, work: float) -> int:
        """Asking for the thread count takes longer than a tiny fit."""
        single = work < 20 * WORTH_A_THREAD or isinstance(self.gram.exact, CallableTiles)
        return 1 if single else self.control.threads

    def _try_small(self, batch: Batch, sizes: Indices, outcome: Outcome, control: Control) -> None:
        """Solve in compiled code what suits that. The rest stays unfinished."""
        count, size = len(sizes), int(sizes.max())
        tiles = self.gram.exact if self.is_small else self.gram.fast
        work = float(np.square(sizes, dtype=float).sum()) * tiles.cost
        if isinstance(tiles, CallableTiles) or not small.within_budget(tiles, size):
            return
        fitting = control.cache_bytes // small.line_bytes(tiles, size)
        wants_threads = count < 3 and work > 1e7  # which only the outer loop can give one problem
        # Long lines spill out of the processor's cache, and cheap values are then sooner computed again.
        outgrows = size > _LONGEST_CHEAP_LINE and tiles.cost < COST_WORTH_CACHING and not tiles.is_stored
        if not self.is_small and (wants_threads or outgrows or not fitting or np.isinf(batch.upper).any()):
            return
        threads = max(1, min(self._threads(work + 40_000 * count), fitting))
        together = max(
            1, min(int(1e7 / (size * size * tiles.cost)), count // (4 * threads) + 3 * (threads == 1), 64)
        )
        idle: list[small.SmallSolver] = []

        def solve_some(first: int) -> None:
            if control.stop_reason(0) is None:
                try:
                    solver = idle.pop()
                except IndexError:
                    solver = small.SmallSolver(self.gram, tiles, size, polished=self.is_small)
                solver.solve(batch, range(first, min(first + together, count)), control, outcome)
                idle.append(solver)
                self._report(outcome, 0.0)

        parallel_map(solve_some, range(0, count, together), threads)

    def _report(self, outcome: Outcome, under_way: float) -> None:
        if self.control.on_point is not None:
            self.control.on_point(outcome.beta)
        if self.control.on_progress is not None:
            done = np.count_nonzero(outcome.status != UNFINISHED)
            start, length = self.portion
            self.control.on_progress(start + length * float(done + under_way) / len(outcome.status))

    def _finish(
        self, batch: Batch, unfinished: Indices, outcome: Outcome, pulls: Floats | None = None
    ) -> None:
        from widemargin.solvers.decomposition import Descent
        from widemargin.solvers.ledger import Ledger

        control, sizes = self.control, np.diff(batch.offsets)[unfinished]
        threads = self._threads(float(sizes.max()) ** 2 * self.gram.fast.cost * len(sizes))
        # Problems side by side need no waiting for each other, unless one is most of the work.
        abreast = min(threads, len(sizes)) if sizes.max() ** 2 * 2 < np.sum(sizes**2.0) else 1

        if 1 < abreast < len(sizes) < 4 * abreast and (odd := len(sizes) % abreast):
            # The odd ones out would leave threads idle, so they go afterwards and share them all.
            self._finish(batch, unfinished[:-odd], outcome, pulls)
            return self._finish(batch, unfinished[-odd:], outcome, pulls)

        def solve_one(index: int) -> None:
            problem, span = batch.problem(index), batch.span(index)
            ledger = Ledger(self.gram, problem.rows, threads // abreast, control.cache_bytes // abreast)
            descent = Descent(problem, ledger, control, lambda fraction: self._report(outcome, fraction))
            start, steps = outcome.beta[span], int(outcome.steps[index])
            if pulls is not None and steps == 0 and not self.is_small:
                solution = descent.run(start, open_view=partial(_known_view, pulls[span]))
            else:
                solution = self._descend(descent, start, steps)
            self._store(batch, index, solution, outcome)
            outcome.evaluations[index] += ledger.evaluations

        parallel_map(
            solve_one, unfinished[np.argsort(-sizes, kind="stable")].tolist(), abreast, control.cancel
        )

    def _descend(self, descent: "Descent", start: Floats, steps: int) -> Solution:
        return descent.run(start, steps, self.is_small)

    def _store(self, batch: Batch, index: int, solution: Solution, outcome: Outcome) -> None:
        span = batch.span(index)
        outcome.beta[span], outcome.residual[span], outcome.status[index], outcome.steps[index] = solution
        outcome.assessments[index] = assess(batch.problem(index), outcome.beta[span], outcome.residual[span])
        self._report(outcome, 0.0)


def _known_view(pulls: Floats, problem: Problem, beta: Floats, ledger: "Ledger") -> "Workspace":
    from widemargin.solvers.workspace import Workspace

    ledger.record_move(2 * float(np.square(beta).sum()))  # the pulls bring their rounding with them
    return Workspace(problem, beta.copy(), problem.target - pulls, ledger)


@singledispatch
def solver_for(X: Any, kernel: Kernel, rows: Indices, control: Control, sums_to_zero: bool = True) -> Solver:
    """The solver that suits where X is. Rows that lie on a cluster register their own."""
    return Solver(kernel, X, rows, control, sums_to_zero)
