"""The audit of a `LinearSVC` or a `LinearSVR`. They keep no multipliers, so those are solved for anew."""

from typing import Any

import numpy as np

from widemargin.backends.cpu.backend import CpuBackend
from widemargin.dual.problem import Floats
from widemargin.estimators import inputs
from widemargin.formulations.liblinear import LinearSvc, LinearSvr
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import to_dense
from widemargin.model.audit.report import Audit
from widemargin.model.audit.weights_only import Features, Objective, examine_joint, examine_weights
from widemargin.runtime.threads import single_threaded_blas
from widemargin.solvers.settings import Settings
from widemargin.training.job import Job
from widemargin.training.weights_only import WeightsTraining

_TOL = 1e-6  # for the multipliers, so that the gap shows the model's error and not theirs


def audit_weights(model: Any, X: Any, y: Any, targets: Any, weights: Floats) -> Audit:
    """`targets` are class numbers for a classifier."""
    constant, classes = model.intercept_scaling * model.fit_intercept, len(getattr(model, "classes_", ()))
    coef = np.atleast_2d(to_dense(model.coef_))
    w = np.vstack([coef.T, np.zeros(len(coef)) + model.intercept_ / (constant or 1.0)])
    features, costs, factors = Features(X, constant), model.C * weights, None
    if classes:
        targets = np.maximum(targets, 0)
        factors = inputs.class_weights(model.class_weight, model.classes_, np.bincount(targets, weights), y)
    with single_threaded_blas():
        betas = _multipliers(model, X, targets, weights, factors)
    own_costs = costs if factors is None else costs * factors[targets]
    if getattr(model, "multi_class", "") == "crammer_singer":
        if classes == 2:
            w, betas = np.hstack([-w, w]) / 2, [np.column_stack([-betas[0], betas[0]]) / 2]
        return Audit.of_parts([examine_joint(features, targets, own_costs, w, betas[0])], len(costs))

    is_l1, epsilon = getattr(model, "penalty", "") == "l1", getattr(model, "epsilon", 0.0)
    objective, parts = Objective(classes > 0, model.loss.startswith("squared"), is_l1, epsilon), []
    for index, beta in enumerate(betas):
        labels = np.where(targets == index + (classes == 2), 1.0, -1.0) if classes else targets
        bounds = np.where(labels > 0, own_costs, costs) if classes > 2 else own_costs
        parts.append(examine_weights(objective, features, labels, bounds, w[:, index], beta))
    return Audit.of_parts(parts, len(costs))


def _multipliers(model: Any, X: Any, targets: Any, weights: Floats, factors: Floats | None) -> list[Floats]:
    """For each problem and each row of X. Duplicates share theirs in proportion to their weights."""
    formulation = (LinearSvr if factors is None else LinearSvc).with_parameters(model.get_params())
    data, kernel = CpuBackend(X), Kernel("linear")
    rows = UniqueRows.of(data, kernel, targets, weights)
    settings = Settings(min(model.tol, _TOL), n_jobs=getattr(model, "n_jobs", None))
    training = WeightsTraining(Job(formulation, kernel, data, rows, settings, factors))
    shares = weights / rows.weights[rows.owners]
    return [(training.solve(index)[1].beta[rows.owners].T * shares).T for index in range(training.count)]
