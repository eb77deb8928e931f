"""A model's sums on a device, in float64. Its vectors go there once, and stay for as long as it lives."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from widemargin.backends.array.backend import as_floats
from widemargin.kernels.gemm import Frame, GemmTiles, slices
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import is_dense
from widemargin.kernels.sweep import Array, Weights
from widemargin.runtime.device import Device, DeviceArray
from widemargin.runtime.interrupts import check_interrupts

_USUAL_ROWS = 4096  # in a call, for which the tiles are shaped
_MOST_SCORES = 1 << 24  # on the host at a time


class DeviceExpansion:
    """`vectors` are w for a linear kernel, which needs no `weights`."""

    def __init__(self, kernel: Kernel, vectors: Any, weights: Weights | None, device: Device) -> None:
        if kernel.is_supplied or not is_dense(vectors):
            kind = f"a {kernel.name} kernel" if kernel.is_supplied else "sparse vectors"
            raise ValueError(
                f"A model with {kind} can't predict on a GPU. Use device='cpu', with X on the host."
            )
        self.device, self.weights = device, weights
        self.count = len(vectors) if weights is None else len(weights.starts) - 1
        with device.active():
            self.vectors = device.upload(vectors.astype(np.float64, copy=False))
            if weights is not None:
                self.frame = Frame.choose(kernel.formula, vectors)
                operand = self.frame.operand(self.vectors, device)
                self.tiles = GemmTiles(kernel.formula, operand, operand)
                self.bands = self.tiles.bands(operand.numbers, weights, _USUAL_ROWS) if len(vectors) else []

    def sums(self, X: Array | DeviceArray) -> Iterator[Array]:
        """For some rows at a time, a row for each sum. X is on the device, or is a NumPy array."""
        device = self.device
        size = min(
            device.tile_values() // X.shape[1], _MOST_SCORES // self.count, device.tile_values() // self.count
        )
        for part in slices(X.shape[0], size):
            check_interrupts()
            with device.active():
                rows = device.upload(as_floats(X[part])) if is_dense(X) else X[part, :]
                sums = device.download(self._sums(rows))
            yield sums

    def _sums(self, rows: DeviceArray) -> DeviceArray:
        xp = self.device.xp
        if self.weights is None:
            return self.vectors @ xp.astype(rows, xp.float64, copy=False).T
        left = self.frame.operand(rows, self.device)
        return self.tiles.summed(left, range(rows.shape[0]), self.bands, self.count, 1)
