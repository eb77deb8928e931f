"""A column's cells as text. Python sees each different value once, and Arrow does the rest."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.preprocessing.spelling import PLAIN_NUMBER, category_key, code_key, find_levels

Cells = Any  # a NumPy array of numbers, or an Arrow array of numbers or of text
Codes = NDArray[np.intp]

TEXT = pa.large_string()


def as_cells(values: Any) -> Cells:
    """A list, or a column of a data frame, as `Cells`."""
    values = np.asarray(values)
    if values.dtype.kind in "biuf":
        return values
    return pa.array([None if value is None else str(value) for value in values], TEXT)


def is_text(cells: Cells) -> bool:
    return isinstance(cells, pa.Array) and cells.type in (TEXT, pa.string())


def distinct(cells: Cells, missing: Sequence[str] = ()) -> tuple[list[str], Codes]:
    """The different texts, stripped and in order of appearance, and each cell's place among them.

    A missing value is the empty text.
    """
    coded = pa.array(cells).dictionary_encode(null_encoding="encode")
    values = coded.dictionary
    # NumPy writes a float32 with the digits that it has, and Python with those of a float64.
    values = values.to_numpy(False) if pa.types.is_floating(values.type) else values.to_pylist()
    texts = ("" if value is None else str(value).strip() for value in values)
    places: dict[str, int] = {}
    merged = [places.setdefault("" if text in missing else text, len(places)) for text in texts]
    return list(places), np.array(merged, np.intp)[coded.indices.to_numpy()]


def categories(cells: Cells, missing: Sequence[str] = ()) -> tuple[list[str], Codes]:
    """Like `distinct`, but the spellings of a category are merged under the commonest, which comes first."""
    spellings, codes = distinct(cells, missing)
    has_words = any(text and not PLAIN_NUMBER.fullmatch(text) for text in spellings)
    key = code_key if has_words else category_key
    places: dict[str, int] = {}
    levels: list[str] = []
    merged = np.empty(len(spellings), np.intp)
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        merged[code] = places.setdefault(key(spellings[code]), len(places))
        if len(places) > len(levels):
            levels.append(spellings[code])
    return levels, merged[codes]


def places_among(levels: Sequence[str], cells: Cells, missing: Sequence[str]) -> tuple[list[str], Codes]:
    """`levels` followed by the texts that are none of them, and each cell's place in that list."""
    spellings, codes = distinct(cells, missing)
    places = np.array(find_levels(levels, spellings), np.intp)
    others = np.flatnonzero(places < 0)
    places[others] = len(levels) + np.arange(len(others))
    return [*levels, *(spellings[other] for other in others)], places[codes]


def are_filled(texts: Sequence[str], codes: Codes) -> NDArray[np.bool_]:
    return codes != (texts.index("") if "" in texts else -1)


def evenly_spaced(cells: Cells, most: int) -> Cells:
    """A sample that is the same each time."""
    return cells if len(cells) <= most else cells.take(_spaced_rows(len(cells), most))


@lru_cache(maxsize=4)
def _spaced_rows(count: int, most: int) -> Codes:
    """An irrational step can't fall in with a pattern of rows."""
    return np.unique((np.arange(most) * (5**0.5 - 1) / 2 % 1 * count).astype(np.intp))
