"""Floats in SIMD registers, as a Numba type.

Loops over 16 to 64 channels are too short for LLVM's vectoriser to pay off, and it gives up on
the pool's selections. With this type the kernels say what is a vector. Arithmetic and ``>`` work
as on floats and broadcast them; offsets count the elements of a contiguous array of any shape.

A vector has `LANES` floats. A *run* is one, two or four vectors side by side.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Numba keeps the machine code for each set of features apart, so these may be compiled in.
_, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
LANES, REGISTERS = (16, 32) if "+avx512bw" in _FEATURES else (8, 16)
TWO_VECTORS, FOUR_VECTORS = 2 * LANES, 4 * LANES

Array = np.ndarray[Any, Any]
Lanes = Any
Three = tuple[Lanes, Lanes, Lanes]  # a row of a filter, or what lies under it

# For inner loops: they allocate nothing, and counting references would double their time.
leaf = njit(cache=True, error_model="numpy", _nrt=False)
inlined = njit(cache=True, error_model="numpy", _nrt=False, forceinline=True)

_INT = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, element: ir.Type, width: int = LANES) -> None:
        super().__init__(f"Lanes({width} x {element})")
        self.llvm_type, self.width = ir.VectorType(element, width), width


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


_floats, _flags, _mask = _Vector(ir.FloatType()), _Vector(ir.IntType(8)), _Vector(ir.IntType(1))


def _repeat(builder: Any, scalar: Any, width: int = LANES) -> Any:
    vector = ir.Constant(ir.VectorType(scalar.type, width), None)
    first = builder.insert_element(vector, scalar, _INT(0))
    return builder.shuffle_vector(first, vector, ir.Constant(ir.VectorType(_INT, width), None))


def _widest(*kinds: Any) -> _Vector:
    return next((kind for kind in kinds if isinstance(kind, _Vector)), _floats)


def _broadcast(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    width = _widest(*kinds).width
    return [
        value
        if isinstance(kind, _Vector)
        else _repeat(builder, context.cast(builder, value, kind, types.float32), width)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _first_lanes(builder: Any, count: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(_INT, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, _repeat(builder, builder.trunc(count, _INT)))


def _if_whole(builder: Any, count: Any) -> Any:
    """Masks slow the reading of memory, so whole vectors go without."""
    return builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True)


def _emit_load_first(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector, count = signature.return_type.llvm_type, args[2]
    address = _address(context, builder, signature, args, vector)
    slot = cgutils.alloca_once(builder, vector)
    with _if_whole(builder, count) as (whole, part):
        with whole:
            builder.store(builder.load(address, align=1), slot)
        with part:
            rest = _INT(1), _first_lanes(builder, count), ir.Constant(vector, None)
            name = f"llvm.masked.load.{_suffix(vector)}.p0"
            builder.store(_call(builder, name, vector, address, *rest), slot)
    return builder.load(slot)


def _write(builder: Any, address: Any, lanes: Any, count: Any) -> None:
    with _if_whole(builder, count) as (whole, part):
        with whole:
            builder.store(lanes, address, align=1)
        with part:
            name = f"llvm.masked.store.{_suffix(lanes.type)}.p0"
            _call(
                builder, name, ir.VoidType(), lanes, address, _INT(1), _first_lanes(builder, count)
            )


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


@intrinsic(prefer_literal=True)
def zeros(_: Any, width: Any) -> Any:
    """A run of ``width`` zeros, which must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Vector(ir.FloatType(), width.literal_value)(width), emit


