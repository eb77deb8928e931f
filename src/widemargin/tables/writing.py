"""Write a table in batches, whole or not at all: CSV, TSV or Parquet."""

import shutil
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from widemargin.preprocessing.cells import TEXT, Cells, is_text
from widemargin.preprocessing.numbers import is_number
from widemargin.runtime.atomic import atomic_path
from widemargin.runtime.compression import COMPRESSIONS, opener_for

Batch = dict[str, Cells]

_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".feather", ".zip", ".zst", ".parquet"}
_FORMULA = r"(?s)^([\s\pZ]*[=@+-].|[\t\r])"


def write_table(path: Path | None, batches: Iterable[Batch], verbatim: bool = False) -> int:
    """Write to `path`, in the format of its suffix, or to standard output. Returns the number of rows.

    Unless `verbatim`, text that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    tables = map(pa.record_batch, batches)
    if path is None:
        with TemporaryFile() as spool:  # so that an error prints no rows
            count = _write_delimited(spool, tables, ",", verbatim)
            spool.seek(0)
            shutil.copyfileobj(spool, sys.stdout.buffer)
        return count
    suffixes = [suffix.lower() for suffix in path.suffixes]
    is_parquet = suffixes[-1:] == [".parquet"]
    uncompressed = path.stem if path.suffix.lower() in COMPRESSIONS else path.name
    if not is_parquet and Path(uncompressed).suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"can't write that kind of file: {path}. Name a .csv, .tsv or .parquet file")
    with atomic_path(path) as temporary, opener_for(temporary)(temporary, "wb") as stream:
        if is_parquet:
            return _write_parquet(stream, tables)
        return _write_delimited(stream, tables, "\t" if ".tsv" in suffixes else ",", verbatim)


def _write_parquet(stream: IO[Any], tables: Any) -> int:
    first, count = next(tables), 0
    with parquet.ParquetWriter(stream, first.schema, store_schema=False) as writer:
        for table in chain([first], tables):
            writer.write(table)
            count += len(table)
    return count


def _write_delimited(stream: IO[Any], tables: Any, separator: str, verbatim: bool) -> int:
    """Arrow's own writer would put quotes around every text."""
    count = 0
    for table in tables:
        if count == 0:
            names = _fields(pa.array(table.schema.names, TEXT), separator, verbatim).to_pylist()
            stream.write(f"{separator.join(names)}\n".encode())
        fields = [_fields(cells, separator, verbatim) for cells in table.columns]
        lines = pc.binary_join_element_wise(*fields, pa.scalar(separator, TEXT))
        text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("\n", TEXT))
        stream.writelines([text[0].as_buffer(), b"\n"])
        count += len(table)
    return count


def _fields(cells: Cells, separator: str, verbatim: bool) -> Cells:
    texts = cells.cast(TEXT).fill_null("")
    if not is_text(cells):
        return texts
    coded = texts.dictionary_encode()
    texts = coded.dictionary
    if not verbatim:
        is_signed_number = pc.match_substring_regex(texts, r"^[-+]\d+(\.\d+)?$")  # spares Python most of them
        risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), is_signed_number)
        inert = [text if is_number(text) else f"'{text}" for text in texts.filter(risky).to_pylist()]
        texts = pc.replace_with_mask(texts, risky, pa.array(inert, TEXT))
    special = pc.match_substring_regex(texts, f'["\r\n{separator}]')
    quoted = ['"' + text.replace('"', '""') + '"' for text in texts.filter(special).to_pylist()]
    return pc.replace_with_mask(texts, special, pa.array(quoted, TEXT)).take(coded.indices)
