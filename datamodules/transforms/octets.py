"""Sums of the rows of an int64 ``[n, 8]`` array. Numba alone would add them number by number."""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from datamodules.events.recording import Array

_TABLE, _OCTET = types.int64[:, ::1], types.UniTuple(types.int64, 8)
_VECTOR = ir.VectorType(ir.IntType(64), 8)
_LANES = [ir.IntType(32)(lane) for lane in range(8)]


@njit(cache=True)
def zero_octets(rows: int) -> Array:
    """Each row in a cache line of its own."""
    numbers = np.zeros(8 * rows + 8, np.int64)
    first = -np.int64(numbers.ctypes.data) % 64 // 8
    return numbers[first : first + 8 * rows].reshape(rows, 8)


def _address(context: Any, builder: Any, table: Any, row: Any) -> Any:
    data = context.make_array(_TABLE)(context, builder, table).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row], source_etype=_VECTOR)


@intrinsic
def add_octet(_: Any, table: Any, row: Any, octet: Any, factor: Any) -> Any:
    """``table[row] += factor * octet``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, address = ir.Constant(_VECTOR, None), _address(context, builder, *args[:2])
        for lane, value in zip(_LANES, cgutils.unpack_tuple(builder, args[2]), strict=True):
            vector = builder.insert_element(vector, builder.mul(value, args[3]), lane)
        builder.store(builder.add(builder.load(address, align=8), vector), address, align=8)

    return types.none(_TABLE, types.int64, _OCTET, types.int64), emit


@intrinsic
def sum_octets(_: Any, table: Any, rows: Any) -> Any:
    """``table[rows].sum(0)``, from a tuple and as one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = (
            _address(context, builder, args[0], row)
            for row in cgutils.unpack_tuple(builder, args[1])
        )
        total = reduce(builder.add, [builder.load(address, align=8) for address in addresses])
        lanes = [builder.extract_element(total, lane) for lane in _LANES]
        return context.make_tuple(builder, _OCTET, lanes)

    return _OCTET(_TABLE, types.UniTuple(types.int64, len(rows))), emit
