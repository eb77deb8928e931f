"""Quantile regression with the pinball loss (Takeuchi, Le, Sears and Smola, 2006)."""

from dataclasses import dataclass

import numpy as np

from widemargin.dual.problem import Floats
from widemargin.formulations.epsilon_svr import EpsilonSvr
from widemargin.formulations.formulation import DualBatch
from widemargin.formulations.unique_rows import UniqueRows


@dataclass(frozen=True)
class QuantileSvr(EpsilonSvr):
    """−2c(1 − q) ≤ β ≤ 2cq, so that the median is ε-regression."""

    quantile: float = 0.5

    def to_dual(self, rows: UniqueRows, costs: Floats, machines: range) -> DualBatch:
        dual = super().to_dual(rows, costs, machines)
        lower, upper = dual.batch.lower * (2 - 2 * self.quantile), dual.batch.upper * (2 * self.quantile)
        return dual._replace(batch=dual.batch._replace(lower=lower, upper=upper))

    def costs_by_sign(self, costs: Floats, coefficients: Floats) -> Floats:
        return costs * np.where(coefficients > 0, 2 * self.quantile, 2 - 2 * self.quantile)
