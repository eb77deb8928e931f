"""Compiled code on disk. It takes the place of Numba's cache, which a deployment can't rely on.

That one isn't read where it can't be written, fails on a full disk or a damaged file, and misses edits to
the functions that a function calls.
"""

import hashlib
import os
import pickle
import shutil
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from widemargin.runtime.atomic import atomic_path
from widemargin.runtime.compiler_passes import rebuilt, reduced

_PACKAGE = Path(__file__).parent.parent


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


_SOURCE = _source_digest()  # now, since the files may be edited while this process runs


def folders() -> list[Path]:
    """Where this version keeps its code. All are read, and the first that can be is written."""
    installation = f"widemargin-{_digest(str(_PACKAGE))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, installation, _SOURCE)]
    shared = Path(user_cache_dir("numba", appauthor=False), installation)
    return [_PACKAGE / "__pycache__" / "compiled" / _SOURCE, shared / _SOURCE]


class CodeCache(NullCache):
    """One file for each signature and processor. With no index, processes can't undo each other's work."""

    unsaved = False  # whether this process compiled something that could be written nowhere

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}".removeprefix("widemargin.")

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        return [folder / f"{self.stem(codegen)}.{_digest(signature)}.nbc" for folder in folders()]

    def stem(self, codegen: Any) -> str:
        return (
            f"{self.name}.{_digest(codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag)}"
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError, zlib.error):  # zlib's checksum reveals a damaged file
                return rebuilt(context, *pickle.loads(zlib.decompress(path.read_bytes())))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        content = zlib.compress(dumps(reduced(result)), level=1)
        for path in self._paths(signature, result.codegen):
            with suppress(OSError):
                _make_folder(path.parent)
                with atomic_path(path) as temporary:
                    temporary.write_bytes(content)
                return
        CodeCache.unsaved = True


def is_yet_to_be_kept(function: Any) -> bool:
    """Whether this compiled function has no code for this processor, and there is a folder for some."""
    if function.overloads:
        return False
    pattern = f"{function._cache.stem(function.targetctx.codegen())}.*.nbc"
    if any(any(folder.glob(pattern)) for folder in folders()):
        return False
    existing = (
        next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
        for folder in folders()
    )
    return any(os.access(path, os.W_OK) for path in existing)


def _make_folder(folder: Path) -> None:
    """The code of this installation's earlier versions will never be read again."""
    folder.mkdir(parents=True, exist_ok=True)
    for other in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(other, ignore_errors=True)
