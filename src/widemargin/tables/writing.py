"""Write a table in batches, whole or not at all: CSV, TSV or Parquet."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from types import SimpleNamespace
from typing import IO, Any

from numpy.typing import NDArray

from widemargin.preprocessing.numbers import is_number
from widemargin.runtime.atomic import atomic_path
from widemargin.runtime.compression import COMPRESSIONS
from widemargin.tables.database import connect, literal_path
from widemargin.tables.reading import open_text

Batch = dict[str, NDArray[Any]]

_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".feather", ".zip", ".zst", ".parquet"}
_FORMULA = re.compile(r"\s*[=@+-].|[\t\r]", re.DOTALL)


def write_table(path: Path | None, batches: Iterable[Batch], verbatim: bool = False) -> int:
    """Write to `path`, in the format of its suffix, or to standard output. Returns the number of rows.

    Unless `verbatim`, text that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    if path is None:
        with TemporaryFile("w+", encoding="utf-8", newline="") as spool:  # so that an error prints no rows
            count = _write_delimited(spool, batches, ",", verbatim)
            spool.seek(0)
            sys.stdout.buffer.writelines(line.encode() for line in spool)
        return count
    suffixes = [suffix.lower() for suffix in path.suffixes]
    is_parquet = suffixes[-1:] == [".parquet"]
    uncompressed = path.stem if path.suffix.lower() in COMPRESSIONS else path.name
    if not is_parquet and Path(uncompressed).suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"can't write that kind of file: {path}. Name a .csv, .tsv or .parquet file")
    with atomic_path(path) as temporary:
        if is_parquet:
            return _write_parquet(temporary, batches)
        with open_text(temporary, "w", "utf-8") as stream:
            return _write_delimited(stream, batches, "\t" if ".tsv" in suffixes else ",", verbatim)


def as_inert_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def _write_delimited(stream: IO[str], batches: Iterable[Batch], separator: str, verbatim: bool) -> int:
    # The csv module quotes a cell with a lone CR only if its rows end in CRLF.
    ending_in_lf = SimpleNamespace(write=lambda row: stream.write(row[:-2] + "\n"))
    writer = csv.writer(ending_in_lf, delimiter=separator, lineterminator="\r\n")
    guard = str if verbatim else as_inert_text
    count = 0
    for place, batch in enumerate(batches):
        if place == 0:
            writer.writerow(map(guard, batch))
        columns = [
            cells.tolist() if cells.dtype.kind in "if" else list(map(guard, cells.tolist()))
            for cells in batch.values()
        ]
        writer.writerows(zip(*columns, strict=True))
        count += len(columns[0])
    return count


def _write_parquet(path: Path, batches: Iterable[Batch]) -> int:
    types: dict[str, str] = {}

    def noting_types() -> Iterator[Batch]:
        for batch in batches:
            for name, cells in batch.items():
                types[name] = {"f": "DOUBLE", "i": "BIGINT"}.get(cells.dtype.kind, "VARCHAR")
            yield batch

    with TemporaryDirectory() as folder, connect() as database:
        spool = Path(folder, "rows.csv")
        with open_text(spool, "w", "utf-8") as stream:
            count = _write_delimited(stream, noting_types(), ",", verbatim=True)
        rows = database.read_csv(literal_path(spool), header=True, columns=types, auto_detect=False)
        rows.write_parquet(str(path.absolute()))
    return count
