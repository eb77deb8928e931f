"""Parquet files that a cluster's workers read. Only the target and a sample of rows come to the driver."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from widemargin.preprocessing.cells import Codes, is_text
from widemargin.preprocessing.columns import Preprocessing, TextColumn
from widemargin.preprocessing.encoding import encode
from widemargin.preprocessing.table import Table
from widemargin.tables.heading import Tell
from widemargin.tables.parquet import read_parquet, row_groups
from widemargin.tables.reading import joined

SUFFIXES = (".parquet", ".parq", ".pq")


def parquet_files(path: Path) -> list[Path]:
    """The file, or those in the folder and below it."""
    if path.is_dir():
        files = [file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and file.is_file()]
        files = [file for file in files if not any(name[0] in "._" for name in file.relative_to(path).parts)]
        if not files:
            raise ValueError(f"{path} holds no .parquet file")
        return sorted(files)
    with path.open("rb") as file:
        if file.read(4) != b"PAR1":
            raise ValueError(f"--scheduler takes a Parquet file or a folder of them, and {path} is neither")
    return [path]


class Partitions:
    """Rows are numbered from 0 through all the files' row groups. Each request reads them again."""

    def __init__(self, files: list[Path], tell: Tell) -> None:
        sizes = dask.compute(*(dask.delayed(row_groups)(file.absolute()) for file in files))
        self.parts = [
            (file.absolute(), group)
            for file, own in zip(files, sizes, strict=True)
            for group in range(len(own))
        ]
        self.edges = np.cumsum([0, *(size for own in sizes for size in own)])
        if not len(self):
            raise ValueError("the Parquet files have no rows of data")
        self.header = next(table for file in files for table in read_parquet(file, tell))

    def __len__(self) -> int:
        return int(self.edges[-1])

    def table(self, rows: Codes, names: Sequence[str]) -> Table:
        """Fetch some columns of these rows, which ascend."""
        return joined(dask.compute(*(table for table, _ in self._tables(rows, names))))

    def digests(self, rows: Codes, names: Sequence[str]) -> Any:
        """A number for each of these rows, which only those that agree in the columns share."""
        return np.concatenate(
            dask.compute(*(dask.delayed(_digests)(table) for table, _ in self._tables(rows, names)))
        )

    def features(self, rows: Codes, preprocessing: Preprocessing) -> Any:
        """The features of these rows, which ascend, as a Dask array."""
        width, encoded = len(preprocessing.feature_names), dask.delayed(encode)
        recipe = dask.delayed(preprocessing, traverse=False)
        has_text = any(isinstance(column, TextColumn) for column in preprocessing.columns)
        meta = csr_array((0, 0)) if has_text else np.empty((0, 0))
        tables = self._tables(rows, [column.name for column in preprocessing.columns])
        return da.concatenate(
            [da.from_delayed(encoded(recipe, table), (count, width), meta=meta) for table, count in tables]
        )

    def _tables(self, rows: Codes, names: Sequence[str]) -> list[tuple[Any, int]]:
        """For each part that has some of the rows, a delayed table of them, and their number."""
        tables, owned = [], np.split(rows, rows.searchsorted(self.edges[1:-1]))
        for part, own, first in zip(self.parts, owned, self.edges.tolist(), strict=False):
            if len(own):
                chosen = np.packbits(np.bincount(own - first) > 0)  # the graph stays small
                tables.append((dask.delayed(_read)(*part, names, chosen, first), len(own)))
        return tables


def _read(file: Path, row_group: int, names: Sequence[str], chosen: Any, first: int) -> Table:
    table = joined(read_parquet(file, None, names, row_group)).take(np.flatnonzero(np.unpackbits(chosen)))
    if lacking := [name for name in names if name not in table.columns]:
        raise ValueError(f"{file} has no column {lacking[0]!r}, though the first file does")
    return replace(
        table, columns={name: table.columns[name] for name in names}, positions=first + table.positions
    )


def _digests(table: Table) -> Any:
    columns = {
        name: np.array(cells, object if is_text(cells) else float) for name, cells in table.columns.items()
    }
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy()
