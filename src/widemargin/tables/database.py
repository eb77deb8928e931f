"""DuckDB, held to the files that it is given."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb


@contextmanager
def connect() -> Iterator[Any]:
    """A database in memory that downloads nothing, and whose errors are `ValueError`."""
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "threads": 1}
    try:
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        raise ValueError(str(error).splitlines()[0]) from None


def literal_path(path: Path) -> str:
    """The path in a form that DuckDB reads as neither a pattern nor an address."""
    return glob.escape(str(path.absolute()))
