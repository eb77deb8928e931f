"""Kernel rows kept on the device, for one problem or for many."""

import numpy as np

from widemargin.dual.problem import Indices
from widemargin.kernels.gemm import GemmTiles, Operand, slices, sum_in_runs, whole_runs
from widemargin.kernels.sweep import Array
from widemargin.runtime.device import DeviceArray


class KernelCache:
    """The values between any row of the data and the rows `left`. They are added while there is room."""

    def __init__(self, tiles: GemmTiles, left: Operand, room: int) -> None:
        self.tiles, self.left, self.device = tiles, left, tiles.device
        xp, shape = self.device.xp, (room, len(left.numbers))
        dtype = xp.float32 if tiles.dtype == np.float32 else xp.float64
        self.values = xp.empty(shape, dtype=dtype, device=self.device.place)
        self.nbytes = shape[0] * shape[1] * np.dtype(tiles.dtype).itemsize
        self.slots = np.full(len(tiles.right.numbers), -1)  # of each row of the data, in `values`
        self.used, self.is_full = 0, False

    def fill(self, rows: Indices, threads: int) -> int | None:
        """Add those that are missing. Returns the values computed, or None if they don't fit."""
        missing, first = np.unique(rows[self.slots[rows] < 0]), self.used
        if first + len(missing) > self.values.shape[0]:
            self.is_full = True
            return None

        def keep(band: slice, part: slice, values: DeviceArray) -> None:
            self.values[first + band.start : first + band.stop, part] = values

        if len(missing):
            self.tiles.each_tile(self.left, range(self.values.shape[1]), missing, keep, threads)
            self.slots[missing], self.used = np.arange(first, first + len(missing)), first + len(missing)
        return len(missing) * self.values.shape[1]

    def squares(self, rows: Indices, columns: Indices) -> list[Array]:
        """For each problem, its rows' values in its columns, on the host. Both have a row a problem."""
        device, squares = self.device, list[Array]()
        slots, places = device.upload(self.slots[rows]), device.upload(columns)
        for part in slices(len(rows), self.tiles.tile_values // (rows.shape[1] * columns.shape[1])):
            squares.extend(device.download(self.values[slots[part, :, None], places[part, None, :]]))
        return squares

    def products(self, rows: list[Indices], factors: list[Array], columns: DeviceArray | None) -> DeviceArray:
        """For each problem, the weighted sum of its rows in its `columns`; or in all, if it is alone."""
        device, count, terms = self.device, len(rows), whole_runs(max(map(len, rows)))
        slots, padded = np.zeros((count, terms), np.int64), np.zeros((count, 1, terms), self.tiles.dtype)
        for number, (own, own_factors) in enumerate(zip(rows, factors, strict=True)):
            slots[number, : len(own)], padded[number, 0, : len(own)] = self.slots[own], own_factors
        slots, padded = device.upload(slots), device.upload(padded)
        width = self.values.shape[1] if columns is None else columns.shape[1]
        total, size = (
            device.zeros((count, width)),
            whole_runs(1 + self.tiles.tile_values // (2 * count * width)),
        )
        for first in range(0, terms, size):
            span = slice(first, min(first + size, terms))
            if columns is None:
                values = device.take(self.values, slots[0, span])[None, ...]
            else:
                values = self.values[slots[:, span, None], columns[:, None, :]]
            total += sum_in_runs(device, padded[..., span], values)[:, 0, :]
        return total
