"""Read a file as a table, whole or in batches: delimited text, Parquet or LIBSVM text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from widemargin.preprocessing.cells import TEXT, Cells, is_text
from widemargin.preprocessing.table import Table
from widemargin.runtime.compression import damage_errors
from widemargin.tables.delimited import DelimitedFile, open_text
from widemargin.tables.heading import ReadOptions, Tell
from widemargin.tables.parquet import read_parquet

MOST_CELLS = 500_000_000  # in a file that is read whole
LABEL = "label"
_LIBSVM_START = re.compile(
    r"\s*([-+]?[\d.][-+\d.eE]*\s+)?(qid:\d+\s+)?\d+:[ \t]*[-+]?[\d.][-+\d.eE]*(\s+\d+:|\s*$|\s+#)"
)
_LABEL_OR_COMMENT = re.compile(r"\s*([-+\d.eE]+\s*)?(qid:\d+\s*)?(#.*)?", re.DOTALL)


def joined(batches: Iterable[Table]) -> Table:
    tables, cells = [], 0
    for table in batches:
        tables.append(table)
        cells += len(table) * len(table.columns)
        if cells > MOST_CELLS:
            raise ValueError(f"the table has more than {MOST_CELLS:,} cells; train on a part of it")
    first = tables[0]
    columns = {name: _joined([table.columns.pop(name) for table in tables]) for name in [*first.columns]}
    whole = replace(first, columns=columns, positions=np.concatenate([table.positions for table in tables]))
    if first.matrix is None:
        return whole
    from widemargin.formats.libsvm_data import stack

    return replace(whole, matrix=stack([table.matrix for table in tables]))


def _joined(parts: list[Cells]) -> Cells:
    """Several Parquet files may type one column in different ways."""
    if len({part.type for part in parts}) > 1:
        common = TEXT if any(map(is_text, parts)) else pa.float64()
        parts = [part.cast(common, safe=False) for part in parts]
    return pa.concat_arrays(parts)


def read_batches(path: Path, options: ReadOptions, tell: Tell = lambda note: None) -> Iterator[Table]:
    """The file some thousand rows at a time, in at least one batch. `tell` hears what was assumed."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} isn't a file")
    with path.open("rb") as file:
        signature = file.read(4)
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{path} is a workbook or an archive; save the table as CSV")
    try:
        batches = read_parquet(path, tell) if signature == b"PAR1" else _read_text(path, options, tell)
        if (first := next(batches, None)) is None:
            raise ValueError("it has no rows of data")
        yield first
        yield from batches
    except UnicodeError:
        raise ValueError(
            f"{path} isn't {options.encoding.removesuffix('-sig')} text; name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16"
        ) from None
    except damage_errors() as error:
        raise ValueError(f"{path} is damaged or isn't what its suffix says: {error}") from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"{path}: {error}") from None


def _read_text(path: Path, options: ReadOptions, tell: Tell) -> Iterator[Table]:
    with open_text(path, options.encoding) as stream:
        is_libsvm = options.separator is None and _is_libsvm(stream)
    return _read_libsvm(path) if is_libsvm else DelimitedFile(path, options, tell).batches()


def _is_libsvm(stream: IO[str]) -> bool:
    """Only the first line that tells counts, since times of day below a header look like features."""
    telling = (line for line in islice(stream, 200) if not _LABEL_OR_COMMENT.fullmatch(line))
    return bool(_LIBSVM_START.match(next(telling, "")))


def _read_libsvm(path: Path) -> Iterator[Table]:
    from widemargin.formats.libsvm_data import read_libsvm_blocks

    done = 0
    for rows, labels in read_libsvm_blocks(path, require_labels=False):
        texts = pa.array([repr(label).removesuffix(".0") for label in labels.tolist()], TEXT)
        yield Table({LABEL: texts}, done + 1 + np.arange(len(texts)), "row", ".", rows)
        done += len(texts)
