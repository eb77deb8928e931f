"""SVCCV and SVRCV, and the same search over ν for the table commands."""

from collections.abc import Callable
from typing import Any

from sklearn.metrics import make_scorer, mean_pinball_loss

from widemargin.estimators.classifiers import SVC, Classifier, NuSVC
from widemargin.estimators.regressors import SVR, NuSVR, QuantileSVR, Regressor
from widemargin.tuning.search import Search

_SEARCHED = dict.fromkeys(("nus", "gammas", "sigmas", "cv", "scoring"))


class SVCCV(Search, Classifier):
    """`SVC` with C and the kernel's width chosen by cross-validation. After `fit` it is the refitted model.

    Parameters
    ----------
    Cs, gammas, sigmas : list, int or None
        The values to try, or how many to take from the data. With None the values come from the data, and
        more are tried while the best is on an edge. Give `gammas` or `sigmas`, not both.
    cv : int, splitter, list of (train, test) or None
        By default 5 stratified folds, which keep the `groups` given to `fit` whole.
    scoring : str, callable or None
        One scorer, as in scikit-learn. By default accuracy.
    max_time : float or None
        Seconds for the search and the refit. When they run out, the best point so far is used.

    The other parameters are those of `SVC`.

    Attributes
    ----------
    C_, gamma_ : float
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_, refit_time_
        As in `GridSearchCV`.
    timed_out_ : bool

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> SVCCV(Cs=[1, 10], gammas=[0.1], cv=3).fit(X, y).best_params_
    {'C': 1, 'gamma': 0.1}
    """

    _plain = SVC

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        sigmas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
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
        n_jobs: int | None = None,
        max_time: float | None = None,
        device: str = "cpu",
    ) -> None:
        self._remember(locals())


class SVRCV(Search, Regressor):
    """`SVR` with C, the kernel's width and ε chosen by cross-validation.

    It is like `SVCCV`, with `epsilons` and `epsilon_`. Folds aren't stratified, and the default score is R².
    With a `quantile` it tunes `QuantileSVR`: the default score is then minus the pinball loss, and ε is 0.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 2, 4, 6, 8, 10]
    >>> SVRCV(kernel="linear", Cs=[10], epsilons=[0.01, 1], cv=3).fit(X, y).epsilon_
    0.01
    """

    @property
    def _plain(self) -> Any:  # type: ignore[override]
        return SVR if self.quantile is None else QuantileSVR

    def _scorer(self) -> Any:
        if self.scoring is None and self.quantile is not None:
            return make_scorer(mean_pinball_loss, alpha=self.quantile, greater_is_better=False)
        return super()._scorer()

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        sigmas: Any = None,
        epsilons: Any = None,
        quantile: float | None = None,
        cv: Any = None,
        scoring: Any = None,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        reduction: str = "sum",
        n_jobs: int | None = None,
        max_time: float | None = None,
        device: str = "cpu",
    ) -> None:
        self._remember(locals())


class NuSVCSearch(Search, Classifier):
    """`SVCCV` with `nus` for `Cs`. It takes only the arguments that it is given, so it can't be cloned."""

    _plain = NuSVC

    def __init__(self, **parameters: Any) -> None:
        self._remember(vars(NuSVC()) | _SEARCHED | parameters)


class NuSVRSearch(Search, Regressor):
    """The same for `SVRCV`, with `nus` for `epsilons`."""

    _plain = NuSVR

    def __init__(self, **parameters: Any) -> None:
        self._remember(vars(NuSVR()) | _SEARCHED | {"Cs": None} | parameters)
