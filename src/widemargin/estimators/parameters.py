"""What each parameter may be."""

import math
import re
from collections.abc import Callable
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np

from widemargin.kernels.kernel import NAMES


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. Like scikit-learn's, it is both kinds of error."""


Rule = tuple[Callable[[Any], Any], str]


def _is_number(value: Any) -> bool:
    return isinstance(value, float | int | Real)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | Integral)


def _is_positive(value: Any) -> bool:
    return _is_number(value) and 0 < value < math.inf


def _is_among(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def one_of(*words: str) -> Rule:
    return lambda value: _is_among(value, *words), " or ".join(map(repr, words))


_BOOLEAN: Rule = lambda value: isinstance(value, bool | np.bool_), "True or False"
POSITIVE: Rule = _is_positive, "a finite number above 0"

RULES: dict[str, Rule] = {
    "C": (lambda value: _is_number(value) and value > 0, "a number above 0, or infinity for a hard margin"),
    "nu": (lambda value: _is_number(value) and 0 < value <= 1, "a number above 0 and at most 1"),
    "epsilon": (lambda value: _is_number(value) and 0 <= value < math.inf, "a finite number, 0 or more"),
    "quantile": (lambda value: _is_number(value) and 0 < value < 1, "a number between 0 and 1"),
    "kernel": (
        lambda value: _is_among(value, *NAMES) or callable(value),
        f"a callable or one of {', '.join(map(repr, NAMES))}",
    ),
    "degree": (lambda value: _is_integer(value) and 0 <= value < 2**31, "an integer, 0 or more"),
    "gamma": (
        lambda value: _is_among(value, "scale", "auto") or (_is_number(value) and 0 <= value < math.inf),
        "'scale', 'auto' or a finite number, 0 or more",
    ),
    "sigma": (
        lambda value: value is None or (_is_number(value) and 1e-150 < value < 1e150),
        "None or a finite number above 0",
    ),
    "coef0": (lambda value: _is_number(value) and math.isfinite(value), "a finite number"),
    "tol": POSITIVE,
    "cache_size": POSITIVE,
    "shrinking": _BOOLEAN,
    "probability": (lambda value: _BOOLEAN[0](value) or _is_among(value, "deprecated"), _BOOLEAN[1]),
    "break_ties": _BOOLEAN,
    "warm_start": _BOOLEAN,
    "class_weight": (
        lambda value: value is None or isinstance(value, dict) or _is_among(value, "balanced"),
        "None, 'balanced' or a dict from labels to weights",
    ),
    "verbose": (
        lambda value: (_is_integer(value) or _BOOLEAN[0](value)) and value >= 0,
        "True, False or a level",
    ),
    "max_iter": (lambda value: _is_integer(value) and value >= -1, "an integer, or -1 for no limit"),
    "max_time": (lambda value: value is None or (_is_number(value) and value >= 0), "None or seconds"),
    "n_jobs": (
        lambda value: value is None or (_is_integer(value) and value != 0),
        "None or an integer but 0",
    ),
    "random_state": (
        lambda value: (
            value is None
            or isinstance(value, np.random.RandomState)
            or (_is_integer(value) and 0 <= value < 2**32)
        ),
        "None, an integer from 0 to 2**32 - 1, or a RandomState",
    ),
    "penalty": one_of("l2", "l1"),
    "dual": (lambda value: _BOOLEAN[0](value) or _is_among(value, "auto"), "True, False or 'auto'"),
    "fit_intercept": _BOOLEAN,
    "intercept_scaling": POSITIVE,
    "decision_function_shape": one_of("ovr", "ovo"),
    "multi_class": one_of("ovo", "ovr"),
    "reduction": one_of("sum", "mean"),
    "checkpoint": (lambda value: value is None or isinstance(value, str | PathLike), "None or a file's path"),
    "device": (
        lambda value: isinstance(value, str) and re.fullmatch("cpu|cuda(:(0|[1-9][0-9]*))?", value),
        "'cpu', 'cuda', or a GPU's number as in 'cuda:1'",
    ),
}


def check_value(owner: str, name: str, value: Any, rule: Rule) -> None:
    if not rule[0](value):
        raise InvalidParameterError(
            f"The {name!r} parameter of {owner} must be {rule[1]}. Got {value!r} instead."
        )


def check_parameters(estimator: Any) -> None:
    own: Any = next(kind for kind in type(estimator).__mro__ if kind.__module__.startswith("widemargin"))
    defaults, rules = own.__init__.__kwdefaults__ or {}, getattr(estimator, "_rules", RULES)
    for name, value in vars(estimator).items():
        # A default needs no test, and testing them all would take a tenth of a tiny fit.
        if name in rules and value is not defaults.get(name, ...):
            check_value(type(estimator).__name__, name, value, rules[name])
    if getattr(estimator, "sigma", None) is not None:
        if not _is_among(estimator.gamma, "scale"):
            raise InvalidParameterError("Give gamma or sigma, not both: they are the same, as γ = 1/(2σ²).")
        if not _is_among(estimator.kernel, "rbf"):
            raise InvalidParameterError("sigma is the width of the 'rbf' kernel. For others, use gamma.")
