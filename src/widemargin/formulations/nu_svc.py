"""ν-classification (Schölkopf, Smola, Williamson and Bartlett, 2000), scaled as in LIBSVM."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from widemargin.dual.problem import OWN_MARGIN, Batch, Floats, Status
from widemargin.formulations.classifier import Classifier, class_pairs
from widemargin.formulations.collapse import is_negligible
from widemargin.formulations.formulation import DualBatch, Machines, bounds_of
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.solvers.backend import KernelOperator
from widemargin.solvers.solution import Solution


@dataclass(frozen=True)
class NuSvc(Classifier):
    """No linear term, 0 ≤ α ≤ 1, and each side's α sum to νM/2."""

    name = "nu_svc"
    collapse_advice = (
        "the classes overlap by more than nu={nu} allows, so the boundary follows noise. Raise nu."
    )
    nu: float = 0.5

    def check_solvable(self, rows: UniqueRows, costs: Floats) -> None:
        if (largest := self.made_solvable(rows, costs).nu) < self.nu:
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu:g}, but the smaller class can't carry half. "
                f"The largest feasible nu is {math.floor(largest * 1e6 * (1 + 1e-13)) / 1e6 or largest:.6g}."
            )

    def made_solvable(self, rows: UniqueRows, costs: Floats) -> Self:
        capacities = np.bincount(rows.targets, bounds_of(rows, costs))
        masses = np.bincount(rows.targets, rows.weights)
        if classes := self.paired_classes(rows):
            pairs = class_pairs(classes)
            largest = float((2 * capacities[pairs].min(axis=1) / masses[pairs].sum(axis=1)).min())
        else:
            largest = float(2 * np.minimum(capacities, capacities.sum() - capacities).min() / masses.sum())
        return self if self.nu <= largest * (1 + 1e-12) else replace(self, nu=largest)

    def to_dual(self, rows: UniqueRows, costs: Floats, machines: range) -> DualBatch:
        """A pair that can't carry ν, as in a fold that lacks most of a class, gets what it can."""
        sides = self.sides(rows, machines, positives_first=True)
        lower, upper = sides.bounds(rows, costs)
        by_variable = upper, -lower, rows.weights[sides.positions] * self.nu / 2, sides.labels > 0
        *limits, positives = np.add.reduceat(by_variable, sides.offsets[:-1], axis=1)
        per_problem = (
            np.zeros(len(machines)),
            positives.astype(np.int64),
            np.outer(np.min(limits, axis=0), [1.0, -1.0]),
        )
        variables = rows.rows[sides.positions], np.zeros(len(lower)), lower, upper
        return DualBatch(
            Batch(sides.offsets, *variables, *per_problem, OWN_MARGIN), sides.positions, sides.cells
        )

    def from_dual(self, batch: Batch, solution: Solution) -> Machines:
        """Divided by its margin ρ, the solution is that of the soft margin at C = 1/ρ."""
        found = solution.assess(batch)
        margins = (found.second_bias - found.bias) / 2
        # A collapsed margin is 0, or negative if the kernel is indefinite. The scores keep their signs.
        divisors = np.maximum(np.abs(margins), 1000 * found.floor)
        divisors[divisors == 0] = 1.0
        has_margin, each = divisors == margins, batch.spread(divisors)
        labels = np.where(batch.in_first_sum, 1.0, -1.0)
        soft = Batch.with_zero_sums(batch.offsets, batch.rows, labels, batch.lower / each, batch.upper / each)
        return Machines(
            soft,
            solution.beta / each,
            labels + solution.gradient / each,
            np.where(has_margin, solution.status, np.maximum(solution.status, Status.STALLED)),
            solution.errors / each,
            parameter=margins,
            divisors=divisors,
            norm_limits=np.outer(2 * batch.totals[:, 0] / divisors, [1.0, 1.0]),
            biases=np.where(has_margin, np.nan, (found.bias + found.second_bias) / 2 / divisors),
        )

    def has_collapsed(
        self, parameters: Floats, status: Status, rows: UniqueRows, gram: KernelOperator | None
    ) -> bool:
        is_known = status < Status.MAX_ITER
        return is_known and gram is not None and is_negligible(parameters.min(), 1e-3, self.nu, rows, gram)
