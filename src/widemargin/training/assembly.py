"""From the solutions of all the machines' problems to one model, which still lacks its biases."""

from collections.abc import Iterable

import numpy as np

from widemargin.dual.problem import Floats
from widemargin.formulations.formulation import DualBatch, Machines
from widemargin.kernels.layout import Matrix, stacked
from widemargin.model.model import Model
from widemargin.solvers.linear.products import combine_each
from widemargin.solvers.solution import Solution
from widemargin.solvers.solver import Solver
from widemargin.training.job import Job


def assemble(
    job: Job,
    solver: Solver,
    costs: Floats,
    batches: list[range],
    solved: Iterable[tuple[DualBatch, Solution]],
) -> Model:
    formulation, rows, count = job.formulation, job.rows, batches[-1].stop
    paired_classes = formulation.paired_classes(rows)
    coefficients = np.zeros((paired_classes - 1 if paired_classes else count, len(rows.rows)))
    unit_costs, weights = costs[None], []
    for dual, solution in solved:
        machines = formulation.from_dual(dual.batch, solution)
        cells = dual.cells[: coefficients.size]  # ν-regression's second variables are 0 by now
        coefficients.put(cells, machines.beta[: len(cells)])
        if machines.divisors is not None and not rows.are_all_rows:
            unit_costs = (
                unit_costs if unit_costs.flags.owndata else unit_costs.repeat(len(coefficients), axis=0)
            )
            unit_costs.reshape(-1)[cells] /= dual.batch.spread(machines.divisors)
        if job.kernel.name == "linear":
            weights.append(weights_of(solver, solution, machines))

    support, coefficients = rows.share_out(coefficients, formulation.costs_by_sign(unit_costs, coefficients))
    class_sizes = None
    if formulation.is_classifier:
        classes = rows.targets[rows.owners[support]]
        order = classes.argsort(kind="stable")
        support, coefficients = support[order], coefficients.take(order, axis=1)
        class_sizes = np.bincount(classes, minlength=paired_classes) if paired_classes else None
    vectors, items = None if job.kernel.name == "precomputed" else job.data.take(support), None
    # Kernels written for scikit-learn may count on seeing all the items. Where that costs little, they do.
    if isinstance(vectors, list) and 2 * len(support) >= len(rows.owners):
        items = job.data.take(np.arange(len(rows.owners)))
    w = None if not weights else weights[0] if len(weights) == 1 else stacked(weights)
    return Model(job.kernel, support, vectors, coefficients, np.zeros(count), class_sizes, 0.0, items, w)


def weights_of(solver: Solver, solution: Solution, machines: Machines) -> Matrix:
    """Each linear machine's w: the solver's own where it kept one, and otherwise Xᵀβ."""
    if not solution.weights:
        return combine_each(solver.linear, machines.batch, machines.beta)
    divisors, own = machines.divisors, np.array(list(solution.weights))
    parts = [w if divisors is None else w / divisors[index] for index, w in solution.weights.items()]
    if len(own) < machines.batch.problems:
        part, variables = machines.batch.only(others := np.delete(np.arange(machines.batch.problems), own))
        own = np.concatenate([own, others])
        parts = [*parts, combine_each(solver.linear, part, machines.beta[variables])]
    return parts[0] if len(parts) == 1 else stacked(parts)[own.argsort()]
