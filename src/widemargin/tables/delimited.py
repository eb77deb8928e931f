"""CSV, TSV and the like, read by DuckDB.

DuckDB neither numbers lines nor takes irregular ones, so the csv module reads the first rows, finds the line
for a message, and goes on from where DuckDB stops.
"""

import csv
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.preprocessing.cells import TEXT, Cells
from widemargin.preprocessing.spelling import counted
from widemargin.preprocessing.table import Table
from widemargin.runtime.compression import COMPRESSIONS, opener_for
from widemargin.tables.database import connect, literal_path
from widemargin.tables.heading import ReadOptions, Row, Tell, find_decimal, find_heading
from widemargin.tables.tidying import batch_rows, named_columns, without_stray_rows

HEAD_CHARACTERS = 1 << 20
HEAD_ROWS = 2000
MOST_COLUMNS = 100_000
MOST_DUCKDB_COLUMNS = 3000  # with more, its set-up for each column outweighs its speed
LONGEST_CELL = 16 << 20
_SNIFF = """
    SELECT Delimiter FROM sniff_csv(
        ?, max_line_size=?, quote='"', escape='"', comment='', all_varchar=true,
        null_padding=true, strict_mode=false, parallel=false
    )
"""
_AS_TOLD = {
    "auto_detect": False,
    "allow_quoted_nulls": False,
    "compression": "none",
    "hive_partitioning": False,
}


def open_text(path: Path, encoding: str) -> IO[str]:
    return opener_for(path)(path, "rt", encoding=encoding, newline="")


