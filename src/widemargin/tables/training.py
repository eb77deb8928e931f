"""The whole job: score the recipe on rows that it never saw, then follow it on all rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.model import TableModel
from widemargin.solvers.problem import NotSeparableError
from widemargin.tables import splitting
from widemargin.tables.dataset import Dataset
from widemargin.tables.fitting import fit_preprocessing
from widemargin.tables.recipe import Recipe
from widemargin.tables.scoring import score
from widemargin.tables.search import Choice, choose, strata
from widemargin.tables.splitting import Rows
from widemargin.tables.targets import Task

# One split of a small table gives a noisy score, and there it is cheap to hold out every row in turn.
MOST_NESTED_ROWS = 1500
HELD_OUT_SHARE = 0.2
MOST_HELD_OUT_ROWS = 20_000
MOST_QUIET_ROWS = 3000  # above this the estimators show their own progress


@dataclass(frozen=True)
class Fit:
    model: TableModel
    choice: Choice
    X: Any  # what the estimator was fitted on
    y: Any


@dataclass(frozen=True)
class Trained:
    fit: Fit
    scores: dict[str, Any] | None
    splits: int
    held_out: tuple[Any, NDArray[Any]] | None  # true and predicted values


def train(data: Dataset, recipe: Recipe, on_stage: Callable[[str], None], verbose: bool = False) -> Trained:
    recipe.check(data.task)
    count = len(data.table)
    verbose = verbose and count > MOST_QUIET_ROWS
    splits = _scoring_splits(data, recipe)
    predictions, choice = [], None
    for place, (rows, held_out) in enumerate(splits):
        stage = f"Scoring, fold {place + 1} of {len(splits)}" if len(splits) > 1 else "Scoring"
        fit = _fit(data, rows, recipe, None, False, stage, on_stage, verbose)
        predictions.append(fit.model.predict(data.table.take(held_out)))
        # A second search of a large table would double the wait and see few more rows.
        choice = fit.choice if len(splits) == 1 and count > MOST_NESTED_ROWS else None
    fit = _fit(data, np.arange(count), recipe, choice, True, "Final model", on_stage, verbose)
    if not splits:
        return Trained(fit, None, 0, None)
    truth = data.outcomes(np.concatenate([held_out for _, held_out in splits]))
    predicted = np.concatenate(predictions)
    return Trained(fit, score(data.task, truth, predicted), len(splits), (truth, predicted))


def held_out_share(count: int, asked: float | None) -> float:
    return min(HELD_OUT_SHARE, MOST_HELD_OUT_ROWS / count) if asked is None else asked


def _scoring_splits(data: Dataset, recipe: Recipe) -> list[tuple[Rows, Rows]]:
    count = len(data.table)
    groups = strata(data.task, data.target.values if data.target else data.table.lines)

    def splitter(groups: NDArray[Any]) -> list[tuple[Rows, Rows]]:
        if recipe.holdout is None and count <= MOST_NESTED_ROWS:
            return splitting.folds(groups, 5, recipe.seed)
        return [splitting.split(groups, 1 - held_out_share(count, recipe.holdout), recipe.seed)]

    return splitting.keeping_together(data.copies, groups, splitter)


def _fit(
    data: Dataset,
    rows: Rows,
    recipe: Recipe,
    choice: Choice | None,
    final: bool,
    stage: str,
    on_stage: Callable[[str], None],
    verbose: bool,
) -> Fit:
    """Preprocessing, search and fit, from these rows alone."""
    preprocessing = fit_preprocessing(data, rows, recipe.scale)
    estimator = recipe.estimator_class(data.task)()
    model = TableModel(preprocessing, estimator)
    X, y = model.transform(data.table.take(rows)), data.outcomes(rows)
    target, target_scale = preprocessing.target, 1.0
    if target and y is not None and data.task is Task.REGRESSION:
        y, target_scale = (y - target.centre) / target.scale, target.scale
    if choice is None:
        choice = choose(
            recipe,
            data.task,
            X,
            y,
            data.copies[rows],
            target_scale,
            verbose,
            lambda rows: on_stage(f"{stage}: tuning on {rows:,} rows"),
        )
    parameters = {**recipe.parameters, **choice.values}
    if len(recipe.grids.get("epsilon", ())) == 1:
        parameters["epsilon"] = recipe.grids["epsilon"][0] / target_scale
    if parameters.get("probability"):
        parameters |= {"probability": final, "random_state": recipe.seed}
    on_stage(f"{stage}: fitting {len(rows):,} rows")
    try:
        estimator.set_params(**parameters, verbose=verbose).fit(X, y)
    except NotSeparableError as error:
        raise ValueError(no_hard_margin(data.table.lines[rows], data.table.line_word, error)) from None
    estimator.set_params(verbose=False)
    return Fit(model, choice, X, y)


def no_hard_margin(row_lines: Rows, line_word: str, error: NotSeparableError) -> str:
    lines = np.sort(row_lines[error.rows]).tolist()
    shown = ", ".join(map(str, lines[:20])) + (f" and {len(lines) - 20} more" if len(lines) > 20 else "")
    # The error counts rows within this split, and speaks to someone who has it in Python.
    cause = re.sub(r"rows \d+(, \d+)*( and \d+( more)?)?", f"{line_word}s {shown}", str(error))
    return f"{cause.partition(' The error')[0]} A finite -C allows errors."
