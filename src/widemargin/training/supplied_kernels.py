"""What can be wrong with kernel values that the user supplies."""

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.gram import Gram
from widemargin.kernels.inspection import MOST_INSPECTED, evenly_spaced, is_indefinite, require_symmetric
from widemargin.solvers.solver import Solver


def _some_values(solver: Solver, rows: Indices) -> Floats:
    rows = evenly_spaced(rows, MOST_INSPECTED)
    return np.ascontiguousarray(solver.gram.exact.block(rows, rows)[:, : len(rows)])


def inspect(solver: Solver) -> bool:
    """Refuse a kernel that is not symmetric. Returns whether it is indefinite."""
    if isinstance(solver.gram, Gram) and solver.gram.matrix is not None:
        require_symmetric(solver.gram.matrix, solver.threads_for(len(solver.rows) ** 2))
        return is_indefinite(_some_values(solver, solver.rows))
    require_symmetric(values := _some_values(solver, solver.rows))
    return is_indefinite(values)


def looks_indefinite_among(solver: Solver, support: Indices) -> bool:
    """A second look, at the rows that matter, if the first couldn't see them all."""
    return (
        len(solver.rows) > MOST_INSPECTED
        and len(support) > 0
        and is_indefinite(_some_values(solver, support))
    )
