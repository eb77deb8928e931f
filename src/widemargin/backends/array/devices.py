"""The GPUs that CuPy and PyTorch offer. All that differs between the two is here."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.gemm import slices
from widemargin.runtime.device import Device, DeviceArray

_LARGEST_TILE = 1 << 26  # values: a launch then takes a hundredth of the time that its memory traffic does
_SMALLEST_TILE = 1 << 16
_CELLS_SQUARED = 1 << 22  # at a time
_BYTES_FOR_A_VALUE = 128  # a tile and its temporaries take up to 32 a value, and get a quarter of the room
_INSTALL = (
    "It needs NVIDIA's driver, and either CuPy, which widemargin's `cuda` extra installs, or a CUDA build of "
    "PyTorch with array-api-compat. Or use the device 'cpu'."
)


class NoDeviceError(ValueError):
    """The device that was asked for can't be used."""


class Gpu(Device):
    """One thread at a time works on it, which also bounds the memory that tiles take."""

    is_gpu = True
    memory_errors: tuple[type[Exception], ...] = ()

    def __init__(self, xp: Any, place: Any, name: str) -> None:
        self.xp, self.place, self.name, self._lock = xp, place, name, threading.RLock()

    def free_bytes(self) -> int:
        """With what the library has freed, but kept for itself."""
        raise NotImplementedError

    def _selected(self) -> AbstractContextManager[Any]:
        return nullcontext()

    @contextmanager
    def active(self) -> Iterator[None]:
        with self._lock, self._selected():
            try:
                yield
            except self.memory_errors as error:
                raise MemoryError(
                    f"The GPU {self.name} is out of memory. A fit needs about 24 bytes for each cell of X. "
                    "Free what else is on it, use fewer rows, or use device='cpu'."
                ) from error

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        return self.xp.asarray(np.require(array, None, ["C", "A", "W"]), device=self.place)

    def adopt(self, array: DeviceArray) -> DeviceArray:
        """A user's array that is on this device already."""
        return array

    def take(self, array: DeviceArray, places: DeviceArray) -> DeviceArray:
        return self.xp.take(array, places, axis=0)

    def largest(self, scores: DeviceArray, count: int) -> DeviceArray:
        return self.xp.argsort(scores, axis=-1, stable=False)[..., -count:]

    def squared_norms(self, rows: DeviceArray) -> DeviceArray:
        """The standard `vecdot` would be a batch of tiny matrix products."""
        norms = self.zeros((rows.shape[0],))
        for part in slices(rows.shape[0], _CELLS_SQUARED // rows.shape[1]):
            norms[part] = self.xp.sum(rows[part, :] * rows[part, :], axis=1)
        return norms

    def tile_values(self) -> int:
        return max(_SMALLEST_TILE, min(_LARGEST_TILE, self.free_bytes() // _BYTES_FOR_A_VALUE))

    def cache_bytes(self, asked: int) -> int:
        """`cache_size` is meant for the host's memory."""
        return self.free_bytes() // 2


class CupyGpu(Gpu):
    def __init__(self, index: int) -> None:
        self._cupy = cupy = import_module("cupy")
        super().__init__(import_module("array_api_compat.cupy"), cupy.cuda.Device(index), f"cuda:{index}")
        self.memory_errors = (cupy.cuda.memory.OutOfMemoryError,)

    def _selected(self) -> AbstractContextManager[Any]:
        """CuPy computes on the thread's current device, wherever the operands are."""
        return self._cupy.cuda.Device(self.place.id)

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        return self._cupy.asarray(np.ascontiguousarray(array))

    def download(self, array: DeviceArray) -> NDArray[Any]:
        return array.get()

    def adopt(self, array: DeviceArray) -> DeviceArray:
        return self._cupy.ascontiguousarray(array)

    def free_bytes(self) -> int:
        with self._selected():
            pool = self._cupy.get_default_memory_pool()
            free = self._cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
            return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


class TorchGpu(Gpu):
    def __init__(self, name: str) -> None:
        self._torch = torch = import_module("torch")
        super().__init__(import_module("array_api_compat.torch"), torch.device(name), name)
        self.memory_errors = (torch.cuda.OutOfMemoryError,)

    def _selected(self) -> AbstractContextManager[Any]:
        """No gradients are traced, and all threads agree on that."""
        return self._torch.inference_mode()

    def download(self, array: DeviceArray) -> NDArray[Any]:
        return array.detach().contiguous().cpu().numpy()

    def adopt(self, array: DeviceArray) -> DeviceArray:
        if array.layout != self._torch.strided:
            raise TypeError("A GPU takes only dense rows, and X is a sparse tensor. Pass X.to_dense().")
        return array.detach().contiguous()

    def take(self, array: DeviceArray, places: DeviceArray) -> DeviceArray:
        """The standard function spends three more launches on negative places."""
        return array.index_select(0, places)

    def largest(self, scores: DeviceArray, count: int) -> DeviceArray:
        return scores.topk(count, sorted=False).indices

    def free_bytes(self) -> int:
        cuda, place = self._torch.cuda, self.place
        return int(cuda.mem_get_info(place)[0] + cuda.memory_reserved(place) - cuda.memory_allocated(place))


@cache
def _gpu(library: str, index: int) -> Gpu:
    if find_spec("array_api_compat") is None:
        raise NoDeviceError("A GPU needs one more package: `pip install array-api-compat`.")
    return CupyGpu(index) if library == "cupy" else TorchGpu(f"cuda:{index}")


def _count_and_current(library: str) -> tuple[int, int]:
    cuda = import_module(library).cuda
    if library == "cupy":
        count = cuda.runtime.getDeviceCount()
        return count, count and cuda.runtime.getDevice()
    return (cuda.device_count(), cuda.current_device()) if cuda.is_available() else (0, 0)


def _gist(error: Exception) -> str:
    """CuPy puts the cause of a failed import last, after many lines of advice."""
    return str(error).strip("=\n ").rpartition("\n")[2].strip()


def open_device(name: str) -> Gpu:
    """The GPU that "cuda" or "cuda:N" names, through CuPy if that finds it, and otherwise through PyTorch."""
    number, findings = name.partition(":")[2], []
    for library, title in ("cupy", "CuPy"), ("torch", "PyTorch"):
        try:
            count, current = _count_and_current(library)
        except Exception as error:  # an installation that doesn't match the driver fails in many ways
            is_absent = isinstance(error, ModuleNotFoundError) and error.name == library
            findings.append(f"{title} isn't installed" if is_absent else f"{title} says {_gist(error)!r}")
            continue
        if (index := int(number or current)) < count:
            return _gpu(library, index)
        findings.append(f"{title} finds {'only cuda:0' if count else 'no GPU'}")
        findings[-1] += f" to cuda:{count - 1}" * (count > 1)
    raise NoDeviceError(f"There is no GPU for device={name!r}: {', and '.join(findings)}. {_INSTALL}")


def device_of(array: Any) -> Gpu | None:
    """The GPU that holds an array of CuPy's or PyTorch's. None for anything else."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy is not None and isinstance(array, cupy.ndarray):
        return _gpu("cupy", array.device.id)
    if torch is not None and isinstance(array, torch.Tensor) and array.is_cuda:
        return _gpu("torch", array.device.index)
    return None
