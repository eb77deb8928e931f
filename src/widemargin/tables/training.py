"""The whole job: score the recipe on rows that it never saw, then follow it on all rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.dual.witness import NotSeparableError
from widemargin.preprocessing.cells import Codes
from widemargin.preprocessing.columns import Preprocessing
from widemargin.preprocessing.model import TableModel
from widemargin.preprocessing.table import Table
from widemargin.tables.dataset import Dataset
from widemargin.tables.explaining import importances
from widemargin.tables.fitting import examples, fit_preprocessing
from widemargin.tables.heading import Tell
from widemargin.tables.holdout import Split
from widemargin.tables.recipe import Recipe
from widemargin.tables.scoring import Answers, Assessment, answer, pooled, score
from widemargin.tables.search import Choice, choose

# One split of a small table gives a noisy score, and there it is cheap to hold out every row in turn.
MOST_NESTED_ROWS = 1500
HELD_OUT_SHARE = 0.2
MOST_HELD_OUT_ROWS = 20_000
MOST_QUIET_ROWS = 3000  # above this the estimators show their own progress
# A kernel fit's work is about rows × support vectors × (features + 30). This takes two cores a minute or so.
MOST_WORK = 5e11
MOST_UNSAMPLED_ROWS = 100_000
NO_SCORE = "There is no score: whatever rows are held out, too few groups or classes are left to learn from."
FEWEST_OF_A_CLASS = 1000  # in a sample for the fit, if that takes at most a tenth of it


@dataclass(frozen=True)
class Listener:
    """Who hears of the work as it goes."""

    tell: Tell = lambda note: None
    on_stage: Tell = lambda stage: None
    on_score: Callable[[dict[str, Any]], None] = lambda scores: None
    verbose: bool = False  # whether the estimators show their progress


@dataclass(frozen=True)
class FittedRecipe:
    model: TableModel
    choice: Choice
    rows: Codes  # those that it was fitted on
    is_sample: bool  # whether it was offered more
    X: Any  # as the estimator saw them
    y: Any


@dataclass(frozen=True)
class TrainingResult:
    fit: FittedRecipe
    held_out: Assessment | None
    rows: int
    fitted_rows: int


def train(data: Dataset, recipe: Recipe, listener: Listener) -> TrainingResult:
    recipe.check(data.task)
    count, truth = len(data.table), data.target.values if data.target else None
    listener = replace(listener, verbose=listener.verbose and count > MOST_QUIET_ROWS)
    splits, tested = _scoring_splits(data, recipe, listener.tell), []
    for place, (rows, test) in enumerate(splits):
        stage = f"Scoring, fold {place + 1} of {len(splits)}" if len(splits) > 1 else "Scoring"
        fit = fit_recipe(data, rows, recipe, listener, stage, recipe.scores_probabilities)
        X = fit.model.transform(data.table.take(test))
        labels = data.target.labels if data.target else ()
        tested.append((fit.model, X, answer(fit.model, X, None if truth is None else truth[test], labels)))
    held_out = (
        assess(pooled([answers for *_, answers in tested]), tested, recipe, listener) if tested else None
    )
    # A second search of a large table would double the wait and see few more rows.
    earlier = fit if len(splits) == 1 and count > MOST_NESTED_ROWS else None
    wants_probabilities = bool(recipe.parameters.get("probability"))
    # Another sample would do no better than the scored one, unless it has later rows.
    is_final = earlier and earlier.is_sample and data.splitter.times is None
    if not is_final or wants_probabilities != recipe.scores_probabilities:
        fit = fit_recipe(
            data, np.arange(count), recipe, listener, "Final model", wants_probabilities, earlier
        )
    if fit.is_sample and not recipe.fit_rows:
        listener.tell(
            f"A kernel fit's time grows as the square of the rows, so the model learnt from a sample of "
            f"{len(fit.rows):,} of the {count:,}. --fit-rows {count} uses all, and --kernel linear is quick."
        )
    return TrainingResult(fit, held_out, count, len(fit.rows))


def assess(
    answers: Answers, tested: list[tuple[TableModel, Any, Answers]], recipe: Recipe, listener: Listener
) -> Assessment:
    """`tested` has each split's model, the features of its test rows, and its answers for them."""
    scores = score(answers, recipe.scoring or "") | {"splits": len(tested)}
    listener.on_score(scores)
    listener.on_stage("Shuffling each column")
    parts = [part for each in tested if (part := importances(*each, recipe.seed))]
    names = {name: None for part in parts for name in part}
    return Assessment(
        answers, scores, {name: sum(part.get(name, 0) for part in parts) / len(parts) for name in names}
    )


