"""The kernel among rows that lie on a device."""

from functools import cached_property

import numpy as np

from widemargin.backends.array.cache import KernelCache
from widemargin.dual.problem import Floats
from widemargin.kernels import sweep
from widemargin.kernels.gemm import FAR, Frame, GemmTiles, Operand
from widemargin.kernels.gram import Gram
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.sweep import Array, Formula, Weights
from widemargin.runtime.device import Device, DeviceArray

_ROUGHEST = 3000.0  # the median reach, beyond which float32 would have most values recomputed
_SEGMENTS_AT_ONCE = 64
# Kernel values that take about as long as the launches and transfers of one product.
_LAUNCHES_ON_GPU, _LAUNCHES_ON_HOST = 3e6, 1e4
_SPARE_ROWS = 512  # on a GPU, a round's launches and transfers cost more than a working set's kernel rows
_PROBE = 256  # the order of a product that is large enough for a library to send it to tensor cores


class ArrayTiles(GemmTiles):
    def __init__(self, formula: Formula, rows: Operand) -> None:
        super().__init__(formula, rows, rows)
        if rows.norms is not None:  # as for the compiled tile, to which the solver's thresholds are tuned
            self.cost = 2.3 * (0.3 + rows.rows.shape[1] / 32)
        self.spare_rows = _SPARE_ROWS if self.device.is_gpu else 0

    def products(
        self, left_rows: Array, right_rows: Array, coefficients: Array, segments: Array, threads: int = 1
    ) -> Array:
        """Products whose rows overlap, or that are short, become the sums of one pass."""
        out, segments = np.zeros(len(left_rows)), segments[segments[:, 0] < segments[:, 1]]
        overhead = _LAUNCHES_ON_GPU if self.device.is_gpu else _LAUNCHES_ON_HOST
        for first in range(0, len(segments), _SEGMENTS_AT_ONCE):
            some = segments[first : first + _SEGMENTS_AT_ONCE]
            heights, widths = some[:, 1] - some[:, 0], some[:, 3] - some[:, 2]
            lefts, rights = _ranges(some[:, 0], heights), _ranges(some[:, 2], widths)
            left, places = np.unique(left_rows[lefts], return_inverse=True)
            right, positions = np.unique(right_rows[rights], return_inverse=True)
            if len(left) * len(right) > heights @ widths + overhead * (len(some) - 1):
                out += super().products(left_rows, right_rows, coefficients, some, threads)
            else:
                weights = Weights(np.append(0, widths.cumsum()), positions, coefficients[rights])
                sums = self.sums(left, right, weights, threads)
                out[lefts] = sums[np.arange(len(some)).repeat(heights), places]
        return out


def _ranges(starts: Array, sizes: Array) -> Array:
    return np.arange(sizes.sum()) + (starts + sizes - sizes.cumsum()).repeat(sizes)


class ArrayGram:
    """A `KernelOperator`."""

    def __init__(self, kernel: Kernel, frame: Frame, X: DeviceArray, device: Device) -> None:
        self.kernel, self.device, self.size = kernel, device, X.shape[0]
        # Each has room for the whole kernel, so later batches, folds and values of C read it too.
        self.caches: dict[GemmTiles, KernelCache] = {}
        with device.active():
            self.exact = ArrayTiles(kernel.formula, rows := frame.operand(X, device))
            squares = None if kernel.is_radial else device.download(rows.norms)
        # The diagonal of a kernel of products, and what float32 makes of it, depend only on rows' lengths.
        self._lengths = None if squares is None else Gram(kernel, np.sqrt(squares)[:, None], 0)
        self.diagonal: Floats = np.ones(self.size) if self._lengths is None else self._lengths.diagonal

    @cached_property
    def _rounded(self) -> tuple[ArrayTiles, Floats | float]:
        rows, formula = self.exact.right, self.kernel.formula
        if self._lengths is None:
            reach = min(float(rows.reach.max()), FAR)
            suits = formula.pairwise == sweep.SQUARED and bool(np.median(rows.reach) < _ROUGHEST)
            roughness = 1 + reach + reach**0.5
        else:
            suits, roughness = self._lengths.fast.dtype == np.float32, self._lengths.roughness
        with self.device.active():
            if suits and has_true_float32(self.device):
                return ArrayTiles(formula, rows.in_float32(formula)), roughness
        return self.exact, 1.0

    @property
    def fast(self) -> ArrayTiles:
        return self._rounded[0]

    @property
    def roughness(self) -> Floats | float:
        return self._rounded[1]


def has_true_float32(device: Device) -> bool:
    """Whether products keep all 24 bits. Under TF32 or autocasting they don't, and float64 is used instead.

    Those settings are the whole program's, and each library has several, so they are tested and left alone.
    """
    xp, finest = device.xp, 1 + 2.0**-23
    identity = xp.eye(_PROBE, dtype=xp.float32, device=device.place)
    product = (identity * finest) @ identity
    return product.dtype == xp.float32 and bool(device.download(product[0, :1])[0] == finest)
