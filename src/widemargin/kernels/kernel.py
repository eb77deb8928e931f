"""A kernel's definition."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from widemargin.kernels import sweep

NAMES = ("linear", "poly", "rbf", "sigmoid", "laplacian", "precomputed")
_LOG2_E = 1 / math.log(2)


@dataclass(frozen=True)
class Kernel:
    """One of `NAMES` with its parameters, or "callable" with a `function` of two sets of rows."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Any, Any], Any] | None = None

    @property
    def is_supplied(self) -> bool:
        """Whether the values come from the user, so that nothing is known about them."""
        return self.name in ("precomputed", "callable")

    @property
    def is_radial(self) -> bool:
        return self.name in ("rbf", "laplacian")

    @property
    def is_indefinite(self) -> bool:
        """Whether the formula is, in general, no dot product."""
        return self.name == "sigmoid" or (self.name == "poly" and self.coef0 < 0 and self.degree > 1)

    @property
    def formula(self) -> sweep.Formula:
        gamma, coef0 = float(self.gamma), float(self.coef0)
        if self.is_radial:
            pairwise = sweep.SQUARED if self.name == "rbf" else sweep.ABSOLUTE
            return sweep.Formula(pairwise, sweep.EXPONENTIAL, -gamma * _LOG2_E)
        if self.name == "poly":
            return sweep.Formula(sweep.PRODUCT, sweep.POWER, gamma, coef0, int(self.degree))
        if self.name == "sigmoid":
            return sweep.Formula(sweep.PRODUCT, sweep.TANH, 2 * _LOG2_E * gamma, 2 * _LOG2_E * coef0)
        return sweep.Formula(sweep.PRODUCT if self.name == "linear" else sweep.LOOKUP, sweep.POWER)
