"""What can be wrong with a kernel or a margin, although the solver has no complaint."""

from typing import Any

import numpy as np

from widemargin.kernels.inspection import MOST_INSPECTED, is_indefinite, require_symmetric
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import frozen
from widemargin.machines.machine import Machine
from widemargin.machines.sample import Sample, can_merge
from widemargin.machines.witness import refuse_clashing_twins
from widemargin.solvers.problem import Floats, Indices
from widemargin.solvers.solver import Solver


def _spaced(rows: Indices, most: int) -> Indices:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def _block(solver: Solver, rows: Indices) -> Floats:
    return solver.gram.exact.block(rows, rows)[:, : len(rows)]


def looks_indefinite(solver: Solver, rows: Indices) -> bool:
    return is_indefinite(_block(solver, _spaced(rows, MOST_INSPECTED)))


def inspect_supplied(solver: Solver, rows: Indices) -> bool:
    """Refuse a supplied kernel that is not symmetric. Return whether it is indefinite."""
    if solver.kernel.name == "precomputed":
        require_symmetric(frozen(solver.X), solver.control.threads if len(rows) > 2000 else 1)
    else:
        require_symmetric(frozen(np.ascontiguousarray(_block(solver, _spaced(rows, MOST_INSPECTED)))))
    return looks_indefinite(solver, rows)


def refuse_indefinite(kernel: Kernel, indefinite: bool = False) -> None:
    if indefinite or kernel.is_indefinite:
        raise ValueError(
            "C=inf needs a positive semi-definite kernel, and this one is indefinite, so no margin is "
            "defined. Use a finite C, or another kernel."
        )


def refuse_impossible(
    machine: Machine, kernel: Kernel, X: Any, sample: Sample, costs: Floats, indefinite: bool
) -> None:
    refuse_indefinite(kernel, indefinite)
    if can_merge(kernel, len(sample.rows)):
        refuse_clashing_twins(machine, X, sample, costs)


def has_collapsed(machine: Machine, solver: Solver, sample: Sample, margins: Floats, status: str) -> bool:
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
