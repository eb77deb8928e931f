"""A vector type for compiled code, a few registers wide. LLVM lowers it to AVX-512, AVX2 or NEON.

Vectors take + − * / with each other and with numbers, which never widen float32.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _vector_bytes() -> int:
    """As wide as possible while six vectors and their operands stay in registers."""
    features = config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    return 256 if "+avx512f" in features else 64


VECTOR_BYTES = _vector_bytes()
MOST_LANES = VECTOR_BYTES // 4
LONG_BYTES = 256  # of a long vector, for loops with one accumulator: enough registers to hide their latency
SQUARE = 8  # the side of what `transpose` moves
SHORT = 8  # the lanes of a short vector
_INDEX = ir.IntType(32)


def padded(count: Any) -> Any:
    """The next whole number of vectors."""
    return -(-count // MOST_LANES) * MOST_LANES


def aligned_empty(count: int, dtype: Any) -> Any:
    """A flat array that starts on a cache line."""
    size = np.dtype(dtype).itemsize
    memory = np.empty(count + 64 // size, dtype)
    skip = -memory.ctypes.data % 64 // size
    return memory[skip : skip + count]


def aligned_zeros(count: int, dtype: Any) -> Any:
    array = aligned_empty(count, dtype)
    array[:] = 0
    return array


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(order)), list(order)))


def _spread(builder: Any, number: Any, kind: Any) -> Any:
    single = builder.insert_element(kind(ir.Undefined), number, _INDEX(0))
    return _shuffle(builder, single, single, [0] * kind.count)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    return _spread(builder, context.cast(builder, value, given, vector.dtype), context.get_value_type(vector))


def _address(context: Any, builder: Any, array_type: Any, place: Any, kind: Any) -> Any:
    """A pointer to a `kind` at a place, which is an array and a flat offset."""
    array, offset = place
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())


def _intrinsic(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, **options)


def _suffix(kind: Any) -> str:
    return f"v{kind.count}f{32 if kind.element == ir.FloatType() else 64}"


def _call(builder: Any, name: str, *values: Any) -> Any:
    return _intrinsic(builder, f"llvm.{name}.{_suffix(values[0].type)}", values[0].type, *values)


def _constant(kind: Any, number: Any) -> Any:
    return ir.Constant(kind, [number] * kind.count)


def _lanewise(function: Any, arity: int, emit: Callable[..., Any]) -> Any:
    """Define `function` on vectors, and on numbers mixed with them."""

    def result(*given: Any) -> Any:
        return next((kind for kind in given if isinstance(kind, Vector)), None)

    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda context: typers[arity - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, signature.return_type) for pair in pairs))

    for first in range(arity):  # the first argument that is a vector
        kinds = [types.Number] * first + [Vector] + [types.Any] * (arity - first - 1)
        lower_builtin(function, *kinds)(lower)
    return function


def _named(name: str, arity: int, emit: Callable[..., Any]) -> Any:
    def placeholder(*values: Any) -> Any:
        raise TypeError(f"{name} exists only in compiled code")

    return _lanewise(placeholder, arity, emit)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _exp2(builder: Any, power: Any) -> Any:
    """2 to a power ≤ 0: a polynomial in the fraction, with the whole part added to the exponent's bits."""
    kind = power.type
    # The floor keeps results, and their products, clear of slow subnormal numbers.
    bits, mantissa, floor, degree = (32, 23, -80, 5) if kind.element == ir.FloatType() else (64, 52, -900, 11)
    taylor = np.polynomial.Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    economised = taylor.convert(kind=np.polynomial.Chebyshev, domain=[-0.5, 0.5]).truncate(degree)
    *coefficients, leading = 1.0, *economised.convert(kind=np.polynomial.Polynomial).coef.tolist()

    power = _larger(builder, power, _constant(kind, floor))
    rounder = _constant(kind, 1.5 * 2.0**mantissa)  # adding it leaves the nearest integer in the low bits
    whole = builder.fadd(power, rounder)
    fraction = builder.fsub(power, builder.fsub(whole, rounder))
    value = _constant(kind, leading)
    for coefficient in reversed(coefficients):
        value = _call(builder, "fmuladd", value, fraction, _constant(kind, coefficient))
    integers = ir.VectorType(ir.IntType(bits), kind.count)
    exponent = builder.shl(builder.bitcast(whole, integers), _constant(integers, mantissa))
    return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), kind)


