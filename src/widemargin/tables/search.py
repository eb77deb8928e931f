"""Choose the values that the user left open, by cross-validation."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV

import widemargin
from widemargin.preprocessing.cells import Codes
from widemargin.preprocessing.columns import Preprocessing
from widemargin.tables.dataset import Dataset
from widemargin.tables.fitting import examples
from widemargin.tables.heading import Tell
from widemargin.tables.recipe import Recipe
from widemargin.tables.scoring import NEEDS_PROBABILITIES, scorer_named
from widemargin.tables.targets import Task
from widemargin.tuning.grid import FrugalGrid
from widemargin.tuning.results import fold_scores, is_clearly_better, preferred_among_ties

MOST_ROWS_FOR_A_FULL_GRID = 1500  # with so few, it is cheap, and the scores are too rough to climb
SEARCH_TOL = 0.01  # on scaled data it moves a score in the fourth digit, and halves the time of a large C
_TUNED = ("C", "gamma", "epsilon", "nu")
_FINAL_ONLY = ("probability", "device")
_NEEDS_OWN_UNITS = re.compile("percentage|log_error|deviance")


class Choice(NamedTuple):
    values: dict[str, Any]
    results: Any = None  # the search's `cv_results_`, if there was one
    rows: int = 0  # how many it saw
    scores: Any = None  # of the chosen values, on each fold


def choose(
    recipe: Recipe,
    data: Dataset,
    rows: Codes,
    preprocessing: Preprocessing,
    verbose: bool,
    on_stage: Tell,
) -> Choice:
    """From these `rows` alone."""
    kernels, target = recipe.kernels(preprocessing), preprocessing.target
    grids = dict(recipe.grids)
    if "epsilon" in grids and target:
        grids["epsilon"] = [epsilon / target.scale for epsilon in grids["epsilon"]]
    fixed = {name: grid[0] for name, grid in grids.items()}
    is_open = (recipe.tune and _unset(recipe.with_kernel(kernels[0]), data.task)) or any(
        len(grid) > 1 for grid in grids.values()
    )
    if not recipe.searchable(data.task) or not is_open:
        return Choice(fixed | {"kernel": kernels[0]})
    sample = data.sample(rows, recipe.search_rows, recipe.seed, 2 * recipe.folds)
    folds = data.splitter.take(sample).folds(recipe.folds, recipe.seed)
    if len(folds) < 2:
        return Choice(fixed | {"kernel": kernels[0]})
    on_stage(f"tuning on {len(sample):,} rows")
    X, y = examples(data, sample, preprocessing)
    is_sample = 2 * len(sample) <= len(rows)
    first, *others = (
        _search(recipe.with_kernel(kernel), data, grids, X, y, folds, is_sample, verbose)
        for kernel in kernels
    )
    return next((other for other in others if is_clearly_better(other.scores, first.scores)), first)


def _unset(recipe: Recipe, task: Task) -> list[str]:
    given = {*recipe.grids, "gamma"} if "sigma" in recipe.grids else {*recipe.grids}
    return [name for name in _TUNED if name in recipe.accepted(task) - given]


def _search(
    recipe: Recipe, data: Dataset, grids: Any, X: Any, y: Any, folds: Any, is_sample: bool, verbose: bool
) -> Choice:
    task, unset = data.task, _unset(recipe, data.task)
    parameters = {name: value for name, value in recipe.parameters.items() if name not in _FINAL_ONLY}
    if len(y) > MOST_ROWS_FOR_A_FULL_GRID and recipe.scale and not recipe.by_nu:
        parameters.setdefault("tol", SEARCH_TOL)
    scoring: Any = _default_scoring(recipe, task, len(y))
    if recipe.scoring and data.target:
        classes = data.target.classes
        scoring = scorer_named(recipe.scoring, classes[data.target.positive] if len(classes) == 2 else None)
        _check_scoring(recipe.scoring, scoring, task, X, y, recipe.scale)
        parameters |= {"probability": True} if NEEDS_PROBABILITIES.search(recipe.scoring) else {}
    if recipe.by_nu or not recipe.tune:
        grids = grids | _default_grids(unset if recipe.tune else [], task, X, y)
        estimator = recipe.estimator_class(task)(**parameters)
        search = GridSearchCV(estimator, grids, scoring=scoring, cv=folds, refit=False)
    else:
        searcher = widemargin.SVCCV if task is Task.CLASSIFICATION else widemargin.SVRCV
        plural = {f"{name}s": grid for name, grid in grids.items()}
        search = searcher(**plural, **parameters, scoring=scoring, cv=folds, verbose=verbose)
        if len(y) > MOST_ROWS_FOR_A_FULL_GRID and recipe.kernel != "linear":
            search._grid_type = FrugalGrid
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
    # Among ties, a wide tube and a small C fit soonest. But more rows bear a more flexible model, so a sample
    # understates the best γ and C.
    signs = {name: 1 for name in ("gamma", "C") if is_sample and name in unset} | {"epsilon": 1}
    signs.setdefault("C", -1)
    results = search.cv_results_
    chosen = preferred_among_ties(results, search.best_index_, signs)
    results["rank_test_score"] += 1
    results["rank_test_score"][chosen] = 1
    values = fixed | results["params"][chosen] | {"kernel": recipe.kernel}
    return Choice(values, results, len(y), fold_scores(results)[chosen])


def _check_scoring(name: str, scorer: Any, task: Task, X: Any, y: NDArray[Any], scaled: bool) -> None:
    """Try the scorer on a trivial model, since a search buries the cause of its failure."""
    if task is Task.REGRESSION and scaled and _NEEDS_OWN_UNITS.search(name):
        raise ValueError(f"--scoring {name} means nothing for a standardised target; it needs --no-scale")
    trivial = DummyClassifier() if task is Task.CLASSIFICATION else DummyRegressor()
    try:
        with warnings.catch_warnings(action="ignore"):
            scorer(trivial.fit(X, y), X, y)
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