class DelimitedFile:
    def __init__(self, path: Path, options: ReadOptions, tell: Tell) -> None:
        self.path, self.options, self.tell = path, options, tell
        with open_text(path, options.encoding) as stream:
            lines = islice(stream, options.skip or 0, None)
            head = [*islice(lines, 20), *stream.readlines(HEAD_CHARACTERS)]
        self.separator = options.separator or _sniff_separator(head)
        self.quote = "" if self.separator == "\t" and _quotes_are_text(head) else '"'
        # Spaces before a quote, or several as a separator, would end up in DuckDB's cells.
        self.is_padded = self.separator == " " or '  "' in "".join(head)
        first = {line: row for line, row in islice(self._rows(), min(HEAD_ROWS, len(head))) if _has_text(row)}
        sample = [[cell.strip() for cell in row] for row in first.values()]
        if not sample:
            raise ValueError("the file is empty")
        if max(map(len, sample)) > MOST_COLUMNS:
            raise ValueError(f"a table may have at most {MOST_COLUMNS:,} columns; LIBSVM text may have more")

        self.heading = heading = find_heading(sample, options)
        self.top, self.width, names = [*first][heading.title_rows], len(heading.names), heading.names
        if heading.title_rows:
            tell(f"The table starts at line {self.top}; --skip N overrides that.")
        if not heading.rows and options.header is None:
            tell(f"Found no header, so the columns are {names[0]} to {names[-1]}; --header overrides that.")
        body = sample[heading.title_rows + len(heading.rows) :]
        self.decimal = options.decimal or find_decimal(body, names, self.separator, options)

    def batches(self) -> Iterator[Table]:
        return without_stray_rows(self._tables(), self.heading.rows, self.tell)

    def _tables(self) -> Iterator[Table]:
        done = 0
        for columns in self._columns():
            named = named_columns(self.heading.names, columns, self.tell if done == 0 else None)
            positions = done + np.arange(len(columns[0]))
            yield Table(named, positions, decimal=self.decimal, find_lines=self._find_lines)
            done += len(positions)

    def _columns(self) -> Iterator[list[Cells]]:
        done = 0
        if self.width <= MOST_DUCKDB_COLUMNS and not self.is_padded:
            with suppress(duckdb.Error, OSError):  # Arrow's stream hands on DuckDB's errors as OSError
                for batch in self._duckdb_batches():
                    yield batch.columns
                    done += len(batch)
                return
        rows = (self._fitted(row, line) for line, row in islice(self._data_rows(), done, None))
        while some := list(islice(rows, batch_rows(self.width))):
            yield [pa.array(cells, TEXT) for cells in zip(*some, strict=True)]

    def _duckdb_batches(self) -> Iterator[Any]:
        path, encoding = self.path, self.options.encoding
        with ExitStack() as held:
            if self.top > 1 or encoding != "utf-8-sig" or path.suffix.lower() in COMPRESSIONS:
                path = Path(held.enter_context(TemporaryDirectory()), "table.csv")
                with open_text(self.path, encoding) as text, path.open("w", -1, "utf-8", newline="") as copy:
                    next(islice(text, self.top - 1, self.top - 1), None)
                    shutil.copyfileobj(text, copy)
            rows = held.enter_context(connect()).read_csv(
                literal_path(path),
                columns={f"c{place}": "VARCHAR" for place in range(self.width)},
                header=bool(self.heading.rows),
                sep=self.separator,
                quotechar=self.quote,
                escapechar=self.quote,
                **_AS_TOLD,
            )
            yield from rows.to_arrow_reader(batch_rows(self.width))

    def _rows(self) -> Iterator[tuple[int, Row]]:
        """Each row with the number of its first line."""
        csv.field_size_limit(LONGEST_CELL)
        skipped = self.options.skip or 0
        with open_text(self.path, self.options.encoding) as stream:
            dialect: Any = {"delimiter": self.separator, "quotechar": self.quote or None}
            reader = csv.reader(islice(stream, skipped, None), skipinitialspace=True, strict=True, **dialect)
            line = skipped + 1
            try:
                for row in reader:
                    yield line, row
                    line = skipped + reader.line_num + 1
            except csv.Error as error:
                cause = f"a quote isn't closed where its cell ends, or the cell is too long ({error})"
                raise ValueError(f"line {line:,}: {cause}") from None

    def _data_rows(self) -> Iterator[tuple[int, Row]]:
        """The rows that DuckDB gives. For it, a blank line is a row only in a table of one column."""
        start = self.top + bool(self.heading.rows)
        return ((line, row) for line, row in self._rows() if line >= start and (row or self.width == 1))

    def _find_lines(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        lines = (line for line, _ in self._data_rows())
        return np.fromiter(lines, np.intp, positions.max() + 1)[positions]

    def _fitted(self, row: Row, line: int) -> list[Any]:
        if len(row) >= self.width and not _has_text(row[self.width :]):
            return row[: self.width]
        if not _has_text(row):
            return [None] * self.width
        raise ValueError(
            f"line {line:,} has {counted(len(row), 'cell')} where the table has {self.width}. Correct it, or "
            "say how the file is laid out with --separator or --skip"
        )


def _has_text(row: Row) -> bool:
    return any(map(str.strip, row))


def _quotes_are_text(head: list[str]) -> bool:
    """Much tab-separated text has no quoting, and a cell may start with a quotation."""
    rows = [line.rstrip("\r\n").split("\t") for line in head if line.strip()]
    is_open = (cell.startswith('"') and not cell.rstrip().endswith('"') for row in rows for cell in row)
    return len({*map(len, rows)}) == 1 and any(is_open)


def _sniff_separator(head: list[str]) -> str:
    lines = [line.rstrip("\r\n") for line in head[:200] if line.strip()]
    text = "\n".join(lines) + "\n"
    with TemporaryDirectory() as folder, connect() as database:
        sample = Path(folder, "sample.csv")
        # Decimal commas would outnumber the separators, so the first try hides them.
        for attempt in re.sub(r"(?<=\d),(?=\d)", ".", text), text:
            size = sample.write_bytes(attempt.encode())
            with suppress(duckdb.Error):  # from a broken quote, which the reader will place
                separator = database.execute(_SNIFF, [literal_path(sample), size + 1000]).fetchall()[0][0]
                if 2 * sum(separator in line for line in lines) > len(lines):
                    return separator
    return "\t" if all("\t" in line for line in lines) else ","
