"""What can be wrong with kernel values that the user supplies."""

import numpy as np

from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.inspection import MOST_INSPECTED, evenly_spaced, is_indefinite, require_symmetric
from widemargin.kernels.layout import frozen
from widemargin.kernels.tiles import CompiledTiles
from widemargin.solvers.solver import Solver


def _some_values(solver: Solver, rows: Indices) -> Floats:
    rows = evenly_spaced(rows, MOST_INSPECTED)
    return np.ascontiguousarray(solver.gram.exact.block(rows, rows)[:, : len(rows)])


def inspect(solver: Solver) -> bool:
    """Refuse a kernel that is not symmetric. Returns whether it is indefinite."""
    values, tiles = _some_values(solver, solver.rows), solver.gram.exact
    if solver.kernel.name == "precomputed" and isinstance(tiles, CompiledTiles):
        require_symmetric(tiles.right.dense, solver.threads_for(len(solver.rows) ** 2))
    else:
        require_symmetric(frozen(values))
    return is_indefinite(values)


def looks_indefinite_among(solver: Solver, support: Indices) -> bool:
    """A second look, at the rows that matter, if the first couldn't see them all."""
    return (
        len(solver.rows) > MOST_INSPECTED
        and len(support) > 0
        and is_indefinite(_some_values(solver, support))
    )
