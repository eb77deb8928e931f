"""The one-class machine (Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, 2001), scaled as in LIBSVM."""

from dataclasses import dataclass

import numpy as np

from widemargin.dual.conditions import Assessment
from widemargin.dual.problem import OWN_MARGIN, Batch, Floats, Status
from widemargin.formulations.collapse import is_negligible
from widemargin.formulations.formulation import SCORE_SHARE, DualBatch, Formulation, Machines, bounds_of
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.expansion import MOST_IN_FLOAT64
from widemargin.solvers.backend import KernelOperator


@dataclass(frozen=True)
class OneClass(Formulation):
    """No linear term, 0 ≤ β ≤ 1 and Σβ = νM. The bias is −ρ."""

    name = "one_class"
    sums_to_zero = False
    collapse_advice = (
        "the rows surround the origin of the feature space, so no boundary parts them from it and "
        "the scores are noise. Use the 'rbf' kernel, or features that are not centred."
    )
    nu: float = 0.5

    def to_dual(self, rows: UniqueRows, costs: Floats, machines: range) -> DualBatch:
        count, zeros = len(rows.rows), np.zeros(len(rows.rows))
        per_problem = np.zeros(1), np.array([count]), np.array([[self.nu * rows.weights.sum(), 0.0]])
        batch = Batch(
            np.array([0, count]), rows.rows, zeros, zeros, bounds_of(rows, costs), *per_problem, OWN_MARGIN
        )
        return DualBatch(batch, positions := np.arange(count), positions)

    def assess(
        self, machines: Machines, diagonal: Floats, norm_errors: Floats | None, tol: float
    ) -> Assessment:
        """ρ is lowered until only rows at their bound can score under 0, so at most the fraction ν does."""
        found, batch, beta, gradient = super().assess(machines, diagonal, norm_errors, tol), *machines[:3]

        def gap(rho: Floats) -> Floats:
            shortfall = batch.spread(rho) + gradient
            return batch.sum(batch.upper * np.maximum(shortfall, 0.0) - beta * shortfall)

        highest = np.maximum.reduceat(np.where(beta < batch.upper, gradient, -np.inf), batch.offsets[:-1])
        rho = -np.maximum(found.bias, highest)
        allowance = SCORE_SHARE * tol * np.minimum(1.0, np.abs(rho))  # for predicting in float32
        rho -= allowance * (batch.sizes > MOST_IN_FLOAT64) + np.clip(allowance, found.floor, 64 * found.floor)
        return found._replace(bias=-rho, primal=found.primal - gap(-found.bias) + gap(rho))

    def parameters(self, machines: Machines, biases: Floats) -> Floats:
        return -biases

    def has_collapsed(
        self, parameters: Floats, status: Status, rows: UniqueRows, gram: KernelOperator | None
    ) -> bool:
        return (
            status == Status.STALLED
            and gram is not None
            and is_negligible(parameters.min(), 0.0, self.nu, rows, gram)
        )
