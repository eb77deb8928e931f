"""What joining and exporting leave in a table: a column twice, the header again, units and empty rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.preprocessing.cells import TEXT, Cells
from widemargin.preprocessing.numbers import is_number
from widemargin.preprocessing.spelling import counted
from widemargin.preprocessing.table import Table
from widemargin.tables.heading import Row, Tell

BATCH_CELLS = 500_000  # small enough for the processor's cache, and large enough to hide Python's share


def batch_rows(width: int) -> int:
    return max(BATCH_CELLS // width, 256)


def named_columns(names: Sequence[str], columns: Sequence[Cells], tell: Tell | None) -> dict[str, Cells]:
    named: dict[str, Cells] = {}
    for name, cells in zip(names, columns, strict=True):
        if name not in named:
            named[name] = cells
        elif not cells.cast(TEXT).equals(named[name].cast(TEXT)):
            raise ValueError(
                f"more than one column is called {name!r}, and they differ. Rename one, or give --no-header "
                "if that line is data, or --skip N if it is above the header"
            )
        elif tell:
            tell(f"The column {name!r} is there twice, so the second is left out.")
    return named


def without_stray_rows(batches: Iterable[Table], heading: list[Row], tell: Tell) -> Iterator[Table]:
    """Leave out empty rows and copies of the `heading`, which is the header and any rows of units."""
    plain = [tuple(_plain_cells(pa.array(row, TEXT)).to_pylist()) for row in heading]
    kinds = dict.fromkeys(plain[1:], "with units or dashes in place of data")
    header = plain[0] if plain and not all(map(is_number, plain[0])) else ()  # data may equal 0, 1, 2
    kinds[header] = "with the header again"
    known = pa.array({"", *(cell for row in kinds for cell in row)}, TEXT)
    counts: Counter[str] = Counter()
    firsts: dict[str, str] = {}
    for table in batches:
        rows, columns = np.arange(len(table)), [*table.columns.values()]
        for cells in columns:
            if len(rows):
                rows = rows[np.array(pc.is_in(_plain_cells(cells.take(rows)), known))]
        suspects = [_plain_cells(cells.take(rows)).to_pylist() for cells in columns if len(rows)]
        strays = []
        for row, cells in zip(rows.tolist(), zip(*suspects, strict=True), strict=True):
            # In a single column, "" is a missing value and only a blank line is empty.
            is_empty = not any(cells) if len(columns) > 1 else not columns[0][row].is_valid
            if kind := "with every cell empty" if is_empty else kinds.get(cells):
                strays.append(row)
                counts[kind] += 1
                firsts[kind] = firsts.get(kind) or table.line(row)
            elif sorted(cells) == sorted(header):
                raise ValueError(f"{table.line(row)} is the header again, in another order of columns")
        if len(strays) < len(table):
            yield table.take(np.delete(np.arange(len(table)), strays)) if strays else table
    for kind, count in counts.items():
        tell(f"Skipped {counted(count, 'row')} {kind}, the first at {firsts[kind]}.")


def _plain_cells(cells: Cells) -> Cells:
    """A joined file's byte-order mark stands before its first cell, and so before any quote."""
    return pc.utf8_lower(pc.utf8_trim(cells.fill_null(""), ' \t\u00a0\ufeff"'))
