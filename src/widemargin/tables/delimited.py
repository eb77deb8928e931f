"""CSV, TSV and the like. DuckDB sniffs the dialect; the csv module gives each row with its line."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import duckdb
import numpy as np

from widemargin.preprocessing.cells import TEXT, counted
from widemargin.preprocessing.table import Table
from widemargin.tables.database import connect, literal_path
from widemargin.tables.layout import ReadOptions, Row, find_decimal, find_layout

BATCH_CELLS = 200_000
HEAD_CHARACTERS = 1 << 20
HEAD_ROWS = 2000
MOST_COLUMNS = 100_000
LONGEST_CELL = 16 << 20
_SNIFF = """
    SELECT Delimiter FROM sniff_csv(
        ?, quote='"', escape='"', comment='', all_varchar=true,
        null_padding=true, strict_mode=false, parallel=false
    )
"""


def read_delimited(stream: IO[str], options: ReadOptions, tell: Callable[[str], None]) -> Iterator[Table]:
    skipped = sum(1 for _ in islice(stream, options.skip or 0))
    head = stream.readlines(HEAD_CHARACTERS) + list(islice(stream, 20))
    separator = options.separator or _sniff_separator(head)
    rows = _rows(chain(head, stream), separator, skipped)
    first = list(islice(rows, min(HEAD_ROWS, len(head))))
    lines = [line for line, row in first if _has_text(row)]
    sample = [[cell.strip() for cell in row] for _, row in first if _has_text(row)]
    if not sample:
        raise ValueError("the file is empty")
    if max(map(len, sample)) > MOST_COLUMNS:
        raise ValueError(f"a table may have at most {MOST_COLUMNS:,} columns; LIBSVM text may have more")

    layout = find_layout(sample, options)
    names, top, width = layout.names, lines[layout.title_rows], len(layout.names)
    if layout.title_rows:
        tell(f"The table starts at line {top}; --skip N overrides that.")
    if not layout.has_header and options.header is None:
        tell(f"Found no header, so the columns are {names[0]} to {names[-1]}; --header overrides that.")
    body = sample[layout.title_rows + layout.has_header :]
    decimal = options.decimal or find_decimal(body, names, separator, options)

    rows = chain(((line, row) for line, row in first if line >= top + layout.has_header), rows)
    empty = first_empty = 0
    while batch := list(islice(rows, max(BATCH_CELLS // width, 256))):
        kept = {line: row for line, row in batch if _has_text(row) or len(row) == width == 1}
        if emptied := [line for line, row in batch if line not in kept and (len(row) > 1 or width == 1)]:
            empty, first_empty = empty + len(emptied), first_empty or emptied[0]
        if kept:
            cells = [row if len(row) == width else _trimmed(row, width, line) for line, row in kept.items()]
            columns = (np.array(column, dtype=TEXT) for column in zip(*cells, strict=True))
            yield Table(dict(zip(names, columns, strict=True)), np.array([*kept]), decimal=decimal)
    if empty:
        tell(f"Skipped {counted(empty, 'row')} with every cell empty, the first at line {first_empty:,}.")


def _sniff_separator(head: list[str]) -> str:
    lines = [line.rstrip("\r\n") for line in head[:200] if line.strip()]
    text = "\n".join(lines) + "\n"
    with TemporaryDirectory() as folder, connect() as database:
        sample = Path(folder, "sample.csv")
        # Decimal commas would outnumber the separators, so the first try hides them.
        for attempt in re.sub(r"(?<=\d),(?=\d)", ".", text), text:
            sample.write_text(attempt, encoding="utf-8")
            with suppress(duckdb.InvalidInputException):  # from a broken quote, which the reader will place
                separator = database.execute(_SNIFF, [literal_path(sample)]).fetchall()[0][0]
                if 2 * sum(separator in line for line in lines) > len(lines):
                    return separator
        return ","


def _rows(lines: Iterator[str], separator: str, skipped: int) -> Iterator[tuple[int, Row]]:
    """Each row with the number of its first line."""
    csv.field_size_limit(LONGEST_CELL)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for row in reader:
            yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line:,}: a quote isn't closed where its cell ends ({error})") from None


def _has_text(row: Row) -> bool:
    return any(map(str.strip, row))


def _trimmed(row: Row, width: int, line: int) -> Row:
    if len(row) < width or any(map(str.strip, row[width:])):
        raise ValueError(
            f"line {line:,} has {counted(len(row), 'cell')} where the table has {width}. Correct it, or say "
            "how the file is laid out with --separator or --skip"
        )
    return row[:width]
