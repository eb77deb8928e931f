"""What a cell means as text: a hole, a category or a column's name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Texts = NDArray[Any]

TEXT = np.dtypes.StringDType()
HOLES = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
_PLAIN_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+)(?:[.,](\d*?)0*)?")


def as_texts(cells: Any, holes: Sequence[str] = HOLES) -> Texts:
    """Cells as text without stray spaces. A hole becomes the empty text."""
    cells = np.asarray(cells)
    if cells.dtype == object:
        cells = np.array(["" if cell is None else str(cell) for cell in cells], dtype=TEXT)
    texts = np.strings.strip(cells.astype(TEXT, copy=False))
    for hole in holes:
        texts[texts == hole] = ""
    return texts


def distinct(texts: Texts) -> tuple[list[str], NDArray[np.intp]]:
    """The different texts in order of appearance, and each cell's place among them."""
    places: dict[str, int] = {}
    codes = np.fromiter((places.setdefault(text, len(places)) for text in texts.tolist()), np.intp)
    return list(places), codes


def category_key(text: str) -> str:
    """What the spellings of one category share: "Male", "MALE" and "male.", or "1" and "1.0"."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if number := _PLAIN_NUMBER.fullmatch(text):
        sign, whole, fraction = number.groups("")
        return f"{sign}{whole}.{fraction}".rstrip(".")
    text = text.removesuffix(".") or text
    folded = text.casefold()
    if len(text) <= 2 and folded != "no":
        return text  # in short codes case matters: the genotypes Aa and AA
    return {"true": "1", "false": "0"}.get(folded, folded)


def categories(texts: Texts) -> tuple[list[str], NDArray[np.intp]]:
    """Like `distinct`, but the spellings of a category are merged under the commonest."""
    spellings, codes = distinct(texts)
    places: dict[str, int] = {}
    levels: list[str] = []
    merged = np.empty(len(spellings), np.intp)
    for code in np.argsort(-np.bincount(codes), kind="stable").tolist():
        merged[code] = places.setdefault(category_key(spellings[code]), len(places))
        if len(places) > len(levels):
            levels.append(spellings[code])
    return levels, merged[codes]


def places_among(levels: Sequence[str], texts: Texts) -> NDArray[np.intp]:
    """Each cell's place among `levels`, or −1."""
    places = {category_key(level): place for place, level in enumerate(levels)}
    folded = {key.casefold(): place for key, place in places.items()}
    if len(folded) < len(places):
        folded = {}
    spellings, codes = distinct(texts)
    keys = map(category_key, spellings)
    return np.array([places.get(key, folded.get(key.casefold(), -1)) for key in keys], np.intp)[codes]


def name_key(name: object) -> str:
    """Column names match whatever their letter case and spacing."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def listing(texts: Iterable[object], most: int = 8) -> str:
    """The first few texts, quoted, for a message."""
    quoted = [repr(str(text)[:40]) for text in texts]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
