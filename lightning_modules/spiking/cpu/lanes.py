"""Eight floats in one SIMD register, as a Numba type.

Loops over 16 to 64 channels are too short for LLVM's vectoriser to pay off, and it gives up on
the pool's selections. With this type the kernels say what is a vector. Arithmetic and ``>`` work
as on floats and broadcast them; offsets count the elements of a contiguous array of any shape.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

Array = np.ndarray[Any, Any]

# For inner loops: they allocate nothing, and counting references would double their time.
leaf = njit(cache=True, error_model="numpy", _nrt=False)
inlined = njit(cache=True, error_model="numpy", _nrt=False, forceinline=True)

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_BITS = ir.VectorType(ir.IntType(1), LANES)


class _Vector(types.Type):
    def __init__(self, name: str, llvm_type: ir.VectorType) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


_floats = _Vector("FloatLanes", _FLOATS)
_mask = _Vector("MaskLanes", _BITS)


def _repeat(builder: Any, scalar: Any) -> Any:
    vector = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    )


def _broadcast(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [
        value
        if kind == _floats
        else _repeat(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: ir.VectorType) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _define(operation: Callable[..., Any], result: _Vector, emit: Callable[..., Any]) -> None:
    @type_callable(operation)
    def infer(_: Any) -> Any:
        return lambda left, right: result if _floats in (left, right) else None

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, _Vector, types.Number)
    @lower_builtin(operation, types.Number, _Vector)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_broadcast(context, builder, signature.args, args))


_define(operator.add, _floats, ir.IRBuilder.fadd)
_define(operator.iadd, _floats, ir.IRBuilder.fadd)
_define(operator.sub, _floats, ir.IRBuilder.fsub)
_define(operator.mul, _floats, ir.IRBuilder.fmul)
_define(operator.truediv, _floats, ir.IRBuilder.fdiv)
_define(operator.gt, _mask, lambda builder, left, right: builder.fcmp_ordered(">", left, right))


@intrinsic
def full(_: Any, value: Any) -> Any:
    """``value`` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, signature.args, args)[0]

    return _floats(value), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_broadcast(context, builder, signature.args[1:], args[1:]))

    return _floats(mask, chosen, otherwise), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, in one instruction where the processor has one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, _broadcast(context, builder, signature.args, args))

    return _floats(left, right, addend), emit


@intrinsic
def load(_: Any, floats: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

    return (_floats(floats, types.intp), emit) if floats.dtype == types.float32 else None


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    """Write to a float32 array, or whole numbers to a uint8 one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (lanes,) = _broadcast(context, builder, signature.args[2:], args[2:])
        if array.dtype == types.uint8:
            lanes = builder.trunc(
                builder.fptosi(lanes, ir.VectorType(ir.IntType(32), LANES)), _BYTES
            )
        builder.store(lanes, _address(context, builder, signature, args, lanes.type), align=1)

    supported = array.dtype in (types.float32, types.uint8)
    return (types.none(array, types.intp, values), emit) if supported else None


@intrinsic
def has_bit(_: Any, flags: Any, offset: Any, bit: Any) -> Any:
    """Which of eight uint8 flags have bit number ``bit`` set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), LANES)
        loaded = builder.load(_address(context, builder, signature, args, _BYTES), align=1)
        wanted = _repeat(builder, builder.shl(ir.IntType(32)(1), args[2]))
        return builder.icmp_unsigned(
            "==", builder.and_(builder.zext(loaded, integers), wanted), wanted
        )

    return _mask(flags, types.intp, types.int32), emit


@intrinsic
def nonzero_bits(_: Any, values: Any) -> Any:
    """An integer whose bit ``i`` says that lane ``i`` is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.fcmp_unordered("!=", args[0], ir.Constant(_FLOATS, None))
        return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(values), emit
