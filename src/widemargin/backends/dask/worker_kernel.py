"""A worker's half of the kernel operator: products of its own rows with rows from anywhere."""

import math
from collections.abc import Callable

import numpy as np

from widemargin.backends.dask.backlog import Backlog, Job
from widemargin.backends.dask.shard import Shard
from widemargin.dual.problem import Floats, Indices
from widemargin.kernels.centring import centred, scaled
from widemargin.kernels.gram import Gram
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import Matrix
from widemargin.kernels.sweep import Weights
from widemargin.kernels.tiles import WORTH_A_THREAD, CompiledTiles
from widemargin.runtime.threads import parallel_map

_STEP_WORK = 2e7  # cycles for each thread in a step of a job, which is the longest that a request waits
_FEWEST_LEFT = 64  # rows for each thread in a step, so that vectors are full


class WorkerKernel:
    def __init__(self, kernel: Kernel, X: Matrix, threads: int) -> None:
        self.X, self.gram, self.threads = X, Gram(kernel, X, 0, lambda: threads), threads

    def in_steps(self, work: Callable[[slice], None], count: int, row_work: float) -> Job:
        """Do the work on pieces of `count` rows. Threads share its indexing too, or that would limit them."""
        threads = max(1, min(self.threads, int(count * row_work / WORTH_A_THREAD)))
        steps = math.ceil(count * row_work / (threads * _STEP_WORK))
        size = _FEWEST_LEFT * max(1, math.ceil(count / (max(1, steps) * threads * _FEWEST_LEFT)))
        pieces = [slice(first, first + size) for first in range(0, count, size)]
        for first in range(0, len(pieces), threads):
            parallel_map(work, pieces[first : first + threads], threads)
            yield


class _Product:
    """It is begun, added to as rows arrive, and ended by `sums`."""

    def __init__(self, left: Indices, count: int) -> None:
        self.left, self.sums, self.backlog = left, np.zeros((count, len(left))), Backlog()

    def backlogs(self) -> list[Backlog]:
        return [self.backlog]


def adopt(shard: Shard, kernel: Kernel, factors: Floats | None, centre: Floats | None) -> None:
    shard.kernel = WorkerKernel(kernel, centred(scaled(shard.X, factors), centre), shard.threads)


def diagonal(shard: Shard) -> Floats:
    return shard.kernel.gram.diagonal


def describe(shard: Shard) -> tuple[float, float, bool, float]:
    """The costs of an exact and of a fast value, whether that is in float32, and its roughness."""
    gram = shard.kernel.gram
    return gram.exact.cost, gram.fast.cost, gram.fast is not gram.exact, float(gram.roughness.max())


def begin_sums(shard: Shard, rows: Indices, count: int) -> None:
    shard.session.product = _Product(shard.places(rows), count)


def add(shard: Shard, features: Matrix, weights: Weights, exactly: bool) -> None:
    """The work is left for later, so that the next rows can travel meanwhile."""
    product = shard.session.product
    product.backlog.finish()
    tiles, right = shard.kernel.gram.against(features, exactly), np.arange(features.shape[0])
    left, out = product.left, product.sums

    def add_to(piece: slice) -> None:
        out[:, piece] += tiles.sums(left[piece], right, weights)

    product.backlog.add(shard.kernel.in_steps(add_to, len(left), len(right) * tiles.cost))


def sums(shard: Shard) -> Floats:
    product, shard.session.product = shard.session.product, None
    product.backlog.finish()
    return product.sums.T


def sums_over_own(shard: Shard, features: Matrix, rows: Indices, weights: Weights, exactly: bool) -> Floats:
    """This worker's share of a product whose left rows are the `features`."""
    kernel, places = shard.kernel, shard.places(rows)
    # The own rows are copied together, since the tile passes over them again and again.
    left, right = (kernel.gram.against(X, exactly) for X in (features, kernel.X[places]))
    tiles = CompiledTiles(left.formula, left.right, right.right, left.sparse_width)
    return tiles.sums(np.arange(features.shape[0]), np.arange(len(places)), weights, shard.threads)
