"""What the user asked of training, and the estimator that follows from it."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn.metrics import get_scorer_names

import widemargin
from widemargin.tables.targets import Task

_ESTIMATORS = {
    (Task.CLASSIFICATION, False): "SVC",
    (Task.CLASSIFICATION, True): "NuSVC",
    (Task.REGRESSION, False): "SVR",
    (Task.REGRESSION, True): "NuSVR",
    (Task.NOVELTY, False): "OneClassSVM",
    (Task.NOVELTY, True): "OneClassSVM",
}
_KERNELS_WITH = {"sigma": ("rbf",), "degree": ("poly",), "coef0": ("poly", "sigmoid")}
_KERNELS_WITH["gamma"] = ("rbf", "poly", "sigmoid", "laplacian")


@dataclass(frozen=True)
class Recipe:
    by_nu: bool = False  # a ν machine
    parameters: Mapping[str, Any] = field(default_factory=dict)  # passed to the estimator as they are
    # Values to choose among for C, gamma, sigma, epsilon (in the target's own units) or nu.
    grids: Mapping[str, list[float]] = field(default_factory=dict)
    tune: bool = True  # whether to search for the values that aren't given
    scale: bool = True
    scoring: str | None = None
    folds: int = 5
    search_rows: int = 5000
    holdout: float | None = None  # the share of rows set aside for the score; None chooses by size
    seed: int = 0

    @property
    def kernel(self) -> str:
        return self.parameters.get("kernel", "rbf")

    @property
    def hard(self) -> bool:
        return self.grids.get("C") == [math.inf]

    def estimator_class(self, task: Task) -> Any:
        return getattr(widemargin, _ESTIMATORS[task, self.by_nu])

    def accepted(self, task: Task) -> set[str]:
        """The parameters that mean something to this machine and kernel."""
        names = inspect.signature(self.estimator_class(task)).parameters
        return {name for name in names if self.kernel in _KERNELS_WITH.get(name, (self.kernel,))}

    def check(self, task: Task) -> None:
        """Refuse a flag that would do nothing."""
        machine = f"{self.estimator_class(task).__name__} with the {self.kernel} kernel"
        for name in sorted({*self.parameters, *self.grids} - self.accepted(task)):
            flag = "-C" if name == "C" else f"--{name.replace('_', '-')}"
            raise ValueError(f"{flag} means nothing to {machine}, the machine for this {task}")
        if self.scoring and self.scoring not in get_scorer_names():
            raise ValueError(f"--scoring takes a scikit-learn scorer, such as f1_macro, not {self.scoring!r}")
        if {"gamma", "sigma"} <= {*self.grids}:
            raise ValueError("--gamma and --sigma set the same thing; give one")
        if not self.searchable(task) and any(len(values) > 1 for values in self.grids.values()):
            raise ValueError(f"{machine} isn't tuned here, so give each flag one value")

    def searchable(self, task: Task) -> bool:
        """One class gives nothing to score by, and a hard margin may not exist at other kernel widths."""
        return task is not Task.NOVELTY and not self.hard
