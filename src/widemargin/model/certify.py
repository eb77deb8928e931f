"""The one step that can call a machine optimal. It judges the assembled model against the data.

Of the solver it takes only a hint: an estimate of the gradient, and of that estimate's errors. The hint says
which rows could decide the KKT violation, and a scattered sample of the others puts it to the test.
"""

from typing import NamedTuple

import numpy as np

from widemargin.dual.conditions import Assessment
from widemargin.dual.problem import Floats, Indices, Mask
from widemargin.dual.recomputing import exact_sums
from widemargin.formulations.formulation import DualBatch, Formulation, Machines
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.model.checks import choose_rows, final_statuses, snap_and_check_feasibility, take_recomputed
from widemargin.model.model import Model
from widemargin.solvers.linear.products import measure_each, stationarity_limit
from widemargin.solvers.solver import Solver

_NO_LIMITS = np.zeros((0, 2))
_RESOLUTION = 1e-3  # of the tolerance's scale: the rounding of w·x + b that is allowed whatever `tol` is


class Verdict(NamedTuple):
    """The arrays have an entry for each machine."""

    found: Assessment
    parameters: Floats  # see `Formulation.parameters`
    status: Indices
    rejected: Indices  # the machines that the solver took for optimal, and that aren't
    evaluations: int  # kernel values spent


class Certifier:
    def __init__(self, model: Model, formulation: Formulation, rows: UniqueRows, solver: Solver) -> None:
        """Only the data and the settings are taken from `solver`."""
        self.model, self.formulation, self.solver, self.tol = model, formulation, solver, solver.settings.tol
        self.coefficients = rows.gather(model.support, model.coefficients)

    def certify(self, numbers: range, dual: DualBatch, machines: Machines, diagonal: Floats) -> Verdict:
        """Judge the model's machines of these `numbers`, and find their biases."""
        batch, beta = machines.batch, self.coefficients.take(dual.cells)
        beta[self.coefficients.size :] = (
            0  # ν-regression has two variables for a row, and the first has its β
        )
        sizes, is_feasible = np.empty(batch.problems), np.empty(batch.problems, bool)
        norm_limits = _NO_LIMITS if machines.norm_limits is None else machines.norm_limits
        snap_and_check_feasibility(batch, beta, norm_limits, sizes, is_feasible)
        machines = machines._replace(beta=beta, gradient=machines.gradient.copy())
        if self.model.w is None:
            (found, evaluations), is_sound = self._by_kernel(machines, diagonal), is_feasible
        else:
            (found, is_sound), evaluations = self._by_weights(machines, diagonal, numbers), 0
        status, rejected = machines.status.copy(), np.empty(batch.problems, np.int64)
        is_hard_tube = batch.is_hard and not self.formulation.is_classifier
        count = final_statuses(found, sizes, is_feasible, is_sound, self.tol, is_hard_tube, status, rejected)
        return Verdict(
            found, self.formulation.parameters(machines, found.bias), status, rejected[:count], evaluations
        )

    def _by_weights(self, machines: Machines, diagonal: Floats, numbers: range) -> tuple[Assessment, Mask]:
        """A linear machine is its w: all scores and the primal come from that, and the dual from β."""
        batch, operator, w = machines.batch, self.solver.linear, self.model.w
        w = w if len(numbers) == w.shape[0] else w[numbers.start : numbers.stop]
        with np.errstate(over="ignore", invalid="ignore"):
            scores, norms = measure_each(operator, batch, machines.beta, w)
            np.subtract(batch.target, scores, out=machines.gradient)
            found = self.formulation.assess(
                machines, diagonal, norms[:2] - batch.sum(machines.beta * scores), self.tol
            )
            is_sound = norms[2] <= stationarity_limit(found.dual, self.tol)
        if self.solver.centre is not None and self.solver.centre.any():  # an offset cancels in w·x + b
            rounding = 2.0**-52 * (abs(w) @ np.abs(self.solver.centre))
            is_sound &= rounding <= max(self.tol, _RESOLUTION) * found.tolerance
        return found, is_sound

    def _by_kernel(self, machines: Machines, diagonal: Floats) -> tuple[Assessment, int]:
        """A first look at the deciding rows and the sample, and a second wherever that calls for one."""
        batch, beta, gradient = machines.batch, machines.beta, machines.gradient
        status, errors, exact = machines.status, machines.errors, self.solver.gram.exact
        marks, is_sampled, is_done = np.zeros((3, len(beta)), bool)
        slack_errors = np.zeros(batch.problems)
        choose_rows(batch, beta, gradient, errors, status, exact.cost, marks, is_sampled, slack_errors)
        norm_errors, evaluations, has_marks = np.empty((2, batch.problems)), 0, True
        while has_marks:
            K_beta, spent = exact_sums(exact, batch, beta, marks, self.solver.threads_for)
            rows, figures = (marks, is_sampled, is_done), (slack_errors, norm_errors)
            has_marks = take_recomputed(
                batch, beta, gradient, errors, status, K_beta, *rows, self.tol, exact.cost, *figures
            )
            evaluations += spent
        return self.formulation.assess(machines, diagonal, norm_errors, self.tol), evaluations
