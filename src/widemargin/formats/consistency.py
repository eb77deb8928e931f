"""Whether the parts of a loaded model fit together. Compiled code checks no bounds, so this must."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_outlier_detector

from widemargin.formats.libsvm_model import DENSITY_MARKS
from widemargin.kernels.kernel import NAMES
from widemargin.machines.model import Model
from widemargin.tables.preprocessing import NumberColumn, Preprocessing


def _require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} can't be right")


def _is_array(value: Any, shape: tuple[int, ...], dtype: type = np.float64) -> object:
    return (
        type(value) is np.ndarray
        and (value.shape, value.dtype) == (shape, dtype)
        and np.isfinite(value).all()
    )


def _are_numbers(*values: Any) -> bool:
    return all(isinstance(value, int | float | np.floating) and math.isfinite(value) for value in values)


def _are_texts(values: Any) -> bool:
    return isinstance(values, tuple) and all(isinstance(value, str) for value in values)


def check_estimator(estimator: Any, model: Model) -> None:
    """`estimator` has its parameters and stored attributes, and is about to be given `model`."""
    kernel, count, width = model.kernel, len(model.support), estimator.n_features_in_
    _require(kernel.name in NAMES and _are_numbers(kernel.gamma, kernel.coef0, model.allowance), "kernel")
    _require(type(kernel.degree) is int and 0 <= kernel.degree < 2**31 and kernel.gamma >= 0, "kernel")
    _require(isinstance(width, int | np.integer) and 0 < width < 2**31, "number of features")
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        _require(names.shape == (width,) and _are_texts(tuple(names)), "feature names")
    _require(_is_array(model.support, (count,), np.int64) and (model.support >= 0).all(), "support")
    if kernel.name == "precomputed":
        _require(model.vectors is None and (model.support < width).all(), "support")
    elif sparse.issparse(model.vectors):
        _require(model.vectors.shape == (count, width), "support vectors")
        _require(_is_array(model.vectors.data, (model.vectors.nnz,)), "support vectors")
    else:
        _require(_is_array(model.vectors, (count, width)), "support vectors")

    classes = len(estimator.classes_) if is_classifier(estimator) else 0
    lines = machines = classes if classes > 2 else 1
    if model.class_sizes is not None:
        sizes, lines, machines = model.class_sizes, classes - 1, classes * (classes - 1) // 2
        _require(classes > 2 and _is_array(sizes, (classes,), np.int64), "class sizes")
        _require(sizes.min() >= 0 and sum(sizes.tolist()) == count, "class sizes")
    _require(_is_array(model.coefficients, (lines, count)), "coefficients")
    _require(_is_array(model.biases, (machines,)), "biases")
    if is_classifier(estimator):
        _require(
            estimator.classes_.ndim == 1 and len(set(estimator.classes_.tolist())) == classes > 1, "classes"
        )
        _require(
            estimator.n_support_.shape == (classes,) and estimator.n_support_.sum() == count, "class sizes"
        )
        shape = (machines if len(estimator.probA_) else 0,)
        _require(_is_array(estimator.probA_, shape) and _is_array(estimator.probB_, shape), "sigmoids")
    elif is_outlier_detector(estimator):
        _require(_is_array(estimator.offset_, (1,)), "offset")

    for name, size in ("laplace_scale", 1), ("density_marks", DENSITY_MARKS):
        _require((values := getattr(model, name, None)) is None or _is_array(values, (size,)), name)
    if (order := getattr(model, "tie_order", None)) is not None:
        is_order = _is_array(order, (classes,), np.int64) and sorted(order) == list(range(classes))
        _require(model.class_sizes is not None and is_order, "order of classes")


def check_preprocessing(preprocessing: Preprocessing, estimator: Any) -> None:
    columns, target = preprocessing.columns, preprocessing.target
    names = tuple(column.name for column in columns)
    _require(all(map(_are_texts, (names, preprocessing.file_columns, preprocessing.holes))), "names")
    for column in columns:
        if isinstance(column, NumberColumn):
            _require(_are_numbers(column.centre, column.scale) and column.scale > 0, "scaling")
            _require(isinstance(column.fill, int | float) and not math.isinf(column.fill), "filling")
        else:
            _require(_are_texts(column.levels) and not preprocessing.indexed, "categories")
    _require(len(preprocessing.feature_names) == estimator.n_features_in_, "number of features")
    if preprocessing.indexed:
        indices = list(map(int, names))
        _require(
            indices == sorted(set(indices)) and 0 <= indices[0] <= indices[-1] < 2**31, "feature indices"
        )
    if target is not None:
        classes = len(estimator.classes_) if is_classifier(estimator) else 0
        _require(_are_texts(target.labels) and len(target.labels) == classes, "labels")
        _require(isinstance(target.name, str) and _are_numbers(target.centre, target.scale), "target")
