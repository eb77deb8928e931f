"""What a model goes by: the columns that matter, and the strongest words."""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import metrics

from widemargin.preprocessing.columns import TextColumn, feature_count
from widemargin.preprocessing.model import TableModel
from widemargin.tables.scoring import Answers, class_places
from widemargin.tables.targets import Task
from widemargin.training import splitting

# Shuffling needs a prediction for each column and row. Its work is counted in multiplications.
USUAL_WORK, MOST_WORK = 5e9, 1e12  # about a tenth of a second, and under a minute
FEWEST_ROWS, MOST_ROWS = 500, 5000  # the standard error of an accuracy is then 0.02 to 0.007 at worst
MOST_COLUMNS = 2000
FEWEST_OF_A_CLASS = 100  # for a ROC area, which doesn't depend on the classes' shares
WORDS_SHOWN = 12


def importance_metric(answers: Answers) -> str:
    if answers.task is Task.REGRESSION:
        return "r2"
    return "roc_auc" if answers.scores.shape[1] == 2 else "accuracy"


def importances(model: TableModel, X: Any, answers: Answers, seed: int = 0) -> dict[str, float]:
    """How far the score on the rows of `answers` falls when each column is shuffled among them.

    scikit-learn's `permutation_importance` can't move a column's several features together. The result is
    empty if the rows define no score, or if the work is too much.
    """
    estimator, columns, truth = model.estimator, model.preprocessing.columns, answers.truth
    metric, stored = importance_metric(answers), X.size / X.shape[0]
    vectors = 1 if estimator.kernel == "linear" else len(estimator.support_)
    work = len(columns) * (vectors + 50) * (stored + 20)  # copying and the exponential cost about so much
    if truth is None or np.ptp(truth) == 0 or FEWEST_ROWS * work > MOST_WORK or len(columns) > MOST_COLUMNS:
        return {}
    count, random = int(np.clip(USUAL_WORK / work, FEWEST_ROWS, MOST_ROWS)), np.random.default_rng(seed)
    strata = truth if metric == "roc_auc" else np.zeros(len(truth))
    rows = splitting.split(strata, count / len(truth), seed, FEWEST_OF_A_CLASS)[0]
    repeats = max(1, min(count // len(rows), 10))  # few rows are shuffled several times
    donors = X[np.concatenate([random.permutation(rows) for _ in range(repeats)])]
    X, truth = X[np.tile(rows, repeats)], np.tile(truth[rows], repeats)

    def respond(X: Any) -> Any:
        target = model.preprocessing.target
        if metric == "roc_auc":
            return estimator.decision_function(X) * (1 if target else -1)
        assert target is not None
        if metric == "r2":
            return target.in_own_units(estimator.predict(X))
        return np.array([answers.labels.index(label) for label in target.labels])[class_places(estimator, X)]

    measure, truth = getattr(metrics, f"{metric}_score"), truth == 1 if metric == "roc_auc" else truth
    whole, differences = respond(X), abs(X - donors)
    best, losses = measure(truth, whole), {}
    owners = np.repeat(np.arange(len(columns)), [*map(feature_count, columns)])
    for place, column in enumerate(columns):
        moved, shuffled = 1.0 * (owners == place), whole.copy()
        if len(changed := np.flatnonzero(differences @ moved)):
            shuffled[changed] = respond(X[changed] * (1 - moved) + donors[changed] * moved)
        losses[column.name] = float(best - measure(truth, shuffled))
    return losses


def strongest_words(model: TableModel, X: Any, y: Any) -> dict[str, list[str]]:
    """For each class, the words with the largest weights; or, without weights, the most typical ones."""
    estimator, columns, target = model.estimator, model.preprocessing.columns, model.preprocessing.target
    texts = [column for column in columns if isinstance(column, TextColumn)]
    if not texts or target is None:
        return {}
    labels = target.labels or ("lower", "higher")
    if estimator.kernel != "linear":
        members = np.array(
            [y == each for each in estimator.classes_] if target.labels else [y < y.mean(), y >= y.mean()]
        )
        weights = (members / members.sum(axis=1, keepdims=True) - 1 / len(y)) @ X
    else:
        weights = sparse.csr_array(estimator.coef_)
        if len(labels) == 2:
            weights = sparse.vstack([-weights, weights])
        elif estimator.multi_class == "ovo":  # each pair's weights speak for its first class
            firsts, seconds = np.eye(len(labels))[np.array([*combinations(range(len(labels)), 2)]).T]
            weights = sparse.csr_array((firsts - seconds).T) @ weights
        weights = weights.toarray()
    is_word = np.repeat([column in texts for column in columns], [*map(feature_count, columns)])
    words = [word for column in texts for word in (column.feature_names if len(texts) > 1 else column.words)]
    return {
        label: [words[place] for place in np.argsort(-own, kind="stable")[:WORDS_SHOWN] if own[place] > 0]
        for label, own in zip(labels, weights[:, is_word], strict=True)
    }
