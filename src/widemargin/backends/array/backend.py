"""The back end for dense rows on a device."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from widemargin.backends.array.kernel import ArrayGram
from widemargin.backends.array.linear import ArrayLinearOperator
from widemargin.backends.array.stack import Start
from widemargin.backends.array.subproblem import ArraySubproblem
from widemargin.backends.array.together import Group, Open, alone, groups
from widemargin.backends.cpu.backend import CpuBackend
from widemargin.dual.problem import Batch, Floats, Indices, Problem
from widemargin.kernels.centring import SAMPLED_ROWS, linear_centre
from widemargin.kernels.gemm import Frame, GemmTiles, slices
from widemargin.kernels.inspection import evenly_spaced
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import medians
from widemargin.kernels.summaries import erratic
from widemargin.kernels.sweep import Array
from widemargin.kernels.tiles import Tiles
from widemargin.runtime.device import Device, DeviceArray
from widemargin.runtime.threads import parallel_map, single_threaded_blas
from widemargin.solvers.backend import Backend, Resources, Result, WorkCounter
from widemargin.solvers.settings import Settings

_CELLS_FETCHED = 1 << 22  # at a time, for a checksum


def as_floats(X: Array) -> Array:
    """In float32 if that holds every value of their type, and otherwise in float64."""
    return X.astype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64, copy=False)


class ArrayBackend:
    """A `DeviceBackend`. X is a matrix of float32 or float64 on the device."""

    is_local, is_dense = False, True

    def __init__(self, X: DeviceArray, device: Device) -> None:
        self.X, self.device = X, device
        self.shape: tuple[int, ...] = tuple(X.shape)
        self._open: Open = alone

    @classmethod
    def from_host(cls, X: Array, device: Device) -> "ArrayBackend":
        with device.active():
            return cls(device.upload(as_floats(X)), device)

    def take(self, rows: Indices) -> Floats:
        with self.device.active():
            some = self.device.download(self.device.take(self.X, self.device.upload(rows)))
        return some.astype(np.float64, copy=False)

    def fetched(self, rows: Indices) -> CpuBackend:
        return CpuBackend(self.take(rows))

    def subset(self, rows: Indices) -> "ArrayBackend":
        with self.device.active():
            return ArrayBackend(self.device.rows(self.X, rows), self.device)

    def rescaled(self, factors: Floats) -> "ArrayBackend":
        with self.device.active():
            return ArrayBackend(self.X * self.device.upload(factors), self.device)

    def checksum(self, are_numbers: bool) -> bytes:
        everything, size = np.arange(self.shape[0]), _CELLS_FETCHED // self.shape[1]
        return b"".join(
            self.fetched(everything[part]).checksum(True) for part in slices(len(everything), size)
        )

    def _sample(self, rows: Indices | None = None) -> Floats:
        return self.take(evenly_spaced(np.arange(self.shape[0]) if rows is None else rows, SAMPLED_ROWS - 1))

    @np.errstate(over="ignore", invalid="ignore")
    def _by_row(
        self, rows: Indices, origin: Floats, summary: Callable[[DeviceArray], list[DeviceArray]]
    ) -> Floats:
        """Some figures for each of the rows less the origin, in float64. A row for each figure."""
        device = self.device

        def parts() -> Iterator[DeviceArray]:
            shift = device.upload(origin)
            for part in slices(len(rows), device.tile_values() // self.shape[1]):
                yield device.xp.stack(summary(device.rows(self.X, rows[part]) - shift))

        with device.active():
            return device.download(device.xp.concat(list(parts()), axis=1))

    @np.errstate(over="ignore", invalid="ignore")
    def first_duplicates(self, rows: Indices, tags: Array) -> Indices:
        """Equal rows have equal projections, but for rounding. Only those with such a match are fetched."""
        xp, width = self.device.xp, self.shape[1]
        with self.device.active():
            along = self.device.upload(erratic(np.arange(width), 0))
        places, sizes = self._by_row(
            rows, medians(self._sample(rows)), lambda some: [some @ along, xp.sum(xp.abs(some), axis=1)]
        )
        order, firsts = places.argsort(), np.arange(len(rows))
        # Whatever lies between two equal rows is within their rounding too, but its own may be smaller.
        low, high = (places[order] + side * (width + 2) * 2.0**-52 * sizes[order] for side in (-1, 1))
        is_apart = np.maximum.accumulate(high)[:-1] < np.minimum.accumulate(low[::-1])[::-1][1:]
        suspects = np.sort(order[~(np.append(True, is_apart) & np.append(is_apart, True))])
        if len(suspects):
            found = self.fetched(rows[suspects]).first_duplicates(np.arange(len(suspects)), tags[suspects])
            firsts[suspects] = suspects[found]
        return firsts

    @np.errstate(over="ignore", invalid="ignore")
    def variance(self, rows: Indices, weights: Floats) -> float:
        """Measuring from one of the data's own values makes constant data exactly constant."""
        xp, origin = self.device.xp, self.take(rows[:1])[0, :1]

        def moments(some: DeviceArray) -> list[DeviceArray]:
            means = xp.mean(some, axis=1)
            some -= means[:, None]
            return [means, self.device.squared_norms(some)]

        (means, squares), shares = self._by_row(rows, origin, moments), weights / weights.sum()
        return float(shares @ (squares / self.shape[1] + (means - shares @ means) ** 2))

    def projections(self, seed: int) -> Floats:
        with self.device.active():
            along = self.device.upload(erratic(np.arange(self.shape[1]), seed))
        return self._by_row(np.arange(self.shape[0]), np.zeros(1), lambda some: [some @ along])[0]

    def linear_centre(self) -> Floats:
        return linear_centre(self._sample())

    def linear_operator(
        self, centre: Floats | None, threads: Callable[[], int], constant: float = 0.0
    ) -> Any:
        assert not constant, "LinearSVC and LinearSVR have no device"
        return ArrayLinearOperator(self.X, centre, self.device)

    def kernel_operator(self, kernel: Kernel, centre: Floats | None, settings: Settings) -> Any:
        frame = Frame.choose(kernel.formula, self._sample())
        return ArrayGram(
            kernel, frame if centre is None else frame._replace(centre=centre), self.X, self.device
        )

    def subproblem(
        self, tiles: Tiles, problem: Problem, beta: Floats, gradient: Floats, resources: Resources
    ) -> ArraySubproblem:
        assert isinstance(tiles, GemmTiles)
        return self._open(tiles, Start(problem, beta, gradient, resources))

    def side_by_side(
        self,
        gram: ArrayGram,
        batch: Batch,
        problems: Indices,
        settings: Settings,
        solve_one: Callable[[int, Backend, Resources], None],
    ) -> None:
        """On a GPU problems share launches. On the host, where arithmetic costs most, they share cores."""
        tiles = gram.exact if batch.is_hard else gram.fast  # with which `Strategy` starts
        room, threads = self.device.cache_bytes(settings.cache_bytes), settings.threads

        def solve(indices: list[int], threads: int, room: int, member: int, opening: Open = alone) -> None:
            own = copy(self)
            own._open = opening
            solve_one(indices[member], own, Resources(threads, room, WorkCounter()))

        if not self.device.is_gpu:
            count = min(threads, len(problems))
            with single_threaded_blas():
                work = partial(solve, problems.tolist(), threads // count, room // count)
                parallel_map(work, range(len(problems)), count)
            return
        for indices, rows in groups(gram, tiles, batch, problems, room):
            if rows is None:
                solve(indices, 1, room, 0)
            else:  # those that go on alone share what the group's cache has left
                group = Group(gram, tiles, len(indices), rows, threads)
                group.run(partial(solve, indices, 1, self.device.cache_bytes(room) // len(indices)))
                del group  # before the next takes its memory

    def with_retries(self, work: Callable[[], Result]) -> Result:
        return work()
