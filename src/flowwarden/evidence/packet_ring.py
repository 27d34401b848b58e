"""The latest packets, until it is known which of them an incident needs."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from threading import Lock
from typing import BinaryIO

import numpy as np

from flowwarden.evidence.packet_intake import INTAKE, KEPT, take_frames
from flowwarden.evidence.packet_sets import PacketSet
from flowwarden.packets.ethertypes import install_ethertypes
from flowwarden.packets.packet import Bytes
from flowwarden.protocols.registry import PROTOCOLS

_BLOCK_PACKETS, _BLOCK_BYTES = 8192, 1 << 20
_SLOT_BYTES = _BLOCK_PACKETS * KEPT.itemsize + _BLOCK_BYTES


@dataclass(frozen=True)
class RingBlock:
    earliest: int
    latest: int
    last_serial: int
    size: int
    read: Callable[[], PacketSet]


def _copy(array: np.ndarray) -> np.ndarray:
    """NumPy's own copy would give up the GIL, and then wait far longer than it has worked."""
    return np.frombuffer(bytearray(array.view(np.uint8).data), array.dtype)


class PacketRing:
    """One thread may add while another reads.

    Half of the room is for the first packets of each link in each minute. Those reach much
    further back than the rest, to the first calls of a beacon that is reported late.
    With a `spool`, the packets wait in that file and not in memory.
    """

    def __init__(
        self, size: float, keeps_whole: bool, spool: BinaryIO | None = None, samples: bool = True
    ) -> None:
        self.size, self.keeps_whole = size, keeps_whole
        self.added_bytes = 0  # in full blocks, since the start
        self.judged_until = math.inf  # a time; see `_drop_oldest`
        self.fault: OSError | None = None  # of the spool
        self._states = np.zeros(1, INTAKE)
        self._states["detects"], self._states["keeps_whole"] = True, keeps_whole
        self._states["samples"] = samples
        install_ethertypes(self._states[0]["ethertypes"], PROTOCOLS)
        self._filled = self._states[0]["filled"]
        self._packets = np.empty((2, _BLOCK_PACKETS), KEPT)
        self._stores = np.empty((2, _BLOCK_BYTES), np.uint8)
        self._tiers = (deque[RingBlock](), deque[RingBlock]())
        self._sizes, self._sealed = [0, 0], [0, 0]
        self._spool, self._lock = spool, Lock()

    def add(self, data: Bytes, frames: np.ndarray) -> None:
        with self._lock:
            while True:
                passed = take_frames(self._states, data, frames, self._packets, self._stores)
                if not len(frames := frames[passed:]):
                    return
                filled = self._filled
                shares = (filled["packets"] / _BLOCK_PACKETS, filled["bytes"] / _BLOCK_BYTES)
                self._seal(int(np.maximum(*shares).argmax()))

    def blocks(self) -> tuple[list[RingBlock], int]:
        """All that it holds now, and the serial number that the next packet will get."""
        with self._lock:
            unsealed = [self._block(tier) for tier in (0, 1) if self._filled["packets"][tier]]
            return [*self._tiers[0], *self._tiers[1], *unsealed], int(self._states["serial"][0])

    def __iter__(self) -> Iterator[PacketSet]:
        return (block.read() for block in self.blocks()[0])

    def _block(self, tier: int, is_spooled: bool = False) -> RingBlock:
        count, size, earliest, latest = self._filled[tier].item()
        held = PacketSet(_copy(self._packets[tier, :count]), _copy(self._stores[tier, :size]))
        last = int(held.packets["serial"][-1])
        read, size = (lambda: held), held.packets.nbytes + size
        if is_spooled:
            read, size = self._spooled(tier, held), _SLOT_BYTES
        return RingBlock(earliest, latest, last, size, read)

    def _seal(self, tier: int) -> None:
        try:
            block = self._block(tier, self._spool is not None)
        except OSError as error:
            self.fault = error
        else:
            self._tiers[tier].append(block)
            self._sizes[tier] += block.size
            self._sealed[tier] += 1
            self.added_bytes += block.size
        self._filled[tier] = 0
        self._drop_oldest(tier)

    def _drop_oldest(self, tier: int) -> None:
        """Packets that were read ahead of the judge get room of their own, up to `size`.

        Or they would push out those of an incident that the judge has yet to find.
        """
        blocks = self._tiers[tier]
        ahead = takewhile(lambda block: block.latest >= self.judged_until, reversed(blocks))
        room = self.size / 2 + min(sum(block.size for block in ahead), self.size)
        while self._sizes[tier] > room:
            self._sizes[tier] -= blocks.popleft().size

    def _spooled(self, tier: int, held: PacketSet) -> Callable[[], PacketSet]:
        assert self._spool
        spool, slots = self._spool, int(self.size / 2 // _SLOT_BYTES) + 1
        at = (self._sealed[tier] % slots * 2 + tier) * _SLOT_BYTES
        count, size = len(held), len(held.data)
        spool.seek(at)
        spool.writelines((held.packets.view(np.uint8).data, held.data.data))
        spool.flush()

        def read() -> PacketSet:
            again = PacketSet(np.empty(count, KEPT), np.empty(size, np.uint8))
            spool.seek(at)
            for array in (again.packets.view(np.uint8), again.data):
                spool.readinto(array.data)  # type: ignore[attr-defined]
            return again

        return read
