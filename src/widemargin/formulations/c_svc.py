"""Classification with a soft margin (Cortes and Vapnik, 1995), or with a hard one if C is infinite."""

from dataclasses import dataclass

from widemargin.dual.problem import Batch, Floats
from widemargin.formulations.classifier import Classifier
from widemargin.formulations.formulation import DualBatch, WithCost
from widemargin.formulations.unique_rows import UniqueRows


@dataclass(frozen=True)
class CSvc(Classifier, WithCost):
    """β = yα with 0 ≤ α ≤ c, and the labels as targets."""

    name = "c_svc"

    def to_dual(self, rows: UniqueRows, costs: Floats, machines: range) -> DualBatch:
        sides = self.sides(rows, machines, positives_first=False)
        variables = rows.rows[sides.positions], sides.labels, *sides.bounds(rows, costs)
        batch = Batch.with_zero_sums(sides.offsets, *variables, is_hard=self.is_hard)
        return DualBatch(batch, sides.positions, sides.cells)
