"""Merging files that overlap in time, as if they had been captured into one."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flowwarden.capture.packet import FRAME
from flowwarden.sources.captures.parser import BUFFER_BYTES, Chunk
from flowwarden.sources.captures.steady import own_copy

_NEVER = (1 << 63) - 1


@dataclass
class _Pending:
    """Frames of one file that must wait for others. `keys` are their times, made never to fall."""

    rank: int
    keys: np.ndarray
    chunk: Chunk


def merged(starts: list[tuple[int, Iterator[Chunk]]]) -> Iterator[Chunk]:
    """Always read on in the file that is furthest behind. Ties go to the file that began first."""
    behind = [(time, rank) for rank, (time, _) in enumerate(starts)]
    pool: list[_Pending] = []
    pooled_bytes = 0
    while behind:
        time, rank = behind[0]
        chunk = next(starts[rank][1], None)
        if chunk is None:
            heapq.heappop(behind)
            continue
        reached = (max(time, int(chunk.frames["time"].max())), rank)
        heapq.heapreplace(behind, reached)
        if not pool and behind[0] == reached:
            yield chunk
            continue
        keys = np.maximum(np.maximum.accumulate(chunk.frames["time"]), time)
        pool.append(_Pending(rank, keys, own_copy(*chunk)))
        pooled_bytes += len(pool[-1].chunk.data)
        if pooled_bytes >= BUFFER_BYTES + 1024 * len(pool):
            yield from _release(pool, behind[0])
            pooled_bytes = 0
    yield from _release(pool, (_NEVER, 0))


def _release(pool: list[_Pending], horizon: tuple[int, int]) -> Iterator[Chunk]:
    """Take from the pool, in order, the frames that nothing unread can come before."""
    parts, keys, size = [], [], 0
    for pending in sorted(pool, key=lambda pending: pending.rank):
        count = pending.keys.searchsorted(horizon[0] - (pending.rank > horizon[1]), "right")
        if count:
            data, frames = pending.chunk
            parts.append(own_copy(data, frames[:count]))
            parts[-1].frames["offset"] += size
            size += len(parts[-1].data)
            keys.append(pending.keys[:count])
            pending.keys, pending.chunk = pending.keys[count:], Chunk(data, frames[count:])
    pool[:] = [pending for pending in pool if len(pending.keys)]
    if parts:
        order = np.concatenate(keys).argsort(kind="stable")
        frames = np.concatenate([part.frames for part in parts], dtype=FRAME)
        yield Chunk(np.concatenate([part.data for part in parts]), frames.take(order))
