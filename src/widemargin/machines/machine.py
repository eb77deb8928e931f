"""Which machine to train."""

import math
from typing import Literal, NamedTuple

Kind = Literal["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"]


class Machine(NamedTuple):
    kind: Kind
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    reduction: str = "sum"
    multi_class: str = "ovo"

    @property
    def is_classifier(self) -> bool:
        return self.kind in ("c_svc", "nu_svc")

    @property
    def is_hard(self) -> bool:
        return math.inf == self.C and self.kind in ("c_svc", "epsilon_svr")
