import pytest
from devices import NAMES, NumpyGpu, as_cuda, device_named


@pytest.fixture(params=NAMES[1:])
def gpu(request):
    """Each device that is here, as the meaning of device="cuda"."""
    with as_cuda(device_named(request.param)) as device:
        yield device


@pytest.fixture
def counting():
    """A stand-in that notes its transfers."""
    with as_cuda(NumpyGpu()) as device:
        yield device
