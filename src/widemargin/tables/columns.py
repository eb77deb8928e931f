"""What each column is: numbers, categories, text, or something to leave out."""

import re
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from widemargin.preprocessing.cells import Cells, are_filled, categories, distinct, evenly_spaced, is_text
from widemargin.preprocessing.numbers import is_number, read_numbers
from widemargin.preprocessing.spelling import counted, listing
from widemargin.preprocessing.table import Table
from widemargin.tables.identifiers import MOST_LEVELS, numbers_identify, words_identify

FEW_VALUES = 12
SAMPLE_CELLS = 20_000  # enough to judge a column by, and few enough for Python

_TEXT_NAME = re.compile(r"text|review|comment|message|description|title|body|tweet|sentence|query", re.I)
_NAME_NAME = re.compile(r"name|address|street", re.IGNORECASE)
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
    TEXT = "text"
    GROUP = "group"
    TIME = "time"
    LEFT_OUT = "left out"


FEATURES = (Kind.NUMBERS, Kind.CATEGORIES, Kind.TEXT)
IDENTIFIER = "an identifier"


@dataclass(frozen=True)
class Decision:
    name: str
    kind: Kind
    detail: str = ""


def decide(table: Table, name: str, asked: Kind | None, missing: tuple[str, ...]) -> tuple[Decision, Cells]:
    """The decision on a column, and its cells: as floats if they are used as numbers."""
    cells = table.columns[name]
    if asked not in (None, Kind.NUMBERS, Kind.CATEGORIES):
        return Decision(name, asked, "as asked"), cells
    if asked is Kind.NUMBERS or (asked is None and holds_numbers(table, name, missing)):
        values = table.numbers(name, missing, ". For the whole column there are --categorical and --drop")
        absent = np.isnan(values)
        different = np.unique(values[~absent])
        if asked is None and len(different) + absent.any() == 1:
            return Decision(
                name, Kind.LEFT_OUT, "the same in every row" if len(different) else "empty"
            ), cells
        if asked is None and len(table.columns) > 1 and numbers_identify(name, values, different):
            return Decision(name, Kind.LEFT_OUT, IDENTIFIER), cells
        filling = f"{counted(int(absent.sum()), 'missing value')}, filled with the median"
        return Decision(name, Kind.NUMBERS, filling if absent.any() else ""), values

    spellings, codes = distinct(cells, missing)
    filled = int(are_filled(spellings, codes).sum())
    # Merging spellings is slow, and can't bring so many down to a few.
    levels = spellings if len(spellings) > SAMPLE_CELLS else categories(cells, missing)[0]
    levels = [level for level in levels if level]
    if asked is None and (decision := _unless_categories(name, levels, filled, len(cells))):
        return decision, cells
    details = [listing(levels, 4)]
    if len(levels) > MOST_LEVELS:
        details.append(f"at most the {MOST_LEVELS} commonest are told apart")
    if asked is None and (words := [level for level in levels if not is_number(level)]) != levels:
        details.append(f"not numbers because of {listing(words, 2)}")
    if filled < len(cells):
        details.append(f"{counted(len(cells) - filled, 'missing value')}, as a category")
    return Decision(name, Kind.CATEGORIES, "; ".join(details)), cells


def holds_numbers(table: Table, name: str, missing: tuple[str, ...], strictly: bool = True) -> bool:
    """Whether a column is meant as numbers, even if some cells can't be read as such.

    Numbers with a word among a few values, as in 1, 2, "3+", are categories, unless the word is a rare slip.
    """
    if not is_text(cells := table.columns[name]):
        return True
    cells = evenly_spaced(cells.drop_null() if len(cells) > SAMPLE_CELLS else cells, SAMPLE_CELLS)
    values, odd = read_numbers(cells, table.decimal, missing)
    if not odd.any():
        # A column of nothing but "-" and "none" holds words.
        return not np.isnan(values).all() or not any(distinct(cells, missing)[0])
    others, _ = distinct(cells.filter(odd))
    near = [match for text in others if not _DATE.fullmatch(text) and (match := _NEAR_NUMBER.fullmatch(text))]
    units = {match.groups() for match in near}  # a column has few; "12 Elm Road" is no measurement
    words = len(others) - len(near) * (len(units) <= 5)
    numbers = len(np.unique(values[~np.isnan(values)])) + len(others) - words
    if all(map(is_number, others)):
        return True
    if numbers > (FEW_VALUES if strictly else 2 * FEW_VALUES):
        return words <= max(5, numbers / 10) or odd.mean() < 0.1
    return odd.sum() <= max(1, len(odd) / 200) and (~np.isnan(values)).sum() > odd.sum()


def _unless_categories(name: str, levels: list[str], filled: int, rows: int) -> Decision | None:
    if len(levels) == 1 and filled == rows:
        return Decision(name, Kind.LEFT_OUT, "the same in every row")
    sample = levels[:: len(levels) // 200 + 1]
    if 2 * sum(bool(_DATE.fullmatch(level)) for level in sample) > len(sample):
        return Decision(name, Kind.LEFT_OUT, "dates; to use them, add the year or age as a column, or --time")
    identifies = words_identify(name, sample, len(levels), filled)
    is_varied = identifies or len(levels) > min(MOST_LEVELS, max(20, filled / 10))
    if is_varied and _are_sentences(name, sample):
        return Decision(name, Kind.TEXT, "TF-IDF of its words")
    counts = f"{len(levels):,} different values in {counted(filled, 'row')}"
    return Decision(name, Kind.LEFT_OUT, f"{IDENTIFIER}: {counts}") if identifies else None


def _are_sentences(name: str, texts: list[str]) -> bool:
    """Names and addresses are short, and most of their words have a capital."""
    words = [word for text in texts for word in text.split() if re.search(r"[^\W\d_]{2}", word)]
    length = len(words) / len(texts)
    if _NAME_NAME.search(name):
        return False
    if _TEXT_NAME.search(name):
        return length >= 1.5
    return length >= 6 or (length >= 3 and 2 * sum(word[0].isupper() for word in words) < len(words))
