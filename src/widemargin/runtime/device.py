"""Where arrays lie. Code for a device uses its array API namespace, and these few methods besides."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DeviceArray = Any
Places = NDArray[np.int64] | range  # on the host. A range has steps of 1, and costs nothing however long


def as_index(places: Places) -> NDArray[np.int64] | slice:
    """A slice, if they are consecutive."""
    if isinstance(places, range):
        return slice(places.start, places.stop)
    if len(places) and places[-1] - places[0] == len(places) - 1 and (np.diff(places) == 1).all():
        return slice(int(places[0]), int(places[-1]) + 1)
    return places


class Device:
    """NumPy, in this process's memory. `backends/array/devices.py` has the GPUs."""

    xp: Any = np
    place: Any = "cpu"  # the namespace's own `device` argument
    name = "cpu"
    is_gpu = False  # whether arithmetic is cheap beside a launch or a transfer, and threads gain nothing

    def active(self) -> AbstractContextManager[Any]:
        """All work on the device is done within this."""
        return nullcontext()

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        """The result may share the array's memory."""
        return array

    def download(self, array: DeviceArray) -> NDArray[Any]:
        return array

    def take(self, array: DeviceArray, places: DeviceArray) -> DeviceArray:
        """Along the first axis. The places aren't negative."""
        return array[places]

    def put(self, array: DeviceArray, places: DeviceArray, values: DeviceArray | float) -> None:
        """The inverse of `take`, which the array API lacks."""
        array[places] = values

    def largest(self, scores: DeviceArray, count: int) -> DeviceArray:
        """The places of the `count` largest along the last axis, in any order."""
        return np.argpartition(scores, -count)[..., -count:]

    def squared_norms(self, rows: DeviceArray) -> DeviceArray:
        return np.vecdot(rows, rows)

    def tile_values(self) -> int:
        """How many to compute at a time. Here, as many as stay in the processor's cache."""
        return 1 << 18

    def cache_bytes(self, asked: int) -> int:
        """The room for kernel rows."""
        return asked

    def zeros(self, shape: tuple[int, ...]) -> DeviceArray:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.place)

    def rows(self, array: DeviceArray, places: Places) -> DeviceArray:
        """`take`, for places that are on the host. Consecutive rows aren't copied."""
        if isinstance(chosen := as_index(places), slice):
            return array[chosen] if array.ndim == 1 else array[chosen, :]
        return self.take(array, self.upload(chosen))

    def add_to_rows(self, array: DeviceArray, places: Places, values: DeviceArray) -> None:
        """The places are on the host, and ascend."""
        if len(places) == array.shape[0]:
            array += values
        else:
            on_device = self.upload(np.asarray(places))
            self.put(array, on_device, self.take(array, on_device) + values)


HOST = Device()


class DeviceRows(NamedTuple):
    """Rows that are to be scored on a device. They lie there already, or are a NumPy array."""

    device: Device
    X: Any
