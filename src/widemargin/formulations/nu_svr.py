"""ν-regression (Schölkopf, Smola, Williamson and Bartlett, 2000), scaled as in LIBSVM."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from widemargin.dual.conditions import Assessment
from widemargin.dual.feasibility import made_feasible
from widemargin.dual.problem import Batch, Floats, Indices, Mask, Status
from widemargin.formulations.formulation import DualBatch, Machines, WithCost, bounds_of
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.solvers.plan import MOST_EXACT_ROWS
from widemargin.solvers.solution import Listener, Solution

if TYPE_CHECKING:
    from widemargin.solvers.solver import Solver

_VAST = 1e9  # a cost, on the targets' scale, at which α − α* has too few digits left to be worth a try


@dataclass(frozen=True)
class NuSvr(WithCost):
    """‖β‖₁ ≤ cνM becomes two sums, over α and over −α*. Overlap between them takes up any slack."""

    name = "nu_svr"
    nu: float = 0.5

    @property
    def bounds_ignore_other_rows(self) -> bool:
        return False

    def check_solvable(self, rows: UniqueRows, costs: Floats) -> None:
        if self.is_hard:
            raise ValueError(
                "NuSVR needs a finite C, since the tube's width costs C. For a hard tube, use SVR."
            )

    def to_dual(self, rows: UniqueRows, costs: Floats, machines: range) -> DualBatch:
        (mean, spread), bounds, count = rows.target_spread(), bounds_of(rows, costs), len(rows.rows)
        positions, zeros, total = np.arange(2 * count) % count, np.zeros(count), self.nu * bounds.sum() / 2
        limits = np.concatenate([zeros, -bounds]), np.concatenate([bounds, zeros])
        variables = rows.rows[positions], rows.targets[positions] - mean, *limits
        per_problem = np.zeros(1), np.array([count]), np.array([[total, -total]])
        return DualBatch(
            Batch(np.array([0, 2 * count]), *variables, *per_problem, spread), positions, positions, mean
        )

    def solve(
        self,
        solver: "Solver",
        batch: Batch,
        start: Floats,
        gradient: Floats | None,
        listener: Listener | None,
    ) -> Solution:
        """Where ε is 0, α − α* cancels most of β's digits. Plain regression at ε = 0 keeps them."""
        everything = np.arange(batch.problems)
        if batch.upper.max() > _VAST * batch.scale:
            plain, fits = _without_a_tube(solver, batch, 0 * start)
            if fits.all():
                return plain
        solution = solver.solve(batch, start, gradient, listener)
        is_exact = len(solver.rows) <= MOST_EXACT_ROWS
        wants_digits = (solution.status == Status.STALLED) | (is_exact & (solution.status == Status.OPTIMAL))
        for index in everything[wants_digits & _overlaps(batch, solution.beta), None]:
            part, variables = batch.only(index)
            plain, fits = _without_a_tube(solver, part, solution.beta[variables])
            if fits[0] and plain.status[0] <= solution.status[index]:
                solution.take_over(plain, index, variables)
        return solution

    def from_dual(self, batch: Batch, solution: Solution) -> Machines:
        """The solution is that of ε-regression at the ε found. Each row's first variable takes α − α*."""
        found, first, limit = solution.assess(batch), batch.in_first_sum, 2 * batch.totals[:, 0]
        beta, lower, gradient = np.zeros(len(first)), np.zeros(len(first)), solution.gradient.copy()
        beta[first], lower[first] = solution.beta[first] + solution.beta[~first], batch.lower[~first]
        has_slack = batch.sum(np.abs(beta)) < limit * (1 - 1e-11)
        epsilons = np.where(has_slack, 0.0, np.maximum(0.0, (found.bias - found.second_bias) / 2))
        # Of a row's two entries of the gradient, the one nearer the tube's edge is the more exact.
        is_below = gradient[first] < batch.spread((found.bias + found.second_bias) / 2)[first]
        gradient[first] = gradient[~first] = np.where(is_below, gradient[~first], gradient[first])
        tube = Batch.with_zero_sums(
            batch.offsets, batch.rows, batch.target, lower, batch.upper, scale=batch.scale
        )
        norm_limits = np.column_stack([limit * (epsilons > 0), limit])
        errors = solution.errors.copy()
        errors[first] = errors[~first] = np.where(is_below, errors[~first], errors[first])
        figures = solution.status, errors, epsilons, None, norm_limits
        return Machines(tube._replace(epsilons=epsilons), made_feasible(tube, beta), gradient, *figures)

    def assess(
        self, machines: Machines, diagonal: Floats, norm_errors: Floats | None, tol: float
    ) -> Assessment:
        """The cost of the tube's width joins the objectives."""
        found, batch = super().assess(machines, diagonal, norm_errors, tol), machines.batch
        primal = found.primal + batch.epsilons * self.nu * batch.sum(batch.upper)
        return found._replace(
            primal=primal, dual=found.dual + batch.epsilons * batch.sum(np.abs(machines.beta))
        )


def _overlaps(batch: Batch, beta: Floats) -> Mask:
    """Whether some row has both an α and an α*. Then ‖β‖₁ is under its limit, and ε is 0."""
    first, both = batch.in_first_sum, np.zeros(len(beta))
    both[first] = np.minimum(beta[first], -beta[~first])
    return batch.sum(both) > 1e-12 * batch.sum(np.abs(beta))


def _without_a_tube(solver: "Solver", batch: Batch, guess: Floats) -> tuple[Solution, Mask]:
    """The solution at ε = 0 in two variables for each row, and whether it keeps the limit on ‖β‖₁."""
    first = batch.in_first_sum
    variables = batch.rows[first], batch.target[first], batch.lower[~first], batch.upper[first]
    tube = Batch.with_zero_sums(batch.offsets // 2, *variables, scale=batch.scale)
    solution = solver.solve(tube, made_feasible(tube, guess[first] + guess[~first]))
    fits = tube.sum(np.abs(solution.beta)) <= 2 * batch.totals[:, 0]
    places: Indices = np.where(first, first.cumsum(), (~first).cumsum()) - 1
    solution.beta = solution.beta[places].clip(batch.lower, batch.upper)
    solution.gradient, solution.errors = solution.gradient[places], solution.errors[places]
    return solution, fits
