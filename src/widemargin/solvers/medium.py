"""Problems of a few thousand rows, each on one thread with all its kernel lines cached, in compiled code.

Many class pairs would spend longer in Python than in arithmetic, so the common case of the outer loop
is put together here from the same pieces. What it can't finish within its budget is left to that loop.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.kernels.gram import Gram
from widemargin.kernels.sweep import Array, Formula, Rows, Scratch, Weights, sweep
from widemargin.kernels.tiles import CompiledTiles
from widemargin.runtime.compiling import compiled, internal
from widemargin.runtime.vectors import MOST_LANES, aligned_empty, aligned_zeros, padded
from widemargin.solvers.conditions import CHEAP_RECOMPUTATION, ROUNDOFF_32, aim, spoils_objectives
from widemargin.solvers.lines import Lines, commit, gather, reserve, subtract_lines
from widemargin.solvers.outcome import Outcome, problem_at, record
from widemargin.solvers.problem import Batch, Floats, Indices, Problem
from widemargin.solvers.selection import Selection, choose, empty_selection, find_near
from widemargin.solvers.smo import INNER_REDUCTION, STEPS_PER_MEMBER, smo, smo_table

_BUDGET = 2e8  # cycles for one problem
_BLOCK = 448
_FEWEST_FRESH = 24
_MOST_CHECKS = 4


class _Operand(NamedTuple):
    formula: Formula
    rows: Rows
    scratch: Scratch


class _Lists(NamedTuple):
    """Working arrays, each with room for every variable."""

    variables: Indices
    rows: Indices
    sources: Indices
    coefficients: Floats
    weights: Weights  # one sum of the coefficients
    sums: Floats


class _Bench(NamedTuple):
    memory: Array  # for the lines
    slots: Indices
    selection: Selection
    gram: Array
    table: Array
    changes: Floats
    residual: Floats


def suits(gram: Gram, size: int, cache_bytes: int) -> bool:
    """Whether problems of this size fit in the cache and the budget."""
    fits = size * padded(size) * 4 <= cache_bytes and gram.fast is not gram.exact
    return fits and size * size * gram.fast.cost <= _BUDGET


class MediumSolver:
    """One thread's working memory, for problems of up to `size` variables."""

    def __init__(self, gram: Gram, size: int) -> None:
        self.gram, room = gram, padded(max(size, _BLOCK) + 1)
        variables, rows, sources, slots = np.zeros((4, room), np.int64)
        coefficients, changes, residual = np.zeros((3, room))
        weights = Weights(np.zeros(2, np.int64), np.arange(room), coefficients)
        self.lists = _Lists(variables, rows, sources, coefficients, weights, np.zeros((1, room)))
        memory = aligned_empty(size * padded(size), np.float32)
        block = aligned_zeros(_BLOCK * _BLOCK, np.float32).reshape(_BLOCK, _BLOCK)
        selection, table = empty_selection(size, _BLOCK), smo_table(_BLOCK, np.float32)
        self.bench = _Bench(memory, slots, selection, block, table, changes, residual)

    def solve(self, batch: Batch, which: range, tol: float, max_steps: int, outcome: Outcome) -> None:
        gram = self.gram
        assert isinstance(gram.fast, CompiledTiles) and isinstance(gram.exact, CompiledTiles)
        fast, exact = (
            _Operand(tiles.formula, tiles.right, tiles.scratch()) for tiles in (gram.fast, gram.exact)
        )
        kernel = fast, exact, gram.diagonal, gram.roughness, CHEAP_RECOMPUTATION / gram.exact.cost
        _solve(batch, which.start, which.stop, *kernel, tol, max_steps, outcome, self.bench, self.lists)


