"""Operations on raw memory that Numba has no spelling for."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from foretrail.compiled import Struct

Words = NDArray[np.int64]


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


prefetch = cast(Callable[[Words, int], None], intrinsic(_prefetch))
"""`prefetch(words, at)` starts loading `words[at]` into the processor's cache."""
