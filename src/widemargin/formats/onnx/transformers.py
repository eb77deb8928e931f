"""scikit-learn's transformers as ONNX operations in float64, from their public attributes.

skl2onnx imputes only in float32, and lacks transformed targets.
"""

import copy
import warnings
from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from widemargin.formats.fitted import is_composite
from widemargin.formats.onnx.graph import DOUBLE, ROWS, STRING, Graph
from widemargin.formats.onnx.numbers import NUMERIC, inverse, refusal
from widemargin.formats.onnx.words import word_features
from widemargin.formats.transformers import HOMES, column_numbers, part_class
from widemargin.kernels.layout import to_dense


class Columns(NamedTuple):
    """A table whose columns enter the graph when a step asks for them, as numbers or as text."""

    width: int
    take: Callable[[list[int], int], str]  # column numbers and an element type give rows × columns

    def numbers(self) -> str:
        return self.take(list(range(self.width)), DOUBLE)

    def select(self, chosen: list[int]) -> "Columns":
        return Columns(len(chosen), lambda places, element: self.take([chosen[at] for at in places], element))


def _matrix(graph: Graph, width: int, value: Callable[[int], str]) -> Columns:
    def take(places: list[int], element: int) -> str:
        return (
            value(element)
            if places == list(range(width))
            else graph("Gather", value(element), places, axis=1)
        )

    return Columns(width, take)


def _numbers(graph: Graph, width: int, value: str) -> Columns:
    return _matrix(graph, width, lambda element: value)


def _joined(graph: Graph, parts: list[Columns]) -> Columns:
    homes = [(number, place) for number, part in enumerate(parts) for place in range(part.width)]

    def take(places: list[int], element: int) -> str:
        runs = groupby((homes[at] for at in places), lambda home: home[0])
        return graph(
            "Concat", *(parts[number].take([at for _, at in run], element) for number, run in runs), axis=1
        )

    return Columns(len(homes), take)


def inputs(graph: Graph, model: Any) -> Columns:
    """`X`; or for a pipeline that was fitted on a data frame, each column that it uses under its name."""

    @cache
    def declare(name: str, element: int, width: int | None) -> str:
        if any(name == known.name for known in graph.inputs):
            raise refusal(
                f"{name!r} as both numbers and text. Fit on a data frame with a type for each column"
            )
        value = graph.input(name, element, [ROWS] if width is None else [ROWS, width])
        return graph("Unsqueeze", value, [1]) if width is None else value

    def column(name: str) -> Columns:
        return _matrix(graph, 1, lambda element: declare(name, element, None))

    if is_composite(model) and hasattr(model, "feature_names_in_"):
        return _joined(graph, list(map(column, model.feature_names_in_)))
    if not hasattr(model, "n_features_in_"):  # a text for each row
        return column("X")
    width = int(model.n_features_in_)
    return _matrix(graph, width, lambda element: declare("X", element, width))


def transformed(graph: Graph, step: Any, X: Columns) -> Columns:
    if step is None or step == "passthrough":
        return X
    name = type(step).__name__
    if name not in _STEPS.keys() | NUMERIC.keys() or type(step) is not part_class(name):
        known = [name for name in HOMES if name in _STEPS or name in NUMERIC]
        raise TypeError(f"ONNX export can't hold {name}. It holds {', '.join(known)}.")
    if name == "FunctionTransformer" and step.func is None:
        return X
    if name in _STEPS:
        return _STEPS[name](graph, step, X)
    width = len(step.components_) if hasattr(step, "components_") else X.width
    return _numbers(graph, width, NUMERIC[name](graph, step, X.numbers()))


def in_own_units(graph: Graph, transformer: Any, values: str) -> str:
    """Undo what a `TransformedTargetRegressor` did to the targets."""
    return graph("Squeeze", inverse(graph, transformer, graph("Unsqueeze", values, [1])), [1])


def _pipeline(graph: Graph, pipeline: Any, X: Columns) -> Columns:
    for _, step in pipeline.steps:
        X = transformed(graph, step, X)
    return X


def _side_by_side(graph: Graph, union: Any, X: Columns) -> Columns:
    if hasattr(union, "transformers_"):
        names = list(getattr(union, "feature_names_in_", ()))
        steps = [(name, step, column_numbers(key, names, X.width)) for name, step, key in union.transformers_]
    else:
        steps = [(name, step, list(range(X.width))) for name, step in union.transformer_list]
    parts = []
    for name, step, chosen in steps:
        if step != "drop" and chosen:
            part = transformed(graph, step, X.select(chosen))
            if (weight := (union.transformer_weights or {}).get(name)) is not None:
                part = _numbers(graph, part.width, graph("Mul", part.numbers(), float(weight)))
            parts.append(part)
    return _joined(graph, parts)


