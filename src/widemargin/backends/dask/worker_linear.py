"""A worker's half of a linear fit: its rows' shares of the gradient, the Hessian and the line search."""

from typing import Any

import numpy as np

from widemargin.backends.cpu.linear import CpuLinearOperator
from widemargin.backends.dask.shard import Shard
from widemargin.dual.problem import Floats, Indices, Problem
from widemargin.kernels.centring import scaled
from widemargin.solvers.backend import Move
from widemargin.solvers.linear.smoothed import slope_along


def adopt(shard: Shard, factors: Floats | None, centre: Floats | None, constant: float) -> None:
    threads = shard.threads  # a reference to the shard would keep it until the next garbage collection
    shard.linear = CpuLinearOperator(
        scaled(shard.X, factors), centre, lambda: threads, constant, keeps_columns=True
    )


def squared_norms(shard: Shard, rows: Indices) -> Floats:
    return shard.linear.squared_norms(shard.places(rows))


def scores(shard: Shard, offsets: Indices, rows: Indices, weights: Floats) -> Floats:
    return shard.linear.scores(offsets, shard.places(rows), weights)


def combine(shard: Shard, offsets: Indices, rows: Indices, beta: Floats) -> Floats:
    return shard.linear.combine(offsets, shard.places(rows), beta)


def gram(shard: Shard, rows: Indices, factors: Floats) -> Floats:
    return shard.linear.gram(shard.places(rows), factors)


def open_problem(shard: Shard, problem: Problem) -> None:
    """Its variables are numbered among this worker's own."""
    shard.session.loss = shard.linear.smoothed_loss(problem._replace(rows=shard.places(problem.rows)))


def call(shard: Shard, method: str, *arguments: Any) -> Any:
    """A method of its `SmoothedLoss` that needs nothing from the others."""
    return getattr(shard.session.loss, method)(*arguments)


def slope(shard: Shard, shift: float) -> tuple[float, float]:
    return slope_along(shard.session.loss.active, shift)


def move(shard: Shard, length: float, penalty: float) -> tuple[Move, Floats, Floats]:
    """Take a step. Returns how it went, the change in the gradient, and the free rows' Hessian."""
    nowhere, unused, gradient = np.zeros((3, shard.linear.width + 1))
    return (
        shard.session.loss.move(nowhere, length, penalty, unused, gradient),
        gradient,
        shard.session.loss.directions.products(shard.session.loss.free),
    )


def joined_moves(parts: list[tuple[Move, Floats, Floats]]) -> tuple[Move, Any, Any]:
    moves, gradients, products = zip(*parts, strict=True)
    free, flips, distances, largest = zip(*moves, strict=True)
    return Move(sum(free), sum(flips), sum(distances), max(largest)), sum(gradients), sum(products)


def raise_penalty(shard: Shard, growth: float, recentres: bool) -> tuple[int, float, Floats]:
    """Returns the number of active variables, their total drift, and their change of the gradient."""
    count, change = len(shard.session.loss.active.rows), np.zeros(shard.linear.width + 1)
    return (
        count,
        count * shard.session.loss.raise_penalty(growth, recentres, change) if count else 0.0,
        change,
    )


def multipliers(shard: Shard) -> Floats:
    shard.session.loss.write_beta(beta := np.empty(len(shard.session.loss.problem.rows)))
    return beta
