"""`audit`: read a fitted estimator through its public attributes alone, and judge it against the data."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from widemargin.dual.problem import Floats, Indices
from widemargin.estimators import inputs
from widemargin.estimators.wrappers import unwrapped
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.layout import row_count, to_dense
from widemargin.kernels.summaries import variance
from widemargin.model.audit.conditions import Kind, Machine, examine
from widemargin.model.audit.evidence import gather_evidence
from widemargin.model.audit.report import Audit
from widemargin.model.model import Model


def audit(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Audit:
    """Recompute a model's objectives, KKT conditions and margins from its training data, in float64.

    Parameters
    ----------
    model : fitted estimator
        A support vector machine, widemargin's or scikit-learn's; a search, a pipeline or a
        `TransformedTargetRegressor` around one; or a model from `widemargin train`.
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), not needed for a one-class machine
    sample_weight : array-like of shape (n_samples,), optional
        All three as they were given to `fit`.

    Examples
    --------
    >>> from widemargin import SVC
    >>> X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
    >>> audit(SVC(kernel="linear").fit(X, y), X, y).role.tolist()
    ['outside_margin', 'on_margin', 'on_margin', 'outside_margin']
    """
    model, features, y = unwrapped(model, X, y, is_training=True)
    is_transformed, X = features is not X, features
    model = getattr(model, "best_estimator_", model)
    check_is_fitted(model)
    if hasattr(model, "compression_"):
        raise ValueError(
            "A compressed model solves no training problem. Audit the one that it was made from."
        )
    if hasattr(model, "intercept_scaling") and hasattr(model, "loss"):
        return _audit_linear(model, X, y, sample_weight)
    if not hasattr(model, "support_"):
        raise TypeError(f"audit needs a support vector machine, and {type(model).__name__} has no support_.")
    machine = _machine(model)
    X = inputs.items(model, X, False) if callable(model.kernel) else inputs.features(model, X, False)
    count = row_count(X)
    if count != model.shape_fit_[0]:
        raise ValueError(f"audit needs the {model.shape_fit_[0]} training rows, but X has {count}.")
    given = inputs.sample_weights(sample_weight, count)
    weights = np.ones(count) if given is None else given

    targets: Any
    factors = weights
    if machine.is_classifier:
        targets = _class_numbers(model, inputs.column(model, y, count), weights)
        factors = weights * model.class_weight_[targets]
    else:
        targets = (
            np.zeros(count) if machine.kind == "one_class" else inputs.regression_targets(model, y, count)
        )
    cost = machine.C / weights.sum() if machine.reduction == "mean" else machine.C
    bounds = np.where(factors > 0, cost, 0.0) * factors

    found = getattr(model, "epsilon_" if machine.kind == "nu_svr" else "rho_", None)
    founds = [None] * len(model.intercept_) if found is None else np.ravel(found).tolist()
    data = X, targets, weights, bounds
    evidence = gather_evidence(
        machine, _model(model, machine, X, is_transformed), *data, getattr(model, "n_jobs", None)
    )
    return Audit.of_parts([examine(machine, *pair) for pair in zip(evidence, founds, strict=True)], count)


def _audit_linear(model: Any, X: Any, y: Any, sample_weight: Any) -> Audit:
    from widemargin.estimators.auditing_weights import audit_weights  # which loads the solvers

    X = inputs.features(model, X, False)
    count = X.shape[0]
    given = inputs.sample_weights(sample_weight, count)
    weights = np.ones(count) if given is None else given
    if hasattr(model, "classes_"):
        return audit_weights(
            model, X, y, _class_numbers(model, inputs.column(model, y, count), weights), weights
        )
    return audit_weights(model, X, y, inputs.regression_targets(model, y, count), weights)


def _dense(matrix: Any) -> Floats:
    return np.asarray(to_dense(matrix), np.float64)


def _machine(model: Any) -> Machine:
    settings = model.get_params(deep=False)
    kind: Kind
    if hasattr(model, "classes_"):
        kind = "nu_svc" if "nu" in settings else "c_svc"
    else:
        kind = "epsilon_svr" if "nu" not in settings else "nu_svr" if "C" in settings else "one_class"
    return Machine(kind, **{name: settings[name] for name in Machine._fields if name in settings})


def _class_numbers(model: Any, labels: Any, weights: Floats) -> Indices:
    numbers = {label: number for number, label in enumerate(model.classes_.tolist())}
    names, places = np.unique(labels, return_inverse=True)
    targets = np.array([numbers.get(name, -1) for name in names.tolist()])[places]
    unknown = labels[(targets < 0) & (weights > 0)]
    if len(unknown):
        raise ValueError(f"y holds the label {unknown[0]}, which the model wasn't fitted on.")
    if len(np.unique(targets[weights > 0])) < len(numbers):
        raise ValueError("y lacks some of the classes that the model was fitted on.")
    return targets


def _kernel(model: Any, X: Any) -> Kernel:
    if callable(model.kernel):
        return Kernel("callable", function=model.kernel)
    if model.kernel in ("linear", "precomputed"):
        return Kernel(model.kernel)
    gamma = getattr(model, "gamma_", model.gamma)
    if isinstance(gamma, str):  # scikit-learn keeps the number to itself, and takes no account of weights
        count, width = X.shape
        spread = variance(X, np.arange(count), np.ones(count)) if gamma == "scale" else 1.0
        gamma = 1 / (width * spread) if spread else 1.0
    return Kernel(model.kernel, float(gamma), int(model.degree), float(model.coef0))


def _model(model: Any, machine: Machine, X: Any, is_transformed: bool) -> Model:
    kernel, support, vectors = _kernel(model, X), np.asarray(model.support_, np.int64), None
    if not kernel.is_supplied:
        vectors, stated = X[support], model.support_vectors_
        if sparse.issparse(vectors) or sparse.issparse(stated):
            found, stated = sparse.csr_array(vectors), sparse.csr_array(stated)
        else:
            found = vectors
        # A transformer's `fit_transform` and `transform` may round differently, in float32 too.
        allowed = 1e-5 * abs(stated).max() if is_transformed and len(support) else 0
        if len(support) and abs(found - stated).max() > allowed:
            raise ValueError(
                "The model's support_vectors_ are not the rows support_ of X. "
                "audit needs the training rows, in the order in which they were given to fit."
            )
    in_pairs = machine.is_classifier and len(model.classes_) > 2 and machine.multi_class == "ovo"
    class_sizes = np.asarray(model.n_support_, np.int64) if in_pairs else None
    w = (
        None
        if kernel.name != "linear"
        else sparse.csr_array(model.coef_)
        if sparse.issparse(X)
        else _dense(model.coef_)
    )
    return Model(
        kernel, support, vectors, _dense(model.dual_coef_), _dense(model.intercept_), class_sizes, w=w
    )
