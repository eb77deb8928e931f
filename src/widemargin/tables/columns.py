"""What each column is: numbers, categories, or something to leave out."""

import re
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from widemargin.preprocessing.cells import Texts, as_texts, categories, counted, distinct, listing
from widemargin.preprocessing.numbers import is_number, read_numbers
from widemargin.preprocessing.table import Table

FEW_VALUES = 12
MOST_LEVELS = 100

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_]|^(unnamed: 0|index|row ?n\w+|__index.*)$)|[a-z]I[dD]$"
)
# These may name a quantity too, as in "Reynolds number", so they count only if the values look issued.
_SERIAL_NAME = re.compile(r"(?i:(^|[\W_])(no\.?|nr\.?|number|code|phone|ssn|sku)$)|[a-z](No|Number|Code)$")
# A number with something beside it: "12 mm", "<0.5", "(40)", "USD 3.50", but not "Store 3" or "#17"
_NEAR_NUMBER = re.compile(r"([^\w#]{0,3}|[A-Z]{3} (?=\d+[.,]))\d[\d., ]*(\D{0,12})")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ T]\d\d?:.*)?",
    re.IGNORECASE,
)


class Kind(StrEnum):
    NUMBERS = "numbers"
    CATEGORIES = "categories"
    LEFT_OUT = "left out"


@dataclass(frozen=True)
class Decision:
    name: str
    kind: Kind
    detail: str = ""


def decide(
    table: Table, name: str, asked: Kind | None, holes: tuple[str, ...]
) -> tuple[Decision, Texts | None]:
    """The decision on a column, and its cells as numbers or as tidy text unless it is left out."""
    if asked is Kind.LEFT_OUT:
        return Decision(name, asked, "as asked"), None
    if asked is Kind.NUMBERS or (asked is None and holds_numbers(table, name, holes)):
        values = table.numbers(name, holes, ". For the whole column there are --categorical and --drop")
        if asked is None and (reason := _useless_numbers(name, values, alone=len(table.columns) == 1)):
            return Decision(name, Kind.LEFT_OUT, reason), None
        count = int(np.isnan(values).sum())
        return Decision(
            name, Kind.NUMBERS, f"{counted(count, 'hole')}, filled with the median" * (count > 0)
        ), values

    texts = as_texts(table.columns[name], holes)
    filled = texts[texts != ""]
    levels, _ = categories(filled)
    if asked is None and (reason := _useless_words(levels, len(filled), len(texts))):
        return Decision(name, Kind.LEFT_OUT, reason), None
    details = [listing(levels, 4)]
    if len(levels) > MOST_LEVELS:
        details.append(f"at most the {MOST_LEVELS} commonest are told apart")
    if asked is None and (words := [level for level in levels if not is_number(level)]) != levels:
        details.append(f"not numbers because of {listing(words, 2)}")
    if len(filled) < len(texts):
        details.append(f"{counted(len(texts) - len(filled), 'hole')}, as a category")
    return Decision(name, Kind.CATEGORIES, "; ".join(details)), texts


def holds_numbers(table: Table, name: str, holes: tuple[str, ...], strictly: bool = True) -> bool:
    """Whether a column is meant as numbers, even if some cells can't be read as such.

    Numbers with a word among a few values, as in 1, 2, "3+", are categories, unless the word is a rare slip.
    """
    values, odd = read_numbers(table.columns[name], table.decimal, holes)
    if not odd.any():
        # A column of nothing but "-" and "none" holds words.
        return not np.isnan(values).all() or not (as_texts(table.columns[name], holes) != "").any()
    others, _ = distinct(as_texts(table.columns[name][odd], holes))
    near = [match for text in others if not _DATE.fullmatch(text) and (match := _NEAR_NUMBER.fullmatch(text))]
    units = {match.groups() for match in near}  # a column has few; "12 Elm Road" is no measurement
    words = len(others) - len(near) * (len(units) <= 5)
    numbers = len(np.unique(values[~np.isnan(values)])) + len(others) - words
    if all(map(is_number, others)):
        return True
    if numbers > (FEW_VALUES if strictly else 2 * FEW_VALUES):
        return words <= max(5, numbers / 10) or odd.mean() < 0.1
    return odd.sum() <= max(1, len(odd) / 200) and (~np.isnan(values)).sum() > odd.sum()


def _useless_numbers(name: str, values: NDArray[np.float64], alone: bool) -> str | None:
    filled = values[~np.isnan(values)]
    different = np.unique(filled)
    if len(different) == 0:
        return "empty"
    if len(different) == 1 and len(filled) == len(values):
        return "the same in every row"
    if alone or (different != np.round(different)).any():
        return None
    if _IDENTIFIER_NAME.search(name) and len(different) > 0.5 * len(values):
        return "an identifier"
    if len(different) == len(values) >= 20:
        if _SERIAL_NAME.search(name) and different[-1] < 10 * different[0]:
            return "an identifier"
        span, steps = np.ptp(different), np.diff(values)
        # A measurement that was packed so closely, and at uneven steps, would have had ties.
        has_gaps = span < len(values) ** 2 / 20 and np.ptp(steps) > 0
        counts_up = len(values) >= 50 and (steps > 0).all() and (has_gaps or different[0] >= 1e4)
        if span < 1.1 * len(values) or counts_up:
            return "an identifier: it numbers the rows"
    return None


def _useless_words(levels: list[str], filled: int, rows: int) -> str | None:
    if len(levels) == 1 and filled == rows:
        return "the same in every row"
    sample = levels[:100]
    if 2 * sum(bool(_DATE.fullmatch(level)) for level in sample) > len(sample):
        return "dates; to use them, add the year, month or age as a column"
    words = sum(len(level.split()) for level in sample) / len(sample)
    if len(levels) == filled >= 6 or (len(levels) > 20 and len(levels) > filled / (2 if words < 5 else 10)):
        what = "free text" if words > 2 else "an identifier"
        return f"{what}: {len(levels):,} different values in {counted(filled, 'row')}"
    return None
