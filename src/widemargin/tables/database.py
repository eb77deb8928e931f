"""DuckDB, held to the files that it is given."""

import glob
from pathlib import Path
from typing import Any

import duckdb


def connect() -> Any:
    """A database in memory that downloads nothing and writes nothing."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    database.execute("SET enable_progress_bar = false; SET arrow_large_buffer_size = true")
    return database


def literal_path(path: Path) -> str:
    """The path in a form that DuckDB reads as neither a pattern nor an address."""
    return glob.escape(str(path.absolute()))