def held_out_share(count: int, asked: float | None) -> float:
    return min(HELD_OUT_SHARE, MOST_HELD_OUT_ROWS / count) if asked is None else asked


def _scoring_splits(data: Dataset, recipe: Recipe, tell: Tell) -> list[Split]:
    count, splitter = len(data.table), data.splitter
    if recipe.holdout is None and count <= MOST_NESTED_ROWS and splitter.times is None:
        splits = splitter.folds(5, recipe.seed)
    else:
        splits = splitter.hold_out(held_out_share(count, recipe.holdout), recipe.seed)
    if not splits and recipe.holdout != 0:
        tell(NO_SCORE)
    return splits


def fit_recipe(
    data: Dataset,
    rows: Codes,
    recipe: Recipe,
    listener: Listener,
    stage: str,
    probability: bool,
    earlier: FittedRecipe | None = None,
) -> FittedRecipe:
    """Preprocessing, search and fit, from these rows alone. An `earlier` fit lends its chosen values."""
    preprocessing = fit_preprocessing(data, rows, recipe.scale, recipe.scoring or "")
    if earlier:
        choice = earlier.choice
    else:
        choice = choose(
            recipe,
            data,
            rows,
            preprocessing,
            listener.verbose,
            lambda what: listener.on_stage(f"{stage}: {what}"),
        )
    estimator = recipe.estimator(data.task, preprocessing, choice.values, probability)
    if recipe.fit_rows or (recipe.may_sample and (not earlier or earlier.is_sample)):
        most = recipe.fit_rows or _affordable_rows(estimator, data, rows, preprocessing, recipe)
    else:
        most = len(rows)
    classes = int(data.splitter.strata.max()) + 1
    fitted = data.sample(rows, most, recipe.seed, min(FEWEST_OF_A_CLASS, most // 10 // classes))
    X, y = examples(data, fitted, preprocessing)
    if earlier and len(fitted) == len(data.table):
        _start_from(earlier, estimator)
    listener.on_stage(f"{stage}: fitting {len(fitted):,} rows")
    fit_estimator(estimator, X, y, listener.verbose, data.table, fitted)
    return FittedRecipe(TableModel(preprocessing, estimator), choice, fitted, len(fitted) < len(rows), X, y)


def _affordable_rows(
    estimator: Any, data: Dataset, rows: Codes, preprocessing: Preprocessing, recipe: Recipe
) -> int:
    """How many rows a kernel fit can take within `MOST_WORK`, judged by a small fit's support vectors."""
    if estimator.kernel == "linear" or len(rows) <= MOST_UNSAMPLED_ROWS:
        return len(rows)
    X, y = examples(data, data.sample(rows, recipe.search_rows, recipe.seed, 2), preprocessing)
    share = len(clone(estimator).fit(X, y).support_) / X.shape[0]
    fits = 4 if getattr(estimator, "probability", False) else 1  # five folds of two thirds of the work each
    most = (MOST_WORK / fits / max(share, 0.01) / (30 + X.size / X.shape[0])) ** 0.5
    return max(int(round(most, -4)), MOST_UNSAMPLED_ROWS)


def _start_from(earlier: FittedRecipe, estimator: Any) -> None:
    """The solution on most of the rows saves about a third of the work on all of them."""
    if earlier.model.estimator.kernel != "linear":
        model = earlier.model.estimator._model
        estimator.set_params(warm_start=True)._model = replace(model, support=earlier.rows[model.support])


def fit_estimator(estimator: Any, X: Any, y: Any, verbose: bool, table: Table, rows: Codes) -> None:
    """Fit to these `rows` of the `table`, whose lines an error names."""
    try:
        estimator.set_params(verbose=verbose).fit(X, y).set_params(verbose=False, warm_start=False)
    except NotSeparableError as error:
        lines = np.sort(table.find_lines(table.positions[rows[error.rows]])).tolist()
        shown = ", ".join(map(str, lines[:20])) + (f" and {len(lines) - 20} more" if len(lines) > 20 else "")
        # The error counts rows within this split, and speaks to someone who has it in Python.
        cause = re.sub(r"rows \d+(, \d+)*( and \d+( more)?)?", f"{table.line_word}s {shown}", str(error))
        raise ValueError(f"{cause.partition(' The error')[0]} A finite -C allows errors.") from None
