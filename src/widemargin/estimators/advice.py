"""Warnings about a fit, each with its remedy."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from widemargin.machines.training import Fit

_REMEDIES = {
    "max_iter": "Solver terminated early (max_iter={max_iter}). Raise max_iter, or scale the features with "
    "StandardScaler. With warm_start=True, another fit goes on from here.",
    "max_time": "Solver terminated early (max_time={max_time}). Raise max_time, or scale the features with "
    "StandardScaler. With warm_start=True, another fit goes on from here.",
    "stalled": "The solver stalled: float64 can't resolve this problem to tol={tol}. Scale the features "
    "with StandardScaler, lower C or gamma, or raise tol.",
}
_COLLAPSES = {
    "nu_svc": "the classes overlap by more than nu={nu} allows, so the boundary follows noise. Raise nu.",
    "one_class": "the rows surround the origin of the feature space, so no boundary parts them from it and "
    "the scores are noise. Use the 'rbf' kernel, or features that are not centred.",
}


def warn_about(fit: Fit, estimator: Any) -> None:
    certificate = fit.certificate
    if fit.found_indefinite:
        message = (
            "The kernel is not positive semi-definite, so the problem is not convex and the fit is only a "
            "stationary point. Check its sign, or add a constant to its diagonal."
        )
        warnings.warn(message, UserWarning, stacklevel=4)
    if fit.collapsed:
        cause = _COLLAPSES[estimator._kind].format(nu=estimator.nu)
        message = f"The margin has collapsed (rho={fit.found.min():.2g}): {cause}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    elif certificate.status in _REMEDIES:
        message = _REMEDIES[certificate.status].format(**vars(estimator))
        message += f" The model is usable, with a KKT violation of {certificate.kkt_violation:.2g}."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
