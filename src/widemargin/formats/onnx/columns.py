"""A table model's preprocessing as ONNX operations."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from widemargin.formats.onnx.graph import DOUBLE, ROWS, STRING, Graph
from widemargin.preprocessing.columns import CategoryColumn, NumberColumn, Preprocessing, TextColumn
from widemargin.preprocessing.spelling import PLAIN_NUMBER, category_key, code_key

_SPACE = "[\\s\u00a0\u2000-\u200a\u202f\u3000]"
_TRUTHS = {"1": "true", "0": "false"}


def features(graph: Graph, preprocessing: Preprocessing) -> str:
    """Declare the inputs, and return the rows × features matrix that the estimator sees."""
    if preprocessing.indexed:
        columns = [column for column in preprocessing.columns if isinstance(column, NumberColumn)]
        places = np.array([int(column.name) for column in columns])
        places -= min(1, places[0])  # feature 1 is in column 0, unless there is a feature 0
        matrix = graph.input("X", DOUBLE, [ROWS, int(places[-1]) + 1])
        return graph(
            "Div", graph("Gather", matrix, places, axis=1), [float(column.scale) for column in columns]
        )
    parts = []
    for column in preprocessing.columns:
        if isinstance(column, TextColumn):
            raise ValueError(f"ONNX can't split the text of {column.name!r} into words as the model does.")
        cells = graph.input(column.name, DOUBLE if isinstance(column, NumberColumn) else STRING, [ROWS])
        if isinstance(column, NumberColumn):
            parts += _number_features(graph, cells, column)
        else:
            parts += _category_features(graph, cells, column, preprocessing.holes)
    return graph("Concat", *(graph("Unsqueeze", part, [1]) for part in parts), axis=1)


def _number_features(graph: Graph, cells: str, column: NumberColumn) -> list[str]:
    is_missing = graph("IsNaN", cells)
    filled = graph("Where", is_missing, float(column.fill), cells)
    scaled = graph("Div", graph("Sub", filled, float(column.centre)), float(column.scale))
    return [scaled, graph.number(is_missing)] if column.marks_holes else [scaled]


def _category_features(graph: Graph, cells: str, column: CategoryColumn, missing: Iterable[str]) -> list[str]:
    def matches(patterns: Iterable[str]) -> str:
        return graph("RegexFullMatch", cells, pattern=f"{_SPACE}*(?:{'|'.join(patterns)}){_SPACE}*")

    is_missing = matches(["", *map(re.escape, missing)])
    is_known = graph("Not", is_missing)
    keys = Counter(map(category_key, column.levels))
    case_matters = len({key.casefold() for key in keys}) < len(keys)

    def spellings(level: str) -> list[str]:
        if keys[category_key(level)] == 1:
            return _spellings(level, case_matters)
        # Codes such as 1.1 and 1.10 count as they are written.
        return [
            rf"\+?{re.escape(code_key(level))}(?:\.0*)?"
            if PLAIN_NUMBER.fullmatch(level)
            else re.escape(level)
        ]

    return [
        graph.number(graph("And", is_known, matches(spellings(level))) if level else is_missing)
        for level in column.levels
    ]


def _spellings(level: str, case_matters: bool) -> list[str]:
    """Patterns for the texts that `category_key` takes for this level, since ONNX can't run that function."""
    key = category_key(level)
    flag = "" if case_matters and len(key) <= 2 and key != "no" else "i"
    patterns = [re.escape(level), f"(?{flag}:{f'{_SPACE}+'.join(map(re.escape, key.split()))})\\.?"]
    if key in _TRUTHS:
        patterns.append(f"(?i:{_TRUTHS[key]})\\.?")
    if number := re.fullmatch(r"(-?)(\d+)(?:\.(\d+))?", key):
        sign, whole, fraction = number.groups()
        patterns.append(
            (sign or r"\+?") + f"0*{whole}" + (f"[.,]{fraction}0*" if fraction else "(?:[.,]0*)?")
        )
    return patterns
