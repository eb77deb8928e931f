"""The finish that takes a problem of a few hundred rows to float64 precision, by the active-set method."""

from widemargin.dual.feasibility import restore_sum
from widemargin.dual.problem import OWN_MARGIN, Floats, Indices, Problem
from widemargin.runtime.compiling import internal
from widemargin.solvers.active_set import FINISHED, FreeSet, active_set, add_multiple
from widemargin.solvers.kernel_rows import KernelRows
from widemargin.solvers.plan import SMALL_BUDGET, STEPS_PER_MEMBER
from widemargin.solvers.small.fetching import KernelSource, fetch


@internal
def _zero_negligible(problem: Problem, beta: Floats, diagonal: Floats) -> None:
    """A row that lies exactly on the margin without carrying it may be left with a β of mere rounding."""
    total = 0.0
    for i in range(len(beta)):
        total += beta[i] * beta[i] * abs(diagonal[problem.rows[i]])
    for i in range(len(beta)):
        is_small = abs(beta[i]) < 1e-13 * (problem.upper[i] - problem.lower[i])
        if is_small and 0 < beta[i] * beta[i] * abs(diagonal[problem.rows[i]]) < 1e-28 * total:
            beta[i] = 0


@internal
def polish(
    problem: Problem,
    beta: Floats,
    gradient: Floats,
    cache: KernelRows,
    used: int,
    source: KernelSource,
    diagonal: Floats,
    max_steps: int,
    free: FreeSet,
    listed: Indices,
) -> tuple[int, int, bool]:
    """Returns the steps, the kernel rows in use, and whether it finished."""
    count = len(beta)
    for i in range(count):
        free.signs[i] = 0
    free.counts[0] = free.counts[1] = steps = zero = count - count
    limit, budget, ending = min(max_steps, STEPS_PER_MEMBER * count), SMALL_BUDGET, FINISHED + zero
    for turn in range(3):  # the second removes the rounding that the first gathered
        _zero_negligible(problem, beta, diagonal)
        if problem.split == count and problem.scale != OWN_MARGIN:  # an offset in K magnifies what Σβ is off
            restore_sum(beta, problem.lower, problem.upper, 0.0)
        if turn == 2:
            break
        for i in range(count):
            gradient[i] = problem.target[i]
        for i in range(count):
            if beta[i] != 0:
                add_multiple(gradient, -beta[i], cache.values[cache.slots[i]], zero, count)
        if turn == 1 and (steps < 2 or ending != FINISHED):
            break
        while True:
            more, ending = active_set(
                problem, beta, gradient, cache, diagonal, 0.0, limit - steps, budget, free
            )
            steps, budget = steps + more, budget - (more + 1) * count * free.counts[0]
            if ending < 0:
                break
            listed[0] = ending
            used = fetch(cache, used, listed[:1], problem.rows, zero, source)
    return steps, used, ending == FINISHED
