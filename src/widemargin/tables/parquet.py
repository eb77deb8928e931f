"""Parquet, read by Arrow. DuckDB would rename one of two columns whose names differ only in case."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from widemargin.preprocessing.cells import TEXT, Cells, is_text
from widemargin.preprocessing.table import Table
from widemargin.tables.database import connect
from widemargin.tables.heading import Tell
from widemargin.tables.tidying import batch_rows, named_columns


def read_parquet(
    path: Path, tell: Tell | None = None, names: Sequence[str] | None = None, row_group: int | None = None
) -> Iterator[Table]:
    """The file in batches, or only some of its columns or one of its row groups."""
    with path.open("rb") as stream:
        file, done = parquet.ParquetFile(stream, pre_buffer=False), 0
        wanted = [name for name in file.schema_arrow.names if names is None or name.strip() in names]
        groups = None if row_group is None else [row_group]
        for batch in file.iter_batches(batch_rows(len(wanted) or 1), groups, names and wanted):
            own = [name.strip() for name in batch.schema.names]
            columns = named_columns(own, [*map(_as_cells, batch.columns)], tell if done == 0 else None)
            yield Table(columns, done + 1 + np.arange(len(batch)), "row", ".")
            done += len(batch)


def row_groups(path: Path) -> list[int]:
    """The number of rows in each."""
    with path.open("rb") as stream:
        metadata = parquet.read_metadata(stream)
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


def _as_cells(values: Any) -> Cells:
    """Numbers stay numbers, and all else becomes text."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_integer(values.type) or values.type in (pa.float32(), pa.float64()):
        return values
    if is_text(values) or values.type in (pa.bool_(), pa.float16(), pa.null()):
        return values.cast(TEXT)
    with connect() as database:  # Arrow can't write lists, UUIDs and the like as text
        texts = database.from_arrow(pa.table({"cell": values})).project("cell::VARCHAR")
        return texts.to_arrow_table().column(0).combine_chunks()
