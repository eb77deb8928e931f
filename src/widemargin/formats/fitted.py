"""What saving and exporting both ask of a user's model."""

from typing import Any

import widemargin
from widemargin.model.sigmoids import Sigmoids
from widemargin.preprocessing.columns import Preprocessing
from widemargin.preprocessing.model import TableModel

ESTIMATORS: tuple[str, ...] = ("SVC", "NuSVC", "SVR", "NuSVR", "QuantileSVR", "OneClassSVM", "SVCCV", "SVRCV")
ESTIMATORS += ("LinearSVC", "LinearSVR")


def is_composite(model: Any) -> bool:
    """Whether it is scikit-learn's wrapping of an estimator. Asking by name spares their slow imports."""
    kind = type(model)
    return kind.__module__.startswith("sklearn.") and kind.__name__ in (
        "Pipeline",
        "TransformedTargetRegressor",
    )


def final_estimator(model: Any) -> Any:
    """What predicts, inside any pipelines and transformed targets."""
    while is_composite(model):
        model = model[-1] if hasattr(model, "steps") else getattr(model, "regressor_", model.regressor)
    return model


def unpack(model: Any, destination: str) -> tuple[Any, Preprocessing | None]:
    """The fitted estimator and any preprocessing, or an error that says why no file can hold `model`."""
    estimator, preprocessing = (
        (model.estimator, model.preprocessing) if isinstance(model, TableModel) else (model, None)
    )
    kind = type(estimator)
    if kind.__name__ not in ESTIMATORS or kind is not getattr(widemargin, kind.__name__):
        raise TypeError(
            f"{destination} holds one of widemargin's {', '.join(ESTIMATORS)}, or a model from `widemargin "
            f"train`, but this is a {kind.__module__}.{kind.__name__}."
        )
    if estimator._fitted_model().kernel.function is not None:
        raise ValueError(
            f"{destination} can't hold a callable kernel, which is code. Use kernel='precomputed'."
        )
    return estimator, preprocessing


def sigmoids_of(estimator: Any) -> Sigmoids | None:
    return estimator._sigmoids() if hasattr(estimator, "classes_") else None