_lanewise(operator.add, 2, lambda builder, a, b: builder.fadd(a, b))
_lanewise(operator.sub, 2, lambda builder, a, b: builder.fsub(a, b))
_lanewise(operator.mul, 2, lambda builder, a, b: builder.fmul(a, b))
_lanewise(operator.truediv, 2, lambda builder, a, b: builder.fdiv(a, b))
multiply_add = _named("multiply_add", 3, lambda builder, *values: _call(builder, "fmuladd", *values))
magnitude = _named("magnitude", 1, lambda builder, value: _call(builder, "fabs", value))
with_sign_of = _named("with_sign_of", 2, lambda builder, *values: _call(builder, "copysign", *values))
larger = _named("larger", 2, _larger)
exp2 = _named("exp2", 1, _exp2)


def _accessors(size: int) -> tuple[Any, Any, Any]:
    """`lanes`, `filled` and `load`, for vectors of `size` bytes."""

    def vector_for(array: Any) -> Vector:
        return Vector(array.dtype, size * 8 // array.dtype.bitwidth)

    @intrinsic
    def lanes(_: Any, array: Any) -> Any:
        """How many of this array's numbers a vector holds."""
        count = vector_for(array).lanes
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)

    @intrinsic
    def filled(_: Any, array: Any, number: Any) -> Any:
        """A vector of this array's type with one number in every lane."""
        vector = vector_for(array)
        return vector(array, number), lambda context, builder, _, values: _as_vector(
            context, builder, values[1], number, vector
        )

    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        """The vector at a flat offset in a contiguous array."""
        vector = vector_for(array)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            address = _address(context, builder, array, values, context.get_value_type(vector))
            return builder.load(address, align=4)

        return vector(array, types.intp), emit

    return lanes, filled, load


