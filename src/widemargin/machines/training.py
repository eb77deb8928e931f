"""Train any of the five machines."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.inspection import MOST_INSPECTED, is_indefinite, require_symmetric
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import frozen
from widemargin.kernels.tiles import take
from widemargin.machines.certificate import STATUS_NAMES, Certificate
from widemargin.machines.large_costs import solve_at_any_cost
from widemargin.machines.machine import Machine
from widemargin.machines.model import Model
from widemargin.machines.reductions import Posed, class_pairs, pose, unit_costs
from widemargin.machines.results import SCORE_SHARE, Results, interpret
from widemargin.machines.sample import Sample
from widemargin.machines.starts import cold_start, warm_start
from widemargin.machines.witness import explain, refuse_clashing_twins
from widemargin.solvers.control import Control
from widemargin.solvers.outcome import Outcome
from widemargin.solvers.problem import Floats, Indices, Status, Unbounded
from widemargin.solvers.solver import Solver, solver_for

MOST_CLASSES = 2000  # for one-against-one, whose machines grow as their square


class Fit(NamedTuple):
    model: Model
    certificate: Certificate
    steps: Indices  # for each machine
    found: Floats  # for each machine: ρ for ν-classification and one-class, ε for ν-regression
    evaluations: int  # kernel values computed
    found_indefinite: bool  # a supplied kernel turned out not to be positive semi-definite
    collapsed: bool  # the margin ρ of a ν-classifier or a one-class machine is next to nothing


def train(
    machine: Machine,
    kernel: Kernel,
    X: Any,
    sample: Sample,
    control: Control,
    class_weights: Floats | None = None,
    earlier: Model | None = None,
    solver: Solver | None = None,
    on_solved: Callable[[Posed, Outcome, Results], None] | None = None,
) -> Fit:
    """Fit to the `sample` of X, in which every class number up to the largest occurs.

    It goes on from an `earlier` model of the same shape, and shares the kernel of a given `solver`.
    `on_solved` hears of each batch.
    """
    classes = int(sample.targets.max()) + 1 if machine.is_classifier else 0
    in_pairs = classes > 2 and machine.multi_class == "ovo"
    if in_pairs and classes > MOST_CLASSES:
        raise ValueError(
            f"{classes} classes are more than the {MOST_CLASSES} that one-against-one takes. If the "
            'targets are quantities, use regression; otherwise use multi_class="ovr".'
        )
    lines = classes - 1 if in_pairs else classes if classes > 2 else 1
    machines = classes * (classes - 1) // 2 if in_pairs else lines
    costs = unit_costs(machine, sample, class_weights)
    solver = solver or solver_for(X, kernel, sample.rows, control, sums_to_zero=machine.kind != "one_class")
    indefinite = kernel.is_supplied and _inspect(solver, sample.rows)
    if machine.is_hard:
        _refuse_impossible(machine, kernel, X, sample, costs, indefinite)

    checkpoint = None
    if control.checkpoint is not None:
        from widemargin.machines.checkpoint import Checkpoint

        checkpoint = Checkpoint(control.checkpoint, machine, kernel, X, sample)

    coefficients, parts, outcomes = np.zeros((lines, len(sample.rows))), [], []
    for posed in pose(machine, sample, costs, classes):
        is_warm = earlier is not None and len(earlier.biases) == machines
        start = warm_start(posed, sample, earlier) if earlier and is_warm else cold_start(posed)
        if checkpoint:
            start, control.on_point = checkpoint.resume(posed, start), checkpoint.offer
        solver.portion = posed.first / machines, len(posed.batch.splits) / machines
        try:
            outcome = solve_at_any_cost(machine, posed, start, solver)
        except Unbounded as unbounded:
            raise explain(machine, kernel, X, sample, unbounded) from None
        if checkpoint:
            control.on_point = None
            checkpoint.save(outcome.beta)
        if machine.kind == "nu_svr":
            coefficients[0] = outcome.beta.reshape(2, -1).sum(axis=0)
        else:
            coefficients[posed.lines, posed.members] = outcome.beta
        parts.append(interpret(machine, posed, outcome, solver))
        if on_solved is not None:
            on_solved(posed, outcome, parts[-1])
        outcomes.append((outcome.status, outcome.steps, outcome.evaluations))
    results = parts[0] if len(parts) == 1 else Results(*np.concatenate(parts, axis=1))
    statuses, steps, evaluations = outcomes[0] if len(parts) == 1 else np.concatenate(outcomes, axis=1)

    scale = (
        1.0
        if machine.is_classifier
        else abs(results.found[0])
        if machine.kind == "one_class"
        else posed.batch.scale
    )
    allowance = SCORE_SHARE * control.tol * min(1.0, float(scale))
    model = _assemble(machine, solver, sample, coefficients, costs, results, in_pairs, allowance)
    if kernel.is_supplied and not indefinite and len(sample.rows) > MOST_INSPECTED and len(model.support):
        indefinite = _looks_indefinite(solver, model.support)
    if indefinite or kernel.is_indefinite:
        statuses = np.maximum(statuses, Status.STATIONARY)
    if machine.kind == "nu_svc":  # with no margin to divide by, even an exact solution gives no scale
        statuses = np.maximum(statuses, (results.violations > control.tol) * Status.STALLED)
    names = (STATUS_NAMES[status] for status in statuses.tolist())
    numbers = results.primals.tolist(), results.duals.tolist(), results.violations.tolist()
    certificate = Certificate.of_parts(list(map(Certificate, names, *numbers)))
    collapsed = _has_collapsed(machine, solver, sample, results.found, certificate.status)
    return Fit(model, certificate, steps, results.found, int(evaluations.sum()), indefinite, collapsed)


def _spaced(rows: Indices, most: int) -> Indices:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def _block(solver: Solver, rows: Indices) -> Floats:
    return solver.gram.exact.block(rows, rows)[:, : len(rows)]


def _looks_indefinite(solver: Solver, rows: Indices) -> bool:
    return is_indefinite(_block(solver, _spaced(rows, MOST_INSPECTED)))


def _inspect(solver: Solver, rows: Indices) -> bool:
    """Refuse a supplied kernel that is not symmetric. Return whether it is indefinite."""
    if solver.kernel.name == "precomputed":
        require_symmetric(frozen(solver.X), solver.control.threads if len(rows) > 2000 else 1)
    else:
        require_symmetric(frozen(np.ascontiguousarray(_block(solver, _spaced(rows, MOST_INSPECTED)))))
    return _looks_indefinite(solver, rows)


def _refuse_impossible(
    machine: Machine, kernel: Kernel, X: Any, sample: Sample, costs: Floats, indefinite: bool
) -> None:
    if indefinite or kernel.is_indefinite:
        raise ValueError(
            "C=inf needs a positive semi-definite kernel, and this one is indefinite, so no margin is "
            "defined. Use a finite C, or another kernel."
        )
    if not kernel.is_supplied and (kernel.name != "linear" or len(sample.rows) <= 5000):
        refuse_clashing_twins(machine, X, sample, costs)


def _has_collapsed(machine: Machine, solver: Solver, sample: Sample, margins: Floats, status: str) -> bool:
    """Whether ρ is tiny beside the rows' spread in feature space, as at an enormous C."""
    if not (machine.kind == "nu_svc" or (machine.kind == "one_class" and status == "stalled")):
        return False
    if status in ("max_iter", "max_time"):  # ρ is not known yet
        return False
    mass, largest_value = machine.nu * sample.weights.sum(), solver.gram.diagonal.max()
    if margins.min() > 1e-3 * sample.row_weights.max() + 1e-11 * largest_value * mass:  # the usual case
        return False
    block = _block(solver, _spaced(sample.rows, 64))
    spread = abs(block.diagonal().mean() - block.mean())
    # While no α can reach its bound, ρ shrinks in proportion to ν and the boundary stays as it is.
    largest_alpha = min(sample.row_weights[sample.rows].mean(), mass / 2)
    # A large spread may come from one column or one row, and says nothing against a margin well above 0.
    slight = 1e-3 * min(1.0, spread) * largest_alpha if machine.is_classifier else 0.0
    return bool(margins.min() <= slight + 1e-12 * spread * mass)


def _assemble(
    machine: Machine,
    solver: Solver,
    sample: Sample,
    coefficients: Floats,
    costs: Floats,
    results: Results,
    in_pairs: bool,
    allowance: float,
) -> Model:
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
    model = Model(
        kernel, support, vectors, coefficients, results.biases.copy(), class_sizes, allowance, items
    )
    if solver.centre is not None and solver.centre.any():
        model.biases[:] -= model.linear_weights @ solver.centre
    return model
