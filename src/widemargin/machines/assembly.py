"""From the solutions of all a machine's problems to its model and its certificate."""

import numpy as np

from widemargin.kernels.tiles import take
from widemargin.machines.certificate import STATUS_NAMES, Certificate
from widemargin.machines.machine import Machine
from widemargin.machines.model import Model
from widemargin.machines.reductions import class_pairs
from widemargin.machines.results import SCORE_SHARE, Results
from widemargin.machines.sample import Sample
from widemargin.solvers.problem import Floats, Indices, Status
from widemargin.solvers.solver import Solver


def assemble(
    machine: Machine,
    solver: Solver,
    sample: Sample,
    coefficients: Floats,
    costs: Floats,
    results: Results,
    in_pairs: bool,
    scale: float,
) -> Model:
    """`coefficients` have a column for each member of the sample. `scale` is that of the tolerance."""
    support, coefficients = sample.share_out(coefficients, costs)
    class_sizes = None
    if machine.is_classifier:
        classes = sample.targets[sample.owners[support]]
        order = classes.argsort(kind="stable")
        support, coefficients, classes = support[order], coefficients[:, order], classes[order]
        class_sizes = np.bincount(classes, minlength=len(coefficients) + 1) if in_pairs else None
    if machine.kind == "nu_svc" and in_pairs:
        margins = np.zeros((len(coefficients) + 1,) * 2)
        margins[class_pairs(len(margins))] = results.divisors
        lines = np.arange(len(coefficients))[:, None]
        coefficients /= (margins + margins.T)[classes, lines + (lines >= classes)]
    elif machine.kind == "nu_svc":
        coefficients /= results.divisors[:, None]
    kernel, coefficients = solver.kernel, np.ascontiguousarray(coefficients)
    vectors = None if kernel.name == "precomputed" else take(solver.X, support)
    # Kernels written for scikit-learn may count on seeing all the items. Where that costs little, they do.
    items = solver.X if isinstance(solver.X, list) and 2 * len(support) >= len(solver.X) else None
    allowance = SCORE_SHARE * solver.control.tol * min(1.0, scale)
    model = Model(
        kernel, support, vectors, coefficients, results.biases.copy(), class_sizes, allowance, items
    )
    if solver.centre is not None and solver.centre.any():
        model.biases[:] -= model.linear_weights @ solver.centre
    return model


def certify(machine: Machine, results: Results, statuses: Indices, tol: float, convex: bool) -> Certificate:
    if not convex:
        statuses = np.maximum(statuses, Status.STATIONARY)
    if machine.kind == "nu_svc":  # with no margin to divide by, even an exact solution gives no scale
        statuses = np.maximum(statuses, (results.violations > tol) * Status.STALLED)
    names = (STATUS_NAMES[status] for status in statuses.tolist())
    numbers = results.primals.tolist(), results.duals.tolist(), results.violations.tolist()
    return Certificate.of_parts(list(map(Certificate, names, *numbers)))
