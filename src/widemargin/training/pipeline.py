"""The one pipeline: unique rows → dual → solve → model → certify."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import or_

import numpy as np

from widemargin.dual.conditions import Assessment
from widemargin.dual.feasibility import made_feasible
from widemargin.dual.problem import Floats, Indices, Status
from widemargin.dual.witness import Unbounded
from widemargin.formulations.formulation import SCORE_SHARE, DualBatch
from widemargin.formulations.liblinear import Liblinear
from widemargin.model.certificate import Certificate
from widemargin.model.certify import Certifier, Verdict
from widemargin.model.model import Model
from widemargin.solvers.solution import Method, Solution
from widemargin.training import supplied_kernels
from widemargin.training.assembly import assemble
from widemargin.training.calibration import Calibration
from widemargin.training.carried_sums import CarriedSums, can_carry, gradient_at
from widemargin.training.checkpoint import Checkpoint
from widemargin.training.job import DualPoint, Fit, Job
from widemargin.training.separability import explain, refuse_inseparable
from widemargin.training.warm_start import WarmStart

_ATTEMPTS = 3  # the solver's own; from its gradient recomputed; from nothing but β, in float64
_BATCHES_KEPT = 4  # more are posed again whenever they are needed, which bounds their memory
_USABLE = 0.25  # a KKT violation, in margins, under which few predictions differ from the optimum's


def train(job: Job) -> Fit:
    """A deadline in the settings stops the solvers where they are. `time_limit.train_in_time` does better."""
    if isinstance(job.formulation, Liblinear):
        from widemargin.training.weights_only import WeightsTraining  # which loads the linear solvers

        return WeightsTraining(job).train()
    training = _Training(job)
    try:
        training.solve()
        for attempt in range(1, _ATTEMPTS + 1):
            model = training.assemble()
            verdicts = training.certify(model)
            if attempt == _ATTEMPTS or not training.resume_rejected(verdicts, afresh=attempt > 1):
                break
    except Unbounded as endless:
        raise explain(job, endless) from None
    return training.as_fit(model, verdicts)


class _Training:
    def __init__(self, job: Job) -> None:
        self.job, self.formulation, self.solver = job, job.formulation, job.solver()
        self.batches = self.formulation.batches(job.rows)
        self.costs = self.formulation.unit_costs(job.rows, job.class_weights)
        self.formulation.check_solvable(job.rows, self.costs)
        self.is_indefinite = job.kernel.is_supplied and supplied_kernels.inspect(self.solver)
        if self.formulation.is_hard:
            refuse_inseparable(job, self.costs, self.is_indefinite)
        self.checkpoint = None if job.checkpoint is None else Checkpoint(job.checkpoint, job)
        self.warm_start = None if job.earlier is None else WarmStart(job, job.earlier)
        is_simple = job.carries_sums and self.checkpoint is None and len(self.batches) == 1
        self.carries_sums = is_simple and can_carry(job, len(self.batches[0]))
        self.offset = 0.0  # of the targets
        self.solutions: list[Solution] = []
        self._duals: dict[range, DualBatch] = {}

    def duals(self) -> Iterator[DualBatch]:
        for numbers in self.batches:
            dual = self._duals.get(numbers) or self.formulation.to_dual(self.job.rows, self.costs, numbers)
            if len(self.batches) <= _BATCHES_KEPT:
                self._duals[numbers] = dual
            yield dual

    def solve(self) -> None:
        has_listener = self.checkpoint is not None or self.job.on_progress is not None
        for numbers, dual in zip(self.batches, self.duals(), strict=True):
            self.offset, listener = dual.offset, partial(self._report, numbers) if has_listener else None
            (beta, gradient), known = self._start(numbers, dual), None
            if self.carries_sums and self.warm_start is not None and self.job.points is None:
                known = gradient_at(self.job, self.warm_start, dual, beta)
            gradient = gradient if known is None else known.gradient
            self.solutions.append(self.formulation.solve(self.solver, dual.batch, beta, gradient, listener))
            if known is not None:
                self.solutions[-1].errors += known.errors
                self.solutions[-1].evaluations[0] += known.evaluations
            if self.checkpoint is not None:
                self.checkpoint.save(self.solutions[-1].beta)

    def _start(self, numbers: range, dual: DualBatch) -> DualPoint:
        batch = dual.batch
        saved = None if self.checkpoint is None else self.checkpoint.resume(batch)
        if self.job.points is not None:
            return self.job.points[len(self.solutions)]
        if saved is not None:
            return DualPoint(saved, None)
        if self.warm_start is not None:
            return DualPoint(self.warm_start.point(dual, numbers), None)
        zeros = np.zeros(len(batch.rows))
        return DualPoint(made_feasible(batch, zeros) if np.count_nonzero(batch.totals) else zeros, None)

    def _report(self, numbers: range, fraction: float, beta: Floats | None) -> None:
        if self.checkpoint is not None and beta is not None:
            self.checkpoint.offer(beta)
        if self.job.on_progress is not None:
            self.job.on_progress((numbers.start + fraction * len(numbers)) / self.batches[-1].stop)

    def assemble(self) -> Model:
        return assemble(
            self.job, self.solver, self.costs, self.batches, zip(self.duals(), self.solutions, strict=True)
        )

    def certify(self, model: Model) -> list[Verdict]:
        certifier, verdicts = Certifier(model, self.formulation, self.job.rows, self.solver), []
        for numbers, dual, solution in zip(self.batches, self.duals(), self.solutions, strict=True):
            verdict = certifier.certify(
                numbers, dual, self.formulation.from_dual(dual.batch, solution), solution.diagonal
            )
            solution.evaluations[0] += verdict.evaluations
            verdicts.append(verdict)
        return verdicts

    def resume_rejected(self, verdicts: list[Verdict], afresh: bool) -> bool:
        """Go on with the machines that the solver took for optimal, but aren't. Returns whether any are."""
        if not any(len(verdict.rejected) for verdict in verdicts):
            return False
        for dual, solution, verdict in zip(self.duals(), self.solutions, verdicts, strict=True):
            if len(verdict.rejected):
                self.solver.resume(dual.batch, solution, verdict.rejected, afresh)
        return True

    def as_fit(self, model: Model, verdicts: list[Verdict]) -> Fit:
        """Give the model the biases that it was certified with, and calibrate it if asked."""
        job, solver, solutions = self.job, self.solver, self.solutions
        found, parameters, statuses, steps = _joined(verdicts, solutions)
        model.biases = found.bias + self.offset
        if solver.centre is not None and solver.centre.any():
            model.biases -= model.w @ solver.centre
        model.allowance = SCORE_SHARE * job.settings.tol * float(found.tolerance.min())
        if job.kernel.is_supplied and not self.is_indefinite:
            self.is_indefinite = supplied_kernels.looks_indefinite_among(solver, model.support)
        if self.is_indefinite or job.kernel.is_indefinite:
            statuses = np.maximum(statuses, Status.STATIONARY)
        status = Status(statuses.max())
        if self.carries_sums and status == Status.OPTIMAL:
            dual = next(self.duals())
            divisors = self.formulation.from_dual(dual.batch, solutions[0]).divisors
            model.carried_sums = CarriedSums.of(job, dual, solutions[0], divisors)
        has_collapsed = self.formulation.has_collapsed(parameters, status, job.rows, solutions[0].gram)
        is_near = status <= Status.STATIONARY or bool((found.violation <= _USABLE * found.tolerance).all())
        methods = reduce(or_, (int(np.bitwise_or.reduce(solution.methods)) for solution in solutions))
        fit = Fit(
            model,
            Certificate.of_machines(statuses, np.array([found.primal, found.dual, found.violation])),
            status,
            steps,
            parameters,
            evaluations=sum(int(solution.evaluations.sum()) for solution in solutions),
            methods=Method(methods),
            found_indefinite=self.is_indefinite,
            has_collapsed=has_collapsed,
            is_usable=is_near and not has_collapsed,
            points=[_point(solution) for solution in solutions] if status == Status.MAX_TIME else None,
        )
        return fit if job.calibration_seed is None else self._calibrated(fit, verdicts, job.calibration_seed)

    def _calibrated(self, fit: Fit, verdicts: list[Verdict], seed: int) -> Fit:
        calibration = Calibration(self.solver, self.job.rows, seed)
        for dual, solution, verdict in zip(self.duals(), self.solutions, verdicts, strict=True):
            calibration.add(self.formulation.from_dual(dual.batch, solution), dual.positions, verdict.found)
        return fit._replace(sigmoids=calibration.sigmoids, is_overconfident=calibration.timed_out)


def _point(solution: Solution) -> DualPoint:
    return DualPoint(solution.beta, solution.gradient if solution.has_gradient.all() else None)


def _joined(
    verdicts: list[Verdict], solutions: list[Solution]
) -> tuple[Assessment, Floats, Indices, Indices]:
    """The figures, parameters, statuses and steps of all the batches' machines."""
    parts = [
        (*verdict.found, verdict.parameters, verdict.status, solution.steps)
        for verdict, solution in zip(verdicts, solutions, strict=True)
    ]
    *found, parameters, statuses, steps = (
        parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    )
    return Assessment._make(found), parameters, statuses, steps