@intrinsic
def width_of(_: Any, run: Any) -> Any:
    return types.intp(run), lambda context, *_: context.get_constant(types.intp, run.width)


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
    """``left * right + addend``, in one instruction where the processor has one. Takes runs."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = _broadcast(context, builder, signature.args, args)
        return _call(builder, f"llvm.fmuladd.{_suffix(terms[0].type)}", terms[0].type, *terms)

    return _widest(left, right, addend)(left, right, addend), emit


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    return builder.load(_address(context, builder, signature, args, vector), align=4)


@intrinsic
def load(_: Any, floats: Any, offset: Any) -> Any:
    return (_floats(floats, types.intp), _emit_load) if floats.dtype == types.float32 else None


@intrinsic
def load_like(_: Any, floats: Any, offset: Any, run: Any) -> Any:
    """As many floats as ``run`` has."""
    return (run(floats, types.intp, run), _emit_load) if floats.dtype == types.float32 else None


@intrinsic
def load_first(_: Any, floats: Any, offset: Any, count: Any) -> Any:
    """At most ``count`` floats, and zeros in the other lanes."""
    signature = _floats(floats, types.intp, types.intp)
    return (signature, _emit_load_first) if floats.dtype == types.float32 else None


@intrinsic
def load_flags(_: Any, flags: Any, offset: Any, count: Any) -> Any:
    """At most ``count`` bytes, for `has_bit`."""
    signature = _flags(flags, types.intp, types.intp)
    return (signature, _emit_load_first) if flags.dtype == types.uint8 else None


@intrinsic
def store(_: Any, floats: Any, offset: Any, values: Any) -> Any:
    """Takes runs too."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        (lanes,) = _broadcast(context, builder, signature.args[2:], args[2:])
        builder.store(lanes, _address(context, builder, signature, args, lanes.type), align=4)

    return (types.none(floats, types.intp, values), emit) if floats.dtype == types.float32 else None


@intrinsic
def store_apart(_: Any, floats: Any, offset: Any, step: Any, run: Any) -> Any:
    """Write a run's vectors ``step`` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        array, at, stride, lanes = args
        for first in range(0, run.width, LANES):
            chosen = ir.Constant(ir.VectorType(_INT, LANES), list(range(first, first + LANES)))
            vector = builder.shuffle_vector(lanes, lanes, chosen)
            address = _address(context, builder, signature, (array, at), vector.type)
            builder.store(vector, address, align=4)
            at = builder.add(at, stride)

    is_supported = floats.dtype == types.float32
    return (types.none(floats, types.intp, types.intp, run), emit) if is_supported else None


@intrinsic
def store_first(_: Any, array: Any, offset: Any, values: Any, count: Any) -> Any:
    """Write at most ``count`` lanes to a float32 array, or whole numbers to a uint8 one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = args[2]
        if array.dtype == types.uint8:
            whole = builder.fptosi(lanes, ir.VectorType(_INT, LANES))
            lanes = builder.trunc(whole, ir.VectorType(ir.IntType(8), LANES))
        _write(builder, _address(context, builder, signature, args, lanes.type), lanes, args[3])

    is_supported = array.dtype in (types.float32, types.uint8)
    return (types.none(array, types.intp, _floats, types.intp), emit) if is_supported else None


@intrinsic
def has_bit(_: Any, flags: Any, bit: Any) -> Any:
    """Which of the flags have bit number ``bit`` set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = _repeat(builder, builder.shl(_INT(1), args[1]))
        found = builder.and_(builder.zext(args[0], wanted.type), wanted)
        return builder.icmp_unsigned("==", found, wanted)

    return _mask(_flags, types.int32), emit


@intrinsic
def nonzero_bits(_: Any, values: Any) -> Any:
    """An integer whose bit ``i`` says that lane ``i`` is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.fcmp_unordered("!=", args[0], ir.Constant(args[0].type, None))
        return builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(values), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for this element's cache line. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        to_read, into_second_level, data = _INT(0), _INT(2), _INT(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, into_second_level, data)

    return types.none(array, types.intp), emit


@inlined
def load_three(floats: Array, offset: int, step: int, run: Lanes) -> Three:
    """Three runs like ``run``, which are ``step`` apart."""
    first, second = load_like(floats, offset, run), load_like(floats, offset + step, run)
    return first, second, load_like(floats, offset + 2 * step, run)


@inlined
def store_three(floats: Array, offset: int, step: int, three: Three) -> None:
    store(floats, offset, three[0])
    store(floats, offset + step, three[1])
    store(floats, offset + 2 * step, three[2])


@inlined
def add_three(sums: Three, factor: float, terms: Three) -> Three:
    """``sums + factor * terms``."""
    first, second = multiply_add(factor, terms[0], sums[0]), multiply_add(factor, terms[1], sums[1])
    return first, second, multiply_add(factor, terms[2], sums[2])
