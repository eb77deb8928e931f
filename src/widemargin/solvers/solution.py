"""The state of a batch of problems, in arrays that the solvers fill."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntFlag
from functools import cache
from typing import Any

import numpy as np

from widemargin.dual.conditions import NO_DIAGONAL, Assessment, assess_batch
from widemargin.dual.problem import Batch, Floats, Indices, Mask
from widemargin.solvers.backend import KernelOperator

UNFINISHED = -1  # in place of a Status

# Hears the fraction of a batch that is done and, where it is known, the batch's current β.
Listener = Callable[[float, Floats | None], None]


class Method(IntFlag):
    """What has worked on a problem."""

    SMALL = 1
    DECOMPOSITION = 2
    ACTIVE_SET = 4
    COORDINATE_DESCENT = 8
    NEWTON = 16
    RESCALED_COLUMNS = 32
    LOWERED_COST = 64
    PIVOTING = 128


@cache
def method_names(methods: Method) -> tuple[str, ...]:
    return tuple(str(method.name).lower() for method in methods)


@dataclass
class Solution:
    beta: Floats  # these three are end to end, as in the batch
    gradient: Floats
    errors: Floats  # a generous estimate of how far each entry of the gradient is off
    has_gradient: Mask  # the others have an entry for each problem
    status: Indices
    steps: Indices
    evaluations: Indices  # of the kernel
    methods: Indices
    drift: Floats  # Σ‖change of β‖² since the deciding entries of the gradient were last exact
    weights: dict[int, Any] = field(default_factory=dict)  # w as a matrix of one row, where a solver kept it
    gram: KernelOperator | None = None  # the kernel that was used, if one was

    @classmethod
    def at(cls, batch: Batch, start: Floats, gradient: Floats | None = None) -> "Solution":
        """Before any step. A given gradient may have float32's errors."""
        count = batch.problems
        status, steps, evaluations, methods = np.zeros((4, count), np.int64)
        status += UNFINISHED
        own_gradient, errors = np.zeros((2, len(start)))
        has_gradient, drift = np.zeros(count, bool), np.zeros(count)
        if gradient is not None:
            own_gradient[:], has_gradient[:], drift[:] = gradient, True, 2 * batch.sum(start * start)
        return cls(
            start.copy(), own_gradient, errors, has_gradient, status, steps, evaluations, methods, drift
        )

    @property
    def unfinished(self) -> Indices:
        return (self.status == UNFINISHED).nonzero()[0]

    @property
    def diagonal(self) -> Floats:
        """Of the kernel whose rounding the gradient has."""
        return NO_DIAGONAL if self.gram is None or self.weights else self.gram.diagonal

    def assess(self, batch: Batch) -> Assessment:
        """By the solver's own gradient, which is no proof."""
        return assess_batch(batch, self.beta, self.gradient, self.diagonal)

    def take_over(self, other: "Solution", problems: Indices, variables: Indices | slice) -> None:
        """Go on with what was found on the batch of only these problems."""
        self.beta[variables], self.gradient[variables] = other.beta, other.gradient
        self.has_gradient[problems], self.status[problems] = other.has_gradient, other.status
        self.errors[variables], self.drift[problems] = other.errors, other.drift
        self.steps[problems] += other.steps
        self.evaluations[problems] += other.evaluations
        self.methods[problems] |= other.methods
        self.forget_weights(problems)
        self.weights |= {int(problems[index]): w for index, w in other.weights.items()}

    def forget_weights(self, problems: Indices) -> None:
        for index in problems.tolist() if self.weights else ():
            self.weights.pop(index, None)

    def report(self, listener: Listener | None, under_way: float = 0.0) -> None:
        if listener is not None:
            listener((np.count_nonzero(self.status != UNFINISHED) + under_way) / len(self.status), self.beta)
