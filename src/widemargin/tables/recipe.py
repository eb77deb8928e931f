"""What the user asked of training, and the estimator that follows from it."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.metrics import get_scorer_names

import widemargin
from widemargin.preprocessing.columns import Preprocessing, TextColumn
from widemargin.tables.scoring import NEEDS_PROBABILITIES
from widemargin.tables.targets import Task

OUTLIER_SHARE = 0.05  # a one-class model's ν. The estimator's own 0.5 would flag half of all rows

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


def check_scorer_name(name: str | None) -> None:
    if name and name not in get_scorer_names():
        raise ValueError(f"--scoring takes a scikit-learn scorer, such as f1_macro, not {name!r}")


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
    fit_rows: int | None = None  # the most rows in a fit; None chooses by the work
    calibration_curve: bool = False  # whether the held-out rows need probabilities, if the model has any
    keeps_only_w: bool = False  # LinearSVC or LinearSVR

    @property
    def kernel(self) -> str:
        return self.parameters.get("kernel", "linear" if self.keeps_only_w else "rbf")

    @property
    def hard(self) -> bool:
        return self.grids.get("C") == [math.inf]

    @property
    def may_sample(self) -> bool:
        """Whoever fixes C or ν has a certain model in mind, and gets it on all the rows."""
        return all(len(self.grids.get(name, ())) != 1 for name in ("C", "nu"))

    @property
    def scores_probabilities(self) -> bool:
        is_drawn = self.calibration_curve and self.parameters.get("probability")
        return bool(is_drawn or NEEDS_PROBABILITIES.search(self.scoring or ""))

    def estimator_class(self, task: Task) -> Any:
        return getattr(widemargin, "Linear" * self.keeps_only_w + _ESTIMATORS[task, self.by_nu])

    def estimator(
        self, task: Task, preprocessing: Preprocessing, chosen: Mapping[str, Any], probability: bool
    ) -> Any:
        parameters = {**({"nu": OUTLIER_SHARE} if task is Task.NOVELTY else {}), **chosen}
        if len(self.grids.get("epsilon", ())) == 1:  # each fit has its own scale for the target
            parameters["epsilon"] = self.scaled_grids(preprocessing)["epsilon"][0]
        if task is Task.CLASSIFICATION and not self.keeps_only_w:
            parameters |= {"probability": probability, "random_state": self.seed if probability else None}
        return self.estimator_class(task)(**parameters)

    def scaled_grids(self, preprocessing: Preprocessing) -> dict[str, list[float]]:
        """With ε in the units of the target that the estimator sees."""
        units = {"epsilon": preprocessing.target.scale} if preprocessing.target else {}
        return {name: [value / units.get(name, 1) for value in grid] for name, grid in self.grids.items()}

    def unset(self, task: Task) -> list[str]:
        """The parameters that a search could choose, and for which no value is given."""
        given = {*self.grids, "gamma"} if "sigma" in self.grids else {*self.grids}
        return [name for name in ("C", "gamma", "epsilon", "nu") if name in self.accepted(task) - given]

    def variants(self, preprocessing: Preprocessing) -> list["Recipe"]:
        """Those to choose among. Text suits a linear model, but other columns may need the RBF kernel."""
        is_text, target = (
            [isinstance(each, TextColumn) for each in preprocessing.columns],
            preprocessing.target,
        )
        has_kernel = self.keeps_only_w or {"kernel", "gamma", "sigma"} & {*self.parameters, *self.grids}
        if not any(is_text) or has_kernel or target is None:  # a linear one-class model finds no outliers
            return [self]
        # On text, one class against the rest is both quicker and more accurate than pairs.
        against_rest = {"multi_class": "ovr"} if len(target.labels) > 2 else {}
        linear = replace(self, parameters={"kernel": "linear", **against_rest, **self.parameters})
        return [linear] if all(is_text) else [linear, self]

    def accepted(self, task: Task) -> set[str]:
        """The parameters that mean something to this machine and kernel."""
        names = inspect.signature(self.estimator_class(task)).parameters
        return {name for name in names if self.kernel in _KERNELS_WITH.get(name, (self.kernel,))}

    def check(self, task: Task) -> None:
        """Refuse a flag that would do nothing."""
        machine = self.estimator_class(task).__name__
        machine += "" if self.keeps_only_w else f" with the {self.kernel} kernel"
        for name in sorted({*self.parameters, *self.grids} - self.accepted(task)):
            flag = "-C" if name == "C" else f"--{name.replace('_', '-')}"
            raise ValueError(f"{flag} means nothing to {machine}, the machine for this {task}")
        if self.keeps_only_w and NEEDS_PROBABILITIES.search(self.scoring or ""):
            raise ValueError(
                f"--scoring {self.scoring} needs probabilities; use --machine svc --kernel linear"
            )
        if {"gamma", "sigma"} <= {*self.grids}:
            raise ValueError("--gamma and --sigma set the same thing; give one")
        if not self.searchable(task) and any(len(values) > 1 for values in self.grids.values()):
            raise ValueError(f"{machine} isn't tuned here, so give each flag one value")

    def searchable(self, task: Task) -> bool:
        """One class gives nothing to score by, and a hard margin may not exist at other kernel widths."""
        return task is not Task.NOVELTY and not self.hard
