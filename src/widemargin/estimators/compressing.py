"""`compress`: the same kind of model on far fewer vectors."""

import copy
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from widemargin.estimators import inputs
from widemargin.estimators.base import KernelMachine
from widemargin.estimators.linear import LinearMachine
from widemargin.estimators.wrappers import unwrapped
from widemargin.model.compression.reducing import error_bound, reduced
from widemargin.model.model import Model


def compress(model: Any, X: Any, n_vectors: int | None = None, max_error: float | None = None) -> Any:
    """Return a copy of a fitted model that has fewer vectors, and so predicts faster.

    Parameters
    ----------
    model : fitted estimator
        One of widemargin's kernel machines; a pipeline or a search around one; or a model from
        `widemargin train`.
    X : array-like or sparse matrix of shape (n_samples, n_features), or None
        Rows like those that it will see, such as the training rows. None stands for the support vectors.
    n_vectors : int, optional
        How many vectors to keep.
    max_error : float, optional
        Keep about the fewest with which no machine's score on X changes by more than this.

    Returns
    -------
    A model of the same class. Its machine has no `certificate_`, but the dictionary `compression_`:
    `n_vectors` and `n_vectors_before`; `max_error` and `rms_error`, of the machines' scores on X; and
    `bound`. At any x, no score changes by more than `bound` × √k(x, x), where an RBF kernel has k(x, x) = 1.

    Examples
    --------
    >>> from widemargin import SVR
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> small = compress(SVR(epsilon=0).fit(X, np.sin(X[:, 0])), X, n_vectors=8)
    >>> len(small.support_vectors_), small.compression_["max_error"] < 0.01
    (8, True)
    """
    _check_limits(n_vectors, max_error)
    result = copy.deepcopy(model)
    machine, X, _ = unwrapped(result, X)
    if not isinstance(machine, KernelMachine):
        raise TypeError(f"compress needs one of widemargin's kernel machines, not {type(machine)}.")
    if isinstance(machine, LinearMachine):
        raise TypeError(f"A {type(machine).__name__} keeps no vectors, so there is nothing to compress.")
    whole, n_jobs = machine._fitted_model(), machine.n_jobs
    if whole.kernel.is_supplied:
        raise ValueError(f"compress needs a built-in kernel, but this model's is {whole.kernel.name}.")
    X = whole.vectors if X is None else inputs.features(machine, X, reset=False)
    most = len(whole.support) if n_vectors is None else int(n_vectors)
    smaller = reduced(whole, X, most, max_error, is_classifier(machine), n_jobs)
    errors = smaller.scores(X, n_jobs) - whole.scores(X, n_jobs) if X.shape[0] else np.zeros(1)
    compression = {
        "n_vectors": len(smaller.support),
        "n_vectors_before": len(whole.support),
        "max_error": float(np.abs(errors).max()),
        "rms_error": float(np.sqrt(np.mean(errors**2))),
        "bound": error_bound(whole, smaller, n_jobs),
    }
    _install(machine, smaller, compression)
    if hasattr(machine, "best_estimator_"):
        _install(machine.best_estimator_, smaller, compression)
    return result


def _check_limits(n_vectors: Any, max_error: Any) -> None:
    if n_vectors is None and max_error is None:
        raise ValueError("Give n_vectors or max_error.")
    if n_vectors is not None and not (isinstance(n_vectors, Integral) and int(n_vectors) >= 1):
        raise ValueError(f"n_vectors must be a whole number, at least 1. Got {n_vectors!r}.")
    if max_error is not None and not (isinstance(max_error, Real) and float(max_error) >= 0):
        raise ValueError(f"max_error must be a number, at least 0. Got {max_error!r}.")


def _install(machine: Any, smaller: Model, compression: dict[str, Any]) -> None:
    # The vectors are grouped by class, and each new one keeps the class of the row that it started as.
    before = machine._model.support
    groups = np.arange(len(machine.n_support_)).repeat(machine.n_support_)
    kept = groups[np.isin(before, smaller.support)]
    machine.n_support_ = np.bincount(kept, minlength=len(machine.n_support_)).astype(np.int32)
    machine._expose(smaller, None)
    machine.compression_ = compression
