"""Numbers as spreadsheets write them: with either decimal mark, thousands, a currency or a per cent sign."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.preprocessing.cells import Cells, distinct, is_text

# Among numbers these are missing values too. Among words they may be categories.
_BLANKS = {"-", "--", "–", "—", ".", "na", "n/a", "nan", "none", "null", "missing"}
_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_SHAPES = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?"
    )
    for mark, thousands in (".,", ",.")
}
_BARE = re.compile(r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$")
# The range is Unicode's block of currency signs, such as € and ₹.
_CURRENCY = re.compile(r"\s*(?:(?:us|ca|au|nz|hk|nt|mx|[acrs])?\$|[£¥฿\u20a0-\u20bf])\s*")


def read_number(text: str, decimal: str) -> float | None:
    """The value of a cell: NaN if it is missing, and None if it isn't a number."""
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
    return bool(_BARE.fullmatch(text)) or any(
        value == value for mark in ".," if (value := read_number(text, mark)) is not None
    )


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the cells need, or None if none of them tells."""
    lead = 0
    for text in texts:
        if "." in text or "," in text:
            lead += (read_number(text, ".") is not None) - (read_number(text, ",") is not None)
    return None if lead == 0 else "." if lead > 0 else ","


def read_numbers(
    cells: Cells, decimal: str | None, missing: Sequence[str]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The value of each cell, NaN if it is missing, and which cells aren't numbers.

    If neither `decimal` nor the cells settle the mark, 1,234 is no number.
    """
    odd = np.zeros(len(cells), bool)
    if not is_text(cells):
        values = np.array(cells, np.float64)
    else:
        values, others = _bare_numbers(cells, decimal, missing)
        if len(others):
            spellings, codes = distinct(cells.take(others), missing)
            has_commas = any("," in text for text in spellings)
            mark = decimal or (decimal_mark(distinct(cells, missing)[0]) if has_commas else ".")
            if mark == "," and decimal is None:
                return read_numbers(cells, mark, missing)
            read = [read_number(text, mark or ".") if mark or "," not in text else None for text in spellings]
            values[others] = np.array(read, np.float64)[codes]
            odd[others] = np.array([value is None for value in read])[codes]
    for code in _missing_numbers(tuple(missing)):
        values[values == code] = np.nan
    return values, odd


@cache
def _missing_numbers(missing: tuple[str, ...]) -> list[float | None]:
    """Codes such as -999, which are missing however they are written."""
    return [read_number(text, ".") for text in missing if is_number(text)]


def _bare_numbers(
    texts: Cells, decimal: str | None, missing: Sequence[str]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """The values of the cells that are digits and a decimal mark, read by Arrow; and the other rows."""
    if decimal == ",":  # where a point separates thousands, so Arrow mustn't take it
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "'"), ",", ".")
    with suppress(pa.ArrowInvalid):
        absent = pc.is_in(texts, pa.array(missing, texts.type))
        filled = pc.if_else(absent, None, texts) if absent.true_count else texts
        filled[:100].cast(pa.float64())  # a cast is slow to fail, so a few rows go first
        return np.array(filled.cast(pa.float64())), np.empty(0, np.intp)
    texts = pc.ascii_trim_whitespace(texts)
    values = np.array(
        pc.if_else(pc.match_substring_regex(texts, _BARE.pattern), texts, None).cast(pa.float64())
    )
    return values, np.flatnonzero(np.isnan(values))
