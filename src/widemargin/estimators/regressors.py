"""SVR, QuantileSVR and NuSVR."""

from collections.abc import Callable
from os import PathLike
from typing import Any, Self

from sklearn.base import RegressorMixin

from widemargin.dual.problem import Floats
from widemargin.estimators.base import KernelMachine
from widemargin.estimators.lazy import computed, lazy_on_dask
from widemargin.formulations.epsilon_svr import EpsilonSvr
from widemargin.formulations.nu_svr import NuSvr
from widemargin.formulations.quantile_svr import QuantileSvr
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.training.job import Fit


class Regressor(RegressorMixin, KernelMachine):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n_samples, n_features) and y of shape (n_samples,). Weights mean repetition."""
        self._fit(X, y, sample_weight)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """The predicted targets, of shape (n_samples,)."""
        return self._scores(X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        from sklearn.metrics import r2_score  # slow to import

        y, predicted, sample_weight = map(computed, (y, self.predict(X), sample_weight))
        return float(r2_score(y, predicted, sample_weight=sample_weight))


class SVR(Regressor):
    """Regression that ignores errors within `epsilon`. At `C=float("inf")` no larger error is allowed.

    It takes scikit-learn's parameters and gives its attributes. docs/api.md lists them all, and `SVC`
    describes those of the kernel.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of error beyond the tube. Infinity may raise `NotSeparableError`.
    epsilon : float, default=0.1
        The tube's half-width, in the units of the targets.
    tol : float, default=1e-3
        The KKT violation that counts as optimal, times the targets' standard deviation if that is under 1.

    Attributes
    ----------
    support_ : ndarray of shape (n_vectors,)
    support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
    dual_coef_ : ndarray or sparse matrix of shape (1, n_vectors)
    intercept_ : ndarray of shape (1,)
    coef_ : ndarray or sparse matrix of shape (1, n_features), for the linear kernel
    certificate_ : Certificate

    Examples
    --------
    >>> SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(9)
    array([[1.5]])
    """

    _formulation_type = EpsilonSvr

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        reduction: str = "sum",
        sigma: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        device: str = "cpu",
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._remember(locals())


class QuantileSVR(Regressor):
    """Regression on a quantile of the targets. Two of them make a prediction interval.

    It is like `SVR`, but `epsilon` is 0 by default. At the median it is `SVR`.

    Parameters
    ----------
    quantile : float in (0, 1), default=0.5
        The share of targets that should lie under the prediction. A unit of error costs 2C × `quantile` where
        the target is above it, and 2C × (1 − `quantile`) where it is below.

    Examples
    --------
    >>> QuantileSVR(0.75).fit([[0]] * 5, [1, 2, 3, 4, 5]).predict([[0]]).round(9)
    array([4.])
    """

    _formulation_type = QuantileSvr

    def __init__(
        self,
        quantile: float = 0.5,
        *,
        C: float = 1.0,
        epsilon: float = 0.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        reduction: str = "sum",
        sigma: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        device: str = "cpu",
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._remember(locals())


class NuSVR(Regressor):
    """Regression that finds its tube's width. In everything else it is like `SVR`, with a finite `C`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the rows lies outside the tube.

    Attributes
    ----------
    epsilon_ : float
        The half-width found. The machine is `SVR(epsilon=epsilon_)`.

    Examples
    --------
    >>> round(NuSVR(kernel="linear").fit([[0], [1], [2]], [0, 2, 4]).epsilon_, 9)
    0.5
    """

    _formulation_type = NuSvr

    def __init__(
        self,
        *,
        nu: float = 0.5,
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
        reduction: str = "sum",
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
        self.epsilon_ = float(fit.parameters[0])
