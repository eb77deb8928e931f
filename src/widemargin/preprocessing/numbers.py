"""Numbers as spreadsheets write them: with either decimal mark, thousands, a currency or a per cent sign."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import as_texts, distinct

# Among numbers these are holes too. Among words they may be categories.
_BLANKS = {"-", "--", "–", "—", ".", "na", "n/a", "nan", "none", "null", "missing"}
_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_SHAPES = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?"
    )
    for mark, thousands in (".,", ",.")
}
# The range is Unicode's block of currency signs, such as € and ₹.
_CURRENCY = re.compile(r"\s*(?:(?:us|ca|au|nz|hk|nt|mx|[acrs])?\$|[£¥฿\u20a0-\u20bf])\s*")


def read_number(text: str, decimal: str) -> float | None:
    """The value of a cell: NaN for a hole, and None if it isn't a number."""
    text = unicodedata.normalize("NFKC", text).strip().casefold().replace("−", "-")
    if not text or text in _BLANKS or text in _ERRORS:
        return math.nan
    if text.lstrip("+-") in ("inf", "infinity"):
        return -math.inf if text[0] == "-" else math.inf
    divisor = 100 if text.endswith("%") else 1
    text = _CURRENCY.sub("", text.removesuffix("%").rstrip(), count=1)
    if not _SHAPES[decimal].fullmatch(text):
        return None
    return float(re.sub(rf"[^-+\de{decimal}]", "", text).replace(",", ".")) / divisor


def is_number(text: str) -> bool:
    """Whether the text is a number under either decimal mark."""
    return any(value == value for mark in ".," if (value := read_number(text, mark)) is not None)


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the cells need, or None if none of them tells."""
    lead = 0
    for text in texts:
        if "." in text or "," in text:
            lead += (read_number(text, ".") is not None) - (read_number(text, ",") is not None)
    return None if lead == 0 else "." if lead > 0 else ","


def read_numbers(
    cells: Any, decimal: str | None, holes: Sequence[str]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The value of each cell, NaN for a hole, and which cells aren't numbers.

    If neither `decimal` nor the cells settle the mark, 1,234 is no number.
    """
    cells = np.asarray(cells)
    odd = np.zeros(len(cells), bool)
    if cells.dtype.kind in "biuf":
        values = cells.astype(np.float64)
    else:
        texts = as_texts(cells, holes)
        try:
            values = _plain_numbers(texts, decimal)
        except ValueError:
            spellings, codes = distinct(texts)
            mark = decimal or decimal_mark(spellings)
            read = [read_number(text, mark or ".") if mark or "," not in text else None for text in spellings]
            values = np.array(read, np.float64)[codes]
            odd = np.array([value is None for value in read])[codes]
    for hole in filter(is_number, holes):  # such as -999, however it is written
        values[values == read_number(hole, ".")] = np.nan
    return values, odd


def _plain_numbers(texts: NDArray[Any], decimal: str | None) -> NDArray[np.float64]:
    """The quick way, for a column of bare numbers."""
    # NumPy would read 1_2 as twelve, and 1.234 as little more than one.
    for misread in "_." if decimal == "," else "_":
        if (np.strings.find(texts, misread) >= 0).any():
            raise ValueError
    texts = np.strings.replace(texts, ",", ".") if decimal == "," else texts.copy()
    texts[texts == ""] = "nan"
    return texts.astype(np.float64)
