"""A value of LANES floats that compiled code keeps in the processor's vector registers.

Loops this short are not vectorised reliably, and the ranker spends most of its time in them. Lanes support
`+`, `-`, `*` and `/`, with other lanes or with a number on the right.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 32

Lanes = Any

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("contract", "nsz")


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lower(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Lanes as they are, a number in every lane, or a pointer to the start of a contiguous float32 array."""
    if isinstance(kind, types.Array):
        return builder.bitcast(context.make_array(kind)(context, builder, value).data, _VECTOR.as_pointer())
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _operation(build: Callable[..., Any], returns: Any = _LANES) -> Any:
    """An intrinsic of one or two arguments. `build` gets the IR builder and their lowered values."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, *(_lower(context, builder, *pair) for pair in zip(signature.args, values, strict=True)))

    if build.__code__.co_argcount == 2:
        return intrinsic(lambda _typing, only: (returns(only), generate))
    return intrinsic(lambda _typing, left, right: (returns(left, right), generate))


def _call(builder: Any, name: str, returns: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=flags)


def _store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, pointer, align=4)


def _sum(builder: Any, value: Any) -> Any:
    return _call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), value, flags=("reassoc", "nsz"))


def _bits(builder: Any, value: Any) -> Any:
    return builder.sitofp(builder.bitcast(value, ir.VectorType(cgutils.int32_t, LANES)), _VECTOR)


def _support(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    apply = _operation(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FAST))
    overload(symbol, inline="always")(lambda a, b: (lambda a, b: apply(a, b)) if a == _LANES else None)


_support(operator.add, "fadd")
_support(operator.sub, "fsub")
_support(operator.mul, "fmul")
_support(operator.truediv, "fdiv")

load = _operation(lambda builder, row: builder.load(row, align=4))
store = _operation(_store, types.void)  # store(row, lanes or a number)
every = _operation(lambda builder, number: number)
total = _operation(_sum, types.float32)
root = _operation(lambda builder, value: _call(builder, "sqrt", _VECTOR, value))
larger = _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
where_positive = _operation(  # where_positive(test, values): the values, or zero where the test is not above zero
    lambda builder, test, values: builder.select(builder.fcmp_ordered(">", test, _VECTOR(None)), values, _VECTOR(None))
)
bit_patterns = _operation(_bits)  # each float's bits as a number, which is nearly a logarithm
