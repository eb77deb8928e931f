"""What a search knows, in a form that can be sent to another process."""

import warnings
from inspect import signature
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from widemargin.dual.problem import Floats, Indices
from widemargin.estimators.parameters import InvalidParameterError
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.solvers.backend import Backend


class SearchSettings(NamedTuple):
    estimator: Any  # the plain one, unfitted, with the parameters that aren't searched
    data: Backend
    shown: Any  # for scorers: the user's data frame or the checked matrix; None if X is on a cluster or a GPU
    y: Any  # labels or targets
    rows: UniqueRows
    classes: Any  # empty for regression
    class_weights: Floats | None  # from all the rows; balanced ones are found again for each fold
    splits: list[tuple[Indices, Indices]]
    scorer: Any  # None for accuracy or R²
    score_arguments: dict[str, Any]  # such as sample_weight, with a value for each row
    shown_y: Any  # as scorers get it: the user's series, or y


def splits_for(cv: Any, X: Any, y: Any, groups: Any, stratify: bool) -> list[tuple[Indices, Indices]]:
    """scikit-learn's meaning of `cv`, but a number of folds keeps any groups whole, and suits tiny data."""
    if cv is None:
        most = np.unique(y, return_counts=True)[1].max() if stratify else len(y) // 2
        cv = int(max(2, min(5, most, 5 if groups is None else len(np.unique(groups)))))
    if isinstance(cv, Integral) and groups is not None:
        cv = StratifiedGroupKFold(cv) if stratify else GroupKFold(cv)
    rows, splitter = np.arange(len(y)), check_cv(cv, y, classifier=stratify)
    splits = [
        (rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in splitter.split(X, y, groups)
    ]
    if not splits:
        raise ValueError("cv gave no splits. If it is a generator, an earlier fit used it up: pass a list.")
    return splits


def scorer_for(scoring: Any) -> Any:
    if scoring is not None and not (isinstance(scoring, str) or callable(scoring)):
        raise InvalidParameterError(
            f"The 'scoring' parameter must be None, one scorer's name or a callable. Got {scoring!r} instead."
        )
    return None if scoring is None else check_scoring(scoring=scoring)


def takes_weights(scorer: Any) -> bool:
    """Without metadata routing, a scorer gets the sample weights if it can take them."""
    # scikit-learn's scorers all take the argument, and hand it to a metric that may not.
    if scorer is None or "sample_weight" in signature(getattr(scorer, "_score_func", scorer)).parameters:
        return True
    message = f"The scorer {scorer!r} takes no sample_weight, so the weights count in the fits alone."
    warnings.warn(message, UserWarning, stacklevel=4)
    return False
