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
from widemargin.runtime.compiling import compiled
from widemargin.runtime.vectors import MOST_LANES, aligned_zeros, padded
from widemargin.solvers.conditions import middle, tolerance
from widemargin.solvers.lines import Lines, commit, gather, reserve, subtract_lines
from widemargin.solvers.outcome import Outcome, problem_at, record
from widemargin.solvers.problem import Batch, Floats, Indices
from widemargin.solvers.selection import Selection, choose, empty_selection, find_near
from widemargin.solvers.smo import smo, smo_table
from widemargin.solvers.tune import T

_BUDGET = 2e8  # cycles for one problem
_BLOCK = 448


class _Operand(NamedTuple):
    formula: Formula
    rows: Rows
    scratch: Scratch


class _Bench(NamedTuple):
    """One thread's working memory."""

    memory: Array  # for the lines
    slots: Indices
    selection: Selection
    gram: Array
    table: Array
    indices: Indices
    numbers: Floats


def suits(gram: Gram, size: int, cache_bytes: int) -> bool:
    """Whether problems of this size fit in the cache and the budget."""
    fits = size * padded(size) * 4 <= cache_bytes and gram.fast is not gram.exact
    return fits and size * size * gram.fast.cost <= _BUDGET


class MediumSolver:
    """For one thread, and problems of up to `size` variables."""

    def __init__(self, gram: Gram, size: int) -> None:
        self.gram, width = gram, padded(size)
        memory = np.empty(size * width + 16, np.float32)
        indices = np.zeros((5, width + _BLOCK), np.int64)
        indices[4] = np.arange(indices.shape[1])
        self.bench = _Bench(
            memory[-memory.ctypes.data % 64 // 4 :],
            np.empty(size, np.int64),
            empty_selection(size, _BLOCK),
            aligned_zeros(_BLOCK * _BLOCK, np.float32).reshape(_BLOCK, _BLOCK),
            smo_table(_BLOCK, np.float32),
            indices,
            np.zeros((4, width + _BLOCK)),
        )

    def solve(self, batch: Batch, which: range, tol: float, max_steps: int, outcome: Outcome) -> None:
        gram = self.gram
        assert isinstance(gram.fast, CompiledTiles) and isinstance(gram.exact, CompiledTiles)
        fast, exact = (
            _Operand(tiles.formula, tiles.right, tiles.scratch()) for tiles in (gram.fast, gram.exact)
        )
        limits = gram.roughness, tol, max_steps, T.mkeep, T.mfresh, T.minner
        _solve(batch, which.start, which.stop, fast, exact, gram.diagonal, *limits, outcome, self.bench)


@compiled
def _solve(
    batch: Batch,
    first: int,
    last: int,
    fast: _Operand,
    exact: _Operand,
    diagonal: Floats,
    roughness: float,
    tol: float,
    max_steps: int,
    keep: int,
    fresh0: int,
    inner: float,
    outcome: Outcome,
    bench: _Bench,
) -> None:
    memory, slots, selection, gram, table, indices, numbers = bench
    found, sources, near_rows, starts, counting = indices[0], indices[1], indices[2], indices[3], indices[4]
    values, changes, sums = numbers[0], numbers[1], numbers[3:]
    members, ends, zero = selection.members, selection.ends, first - first
    for index in range(first, last):
        problem, beta, final_residual = problem_at(batch, outcome, index)
        count, rows = len(beta), problem.rows
        residual, two_sums, width = (
            numbers[2][:count],
            problem.split < count,
            -(-count // MOST_LANES) * MOST_LANES,
        )
        lines = Lines(memory[: count * width].reshape((count, width)), slots)
        size = used = steps = evaluations = moved = zero
        travel = magnitude = drift = spent = violation = goal = 0.0
        for i in range(count):
            slots[i], residual[i], magnitude = -1, problem.target[i], max(magnitude, diagonal[rows[i]])
            found[moved], changes[moved], drift = i, beta[i], drift + beta[i] * beta[i]
            moved += beta[i] != 0
        starting, checks, fresh = True, 0, fresh0
        while True:
            wanted = found[:moved] if starting else members[:size]
            new = reserve(lines, used, wanted, rows, sources)
            if new:
                block = lines.values[used : used + new]
                weights = Weights(starts, starts, values)
                sweep(
                    fast.formula,
                    fast.rows,
                    rows,
                    fast.rows,
                    sources[:new],
                    weights,
                    sums[:0],
                    block,
                    zero,
                    width,
                    fast.scratch,
                )
                used, evaluations = used + new, evaluations + new * count
            if not starting:
                gather(lines.values, slots, wanted, gram)
                limit = min(max_steps - steps, 50 * size)
                more = smo(
                    problem,
                    beta,
                    residual,
                    wanted,
                    gram,
                    violation,
                    max(goal / 2, violation * inner),
                    limit,
                    values,
                    table,
                )
                moved, distance = commit(wanted, values, beta, found, changes)
                steps, drift = steps + more, drift + distance
                spent += more * (size / 2 + 150) + size * size + moved * count / 4
                fresh = min(_BLOCK - keep, max(fresh0, used // 4))
            for k in range(moved):
                found[k] = slots[found[k]]
            subtract_lines(lines.values, found[:moved], changes[:moved], residual, zero, count)

            size, violation = choose(problem, beta, residual, selection, size, keep, fresh)
            noise = 2.0**-23 * magnitude * math.sqrt(drift)
            aim = tolerance(
                tol, problem.scale, middle(ends[0, 0], ends[0, 1]), middle(ends[1, 0], ends[1, 1]), two_sums
            )
            goal = max(max(0.98 * aim - 2 * noise, aim / 2), noise)
            spent_out = steps >= max_steps or spent > _BUDGET or not (moved or starting)
            starting = False
            if violation > goal and not spent_out:
                continue

            # Recompute in float64 the residuals that decide the violation, and those of the support.
            travel, drift, checks, vectors = travel + drift, 0.0, checks + 1, zero
            error = 2.0**-21 * roughness * magnitude * math.sqrt(travel)
            near = find_near(problem, beta, residual, ends, 0.5, 2 * error, found)
            for k in range(near):
                near_rows[k] = rows[found[k]]
            for i in range(count):
                sources[vectors], values[vectors], sums[0, i] = rows[i], beta[i], 0.0
                vectors += beta[i] != 0
            starts[1] = vectors
            weights = Weights(starts, counting, values)
            sweep(
                exact.formula,
                exact.rows,
                near_rows[:near],
                exact.rows,
                sources[:vectors],
                weights,
                sums,
                sums[:0],
                zero,
                near,
                exact.scratch,
            )
            correction, evaluations = 0.0, evaluations + near * vectors
            for k in range(near):
                recomputed = problem.target[found[k]] - sums[0, k]
                correction, residual[found[k]] = (
                    max(correction, abs(recomputed - residual[found[k]])),
                    recomputed,
                )
            size, violation = choose(problem, beta, residual, selection, size, keep, fresh)
            trusted = correction <= error / 2 + 1e-12 * aim
            optimal = record(
                outcome, index, problem, beta, residual, diagonal, tol if trusted else 0.0, steps
            )
            if optimal or spent_out or checks == 4 or not trusted or violation == 0:
                break
        outcome.evaluations[index] = evaluations
        for i in range(count):
            final_residual[i] = residual[i]
