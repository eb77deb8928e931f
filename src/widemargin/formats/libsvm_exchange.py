"""Estimators to and from LIBSVM's model files."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import widemargin
from widemargin.dual.problem import Floats, Indices
from widemargin.estimators.linear import LinearMachine
from widemargin.formats.fitted import sigmoids_of, unpack
from widemargin.formats.libsvm_conversion import (
    as_expansion,
    as_matrix,
    from_libsvm,
    reordered,
    serial_rows,
    to_libsvm,
)
from widemargin.formats.libsvm_model import LARGEST_INTEGER, read_model, write_model
from widemargin.preprocessing.columns import NumberColumn, Preprocessing, TextColumn
from widemargin.runtime.atomic import PathLike

_ESTIMATORS = {
    "c_svc": "SVC",
    "nu_svc": "NuSVC",
    "one_class": "OneClassSVM",
    "epsilon_svr": "SVR",
    "nu_svr": "NuSVR",
}
_SMALL = 1 << 20  # cells of support vectors that are dense however many are 0


def save_libsvm(model: Any, path: PathLike) -> None:
    """Write a model that `svm-predict` reads. Column j of X is feature j + 1.

    What the format can't hold, such as text labels or scaling, raises a `ValueError` that says so.
    """
    estimator, preprocessing = unpack(model, "LIBSVM's format")
    if isinstance(estimator, LinearMachine):
        raise _refusal(f"a {type(estimator).__name__}, which keeps no support vectors")
    fitted, sizes = as_expansion(
        estimator._model, getattr(estimator, "n_support_", None) if hasattr(estimator, "classes_") else None
    )
    if fitted.kernel.name == "laplacian":
        raise _refusal("the Laplacian kernel")
    if fitted.kernel.name == "precomputed":
        vectors = serial_rows(fitted.support + 1)
    else:
        vectors = _indexed(fitted.vectors, _feature_indices(preprocessing, estimator.n_features_in_))
    labels = _labels(estimator) if hasattr(estimator, "classes_") else None
    kind = getattr(estimator, "_plain", estimator)._formulation_type.name
    result = to_libsvm(kind, fitted, vectors, labels, sizes, sigmoids_of(estimator))

    order = (
        np.array([1, 0]) if labels is not None and len(labels) == 2 else getattr(fitted, "tie_order", None)
    )
    if order is not None:  # with two classes, so that LIBSVM's scores have our sign
        result = reordered(result, order)
    if labels is None:
        scale, marks = (getattr(fitted, name, None) for name in ("laplace_scale", "density_marks"))
        result = replace(result, prob_a=scale, density_marks=marks)
        if target := preprocessing and preprocessing.target:
            coefficients, rho = result.coefficients * target.scale, -target.in_own_units(-result.rho)
            result = replace(result, coefficients=coefficients, rho=rho)
    write_model(result, path)


def _refusal(what: str, remedy: str = "") -> ValueError:
    return ValueError(f"LIBSVM's format can't hold {what}. {remedy}ONNX can hold this model.")


def _labels(estimator: Any) -> Floats:
    classes = estimator.classes_
    if len(classes) > 2 and estimator._model.class_sizes is None:
        raise _refusal("one machine for each class (multi_class='ovr'), only one for each pair")
    if len(classes) > 2 and estimator.break_ties:
        raise _refusal("break_ties=True: it gives tied votes to the first class")
    for label in classes.tolist():
        if not isinstance(label, int | float) or abs(label) > LARGEST_INTEGER or classes.dtype.kind in "Mm":
            raise _refusal(
                f"the label {label!r}: its labels are 32-bit integers", "Number the classes first. "
            )
    return classes.astype(np.float64)


def _feature_indices(preprocessing: Preprocessing | None, width: int) -> Indices | range:
    if preprocessing is None:
        return range(1, width + 1)
    for column in preprocessing.columns:
        if isinstance(column, TextColumn):
            raise ValueError(f"LIBSVM's format can't hold the words of {column.name!r}.")
        if not isinstance(column, NumberColumn):
            raise _refusal(f"the encoding of the categories in {column.name!r}")
        if column.marks_holes:
            raise _refusal(f"the filling of the missing values in {column.name!r}")
    for column in preprocessing.columns:
        if isinstance(column, NumberColumn) and (column.centre, column.scale) != (0, 1):
            raise _refusal(f"the scaling of column {column.name!r}", "Train with --no-scale. ")
    if preprocessing.indexed:
        return np.array([int(column.name) for column in preprocessing.columns])
    return range(1, width + 1)


def _indexed(vectors: Any, features: Indices | range) -> csr_array:
    """The first vector spells out the last feature even if it is 0, so that the file tells the width."""
    rows = csr_array(vectors)
    values, ends = rows.data, rows.indptr
    indices = rows.indices + features.start if isinstance(features, range) else features[rows.indices]
    if rows.shape[0] and features[-1] not in indices:
        values, indices = np.insert(values, ends[1], 0.0), np.insert(indices, ends[1], features[-1])
        ends = np.append(0, ends[1:] + 1)
    return csr_array((values, indices, ends), shape=(rows.shape[0], features[-1] + 1))


def load_libsvm(path: PathLike, n_features: int | None = None, zero_based: bool = False) -> Any:
    """Read a model that `svm-train` wrote, as an estimator that predicts what `svm-predict` does.

    Parameters
    ----------
    n_features : int, optional
        The columns of the X to come, which the file doesn't record. By default as many as its vectors need.
    zero_based : bool
        Whether column 0 of X is feature 0 rather than feature 1.
    """
    source, order = read_model(path), None
    if source.labels is not None:
        if len(source.labels) < 2:
            raise ValueError(f"{path} has a single class, {source.labels[0]:.0f}, and so no machine to load.")
        order = np.argsort(source.labels)
        source = reordered(source, order)
    rows, first, is_precomputed = source.vectors, int(not zero_based), source.kernel_type == "precomputed"
    if first and not is_precomputed and (rows.indices == 0).any():
        raise ValueError(f"{path} has a feature with the index 0. Pass zero_based=True.")
    needed = max(1, int(rows.data.max(initial=0)) if is_precomputed else rows.shape[1] - first)
    width = needed if n_features is None else int(n_features)
    if width < needed:
        raise ValueError(f"n_features is {width}, but the model in {path} uses {needed} features.")
    vectors = None
    if not is_precomputed:
        rows = csr_array((rows.data, rows.indices - first, rows.indptr), shape=(rows.shape[0], width))
        vectors = rows.toarray() if rows.shape[0] * width <= _SMALL else as_matrix(rows)
    model, sigmoids = from_libsvm(source, vectors)
    if order is not None and len(order) > 2:
        model = replace(model, tie_order=np.argsort(order))

    settings = {name: getattr(model.kernel, name) for name in source.kernel_parameters}
    estimator = getattr(widemargin, _ESTIMATORS[source.svm_type])(kernel=model.kernel.name, **settings)
    estimator._expose(model, None)
    estimator.n_features_in_ = width
    sizes = source.vectors_per_class
    estimator.n_support_ = np.array([len(model.support)] if sizes is None else sizes, np.int32)
    if source.labels is not None:
        estimator.classes_, estimator.probability = source.labels.astype(np.int64), sigmoids is not None
        estimator._set_sigmoids(sigmoids)
    elif source.svm_type == "one_class":
        estimator.offset_, estimator.rho_ = -model.biases, -float(model.biases[0])
    return estimator
