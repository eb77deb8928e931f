"""The package's Numba decorators: cached on disk, free of the GIL, and quick to compile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

from widemargin.runtime.code_cache import CodeCache
from widemargin.runtime.compiler_passes import Pipeline

# Sums may be reordered and fused so that they vectorise. Infinities keep their meaning.
REORDER = {"reassoc", "contract", "nsz"}


def compiled(function: Callable[..., Any] | None = None, *, reorder: bool = False) -> Any:
    """Compile a function that Python calls.

    It can't create or return arrays, and pays for no reference counting.
    """
    if function is None:
        return partial(compiled, reorder=reorder)
    assert "<" not in function.__qualname__, "it is linked and cached by its name, so it must be a global"
    dispatcher = numba.njit(
        function, pipeline_class=Pipeline, _nrt=False, nogil=True, forceinline=False, **_options(reorder)
    )
    dispatcher._cache = CodeCache(function)
    return dispatcher


def internal(function: Callable[..., Any] | None = None, *, reorder: bool = False) -> Any:
    """Compile a function that only compiled code calls. Skipping the Python wrapper saves compile time."""
    if function is None:
        return partial(internal, reorder=reorder)
    return numba.njit(
        function, pipeline_class=Pipeline, no_cpython_wrapper=True, _nrt=False, **_options(reorder)
    )


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function into its compiled callers, where a call would cost more than its work."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, pipeline_class=Pipeline, forceinline=True, **options)


def _options(reorder: bool) -> dict[str, Any]:
    return {"fastmath": REORDER if reorder else False, "error_model": "numpy", "no_cfunc_wrapper": True}
