"""OneClassSVM."""

from collections.abc import Callable
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from widemargin.dual.problem import Floats, Indices
from widemargin.estimators.base import KernelMachine
from widemargin.estimators.lazy import lazy_on_dask
from widemargin.formulations.one_class import OneClass
from widemargin.formulations.unique_rows import UniqueRows
from widemargin.training.job import Fit


class OneClassSVM(OutlierMixin, KernelMachine):
    """Novelty detection. Its kernel and the shapes of its attributes are like those of `SVR`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the training rows falls outside the region that it learns.

    Attributes
    ----------
    rho_ : float
        The threshold on Σ βk(vector, x). `offset_` holds it with shape (1,), and `intercept_` its negative.

    Examples
    --------
    >>> OneClassSVM(nu=0.1).fit([[0], [1], [2]]).predict([[1], [9]])
    array([ 1, -1])
    """

    _formulation_type = OneClass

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
        sigma: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        device: str = "cpu",
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X of shape (n_samples, n_features). y is ignored. A sample weight means repetition."""
        self._fit(X, y, sample_weight)
        return self

    def _targets(self, y: Any, count: int, weights: Floats | None) -> tuple[Any, Floats | None]:
        return np.zeros(count), None

    def _adopt(self, fit: Fit, rows: UniqueRows) -> None:
        super()._adopt(fit, rows)
        self.rho_, self.offset_ = float(fit.parameters[0]), -self.intercept_

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Scores of shape (n_samples,): 0 or more for an inlier."""
        return self._scores(X)[:, 0]

    @lazy_on_dask
    def score_samples(self, X: Any) -> Floats:
        """The score without its offset."""
        return self.decision_function(X) + self.offset_

    @lazy_on_dask
    def predict(self, X: Any) -> Indices:
        """1 for an inlier, −1 for an outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
