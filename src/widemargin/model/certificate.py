"""The proof that comes with a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.dual.problem import Floats, Indices, Status

# To a user, a solver that makes no progress has stalled too. The warning tells the causes apart.
STATUS_NAMES = tuple("stalled" if status is Status.NO_PROGRESS else status.name.lower() for status in Status)


@dataclass(frozen=True)
class Certificate:
    """How near a fit is to the optimum.

    Attributes
    ----------
    status : {"optimal", "stationary", "stalled", "max_iter", "max_time"}
        "optimal" means that the model's KKT violation, recomputed from the data in float64, is within the
        tolerance. "stationary" is the same for a kernel that makes the problem non-convex.
    primal, dual : float
        The objectives. The optimum lies between them. A figure that there was no time to compute is NaN.
    kkt_violation : float
    parts : sequence of Certificate
        One for each machine. With many classes the objectives above are sums, and the status and
        the violation are the worst.
    """

    status: str
    primal: float
    dual: float
    kkt_violation: float
    parts: Sequence["Certificate"] = field(default=(), repr=False, hash=False)

    @property
    def gap(self) -> float:
        return self.primal - self.dual

    @classmethod
    def of_machines(cls, statuses: Indices, figures: Floats) -> "Certificate":
        """`figures` has three rows: the primals, the duals and the violations."""
        primal, dual, _ = np.add.reduce(figures, axis=1).tolist()
        return cls(
            STATUS_NAMES[statuses.max()], primal, dual, float(figures[2].max()), Parts(statuses, figures)
        )

    def __str__(self) -> str:
        return (
            f"{self.status}: primal {self.primal:.8g}, dual {self.dual:.8g}, gap {self.gap:.2g}, "
            f"KKT violation {self.kkt_violation:.2g}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Parts(Sequence[Certificate]):
    """Each machine's certificate, made when it is asked for: a thousand classes have half a million."""

    statuses: Indices
    figures: Floats

    def __len__(self) -> int:
        return len(self.statuses)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(map(self.__getitem__, range(len(self))[index]))
        return Certificate(STATUS_NAMES[self.statuses[index]], *self.figures[:, index].tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(tuple(self))
