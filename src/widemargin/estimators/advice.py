"""Warnings about a fit, each with its remedy."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from widemargin.dual.problem import Status
from widemargin.training.job import Fit

_GO_ON = "or scale the features with StandardScaler. With warm_start=True, another fit goes on from here."
_CAUSES = {
    Status.MAX_ITER: "Solver terminated early (max_iter={max_iter}). Raise max_iter, " + _GO_ON,
    Status.MAX_TIME: "Solver terminated early (max_time={max_time}). Raise max_time, " + _GO_ON,
    Status.STALLED: "The solver stalled: float64 can't resolve this problem to tol={tol}. Scale the features "
    "with StandardScaler, lower C or gamma, or raise tol.",
    Status.NO_PROGRESS: "The solver stalled: the problem is so ill-conditioned that the KKT violation "
    "stopped falling. Lower C, scale the features with StandardScaler, or raise tol.",
}


def warn_about(fit: Fit, estimator: Any) -> None:
    if fit.found_indefinite:
        message = (
            "The kernel is not positive semi-definite, so the problem is not convex and the fit is only a "
            "stationary point. Check its sign, or add a constant to its diagonal."
        )
        warnings.warn(message, UserWarning, stacklevel=4)
    if fit.is_overconfident:
        message = "max_time ran out before the probabilities were cross-validated, so they are too sure."
        warnings.warn(f"{message} Raise max_time.", ConvergenceWarning, stacklevel=4)
    if fit.has_collapsed:
        cause = estimator._formulation_type.collapse_advice.format(nu=estimator.nu)
        message = f"The margin has collapsed (rho={fit.parameters.min():.2g}): {cause}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    elif fit.status in _CAUSES:
        message = f"{_CAUSES[fit.status].format(**vars(estimator))} {_standing(fit, estimator.shape_fit_[0])}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _standing(fit: Fit, count: int) -> str:
    if fit.sample_size:
        sample = f"a random sample of {fit.sample_size:,} of the {count:,} rows"
        return f"The model is the optimum for {sample}." if fit.is_usable else f"Even {sample} wasn't solved."
    violation = f"a KKT violation of {fit.certificate.kkt_violation:.2g}"
    if fit.is_usable:
        return f"The model is usable, with {violation}."
    return f"The model may be far from the optimum, with {violation}."
