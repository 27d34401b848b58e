"""Reading numbers from bytes, and copying memory, for kernels.

Indexing lets a negative index wrap and slicing clips silently. These raise IndexError for any
byte outside the array, with one check for each read, and every number comes back as int64.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
CACHE_LINE = 64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _pointer(context: Any, builder: Any, array: tuple[Any, Any], at: Any, size: Any) -> Any:
    """Emit the check that `size` bytes at `at` lie in the array, and give their address."""
    kind, value = array
    if (kind.dtype, kind.ndim, kind.layout) != (types.uint8, 1, "C"):
        raise TypeError(f"expected contiguous bytes, not {kind}")
    fields = context.make_array(kind)(context, builder, value)
    starts_outside = builder.icmp_unsigned(">", at, fields.nitems)
    ends_outside = builder.icmp_unsigned(">", size, builder.sub(fields.nitems, at))
    with cgutils.if_unlikely(builder, builder.or_(starts_outside, ends_outside)):
        context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return builder.gep(fields.data, [at])


def _reader(size: int, order: str) -> Callable[[Any, int], int]:
    @intrinsic
    def read(_: Any, data: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = _pointer(context, builder, (data, values[0]), values[1], _INT64(size))
            number = ir.IntType(8 * size)
            value = builder.load(builder.bitcast(pointer, number.as_pointer()), align=1)
            if size > 1 and order != sys.byteorder:
                value = builder.bswap(value)
            return builder.zext(value, _INT64)

        return types.int64(data, types.int64), emit

    return read


byte = _reader(1, "big")
be16, be32, be48, be64 = (_reader(size, "big") for size in (2, 4, 6, 8))
le16, le32, le64 = (_reader(size, "little") for size in (2, 4, 8))


@intrinsic
def copy_bytes(_: Any, target: Any, to: Any, source: Any, at: Any, size: Any) -> Any:
    """target[to : to + size] = source[at : at + size]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        write = _pointer(context, builder, (target, values[0]), values[1], values[4])
        read = _pointer(context, builder, (source, values[2]), values[3], values[4])
        cgutils.raw_memmove(builder, write, read, values[4], 1)

    return types.void(target, types.int64, source, types.int64, types.int64), emit


@intrinsic
def zero_bytes(_: Any, target: Any, size: Any) -> Any:
    """target[:size] = 0"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _pointer(context, builder, (target, values[0]), _INT64(0), values[1])
        cgutils.memset(builder, start, values[1], 0)

    return types.void(target, types.int64), emit


@intrinsic
def find_byte(_: Any, data: Any, at: Any, value: Any) -> Any:
    """The first offset of `value` from `at` on, or the array's length."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _pointer(context, builder, (data, values[0]), values[1], _INT64(0))
        length = context.make_array(data)(context, builder, values[0]).nitems
        kind = ir.FunctionType(start.type, [start.type, _INT32, _INT64])
        memchr = cgutils.get_or_insert_function(builder.module, kind, "memchr")
        found = builder.call(memchr, [start, values[2], builder.sub(length, values[1])])
        distance = builder.sub(builder.ptrtoint(found, _INT64), builder.ptrtoint(start, _INT64))
        pointer = builder.add(values[1], distance)
        return builder.select(cgutils.is_null(builder, found), length, pointer)

    return types.int64(data, types.int64, types.int32), emit


@intrinsic
def as_record(_: Any, data: Any, kind: Any) -> Any:
    """The first bytes of an array, as a record of the NumPy type `kind`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _pointer(context, builder, (data, values[0]), _INT64(0), _INT64(kind.dtype.size))
        return builder.bitcast(start, context.get_value_type(kind.dtype))

    return kind.dtype(data, kind), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """A condition that is seldom true, so that what it guards does not slow the usual path."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_true = context.is_true(builder, condition, values[0])
        kind = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        expect = cgutils.get_or_insert_function(builder.module, kind, "llvm.expect.i1")
        return builder.call(expect, [is_true, cgutils.false_bit])

    return types.boolean(condition), emit


@intrinsic
def copy_record(_: Any, target: Any, source: Any) -> Any:
    """Assign one record to another of the same type; Numba's own way copies byte by byte."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.raw_memmove(builder, values[0], values[1], _INT64(target.size), 1)

    return (types.void(target, source), emit) if target == source else None


@intrinsic
def fill_record(_: Any, record: Any, value: Any) -> Any:
    """Set every number in a record to 0, or to -1."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.memset(builder, values[0], _INT64(record.size), values[1])

    return types.void(record, types.int8), emit


@intrinsic
def prefetch(_: Any, record: Any, size: Any) -> Any:
    """Start bringing the first `size` bytes of a record into the processor's cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.bitcast(values[0], cgutils.voidptr_t)
        with cgutils.for_range_slice(builder, _INT64(0), values[1], _INT64(CACHE_LINE)) as (at, _):
            builder.call(function, [builder.gep(start, [at]), _INT32(1), _INT32(3), _INT32(1)])

    return types.void(record, types.int64), emit


def word(text: bytes) -> int:
    """What `be16`, `be32` or `be64` reads from these bytes."""
    return int.from_bytes(text, "big")


def constant(text: bytes) -> np.ndarray:
    """Bytes that a kernel can use as a global."""
    return np.frombuffer(text, np.uint8)


def checksum_steps(polynomial: int) -> np.ndarray:
    """The table of a 16-bit CRC that takes the lowest bit first."""
    steps = np.arange(256)
    for _ in range(8):
        steps = np.where(steps & 1, steps >> 1 ^ polynomial, steps >> 1)
    return steps


def slicing_kernel(function: Function) -> Function:
    """A kernel that returns a slice. Numba allows that only if it is merged into its caller."""
    return cast(Function, njit(inline="always")(function))
