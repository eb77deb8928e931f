"""Fit a classifier's sigmoids to held-out scores, from folds that start at the finished model."""

from copy import copy
from dataclasses import replace

import numpy as np

from widemargin.machines.dealing import FOLDS, deal, row_keys
from widemargin.machines.folds import in_groups, solve_folds
from widemargin.machines.machine import Machine
from widemargin.machines.reductions import Posed, pose, unit_costs
from widemargin.machines.sample import Sample
from widemargin.machines.sigmoids import Sigmoids, fit_sigmoids
from widemargin.machines.training import Fit
from widemargin.solvers.problem import Floats
from widemargin.solvers.solver import Solver

# A sigmoid's two numbers average over all the held-out scores, so those needn't be as exact as a model's.
_TOLERANCE = 0.05


def calibrate(
    machine: Machine, solver: Solver, sample: Sample, class_weights: Floats | None, fit: Fit, seed: int = 0
) -> Sigmoids:
    """A sigmoid for each machine of a `fit` that this solver made to this sample."""
    model, classes = fit.model, int(sample.targets.max()) + 1
    coefficients = np.zeros((len(model.coefficients), len(sample.rows)))
    np.add.at(coefficients.T, sample.owners[model.support], model.coefficients.T)
    trained, scored = deal(sample, row_keys(solver, sample, seed))
    # Weights that only give proportions must not make the sample look smaller than it is.
    weights = sample.weights * max(1.0, len(sample.rows) / sample.weights.sum())
    # A ν machine is the soft margin at C = 1/ρ, which unlike ν is feasible in every fold.
    soft = machine._replace(kind="c_svc")
    solver = copy(solver)
    solver.control = replace(solver.control, tol=max(_TOLERANCE, solver.control.tol), on_progress=None)
    parts = []
    for posed in pose(soft, sample, unit_costs(machine, sample, class_weights), classes):
        batch, members = posed.batch, posed.members
        limits = batch.lower + batch.upper
        if machine.kind == "nu_svc":
            limits /= fit.found[posed.first : posed.first + len(batch.splits)].repeat(np.diff(batch.offsets))
        beta, scores = coefficients[posed.lines, members], np.zeros(len(members))
        for group in in_groups(FOLDS, len(members)):
            kept, shares = trained[group, members], scored[group, members]
            folds = [_within(posed, np.where(line > 0, limits, 0.0) * line) for line in kept]
            scores += (solve_folds(soft, solver, folds, beta * kept, shares > 0).scores * shares).sum(axis=0)
        parts.append(fit_sigmoids(batch.offsets, scores, batch.target, weights[members]))
    return parts[0] if len(parts) == 1 else Sigmoids(*np.concatenate(parts, axis=1))


def _within(posed: Posed, limits: Floats) -> Posed:
    return posed._replace(
        batch=posed.batch._replace(lower=np.minimum(limits, 0), upper=np.maximum(limits, 0))
    )
