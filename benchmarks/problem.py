"""A fit to be timed, and a solution in one form for every solver."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data, kernel

TOLERANCE = 1e-3
CACHE_MEGABYTES = 2000
TEST_ROWS = 10_000


@dataclass(frozen=True)
class Problem:
    """`parameters` are scikit-learn's, with γ as a number."""

    machine: str
    parameters: dict[str, Any]
    data: data.Data
    weights: np.ndarray | None = None

    @property
    def classifies(self) -> bool:
        return self.machine.endswith("SVC")

    def sample(self, size: int) -> "Problem":
        """The same problem on rows taken at even steps, to warm up with."""
        step = slice(None, None, max(2, len(self.data.y) // size))
        X = self.data.X[step, step] if self.parameters["kernel"] == "precomputed" else self.data.X[step]
        weights = None if self.weights is None else self.weights[step].copy()
        return replace(self, data=replace(self.data, X=X.copy(), y=self.data.y[step].copy()), weights=weights)


@dataclass(frozen=True)
class Case:
    """A problem before its data is read. `peers` are raced first, and alone if the case is `slow`."""

    name: str
    dataset: str
    parameters: dict[str, Any]
    machine: str = ""
    gamma_factor: float = 1.0
    rows: int | None = None
    sparse: bool = False
    weighted: bool = False
    peers: tuple[str, ...] = field(default=("intelex float32",))
    slow: bool = False

    def load(self, folder: Path) -> Problem:
        whole = data.load(folder, self.dataset)
        rows, tests = slice(self.rows), slice(TEST_ROWS)
        part = data.Data(whole.X[rows], whole.y[rows], whole.X_test[tests], whole.y_test[tests])
        part = part if self.sparse else part.dense()
        parameters = {"kernel": "rbf", "gamma": self.gamma_factor * part.scale_gamma()} | self.parameters
        if parameters["kernel"] == "precomputed":
            matrix = kernel.against(part.X, parameters | {"kernel": "rbf"})
            part = replace(part, X=matrix(part.X), X_test=matrix(part.X_test))
        weights = (
            np.random.default_rng(0).integers(1, 5, len(part.y)).astype(float) if self.weighted else None
        )
        machine = self.machine or ("SVR" if self.dataset in data.REGRESSION else "SVC")
        return Problem(machine, parameters, part, weights)


@dataclass(frozen=True)
class Solution:
    """Laid out as LIBSVM does it: a pair's score is positive for the class that comes first in `classes`."""

    support: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    classes: np.ndarray | None = None
    probabilities: np.ndarray | None = None  # of the test rows, with the classes sorted
    kernel_evaluations: int | None = None
