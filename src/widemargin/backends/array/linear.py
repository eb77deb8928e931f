"""Products with w on a device: the part of a `LinearOperator` that assembles and certifies a linear model."""

from collections.abc import Iterator

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.gemm import slices
from widemargin.runtime.device import Device, DeviceArray

_MOST_STRETCHES = 64  # that share a product, in which each has zeros for the others' rows


class ArrayLinearOperator:
    local_rows = None

    def __init__(self, X: DeviceArray, centre: Floats | None, device: Device) -> None:
        self.X, self.device, self.width = X, device, X.shape[1]
        with device.active():
            self.centre = device.upload(np.zeros(self.width) if centre is None else centre)

    def _parts(self, offsets: Indices, rows: Indices) -> Iterator[tuple[slice, Indices, DeviceArray]]:
        """Some of the rows at a time: their span, each one's stretch, and their values less the centre."""
        device, owners = self.device, np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        size, edges = (
            device.tile_values() // max(self.width, _MOST_STRETCHES),
            offsets[::_MOST_STRETCHES].tolist(),
        )
        for begin, end in zip(edges, [*edges[1:], len(rows)], strict=True):
            for piece in slices(end - begin, size):
                part = slice(begin + piece.start, begin + piece.stop)
                yield part, owners[part], device.rows(self.X, rows[part]) - self.centre

    def scores(self, offsets: Indices, rows: Indices, weights: Floats) -> Floats:
        device, out = self.device, np.empty(len(rows))
        with device.active():
            w = device.upload(weights)
            for part, owners, values in self._parts(offsets, rows):
                out[part] = device.download(device.xp.sum(values * device.rows(w, owners), axis=1))
        return out

    def combine(self, offsets: Indices, rows: Indices, beta: Floats) -> Floats:
        device, out = self.device, np.zeros((len(offsets) - 1, self.width))
        present = np.flatnonzero(beta)
        with device.active():
            for part, owners, values in self._parts(present.searchsorted(offsets), rows[present]):
                stretches = np.arange(owners[0], owners[-1] + 1)
                factors = np.where(owners == stretches[:, None], beta[present[part]], 0.0)
                out[stretches] += device.download(device.upload(factors) @ values)
        return out

    def to_features(self, weights: Floats) -> Floats:
        return weights

    def from_features(self, weights: Floats) -> Floats:
        return weights
