"""LIBLINEAR's machines (Fan et al., 2008). The bias is the weight of a constant feature, so it is penalised
and the dual has no equality. The model is w alone.
"""

from dataclasses import dataclass

import numpy as np

from widemargin.dual.problem import Floats, Problem
from widemargin.formulations.classifier import Classifier
from widemargin.formulations.formulation import WithCost
from widemargin.formulations.unique_rows import UniqueRows


@dataclass(frozen=True)
class Liblinear(WithCost):
    sums_to_zero = False
    loss: str = "squared_hinge"
    penalty: str = "l2"
    fit_intercept: bool = True
    intercept_scaling: float = 1.0

    @property
    def constant(self) -> float:
        """The feature that is added to each row; 0 for none."""
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def problem(self, rows: UniqueRows, class_weights: Floats | None, index: int) -> Problem:
        raise NotImplementedError

    def problems(self, rows: UniqueRows) -> int:
        return 1

    def joint_classes(self, rows: UniqueRows) -> int:
        """The number of classes if one problem finds all their weights, and otherwise 0."""
        return 0

    def objective_scale(self, rows: UniqueRows) -> float:
        """The machine's objective over that of its problems."""
        return 1.0


@dataclass(frozen=True)
class LinearSvc(Classifier, Liblinear):
    name = "linear_svc"

    @property
    def is_joint(self) -> bool:
        return self.multi_class == "crammer_singer"

    def problems(self, rows: UniqueRows) -> int:
        return 1 if self.is_joint or rows.classes == 2 else rows.classes

    def joint_classes(self, rows: UniqueRows) -> int:
        return rows.classes if self.is_joint and rows.classes > 2 else 0

    def objective_scale(self, rows: UniqueRows) -> float:
        """Two joint classes have the weights ±w/2, which makes half the hinge problem at twice the cost."""
        return 0.5 if self.is_joint and rows.classes == 2 else 1.0

    def problem(self, rows: UniqueRows, class_weights: Floats | None, index: int) -> Problem:
        costs, count = self.C / self.objective_scale(rows) * rows.weights, len(rows.rows)
        is_positive = rows.targets == index + (rows.classes == 2)
        if class_weights is not None:  # against the rest, LIBLINEAR weights only the machine's own class
            costs *= np.where(is_positive | (self.problems(rows) == 1), class_weights[rows.targets], 1.0)
        if self.joint_classes(rows):
            return Problem(
                rows.rows, rows.targets * 1.0, 0 * costs, costs, 0.0, count, 1.0, has_equality=False
            )
        upper, is_squared = costs * is_positive, self.loss == "squared_hinge" and not self.is_joint
        variables = rows.rows, is_positive * 2.0 - 1, np.subtract(upper, costs, out=costs), upper
        return Problem(*variables, 0.0, count, 1.0, has_equality=False, is_squared=is_squared)


@dataclass(frozen=True)
class LinearSvr(Liblinear):
    name = "linear_svr"
    epsilon: float = 0.0

    def problem(self, rows: UniqueRows, class_weights: Floats | None, index: int) -> Problem:
        costs, is_squared = self.C * rows.weights, self.loss.startswith("squared")
        variables, spread = (rows.rows, rows.targets, -costs, costs), rows.target_spread()[1]
        numbers = float(self.epsilon), len(costs), spread
        return Problem(*variables, *numbers, has_equality=False, is_squared=is_squared)
