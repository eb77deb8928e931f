"""A worker's half of a kernel fit: its rows' variables and residuals, in ordinary workspaces."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.cluster.shard import Shard
from widemargin.kernels.gram import Gram, centred
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import Matrix
from widemargin.kernels.sweep import Weights
from widemargin.solvers.ledger import Ledger
from widemargin.solvers.problem import Floats, Indices, Problem
from widemargin.solvers.workspace import Workspace, scattered

_NONE = np.empty(0, np.int64)


def gram_of(kernel: Kernel, centre: Floats | None, X: Matrix, cache_bytes: int = 0) -> Gram:
    return Gram(kernel, X if centre is None else centred(X, centre), cache_bytes)


class Nomination(NamedTuple):
    """A worker's candidates for the next block."""

    variables: Indices
    residuals: Floats
    newcomers: Indices  # those that weren't in the last block
    features: Matrix  # theirs
    free: int  # these two count all the variables in view
    support: int


class Part:
    def __init__(self, X: Matrix, kernel: Kernel, centre: Floats | None) -> None:
        self.gram, self.centre = gram_of(kernel, centre, X), centre
        self.ledger = Ledger(self.gram, np.arange(self.gram.size), 1, 0)
        # The views, widest first, each with its variables' numbers in the whole problem.
        self.views: list[tuple[Workspace, Indices]] = []
        self.proposed = _NONE  # the places of a narrower view
        self.left, self.sums = _NONE, np.empty((0, 0))  # the rows of the product under way, and its result
        self.stale: Indices | slice = _NONE  # the variables in view that the product is for


def adopt_kernel(shard: Shard, kernel: Kernel, centre: Floats | None) -> None:
    shard.solver = Part(shard.X, kernel, centre)


def diagonal(shard: Shard) -> Floats:
    return shard.solver.gram.diagonal


def describe(shard: Shard) -> tuple[float, float, bool, float]:
    """The costs of an exact and of a fast value, whether that is in float32, and its roughness."""
    gram = shard.solver.gram
    return gram.exact.cost, gram.fast.cost, gram.fast is not gram.exact, gram.roughness


# A product with rows from anywhere is begun, added to as they arrive, and ended by `sums` or by `settle`.


def begin_sums(shard: Shard, rows: Indices, lines: int) -> None:
    shard.solver.left, shard.solver.sums = shard.places(rows), np.zeros((lines, len(rows)))


def _begin_update(part: Part, stale: Indices | slice) -> None:
    part.stale, part.left = stale, part.views[-1][0].problem.rows[stale]
    part.sums = np.zeros((1, len(part.left)))


def add(shard: Shard, features: Matrix, weights: Weights, exactly: bool) -> None:
    part = shard.solver
    if len(part.left):
        tiles = part.gram.against(
            features if part.centre is None else centred(features, part.centre), exactly
        )
        part.sums += tiles.sums(part.left, np.arange(features.shape[0]), weights, shard.threads)


def sums(shard: Shard) -> Floats:
    return shard.solver.sums.T


def settle(shard: Shard) -> None:
    part = shard.solver
    part.views[-1][0].residual[part.stale] -= part.sums[0]


def open_view(shard: Shard, variables: Indices, problem: Problem, beta: Floats, residual: Floats) -> None:
    own = problem._replace(rows=shard.places(problem.rows))
    shard.solver.views = [(Workspace(own, beta, residual, shard.solver.ledger), variables)]


def nominate(shard: Shard, last_block: Indices, most: int, fresh: int, all_free: bool) -> Nomination:
    view, variables = shard.solver.views[-1]
    view.set_members(known := variables.searchsorted(last_block))
    view.choose(most, fresh, all_free, is_part=True)
    members, is_known = view.members, np.zeros(view.size, bool)
    is_known[known] = True
    new = members[~is_known[members]]
    counts = view.count_free(), view.count_support()
    return Nomination(
        variables[members], view.residual[members], variables[new], shard.X[view.problem.rows[new]], *counts
    )


def move(shard: Shard, moved: Indices, values: Floats) -> None:
    """Set its own variables among those that moved, and begin to update all the residuals in view."""
    view, variables = shard.solver.views[-1]
    view.beta[variables.searchsorted(moved)] = values
    _begin_update(shard.solver, slice(None))


def propose_near(shard: Shard, ends: Floats, reach: float) -> int:
    view = shard.solver.views[-1][0]
    view.ends[:] = ends
    shard.solver.proposed = view.near(reach, 0.0).copy()
    return len(shard.solver.proposed)


def propose_share(shard: Shard, share: float) -> int:
    shard.solver.proposed = scattered(shard.solver.views[-1][0].size, share)
    return len(shard.solver.proposed)


def enter(shard: Shard) -> None:
    """Narrow to the view that was proposed."""
    part = shard.solver
    view, variables = part.views[-1]
    view.set_members(_NONE)
    part.views.append((view.view(part.proposed), variables[part.proposed]))


def hand_over(shard: Shard) -> tuple[Indices, Floats, Matrix]:
    """The variables in view, their residuals and their rows, for the driver to solve as one block."""
    view, variables = shard.solver.views[-1]
    return variables, view.residual, shard.X[view.problem.rows]


def take_back(shard: Shard, beta: Floats, residual: Floats) -> None:
    view = shard.solver.views[-1][0]
    view.beta[:], view.residual[:] = beta, residual


def leave(shard: Shard) -> tuple[Any, Floats]:
    """Widen the view, and begin to update the residuals that were out of it. Return what moved meanwhile."""
    part = shard.solver
    (inner, variables), (view, _) = part.views.pop(), part.views[-1]
    changes, others = inner.beta - view.beta[inner.places], np.ones(view.size, bool)
    view.beta[inner.places], view.residual[inner.places] = inner.beta, inner.residual
    others[inner.places] = False
    _begin_update(part, np.flatnonzero(others))
    return variables[changes != 0], changes[changes != 0]


def residuals(shard: Shard) -> Floats:
    return shard.solver.views[-1][0].residual
