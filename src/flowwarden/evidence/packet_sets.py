"""Some kept packets with their bytes, and choosing among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from flowwarden.evidence.packet_intake import KEPT
from flowwarden.jit import brief_entry
from flowwarden.packets.packet import Bytes
from flowwarden.packets.wire import copy_bytes
from flowwarden.records import end_to_end


@dataclass(frozen=True)
class PacketSet:
    packets: np.ndarray = field(default_factory=lambda: np.empty(0, KEPT))
    data: Bytes = field(default_factory=lambda: np.empty(0, np.uint8))

    def __len__(self) -> int:
        return len(self.packets)

    def at(self, indexes: np.ndarray) -> "PacketSet":
        """A copy of those packets, which holds no other bytes."""
        packets = self.packets.take(indexes)
        sizes = packets["captured"].astype(np.int64)
        starts, data = sizes.cumsum() - sizes, np.empty(sizes.sum(), np.uint8)
        place_bytes(data, starts, self.data, packets)
        packets["offset"] = starts
        return PacketSet(packets, data)

    @classmethod
    def joined(cls, parts: "Sequence[PacketSet]") -> Self:
        if not parts:
            return cls()
        packets = end_to_end(*(part.packets for part in parts))
        starts = np.cumsum([0, *(len(part.data) for part in parts[:-1])])
        packets["offset"] += starts.repeat(list(map(len, parts)))
        return cls(packets, np.concatenate([part.data for part in parts]))

    def identities(self) -> np.ndarray:
        """The same for a packet that was read twice."""
        packets = self.packets
        return packets["time"] * 1_000_003 + packets["source"] * 8191 + packets["wire"]


@brief_entry
def place_bytes(target: Bytes, starts: np.ndarray, data: Bytes, packets: np.ndarray) -> None:
    for index in range(len(packets)):
        packet = packets[index]
        copy_bytes(target, starts[index], data, packet.offset, packet.captured)