lanes, filled, load = _accessors(VECTOR_BYTES)
long_lanes, long_filled, long_load = _accessors(LONG_BYTES)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[:2], values[2].type), align=4)

    return types.none(array, types.intp, vector), emit


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """One number at a flat offset, without the test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, context.get_value_type(array.dtype)))

    return array.dtype(array, types.intp), emit


@intrinsic
def add_to_float64(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add a vector of either precision to as many numbers of a float64 array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        kind = ir.VectorType(ir.DoubleType(), vector.lanes)
        address = _address(context, builder, array, values[:2], kind)
        widened = builder.fpext(values[2], kind)
        builder.store(builder.fadd(builder.load(address, align=8), widened), address, align=8)

    return types.none(array, types.intp, vector), emit


@intrinsic
def transpose(_: Any, source: Any, rows: Any, first: Any, column: Any, out: Any, at: Any, stride: Any) -> Any:
    """Copy a square from `source[rows[first:], column:]` to `out`, with its column k at `at + k * stride`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        matrix, row_list, start, left, target, corner, pitch = values
        kind = ir.VectorType(context.get_value_type(source.dtype), SQUARE)
        width = builder.extract_value(context.make_array(source)(context, builder, matrix).shape, 1)
        square = []
        for k in range(SQUARE):
            place = builder.add(start, start.type(k))
            row = builder.load(_address(context, builder, rows, (row_list, place), start.type))
            offset = builder.add(builder.mul(row, width), left)
            square.append(builder.load(_address(context, builder, source, (matrix, offset), kind), align=4))
        half = SQUARE // 2
        zipped = [k // 2 + k % 2 * SQUARE for k in range(2 * SQUARE)]
        for _ in range(SQUARE.bit_length() - 1):  # interleaving the halves this often transposes
            orders = zipped[:SQUARE], zipped[SQUARE:]
            square = [_shuffle(builder, square[k], square[k + half], o) for k in range(half) for o in orders]
        for k, vector in enumerate(square):
            offset = builder.add(corner, builder.mul(pitch, pitch.type(k)))
            builder.store(vector, _address(context, builder, out, (target, offset), kind), align=4)

    return types.none(source, rows, types.intp, types.intp, out, types.intp, types.intp), emit


@intrinsic
def track_largest(_: Any, best: Any, where: Any, vector: Any, offset: Any) -> Any:
    """One step of an argmax: each lane's best value so far, and the offset at which it was loaded."""
    result = types.UniTuple(best, 2)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        better = builder.fcmp_ordered(">", values[2], values[0])
        here = _as_vector(context, builder, values[3], offset, best)
        pair = builder.select(better, values[2], values[0]), builder.select(better, here, values[1])
        return context.make_tuple(builder, result, pair)

    return result(best, where, vector, offset), emit


def _reduce(builder: Any, vector: Any) -> Any:
    while (count := vector.type.count) > 1:
        halves = range(count // 2), range(count // 2, count)
        vector = _larger(builder, *(_shuffle(builder, vector, vector, half) for half in halves))
    return builder.extract_element(vector, _INDEX(0))


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda context, builder, _, values: _reduce(builder, values[0])


@intrinsic
def position_of_largest(_: Any, best: Any, where: Any) -> Any:
    """The end of an argmax that `track_largest` made."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = values[0].type
        winners = builder.fcmp_ordered("==", values[0], _spread(builder, _reduce(builder, values[0]), kind))
        positions = builder.fadd(values[1], ir.Constant(kind, [float(lane) for lane in range(kind.count)]))
        position = _reduce(builder, builder.select(winners, positions, _constant(kind, 0.0)))
        return builder.fptosi(position, context.get_value_type(types.intp))

    return types.intp(best, where), emit


# Short vectors are for products with one row, which is often a dozen entries long. The compiler's own loops
# spend longer than that on getting in and out, whereas one masked instruction finishes a row of any length.


def _first_lanes(builder: Any, count: Any) -> Any:
    kind = ir.VectorType(_INDEX, SHORT)
    return builder.icmp_signed(
        "<", kind(list(range(SHORT))), _spread(builder, builder.trunc(count, _INDEX), kind)
    )


@intrinsic
def load_short(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """A short float64 vector of the `count` numbers, of any type, at a flat offset, and then zeros."""
    vector = Vector(types.float64, SHORT)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind, is_float = (
            ir.VectorType(context.get_value_type(array.dtype), SHORT),
            array.dtype in types.real_domain,
        )
        address, mask = _address(context, builder, array, values[:2], kind), _first_lanes(builder, values[2])
        name = f"llvm.masked.load.v{SHORT}{'f' if is_float else 'i'}{array.dtype.bitwidth}.p0"
        widen = builder.fpext if is_float else builder.sitofp if array.dtype.signed else builder.uitofp
        loaded = _intrinsic(builder, name, kind, address, _INDEX(4), mask, kind(None))
        return widen(loaded, context.get_value_type(vector))

    return vector(array, types.intp, types.intp), emit


@intrinsic
def store_short(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        kind = values[3].type
        address, mask = _address(context, builder, array, values[:2], kind), _first_lanes(builder, values[2])
        name = f"llvm.masked.store.{_suffix(kind)}.p0"
        _intrinsic(builder, name, ir.VoidType(), values[3], address, _INDEX(4), mask)

    return types.none(array, types.intp, types.intp, vector), emit


@intrinsic
def sum_of_lanes(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.vector.reduce.fadd.{_suffix(kind)}"
        return _intrinsic(
            builder, name, kind.element, kind.element(0), values[0], fastmath=("reassoc", "nsz")
        )

    return vector.dtype(vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask memory for the number at a flat offset, which needn't exist."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values, ir.IntType(8))
        _intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INDEX(0), _INDEX(3), _INDEX(1))

    return types.none(array, types.intp), emit
