"""The transformers that take a matrix of numbers to another, as ONNX operations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.formats.onnx.graph import Graph

_FUNCTIONS: dict[Any, Callable[[Graph, str], str]] = {
    None: lambda graph, X: X,
    np.log: lambda graph, X: graph("Log", X),
    np.log1p: lambda graph, X: graph("Log", graph("Add", X, 1.0)),
    np.log10: lambda graph, X: graph("Div", graph("Log", X), np.log(10)),
    np.exp: lambda graph, X: graph("Exp", X),
    np.expm1: lambda graph, X: graph("Sub", graph("Exp", X), 1.0),
    np.sqrt: lambda graph, X: graph("Sqrt", X),
    np.square: lambda graph, X: graph("Mul", X, X),
}


def refusal(what: str) -> ValueError:
    return ValueError(f"ONNX export can't hold {what}.")


def _floats(values: Any) -> Any:
    return np.asarray(values, np.float64)


def _function(graph: Graph, function: Any, arguments: Any, X: str) -> str:
    if function not in _FUNCTIONS or arguments:
        raise refusal(f"the function {getattr(function, '__name__', function)}")
    return _FUNCTIONS[function](graph, X)


def _centre_and_scale(scaler: Any) -> tuple[Any, Any]:
    """The scaler gives (x − centre) / scale."""
    if hasattr(scaler, "min_"):
        return -_floats(scaler.min_) / scaler.scale_, 1 / _floats(scaler.scale_)
    centre = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    return _floats(0 if centre is None else centre), _floats(1 if scaler.scale_ is None else scaler.scale_)


def _scaled(graph: Graph, scaler: Any, X: str) -> str:
    centre, scale = _centre_and_scale(scaler)
    X = graph("Div", graph("Sub", X, centre), scale)
    if getattr(scaler, "clip", False):
        return graph("Clip", X, *map(float, getattr(scaler, "feature_range", (-1, 1))))
    return X


def _projected(graph: Graph, projection: Any, X: str) -> str:
    axes = _floats(projection.components_).T
    if getattr(projection, "whiten", False):
        axes = axes / np.sqrt(projection.explained_variance_).clip(np.finfo(float).eps)
    return graph("MatMul", graph("Sub", X, _floats(getattr(projection, "mean_", 0))), axes)


def normalised(graph: Graph, X: str, norm: str | None) -> str:
    if norm is None:
        return X
    if norm == "l2":
        lengths = graph("Sqrt", graph("ReduceSumSquare", X, [1]))
    else:
        lengths = graph("ReduceSum" if norm == "l1" else "ReduceMax", graph("Abs", X), [1])
    return graph("Div", X, graph("Where", graph("Equal", lengths, 0.0), 1.0, lengths))


def tf_idf(graph: Graph, transformer: Any, counts: str) -> str:
    if transformer.sublinear_tf:
        counts = graph("Where", graph("Greater", counts, 0.0), graph("Add", graph("Log", counts), 1.0), 0.0)
    if transformer.use_idf:
        counts = graph("Mul", counts, _floats(transformer.idf_))
    return normalised(graph, counts, transformer.norm)


_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
NUMERIC: dict[str, Callable[[Graph, Any, str], str]] = dict.fromkeys(_SCALERS, _scaled) | {
    "PCA": _projected,
    "TruncatedSVD": _projected,
    "Normalizer": lambda graph, step, X: normalised(graph, X, step.norm),
    "FunctionTransformer": lambda graph, step, X: _function(graph, step.func, step.kw_args, X),
    "TfidfTransformer": tf_idf,
}


def inverse(graph: Graph, transformer: Any, X: str) -> str:
    kind = type(transformer)
    name = kind.__name__ if kind.__module__.startswith("sklearn.") else None
    if name == "Pipeline":
        for _, step in reversed(transformer.steps):
            X = inverse(graph, step, X)
        return X
    if name == "FunctionTransformer":
        return _function(graph, transformer.inverse_func, transformer.inv_kw_args, X)
    if name not in _SCALERS:
        raise TypeError(
            f"ONNX export can't undo {kind.__name__}. It undoes {', '.join(_SCALERS)} and functions."
        )
    centre, scale = _centre_and_scale(transformer)
    return graph("Add", graph("Mul", X, scale), centre)
