"""The machine inside a search, a pipeline or a table model, and the data as that machine sees it."""

from typing import Any

import numpy as np
from sklearn.base import clone


def unwrapped(model: Any, X: Any, y: Any = None, is_training: bool = False) -> tuple[Any, Any, Any]:
    """Our own searches are machines themselves, and stay whole."""
    if hasattr(model, "best_estimator_") and not hasattr(model, "support_"):
        return unwrapped(model.best_estimator_, X, y, is_training)
    if hasattr(model, "named_steps"):
        if len(model) > 1 and X is not None:
            X = _as_in_fit(model[:-1], X, y) if is_training else model[:-1].transform(X)
        return unwrapped(model[-1], X, y, is_training)
    if hasattr(model, "regressor_"):
        targets = None if y is None else np.ravel(model.transformer_.transform(np.asarray(y).reshape(-1, 1)))
        return unwrapped(model.regressor_, X, targets, is_training)
    if hasattr(model, "transform_targets"):
        return unwrapped(
            model.estimator, None if X is None else model.transform(X), model.transform_targets(y)
        )
    return model, X, y


def _as_in_fit(steps: Any, X: Any, y: Any) -> Any:
    """A randomised PCA's `fit_transform` differs from its `transform`, so it has to be fitted again."""
    features = steps.transform(X)
    if not any(hasattr(part, "svd_solver") for part in steps.get_params().values()):
        return features
    again = clone(steps)
    in_fit, afterwards = again.fit_transform(X, y), again.transform(X)
    if _are_close(afterwards, in_fit):
        return features
    if _are_close(afterwards, features):
        return in_fit
    raise ValueError(
        "The rows that the machine was fitted on can't be made again: the pipeline has a randomised PCA, and "
        "fitting it to X gives other components. Give the PCA a random_state, and audit on the training rows."
    )


def _are_close(first: Any, second: Any) -> bool:
    """Within float32's rounding."""
    first, second = (rows.to_numpy() if hasattr(rows, "iloc") else rows for rows in (first, second))
    return first.shape == second.shape and bool(abs(first - second).max() <= 1e-5 * abs(second).max())
