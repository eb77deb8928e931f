"""Matrix products and triangular solves in place on views, free of the GIL, and shared among threads.

SciPy's own wrappers would copy the views and hold the GIL. A view is float64, and contiguous along one axis;
results lie along their rows. The parts don't depend on the threads, so neither does the rounding.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from numba.extending import get_cython_function_address

from widemargin.dual.problem import Floats
from widemargin.runtime.threads import parallel_map


@cache
def _routine(library: str, name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(f"scipy.linalg.cython_{library}", name))


def _call(name: str, *arguments: Any, library: str = "blas") -> None:
    """A matrix brings its leading dimension. Integers have 64 bits, for the reason in `lapack.py`."""
    pointers: list[Any] = []
    for value in arguments:
        if isinstance(value, str | int | float):
            number = ord(value) if isinstance(value, str) else value
            value = ctypes.c_double(number) if isinstance(number, float) else ctypes.c_int64(number)
        if isinstance(value, ctypes.c_double | ctypes.c_int64):
            pointers.append(ctypes.byref(value))
        else:
            axis = 0 if _is_by_rows(value) else 1
            leading = max(value.strides[axis] // value.itemsize, value.shape[1 - axis], 1)
            pointers += [ctypes.c_void_p(value.ctypes.data), ctypes.byref(ctypes.c_int64(leading))]
    _routine(library, name)(*pointers)


def _is_by_rows(matrix: Floats) -> bool:
    """Fortran then sees its transpose."""
    return matrix.strides[1] == matrix.itemsize


def _flag(matrix: Floats) -> str:
    return "N" if _is_by_rows(matrix) else "T"


def in_strips(count: int, function: Callable[[slice], None], threads: int, size: int = 0) -> None:
    """Strips are tall enough for BLAS's full speed, and many enough for threads to end together."""
    size = size or (128 if count < 1500 else 256)
    strips = [slice(first, min(first + size, count)) for first in range(0, count, size)]
    parallel_map(function, strips, threads)


def multiply(A: Floats, B: Floats, out: Floats, scale: float = 1.0, kept: float = 0.0) -> None:
    """out = scale·AB + kept·out."""
    _call("dgemm", _flag(B), _flag(A), *out.shape[::-1], A.shape[1], scale, B, A, kept, out)


def add_square(A: Floats, scale: float, out: Floats, threads: int) -> None:
    """Add scale·AᵀA to the upper triangle of `out`."""

    def add_strip(strip: slice) -> None:
        own = A[:, strip]
        _call("dsyrk", "L", _flag(own), own.shape[1], len(own), scale, own, 1.0, out[strip, strip])
        multiply(own.T, A[:, strip.stop :], out[strip, strip.stop :], scale, 1.0)

    in_strips(len(out), add_strip, threads)


def solve_transposed(upper: Floats, sides: Floats) -> None:
    """sides = upper⁻ᵀ sides."""
    if _is_by_rows(sides):
        _call("dtrsm", "R", "L", "T", "N", *sides.shape[::-1], 1.0, upper, sides)
    else:
        _call("dtrsm", "L", "L", "N", "N", *sides.shape, 1.0, upper, sides)


def solve_vector(upper: Floats, side: Floats, transposed: bool) -> None:
    _call("dtrsv", "L", "N" if transposed else "T", "N", len(side), upper, side.reshape(-1, 1))


def factorise_tile(matrix: Floats) -> bool:
    """Replace the upper triangle by U, where UᵀU is the matrix. False if it isn't positive definite."""
    _call("dpotrf", "L", len(matrix), matrix, failure := ctypes.c_int64(), library="lapack")
    return not failure.value
