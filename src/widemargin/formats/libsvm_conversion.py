"""Between LIBSVM's layout of a model and ours. They differ in signs, and in who wins at a score of exactly 0.

LIBSVM asks whether a sum is above rho. To ask whether it is at least rho, move rho down by one float.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from widemargin.dual.problem import Floats, Indices
from widemargin.formats.libsvm_model import KERNEL_TYPES, LibsvmModel
from widemargin.formulations.classifier import class_pairs, pair_numbers
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import to_dense
from widemargin.model.imported import ImportedModel
from widemargin.model.model import Model
from widemargin.model.sigmoids import Sigmoids

_DENSE_SHARE = 0.35


def as_matrix(rows: csr_array) -> Any:
    """Rows as the machines take them: dense if that is about as small, and otherwise with no stored zeros."""
    if rows.nnz >= _DENSE_SHARE * rows.shape[0] * rows.shape[1]:
        return rows.toarray()
    rows = rows.copy()
    rows.eliminate_zeros()
    return rows


def serial_rows(numbers: Any) -> csr_array:
    """The vectors of a precomputed kernel, each of which is `0:serial_number`."""
    count = len(numbers)
    return csr_array((numbers * 1.0, np.zeros(count, np.int32), np.arange(count + 1)), shape=(count, 1))


def as_expansion(model: Model, class_sizes: Any) -> tuple[Model, Any]:
    """A model that scores alike by Σ coefficient · k(vector, row), which is all that LIBSVM can do.

    Where that sum would lose a linear model's w in rounding, each w itself becomes a support vector.
    """
    if model.w is None or not len(model.support) or (len(model.biases) > 1 and model.class_sizes is None):
        return model, class_sizes
    lengths = np.ravel(to_dense(abs(model.vectors).max(axis=1)))
    sizes = abs(model.weights.as_matrix(len(lengths))) @ lengths
    if 2.0**-53 * sizes.max() * lengths.max() < 1e-6:
        return model, class_sizes
    count, classes = len(model.biases), 2 if class_sizes is None else len(class_sizes)
    first, second = class_pairs(classes).T
    coefficients = np.zeros((classes - 1, count))
    coefficients[second - 1, np.arange(count)] = 1
    class_sizes = None if class_sizes is None else np.bincount(first, minlength=classes)
    parts = {"support": np.arange(count), "vectors": model.w, "coefficients": coefficients}
    return replace(model, **parts, class_sizes=class_sizes if classes > 2 else None), class_sizes


def to_libsvm(
    kind: str,
    model: Model,
    vectors: csr_array,
    labels: Floats | None = None,
    class_sizes: Any = None,
    sigmoids: Sigmoids | None = None,
) -> LibsvmModel:
    """`vectors` are the model's, with LIBSVM's feature indices. `labels` name its classes in order."""
    name = "polynomial" if model.kernel.name == "poly" else model.kernel.name
    parameters = {key: getattr(model.kernel, key) for key in KERNEL_TYPES[name]}
    sign = _sign(labels)
    rho = np.nextafter(-model.biases, -np.inf) if kind == "one_class" else -sign * model.biases
    slopes, shifts = (sigmoids.slopes, sign * sigmoids.shifts) if sigmoids else (None, None)
    coefficients = sign * model.coefficients.T + 0.0  # adding 0 turns −0 into 0
    return LibsvmModel(
        kind, name, parameters, vectors, coefficients, rho + 0.0, labels, class_sizes, slopes, shifts
    )


def from_libsvm(source: LibsvmModel, vectors: Any) -> tuple[ImportedModel, Sigmoids | None]:
    """The model whose classes are in the source's order, with its `vectors` as the machines take them."""
    name = "poly" if source.kernel_type == "polynomial" else source.kernel_type
    given = source.kernel_parameters
    kernel = Kernel(name, given.get("gamma", 1.0), int(given.get("degree", 3)), given.get("coef0", 0.0))
    sign, sizes = _sign(source.labels), source.vectors_per_class
    is_precomputed = name == "precomputed"
    model = ImportedModel(
        kernel,
        source.vectors.data.astype(np.int64) - 1 if is_precomputed else np.arange(len(source.coefficients)),
        None if is_precomputed else vectors,
        np.ascontiguousarray(sign * source.coefficients.T),
        -np.nextafter(source.rho, np.inf) if source.svm_type == "one_class" else -sign * source.rho,
        sizes.astype(np.int64) if sizes is not None and len(sizes) > 2 else None,
        laplace_scale=source.prob_a if source.labels is None else None,
        density_marks=source.density_marks,
    )
    if source.prob_a is None or source.prob_b is None:
        return model, None
    return model, Sigmoids(source.prob_a, sign * source.prob_b)


def _sign(labels: Floats | None) -> float:
    """With two classes our score is positive for the second, and LIBSVM's for the first."""
    return -1.0 if labels is not None and len(labels) == 2 else 1.0


def reordered(source: LibsvmModel, order: Indices) -> LibsvmModel:
    """The same classifier, with the source's class order[i] in place i."""
    assert source.labels is not None and source.vectors_per_class is not None
    count = len(order)
    places = np.argsort(order)[np.arange(count).repeat(source.vectors_per_class.astype(np.int64))]
    rows = np.argsort(places, kind="stable")
    own, columns = places[rows, None], np.arange(count - 1)
    other = columns + (columns >= own)
    old_own, old_other = order[own], order[other]
    coefficients = source.coefficients[rows[:, None], old_other - (old_other > old_own)]

    first, second = order[np.array(np.triu_indices(count, 1))]
    pairs, flips = pair_numbers(first, second, count), first > second
    return replace(
        source,
        vectors=source.vectors[rows],
        coefficients=np.where((own < other) == (old_own < old_other), coefficients, -coefficients) + 0.0,
        rho=np.where(flips, np.nextafter(-source.rho[pairs], -np.inf), source.rho[pairs]),
        labels=source.labels[order],
        vectors_per_class=source.vectors_per_class[order],
        prob_a=None if source.prob_a is None else source.prob_a[pairs],
        prob_b=None if source.prob_b is None else np.where(flips, -1, 1) * source.prob_b[pairs],
    )
