"""Which files are compressed, by their suffix."""

import sys
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import IO

from widemargin.runtime.atomic import PathLike

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


def opener_for(path: PathLike) -> Callable[..., IO[str]]:
    """The `open` that suits the suffix."""
    module = import_module(COMPRESSIONS.get(Path(path).suffix.lower(), "builtins"))
    opener: Callable[..., IO[str]] = module.open
    return opener


def damage_errors() -> tuple[type[Exception], ...]:
    """What reading a damaged file raises. Some Pythons lack lzma, so only `opener_for` imports it."""
    return EOFError, OSError, zlib.error, getattr(sys.modules.get("lzma"), "LZMAError", OSError)
