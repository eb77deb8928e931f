"""Choose the values that the user left open, by cross-validation."""

import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

import widemargin
from widemargin.tables import splitting
from widemargin.tables.recipe import Recipe
from widemargin.tables.targets import Task

_TUNED = ("C", "gamma", "epsilon", "nu")
_FINAL_ONLY = ("probability", "device")
_NEEDS_PROBABILITIES = re.compile("log_loss|brier|_ov[or]")
_NEEDS_OWN_UNITS = re.compile("percentage|log_error|deviance")


class Choice(NamedTuple):
    values: dict[str, Any]
    results: Any = None  # the search's `cv_results_`, if there was one
    rows: int = 0  # how many it saw


def choose(
    recipe: Recipe,
    task: Task,
    X: Any,
    y: Any,
    copies: splitting.Rows,
    target_scale: float,
    verbose: bool,
    on_start: Callable[[int], None],
) -> Choice:
    """`on_start` hears how many rows the search will see, if there is one."""
    grids = dict(recipe.grids)
    if "epsilon" in grids:
        grids["epsilon"] = [epsilon / target_scale for epsilon in grids["epsilon"]]
    given = {*grids, "gamma"} if "sigma" in grids else {*grids}
    unset = [name for name in _TUNED if name in recipe.accepted(task) - given]
    if not recipe.searchable(task) or not (
        (unset and recipe.tune) or any(len(grid) > 1 for grid in grids.values())
    ):
        return Choice({name: grid[0] for name, grid in grids.items()})

    rows, _ = splitting.split(strata(task, y), recipe.search_rows / len(y), recipe.seed, 2 * recipe.folds)
    X, y = X[rows], y[rows]
    folds = splitting.keeping_together(
        copies[rows], strata(task, y), lambda groups: splitting.folds(groups, recipe.folds, recipe.seed)
    )
    if len(folds) < 2:
        return Choice({name: grid[0] for name, grid in grids.items()})
    on_start(len(rows))
    parameters = {name: value for name, value in recipe.parameters.items() if name not in _FINAL_ONLY}
    scoring = recipe.scoring or _default_scoring(recipe, task, len(rows))
    if recipe.scoring:
        _check_scoring(recipe.scoring, task, X, y, recipe.scale)
        parameters |= {"probability": True} if _NEEDS_PROBABILITIES.search(recipe.scoring) else {}
    if recipe.by_nu or not recipe.tune:
        grids |= _default_grids(unset if recipe.tune else [], task, X, y)
        estimator = recipe.estimator_class(task)(**parameters)
        search = GridSearchCV(estimator, grids, scoring=scoring, cv=folds, refit=False)
    else:
        searcher = widemargin.SVCCV if task is Task.CLASSIFICATION else widemargin.SVRCV
        plural = {f"{name}s": grid for name, grid in grids.items()}
        search = searcher(**plural, **parameters, scoring=scoring, cv=folds, verbose=verbose)
    with warnings.catch_warnings():
        # A setting that can't be fitted, such as too large a ν, only loses.
        warnings.simplefilter("ignore", FitFailedWarning)
        warnings.filterwarnings("ignore", "One or more of the test scores")
        try:
            search.fit(X, y)
        except ValueError:
            if isinstance(
                search, GridSearchCV
            ):  # its message is a pile of tracebacks; one fit gives the cause
                estimator.set_params(**{name: grid[0] for name, grid in grids.items()})
                estimator.fit(X[folds[0][0]], y[folds[0][0]])
            raise
    fixed = {name: grid[0] for name, grid in grids.items() if len(grid) == 1}
    return Choice(fixed | search.best_params_, search.cv_results_, len(rows))


def strata(task: Task, y: NDArray[Any]) -> NDArray[Any]:
    return y if task is Task.CLASSIFICATION else np.zeros(len(y), np.int8)


def _check_scoring(name: str, task: Task, X: Any, y: NDArray[Any], scaled: bool) -> None:
    """Try the scorer on a trivial model, since a search buries the cause of its failure."""
    if task is Task.REGRESSION and scaled and _NEEDS_OWN_UNITS.search(name):
        raise ValueError(f"--scoring {name} means nothing for a standardised target; it needs --no-scale")
    trivial = DummyClassifier() if task is Task.CLASSIFICATION else DummyRegressor()
    try:
        with warnings.catch_warnings(action="ignore"):
            get_scorer(name)(trivial.fit(X, y), X, y)
    except (ValueError, AttributeError, TypeError) as error:
        fitting = "f1_macro" if task is Task.CLASSIFICATION else "neg_mean_absolute_error"
        raise ValueError(f"--scoring {name} doesn't suit this target ({error}); {fitting} does") from None


def _default_scoring(recipe: Recipe, task: Task, rows: int) -> str | None:
    if task is Task.REGRESSION:
        return "neg_mean_squared_error" if rows < 10 * recipe.folds else None  # R² is wild on a few rows
    return "balanced_accuracy" if recipe.parameters.get("class_weight") == "balanced" else None


def _default_grids(names: list[str], task: Task, X: Any, y: NDArray[Any]) -> dict[str, list[float]]:
    """For the ν machines, which have no search of their own."""
    squares = X.multiply(X) if issparse(X) else X * X
    variance = float(np.sum(squares.mean(axis=0) - X.mean(axis=0) ** 2))
    grids = {"gamma": [factor / (variance or 1) for factor in (1 / 16, 1 / 4, 1, 4)]}
    if task is Task.CLASSIFICATION:
        counts = np.unique(y, return_counts=True)[1]
        feasible = 2 * counts.min() / (counts.min() + counts.max())
        grids["nu"] = [float(share * feasible) for share in (0.05, 0.1, 0.2, 0.4, 0.6, 0.8)]
    else:
        grids |= {"nu": [0.25, 0.5, 0.75], "C": [float(cost * (y.std() or 1)) for cost in (0.25, 1, 4, 16)]}
    return {name: grids[name] for name in names}
