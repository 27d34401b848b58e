"""Fixed 64-bit hashes for kernels: the same in every run and on every machine."""

import numpy as np

from flowwarden.jit import kernel

_ODD = np.uint64(0x9E3779B97F4A7C15)
_FOLD = np.uint64(32)


@kernel
def mix(state: int, word: int) -> int:
    """Fold one more word into a hash."""
    mixed = (np.uint64(state) ^ np.uint64(word)) * _ODD
    mixed = (mixed ^ (mixed >> _FOLD)) * _ODD
    return np.int64(mixed ^ (mixed >> _FOLD))  # type: ignore[return-value]
