"""The back end for rows in this process's memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from widemargin.backends.cpu.linear import CpuLinearOperator
from widemargin.backends.cpu.subproblem import CpuSubproblem
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels import centring, summaries
from widemargin.kernels.digests import row_digests
from widemargin.kernels.gram import Gram
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import is_dense, row_count
from widemargin.kernels.pieces import kept_as, rows_in_float64
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import Tiles, take
from widemargin.runtime.threads import thread_count
from widemargin.solvers.backend import Resources, Result
from widemargin.solvers.linear.rows import rescaled
from widemargin.solvers.settings import Settings


class CpuBackend:
    """X is a matrix, the kernel matrix if precomputed, or whatever a callable kernel takes.

    A dense matrix may have any real type and order, and its rows are taken in float64.
    """

    is_local = True

    def __init__(
        self, X: Any, is_precomputed: bool = False, has_items: bool = False, n_jobs: int | None = 1
    ) -> None:
        self.X, self._threads = X if has_items else kept_as(X), partial(thread_count, n_jobs)
        self.is_precomputed, self.has_items, self.is_dense = is_precomputed, has_items, is_dense(X)
        self.shape: tuple[int, ...] = getattr(X, "shape", None) or (row_count(X),)

    def take(self, rows: Indices) -> Any:
        return take(self.X, rows) if self.has_items else rows_in_float64(self.X, rows, self._threads)

    def fetched(self, rows: Indices) -> "CpuBackend":
        X = self.X[np.ix_(rows, rows)] if self.is_precomputed else take(self.X, rows)
        return CpuBackend(X, self.is_precomputed, self.has_items)

    def rescaled(self, factors: Floats) -> "CpuBackend":
        return CpuBackend(rescaled(self.X, factors))

    def first_duplicates(self, rows: Indices, tags: Array) -> Indices:
        return summaries.first_duplicates(self.X, rows, tags)

    def variance(self, rows: Indices, weights: Floats) -> float:
        return summaries.variance(self.X, rows, weights)

    def projections(self, seed: int) -> Floats:
        return summaries.projections(self.X, seed)

    def checksum(self, are_numbers: bool) -> bytes:
        from joblib import hash as hash_of_items

        return row_digests(self.X).tobytes() if are_numbers else hash_of_items(self.X).encode()

    def linear_centre(self) -> Floats:
        return centring.linear_centre(self.X)

    def linear_operator(
        self, centre: Floats | None, threads: Callable[[], int], constant: float = 0.0
    ) -> CpuLinearOperator:
        return CpuLinearOperator(self.X, centre, threads, constant)

    def kernel_operator(self, kernel: Kernel, centre: Floats | None, settings: Settings) -> Gram:
        return Gram(kernel, self.X, settings.cache_bytes, lambda: settings.threads, centre)

    def subproblem(
        self, tiles: Tiles, problem: Problem, beta: Floats, gradient: Floats, resources: Resources
    ) -> CpuSubproblem:
        return CpuSubproblem(tiles, problem, beta.copy(), gradient, resources)

    def with_retries(self, work: Callable[[], Result]) -> Result:
        return work()
