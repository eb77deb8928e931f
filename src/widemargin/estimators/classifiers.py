"""SVC and NuSVC."""

from collections.abc import Callable
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from widemargin.dual.problem import Floats
from widemargin.estimators import inputs
from widemargin.estimators.base import KernelMachine
from widemargin.estimators.lazy import computed, lazy_on_dask
from widemargin.formulations.c_svc import CSvc
from widemargin.formulations.nu_svc import NuSvc
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.model.sigmoids import Sigmoids
from widemargin.training.job import Fit


def _require_probability(estimator: "Classifier") -> bool:
    if not estimator._gives_probabilities():
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class Classifier(ClassifierMixin, KernelMachine):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n_samples, n_features) and labels of shape (n_samples,).

        A precomputed X has shape (n_samples, n_samples). A sample weight means repetition.
        """
        self._fit(X, y, sample_weight)
        return self

    def _targets(self, y: Any, count: int, weights: Floats | None) -> tuple[Any, Floats | None]:
        if self.multi_class == "ovr" and self.decision_function_shape == "ovo":
            raise ValueError(
                "multi_class='ovr' has no machines for pairs, so decision_function_shape can't be 'ovo'."
            )
        self.classes_, numbers = inputs.class_numbers(self, y, count, weights)
        self.class_weight_ = inputs.class_weights(
            self.class_weight, self.classes_, np.bincount(numbers, weights), y
        )
        return numbers, None if self.class_weight is None else self.class_weight_

    def _calibration_seed(self) -> int | None:
        if not self._gives_probabilities():
            return None
        seed = self.random_state
        return int(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed or 0)

    def _gives_probabilities(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    def _sigmoids(self) -> Sigmoids | None:
        if not len(getattr(self, "probA_", ())):
            return None
        return Sigmoids(self.probA_, self._shift_sign * self.probB_)

    def _set_sigmoids(self, sigmoids: Sigmoids | None) -> None:
        if sigmoids is None:
            self.probA_ = self.probB_ = np.empty(0)
        else:
            slopes, shifts = sigmoids
            self.probA_, self.probB_ = slopes, self._shift_sign * shifts

    @property
    def _shift_sign(self) -> int:
        """With two classes, scikit-learn's `probB_` belongs to LIBSVM's score, which has the other sign."""
        return -1 if len(self.classes_) == 2 else 1

    def _adopt(self, fit: Fit, rows: UniqueRows) -> None:
        super()._adopt(fit, rows)
        self._set_sigmoids(fit.sigmoids)
        self.n_iter_ = np.minimum(fit.steps, 2**31 - 1).astype(np.int32)
        classes = rows.targets[rows.owners[fit.model.support]]
        self.n_support_ = np.bincount(classes, minlength=len(self.classes_)).astype(np.int32)

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Scores, of shape (n_samples,) for two classes, where positive means `classes_[1]`.

        With k classes the shape is (n_samples, k), or (n_samples, k(k − 1)/2) if `decision_function_shape`
        is "ovo", where positive means the pair's earlier class.
        """
        model, X = self._fitted_model(), self._new_rows(X)
        if len(self.classes_) == 2:
            return model.scores(X, self.n_jobs)[:, 0]
        return (model.scores if self.decision_function_shape == "ovo" else model.class_scores)(X, self.n_jobs)

    @lazy_on_dask
    def predict(self, X: Any) -> Any:
        """Each row's label."""
        model = self._fitted_model()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self.classes_[model.classify(self._new_rows(X), self.n_jobs, self.break_ties)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label is predicted."""
        from sklearn.metrics import accuracy_score  # slow to import

        y, predicted, sample_weight = map(computed, (y, self.predict(X), sample_weight))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    @available_if(_require_probability)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, as samples × classes. `predict` goes by the scores, and may differ."""
        model, sigmoids = self._fitted_model(), self._sigmoids()
        if sigmoids is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return model.probabilities(self._new_rows(X), sigmoids, self.n_jobs)

    @available_if(_require_probability)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of `predict_proba`."""
        return np.log(self.predict_proba(X))


class SVC(Classifier):
    """Support vector classification with a soft margin, or a hard one at `C=float("inf")`.

    It takes scikit-learn's parameters and gives its attributes. docs/api.md lists them all. With k classes
    there are n_machines = k(k − 1)/2 machines, or k if `multi_class="ovr"`; two classes need one.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of slack. Infinity allows none, and may raise `NotSeparableError`.
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or callable, default="rbf"
    gamma : "scale", "auto" or float, default="scale"
        The kernel's coefficient. An RBF kernel may be given by its width `sigma` instead.
    class_weight : dict, "balanced" or None, default=None
        A factor on each class's cost.
    probability : bool, default=False
        Whether to fit the sigmoids that `predict_proba` needs.
    tol : float, default=1e-3
        The KKT violation that counts as optimal. Up to 700 distinct rows are solved exactly, whatever it is.

    Attributes
    ----------
    classes_, n_support_ : ndarray of shape (k,)
        The labels in order, and how many support vectors each has.
    support_ : ndarray of shape (n_vectors,)
        The support vectors' rows in X, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
    dual_coef_ : ndarray or sparse matrix of shape (k − 1, n_vectors), or (k, n_vectors) if "ovr"
    intercept_ : ndarray of shape (n_machines,)
    coef_ : ndarray or sparse matrix of shape (n_machines, n_features), for the linear kernel
    certificate_ : Certificate
        The status, both objectives and the KKT violation.

    Examples
    --------
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[0], [1], [3], [4]], ["a", "a", "b", "b"])
    >>> model.support_, model.certificate_.status
    (array([1, 2], dtype=int32), 'optimal')
    """

    _formulation_type = CSvc

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multi_class: str = "ovo",
        reduction: str = "sum",
        sigma: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        device: str = "cpu",
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._remember(locals())


class NuSVC(Classifier):
    """Classification with `nu` in the place of `C`. In everything else it is like `SVC`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the rows falls short of the margin, and at least this share are support vectors.
        It can't exceed twice the smaller class's share of any pair.

    Attributes
    ----------
    rho_ : float, or ndarray of shape (n_machines,) for more than two classes
        The margin found. The machine is `SVC(C=1 / rho_)`.

    Examples
    --------
    >>> round(NuSVC(kernel="linear", nu=0.25).fit([[0], [1], [3], [4]], [0, 0, 1, 1]).rho_, 9)
    1.0
    """

    _formulation_type = NuSvc

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multi_class: str = "ovo",
        sigma: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        device: str = "cpu",
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._remember(locals())

    def _adopt(self, fit: Fit, rows: UniqueRows) -> None:
        super()._adopt(fit, rows)
        self.rho_ = float(fit.parameters[0]) if len(fit.parameters) == 1 else fit.parameters.copy()
