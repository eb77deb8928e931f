"""The proof that comes with a fit."""

import math
from dataclasses import dataclass, field

from widemargin.solvers.problem import Status

STATUS_NAMES = tuple(status.name.lower() for status in Status)


@dataclass(frozen=True)
class Certificate:
    """How near a fit is to the optimum.

    Attributes
    ----------
    status : {"optimal", "stationary", "stalled", "max_iter", "max_time"}
        "optimal" means that the KKT violation, recomputed from the data in float64, is within the
        tolerance. "stationary" is the same for a kernel that makes the problem non-convex.
    primal, dual : float
        The objectives. The optimum lies between them.
    kkt_violation : float
    parts : tuple of Certificate
        One for each machine. With many classes the objectives above are sums, and the status and
        the violation are the worst.
    """

    status: str
    primal: float
    dual: float
    kkt_violation: float
    parts: tuple["Certificate", ...] = field(default=(), repr=False)

    @property
    def gap(self) -> float:
        return self.primal - self.dual

    @classmethod
    def of_parts(cls, parts: list["Certificate"]) -> "Certificate":
        return cls(
            max((part.status for part in parts), key=STATUS_NAMES.index),
            math.fsum(part.primal for part in parts),
            math.fsum(part.dual for part in parts),
            max(part.kkt_violation for part in parts),
            tuple(parts),
        )

    def __str__(self) -> str:
        return (
            f"{self.status}: primal {self.primal:.8g}, dual {self.dual:.8g}, gap {self.gap:.2g}, "
            f"KKT violation {self.kkt_violation:.2g}"
        )
