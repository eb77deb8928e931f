"""A table model's preprocessing as a model file holds it."""

import math
from typing import Any

from sklearn.base import is_classifier

from widemargin.formats.consistency import are_numbers, are_texts, require
from widemargin.formats.values import decode_fields, encode_fields
from widemargin.preprocessing.columns import CategoryColumn, NumberColumn, Preprocessing, Target, TextColumn

_COLUMNS: dict[str, Any] = {"number": NumberColumn, "category": CategoryColumn, "text": TextColumn}


def preprocessing_record(preprocessing: Preprocessing) -> dict[str, Any]:
    kinds = {kind: name for name, kind in _COLUMNS.items()}
    return encode_fields(vars(preprocessing) | {"columns": None, "target": None}) | {
        "columns": [
            {"kind": kinds[type(column)]} | encode_fields(vars(column)) for column in preprocessing.columns
        ],
        "target": preprocessing.target and encode_fields(vars(preprocessing.target)),
    }


def read_preprocessing(record: dict[str, Any], estimator: Any) -> Preprocessing:
    columns = tuple(_COLUMNS[column.pop("kind")](**decode_fields(column)) for column in record.pop("columns"))
    target = record.pop("target")
    target = None if target is None else Target(**decode_fields(target))
    preprocessing = Preprocessing(columns, target, **decode_fields(record))
    _check(preprocessing, estimator)
    return preprocessing


def _check(preprocessing: Preprocessing, estimator: Any) -> None:
    columns, target = preprocessing.columns, preprocessing.target
    names = tuple(column.name for column in columns)
    require(all(map(are_texts, (names, preprocessing.file_columns, preprocessing.holes))), "names")
    for column in columns:
        if isinstance(column, NumberColumn):
            require(are_numbers(column.centre, column.scale) and column.scale > 0, "scaling")
            require(isinstance(column.fill, int | float) and not math.isinf(column.fill), "filling")
            require(isinstance(column.low, int | float) and isinstance(column.high, int | float), "ranges")
        elif isinstance(column, TextColumn):
            require(are_texts(column.words) and not preprocessing.indexed, "vocabulary")
            require(len(set(column.words)) == len(column.words) == len(column.idf) > 0, "vocabulary")
            require(isinstance(column.idf, tuple) and are_numbers(*column.idf), "vocabulary")
        else:
            require(are_texts(column.levels) and not preprocessing.indexed, "categories")
    require(len(preprocessing.feature_names) == estimator.n_features_in_, "number of features")
    if preprocessing.indexed:
        indices = list(map(int, names))
        require(indices == sorted(set(indices)) and 0 <= indices[0] <= indices[-1] < 2**31, "feature indices")
    if target is not None:
        classes = len(estimator.classes_) if is_classifier(estimator) else 0
        require(are_texts(target.labels) and len(target.labels) == classes, "labels")
        require(target.positive in ("", *target.labels), "labels")
        require(
            are_texts((target.name, target.scoring)) and are_numbers(target.centre, target.scale), "target"
        )
