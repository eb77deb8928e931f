"""During the first fit ever, a second process compiles its last steps while the fit compiles its first.

Numba compiles on one thread. The two share nothing but the code on disk, and the fit never waits.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from widemargin.backends.cpu.backend import CpuBackend
from widemargin.dual.feasibility import restore_sum
from widemargin.formulations.c_svc import CSvc
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.kernel import Kernel
from widemargin.model.certify import Certifier
from widemargin.model.checks import final_statuses
from widemargin.runtime.code_cache import is_yet_to_be_kept
from widemargin.solvers.backend import Resources, WorkCounter, WorkingSet
from widemargin.solvers.inner import solve_active_set
from widemargin.solvers.plan import MOST_EXACT_ROWS
from widemargin.solvers.settings import Settings
from widemargin.solvers.solution import Solution
from widemargin.training.assembly import assemble
from widemargin.training.job import Job


@contextmanager
def compiling_ahead(rows: int, settings: Settings) -> Iterator[None]:
    """The process ends with the block. There is none if the fit has only one thread."""
    helper = None
    if is_yet_to_be_kept(final_statuses) and settings.threads > 1 and _is_python():
        path = os.pathsep.join(entry for entry in sys.path if isinstance(entry, str))  # as imports read it
        environment, nothing = os.environ | {"PYTHONPATH": path}, subprocess.DEVNULL
        with suppress(OSError):
            command = [sys.executable, "-P", "-m", __name__, str(rows)]
            helper = subprocess.Popen(command, env=environment, stdin=nothing, stdout=nothing, stderr=nothing)
    try:
        yield
    finally:
        if helper is not None:
            helper.kill()
            helper.wait()


def _is_python() -> bool:
    """A frozen or embedding program gives its own path as the interpreter's."""
    return Path(sys.executable or "").name.lower().startswith("python")


def _take_the_last_steps(rows: int) -> None:
    """On a problem of two rows, in the order in which a fit of so many `rows` will need them."""
    data, kernel = CpuBackend(np.eye(2), is_precomputed=True), Kernel("precomputed")
    job = Job(CSvc(), kernel, data, UniqueRows.of(data, kernel, np.arange(2)), Settings())
    solver, costs = job.solver(), job.formulation.unit_costs(job.rows, None)
    dual = job.formulation.to_dual(job.rows, costs, range(1))
    problem, solution = dual.batch.problem(0), Solution.at(dual.batch, dual.batch.target / 2)
    point, resources = (problem, solution.beta, solution.gradient), Resources(1, 0, WorkCounter())
    data.subproblem(solver.gram.exact, *point, resources).select_working_set(2, 2, all_free=False)
    if rows <= MOST_EXACT_ROWS:
        restore_sum(solution.beta, problem.lower, problem.upper, 0.0)
        working_set = WorkingSet(*point, problem.rows, np.eye(2))
        solve_active_set(working_set, solver.gram.diagonal, 0.0, 1, resources.work, job.settings)
    else:
        solver.gram.exact.square(problem.rows)
    model = assemble(job, solver, costs, [range(1)], [(dual, solution)])
    machines = job.formulation.from_dual(dual.batch, solution)
    Certifier(model, job.formulation, job.rows, solver).certify(
        range(1), dual, machines, solver.gram.diagonal
    )


if __name__ == "__main__":
    _take_the_last_steps(int(sys.argv[1]))
