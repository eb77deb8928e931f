"""The decomposition method's common case, with no shrinking and no change of strategy.

Tiny fits and many class pairs would spend longer in Python than in arithmetic. This loop has the same
selection, inner solver and rules for stopping as `DecompositionSolver`, which takes what it leaves.
"""

from typing import NamedTuple

from widemargin.dual.conditions import extremes, rounding_floor
from widemargin.dual.problem import Batch, Floats, Indices, Mask, Status, problem_at
from widemargin.runtime.compiling import compiled
from widemargin.runtime.vectors import MOST_LANES
from widemargin.solvers.active_set import FreeSet
from widemargin.solvers.kernel_rows import KernelRows, commit, gather, subtract_rows
from widemargin.solvers.plan import INNER_REDUCTION, SMALL_BUDGET, STEPS_PER_MEMBER
from widemargin.solvers.precision import error_bound, goal_for, is_beyond_doubt, limit_for, noise
from widemargin.solvers.small.buffers import Buffers
from widemargin.solvers.small.fetching import KernelSource, fetch, second_class_start
from widemargin.solvers.small.polish import polish
from widemargin.solvers.smo import smo, smo_work
from widemargin.solvers.solution import UNFINISHED
from widemargin.solvers.working_set import select_working_set

NOISY = -2  # in place of a Status: the goal is reached, but the gradient's noise could matter
_OPTIMAL = int(Status.OPTIMAL)
_FEWEST_FRESH = 24  # violators that join a working set: each may cost a kernel row
_ALL_AT_ONCE = 96  # variables, up to which one working set takes them all
# Before a polish, SMO only has to find most of the free set: a tolerance, and steps for each variable.
_TOL_BEFORE_POLISH, _STEPS_BEFORE_POLISH = 1e-3, 30


class State(NamedTuple):
    """The arrays of a `Solution`."""

    beta: Floats
    gradient: Floats
    has_gradient: Mask
    status: Indices
    steps: Indices
    evaluations: Indices
    errors: Floats
    drift: Floats


@compiled
def solve_problems(
    batch: Batch,
    problems: Indices,
    state: State,
    diagonal: Floats,
    roughness: Floats,
    tol: float,
    max_steps: int,
    source: KernelSource,
    buffers: Buffers,
    free: FreeSet | None,
) -> None:
    """With a `free` set, each ends with a polish. Without one, that isn't even compiled."""
    cache_memory, kernel_memory, table, selection, slots, moved, changes, values, _ = buffers
    zero = max_steps - max_steps  # not the literal, for which callees would be compiled again
    for index in problems:
        problem, span = problem_at(batch, index)
        beta, rows, count = state.beta[span], problem.rows, len(problem.rows)
        gradient = buffers.gradient[:count]
        width = -(-count // MOST_LANES) * MOST_LANES
        two_sums, second = problem.split < count, second_class_start(rows, source.blocks)
        cache = KernelRows(cache_memory[: count * width].reshape((count, width)), slots)
        steps, is_known = state.steps[index], state.has_gradient[index] and free is None
        smo_tol = tol if free is None else _TOL_BEFORE_POLISH
        smo_steps = max_steps if free is None else min(max_steps, steps + _STEPS_BEFORE_POLISH * count)
        size = used = moves = zero
        magnitude = distance = violation = goal = 0.0
        work = smo_work(steps, len(selection.members))  # of any earlier call
        for i in range(count):  # a start whose gradient is unknown counts as the first move
            slots[i], magnitude = -1, max(magnitude, diagonal[rows[i]])
            gradient[i] = state.gradient[span.start + i] if is_known else problem.target[i]
            if beta[i] != 0 and not is_known:
                moved[moves], changes[moves], distance = i, beta[i], distance + beta[i] * beta[i]
                moves += 1
        drift = state.drift[index] if is_known else 0.0
        counted = drift if state.errors[span.start] > 0 else 0.0  # the part of the drift that `errors` has

        while True:
            members = selection.members[:size] if size else moved[:moves]
            used = fetch(cache, used, members, rows, second, source)
            if size:
                stride = -(-size // MOST_LANES) * MOST_LANES
                kernel = kernel_memory[: size * stride].reshape((size, stride))
                gather(cache, members, kernel)
                inner_goal = 0.9 * goal if size == count else max(goal / 2, violation * INNER_REDUCTION)
                allowed = min(smo_steps - steps, STEPS_PER_MEMBER * size)
                more = smo(
                    problem, beta, gradient, members, kernel, violation, inner_goal, allowed, values, table
                )
                moves, distance = commit(members, values, beta, moved, changes)
                steps += more
                work += smo_work(more, size) + size * size + moves * count / 4 if moves else SMALL_BUDGET
            for k in range(moves):
                moved[k] = slots[moved[k]]
            subtract_rows(cache.values, moved[:moves], changes[:moves], gradient, zero, count)
            drift += distance

            most = len(selection.members)
            fresh = most if count <= _ALL_AT_ONCE else max(_FEWEST_FRESH + source.spare_rows, used // 4)
            size, violation = select_working_set(problem, beta, gradient, selection, size, most, fresh)
            goal = goal_for(
                limit_for(smo_tol, problem.scale, selection.ends, two_sums),
                noise(table.itemsize, magnitude, drift),
            )
            if not violation > goal or steps >= smo_steps or work >= SMALL_BUDGET:
                break

        is_trusted = True
        if free is not None:
            more, used, is_trusted = polish(
                problem, beta, gradient, cache, used, source, diagonal, max_steps - steps, free, moved
            )
            steps, drift, violation, goal = steps + more, 0.0, 0.0, 0.0
            for group in range(2 if two_sums else 1):
                selection.ends[group, 0], selection.ends[group, 1] = extremes(problem, beta, gradient, group)
                violation = max(violation, selection.ends[group, 0] - selection.ends[group, 1])
        floor, usual_error = rounding_floor(problem, beta, diagonal), noise(table.itemsize, magnitude, drift)
        limit = limit_for(tol, problem.scale, selection.ends, two_sums)
        if is_trusted and is_beyond_doubt(violation, limit, usual_error, floor):
            state.status[index] = _OPTIMAL
        else:
            state.status[index] = NOISY if free is None and violation <= goal else UNFINISHED
        new_error = noise(table.itemsize, magnitude, drift - counted)
        state.drift[index] = drift
        state.steps[index], state.has_gradient[index] = steps, True
        state.evaluations[index] += (
            used * count // (2 if second else 1) // (2 if count <= source.most_at_once else 1)
        )
        for i in range(count):
            state.gradient[span.start + i] = gradient[i]
            error = error_bound(new_error, roughness[rows[i]], floor)
            state.errors[span.start + i] = error + (state.errors[span.start + i] if is_known else 0.0)
