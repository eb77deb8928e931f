"""Choose the values that the user left open, by cross-validation."""

import re
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV

from widemargin.preprocessing.cells import Codes
from widemargin.preprocessing.columns import Preprocessing
from widemargin.tables.dataset import Dataset
from widemargin.tables.fitting import examples
from widemargin.tables.heading import Tell
from widemargin.tables.recipe import Recipe
from widemargin.tables.scoring import NEEDS_PROBABILITIES, scorer_named
from widemargin.tables.targets import Task
from widemargin.tuning import estimators
from widemargin.tuning.grid import FrugalGrid
from widemargin.tuning.results import fold_scores, is_clearly_better, preferred_among_ties

MOST_ROWS_FOR_A_FULL_GRID = 1500  # with so few, it is cheap, and the scores are too rough to climb
SEARCH_TOL = 0.01  # on scaled data it moves a score in the fourth digit, and saves much of a large C's time
LINEAR_COSTS = [0.001, 0.01, 0.1, 1.0, 10.0]  # on scaled features, scores change little outside this range
_SEARCHES = {"SVC": "SVCCV", "SVR": "SVRCV", "NuSVC": "NuSVCSearch", "NuSVR": "NuSVRSearch"}
_FINAL_ONLY = ("probability",)
_NEEDS_OWN_UNITS = re.compile("percentage|log_error|deviance")


class Choice(NamedTuple):
    values: Mapping[str, Any]  # the estimator's parameters
    results: Any = None  # the search's `cv_results_`, if there was one
    rows: int = 0  # how many it saw
    scores: Any = None  # of the chosen values, on each fold


def choose(
    recipe: Recipe, data: Dataset, rows: Codes, preprocessing: Preprocessing, verbose: bool, on_stage: Tell
) -> Choice:
    """From these `rows` alone."""
    variants, grids = recipe.variants(preprocessing), recipe.scaled_grids(preprocessing)
    untuned = Choice({**variants[0].parameters, **{name: grid[0] for name, grid in grids.items()}})
    is_open = (recipe.tune and variants[0].unset(data.task)) or any(len(grid) > 1 for grid in grids.values())
    if not recipe.searchable(data.task) or not is_open:
        return untuned
    sample = data.sample(rows, recipe.search_rows, recipe.seed, 2 * recipe.folds)
    folds = data.splitter.take(sample).folds(recipe.folds, recipe.seed)
    if len(folds) < 2:
        return untuned
    on_stage(f"tuning on {len(sample):,} rows")
    X, y = examples(data, sample, preprocessing)
    options = {"cv": folds, "scoring": _scorer(recipe, data, X, y), "verbose": verbose}
    is_sample = 2 * len(sample) <= len(rows)
    first, *others = (_search(each, data.task, grids, options, X, y, is_sample) for each in variants)
    return next((other for other in others if is_clearly_better(other.scores, first.scores)), first)


def _search(
    recipe: Recipe,
    task: Task,
    grids: dict[str, Any],
    options: dict[str, Any],
    X: Any,
    y: Any,
    is_sample: bool,
) -> Choice:
    plain, unset, is_large = (
        recipe.estimator_class(task),
        recipe.unset(task),
        len(y) > MOST_ROWS_FOR_A_FULL_GRID,
    )
    parameters = {name: value for name, value in recipe.parameters.items() if name not in _FINAL_ONLY}
    if is_large and recipe.scale and not recipe.by_nu:
        parameters.setdefault("tol", SEARCH_TOL)
    if NEEDS_PROBABILITIES.search(recipe.scoring or ""):
        parameters |= {"probability": True, "random_state": recipe.seed}
    if not recipe.tune:
        grids = grids | {name: [getattr(plain(), name)] for name in unset}
    if recipe.keeps_only_w:  # its folds have no kernel to share
        grids = {"C": LINEAR_COSTS} | grids
        search = GridSearchCV(
            plain(**parameters), grids, refit=False, error_score="raise", **options | {"verbose": 0}
        )
    else:
        plural = {f"{name}s": grid for name, grid in grids.items()}
        search = getattr(estimators, _SEARCHES[plain.__name__])(**plural, **parameters, **options)
    if is_large and recipe.kernel != "linear":
        search._grid_type = FrugalGrid
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitFailedWarning)  # a setting such as too large a ν only loses
        results = search.fit(X, y).cv_results_

    # Among ties, a wide tube and a small C fit soonest. But more rows bear a more flexible model, so a sample
    # understates the best γ and C.
    signs = {name: 1 for name in ("gamma", "C") if is_sample and recipe.tune and name in unset} | {
        "epsilon": 1
    }
    signs.setdefault("C", -1)
    chosen = preferred_among_ties(results, search.best_index_, signs)
    results["rank_test_score"] += 1  # the report frames the first in rank
    results["rank_test_score"][chosen] = 1
    return Choice(
        {**recipe.parameters, **results["params"][chosen]}, results, len(y), fold_scores(results)[chosen]
    )


def _scorer(recipe: Recipe, data: Dataset, X: Any, y: Any) -> Any:
    """One that was named is tried on a trivial model, since a search buries the cause of its failure."""
    name, task = recipe.scoring, data.task
    if not name and task is Task.REGRESSION:
        return "neg_mean_squared_error" if len(y) < 10 * recipe.folds else None  # R² is wild on a few rows
    if not name:
        return "balanced_accuracy" if recipe.parameters.get("class_weight") == "balanced" else None
    if task is Task.REGRESSION and recipe.scale and _NEEDS_OWN_UNITS.search(name):
        raise ValueError(f"--scoring {name} means nothing for a standardised target; it needs --no-scale")
    target = data.target
    scorer = scorer_named(
        name, target.classes[target.positive] if target and len(target.labels) == 2 else None
    )
    trivial = DummyClassifier() if task is Task.CLASSIFICATION else DummyRegressor()
    try:
        with warnings.catch_warnings(action="ignore"):
            scorer(trivial.fit(X, y), X, y)
    except (ValueError, AttributeError, TypeError) as error:
        fitting = "f1_macro" if task is Task.CLASSIFICATION else "neg_mean_absolute_error"
        raise ValueError(f"--scoring {name} doesn't suit this target ({error}); {fitting} does") from None
    return scorer
