"""The one dual problem, with a signed variable for each row:

minimise ½ βᵀKβ − targetᵀβ + ε‖β‖₁   subject to   lower ≤ β ≤ upper,   Σβ fixed
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# A problem with this `scale` measures its tolerance against its own margin ρ.
OWN_MARGIN = -1.0


class Problem(NamedTuple):
    """One problem. The sums to keep are those of the feasible point that a solver starts from."""

    rows: Indices  # the row of the data that each variable stands for
    target: Floats
    lower: Floats  # at most 0; may be −inf. Where lower = upper = 0 the row is only scored
    upper: Floats  # at least 0; may be inf
    epsilon: float
    split: int  # the variables before and from here keep separate sums; len(rows) for one sum
    scale: float  # the KKT violation must reach tol × min(1, scale)


class Batch(NamedTuple):
    """Many problems on the same data, end to end, so that small ones stay out of Python."""

    offsets: Indices  # problem k owns the variables from offsets[k] to offsets[k + 1]
    rows: Indices
    target: Floats
    lower: Floats
    upper: Floats
    epsilon: float
    splits: Indices
    scale: float

    def span(self, index: int) -> slice:
        return slice(self.offsets[index], self.offsets[index + 1])

    def problem(self, index: int) -> Problem:
        span = self.span(index)
        variables = self.rows[span], self.target[span], self.lower[span], self.upper[span]
        return Problem(*variables, self.epsilon, int(self.splits[index]), self.scale)


class Status(IntEnum):
    """How a solver ended, from best to worst."""

    OPTIMAL = 0
    STATIONARY = 1
    STALLED = 2
    MAX_ITER = 3
    MAX_TIME = 4


class Solution(NamedTuple):
    beta: Floats
    residual: Floats  # target − Kβ, recomputed in float64 wherever the KKT violation could depend on it
    status: Status
    steps: int


class NotSeparableError(ValueError):
    """No hard margin, or no function within the hard tube, exists.

    Attributes
    ----------
    rows, weights : ndarray
        The witness. For a classifier the weights sum to 1 within each class, and the two weighted
        means of the rows coincide in feature space. For a regressor they are a signed β with
        Σβ = 0, Kβ = 0 and yᵀβ > ε‖β‖₁.
    """

    def __init__(self, message: str, rows: Indices, weights: Floats) -> None:
        super().__init__(message)
        self.rows = rows
        self.weights = weights

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.rows, self.weights)


class Unbounded(Exception):
    """The objective falls without end along `ray`, as far as float64 can tell.

    The ray has an entry for each variable, Σ ray = 0 and K·ray ≈ 0. `rows` are the problem's rows.
    """

    def __init__(self, rows: Indices, ray: Floats) -> None:
        super().__init__("the dual problem is unbounded")
        self.rows = rows
        self.ray = ray
