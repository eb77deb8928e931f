"""Exact, fast support vector machines. Names load on first use, so a command pays only for what it needs."""

from importlib import import_module
from typing import Any

from widemargin.runtime.collector import collector_paused

__version__ = "0.1.0"

_HOMES = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "QuantileSVR": "estimators.regressors",
    "OneClassSVM": "estimators.one_class",
    "LinearSVC": "estimators.linear",
    "LinearSVR": "estimators.linear",
    "l1_min_c": "estimators.linear",
    "audit": "estimators.auditing",
    "compress": "estimators.compressing",
    "SVCCV": "tuning.estimators",
    "SVRCV": "tuning.estimators",
    "NotSeparableError": "dual.witness",
    "save": "formats.saving",
    "load": "formats.saving",
    "ModelFileError": "formats.archive",
    "save_onnx": "formats.onnx",
    "save_libsvm": "formats.libsvm_exchange",
    "load_libsvm": "formats.libsvm_exchange",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "svm":
        return import_module("widemargin.svm")
    if name not in _HOMES:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    with collector_paused():  # importing Numba would set off full collections, which take a tenth of a second
        globals()[name] = value = getattr(import_module(f"widemargin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
