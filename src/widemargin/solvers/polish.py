"""The finish that takes a problem of a few hundred rows to float64 precision."""

from widemargin.runtime.compiling import internal
from widemargin.solvers.active_set import FINISHED, FreeSet, active_set, add_multiple
from widemargin.solvers.lines import Lines
from widemargin.solvers.problem import OWN_MARGIN, Floats, Problem
from widemargin.solvers.smo import STEPS_PER_MEMBER
from widemargin.solvers.workbench import Lists, Operand, fetch

MOST_POLISHED_ROWS = 700
_BUDGET = 2e8  # cycles, after which the outer loop takes over and Python gets its turns


@internal
def _rebalance(problem: Problem, beta: Floats) -> None:
    """Let a free variable take up the rounding in Σβ = 0, which an offset in the kernel would magnify."""
    excess = 0.0
    for i in range(len(beta)):
        excess += beta[i]
    for i in range(len(beta)):
        room = min(abs(beta[i]), min(problem.upper[i] - beta[i], beta[i] - problem.lower[i]))
        if room > 2 * abs(excess):
            beta[i] -= excess
            return


@internal
def _drop_crumbs(problem: Problem, beta: Floats, diagonal: Floats) -> None:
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
    residual: Floats,
    lines: Lines,
    used: int,
    kernel: Operand,
    diagonal: Floats,
    max_steps: int,
    free: FreeSet,
    lists: Lists,
) -> tuple[int, int, bool]:
    """Take Newton steps, and leave every residual recomputed. Return (steps, lines in use, finished)."""
    count = len(beta)
    for i in range(count):
        free.signs[i] = 0
    free.counts[0] = free.counts[1] = steps = zero = count - count
    limit, budget, ending = min(max_steps, STEPS_PER_MEMBER * count), _BUDGET, FINISHED + zero
    for turn in range(3):  # the second removes the rounding that the first gathered
        _drop_crumbs(problem, beta, diagonal)
        if problem.split == count and problem.scale != OWN_MARGIN:
            _rebalance(problem, beta)
        for i in range(count):
            residual[i] = problem.target[i]
        for i in range(count):
            if beta[i] != 0:
                add_multiple(residual, -beta[i], lines.values[lines.slots[i]], zero, count)
        if turn == 2 or (turn == 1 and (steps < 2 or ending != FINISHED)):
            break
        while True:
            more, ending = active_set(
                problem, beta, residual, lines, diagonal, 0.0, limit - steps, budget, free
            )
            steps, budget = steps + more, budget - (more + 1) * count * free.counts[0]
            if ending < 0:
                break
            lists.variables[0] = ending
            used = fetch(lines, used, lists.variables[:1], problem.rows, kernel, lists)
    return steps, used, ending == FINISHED
