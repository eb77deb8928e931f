"""Columns that name a row or a group of rows, known by their name or by the shape of their values."""

import re

import numpy as np
from numpy.typing import NDArray

# With fewer values than two for each of five folds, a column such as region_id holds categories.
FEWEST_NAMED_GROUPS = 10
FEWEST_GROUPS = 21  # where the name is less plain
MOST_LEVELS = 100  # that a column of categories tells apart

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|[ug]uid|key)$|^id[\W_]|^(unnamed: 0|index|row ?n\w+|__index.*)$)|[a-z]I[dD]$"
)
# These may name a quantity too, as in "Reynolds number", so they count only if the values look issued.
_SERIAL_NAME = re.compile(r"(?i:(^|[\W_])(no\.?|nr\.?|number|code|phone|ssn|sku)$)|[a-z](No|Number|Code)$")
_OWNER_NAME = re.compile(
    r"(customer|cust|client|patient|subject|participant|respondent|user|account|member|person|student|employee"
    r"|household|session|speaker|author)[\W_]?(id|no\.?|nr\.?|num|number|code|name|ref|#)?|e-?mail|name",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"(\D+)\d{3,}")
_HASH_OR_ADDRESS = re.compile(r"[\da-f-]{8,}|\S+@\S+", re.IGNORECASE)
_CALENDAR = re.compile(r"(19|20)\d\d(0\d|1[0-2])([0-3]\d)?")


def _is_named(name: str, count: int) -> bool:
    if not _IDENTIFIER_NAME.search(name):
        return count >= FEWEST_GROUPS and bool(_OWNER_NAME.fullmatch(name))
    is_vague = name.lower().endswith(("key", "index"))  # a song has a key, and sunlight an index
    return count > MOST_LEVELS if is_vague else count >= FEWEST_NAMED_GROUPS


def numbers_identify(name: str, values: NDArray[np.float64], different: NDArray[np.float64]) -> bool:
    """`different` are the sorted `values` that aren't missing."""
    count, span = len(different), np.ptp(different)
    if (different != np.round(different)).any():
        return False
    if _is_named(name, count) or (_IDENTIFIER_NAME.search(name) and count > len(values) / 2):
        return True
    if count < FEWEST_GROUPS - 1:
        return False
    same_length = different[-1] < 10 * different[0]
    if count < len(values):
        is_serial = _SERIAL_NAME.search(name) and not name.lower().endswith("code")  # a postcode is a place
        return same_length and _are_issued(different, bool(is_serial), len(values))
    steps = np.diff(values)
    # A measurement that was packed so closely, and at uneven steps, would have had ties.
    has_gaps = span < count**2 / 20 and np.ptp(steps) > 0
    counts_up = count >= 50 and (steps > 0).all() and (has_gaps or different[0] >= 1e4)
    return bool((_SERIAL_NAME.search(name) and same_length) or span < 1.1 * count or counts_up)


def _are_issued(different: NDArray[np.float64], is_serial: bool, rows: int) -> bool:
    """Whether repeated numbers were handed out, in turn or at random. Amounts are rounded, or they bunch."""
    count, span = len(different), np.ptp(different)
    if rows < 2 * count or different[-1] > 2**62 or np.gcd.reduce(np.diff(different).astype(np.int64)) > 1:
        return False
    if all(_CALENDAR.fullmatch(f"{value:.0f}") for value in different[[0, count // 2, -1]]):
        return False
    # Kolmogorov's test, which uniform numbers fail once in a thousand times
    is_even = np.abs((different - different[0]) / span - np.linspace(0, 1, count)).max() < 1.95 / count**0.5
    shortest = 1e3 if is_serial else 1e4 if span < count else 1e5
    return bool(is_even and different[0] >= shortest)


def words_identify(name: str, levels: list[str], count: int, filled: int) -> bool:
    """`levels` are some of the `count` different texts in `filled` cells."""
    if _is_named(name, count) or count == filled >= 6 or count > max(FEWEST_GROUPS - 1, filled / 2):
        return True
    if count < FEWEST_GROUPS or re.search(r"(?i)zip|post|code$", name):
        return False
    if count > MOST_LEVELS and len({re.sub(r"\d+", "0", level) for level in levels}) == 1:
        return True  # "C7" or "Customer 7", and too many to be categories
    prefixes = {match and match[1] for match in map(_SERIAL.fullmatch, levels)}
    return (len(prefixes) == 1 and None not in prefixes) or all(map(_HASH_OR_ADDRESS.fullmatch, levels))
