"""Scores, each beside what a model that ignores the columns would get."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.tables.targets import Task


def score(task: Task, truth: Any, predicted: NDArray[Any]) -> dict[str, Any]:
    """The baseline always answers with the commonest class, or the mean, of these same rows."""
    if task is Task.NOVELTY:
        return {"rows": len(predicted), "outlier_share": float(np.mean(predicted < 0))}
    if task is Task.CLASSIFICATION:
        _, codes, counts = np.unique(truth, return_inverse=True, return_counts=True)
        right = truth == predicted
        return {
            "rows": len(truth),
            "accuracy": float(right.mean()),
            "balanced_accuracy": float(np.mean(np.bincount(codes, right) / counts)),
            "baseline": {"accuracy": float(counts.max() / len(truth)), "balanced_accuracy": 1 / len(counts)},
        }
    return {
        "rows": len(truth),
        **_errors(truth, predicted),
        "baseline": _errors(truth, truth.mean()),
    }


def _errors(truth: NDArray[np.float64], predicted: Any) -> dict[str, float | None]:
    squared, variance = float(np.mean((truth - predicted) ** 2)), float(truth.var())
    return {
        "r2": 1 - squared / variance if variance else None,
        "rmse": squared**0.5,
        "mae": float(np.mean(np.abs(truth - predicted))),
    }
