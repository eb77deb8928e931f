"""The pipeline for machines that keep only w: unique rows → problems → solve → certify → model.

Such a machine is optimal if the gap between the primal of its w and the dual of a feasible β, both computed
afresh from the data, is at most `tol` × the primal. β is then dropped.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from widemargin.dual.conditions import Assessment
from widemargin.dual.problem import Floats, Status
from widemargin.dual.without_equality import assess_l1_weights, assess_weights
from widemargin.formulations.liblinear import Liblinear
from widemargin.kernels.layout import Matrix, is_dense, to_dense
from widemargin.model.certificate import Certificate
from widemargin.model.model import Model
from widemargin.runtime.threads import parallel_map, single_threaded_blas
from widemargin.solvers import plan
from widemargin.solvers.linear.problem import LinearProblem
from widemargin.solvers.linear.weights import Weights, solve_weights
from widemargin.solvers.solution import Method
from widemargin.training.job import Fit, Job

_EXACT, _WIDEST_EXACT = 1e-9, 100  # the tolerance for tiny problems, where it costs next to nothing
_USABLE = 0.05  # a relative gap under which few predictions differ from the optimum's


class _Machine(NamedTuple):
    weights: Floats
    figures: tuple[float, float, float]  # the primal, the dual and the KKT violation
    status: Status
    steps: int
    methods: int


class WeightsTraining:
    def __init__(self, job: Job) -> None:
        assert isinstance(job.formulation, Liblinear)
        self.job, self.formulation, data = job, job.formulation, job.data
        if not data.is_local and plan.is_fetched_for_weights(*data.shape):
            data = data.fetched(np.arange(data.shape[0]))
        self.data, self.constant = data, self.formulation.constant
        self.operator = data.linear_operator(None, lambda: job.settings.threads, self.constant)
        self.count = self.formulation.problems(job.rows)
        self.classes = self.formulation.joint_classes(job.rows)
        self.penalty = "l2" if getattr(self.formulation, "is_joint", False) else self.formulation.penalty
        self.done = np.zeros(self.count)

    def train(self) -> Fit:
        job = self.job
        is_shared = self.data.is_local and self.count > 1 and len(job.rows.rows) > plan.MOST_EXACT_ROWS
        with single_threaded_blas():
            machines = parallel_map(
                self._machine, range(self.count), job.settings.threads if is_shared else 1
            )
        weights, figures, statuses, steps, methods = map(np.array, zip(*machines, strict=True))
        weights, status = weights.reshape(-1, self.operator.width), Status(statuses.max())
        if not np.isfinite(weights).all():
            raise ValueError("The weights are not finite at this scale. Scale the features down, or lower C.")
        w = to_dense(self.operator.to_features(weights[:, :-1] if self.constant else weights))
        model = Model.of_weights(np.ascontiguousarray(w), weights[:, -1] * self.constant + 0.0)
        certificate = Certificate.of_machines(statuses, figures.T.copy())
        return Fit(
            model,
            certificate,
            status,
            steps,
            parameters=np.full(self.count, np.nan),
            evaluations=0,
            methods=Method(int(np.bitwise_or.reduce(methods))),
            found_indefinite=False,
            has_collapsed=False,
            is_usable=certificate.gap <= _USABLE * certificate.primal,
        )

    def solve(self, index: int) -> tuple[LinearProblem, Weights]:
        job, settings = self.job, self.job.settings
        if len(job.rows.rows) <= plan.MOST_EXACT_ROWS and self.operator.width <= _WIDEST_EXACT:
            settings = replace(settings, tol=min(settings.tol, _EXACT))
        problem = self.formulation.problem(job.rows, job.class_weights, index)
        linear = LinearProblem(self.operator, problem, settings, 0, lambda done: self._report(index, done))
        arguments = linear, self._start(index), self.penalty, self.classes, lambda: self._transposed
        with np.errstate(all="ignore"):  # a cost that overflows ends as a stall
            return linear, self.data.with_retries(lambda: solve_weights(*arguments))

    def _machine(self, index: int) -> _Machine:
        linear, found = self.solve(index)
        with np.errstate(all="ignore"):
            weights, proof = found.weights, self._certify(linear, found.weights, found.beta)
            if self.formulation.is_classifier and not self._is_optimal(proof):
                # Where classes are far apart, the objective is tiny, and slacks of mere rounding outweigh it.
                longer = weights * (1 + 2 * proof.violation + 1e-14)
                if self._is_optimal(better := self._certify(linear, longer, found.beta)):
                    weights, proof = longer, better
        status = Status.OPTIMAL if self._is_optimal(proof) else max(found.status, Status.STALLED)
        scale = self.formulation.objective_scale(self.job.rows)
        self._report(index, 1.0)
        figures = scale * proof.primal, scale * proof.dual, proof.violation
        return _Machine(weights, figures, status, linear.steps, found.methods)

    def _is_optimal(self, proof: Assessment) -> bool:
        return bool(proof.primal - proof.dual <= self.job.settings.tol * proof.primal < np.inf)

    def _certify(self, linear: LinearProblem, weights: Floats, beta: Floats) -> Assessment:
        if self.classes:
            from widemargin.solvers.linear.crammer_singer import CrammerSinger

            return CrammerSinger(linear, self.classes).assess(weights, beta)
        problem, assess = linear.problem, assess_l1_weights if self.penalty == "l1" else assess_weights
        errors = problem.target - linear.scores(weights)
        return assess(problem, beta, errors, weights, linear.combine(problem.rows, beta))

    def _start(self, index: int) -> Floats | None:
        earlier, shape = self.job.earlier, (self.classes or self.count, self.data.shape[1])
        if earlier is None or earlier.w.shape != shape:
            return None
        own = slice(None) if self.classes else slice(index, index + 1)
        weights = self.operator.from_features(earlier.w[own])
        if self.constant:
            weights = np.column_stack([weights, earlier.biases[own] / self.constant])
        return np.array(weights if self.classes else weights[0], np.float64)

    @cached_property
    def _transposed(self) -> Matrix:
        columns: Any = self.operator.take(self.job.rows.rows).T
        return np.ascontiguousarray(columns) if is_dense(columns) else sparse.csr_array(columns)

    def _report(self, index: int, done: float) -> None:
        if self.job.on_progress is not None:
            self.done[index] = done
            self.job.on_progress(float(self.done.mean()))
