"""Which texts mean the same: a missing value, a category or a column's name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
PLAIN_NUMBER = re.compile(r"(?:\+|(-))?0*(\d+)(?:[.,](\d*?)0*)?")


def category_key(text: str) -> str:
    """What the spellings of one category share: "Male", "MALE" and "male.", or "1" and "1.0"."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if number := PLAIN_NUMBER.fullmatch(text):
        sign, whole, fraction = number.groups("")
        return f"{sign}{whole}.{fraction}".rstrip(".")
    text = text.removesuffix(".") or text
    folded = text.casefold()
    if len(text) <= 2 and folded != "no":
        return text  # in short codes case matters: the genotypes Aa and AA
    return {"true": "1", "false": "0"}.get(folded, folded)


def code_key(text: str) -> str:
    """Like `category_key`, but digits count as written: among words, 1.1 and 1.10 are two codes."""
    return re.sub(r"^\+|\.0*$", "", text) if PLAIN_NUMBER.fullmatch(text) else category_key(text)


def find_levels(levels: Sequence[str], texts: Iterable[str]) -> list[int]:
    """Each text's place among `levels`, or −1. The strictest spelling rule that matches decides."""
    places = [-1] * len(texts := list(texts))
    for key in code_key, category_key, lambda text: category_key(text).casefold():
        known: dict[str, int] = {}
        for place, level in enumerate(map(key, levels)):
            known[level] = -1 if level in known else place
        places = [known.get(key(text), -1) if at < 0 else at for text, at in zip(texts, places, strict=True)]
    return places


def name_key(name: object) -> str:
    """Column names match whatever their letter case and spacing."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def listing(texts: Iterable[object], most: int = 8) -> str:
    """The first few texts, quoted, for a message."""
    quoted = [repr(str(text)[:40]) for text in texts]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
