"""Problems' variables on the device, a row for each problem. One launch serves all that take a step."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from widemargin.backends.array.cache import KernelCache
from widemargin.backends.cpu.cache import READING, room_for_rows
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.gemm import GemmTiles, Operand
from widemargin.kernels.sweep import Array
from widemargin.runtime.device import DeviceArray, Places
from widemargin.runtime.vectors import padded
from widemargin.solvers.backend import Resources

_FIRST = np.zeros(1, np.int64)  # stands in for a working set that is empty


class Variables(NamedTuple):
    """Problems × variables. Short problems are padded with variables that can't move."""

    beta: DeviceArray
    gradient: DeviceArray
    lower: DeviceArray
    upper: DeviceArray


class Start(NamedTuple):
    problem: Problem
    beta: Floats
    gradient: Floats
    resources: Resources


class Selection(NamedTuple):
    """Asks for the last working set, and for the `most` worst violators of each kind besides."""

    number: int  # of the problem, in the stack
    members: Indices
    most: int


class Members(NamedTuple):
    number: int
    places: Indices


class Update(NamedTuple):
    number: int
    places: Indices
    values: Floats
    changes: Floats


class Stack:
    """Several problems need a `shared` cache, with room for all their rows. A lone one may have its own.

    The methods that take a list of requests, in the order of the problems, answer each of them.
    """

    def __init__(
        self,
        tiles: GemmTiles,
        problems: Sequence[Problem],
        variables: Variables,
        resources: Sequence[Resources],
        shared: KernelCache | None = None,
    ) -> None:
        self.tiles, self.problems, self.variables, self.resources = tiles, problems, variables, resources
        self.device, self.shared, self.threads = tiles.device, shared, resources[0].threads
        self.width = width = variables.beta.shape[1]
        upload = self.device.upload
        epsilons = np.array([[problem.epsilon] for problem in problems])
        self._epsilons = upload(epsilons) if epsilons.any() else None
        self._in_first_sum = None
        if any(problem.split < len(problem.rows) for problem in problems):
            splits, xp = upload(np.array([[problem.split] for problem in problems])), self.device.xp
            self._in_first_sum = xp.arange(width, dtype=xp.int64, device=self.device.place) < splits
        # Each variable's column in the cache, on the host and on the device.
        self._columns, self._device_columns = np.arange(width)[None], None
        if shared is not None and (
            len(problems) > 1 or not np.array_equal(problems[0].rows, shared.left.numbers)
        ):
            self._columns = shared.left.numbers.searchsorted(_stacked([problem.rows for problem in problems]))
            self._device_columns = upload(self._columns)

    @classmethod
    def at(cls, tiles: GemmTiles, starts: Sequence[Start], shared: KernelCache | None = None) -> "Stack":
        table = np.zeros((len(Variables._fields), len(starts), max(len(start.beta) for start in starts)))
        for number, (problem, beta, gradient, _) in enumerate(starts):
            table[:, number, : len(beta)] = beta, gradient, problem.lower, problem.upper
        problems, _, _, resources = zip(*starts, strict=True)
        return cls(tiles, problems, Variables(*map(tiles.device.upload, table)), resources, shared)

    @cached_property
    def _left(self) -> Operand:
        """A lone problem's rows, gathered once."""
        return self.tiles.left.take(self.problems[0].rows)

    @cached_property
    def cache(self) -> KernelCache | None:
        if self.shared is not None:
            return self.shared
        room = room_for_rows(self.tiles, self.width, self.width, self.resources[0].cache_bytes)
        if room is None:
            return None
        with self.device.active():
            return KernelCache(self.tiles, self._left, room)

    def scores(self) -> DeviceArray:
        """Problems × kinds × variables: each sum's rising scores, and its falling scores negated.

        They are those of `dual/conditions.py`, and −inf where a variable can't move that way.
        """
        xp, (beta, gradient, lower, upper), epsilon = self.device.xp, self.variables, self._epsilons
        rising, falling = gradient, -gradient
        if epsilon is not None:
            rising = rising + xp.where(beta < 0, epsilon, -epsilon)
            falling = falling + xp.where(beta > 0, epsilon, -epsilon)
        kinds = [(beta < upper, rising), (beta > lower, falling)]
        if (first := self._in_first_sum) is not None:
            kinds = [(moves & own, scores) for own in (first, ~first) for moves, scores in kinds]
        return xp.stack([xp.where(moves, scores, self._lowest) for moves, scores in kinds], axis=1)

    @cached_property
    def _lowest(self) -> DeviceArray:
        return self.device.zeros((1,)) - np.inf

    def candidates(self, requests: Sequence[Selection]) -> list[Floats]:
        """Three rows: the places, β and gradient. Places may repeat, or be padding."""
        device, xp, scores = self.device, self.device.xp, self.scores()
        numbers = np.array([request.number for request in requests])
        members = _stacked([request.members if len(request.members) else _FIRST for request in requests])
        table = device.upload(np.column_stack([numbers, members]))
        numbers, members = table[:, 0], table[:, 1:]
        if len(requests) < len(self.problems):
            scores = device.take(scores, numbers)
        starts = xp.arange(0, scores.shape[0] * scores.shape[1] * self.width, self.width, device=device.place)
        cells = xp.reshape(starts, (len(requests), -1, 1)) + members[:, None, :]
        device.put(xp.reshape(scores, (-1,)), xp.reshape(cells, (-1,)), self._lowest)
        best = device.largest(scores, min(self.width, max(request.most for request in requests)))
        places = xp.concat([xp.reshape(best, (len(requests), -1)), members], axis=1)
        state = [values[numbers[:, None], places] for values in self.variables[:2]]
        return list(device.download(xp.stack([xp.astype(places, xp.float64), *state], axis=1)))

    def kernels(self, requests: Sequence[Members]) -> list[Array]:
        """The kernel among each one's members, on the host. Its rows are padded to whole vectors."""
        rows = [self.problems[number].rows[places] for number, places in requests]
        computed = None if self.cache is None else self.cache.fill(np.concatenate(rows), self.threads)
        if self.cache is None or computed is None:
            self.resources[0].work.add_values(len(rows[0]) ** 2, self.tiles)
            return [self.tiles.block(rows[0], rows[0], self.threads)]
        for number, _ in requests:
            self.resources[number].work.add_values(computed // len(requests), self.tiles)
        columns = _stacked(
            [self._columns[number, places] for number, places in requests], padded(max(map(len, rows)))
        )
        squares = self.cache.squares(_stacked(rows), columns)
        return [square[: len(own)] for square, own in zip(squares, rows, strict=True)]

    def update(self, requests: Sequence[Update]) -> list[None]:
        device, beta = self.device, self.device.xp.reshape(self.variables.beta, (-1,))
        cells = np.concatenate([request.number * self.width + request.places for request in requests])
        if len(cells):
            values = np.concatenate([request.values for request in requests])
            device.put(beta, device.upload(cells), device.upload(values))
            self.subtract(requests)
        return [None] * len(requests)

    def subtract(self, requests: Sequence[Update], stale: Places | None = None) -> None:
        """Apply the changes to the gradient; for a lone problem, at least to its `stale` entries."""
        device, gradient = self.device, self.variables.gradient
        numbers = np.array([request.number for request in requests])
        rows = [self.problems[request.number].rows[request.places] for request in requests]
        changes = [request.changes for request in requests]
        if (cache := self.cache) is not None:
            held = [cache.slots[own] >= 0 for own in rows]
            if any(own.any() for own in held):
                columns = None if self._device_columns is None else device.rows(self._device_columns, numbers)
                cached = [each[own] for each, own in zip(rows, held, strict=True)]
                factors = [-each[own] for each, own in zip(changes, held, strict=True)]
                device.add_to_rows(gradient, numbers, cache.products(cached, factors, columns))
            for number, own in zip(numbers, held, strict=True):
                self.resources[number].work.cycles += READING * self.width * np.count_nonzero(own)
            rows, changes = [rows[0][~held[0]]], [changes[0][~held[0]]]  # a shared cache has them all
        stale = range(self.width) if stale is None else stale
        if len(rows[0]) and len(stale):
            product = self.tiles.product_on_device(self._left, stale, rows[0], -changes[0], self.threads)
            device.add_to_rows(gradient[0, :], stale, product)
            self.resources[0].work.add_values(len(stale) * len(rows[0]), self.tiles)


def _stacked(parts: Sequence[Indices], width: int = 0) -> Indices:
    """A row for each, padded with its own first entry."""
    table = np.empty((len(parts), width or max(map(len, parts))), np.int64)
    for row, part in zip(table, parts, strict=True):
        row[: len(part)], row[len(part) :] = part, part[0]
    return table
