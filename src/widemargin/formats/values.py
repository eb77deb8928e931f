"""Parameters and attributes as JSON values and plain arrays. What JSON lacks is `{"$type": content}`."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

# Loading builds objects of no other classes than these and the estimators.
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "RepeatedKFold"),
    *("RepeatedStratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
    *(
        "LeaveOneOut",
        "LeavePOut",
        "LeaveOneGroupOut",
        "LeavePGroupsOut",
        "PredefinedSplit",
        "TimeSeriesSplit",
    ),
)


class Unstorable(ValueError):
    """A value is code, or an object that only a pickle could hold."""


def _refuse(value: Any) -> Any:
    raise Unstorable(f"a {type(value).__name__}")


def encode(value: Any, other: Callable[[Any], Any] = _refuse) -> Any:
    """`other` encodes the objects that this doesn't know."""
    if isinstance(value, np.generic):
        return {"$scalar": np.asarray(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return [encode(item, other) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": encode(list(value), other)}
    if isinstance(value, dict):
        return {"$dict": [[encode(key), encode(item, other)] for key, item in value.items()]}
    if isinstance(value, np.ma.MaskedArray):
        return {"$masked": [encode(value.data), np.ma.getmaskarray(value)]}
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
        return value
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return {"$objects" if value.dtype.kind == "O" else "$strings": encode(value.tolist(), other)}
    if sparse.issparse(value):
        return {"$csr": [value.data, value.indices, value.indptr, [int(size) for size in value.shape]]}
    if isinstance(value, np.random.RandomState):
        return {"$random_state": encode(value.get_state())}
    name = type(value).__name__
    if name in _SPLITTERS and type(value) is _splitter_class(name):
        settings = vars(value) | getattr(value, "cvargs", {})
        return {
            "$splitter": [
                name,
                encode({key: settings[key] for key in inspect.signature(type(value)).parameters}),
            ]
        }
    return other(value)


def decode(value: Any, others: Mapping[str, Callable[[Any], Any]] = {}) -> Any:
    """`others` decode further tags, from their content as it stands in the file."""
    if isinstance(value, list):
        return [decode(item, others) for item in value]
    if isinstance(value, dict):
        ((tag, content),) = value.items()
        return others[tag](content) if tag in others else _DECODERS[tag](decode(content, others))
    return value


def encode_fields(values: dict[str, Any]) -> dict[str, Any]:
    record = {}
    for name, value in values.items():
        try:
            record[name] = encode(value)
        except Unstorable as error:
            raise ValueError(
                f"A model file holds only data, but {name} is or contains {error}. "
                f"Replace it by plain data first, as with model.{name} = None."
            ) from None
    return record


def decode_fields(record: dict[str, Any]) -> dict[str, Any]:
    return {name: decode(value) for name, value in record.items()}


def _csr(content: list[Any]) -> sparse.csr_array:
    data, indices, starts, shape = content
    matrix = sparse.csr_array((data, indices, starts), shape=tuple(shape))
    matrix.check_format()
    if not (np.diff(starts) >= 0).all() or not matrix.has_canonical_format:
        raise ValueError("a sparse matrix is out of order")
    return matrix


def _splitter_class(name: str) -> Any:
    from sklearn import model_selection  # slow to import, and most models have no splitter

    return getattr(model_selection, name)


def _splitter(content: list[Any]) -> Any:
    name, settings = content
    if name not in _SPLITTERS:
        raise ValueError(f"{name!r} is no splitter")
    return _splitter_class(name)(**settings)


def _random_state(state: Any) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]):
        raise ValueError("a random state is out of range")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "$scalar": lambda array: array[()],
    "$float": float,
    "$tuple": tuple,
    "$dict": dict,
    "$masked": lambda parts: np.ma.masked_array(parts[0], parts[1].reshape(parts[0].shape)),
    "$objects": lambda items: np.fromiter(items, object),
    "$strings": lambda items: np.array(items, np.dtypes.StringDType()),
    "$csr": _csr,
    "$random_state": _random_state,
    "$splitter": _splitter,
}
