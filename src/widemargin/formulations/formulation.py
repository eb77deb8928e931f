"""What a machine must say about itself. The defaults suit one that is the dual problem as it stands."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from widemargin.dual.conditions import Assessment, assess_batch, best_bias, loss
from widemargin.dual.problem import Batch, Floats, Indices, Status
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.solvers.backend import KernelOperator
from widemargin.solvers.solution import Listener, Solution

if TYPE_CHECKING:
    from widemargin.solvers.solver import Solver

SCORE_SHARE = 0.1  # of the tolerance, for the rounding of predicted scores


class DualBatch(NamedTuple):
    """The problems of some machines, and where each variable goes among the dual coefficients."""

    batch: Batch
    positions: Indices  # its place among the unique rows
    cells: (
        Indices  # its flat place in a matrix with the rows of `dual_coef_`, and a column for each unique row
    )
    offset: float = 0.0  # taken from the targets, and to be added to the bias


class Machines(NamedTuple):
    """Solved machines, as the optima of problems with one sum each. These are what is certified.

    The variables are those of the `DualBatch`. Any that the machine doesn't need have bounds of 0.
    """

    batch: Batch
    beta: Floats
    gradient: Floats  # the solver's estimate
    status: Indices  # for each machine
    errors: Floats  # of each entry of the gradient
    # The rest are for each machine.
    parameter: Floats | None = None  # one that came with the solution, such as ν-regression's ε
    divisors: Floats | None = None  # by which the solution and its bounds were divided
    norm_limits: Floats | None = None  # the least and the most that ‖β‖₁ may be
    biases: Floats | None = None  # those that aren't NaN replace what the KKT conditions give


@dataclass(frozen=True)
class Formulation:
    name: ClassVar[str]  # LIBSVM's, which files hold
    is_classifier: ClassVar[bool] = False
    sums_to_zero: ClassVar[bool] = True  # so that shifting the rows changes no linear machine
    collapse_advice: ClassVar[str] = ""  # why `has_collapsed`, and the remedy

    @classmethod
    def with_parameters(cls, parameters: Mapping[str, Any]) -> Self:
        """It takes those that it knows."""
        names: tuple[str, ...] = cls.__match_args__
        return cls(**{name: parameters[name] for name in names if name in parameters})

    @property
    def is_hard(self) -> bool:
        return False

    @property
    def bounds_ignore_other_rows(self) -> bool:
        """Whether a solution on some of the rows is feasible on all of them."""
        return False

    def unit_costs(self, rows: UniqueRows, class_weights: Floats | None) -> Floats:
        """Each unique row's bound for a unit of weight."""
        cost = self.cost(rows)
        if class_weights is None:
            return np.full(len(rows.rows), cost)
        return (np.where(class_weights > 0, cost, 0.0) * class_weights)[rows.targets]

    def cost(self, rows: UniqueRows) -> float:
        return 1.0

    def costs_by_sign(self, costs: Floats, coefficients: Floats) -> Floats:
        """The `unit_costs` on the side of 0 where each coefficient lies."""
        return costs

    def check_solvable(self, rows: UniqueRows, costs: Floats) -> None:
        """Raise a `ValueError` if it has no feasible point on these rows."""

    def made_solvable(self, rows: UniqueRows, costs: Floats) -> Self:
        """The nearest formulation that has one."""
        return self

    def paired_classes(self, rows: UniqueRows) -> int:
        """The number of classes if pairs of three or more of them vote, and otherwise 0."""
        return 0

    def batches(self, rows: UniqueRows) -> list[range]:
        """The machines' numbers, in batches of bounded size."""
        return [range(1)]

    def to_dual(self, rows: UniqueRows, costs: Floats, machines: range) -> DualBatch:
        """`costs` are the `unit_costs`."""
        raise NotImplementedError

    def solve(
        self,
        solver: "Solver",
        batch: Batch,
        start: Floats,
        gradient: Floats | None,
        listener: Listener | None,
    ) -> Solution:
        return solver.solve(batch, start, gradient, listener)

    def from_dual(self, batch: Batch, solution: Solution) -> Machines:
        return Machines(batch, solution.beta, solution.gradient, solution.status, solution.errors)

    def assess(
        self, machines: Machines, diagonal: Floats, norm_errors: Floats | None, tol: float
    ) -> Assessment:
        """The biases and the figures of the certificate. The arguments are those of `assess_batch`."""
        batch, gradient = machines.batch, machines.gradient
        found = assess_batch(batch, machines.beta, gradient, diagonal, norm_errors)
        stalled = machines.status == int(Status.STALLED)
        if np.count_nonzero(stalled) and self.sums_to_zero and not batch.is_hard:
            for index in np.flatnonzero(stalled & (found.violation > tol * found.tolerance)).tolist():
                problem, own = batch.problem(index), gradient[batch.span(index)]
                found.bias[index] = bias = best_bias(problem, own)
                norm_error = 0.0 if norm_errors is None else norm_errors[0, index]
                primal = (found.squared_norm[index] + norm_error) / 2 + loss(problem, own - bias)
                found.primal[index] = min(found.primal[index], primal)
        if machines.biases is not None:
            np.copyto(found.bias, machines.biases, where=~np.isnan(machines.biases))
        return found

    def parameters(self, machines: Machines, biases: Floats) -> Floats:
        """What each machine found besides its coefficients and bias; NaN if nothing."""
        return np.full(len(biases), np.nan) if machines.parameter is None else machines.parameter

    def has_collapsed(
        self, parameters: Floats, status: Status, rows: UniqueRows, gram: KernelOperator | None
    ) -> bool:
        """Whether the margin is next to nothing, although the solver has no complaint."""
        return False


@dataclass(frozen=True)
class WithCost(Formulation):
    """A machine with a cost C for each unit of slack."""

    C: float = 1.0
    reduction: str = "sum"

    @property
    def is_hard(self) -> bool:
        return np.inf == self.C

    @property
    def bounds_ignore_other_rows(self) -> bool:
        return self.reduction == "sum"

    def cost(self, rows: UniqueRows) -> float:
        return float(self.C / rows.weights.sum() if self.reduction == "mean" else self.C)


def bounds_of(rows: UniqueRows, costs: Floats) -> Floats:
    """On |β|. A fold has rows without weight, and an infinite cost times 0 must be 0."""
    return np.where(rows.weights > 0, costs, 0.0) * rows.weights
