"""Read a file as a table, whole or in batches: delimited text, Parquet or LIBSVM text."""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from lzma import LZMAError
from pathlib import Path
from typing import IO

import numpy as np

from widemargin.preprocessing.cells import TEXT
from widemargin.preprocessing.table import Table
from widemargin.runtime.compression import opener_for
from widemargin.tables.database import connect, literal_path
from widemargin.tables.delimited import BATCH_CELLS, read_delimited
from widemargin.tables.layout import ReadOptions

MOST_CELLS = 500_000_000  # in a file that is read whole
LABEL = "label"
_LIBSVM_START = re.compile(
    r"\s*([-+]?[\d.][-+\d.eE]*\s+)?(qid:\d+\s+)?\d+:[-+]?[\d.][-+\d.eE]*(\s+\d+:|\s*$|\s+#)"
)
_LABEL_OR_COMMENT = re.compile(r"\s*([-+\d.eE]+\s*)?(qid:\d+\s*)?(#.*)?", re.DOTALL)

Tell = Callable[[str], None]


def read_table(path: Path, options: ReadOptions, tell: Tell = lambda note: None) -> Table:
    """The whole file. `tell` hears what was assumed about it."""
    batches, cells = [], 0
    for batch in read_batches(path, options, tell):
        batches.append(batch)
        cells += len(batch) * len(batch.columns)
        if cells > MOST_CELLS:
            raise ValueError(f"{path} has more than {MOST_CELLS:,} cells; train on a part of it")
    if not batches:
        raise ValueError(f"{path} has no rows of data")
    first = batches[0]
    columns = {
        name: np.concatenate([batch.columns.pop(name) for batch in batches]) for name in [*first.columns]
    }
    table = replace(first, columns=columns, lines=np.concatenate([batch.lines for batch in batches]))
    if first.matrix is None:
        return table
    from widemargin.formats.libsvm_data import stack

    return replace(table, matrix=stack([batch.matrix for batch in batches]))


def read_batches(path: Path, options: ReadOptions, tell: Tell = lambda note: None) -> Iterator[Table]:
    """The file a few thousand rows at a time."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} isn't a file")
    with path.open("rb") as file:
        signature = file.read(4)
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path} is a workbook or an archive; save the table as CSV")
    try:
        if signature == b"PAR1":
            yield from _read_parquet(path)
            return
        with open_text(path, "r", options.encoding) as stream:
            if options.separator is None and _is_libsvm(stream):
                yield from _read_libsvm(path)
            else:
                stream.seek(0)
                yield from read_delimited(stream, options, tell)
    except UnicodeError:
        raise ValueError(
            f"{path} isn't {options.encoding.removesuffix('-sig')} text; name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16"
        ) from None
    except (EOFError, OSError, LZMAError, zlib.error) as error:
        raise ValueError(f"{path} is damaged or isn't what its suffix says: {error}") from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"{path}: {error}") from None


def open_text(path: Path, mode: str, encoding: str) -> IO[str]:
    """Open a file, compressed if its suffix says so."""
    return opener_for(path)(path, f"{mode}t", encoding=encoding, newline="")


def _is_libsvm(stream: IO[str]) -> bool:
    """Only the first line that tells counts, since times of day below a header look like features."""
    telling = (line for line in islice(stream, 200) if not _LABEL_OR_COMMENT.fullmatch(line))
    return bool(_LIBSVM_START.match(next(telling, "")))


def _read_parquet(path: Path) -> Iterator[Table]:
    with connect() as database:
        query = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?, hive_partitioning=false)"
        result = database.execute(query, [literal_path(path)])
        names, done = [column[0].strip() for column in result.description], 0
        while rows := result.fetchmany(max(BATCH_CELLS // len(names), 256)):
            columns = (
                np.array([cell or "" for cell in cells], dtype=TEXT) for cells in zip(*rows, strict=True)
            )
            yield Table(dict(zip(names, columns, strict=True)), done + 1 + np.arange(len(rows)), "row", ".")
            done += len(rows)


def _read_libsvm(path: Path) -> Iterator[Table]:
    from widemargin.formats.libsvm_data import read_libsvm_blocks

    done = 0
    for rows, labels in read_libsvm_blocks(path, require_labels=False):
        texts = np.array([repr(label).removesuffix(".0") for label in labels.tolist()], dtype=TEXT)
        yield Table({LABEL: texts}, done + 1 + np.arange(len(texts)), "row", ".", rows)
        done += len(texts)
