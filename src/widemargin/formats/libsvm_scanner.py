"""The compiled scanner for rows of the form `label index:value ...`."""

import numpy as np
from numpy.typing import NDArray

from widemargin.runtime.compiling import compiled, internal

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]

LARGEST_INDEX = 2**31 - 2
FINE, BAD_LABEL, BAD_PAIR, BAD_ORDER, BAD_INDEX = range(5)
NEWLINE, SPACE, TAB, HASH, COLON, PLUS, MINUS, POINT, ZERO, NINE, E, Q, I, D = b"\n \t#:+-.09eqid"  # noqa: E741
POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # all exact
EXACT = 2**53


@internal
def _digits(text: Bytes, at: int, number: int) -> tuple[int, int]:
    """Append the digits at `at` to `number`, which stops growing once it is too long to be exact."""
    while ZERO <= text[at] <= NINE:
        if number < EXACT:
            number = number * 10 + (text[at] - ZERO)
        at += 1
    return at, number


@internal
def _ends_word(byte: int) -> bool:
    return (byte == SPACE) | (byte == NEWLINE) | (byte == TAB) | (byte == HASH)


@internal
def _number(text: Bytes, start: int, long_numbers: Bytes) -> tuple[int, float]:
    """The end of the decimal number at `start` (−1 if there is none) and its value.

    One product or quotient of exact floats rounds correctly. Any other number is copied to the same place in
    `long_numbers`, and reads as NaN for now.
    """
    first = start + (text[start] == PLUS or text[start] == MINUS)
    at, mantissa = _digits(text, first, 0)
    count, exponent = at - first, 0
    if text[at] == POINT:
        first = at + 1
        at, mantissa = _digits(text, first, mantissa)
        count, exponent = count + at - first, first - at
    if text[at] | 32 == E:
        first = at + 1 + (text[at + 1] == PLUS or text[at + 1] == MINUS)
        at, power = _digits(text, first, 0)
        exponent += -power if text[first - 1] == MINUS else power
        count *= at > first
    if count == 0 or not _ends_word(text[at]):
        return -1, 0.0
    if mantissa >= EXACT or not -22 <= exponent <= 22:
        for position in range(start, at):
            long_numbers[position] = text[position]
        return at, np.nan
    size = mantissa / POWERS_OF_TEN[-exponent] if exponent < 0 else mantissa * POWERS_OF_TEN[exponent]
    return at, -size if text[start] == MINUS else size


@compiled
def scan(
    text: Bytes,
    leading: int,
    numbers: Floats,
    indices: NDArray[np.int32],
    row_ends: NDArray[np.int64],
    long_numbers: Bytes,
) -> tuple[int, int, int]:
    """Fill `numbers` and `indices` with every field of `text`, which ends in a newline, in order.

    The `leading` plain numbers of a row get the index −1; a row has all of them or none.
    Returns the rows read, the fault, and the position of the word at fault.
    """
    rows = fields = at = row_start = 0
    previous = -1
    while at < len(text):
        byte, seen = text[at], fields - row_start
        if (byte == SPACE) | (byte == TAB):
            at += 1
        elif byte == HASH:
            while text[at] != NEWLINE:
                at += 1
        elif byte == NEWLINE:
            if seen:
                if seen < leading:
                    return rows, BAD_LABEL, at
                rows += 1
                row_ends[rows] = row_start = fields
            at, previous = at + 1, -1
        elif seen == 1 and byte == Q and text[at + 1] == I and text[at + 2] == D and text[at + 3] == COLON:
            while not _ends_word(text[at]):
                at += 1
        else:
            colon, index = _digits(text, at, 0)
            is_pair = colon > at and text[colon] == COLON
            wants_label = seen < leading and not (is_pair and seen == 0)
            start = colon + 1 if is_pair else at
            while (text[start] == SPACE) | (text[start] == TAB):  # LIBSVM takes "1: 0.5"
                start += 1
            end, number = _number(text, start, long_numbers)
            if end < 0 or is_pair == wants_label:
                return rows, BAD_LABEL if wants_label else BAD_PAIR, at
            if is_pair:
                if index <= previous or index > LARGEST_INDEX:
                    return rows, BAD_ORDER if index <= previous else BAD_INDEX, at
                previous = index
            numbers[fields], indices[fields] = number, previous
            at, fields = end, fields + 1
    return rows, FINE, at