@internal
def _recompute(
    problem: Problem, beta: Floats, residual: Floats, near: int, exact: _Operand, lists: _Lists
) -> tuple[float, int]:
    """Recompute in float64 the first `near` listed residuals. Return the largest correction and the values spent."""
    variables, rows, sources, coefficients, weights, sums = lists
    vectors = zero = near - near  # not the literal, for which callees would be compiled again
    for i in range(len(beta)):
        sources[vectors], coefficients[vectors] = problem.rows[i], beta[i]
        vectors += beta[i] != 0
    for k in range(near):
        rows[k], sums[0, k] = problem.rows[variables[k]], 0.0
    weights.starts[1] = vectors
    formula, data, scratch = exact
    sweep(formula, data, rows[:near], data, sources[:vectors], weights, sums, sums[:0], zero, near, scratch)
    correction = 0.0
    for k in range(near):
        i = variables[k]
        recomputed = problem.target[i] - sums[0, k]
        correction, residual[i] = max(correction, abs(recomputed - residual[i])), recomputed
    return correction, near * vectors


@compiled
def _solve(
    batch: Batch,
    first: int,
    last: int,
    fast: _Operand,
    exact: _Operand,
    diagonal: Floats,
    roughness: float,
    cheap_values: float,
    tol: float,
    max_steps: int,
    outcome: Outcome,
    bench: _Bench,
    lists: _Lists,
) -> None:
    memory, slots, selection, gram, table, changes, _ = bench
    listed, _, sources, values, weights, sums = lists
    formula, data, scratch = fast
    zero = first - first
    for index in range(first, last):
        problem, beta, final_residual = problem_at(batch, outcome, index)
        count, rows = len(beta), problem.rows
        residual, width = bench.residual[:count], -(-count // MOST_LANES) * MOST_LANES
        lines = Lines(memory[: count * width].reshape((count, width)), slots)
        size = used = steps = evaluations = moved = checks = zero
        travel = magnitude = drift = spent = violation = goal = 0.0
        for i in range(count):  # the start counts as the first move
            slots[i], residual[i], magnitude = -1, problem.target[i], max(magnitude, diagonal[rows[i]])
            listed[moved], changes[moved], drift = i, beta[i], drift + beta[i] * beta[i]
            moved += beta[i] != 0
        while True:
            members = selection.members[:size] if size else listed[:moved]
            new = reserve(lines, used, members, rows, sources)
            if new:
                block = lines.values[used : used + new]
                sweep(
                    formula, data, rows, data, sources[:new], weights, sums[:0], block, zero, width, scratch
                )
                used, evaluations = used + new, evaluations + new * count
            if size:
                gather(lines.values, slots, members, gram)
                inner, limit = (
                    max(goal / 2, violation * INNER_REDUCTION),
                    min(max_steps - steps, STEPS_PER_MEMBER * size),
                )
                more = smo(problem, beta, residual, members, gram, violation, inner, limit, values, table)
                moved, distance = commit(members, values, beta, listed, changes)
                steps, drift = steps + more, drift + distance
                spent += more * (size / 2 + 150) + size * size + moved * count / 4 if moved else _BUDGET
            for k in range(moved):
                listed[k] = slots[listed[k]]
            subtract_lines(lines.values, listed[:moved], changes[:moved], residual, zero, count)

            most, fresh = len(selection.members), max(_FEWEST_FRESH, used // 4)
            size, violation = choose(problem, beta, residual, selection, size, most, fresh)
            unit = 2 * ROUNDOFF_32 * magnitude
            goal = aim(tol, problem.scale, selection.ends, problem.split < count, unit * math.sqrt(drift))
            exhausted = steps >= max_steps or spent >= _BUDGET
            if violation > goal and not exhausted:
                continue

            travel, drift, checks = travel + drift, 0.0, checks + 1
            noise = unit * math.sqrt(travel)
            with_support = used * used < cheap_values or spoils_objectives(
                problem, beta, residual, noise, tol
            )
            error = 4 * roughness * noise
            near = find_near(problem, beta, residual, selection.ends, 0.5, 2 * error, with_support, listed)
            correction, values_spent = _recompute(problem, beta, residual, near, exact, lists)
            evaluations, trusted = evaluations + values_spent, correction <= error / 2 + 1e-12 * goal
            size, violation = choose(problem, beta, residual, selection, size, most, fresh)
            optimal = record(
                outcome, index, problem, beta, residual, diagonal, tol if trusted else 0.0, steps
            )
            if optimal or exhausted or checks == _MOST_CHECKS or not trusted or violation == 0:
                break
        outcome.evaluations[index] = evaluations
        for i in range(count):
            final_residual[i] = residual[i]
