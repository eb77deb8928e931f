"""Dask arrays and data frames as input. Dask itself is imported only when one comes in."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from widemargin.estimators import inputs
from widemargin.estimators.on_device import device_for, device_rows, holder_of, on_host
from widemargin.solvers.backend import Backend

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask")


def computed(values: Any) -> Any:
    return values.compute() if is_dask(values) else on_host(values)


def training_data(estimator: Any, X: Any, held: ExitStack, y: Any = None) -> Backend:
    """The back end for a fit. With a client, Dask's rows may stay on the workers while `held` is open."""
    client = _current_client() if is_dask(X) else None
    if client is not None and getattr(estimator, "device", "cpu") != "cpu":
        raise ValueError(
            "A cluster trains only on CPUs. Use device='cpu', or pass X.compute() for this machine's GPU."
        )
    if (device := device_for(estimator, X)) is not None:
        from widemargin.backends.array.backend import ArrayBackend

        rows = device_rows(estimator, X.compute() if is_dask(X) else X, device, reset=True).X
        return ArrayBackend.from_host(rows, device) if holder_of(X) is None else ArrayBackend(rows, device)
    if client is None:
        from widemargin.backends.cpu.backend import CpuBackend

        rows = estimator._training_rows(computed(X))
        return CpuBackend(
            rows, estimator.kernel == "precomputed", callable(estimator.kernel), estimator.n_jobs
        )
    if estimator._kernel_without_gamma().is_supplied:
        raise ValueError(
            "A cluster can't train with a precomputed or a callable kernel. Use a built-in kernel, or pass "
            "X.compute() to train on this machine."
        )
    from widemargin.backends.dask.backend import on_cluster
    from widemargin.backends.dask.routing import workload_of

    estimator._training_rows(_example(X))  # notes the features' number and names
    return held.enter_context(on_cluster(client, X, _as_matrix, estimator.n_jobs, workload_of(estimator, y)))


def _current_client() -> Any:
    try:
        return sys.modules["distributed"].Client.current()
    except (KeyError, ValueError):
        return None


def _as_matrix(chunk: Any) -> Any:
    return inputs.features(BaseEstimator(), chunk, reset=True)


def _example(X: Any) -> Any:
    """One row of zeros with X's columns."""
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got {X.ndim}D array instead. Reshape it to samples × features.")
    if hasattr(X, "columns"):
        import pandas as pd

        return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
    if np.isnan(X.shape[1]):
        raise ValueError("The number of X's columns is unknown. Call X.compute_chunk_sizes() first.")
    return np.zeros((1, X.shape[1]))


def lazy_on_dask(method: Method) -> Method:
    """Make a method that answers row by row return a Dask array for a Dask collection."""

    @wraps(method)
    def either(estimator: Any, X: Any) -> Any:
        return _lazily(estimator, method.__name__, X) if is_dask(X) else method(estimator, X)

    return either  # type: ignore[return-value]


def _lazily(estimator: Any, name: str, X: Any) -> Any:
    import dask
    import dask.array as da

    from widemargin.backends.dask.loading import row_chunks

    estimator._fitted_model()
    nothing = getattr(estimator, name)(_example(X))[:0]
    frozen = copy(estimator)  # a later fit must not change the answer
    frozen.n_jobs = 1  # Dask runs a chunk on each thread
    model, answer = dask.delayed(frozen, traverse=False), dask.delayed(partial(_answer, name, nothing))
    chunks = row_chunks(X)
    heights = X.chunks[0] if hasattr(X, "numblocks") else [np.nan] * len(chunks)
    parts = [
        da.from_delayed(answer(model, chunk), (height, *nothing.shape[1:]), meta=nothing)
        for chunk, height in zip(chunks, heights, strict=True)
    ]
    return da.concatenate(parts)


def _answer(name: str, nothing: Any, estimator: Any, chunk: Any) -> Any:
    return getattr(estimator, name)(chunk) if chunk.shape[0] else nothing
