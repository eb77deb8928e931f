"""A pipeline as a model file holds it: for each part, its class's name, parameters and public attributes."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context

import widemargin
from widemargin.formats.consistency import require
from widemargin.formats.fitted import ESTIMATORS, final_estimator, unpack
from widemargin.formats.transformers import FUNCTIONS, HOMES, fitted_attributes, part_class, restore
from widemargin.formats.values import decode, encode

_TYPES = {"float": float, "int": int, "object": object, "bool": bool, "str": str, "number": np.number}
_TYPES |= {name: getattr(np, name) for name in ("float64", "float32", "int64", "int32", "int8", "uint8")}
_NAMED = FUNCTIONS | _TYPES
_FOLDERS = ("memory", "checkpoint")  # a loaded file must not choose where a later fit reads or writes


def pipeline_record(pipeline: Any, estimator_record: Callable[[Any], Any]) -> Any:
    machine, _ = unpack(final_estimator(pipeline), "A model file")

    def other(value: Any) -> Any:
        kind = type(value)
        name, package = kind.__name__, kind.__module__.partition(".")[0]
        if value is machine:
            return {"$estimator": estimator_record(value)}
        if (name in HOMES and kind is part_class(name)) or (name in ESTIMATORS and package == "widemargin"):
            return {"$part": _part_record(value, other)}
        if known := [key for key, named in _NAMED.items() if value is named]:
            return {"$named": known[0]}
        if isinstance(value, np.dtype):
            return {"$dtype": value.str}
        if isinstance(value, slice):
            return {"$slice": encode([value.start, value.stop, value.step])}
        if isinstance(value, set | frozenset):
            return encode(sorted(value))
        if package == "pandas" and name.endswith("Index"):
            return encode(value.tolist())
        if package == "sklearn" and name == "make_column_selector":
            return {"$selector": encode([value.pattern, value.dtype_include, value.dtype_exclude], other)}
        raise TypeError(
            f"A model file can't hold {getattr(value, '__name__', name)}. It holds {', '.join(HOMES)}, and "
            f"NumPy's {', '.join(FUNCTIONS)}. Pickle a pipeline with other parts."
        )

    return encode(pipeline, other)


def _part_record(part: Any, other: Callable[[Any], Any]) -> dict[str, Any]:
    signature = inspect.signature(type(part)).parameters
    given = {name: value for name, value in part.get_params(deep=False).items() if name not in _FOLDERS}
    return {
        "class": type(part).__name__,
        "parameters": {name: encode(value, other) for name, value in given.items()},
        "defaults": [name for name, value in given.items() if _is_same(value, signature[name].default)],
        "attributes": {name: encode(value, other) for name, value in fitted_attributes(part).items()},
        "output": getattr(part, "_sklearn_output_config", {}).get("transform"),  # set_output has no getter
    }


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (isinstance(value, str | int | float) and value == default)


def read_pipeline(record: Any, read_estimator: Callable[[Any], Any]) -> Any:
    def part(content: dict[str, Any]) -> Any:
        name = content["class"]
        kind = getattr(widemargin, name) if name in ESTIMATORS else part_class(name)
        # Another release of scikit-learn may lack a parameter, which is no loss if it had its default.
        unused = {*content["defaults"]} - {*inspect.signature(kind).parameters} | {*_FOLDERS}
        given = content["parameters"]
        result = kind(**{key: decode(value, tags) for key, value in given.items() if key not in unused})
        if attributes := {key: decode(value, tags) for key, value in content["attributes"].items()}:
            require(name not in ESTIMATORS, "unfitted estimator")
            restore(result, attributes)
        return result if content["output"] is None else result.set_output(transform=content["output"])

    def selector(content: Any) -> Any:
        from sklearn.compose import make_column_selector

        pattern, included, excluded = decode(content, tags)
        return make_column_selector(pattern, dtype_include=included, dtype_exclude=excluded)

    tags: dict[str, Callable[[Any], Any]] = {
        "$estimator": read_estimator,
        "$part": part,
        "$named": _NAMED.__getitem__,
        "$dtype": lambda name: np.dtype(str(name)),
        "$slice": lambda ends: slice(*decode(ends)),
        "$selector": selector,
    }
    with config_context(transform_output="default"):
        pipeline = decode(record, tags)
    unpack(final_estimator(pipeline), "A model file")
    return pipeline
