"""Parquet files that a cluster's workers read. Only the target and a sample of rows come to the driver."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np

from widemargin.preprocessing.columns import Preprocessing
from widemargin.preprocessing.encoding import encode
from widemargin.preprocessing.table import Table
from widemargin.tables.splitting import Rows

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
    """Rows are numbered from 0 through all the files. Each request reads them again."""

    def __init__(self, files: list[Path]) -> None:
        self.frame = dd.read_parquet([str(file.absolute()) for file in files], index=False)
        self.names = {str(name).strip(): name for name in self.frame.columns}
        firsts = self.frame[self.frame.columns[:1]].to_delayed()
        self.edges = np.cumsum([0, *dask.compute(*map(dask.delayed(len), firsts))])

    def __len__(self) -> int:
        return int(self.edges[-1])

    def header(self) -> Table:
        return Table({name: np.empty(0) for name in self.names}, np.empty(0, np.intp), "row")

    def table(self, rows: Rows, names: Sequence[str]) -> Table:
        """Fetch some columns of these rows, which ascend."""
        parts = dask.compute(*(table for table, _ in self._tables(rows, names)))
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in names}
        return Table(columns, rows + 1, "row", ".")

    def features(self, rows: Rows, preprocessing: Preprocessing) -> Any:
        """The features of these rows, which ascend, as a Dask array."""
        width, encoded = len(preprocessing.feature_names), dask.delayed(encode)
        recipe = dask.delayed(preprocessing, traverse=False)
        tables = self._tables(rows, [column.name for column in preprocessing.columns])
        return da.concatenate(
            [da.from_delayed(encoded(recipe, table), (count, width), float) for table, count in tables]
        )

    def _tables(self, rows: Rows, names: Sequence[str]) -> list[tuple[Any, int]]:
        """For each partition that has some of the rows, a delayed table of them, and their number."""
        frames, tables = self.frame[[self.names[name] for name in names]].to_delayed(), []
        owned = np.split(rows, rows.searchsorted(self.edges[1:-1]))
        for frame, own, first in zip(frames, owned, self.edges.tolist(), strict=False):
            if len(own):
                chosen = np.packbits(np.bincount(own - first) > 0)  # the graph stays small
                tables.append((dask.delayed(_as_table)(frame, chosen, first), len(own)))
        return tables


def _as_table(frame: Any, chosen: Any, first: int) -> Table:
    places = np.flatnonzero(np.unpackbits(chosen))
    columns = {str(name).strip(): _cells(column) for name, column in frame.iloc[places].items()}
    return Table(columns, first + 1 + places, "row", ".")


def _cells(column: Any) -> Any:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return column.to_numpy()
    return column.astype(object).where(column.notna(), None).to_numpy()
