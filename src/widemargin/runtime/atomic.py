"""Writing a file so that it appears whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield an empty temporary file with the suffixes of `path`, which replaces `path` if the block succeeds.

    A path that can't be written fails on entry, before any work. Devices and pipes are yielded as they are.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file()):
        yield path
        return
    target = Path(os.path.realpath(path))  # write through a link
    temporary = target.with_name(f".{os.urandom(6).hex()}.{target.name[-50:]}")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def refuse_unwritable(path: PathLike) -> None:
    """Raise the `OSError` that writing would, but for a full disk, which may have room later."""
    try:
        with suppress(InterruptedError), atomic_path(path):
            raise InterruptedError  # so that nothing is replaced
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


def refuse_overwriting(output: PathLike, *inputs: PathLike) -> None:
    """Raise `ValueError` if `output` is one of the `inputs`, under any name."""
    for source in inputs:
        if os.path.isfile(output) and os.path.exists(source) and os.path.samefile(output, source):
            raise ValueError(f"the output {output} would overwrite the input {source}; choose another name")
