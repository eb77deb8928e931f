"""Regression with the ε-insensitive loss (Drucker, Burges, Kaufman, Smola and Vapnik, 1997)."""

from dataclasses import dataclass

import numpy as np

from widemargin.dual.problem import Batch, Floats
from widemargin.formulations.formulation import DualBatch, WithCost, bounds_of
from widemargin.formulations.unique_rows import UniqueRows


@dataclass(frozen=True)
class EpsilonSvr(WithCost):
    """β = α − α*, between −c and c."""

    name = "epsilon_svr"
    epsilon: float = 0.1

    def to_dual(self, rows: UniqueRows, costs: Floats, machines: range) -> DualBatch:
        (mean, spread), bounds, count = rows.target_spread(), bounds_of(rows, costs), len(rows.rows)
        variables = rows.rows, rows.targets - mean, -bounds, bounds
        batch = Batch.with_zero_sums(np.array([0, count]), *variables, self.epsilon, spread, self.is_hard)
        return DualBatch(batch, positions := np.arange(count), positions, mean)
