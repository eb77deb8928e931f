"""The one dual problem, with a signed variable for each row:

    minimise ½ βᵀKβ − targetᵀβ + ε‖β‖₁   subject to   lower ≤ β ≤ upper,   Σβ = total

LIBLINEAR's problems have no equality, and their squared losses add a ridge to K: see `without_equality.py`.

Throughout the package, the *gradient* is target − Kβ: that of the smooth part, negated. So a variable with a
large gradient gains by rising, and the gradient less the bias is the row's error.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.runtime.compiling import inlined, internal

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

# A problem with this `scale` measures its tolerance against its own margin ρ.
OWN_MARGIN = -1.0


def is_free(beta: Floats, lower: Floats, upper: Floats) -> Mask:
    return (beta != 0) & (lower < beta) & (beta < upper)


class Problem(NamedTuple):
    """One problem. A solver starts from a feasible point, and keeps its sums."""

    rows: Indices  # the row of the data that each variable stands for
    target: Floats
    lower: Floats  # at most 0. Where lower = upper = 0 the row is only scored
    upper: Floats  # at least 0
    epsilon: float
    split: int  # the variables before and from here keep separate sums; len(rows) for one sum
    scale: float  # the KKT violation must reach tol × min(1, scale)
    is_hard: bool = False  # whether no slack is allowed. The bounds that aren't 0 are then infinite
    # Only the linear solvers take problems with other values of these two.
    has_equality: bool = True
    is_squared: bool = False  # a bound c that isn't 0 then stands for no limit, and 1/(2c) on K's diagonal

    def restricted(self, variables: Indices) -> "Problem":
        """The problem on some of its variables, which ascend."""
        arrays = self.rows[variables], self.target[variables], self.lower[variables], self.upper[variables]
        return Problem(*arrays, self.epsilon, int(variables.searchsorted(self.split)), *self[6:])

    def is_free(self, beta: Floats) -> Mask:
        return is_free(beta, self.lower, self.upper)

    def free_variables(self, beta: Floats) -> Indices:
        return np.flatnonzero(self.is_free(beta))


class Batch(NamedTuple):
    """Many problems on the same data, end to end, so that small ones stay out of Python."""

    offsets: Indices  # problem k owns the variables from offsets[k] to offsets[k + 1]
    rows: Indices
    target: Floats
    lower: Floats
    upper: Floats
    epsilons: Floats  # these three have an entry for each problem
    splits: Indices
    totals: Floats  # a pair: that of the first sum, and that of the second if there is one
    scale: float
    is_hard: bool = False

    @classmethod
    def with_zero_sums(
        cls,
        offsets: Indices,
        rows: Indices,
        target: Floats,
        lower: Floats,
        upper: Floats,
        epsilon: float = 0.0,
        scale: float = 1.0,
        is_hard: bool = False,
    ) -> "Batch":
        """Problems whose only equality is Σβ = 0."""
        sizes = offsets[1:] - offsets[:-1]
        epsilons, totals = np.zeros(len(sizes)) + epsilon, np.zeros((len(sizes), 2))
        return cls(offsets, rows, target, lower, upper, epsilons, sizes, totals, scale, is_hard)

    @classmethod
    def of(cls, problem: Problem) -> "Batch":
        """A batch of one, with totals of 0."""
        per_problem = np.array([problem.epsilon]), np.array([problem.split]), np.zeros((1, 2))
        return cls(
            np.array([0, len(problem.rows)]), *problem[:4], *per_problem, problem.scale, problem.is_hard
        )

    @property
    def problems(self) -> int:
        return len(self.splits)

    @property
    def sizes(self) -> Indices:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def in_first_sum(self) -> Mask:
        return np.arange(len(self.rows)) < self.spread(self.offsets[:-1] + self.splits)

    def span(self, index: int) -> slice:
        return slice(self.offsets[index], self.offsets[index + 1])

    def problem(self, index: int) -> Problem:
        span = self.span(index)
        variables = self.rows[span], self.target[span], self.lower[span], self.upper[span]
        return Problem(
            *variables, float(self.epsilons[index]), int(self.splits[index]), self.scale, self.is_hard
        )

    def spread(self, by_problem: Any) -> Any:
        """Each problem's value, for each of its variables."""
        return by_problem.repeat(self.sizes, axis=0)

    def sum(self, by_variable: Any) -> Any:
        """The sum within each problem."""
        return np.add.reduceat(by_variable, self.offsets[:-1])

    def only(self, problems: Indices) -> tuple["Batch", Indices]:
        """The batch of some problems, which ascend, and the variables that it keeps."""
        sizes = self.sizes[problems]
        offsets = np.concatenate([[0], sizes.cumsum()])
        kept = np.arange(offsets[-1]) + (self.offsets[problems] - offsets[:-1]).repeat(sizes)
        variables = self.rows[kept], self.target[kept], self.lower[kept], self.upper[kept]
        per_problem = self.epsilons[problems], self.splits[problems], self.totals[problems]
        return Batch(offsets, *variables, *per_problem, self.scale, self.is_hard), kept


@internal
def problem_at(batch: Batch, index: int) -> tuple[Problem, slice]:
    """`Batch.problem` and `Batch.span`, for compiled code."""
    span = slice(batch.offsets[index], batch.offsets[index + 1])
    rows, target, lower, upper = batch.rows[span], batch.target[span], batch.lower[span], batch.upper[span]
    epsilon, split = batch.epsilons[index], batch.splits[index]
    return Problem(rows, target, lower, upper, epsilon, split, batch.scale, batch.is_hard, True, False), span


@inlined
def variables_of(batch: Batch, index: int, group: int = -1) -> Any:
    """A problem's variables, or those of one of its sums. They are unsigned, which spares indexing a test."""
    begin, end = batch.offsets[index], batch.offsets[index + 1]
    middle = begin + batch.splits[index]
    return range(np.uint64(middle if group == 1 else begin), np.uint64(middle if group == 0 else end))


class Status(IntEnum):
    """How the work on a problem ended, from best to worst."""

    OPTIMAL = 0
    STATIONARY = 1  # the KKT conditions hold, but the problem isn't convex
    STALLED = 2  # at the limit of float64
    NO_PROGRESS = 3  # the violation stopped falling for another reason
    MAX_ITER = 4
    MAX_TIME = 5
