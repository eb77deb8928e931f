"""A `Subproblem` whose β and gradient are in this process's memory."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from widemargin.backends.cpu.cache import KernelCache
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.vectors import aligned_zeros, padded
from widemargin.solvers.backend import Resources, Subproblem, WorkingSet
from widemargin.solvers.kernel_rows import commit
from widemargin.solvers.plan import LARGEST_WORKING_SET
from widemargin.solvers.working_set import empty_selection, find_near, select_working_set

_ROUND = 150_000  # cycles of Python


def scattered(count: int, share: float) -> Indices:
    """Places that follow no period of the data's."""
    return np.flatnonzero(np.arange(count) * 0.6180339887498949 % 1 < share)


def kernel_among(
    tiles: Tiles,
    rows: Indices,
    memory: Array,
    resources: Resources,
    fill: Callable[[Array], bool] | None = None,
) -> tuple[Array, Array]:
    """A working set's kernel, from a cache if `fill` succeeds; and the memory to pass next time."""
    size, width = len(rows), padded(len(rows))
    if memory.size < size * width or memory.dtype != tiles.dtype:
        memory = aligned_zeros(width * width, tiles.dtype)
    kernel = memory[: size * width].reshape(size, width)
    if fill is None or not fill(kernel):
        tiles.square(rows, resources.threads, kernel)
        resources.work.add_values(size * size // 2, tiles)
    return kernel, memory


class CpuSubproblem:
    def __init__(
        self, tiles: Tiles, problem: Problem, beta: Floats, gradient: Floats, resources: Resources
    ) -> None:
        self.tiles = tiles
        self.problem = problem
        self.beta = beta
        self.resources = resources
        self.size = len(beta)
        self.gradient = np.zeros(padded(self.size))[: self.size]  # with room for whole vectors
        self.gradient[:] = gradient
        # If this is a part of another: that one, and these variables' places in it and in the whole problem.
        self.outer: Subproblem | None = None
        self.places = self.variables = np.arange(self.size)
        capacity = min(5 * self.size, LARGEST_WORKING_SET) + 8
        self._selection, self._selected = empty_selection(self.size, capacity), 0
        self._listed, self._changes = np.empty(max(capacity, self.size + 1), np.int64), np.empty(capacity)
        self._kernel = np.empty(0, tiles.dtype)  # memory for a working set's

    @property
    def ends(self) -> Floats:
        return self._selection.ends

    @property
    def members(self) -> Indices:
        """Of the working set."""
        return self._selection.members[: self._selected]

    def set_members(self, members: Indices) -> None:
        self._selection.members[: len(members)], self._selected = members, len(members)

    @cached_property
    def _cache(self) -> KernelCache | None:
        return KernelCache.if_worthwhile(self.tiles, self.problem.rows, self.resources)

    @property
    def is_cached(self) -> bool:
        return self._cache is not None and not self._cache.is_full

    def count_free(self) -> int:
        return len(self.problem.free_variables(self.beta))

    def count_support(self) -> int:
        return int(np.count_nonzero(self.beta))

    def select_working_set(self, most: int, fresh: int, all_free: bool, is_part: bool = False) -> float:
        """If this `is_part` of a subproblem that lies elsewhere too, its best scores count as violators."""
        if all_free:
            self.set_members(self.problem.free_variables(self.beta)[:most])
        selection = self._selection._replace(is_part=True) if is_part else self._selection
        state = self.problem, self.beta, self.gradient, selection
        self._selected, violation = select_working_set(
            *state, self._selected, most, min(fresh, 4 * self.size)
        )
        self.resources.work.cycles += 4 * self.size + _ROUND
        return float(violation)

    def working_set(self) -> WorkingSet:
        members, tiles = self.members, self.tiles
        if self._cache is not None or tiles.is_stored:
            members = np.sort(members)  # so that kernel rows are read from memory in order
        rows = self.problem.rows[members]
        fill = None if self._cache is None else partial(self._cache.fill, members)
        kernel, self._kernel = kernel_among(tiles, rows, self._kernel, self.resources, fill)
        return WorkingSet(self.problem, self.beta, self.gradient, members, kernel)

    def update(self, working_set: WorkingSet, values: Floats) -> float:
        count, squared_distance = commit(working_set.members, values, self.beta, self._listed, self._changes)
        self._subtract(self._listed[:count], self._changes[:count], slice(None))
        return float(squared_distance)

    def _subtract(self, moved: Indices, changes: Floats, stale: Indices | slice) -> None:
        """Bring at least the `stale` entries of the gradient up to date with these changes."""
        if self._cache is not None:
            moved, changes = self._cache.subtract(moved, changes, self.gradient)
        if len(moved) and self._cache is not None and isinstance(stale, slice):
            self._cache.admit(moved, self.problem.is_free(self.beta))
            moved, changes = self._cache.subtract(moved, changes, self.gradient)
        if len(moved):
            rows = self.problem.rows[stale]
            self.gradient[stale] -= self.tiles.product(
                rows, self.problem.rows[moved], changes, self.resources.threads
            )
            self.resources.work.add_values(len(rows) * len(moved), self.tiles)

    def near(self, reach: float) -> Indices:
        count = find_near(self.problem, self.beta, self.gradient, self.ends, reach, self._listed)
        return self._listed[:count].copy()

    def shrink(self, reach: float, most: float) -> "CpuSubproblem | None":
        places = self.near(reach)
        return self.part(places) if 0 < len(places) <= most * self.size else None

    def subsample(self, share: float) -> "CpuSubproblem":
        return self.part(scattered(self.size, share))

    def part(self, places: Indices) -> "CpuSubproblem":
        held = 0 if self._cache is None else self._cache.cached.values.nbytes
        resources = self.resources._replace(cache_bytes=self.resources.cache_bytes - held)
        inner = CpuSubproblem(
            self.tiles, self.problem.restricted(places), self.beta[places], self.gradient[places], resources
        )
        inner.outer, inner.places, inner.variables = self, places, self.variables[places]
        positions = places.searchsorted(self.members).clip(max=len(places) - 1)
        inner.set_members(positions[places[positions] == self.members])
        inner._kernel = self._kernel
        return inner

    def unshrink(self, inner: "CpuSubproblem") -> None:
        self._subtract(*self.take_beta_from(inner))
        self.gradient[inner.places] = inner.gradient

    def take_beta_from(self, inner: "CpuSubproblem") -> tuple[Indices, Floats, Indices]:
        """Returns the variables that moved, their changes, and the variables that `inner` left out."""
        places, self._kernel = inner.places, inner._kernel
        vars(inner).pop("_cache", None)
        changes, others = inner.beta - self.beta[places], np.ones(self.size, bool)
        self.beta[places], others[places] = inner.beta, False
        self.set_members(places[inner.members])
        return places[changes != 0], changes[changes != 0], others.nonzero()[0]

    def write_beta(self, out: Floats) -> None:
        if self.outer is not None:
            self.outer.write_beta(out)
        out[self.variables] = self.beta

    def read_gradient(self) -> Floats:
        return self.gradient

    def replace_gradient(self, gradient: Floats) -> None:
        self.gradient[:] = gradient
