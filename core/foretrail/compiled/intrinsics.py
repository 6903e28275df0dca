"""The few operations that Numba has no spelling for."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from foretrail.compiled import Struct

LANES = 32

Words = NDArray[np.int64]
Floats = NDArray[np.float32]


def struct_reader(dtype: np.dtype[np.void]) -> Callable[[Words, int], Struct]:
    """Makes `read(words, at)`, which sees the memory from `words[at]` on as one struct, without a copy."""
    struct = numba.from_dtype(dtype)

    def read(_typing: Any, words: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(_address(context, builder, words, *arguments), context.get_value_type(struct))

        return struct(words, types.int64), generate

    return cast(Callable[[Words, int], Struct], intrinsic(read))


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [position])


def _prefetch(_typing: Any, words: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, words, *arguments), cgutils.voidptr_t)
        read, keep_close, data = (cgutils.int32_t(value) for value in (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, read, keep_close, data])

    return types.void(words, types.int64), generate


def _add_product(_typing: Any, total: Any, factors: Any, rows: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, left, right = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        vector = ir.VectorType(ir.FloatType(), LANES)
        out_vector = builder.bitcast(out.data, vector.as_pointer())
        row_vectors = builder.bitcast(right.data, vector.as_pointer())
        running = cgutils.alloca_once_value(builder, builder.load(out_vector, align=4))
        with cgutils.for_range(builder, builder.extract_value(left.shape, 0)) as loop:
            factor = builder.load(cgutils.get_item_pointer(context, builder, factors, left, [loop.index]))
            first_lane = builder.insert_element(vector(ir.Undefined), factor, cgutils.int32_t(0))
            every_lane = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(cgutils.int32_t, LANES)(None))
            row = builder.load(builder.gep(row_vectors, [loop.index]), align=4)
            product = builder.fmul(every_lane, row, flags=["contract"])
            builder.store(builder.fadd(builder.load(running), product, flags=["contract"]), running)
        builder.store(builder.load(running), out_vector, align=4)

    return types.void(total, factors, rows), generate


prefetch = cast(Callable[[Words, int], None], intrinsic(_prefetch))
"""`prefetch(words, at)` starts loading `words[at]` into the processor's cache."""

add_product = cast(Callable[[Floats, Floats, Floats], None], intrinsic(_add_product))
"""`add_product(total, factors, rows)` is `total += factors @ rows` for rows of LANES floats, summed in registers."""
