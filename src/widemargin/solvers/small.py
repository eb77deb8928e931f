"""Problems of up to a few thousand rows, each on one thread with its kernel lines cached, in compiled code.

Tiny fits and many class pairs would spend longer in Python than in arithmetic, so the common case of the
outer loop is put together here from the same pieces. What exceeds its budget is left to that loop.
"""

import math

import numpy as np

from widemargin.kernels.gram import Gram
from widemargin.kernels.tiles import CompiledTiles, Tiles
from widemargin.runtime.compiling import compiled
from widemargin.runtime.vectors import MOST_LANES, padded
from widemargin.solvers.active_set import FreeSet, empty_free_set
from widemargin.solvers.conditions import (
    CHEAP_RECOMPUTATION,
    ROUNDOFF,
    ROUNDOFF_32,
    SLIGHT_NOISE,
    aim,
    spoils_objectives,
)
from widemargin.solvers.control import Control
from widemargin.solvers.lines import Lines, commit, gather, subtract_lines
from widemargin.solvers.outcome import Outcome, problem_at, record
from widemargin.solvers.polish import polish
from widemargin.solvers.problem import Batch, Floats
from widemargin.solvers.selection import choose, find_near
from widemargin.solvers.smo import INNER_REDUCTION, STEPS_PER_MEMBER, smo
from widemargin.solvers.workbench import Lists, Operand, Workbench, allocate, fetch, operand, recompute

_BUDGET = 2e8  # cycles for one problem
_FEWEST_FRESH = 24
_ALL_AT_ONCE = 96  # variables, up to which one block takes them all
_MOST_CHECKS = 4
_BEFORE_POLISH = 1e-3  # the tolerance that SMO goes to, in at most
_STEPS_BEFORE_POLISH = 30  # steps for each variable


def line_bytes(tiles: Tiles, size: int) -> int:
    return size * padded(size) * np.dtype(tiles.dtype).itemsize


def within_budget(tiles: Tiles, size: int) -> bool:
    return size * size * tiles.cost <= _BUDGET


class SmallSolver:
    """For one thread, and problems of up to `size` variables. To be `polished`, the tiles must be exact."""

    def __init__(self, gram: Gram, tiles: Tiles, size: int, polished: bool) -> None:
        assert isinstance(tiles, CompiledTiles)
        self.memory = allocate(size, tiles.dtype)
        self.free, self.kernel, self.diagonal = None, operand(tiles), gram.diagonal
        self.exact, self.roughness, self.cheap_values = None, 1.0, 0.0
        if polished:
            self.free = empty_free_set(size)
        else:
            assert isinstance(gram.exact, CompiledTiles)
            self.exact, self.roughness = operand(gram.exact), gram.roughness
            self.cheap_values = CHEAP_RECOMPUTATION / gram.exact.cost

    def solve(self, batch: Batch, which: range, control: Control, outcome: Outcome) -> None:
        kernel = self.kernel, self.exact, self.diagonal, self.roughness, self.cheap_values
        limits = control.tol, control.max_steps, control.certify
        _solve(batch, which.start, which.stop, *kernel, *limits, outcome, *self.memory, self.free)


@compiled
def _solve(
    batch: Batch,
    first: int,
    last: int,
    kernel: Operand,
    exact: Operand | None,
    diagonal: Floats,
    roughness: float,
    cheap_values: float,
    tol: float,
    max_steps: int,
    certify: bool,
    outcome: Outcome,
    bench: Workbench,
    lists: Lists,
    free: FreeSet | None,
) -> None:
    """Ends with a check against `exact`, or a polish on `free`. The other is None, and not compiled."""
    line_memory, block_memory, table, slots, selection, changes, _ = bench
    listed, values, zero = lists.variables, lists.coefficients, first - first
    roundoff = ROUNDOFF_32 if table.itemsize == 4 else ROUNDOFF
    for index in range(first, last):
        problem, beta, final_residual = problem_at(batch, outcome, index)
        count, rows = len(beta), problem.rows
        residual, width = bench.residual[:count], -(-count // MOST_LANES) * MOST_LANES
        lines = Lines(line_memory[: count * width].reshape((count, width)), slots)
        smo_tol = tol if free is None else _BEFORE_POLISH
        smo_steps = max_steps if free is None else min(max_steps, _STEPS_BEFORE_POLISH * count)
        size = used = steps = evaluations = moved = checks = zero
        travel = magnitude = drift = spent = violation = goal = 0.0
        for i in range(count):  # the start counts as the first move
            slots[i], residual[i], magnitude = -1, problem.target[i], max(magnitude, diagonal[rows[i]])
            listed[moved], changes[moved], drift = i, beta[i], drift + beta[i] * beta[i]
            moved += beta[i] != 0
        while True:
            members = selection.members[:size] if size else listed[:moved]
            used = fetch(lines, used, members, rows, kernel, lists)
            if size:
                stride = -(-size // MOST_LANES) * MOST_LANES
                gram = block_memory[: size * stride].reshape((size, stride))
                gather(lines, members, gram)
                inner = 0.9 * goal if size == count else max(goal / 2, violation * INNER_REDUCTION)
                limit = min(smo_steps - steps, STEPS_PER_MEMBER * size)
                more = smo(problem, beta, residual, members, gram, violation, inner, limit, values, table)
                moved, distance = commit(members, values, beta, listed, changes)
                steps, drift = steps + more, drift + distance
                spent += more * (size / 2 + 150) + size * size + moved * count / 4 if moved else _BUDGET
            for k in range(moved):
                listed[k] = slots[listed[k]]
            subtract_lines(lines.values, listed[:moved], changes[:moved], residual, zero, count)

            most = len(selection.members)
            fresh = most if count <= _ALL_AT_ONCE else max(_FEWEST_FRESH + kernel.spare_lines, used // 4)
            size, violation = choose(problem, beta, residual, selection, size, most, fresh)
            unit = 2 * roundoff * magnitude
            goal = aim(smo_tol, problem.scale, selection.ends, problem.split < count, unit * math.sqrt(drift))
            done = steps >= smo_steps or spent >= _BUDGET
            if violation > goal and not done:
                continue

            trusted = True
            if free is not None:
                state = problem, beta, residual, lines, used
                more, used, trusted = polish(*state, kernel, diagonal, max_steps - steps, free, lists)
                steps, done = steps + more, True
            if exact is not None:
                travel, drift, checks = travel + drift, 0.0, checks + 1
                noise = unit * math.sqrt(travel)
                error = 4 * roughness * noise
                support = used * used < cheap_values or spoils_objectives(problem, beta, residual, noise, tol)
                support &= certify
                near = find_near(problem, beta, residual, selection.ends, 0.5, 2 * error, support, listed)
                near *= certify or noise > SLIGHT_NOISE * goal
                correction, values_spent = recompute(problem, beta, residual, near, exact, lists)
                evaluations, trusted = evaluations + values_spent, correction <= error / 2 + 1e-9 * goal
            optimal = record(
                outcome, index, problem, beta, residual, diagonal, tol if trusted else 0.0, steps
            )
            if optimal or done or checks == _MOST_CHECKS or not trusted:
                break
            size, violation = choose(problem, beta, residual, selection, size, most, fresh)
            if violation == 0:
                break
        outcome.evaluations[index] = evaluations + used * count
        for i in range(count):
            final_residual[i] = residual[i]
