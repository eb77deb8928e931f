"""The package's Numba decorators: cached on disk, free of the GIL, and quick to compile."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

# Sums may be reordered and fused so that they vectorise. Infinities keep their meaning.
REORDER = {"reassoc", "contract", "nsz"}


@cache
def _fingerprint(module_name: str) -> str:
    """A digest of a module and of those whose compiled functions it imports."""
    module = sys.modules[module_name]
    digest = hashlib.sha1(Path(module.__file__ or "").read_bytes(), usedforsecurity=False)
    homes = {
        value.__module__ for value in vars(module).values() if type(value).__module__.startswith("numba")
    }
    for home in sorted(homes - {module_name}):
        if home.startswith("widemargin"):
            digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:8]


def compiled(function: Callable[..., Any] | None = None, *, reorder: bool = False) -> Any:
    """Compile a function that Python calls.

    It can't create or return arrays, and pays for no reference counting.
    """
    if function is None:
        return partial(compiled, reorder=reorder)
    # Numba's cache misses edits to callees in other files, but it is keyed by this name.
    function.__qualname__ += f"_{_fingerprint(function.__module__)}"
    options = _options(reorder) | {"_nrt": False, "nogil": True}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(function, **options)


def internal(function: Callable[..., Any] | None = None, *, reorder: bool = False) -> Any:
    """Compile a function that only compiled code calls. Skipping the Python wrapper saves compile time."""
    if function is None:
        return partial(internal, reorder=reorder)
    return numba.njit(function, no_cpython_wrapper=True, _nrt=False, **_options(reorder))


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function into its compiled callers, where a call would cost more than its work."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, forceinline=True, **options)


def _options(reorder: bool) -> dict[str, Any]:
    return {"fastmath": REORDER if reorder else False, "error_model": "numpy", "no_cfunc_wrapper": True}
