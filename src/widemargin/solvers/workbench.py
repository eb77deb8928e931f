"""One thread's working memory for small problems, and their access to the kernel from compiled code."""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.sweep import Array, Formula, Rows, Scratch, Weights, sweep
from widemargin.kernels.tiles import CompiledTiles
from widemargin.runtime.compiling import internal
from widemargin.runtime.vectors import aligned_empty, padded
from widemargin.solvers.lines import Lines, reserve
from widemargin.solvers.problem import Floats, Indices, Problem
from widemargin.solvers.selection import Selection, empty_selection
from widemargin.solvers.smo import smo_table

_BLOCK = 448


class Operand(NamedTuple):
    formula: Formula
    rows: Rows
    scratch: Scratch
    spare_lines: int


class Lists(NamedTuple):
    """Each has room for every variable."""

    variables: Indices
    rows: Indices
    sources: Indices
    coefficients: Floats
    weights: Weights  # one sum of the coefficients
    sums: Floats


class Workbench(NamedTuple):
    line_memory: Array
    block_memory: Array
    table: Array
    slots: Indices
    selection: Selection
    changes: Floats
    residual: Floats


def operand(tiles: CompiledTiles) -> Operand:
    return Operand(tiles.formula, tiles.right, tiles.new_scratch(), tiles.spare_lines)


def allocate(size: int, dtype: np.dtype) -> tuple[Workbench, Lists]:
    """For problems of up to `size` variables. Only the pages that a problem needs get touched."""
    block, room = min(_BLOCK, 4 * size), padded(size + 1)
    variables, rows, sources, slots = np.empty((4, room), np.int64)
    coefficients, changes, residual = np.zeros((3, room))
    weights = Weights(np.zeros(2, np.int64), np.arange(room), coefficients)
    lists = Lists(variables, rows, sources, coefficients, weights, np.zeros((1, room)))
    side = padded(min(size, block))
    memory = aligned_empty(size * room + side * side, dtype)
    squares = memory[side * side :], memory[: side * side], smo_table(side, dtype)
    return Workbench(*squares, slots, empty_selection(size, block), changes, residual), lists


@internal
def fetch(lines: Lines, used: int, members: Indices, rows: Indices, kernel: Operand, lists: Lists) -> int:
    """Compute the lines that the members lack. Return how many lines are now in use."""
    new = reserve(lines, used, members, rows, lists.sources)
    if new:
        for i in range(len(rows)):
            if new < kernel.spare_lines and lines.slots[i] < 0:
                lines.slots[i], lists.sources[new], new = used + new, rows[i], new + 1
        formula, data, scratch, _ = kernel
        sources, block, zero = lists.sources[:new], lines.values[used : used + new], new - new
        sweep(
            formula,
            data,
            rows,
            data,
            sources,
            lists.weights,
            lists.sums[:0],
            block,
            zero,
            block.shape[1],
            scratch,
        )
    return used + new


@internal
def recompute(
    problem: Problem, beta: Floats, residual: Floats, near: int, exact: Operand, lists: Lists
) -> tuple[float, int]:
    """Recompute the first `near` listed residuals. Return the largest correction, and the values spent."""
    variables, rows, sources, coefficients, weights, sums = lists
    vectors = zero = near - near  # not the literal, for which callees would be compiled again
    for i in range(len(beta)):
        sources[vectors], coefficients[vectors] = problem.rows[i], beta[i]
        vectors += beta[i] != 0
    for k in range(near):
        rows[k], sums[0, k] = problem.rows[variables[k]], 0.0
    weights.starts[1] = vectors
    formula, data, scratch, _ = exact
    sweep(formula, data, rows[:near], data, sources[:vectors], weights, sums, sums[:0], zero, near, scratch)
    correction = 0.0
    for k in range(near):
        i = variables[k]
        recomputed = problem.target[i] - sums[0, k]
        correction, residual[i] = max(correction, abs(recomputed - residual[i])), recomputed
    return correction, near * vectors
