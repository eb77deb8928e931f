"""LinearSVC, LinearSVR and l1_min_c."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from widemargin.dual.problem import Floats
from widemargin.estimators import inputs
from widemargin.estimators.base import KernelMachine, as_users_sparse
from widemargin.estimators.classifiers import Classifier
from widemargin.estimators.lazy import lazy_on_dask
from widemargin.estimators.parameters import POSITIVE, RULES, Rule, check_value, one_of
from widemargin.estimators.regressors import Regressor
from widemargin.formulations.formulation import Formulation
from widemargin.formulations.liblinear import LinearSvc, LinearSvr
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.kernels.layout import is_dense, to_dense
from widemargin.kernels.pieces import pieces, rows_in_float64
from widemargin.model.certificate import Certificate
from widemargin.model.model import Model
from widemargin.solvers.plan import STEPS_PER_ITERATION
from widemargin.solvers.settings import UNLIMITED, Settings
from widemargin.solvers.solution import method_names
from widemargin.training.job import Fit

_FEWEST_ROWS = 64  # in a piece, so that each pass over w is shared


class LinearMachine(KernelMachine):
    """A machine that keeps only w. As in scikit-learn, users may change `coef_` and `intercept_`."""

    kernel, cache_size, shrinking = "linear", 200, True

    def _settings(self) -> Settings:
        settings = super()._settings()
        return replace(settings, max_steps=min(settings.max_steps * STEPS_PER_ITERATION, UNLIMITED))

    def _formulation(self) -> Formulation:
        """`dual` chooses nothing, but what scikit-learn refuses is refused, to keep programs portable."""
        penalty, has_one_method = getattr(self, "penalty", "l2"), not self.loss.startswith("squared")
        dual = (penalty == "l2") if isinstance(self.dual, str) else self.dual
        is_refused = (has_one_method or dual) if penalty == "l1" else (has_one_method and not dual)
        if is_refused and getattr(self, "multi_class", "ovr") == "ovr":
            raise ValueError(
                f"Unsupported set of arguments: penalty={penalty!r}, loss={self.loss!r}, dual={self.dual!r}. "
                "The L1 penalty needs loss='squared_hinge', and dual='auto' suits every problem."
            )
        return super()._formulation()

    def _adopt(self, fit: Fit, rows: UniqueRows) -> None:
        self.n_iter_ = math.ceil(fit.steps.max() / STEPS_PER_ITERATION)
        self.solvers_ = method_names(fit.methods)
        self._expose(fit.model, fit.certificate)

    def _expose(self, model: Model, certificate: Certificate | None) -> None:
        self._model = model
        if certificate is not None:
            self.certificate_ = certificate

    @property
    def coef_(self) -> Any:
        """w, with a row for each machine of a classifier."""
        w = self._fitted_model().w
        return as_users_sparse(w) if sparse.issparse(w) else w if hasattr(self, "classes_") else w[0]

    @coef_.setter
    def coef_(self, w: Any) -> None:
        w = inputs.canonical(w) if sparse.issparse(w) else np.atleast_2d(np.asarray(w, np.float64))
        self._model = Model.of_weights(w, self._model.biases if "_model" in vars(self) else np.zeros(len(w)))
        self.n_features_in_ = w.shape[1]

    @property
    def intercept_(self) -> Any:
        """The biases, or 0.0 if none were fitted."""
        biases = self._fitted_model().biases
        return biases if self.fit_intercept or biases.any() else 0.0

    @intercept_.setter
    def intercept_(self, biases: Any) -> None:
        w = self._fitted_model().w
        self._model = Model.of_weights(w, np.zeros(w.shape[0]) + biases)

    def _scores(self, X: Any) -> Floats:
        return self._by_pieces(X, lambda scores: scores)

    def _by_pieces(self, X: Any, finish: Callable[[Floats], Any]) -> Any:
        """Join what `finish` makes of some rows' scores at a time. `Model.scores` would keep a copy of w."""
        model, X = self._fitted_model(), self._new_rows(X)
        columns = np.ascontiguousarray(model.w.T) if is_dense(model.w) and not is_dense(X) else model.w.T
        parts = [
            finish(to_dense(rows_in_float64(X, piece) @ columns) + model.biases)
            for piece in _pieces(X, len(model.biases))
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _pieces(X: Any, machines: int) -> list[slice]:
    """Of the rows, so that their scores, and any dense rows in float64, take some megabytes."""
    return pieces(X.shape[0], machines + X.shape[1] * is_dense(X), 1 << 20, _FEWEST_ROWS)


class LinearSVC(LinearMachine, Classifier):
    """Linear classification with scikit-learn's objective, in which the bias is penalised too.

    It takes scikit-learn's parameters and gives its attributes. docs/linear.md lists them all.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        ½‖w‖², or ‖w‖₁, which sets weights to 0.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    C : float, default=1.0
        The cost of a unit of loss.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        A machine for each class against the rest, or one joint problem, which ignores `penalty` and `loss`.
    tol : float, default=1e-4
        The duality gap that counts as optimal, as a share of the objective.

    Attributes
    ----------
    classes_ : ndarray of shape (k,)
    coef_ : ndarray of shape (1, n_features) for two classes, and otherwise (k, n_features)
    intercept_ : ndarray of shape (1,) or (k,)
    certificate_ : Certificate

    Examples
    --------
    >>> model = LinearSVC(penalty="l1").fit([[-1, 0.1], [1, 0.2]], ["a", "b"])
    >>> model.coef_.round(9), model.certificate_.status
    (array([[0.75, 0.  ]]), 'optimal')
    """

    _formulation_type = LinearSvc
    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "C": POSITIVE,
        "loss": one_of("squared_hinge", "hinge"),
        "multi_class": one_of("ovr", "crammer_singer"),
    }
    probability, decision_function_shape = False, "ovr"

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._remember(locals())

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Scores, of shape (n_samples, k), or (n_samples,) for two classes: positive means `classes_[1]`."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """Each row's label."""

        def winners(scores: Floats) -> Any:
            return (scores[:, 0] > 0) * 1 if scores.shape[1] == 1 else scores.argmax(axis=1)

        numbers = self._by_pieces(X, winners)
        return self.classes_[numbers]

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which pays if most weights are 0."""
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        self.coef_ = to_dense(self.coef_)
        return self


class LinearSVR(LinearMachine, Regressor):
    """Linear regression with scikit-learn's objective, in which the bias is penalised too.

    Parameters
    ----------
    epsilon : float, default=0.0
        The tube's half-width, in the units of the targets.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"

    The others are those of `LinearSVC`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    certificate_ : Certificate

    Examples
    --------
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(6)
    array([2.])
    """

    _formulation_type = LinearSvr
    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "C": POSITIVE,
        "loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._remember(locals())


def l1_min_c(
    X: Any, y: Any, *, loss: str = "squared_hinge", fit_intercept: bool = True, intercept_scaling: float = 1.0
) -> float:
    """The largest C at which an L1 penalty leaves every weight at 0.

    `loss` is "squared_hinge" for `LinearSVC`, or "log" for scikit-learn's `LogisticRegression`.

    Examples
    --------
    >>> l1_min_c([[-1], [1]], [0, 1])
    0.25
    """
    check_value("l1_min_c", "loss", loss, one_of("squared_hinge", "log"))
    check_value("l1_min_c", "fit_intercept", fit_intercept, RULES["fit_intercept"])
    check_value("l1_min_c", "intercept_scaling", intercept_scaling, RULES["intercept_scaling"])
    X = inputs.numbers(BaseEstimator(), X, reset=True)
    classes, numbers = inputs.class_numbers(LinearSVC(), y, X.shape[0], None)
    labels = np.where(numbers[:, None] == np.arange(len(classes)), 1.0, -1.0)
    # At w = 0 the loss's gradient is a multiple of Xᵀy, and the penalty holds w there while that is under 1.
    sums = sum(rows_in_float64(X, piece).T @ labels[piece] for piece in _pieces(X, 0))
    steepest = max(np.abs(sums).max(), fit_intercept * intercept_scaling * np.abs(labels.sum(0)).max())
    if steepest == 0:
        raise ValueError(
            "l1_min_c is ill-posed: on this data an L1 penalty leaves every weight at 0 for any C."
        )
    return float((0.5 if loss == "squared_hinge" else 2.0) / steepest)
