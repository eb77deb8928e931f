"""The `device` parameter, and input that is on a GPU. No GPU library is imported until one is asked for."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from widemargin.estimators import inputs
from widemargin.estimators.parameters import RULES, check_value
from widemargin.runtime.device import DeviceRows


def _devices() -> Any:
    from widemargin.backends.array import devices

    return devices


def holder_of(X: Any) -> Any:
    """The GPU that X is on, or None."""
    is_foreign = type(X) is not np.ndarray and hasattr(X, "__dlpack__") and hasattr(X, "device")
    return _devices().device_of(X) if is_foreign else None


def on_host(values: Any) -> Any:
    """Targets, weights and groups are read by the host."""
    if (device := holder_of(values)) is None:
        return values
    with device.active():
        return device.download(values)


def device_for(estimator: Any, X: Any) -> Any:
    """The GPU that holds X, or else the one that the estimator names; None for the CPU."""
    name, device = getattr(estimator, "device", None), holder_of(X)
    if device is None:
        return None if name is None or name == "cpu" else _devices().open_device(_checked(estimator))
    if name is None:
        raise ValueError(
            f"X is on {device.name}, and {type(estimator).__name__} runs only on the CPU. Copy X to the "
            "host, or use SVC or SVR with kernel='linear'."
        )
    if name not in ("cpu", "cuda", device.name):
        raise ValueError(f"X is on {device.name}, but device={name!r}. Move X, or use device='cuda'.")
    return device


def _checked(estimator: Any) -> str:
    """`set_params` may have changed it since the fit."""
    check_value(type(estimator).__name__, "device", estimator.device, RULES["device"])
    return str(estimator.device)


def device_rows(estimator: Any, X: Any, device: Any, reset: bool) -> DeviceRows:
    """X, checked where it lies."""
    if estimator._kernel_without_gamma().is_supplied:
        raise ValueError(
            "A GPU takes only the built-in kernels, not a precomputed or a callable one. Use device='cpu', "
            "with X on the host."
        )
    if sparse.issparse(X):
        raise ValueError(
            "A GPU takes only dense rows, and these are sparse. Make them dense, or use device='cpu'."
        )
    if holder_of(X) is None:
        X = inputs.numbers(estimator, X, reset)
        return DeviceRows(device, X)
    xp = device.xp
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"Expected a 2D array with at least one row and one feature, but X has shape {tuple(X.shape)}."
        )
    if xp.isdtype(X.dtype, "complex floating"):
        raise ValueError("Complex data not supported.")
    inputs.features(estimator, np.zeros((1, X.shape[1])), reset)  # notes or checks the features' number
    with device.active():
        X = device.adopt(X)
        X = X if X.dtype in (xp.float32, xp.float64) else xp.astype(X, xp.float64)
        if not np.isfinite(device.download(xp.stack([xp.min(X), xp.max(X)]))).all():
            raise ValueError("Input X contains NaN or infinity.")
    return DeviceRows(device, X)


def leave_absent_device(estimator: Any) -> None:
    """A fitted estimator that is unpickled where its GPU is missing moves to the CPU, and says so."""
    if getattr(estimator, "device", "cpu") == "cpu" or "_model" not in vars(estimator):
        return
    try:
        _devices().open_device(estimator.device)
    except ValueError:
        message = (
            f"This {type(estimator).__name__} had device={estimator.device!r}, which isn't available here."
        )
        warnings.warn(f"{message} It now has device='cpu'.", UserWarning, stacklevel=3)
        estimator.device = "cpu"