def _is_nan(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def _element(values: Any) -> int:
    return STRING if any(isinstance(value, str) for value in values) else DOUBLE


def _constants(values: Any, element: int) -> Any:
    """ONNX's text has no NaN, so a missing text is the empty one."""
    if element == DOUBLE:
        return np.array(list(values), np.float64)
    return np.array(["" if _is_nan(value) else str(value) for value in values], object)


def _matches(graph: Graph, cells: str, values: Any, element: int) -> str:
    """Whether the cells equal the values, by broadcasting. Here NaN equals NaN."""
    constants = _constants(values, element)
    equal = graph("Equal", cells, constants)
    if element == STRING or not np.isnan(constants).any():
        return equal
    return graph("Or", equal, graph("And", graph("IsNaN", cells), np.isnan(constants)))


def _imputer(graph: Graph, imputer: Any, X: Columns) -> Columns:
    fills = imputer.statistics_

    def is_missing(place: int) -> tuple[str, str]:
        element = _element([fills[place]])
        cells = X.take([place], element)
        return cells, _matches(graph, cells, [imputer.missing_values], element)

    def filled(place: int) -> Columns:
        cells, missing = is_missing(place)
        return _numbers(
            graph, 1, graph("Where", missing, _constants([fills[place]], _element([fills[place]])), cells)
        )

    parts = [
        filled(place) for place, fill in enumerate(fills) if not _is_nan(fill)
    ]  # an empty column is dropped
    marked = imputer.indicator_.features_.tolist() if imputer.add_indicator else []
    return _joined(
        graph, parts + [_numbers(graph, 1, graph.number(is_missing(place)[1])) for place in marked]
    )


def _encoder(graph: Graph, encoder: Any, X: Columns) -> Columns:
    """Each category's features are looked up in a table that the encoder itself fills."""
    parts = []
    for place, levels in enumerate(encoder.categories_):
        element = _element(levels)
        table = _encodings(encoder, place, "\0" if element == STRING else -1e300)
        hits = graph.number(_matches(graph, X.take([place], element), levels, element))
        hits = graph("Pad", hits, [0, 0, 0, 1], 0.5)  # the table's last row is for an unknown category
        parts.append(
            _numbers(graph, table.shape[1], graph("Gather", table, graph("ArgMax", hits, axis=1, keepdims=0)))
        )
    return _joined(graph, parts)


def _encodings(encoder: Any, place: int, unknown: Any) -> Any:
    """The features of one column: a row for each of its categories, and a last for an unknown one."""
    levels = encoder.categories_[place]
    rows = np.array([[each[0] for each in encoder.categories_]] * (len(levels) + 1), object)
    rows[:-1, place] = levels
    if encoder.handle_unknown != "error":
        rows[-1, place] = unknown
    unnamed = copy.copy(encoder)
    vars(unnamed).pop("feature_names_in_", None)
    vars(unnamed).pop("_sklearn_output_config", None)
    with warnings.catch_warnings(action="ignore"), config_context(transform_output="default"):
        table = np.asarray(to_dense(unnamed.transform(rows)), np.float64)
    # Given these names for the columns, it calls the features "0_red", or "0" alone.
    features = unnamed.get_feature_names_out(list(map(str, range(rows.shape[1]))))
    table = table[:, [name.partition("_")[0] == str(place) for name in features]]
    if encoder.handle_unknown == "error":  # a graph can't raise, so its scores become NaN
        table[-1] = np.nan
    return table


def _words(graph: Graph, vectorizer: Any, X: Columns) -> Columns:
    return _numbers(graph, len(vectorizer.vocabulary_), word_features(graph, vectorizer, X.take([0], STRING)))


_STEPS: dict[str, Callable[[Graph, Any, Columns], Columns]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _side_by_side,
    "FeatureUnion": _side_by_side,
    "SimpleImputer": _imputer,
    "OneHotEncoder": _encoder,
    "OrdinalEncoder": _encoder,
    "VarianceThreshold": lambda graph, selector, X: X.select(selector.get_support(indices=True).tolist()),
    "CountVectorizer": _words,
    "TfidfVectorizer": _words,
}
