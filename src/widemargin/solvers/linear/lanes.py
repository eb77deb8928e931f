"""Products with one dense row, written in vector instructions.

Rows are often a dozen entries long. The compiler's own vector loops spend longer than that on getting in
and out, whereas one masked instruction finishes a row of any length.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from widemargin.runtime.compiling import REORDER

LANES = 8
INT, WORD, DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
DOUBLES = ir.VectorType(DOUBLE, LANES)
FLAGS = tuple(sorted(REORDER))
intrinsic: Any = extending.intrinsic


class _Emitter:
    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.values, self.start, self.width, self.centre, self.vector, *self.others = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def call(self, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
        prototype = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(function, arguments, **options)

    def spread(self, value: Any) -> Any:
        one = self.builder.insert_element(ir.VectorType(value.type, LANES)(None), value, INT(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(INT, LANES)(None))

    def address(self, array: Any, place: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(array, [place]), DOUBLES.as_pointer())

    def load(self, array: Any, place: Any, mask: Any) -> Any:
        address = self.address(array, place)
        if mask is None:
            return self.builder.load(address, align=8)
        return self.call(f"llvm.masked.load.v{LANES}f64.p0", DOUBLES, address, INT(8), mask, DOUBLES(None))

    def store(self, value: Any, array: Any, place: Any, mask: Any) -> None:
        address = self.address(array, place)
        if mask is None:
            self.builder.store(value, address, align=8)
        else:
            self.call(f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), value, address, INT(8), mask)

    def multiply_add(self, left: Any, right: Any, total: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(left, right, flags=FLAGS), total, flags=FLAGS)

    def along_row(self, body: Callable[[Any, Any, Any, Any], None]) -> None:
        """Emit body(centred entries, the vector's entries, place, mask) for each stretch of the row."""
        builder = self.builder

        def stretch(place: Any, mask: Any) -> None:
            entries = self.load(self.values, builder.add(self.start, place), mask)
            centred = builder.fsub(entries, self.load(self.centre, place, mask))
            body(centred, self.load(self.vector, place, mask), place, mask)

        whole = builder.and_(self.width, WORD(-LANES))
        with cgutils.for_range_slice(builder, WORD(0), whole, WORD(LANES)) as (place, _):
            stretch(place, None)
        with builder.if_then(builder.icmp_signed("<", whole, self.width)):
            left = self.spread(builder.trunc(builder.sub(self.width, whole), INT))
            stretch(whole, builder.icmp_signed("<", ir.VectorType(INT, LANES)(list(range(LANES))), left))


@intrinsic
def dense_dot(_: Any, values: Any, start: Any, width: Any, centre: Any, vector: Any) -> Any:
    """(values[start:][:width] − centre) · vector[:width]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit = _Emitter(context, builder, signature, arguments)
        total = cgutils.alloca_once_value(builder, DOUBLES(None))
        emit.along_row(
            lambda row, other, *_: builder.store(emit.multiply_add(row, other, builder.load(total)), total)
        )
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        return emit.call(name, DOUBLE, DOUBLE(0), builder.load(total), fastmath=FLAGS)

    return types.float64(values, types.int64, types.int64, centre, vector), generate


@intrinsic
def dense_add(_: Any, values: Any, start: Any, width: Any, centre: Any, vector: Any, factor: Any) -> Any:
    """vector[:width] += factor × (values[start:][:width] − centre)"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit = _Emitter(context, builder, signature, arguments)
        factors = emit.spread(emit.others[0])
        emit.along_row(
            lambda row, old, *where: emit.store(emit.multiply_add(row, factors, old), emit.vector, *where)
        )

    return types.void(values, types.int64, types.int64, centre, vector, types.float64), generate


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Ask for the cache line of array[place], which needn't exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, INT(0), INT(3), INT(1)])

    return types.void(array, types.int64), generate
