"""Train any of the five machines."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.inspection import MOST_INSPECTED
from widemargin.kernels.kernel import Kernel
from widemargin.machines.assembly import assemble, certify
from widemargin.machines.certificate import Certificate
from widemargin.machines.diagnosis import has_collapsed, inspect_supplied, looks_indefinite, refuse_impossible
from widemargin.machines.large_costs import solve_at_any_cost
from widemargin.machines.machine import Machine
from widemargin.machines.model import Model
from widemargin.machines.reductions import Posed, pose, unit_costs
from widemargin.machines.results import Results, interpret
from widemargin.machines.sample import Sample
from widemargin.machines.starts import cold_start, warm_start
from widemargin.machines.witness import explain
from widemargin.solvers.control import Control
from widemargin.solvers.outcome import Outcome
from widemargin.solvers.problem import Floats, Indices, Unbounded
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
    indefinite = kernel.is_supplied and inspect_supplied(solver, sample.rows)
    if machine.is_hard:
        refuse_impossible(machine, kernel, X, sample, costs, indefinite)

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

    scale = abs(float(results.found[0])) if machine.kind == "one_class" else abs(posed.batch.scale)
    model = assemble(machine, solver, sample, coefficients, costs, results, in_pairs, scale)
    if kernel.is_supplied and not indefinite and len(sample.rows) > MOST_INSPECTED and len(model.support):
        indefinite = looks_indefinite(solver, model.support)
    certificate = certify(machine, results, statuses, control.tol, not (indefinite or kernel.is_indefinite))
    collapsed = has_collapsed(machine, solver, sample, results.found, certificate.status)
    return Fit(model, certificate, steps, results.found, int(evaluations.sum()), indefinite, collapsed)
