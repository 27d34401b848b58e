"""The little-endian numbers in which telecontrol protocols give their points, for kernels."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes
from flowwarden.packets.wire import le16, le32, le64

INT16, INT32, UINT16, UINT32, FLOAT32, FLOAT64 = range(1, 7)
# A record's unsigned field as a plain number: Numba mixes signed and unsigned into floats.
wide = cast(Callable[[Any], int], np.int64)


@kernel
def ieee754(bits: int, exponent_bits: int, fraction_bits: int) -> float:
    """NaN for what is not finite."""
    largest = (1 << exponent_bits) - 1
    exponent, fraction = bits >> fraction_bits & largest, bits & (1 << fraction_bits) - 1
    if exponent == largest:
        return math.nan
    whole = fraction | (1 << fraction_bits if exponent else 0)
    value = math.ldexp(float(whole), max(exponent, 1) - (largest >> 1) - fraction_bits)
    return -value if bits >> (exponent_bits + fraction_bits) & 1 else value


@kernel
def signed(number: int, bits: int) -> int:
    sign = 1 << bits - 1
    return ((number & (2 * sign - 1)) ^ sign) - sign


@kernel
def number_at(data: Bytes, at: int, kind: int) -> float:
    if kind == FLOAT64:
        return ieee754(le64(data, at), 11, 52)
    if kind == FLOAT32:
        return ieee754(le32(data, at), 8, 23)
    if kind == INT32:
        return float(signed(le32(data, at), 32))
    if kind == INT16:
        return float(signed(le16(data, at), 16))
    return float(le32(data, at) if kind == UINT32 else le16(data, at))
