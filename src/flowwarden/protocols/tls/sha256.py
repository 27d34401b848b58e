"""SHA-256 for kernels, which cannot call hashlib. FIPS 180-4."""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.wire import be32

PADDING_BYTES = 72  # that a text needs free after it
WORK = layout(digest=("i8", 8), schedule=("i8", 64))

_PRIMES = np.array([n for n in range(2, 312) if all(n % d for d in range(2, min(n, 18)))])
_START = (np.sqrt(_PRIMES[:8]) % 1 * 2**32).astype(np.int64)
_ROUNDS = (np.cbrt(_PRIMES) % 1 * 2**32).astype(np.int64)
_WORD = 0xFFFFFFFF


@kernel
def _turns(value: int, first: int, second: int) -> int:
    """Two rotations to the right, combined. The bits above the word are left to the caller."""
    doubled = value << 32 | value
    return doubled >> first ^ doubled >> second


@kernel
def _compress(work: Record, text: Bytes, at: int) -> None:
    w, digest = work.schedule, work.digest
    for t in range(16):
        w[t] = be32(text, at + 4 * t)
    for t in range(16, 64):
        early, late = w[t - 15], w[t - 2]
        mixed = (_turns(early, 7, 18) ^ early >> 3) + (_turns(late, 17, 19) ^ late >> 10)
        w[t] = (w[t - 16] + w[t - 7] + mixed) & _WORD
    a, b, c, d = digest[0], digest[1], digest[2], digest[3]
    e, f, g, h = digest[4], digest[5], digest[6], digest[7]
    for t in range(64):
        first = h + (_turns(e, 6, 11) ^ (e << 7 | e >> 25)) + (e & f ^ ~e & g) + _ROUNDS[t] + w[t]
        second = (_turns(a, 2, 13) ^ (a << 10 | a >> 22)) + (a & b ^ a & c ^ b & c)
        h, g, f, e, d, c, b, a = g, f, e, (d + first) & _WORD, c, b, a, (first + second) & _WORD
    for index, value in enumerate((a, b, c, d, e, f, g, h)):
        digest[index] = (digest[index] + value) & _WORD


@kernel
def first_48_bits(work: Record, text: Bytes, size: int) -> int:
    """Of the hash of `text[:size]`, which is padded in place."""
    end = (size + PADDING_BYTES) // 64 * 64
    for index in range(size, end):
        text[index] = 8 * size >> 8 * (end - 1 - index) if index >= end - 8 else 0
    text[size] = 0x80
    for index in range(8):
        work.digest[index] = _START[index]
    for at in range(0, end, 64):
        _compress(work, text, at)
    return work.digest[0] << 16 | work.digest[1] >> 16
