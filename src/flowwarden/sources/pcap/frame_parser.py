"""Finding the frames in a pcap or pcapng stream, as its bytes arrive."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flowwarden.errors import InputError
from flowwarden.packets import containers
from flowwarden.packets.link import READABLE_LINKS
from flowwarden.packets.magic import PCAP_MAGICS, SECTION_MAGIC, is_capture
from flowwarden.packets.packet import FRAME
from flowwarden.packets.packet_limits import MAX_BLOCK, MAX_INTERFACES

BUFFER_BYTES = 1 << 20  # small enough to stay in the processor's cache until it is decoded
_FRAMES_AT_ONCE = 8192
_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_LINK_NAMES = {
    105: "IEEE 802.11",
    119: "IEEE 802.11 with Prism headers",
    127: "IEEE 802.11 with radiotap headers",
    187: "Bluetooth HCI",
    189: "USB",
    192: "PPI",
    195: "IEEE 802.15.4",
    201: "Bluetooth HCI",
    220: "USB",
    227: "CAN",
    230: "IEEE 802.15.4",
    239: "NFLOG",
    249: "USB",
    251: "Bluetooth LE",
    253: "Linux netlink",
    256: "Bluetooth LE",
}


def link_name(link: int) -> str:
    return f"link type {link}" + (f" ({_LINK_NAMES[link]})" if link in _LINK_NAMES else "")


def unreadable_link(name: object, link: int) -> InputError:
    return InputError(
        f"{name}: {link_name(link)} cannot be read; capture Ethernet, Linux cooked or raw IP"
    )


class Chunk(NamedTuple):
    """Frames, and the bytes that they point into. Valid until the next chunk is asked for."""

    data: np.ndarray
    frames: np.ndarray


class Parser:
    """Write into `room()`, and say how much with `added`; or hand bytes to `push`."""

    def __init__(self, name: str, buffer_bytes: int = BUFFER_BYTES) -> None:
        self.name = name
        self.buffer = np.empty(max(buffer_bytes, 64), np.uint8)
        self.frames = np.zeros(min(_FRAMES_AT_ONCE, len(self.buffer) // 16), FRAME)
        self.filled = self.passed = 0  # bytes in the buffer, and before it
        self.states = np.zeros(1, containers.CONTAINER)
        self.state = self.states[0]

    def room(self) -> memoryview:
        """Where the next bytes go. Earlier chunks are no longer valid."""
        at = int(self.state["at"])
        unread = self.buffer[at : self.filled]
        if len(unread) == len(self.buffer):
            self.buffer = np.empty(2 * len(unread), np.uint8)
        if at or len(unread) * 2 == len(self.buffer):
            self.buffer[: len(unread)] = unread
        self.filled, self.passed, self.state["at"] = len(unread), self.passed + at, 0
        return self.buffer[self.filled :].data

    def added(self, count: int) -> Iterator[Chunk]:
        self.filled += count
        data = self.buffer[: self.filled]
        if not self.passed and not self._begin(data):
            return
        while True:
            if count := containers.find_frames(self.states, data, self.frames):
                yield Chunk(data, self.frames[:count])
            stop = self.state["stop"]
            if stop == containers.DAMAGED_RECORD:
                raise self._damaged()
            if stop == containers.NEEDS_BYTES:
                return
            if stop == containers.AT_HEADER and not self._read_header():
                return

    def push(self, data: bytes) -> Iterator[Chunk]:
        rest = memoryview(data)
        while rest:
            room = self.room()
            count = min(len(room), len(rest))
            room[:count], rest = rest[:count], rest[count:]
            yield from self.added(count)

    def end(self) -> bool:
        """Whether the stream ends inside a record."""
        if not self.passed and not self.filled:
            raise InputError(f"{self.name}: is empty")
        return bool(self.filled > self.state["at"])

    def _begin(self, data: np.ndarray) -> bool:
        if len(data) >= 4 and not is_capture(data[:4].tobytes()):
            raise InputError(f"{self.name}: is not a pcap or pcapng capture")
        return self._read_header()

    def _damaged(self) -> InputError:
        return InputError(
            f"{self.name}: is damaged at byte {self.passed + self.state['at']:,}, where a record"
            " has an impossible length or interface; `editcap` can save the packets before it"
        )

    def _read_header(self) -> bool:
        """Take in a file header or an interface description, unless not all of it is here."""
        head = self.buffer[self.state["at"] : self.filled].data
        magic = bytes(head[:4])
        if len(head) < (24 if magic in PCAP_MAGICS else 12):
            return False
        if magic in PCAP_MAGICS:
            self._pcap_header(head)
            return True
        order = ">" if self.state["big_endian"] else "<"
        if magic == SECTION_MAGIC:
            order = _BYTE_ORDERS.get(bytes(head[8:12]), "")
        size = struct.unpack_from(f"{order}I", head, 4)[0] if order else 0
        if not 20 <= size <= MAX_BLOCK or size % 4:
            raise self._damaged()
        if len(head) < size:
            return False
        if magic == SECTION_MAGIC:
            self.state["big_endian"], self.state["interface_count"] = order == ">", 0
        else:
            self._interface(head[: size - 4], order)
        self.state["at"] += size
        return True

    def _pcap_header(self, head: memoryview) -> None:
        kind = PCAP_MAGICS[bytes(head[:4])]
        link = struct.unpack_from(">I" if kind.big_endian else "<I", head, 20)[0] & 0xFFFF
        if link not in READABLE_LINKS:
            raise unreadable_link(self.name, link)
        self.state["big_endian"], self.state["record_header"] = kind.big_endian, kind.record_header
        self.state["interfaces"][0] = (link, 0, kind.per_second, 0)
        self.state["at"] += 24

    def _interface(self, block: memoryview, order: str) -> None:
        index = self.state["interface_count"]
        if index == MAX_INTERFACES:
            raise InputError(f"{self.name}: has more than {MAX_INTERFACES:,} interfaces")
        link, snap_length = struct.unpack_from(f"{order}HxxI", block, 8)
        options = dict(_options(block[16:], order))
        exponent = (options.get(_RESOLUTION_OPTION) or b"\x06")[0]
        per_second = 2 ** (exponent & 0x7F) if exponent & 0x80 else 10**exponent
        stated = options.get(_OFFSET_OPTION, b"")
        offset = struct.unpack(f"{order}q", stated)[0] if len(stated) == 8 else 0
        if per_second >= 1 << 63:
            raise self._damaged()
        self.state["interfaces"][index] = (link, snap_length, per_second, offset)
        self.state["interface_count"] += 1


def _options(block: memoryview, order: str) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(block):
        code, size = struct.unpack_from(f"{order}HH", block, at)
        if code == 0:
            return
        yield code, bytes(block[at + 4 : at + 4 + size])
        at += 4 + (size + 3) // 4 * 4
