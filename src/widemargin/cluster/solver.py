"""The way in for rows that lie on a cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from distributed import Client

from widemargin.cluster import linear
from widemargin.cluster.crew import Crew
from widemargin.cluster.gram import RemoteGram
from widemargin.cluster.loading import Check
from widemargin.cluster.rows import RemoteRows
from widemargin.cluster.workspace import ClusterWorkspace
from widemargin.kernels.kernel import Kernel
from widemargin.runtime.threads import MOST_THREADS
from widemargin.solvers.control import Control
from widemargin.solvers.decomposition import Descent
from widemargin.solvers.outcome import Outcome, starting_outcome
from widemargin.solvers.problem import Batch, Floats, Indices, Solution, Unbounded
from widemargin.solvers.solver import Solver, solver_for

ONE_BLOCK = 2048  # rows. A problem with no more is solved on the driver, as any block is
_CENTRING_ROWS = 127


class ClusterSolver(Solver):
    """Solves a batch's problems one after another, each on all the workers."""

    def __init__(
        self, kernel: Kernel, X: RemoteRows, rows: Indices, control: Control, sums_to_zero: bool = True
    ) -> None:
        some = X[rows[:: len(rows) // _CENTRING_ROWS + 1]] if kernel.name == "linear" else None
        super().__init__(kernel, some, rows, control, sums_to_zero)
        self.X, self.is_small = X, False

    @cached_property
    def gram(self) -> RemoteGram:
        return RemoteGram(self.kernel, self.X, self.centre)

    @cached_property
    def _linear(self) -> Any:
        assert self.centre is not None
        return linear.ClusterLinearSolver(self.X, self.centre, self.control)

    def solve(self, batch: Batch, start: Floats, pulls: Floats | None = None) -> Outcome:
        if len(self.rows) <= ONE_BLOCK:
            return self._on_the_driver(batch, start)
        outcome = starting_outcome(batch, start)
        for index, size in enumerate(np.diff(batch.offsets)):
            if size > ONE_BLOCK:
                keeps_w = self.centre is not None and linear.suits(batch.problem(index), self.X)
                (self._finish_linear if keeps_w else self._finish)(batch, np.array([index]), outcome)
                continue
            span, problem = batch.span(index), batch.problem(index)
            alone = Batch(np.array([0, size]), *problem[:5], np.array([problem.split]), problem.scale)
            found = self._on_the_driver(alone, start[span])
            outcome.beta[span], outcome.residual[span] = found[:2]
            for column, value in zip(outcome[2:], found[2:], strict=True):
                column[index] = value[0]
            self._report(outcome, 0.0)
        return outcome

    def _on_the_driver(self, batch: Batch, start: Floats) -> Outcome:
        rows, places = np.unique(batch.rows, return_inverse=True)
        quiet = replace(self.control, on_progress=None, on_point=None)
        solver = Solver(self.kernel, self.X[rows], np.arange(len(rows)), quiet)
        solver.centre = self.centre
        try:
            return solver.solve(batch._replace(rows=places), start)
        except Unbounded as endless:
            raise Unbounded(rows[endless.rows], endless.ray) from None

    def _descend(self, descent: Descent, start: Floats, steps: int) -> Solution:
        cache_bytes = descent.ledger.cache_bytes

        def go_on() -> Solution:
            nonlocal steps
            try:
                return descent.run(start, steps, open_view=ClusterWorkspace.start)
            finally:  # if a worker was lost, the next try starts here
                descent.record()
                steps = descent.blocks.steps
                descent.ledger.gram, descent.ledger.cache_bytes = self.gram, cache_bytes

        return self.X.crew.persevere(go_on)


@contextmanager
def spread(client: Client, X: Any, check: Check, n_jobs: int | None) -> Iterator[RemoteRows]:
    """Hold the rows of a Dask array or data frame on the workers, and free them at the end."""
    crew = Crew(client, X, check, n_jobs if n_jobs and n_jobs > 0 else MOST_THREADS)
    with ExitStack() as ending:
        ending.callback(crew.dismiss)
        rows = RemoteRows(crew)
        ending.callback(rows.release)
        yield rows


@solver_for.register(RemoteRows)
def _solver_for(
    X: RemoteRows, kernel: Kernel, rows: Indices, control: Control, sums_to_zero: bool = True
) -> Solver:
    return ClusterSolver(kernel, X, rows, control, sums_to_zero)
