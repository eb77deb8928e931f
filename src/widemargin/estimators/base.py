"""What the five estimators share: the steps of a fit, and the attributes that it leaves.

The training code is imported by the first fit, so that a process that only predicts starts sooner.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import assert_all_finite

from widemargin.dual.problem import Floats
from widemargin.estimators import inputs
from widemargin.estimators.advice import warn_about
from widemargin.estimators.lazy import computed, training_data
from widemargin.estimators.on_device import device_for, device_rows, leave_absent_device
from widemargin.estimators.parameters import check_parameters
from widemargin.estimators.progress import progress_bar
from widemargin.estimators.state import plain_state, restored_state
from widemargin.formulations.formulation import Formulation
from widemargin.formulations.unique_rows import UniqueRows, without_weightless
from widemargin.kernels.kernel import Kernel
from widemargin.model.certificate import Certificate
from widemargin.model.model import Model
from widemargin.runtime.interrupts import now
from widemargin.solvers.backend import Backend
from widemargin.solvers.settings import UNLIMITED, Settings
from widemargin.solvers.solution import method_names
from widemargin.training.job import Fit, Job


class KernelMachine(BaseEstimator):
    """The parameters and attributes of all the estimators are listed in docs/api.md."""

    _formulation_type: ClassVar[type[Formulation]]
    _model: Model
    certificate_: Certificate

    def _remember(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`."""
        self.__dict__.update(
            {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, so that a pickle names no class of ours but the estimator's own."""
        return plain_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(restored_state(state))
        leave_absent_device(self)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails, or is interrupted, leaves the estimator as it was."""
        before = vars(self).copy()
        try:
            self.__dict__.pop("compression_", None)
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        from widemargin.training.compiling_ahead import compiling_ahead

        with self._all_or_nothing(), ExitStack() as held:
            check_parameters(self)
            settings = self._settings()
            y, sample_weight = computed(y), computed(sample_weight)
            data = training_data(self, X, held, y)
            weights = inputs.sample_weights(sample_weight, data.shape[0])
            targets, class_weights = self._targets(y, data.shape[0], weights)
            kernel = self._kernel_without_gamma()
            if kernel.name != "linear":
                held.enter_context(compiling_ahead(data.shape[0], settings))
            rows = UniqueRows.of(data, kernel, targets, weights)
            if weights is not None and not kernel.is_supplied:
                data = without_weightless(data, weights)
            kernel, seed = self._kernel(kernel, data, rows), self._calibration_seed()
            fit = self._train(Job(self._formulation(), kernel, data, rows, settings, class_weights, seed))
        self.shape_fit_ = data.shape
        self._adopt(fit, rows)
        warn_about(fit, self)

    def _train(self, job: Job) -> Fit:
        from widemargin.training.pipeline import train
        from widemargin.training.time_limit import train_in_time

        state = vars(self)
        if may_resume := self.warm_start or state.get("checkpoint") is not None:
            earlier = state.get("_model") if self.warm_start else None
            job = job._replace(
                earlier=earlier, checkpoint=state.get("checkpoint"), carries_sums=self.warm_start
            )
        with progress_bar(f"Fitting {type(self).__name__}", bool(self.verbose)) as show:
            job = job if show is None else job._replace(on_progress=show)
            resumption = self.__dict__.pop("_resumption", None)
            if job.settings.deadline == math.inf:
                return train(job)
            fit = train_in_time(job, float(self.max_time), resumption, may_resume)
        if may_resume and fit.resumption is not None:
            self._resumption = fit.resumption
        return fit

    def _calibration_seed(self) -> int | None:
        return None

    def _settings(self) -> Settings:
        return Settings(
            tol=float(self.tol),
            max_steps=UNLIMITED if self.max_iter < 0 else min(int(self.max_iter), UNLIMITED),
            deadline=math.inf if self.max_time is None else now() + float(self.max_time),
            cache_bytes=int(min(float(self.cache_size), 2**30) * 2**20),
            shrinking=bool(self.shrinking),
            n_jobs=self.n_jobs,
        )

    def _formulation(self) -> Formulation:
        return self._formulation_type.with_parameters(vars(self))

    def _training_rows(self, X: Any) -> Any:
        if callable(self.kernel):
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            return inputs.items(self, X, reset=True)
        if self.kernel != "precomputed":
            return inputs.numbers(self, X, reset=True)
        if sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass a dense matrix.")
        X = inputs.numbers(self, X, reset=True, check_finite=False)  # the test for symmetry does it
        if X.shape[0] != X.shape[1]:
            assert_all_finite(X, input_name="X")
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {len(X)}x{X.shape[1]} matrix."
            )
        return X

    def _targets(self, y: Any, count: int, weights: Floats | None) -> tuple[Any, Floats | None]:
        """The targets for the machine, and the class weights if it has classes."""
        return inputs.regression_targets(self, y, count), None

    def _kernel_without_gamma(self) -> Kernel:
        return Kernel("callable", function=self.kernel) if callable(self.kernel) else Kernel(self.kernel)

    def _kernel(self, shape: Kernel, data: Backend, rows: UniqueRows) -> Kernel:
        if shape.is_supplied or shape.name == "linear":
            return shape
        if self.sigma is not None:
            gamma = 1 / (2 * float(self.sigma) ** 2)
        elif isinstance(self.gamma, str):
            gamma = rows.scale_gamma(data) if self.gamma == "scale" else 1 / data.shape[1]
        else:
            gamma = float(self.gamma)
        return Kernel(shape.name, gamma, int(self.degree), float(self.coef0))

    def _adopt(self, fit: Fit, rows: UniqueRows) -> None:
        self.n_iter_: Any = int(fit.steps[0])
        self.n_support_ = np.array([len(fit.model.support)], np.int32)
        self.kernel_evaluations_, self.solvers_ = fit.evaluations, method_names(fit.methods)
        self._expose(fit.model, fit.certificate)

    def _expose(self, model: Model, certificate: Certificate | None) -> None:
        """Set the attributes that follow from a model. An imported or compressed one has no certificate."""
        kernel, self._model, self.fit_status_ = model.kernel, model, 0
        self.__dict__.pop("certificate_", None)
        if certificate is not None:
            self.certificate_ = certificate
            self.fit_status_ = int(certificate.status not in ("optimal", "stationary"))
        self.gamma_ = self._gamma = 0.0 if kernel.is_supplied or kernel.name == "linear" else kernel.gamma
        self.support_, self.intercept_ = model.support.astype(np.int32), model.biases
        self.support_vectors_ = np.empty((0, 0)) if kernel.is_supplied else model.vectors
        self.dual_coef_ = model.coefficients
        if sparse.issparse(self.support_vectors_):
            self.support_vectors_ = as_users_sparse(model.vectors)
            self.dual_coef_ = as_users_sparse(model.coefficients)

    @property
    def coef_(self) -> Any:
        """w of each machine, for a linear kernel. Read-only."""
        if self.kernel != "linear" or self._fitted_model().kernel.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._model.linear_weights
        weights = as_users_sparse(weights.copy()) if sparse.issparse(weights) else weights.view()
        (weights.data if sparse.issparse(weights) else weights).setflags(write=False)
        return weights

    def _fitted_model(self) -> Model:
        if "_model" not in vars(self):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with appropriate "
                "arguments before using this estimator."
            )
        return self._model

    def _new_rows(self, X: Any) -> Any:
        kernel = self._fitted_model().kernel
        if (device := device_for(self, X)) is not None:
            return device_rows(self, X, device, reset=False)
        return inputs.numbers(self, X, False) if kernel.function is None else inputs.items(self, X, False)

    def _scores(self, X: Any) -> Floats:
        return self._fitted_model().scores(self._new_rows(X), self.n_jobs)


def as_users_sparse(matrix: Any) -> Any:
    wants_arrays = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array(matrix) if wants_arrays else sparse.csr_matrix(matrix)
