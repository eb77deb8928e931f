"""Which problems share launches: those whose rows' whole kernel has room on the device."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial

import numpy as np

from widemargin.backends.array.cache import KernelCache
from widemargin.backends.array.kernel import ArrayGram
from widemargin.backends.array.lockstep import LockStep
from widemargin.backends.array.stack import Stack, Start
from widemargin.backends.array.subproblem import ArraySubproblem
from widemargin.dual.problem import Batch, Indices
from widemargin.kernels.gemm import GemmTiles, whole_runs
from widemargin.kernels.tiles import WORTH_CACHING

_MOST_TOGETHER = 64  # problems, each of which takes a thread

Open = Callable[[GemmTiles, Start], ArraySubproblem]


def alone(tiles: GemmTiles, start: Start) -> ArraySubproblem:
    with tiles.device.active():
        return ArraySubproblem(Stack.at(tiles, [start]))


def groups(
    gram: ArrayGram, tiles: GemmTiles, batch: Batch, problems: Indices, room: int
) -> Iterator[tuple[list[int], Indices | None]]:
    """Some problems at a time, with the rows of the cache that they share; None for one that goes alone."""
    most_rows = (room / np.dtype(tiles.dtype).itemsize) ** 0.5
    most_variables = tiles.tile_values // whole_runs(1)  # whose update then takes the fewest terms in a tile
    is_wanted = len(problems) > 1 or tiles.cost >= WORTH_CACHING
    is_whole = tiles in gram.caches or (is_wanted and gram.size <= most_rows)
    group, widest, is_used = list[int](), 0, np.full(gram.size, is_whole)

    def closed() -> tuple[list[int], Indices | None]:
        return group, is_used.nonzero()[0] if is_whole or len(group) > 1 else None

    for index in problems.tolist():
        rows = batch.rows[batch.span(index)]
        is_full = len(group) == _MOST_TOGETHER or (len(group) + 1) * max(widest, len(rows)) > most_variables
        if group and not is_whole:
            is_full |= np.count_nonzero(is_used) + np.count_nonzero(~is_used[rows]) > most_rows
        if group and is_full:
            yield closed()
            group, widest, is_used = [], 0, np.full(gram.size, is_whole)
        group.append(index)
        widest, is_used[rows] = max(widest, len(rows)), True
    yield closed()


class Group:
    """Problems that go in lock-step over one cache. One that turns to float64 goes on alone."""

    def __init__(self, gram: ArrayGram, tiles: GemmTiles, size: int, rows: Indices, threads: int) -> None:
        self._tiles, self._lockstep = tiles, LockStep(gram.device, size, threads)
        self._has_opened = [False] * size
        with gram.device.active():
            self._cache = gram.caches.get(tiles) or KernelCache(tiles, tiles.left.take(rows), len(rows))
        if len(rows) == gram.size:
            gram.caches[tiles] = self._cache

    def run(self, work: Callable[[int, Open], None]) -> None:
        """`work` gets each member's number, and the function that opens its subproblems."""
        self._lockstep.run(lambda member: work(member, partial(self._open, member)))

    def _open(self, member: int, tiles: GemmTiles, start: Start) -> ArraySubproblem:
        has_opened, self._has_opened[member] = self._has_opened[member], True
        if has_opened or tiles is not self._tiles:
            self._lockstep.leave(member)
            return alone(tiles, start)
        ask = partial(self._lockstep.ask, member)
        stack, number = ask(-1, self._stacked, start)
        subproblem = ArraySubproblem(stack, number, ask)
        if len(stack.problems) > 1:
            # All their working sets' kernels cross to the host, so they get the size for stored values.
            subproblem.tiles = copy(tiles)
            subproblem.tiles.is_stored = True
        return subproblem

    def _stacked(self, starts: Sequence[Start]) -> list[tuple[Stack, int]]:
        stack = Stack.at(self._tiles, starts, self._cache)
        return [(stack, number) for number in range(len(starts))]
