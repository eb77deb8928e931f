"""A worker's half of a kernel fit: its rows' variables and gradient, in the CPU back end's subproblems."""

from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.subproblem import CpuSubproblem, scattered
from widemargin.backends.dask.shard import Shard
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.centring import centred, scaled
from widemargin.kernels.gram import Gram
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import Matrix
from widemargin.kernels.sweep import Weights
from widemargin.solvers.backend import Resources, WorkCounter

_NONE = np.empty(0, np.int64)


class Candidates(NamedTuple):
    """A worker's choice for the next working set."""

    variables: Indices
    gradient: Floats
    newcomers: Indices  # those that weren't in the last working set
    features: Matrix  # theirs
    free: int  # these two count all the variables of the subproblem
    support: int


class _State:
    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.X, self.gram = X, Gram(kernel, X, 0)
        self.nested: list[CpuSubproblem] = []  # the widest first
        self.proposed = _NONE  # the places of a smaller subproblem
        self.left, self.sums = _NONE, np.empty((0, 0))  # the rows of the product under way, and its result
        self.stale: Indices | slice = _NONE  # the variables that the product is for

    @property
    def current(self) -> CpuSubproblem:
        return self.nested[-1]

    def begin_update(self, stale: Indices | slice) -> None:
        self.stale, self.left = stale, self.current.problem.rows[stale]
        self.sums = np.zeros((1, len(self.left)))


def adopt(shard: Shard, kernel: Kernel, factors: Floats | None, centre: Floats | None) -> None:
    shard.kernel = _State(kernel, centred(scaled(shard.X, factors), centre))


def diagonal(shard: Shard) -> Floats:
    return shard.kernel.gram.diagonal


def describe(shard: Shard) -> tuple[float, float, bool, float]:
    """The costs of an exact and of a fast value, whether that is in float32, and its roughness."""
    gram = shard.kernel.gram
    return gram.exact.cost, gram.fast.cost, gram.fast is not gram.exact, float(gram.roughness.max())


# A product with rows from anywhere is begun, added to as they arrive, and ended by `sums` or by `settle`.


def begin_sums(shard: Shard, rows: Indices, count: int) -> None:
    shard.kernel.left, shard.kernel.sums = shard.places(rows), np.zeros((count, len(rows)))


def add(shard: Shard, features: Matrix, weights: Weights, exactly: bool) -> None:
    state = shard.kernel
    if len(state.left):
        tiles = state.gram.against(features, exactly)
        state.sums += tiles.sums(state.left, np.arange(features.shape[0]), weights, shard.threads)


def sums(shard: Shard) -> Floats:
    return shard.kernel.sums.T


def settle(shard: Shard) -> None:
    shard.kernel.current.gradient[shard.kernel.stale] -= shard.kernel.sums[0]


def open_problem(shard: Shard, variables: Indices, problem: Problem, beta: Floats, gradient: Floats) -> None:
    own = problem._replace(rows=shard.places(problem.rows))
    whole = CpuSubproblem(shard.kernel.gram.exact, own, beta, gradient, Resources(1, 0, WorkCounter()))
    whole.variables, shard.kernel.nested = variables, [whole]


def nominate(shard: Shard, last: Indices, most: int, fresh: int, all_free: bool) -> Candidates:
    own = shard.kernel.current
    own.set_members(known := own.variables.searchsorted(last))
    own.select_working_set(most, fresh, all_free, is_part=True)
    members, is_known = own.members, np.zeros(own.size, bool)
    is_known[known] = True
    new = members[~is_known[members]]
    newcomers = (own.variables[new], shard.kernel.X[own.problem.rows[new]])
    counts = (own.count_free(), own.count_support())
    return Candidates(own.variables[members], own.gradient[members], *newcomers, *counts)


def move(shard: Shard, moved: Indices, values: Floats) -> None:
    """Set its own variables among those that moved, and begin to update the subproblem's gradient."""
    own = shard.kernel.current
    own.beta[own.variables.searchsorted(moved)] = values
    shard.kernel.begin_update(slice(None))


def propose_near(shard: Shard, ends: Floats, reach: float) -> int:
    shard.kernel.current.ends[:] = ends
    shard.kernel.proposed = shard.kernel.current.near(reach)
    return len(shard.kernel.proposed)


def propose_share(shard: Shard, share: float) -> int:
    shard.kernel.proposed = scattered(shard.kernel.current.size, share)
    return len(shard.kernel.proposed)


def shrink(shard: Shard) -> None:
    """To what was proposed."""
    state = shard.kernel
    state.current.set_members(_NONE)
    state.nested.append(state.current.part(state.proposed))


def hand_over(shard: Shard) -> tuple[Indices, Floats, Matrix]:
    """The subproblem's variables, gradient and rows, for the driver to solve."""
    own = shard.kernel.current
    return own.variables, own.gradient, shard.kernel.X[own.problem.rows]


def take_back(shard: Shard, beta: Floats, gradient: Floats) -> None:
    shard.kernel.current.beta[:], shard.kernel.current.gradient[:] = beta, gradient


def unshrink(shard: Shard) -> tuple[Indices, Floats]:
    """Begin to update the gradient of the variables that were left out. Returns what moved meanwhile."""
    state = shard.kernel
    inner = state.nested.pop()
    inner.set_members(_NONE)
    moved, changes, stale = state.current.take_beta_from(inner)
    state.current.gradient[inner.places] = inner.gradient
    state.begin_update(stale)
    return state.current.variables[moved], changes


def gradient(shard: Shard) -> Floats:
    return shard.kernel.current.gradient
