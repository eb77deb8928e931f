"""Stand-ins for a GPU, and the real ones where they exist.

As a pytest plugin, `-p devices --device NAME` sends every dense fit with a built-in kernel to that device.
"""

from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse

from widemargin.backends.array import devices
from widemargin.backends.array.devices import Gpu, TorchGpu
from widemargin.estimators import base, lazy, on_device
from widemargin.runtime.device import HOST

NAMES = "numpy", "strict", "torch", "cupy-cuda", "torch-cuda"
FREE_BYTES = 1 << 27


class NumpyGpu(Gpu):
    """It takes a GPU's paths, and notes the size of each transfer."""

    memory_errors = (MemoryError,)

    def __init__(self, free=FREE_BYTES):
        super().__init__(np, "cpu", "cuda:0")
        self.free, self.uploads, self.downloads = free, [], []

    def free_bytes(self):
        return self.free

    def upload(self, array):
        assert self._lock._is_owned(), "CuPy would put it on the wrong GPU"
        self.uploads.append(array.size)
        return array.copy()

    def download(self, array):
        assert self._lock._is_owned()
        self.downloads.append(array.size)
        return array.copy()


class StrictGpu(NumpyGpu):
    """Its arrays refuse to mix with NumPy's, or to become them, and have only what the standard defines."""

    def __init__(self, free=FREE_BYTES):
        super().__init__(free)
        self.xp = pytest.importorskip("array_api_strict")
        self.place = self.xp.Device("device1")

    def upload(self, array):
        return self.xp.asarray(super().upload(array), device=self.place)

    def download(self, array):
        assert array.device == self.place
        return super().download(array._array)

    def put(self, array, places, values):
        assert array.device == places.device == values.device and array.dtype == values.dtype
        array._array[places._array] = values._array


class TorchOnCpu(TorchGpu):
    def __init__(self):
        pytest.importorskip("torch")
        super().__init__("cpu")

    def free_bytes(self):
        return 8 * FREE_BYTES


def device_named(name):
    """Skips the test if it isn't here."""
    if not name.endswith("-cuda"):
        return {"host": lambda: HOST, "numpy": NumpyGpu, "strict": StrictGpu, "torch": TorchOnCpu}[name]()
    library = name.removesuffix("-cuda")
    try:
        count, current = devices._count_and_current(library)
    except Exception:
        count = 0
    return devices._gpu(library, current) if count else pytest.skip(f"{library} has no GPU")


@contextmanager
def as_cuda(device):
    """Within the block, device="cuda" means this one, and its own arrays count as being on a GPU."""
    with device.active():
        kind = type(device.zeros((1,)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "open_device", lambda name: device)
        patch.setattr(devices, "device_of", lambda array: device if type(array) is kind else None)
        yield device


def pytest_addoption(parser):
    parser.addoption("--device", choices=NAMES, required=True)


@pytest.fixture(autouse=True)
def every_fit_on_the_device(request, monkeypatch):
    send_every_fit_to(device_named(request.config.getoption("--device")), monkeypatch)


def send_every_fit_to(device, monkeypatch):
    def device_for(estimator, X):
        model = vars(estimator).get("_model")
        is_dense = not sparse.issparse(X) and not sparse.issparse(getattr(model, "vectors", None))
        suits = (
            is_dense and hasattr(estimator, "device") and not estimator._kernel_without_gamma().is_supplied
        )
        return on_device.device_for(estimator, X) or (device if suits else None)

    for module in base, lazy:
        monkeypatch.setattr(module, "device_for", device_for)
