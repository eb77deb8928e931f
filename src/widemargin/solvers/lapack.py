"""Some routines of SciPy's BLAS and LAPACK, callable from compiled code.

A symmetric matrix is kept in the upper triangle of a C-ordered array, which Fortran calls the lower.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

LOWER, PLAIN, TRANSPOSED = ord("L"), ord("N"), ord("T")


def _fortran(library: str, name: str) -> Any:
    """A routine that takes one tuple of arrays and numbers. Linked by name, so callers can be cached."""
    symbol = f"widemargin_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        pointers = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                # Numba's integers have 64 bits, as an ILP64 SciPy's do. Any other SciPy reads the first 32,
                # which on the little-endian processors that Numba supports are the same number.
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)

    return intrinsic(lambda _, arguments: (types.void(arguments), generate))


gemm = _fortran("blas", "dgemm")
syrk = _fortran("blas", "dsyrk")
potrf = _fortran("lapack", "dpotrf")
potrs = _fortran("lapack", "dpotrs")
