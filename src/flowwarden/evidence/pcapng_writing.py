"""An incident's packets as pcapng (draft-ietf-opsawg-pcapng), and back."""

import struct

import numpy as np

from flowwarden.evidence.incident_packets import Gathering
from flowwarden.evidence.packet_ring import PacketRing
from flowwarden.evidence.packet_sets import PacketSet, place_bytes
from flowwarden.incidents.packet_file import PacketFile
from flowwarden.packets.link import LINK_RAW
from flowwarden.sources.pcap.evidence_files import APPLICATION
from flowwarden.sources.pcap.frame_parser import Parser

_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_COMMENT, _APPLICATION, _RESOLUTION = 1, 4, 9
_OLD_RAW_LINKS = (12, 14)  # Those numbers mean other things on other systems.
_PACKET_HEADER_WORDS = 7


def packet_file(gathering: Gathering, is_whole: bool) -> PacketFile | None:
    if not len(found := gathering.result()):
        return None
    comment = "Whole packets" if is_whole else "Headers only"
    comment += "; sampled where there were too many." if gathering.is_sampled else "."
    options = _option(_COMMENT, comment.encode()) + _option(_APPLICATION, APPLICATION)
    head = _block(_SECTION, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1), options)
    links, interfaces = np.unique(found.packets["link"], return_inverse=True)
    for link in links.tolist():
        fields = struct.pack("<HHI", LINK_RAW if link in _OLD_RAW_LINKS else link, 0, 0)
        head += _block(_INTERFACE, fields, _option(_RESOLUTION, b"\x09"))
    first, last = found.packets["time"][[0, -1]].tolist()
    content = head + _packet_blocks(found, interfaces)
    return PacketFile(len(found), first, last, is_whole, gathering.is_sampled, content)


def read_packets(name: str, content: bytes, keeps_whole: bool) -> PacketSet:
    """Those of a file that was written earlier."""
    ring = PacketRing(float("inf"), keeps_whole, samples=False)
    for chunk in Parser(name).push(content):
        ring.add(*chunk)
    return PacketSet.joined(list(ring))


def _option(code: int, value: bytes) -> bytes:
    return struct.pack("<HH", code, len(value)) + value + bytes(-len(value) % 4)


def _block(kind: int, fields: bytes, options: bytes) -> bytes:
    size = struct.pack("<I", 16 + len(fields) + len(options))
    return struct.pack("<I", kind) + size + fields + options + bytes(4) + size


def _packet_blocks(found: PacketSet, interfaces: np.ndarray) -> bytes:
    packets = found.packets
    lengths = (packets["captured"].astype(np.int64) + 3) // 4 + _PACKET_HEADER_WORDS + 1
    ends, times = lengths.cumsum(), packets["time"]
    starts, words = ends - lengths, np.zeros(ends[-1], "<u4")
    header = (_PACKET, 4 * lengths, interfaces, times >> 32, times & 0xFFFFFFFF)
    for index, value in enumerate((*header, packets["captured"], packets["wire"])):
        words[starts + index] = value
    words[ends - 1] = 4 * lengths
    place_bytes(words.view(np.uint8), 4 * (starts + _PACKET_HEADER_WORDS), found.data, packets)
    return words.tobytes()
