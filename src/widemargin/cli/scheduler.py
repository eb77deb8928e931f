"""What `widemargin train --scheduler` does before training: reach the cluster, and find the files."""

from contextlib import ExitStack
from pathlib import Path

from distributed import Client

from widemargin.cli.console import tell
from widemargin.runtime.atomic import refuse_overwriting
from widemargin.tables.partitions import Partitions, parquet_files

_PATIENCE = 10  # seconds


def connect(address: str, data: Path, output: Path | None, held: ExitStack) -> Partitions:
    """The client stays open for as long as `held` does."""
    files = parquet_files(data)
    if output:
        refuse_overwriting(output, *files)
    try:
        client = held.enter_context(Client(address, timeout=_PATIENCE))
    except OSError:
        raise ValueError(f"no Dask scheduler answers at {address}; `dask scheduler` starts one") from None
    try:
        client.wait_for_workers(1, _PATIENCE)
    except TimeoutError:
        raise ValueError(f"the scheduler has no workers; `dask worker {address}` starts one") from None
    return Partitions(files, tell)
