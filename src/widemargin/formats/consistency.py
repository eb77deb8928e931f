"""Whether the parts of a loaded model fit together. Compiled code checks no bounds, so this must."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_outlier_detector

from widemargin.estimators.linear import LinearMachine
from widemargin.formats.libsvm_model import DENSITY_MARKS
from widemargin.kernels.kernel import NAMES
from widemargin.model.model import Model


def require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} can't be right")


def _is_array(value: Any, shape: tuple[int, ...], dtype: type = np.float64) -> object:
    return (
        type(value) is np.ndarray
        and (value.shape, value.dtype) == (shape, dtype)
        and np.isfinite(value).all()
    )


def are_numbers(*values: Any) -> bool:
    return all(isinstance(value, int | float | np.floating) and math.isfinite(value) for value in values)


def are_texts(values: Any) -> bool:
    return isinstance(values, tuple) and all(isinstance(value, str) for value in values)


def check_estimator(estimator: Any, model: Model) -> None:
    """`estimator` has its parameters and stored attributes, and is about to be given `model`."""
    kernel, count, width = model.kernel, len(model.support), estimator.n_features_in_
    require(kernel.name in NAMES and are_numbers(kernel.gamma, kernel.coef0, model.allowance), "kernel")
    require(type(kernel.degree) is int and 0 <= kernel.degree < 2**31 and kernel.gamma >= 0, "kernel")
    require(isinstance(width, int | np.integer) and 0 < width < 2**31, "number of features")
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        require(names.shape == (width,) and are_texts(tuple(names)), "feature names")
    require(_is_array(model.support, (count,), np.int64) and (model.support >= 0).all(), "support")
    if kernel.name == "precomputed":
        require(model.vectors is None and (model.support < width).all(), "support")
    elif sparse.issparse(model.vectors):
        require(model.vectors.shape == (count, width), "support vectors")
        require(_is_array(model.vectors.data, (model.vectors.nnz,)), "support vectors")
    else:
        require(_is_array(model.vectors, (count, width)), "support vectors")

    classes = len(estimator.classes_) if is_classifier(estimator) else 0
    coef_rows = machines = classes if classes > 2 else 1
    if model.class_sizes is not None:
        sizes, coef_rows, machines = model.class_sizes, classes - 1, classes * (classes - 1) // 2
        require(classes > 2 and _is_array(sizes, (classes,), np.int64), "class sizes")
        require(sizes.min() >= 0 and sum(sizes.tolist()) == count, "class sizes")
    require(_is_array(model.coefficients, (coef_rows, count)), "coefficients")
    if sparse.issparse(model.w):
        require(model.w.shape == (machines, width) and _is_array(model.w.data, (model.w.nnz,)), "w")
    else:
        require(model.w is None or _is_array(model.w, (machines, width)), "w")
    require(model.w is None or kernel.name == "linear", "w")
    require(_is_array(model.biases, (machines,)), "biases")
    if is_classifier(estimator):
        require(
            estimator.classes_.ndim == 1 and len(set(estimator.classes_.tolist())) == classes > 1, "classes"
        )
    if isinstance(estimator, LinearMachine):
        require(model.w is not None and not count and model.class_sizes is None, "w")
    elif is_classifier(estimator):
        require(
            estimator.n_support_.shape == (classes,) and estimator.n_support_.sum() == count, "class sizes"
        )
        shape = (machines if len(estimator.probA_) else 0,)
        require(_is_array(estimator.probA_, shape) and _is_array(estimator.probB_, shape), "sigmoids")
    elif is_outlier_detector(estimator):
        require(_is_array(estimator.offset_, (1,)), "offset")

    for name, size in ("laplace_scale", 1), ("density_marks", DENSITY_MARKS):
        require((values := getattr(model, name, None)) is None or _is_array(values, (size,)), name)
    if (order := getattr(model, "tie_order", None)) is not None:
        is_order = _is_array(order, (classes,), np.int64) and sorted(order) == list(range(classes))
        require(model.class_sizes is not None and is_order, "order of classes")
