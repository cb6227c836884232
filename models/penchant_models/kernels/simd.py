"""SIMD: a Numba type for 16 float32 values held in vector registers.

Rows of factors are too short for LLVM's loop vectoriser, whose main loops take 64 values a turn. Kernels therefore pad
rows to a multiple of `LANES` and spell out their vector steps. LLVM lowers those to whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from penchant_models.data import Floats
from penchant_models.kernels.jit import kernel

LANES = 16
_VECTOR, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(cgutils.int32_t, LANES)
_FAST = ("fast",)


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no load of a padded row straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + LANES, np.float32)
    start = -spare.ctypes.data // 4 % LANES
    return spare[start : start + size].reshape(shape)


@kernel
def aligned_empty(rows: int, width: int) -> Floats:
    """`aligned` for kernels, with nothing in it. Numba's own arrays may start halfway along a cache line."""
    spare = np.empty(rows * width + LANES, np.float32)
    start = -np.int64(spare.ctypes.data) // 4 % LANES
    return spare[start : start + rows * width].reshape(rows, width)


class _LanesType(types.Type):
    """Adds, subtracts, multiplies and divides lane by lane. A number on the right stands for 16 copies."""


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Where `array[row, column]` is. With NUMBA_BOUNDSCHECK, the last lane is checked."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    row, column = (context.cast(builder, args[at], signature.args[at], types.intp) for at in (1, 2))
    if context.enable_boundscheck:
        last = builder.add(column, column.type(LANES - 1))
        cgutils.get_item_pointer(context, builder, kind, array, [row, last], boundscheck=True)
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, [row, column]), _VECTOR.as_pointer())


def _is_table(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def _instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


@_instruction
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column : column + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_VECTOR)

    return (_lanes(table, row, column), emit) if _is_table(table) else None


@_instruction
def store(_: Any, table: Any, row: Any, column: Any, value: Any) -> Any:
    """`table[row, column : column + LANES] = value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = _as_vector(context, builder, args[3], value)
        builder.store(vector, _address(context, builder, signature, args), align=4)

    return (types.void(table, row, column, value), emit) if _is_table(table) else None


@_instruction
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Starts to bring `array.flat[at]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        for_reading, every_level, data = map(cgutils.int32_t, (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, every_level, data])

    return types.void(array, at), emit


@_instruction
def broadcast(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _lanes(number), lambda context, builder, _, args: _as_vector(context, builder, args[0], number)


@_instruction
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [ir.FloatType()(0), args[0]], fastmath=_FAST)

    return types.float32(_lanes), emit


@_instruction
def root(_: Any, value: Any) -> Any:
    """The square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), args)

    return _lanes(_lanes), emit


@_instruction
def bounded(_: Any, value: Any, limit: Any) -> Any:
    """Each lane, held between -limit and limit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, high = args[0], _as_vector(context, builder, args[1], limit)
        for comparison, end in ((">", high), ("<", builder.fneg(high))):
            vector = builder.select(builder.fcmp_ordered(comparison, vector, end), end, vector)
        return vector

    return _lanes(_lanes, limit), emit


@_instruction
def larger(_: Any, left: Any, right: Any) -> Any:
    """The larger of the two in each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        other = _as_vector(context, builder, args[1], right)
        return builder.select(builder.fcmp_ordered(">", args[0], other), args[0], other)

    return _lanes(_lanes, right), emit


@_instruction
def exponent(_: Any, value: Any) -> Any:
    """floor(log2) of each lane, which must be positive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], _INTEGERS), _INTEGERS([23] * LANES))
        return builder.sitofp(builder.sub(biased, _INTEGERS([127] * LANES)), _VECTOR)

    return _lanes(_lanes), emit


@_instruction
def power_of_two(_: Any, value: Any) -> Any:
    """2 to the power of each lane, which must be a whole number from −126 to 127."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.add(builder.fptosi(args[0], _INTEGERS), _INTEGERS([127] * LANES))
        return builder.bitcast(builder.shl(biased, _INTEGERS([23] * LANES)), _VECTOR)

    return _lanes(_lanes), emit


@_instruction
def truncated(_: Any, value: Any) -> Any:
    """Each lane without its fraction."""
    return _lanes(_lanes), lambda _, builder, __, args: builder.sitofp(builder.fptosi(args[0], _INTEGERS), _VECTOR)


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = _as_vector(context, builder, args[1], signature.args[1])
        return getattr(builder, instruction)(args[0], right, flags=_FAST)

    for operation in operations:
        type_callable(operation)(lambda _: lambda left, right: _lanes if left == _lanes else None)
        for right in (_LanesType, types.Number):
            lower_builtin(operation, _LanesType, right)(emit)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
