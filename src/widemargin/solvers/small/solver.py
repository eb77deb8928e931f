"""Share a batch's problems among threads, and recompute the gradients that turn out too noisy."""

from operator import attrgetter
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from widemargin.dual.problem import Batch, Indices, Status
from widemargin.dual.recomputing import refresh
from widemargin.kernels.class_blocks import ClassBlocks
from widemargin.kernels.tiles import CompiledTiles
from widemargin.runtime.threads import parallel_map
from widemargin.solvers.active_set import empty_free_set
from widemargin.solvers.backend import KernelOperator
from widemargin.solvers.plan import ALWAYS_SOLVED, FAILURES_FOR_ACTIVE_SET, Plan
from widemargin.solvers.settings import Settings
from widemargin.solvers.small.buffers import allocate
from widemargin.solvers.small.fetching import kernel_source
from widemargin.solvers.small.loop import NOISY, State, solve_problems
from widemargin.solvers.solution import UNFINISHED, Listener, Method, Solution

_arrays = attrgetter(*State._fields)


def solve_small(
    gram: KernelOperator,
    blocks: ClassBlocks,
    batch: Batch,
    solution: Solution,
    plan: Plan,
    is_exact: bool,
    settings: Settings,
    listener: Listener | None,
) -> None:
    """Work on the unfinished problems. Those that exceed the plan's budget stay unfinished."""
    tiles, size = gram.exact if is_exact else gram.fast, int(batch.sizes.max())
    assert isinstance(tiles, CompiledTiles)
    state = State._make(_arrays(solution))
    rules = gram.diagonal, np.ones(len(gram.diagonal)) * (1.0 if is_exact else gram.roughness), settings.tol
    idle: SimpleQueue[Any] = SimpleQueue()  # memory belongs to the one call that has taken it from here

    def solve_some(problems: Indices) -> None:
        is_late = settings.stop_reason() is not None and size > ALWAYS_SOLVED
        try:
            memory = idle.get_nowait()
        except Empty:
            memory = allocate(size, tiles.dtype), empty_free_set(size) if is_exact else None
        steps = 0 if is_late else plan.small_steps  # with none, it only finds the gradient
        solve_problems(batch, problems, state, *rules, steps, kernel_source(tiles, blocks, size), *memory)
        idle.put(memory)
        solution.report(listener)

    problems, solution.gram = solution.unfinished, gram
    solution.methods[problems] |= int(Method.SMALL)
    for _ in range(FAILURES_FOR_ACTIVE_SET):
        groups = [
            problems[first : first + plan.small_together]
            for first in range(0, len(problems), plan.small_together)
        ]
        parallel_map(solve_some, groups, plan.small_threads)
        if not len(problems := (solution.status == NOISY).nonzero()[0]):
            break
        point = solution.beta, solution.gradient, solution.errors
        spent = refresh(gram.exact, batch, problems, *point, plan.small_threads)
        solution.evaluations[problems[0]] += spent
        solution.status[problems], solution.drift[problems] = UNFINISHED, 0.0
    if len(problems := solution.unfinished):  # a limit ends them here, since they may be very many
        if settings.stop_reason() is not None:
            solution.status[problems] = Status.MAX_TIME
        solution.status[problems[solution.steps[problems] >= settings.max_steps]] = Status.MAX_ITER
