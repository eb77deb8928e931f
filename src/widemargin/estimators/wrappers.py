"""The machine inside a search, a pipeline or a table model, and the data as that machine sees it."""

from typing import Any

import numpy as np


def unwrapped(model: Any, X: Any, y: Any = None) -> tuple[Any, Any, Any]:
    """Our own searches are machines themselves, and stay whole."""
    if hasattr(model, "best_estimator_") and not hasattr(model, "support_"):
        return unwrapped(model.best_estimator_, X, y)
    if hasattr(model, "named_steps"):
        return unwrapped(model[-1], model[:-1].transform(X) if len(model) > 1 and X is not None else X, y)
    if hasattr(model, "regressor_"):
        targets = None if y is None else np.ravel(model.transformer_.transform(np.asarray(y).reshape(-1, 1)))
        return unwrapped(model.regressor_, X, targets)
    if hasattr(model, "transform_targets"):
        return unwrapped(
            model.estimator, None if X is None else model.transform(X), model.transform_targets(y)
        )
    return model, X, y
