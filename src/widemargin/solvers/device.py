"""What the solvers ask of a back end on a GPU, besides `Backend`."""

from collections.abc import Callable
from typing import Any, Protocol, TypeGuard

from widemargin.dual.problem import Batch, Indices
from widemargin.solvers.backend import Backend, Resources
from widemargin.solvers.plan import MOST_EXACT_ROWS
from widemargin.solvers.settings import Settings

_MOST_ON_HOST = 128  # variables of a problem that compiled code solves before a device's first round is over


class DeviceBackend(Backend, Protocol):
    """Its `linear_operator` gives only products with w, so the linear kernel is solved like any other."""

    def subset(self, rows: Indices) -> "DeviceBackend":
        """Like `fetched`, but the rows stay on the device."""

    def side_by_side(
        self,
        gram: Any,
        batch: Batch,
        problems: Indices,
        settings: Settings,
        solve_one: Callable[[int, Backend, Resources], None],
    ) -> None:
        """Call `solve_one` for each problem, with the back end and the resources that it is to use."""


def is_on_device(backend: Backend) -> TypeGuard[DeviceBackend]:
    return hasattr(backend, "subset")


def is_for_the_host(rows: int, largest: int) -> bool:
    """Whether a batch is too small for a device. The fewest rows are also owed float64's precision."""
    return rows <= MOST_EXACT_ROWS or largest <= _MOST_ON_HOST
