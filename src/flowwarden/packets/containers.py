"""The first stage: finding the frames in a buffer of pcap or pcapng, and steadying their clock.

File headers and interface descriptions are rare, so the kernels stop at them and leave them to
the caller.
"""

import numpy as np

from flowwarden.jit import brief_entry, kernel
from flowwarden.packets.magic import PCAP_MAGICS, SECTION_BLOCK
from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.packets.packet_limits import LATE_SECONDS, MAX_BLOCK, MAX_FRAME, MAX_INTERFACES
from flowwarden.packets.wire import be32, le32
from flowwarden.text import SECOND

INTERFACE_BLOCK, _OLD_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK, _PACKET_BLOCK = 1, 2, 3, 6
_MAGICS = tuple(int.from_bytes(magic, "big") for magic in PCAP_MAGICS)
_PCAP_VERSIONS = (0x00020004, 0x02000400)
_LAST_SECOND = 1 << 32
_LATE = LATE_SECONDS * SECOND

# Why a walk stopped
FRAMES_FULL, NEEDS_BYTES, AT_HEADER, DAMAGED_RECORD = range(4)

_INTERFACE = layout(link="i8", snap_length="i8", per_second="i8", offset_seconds="i8")
CONTAINER = layout(
    at="i8",
    stop="i8",
    time="i8",  # of the last frame, for one that has none
    record_header="i8",  # pcap: its size; pcapng: 0
    big_endian="?",
    interface_count="i8",
    interfaces=(_INTERFACE, MAX_INTERFACES),
)


@kernel
def _number(container: Record, data: Bytes, at: int) -> int:
    return be32(data, at) if container.big_endian else le32(data, at)


@kernel
def _stop(container: Record, reason: int) -> int:
    container.stop = reason
    return -1


@kernel
def _pcap_record(container: Record, data: Bytes, frame: Record) -> int:
    """Pass one record, and return how many frames it held; or -1 to stop."""
    at, interface = container.at, container.interfaces[0]
    offset = at + container.record_header
    if offset > len(data):
        return _stop(container, NEEDS_BYTES)
    if be32(data, at + 4) in _PCAP_VERSIONS and be32(data, at) in _MAGICS:
        return _stop(container, AT_HEADER)  # files joined with `cat`
    captured = _number(container, data, at + 8)
    if captured > MAX_FRAME:
        return _stop(container, DAMAGED_RECORD)
    if offset + captured > len(data):
        return _stop(container, NEEDS_BYTES)
    fraction = _number(container, data, at + 4) * (1 if interface.per_second == SECOND else 1000)
    frame.time = _number(container, data, at) * SECOND + fraction
    frame.offset, frame.captured, frame.link = offset, captured, interface.link
    frame.wire = _number(container, data, at + 12)
    container.at = offset + captured
    return 1


@kernel
def _block_time(container: Record, data: Bytes, at: int, interface: Record) -> int:
    """A time outside the years 1970 to 2106 counts as none."""
    units = _number(container, data, at) << 32 | _number(container, data, at + 4)
    whole, part = units // interface.per_second, units % interface.per_second
    seconds = whole + interface.offset_seconds
    if units >= 0 and 0 <= seconds < _LAST_SECOND:
        container.time = seconds * SECOND + int(part * (SECOND / interface.per_second))
    return container.time


@kernel
def _packet_block(container: Record, data: Bytes, frame: Record, kind: int, size: int) -> bool:
    """Fill the frame, if the block is sound."""
    at = container.at
    header_size = 12 if kind == _SIMPLE_PACKET_BLOCK else 28
    room = size - header_size - 4
    index = 0 if kind == _SIMPLE_PACKET_BLOCK else _number(container, data, at + 8)
    if kind == _OLD_PACKET_BLOCK:
        index = index >> 16 if container.big_endian else index & 0xFFFF
    if room < 0 or index >= container.interface_count:
        return False
    interface = container.interfaces[index]
    wire = _number(container, data, at + header_size - 4)
    if kind == _SIMPLE_PACKET_BLOCK:
        captured, frame.time = min(wire, room, interface.snap_length or room), container.time
    else:
        captured = _number(container, data, at + 20)
        frame.time = _block_time(container, data, at + 12, interface)
    frame.offset, frame.captured, frame.wire = at + header_size, captured, wire
    frame.link = interface.link
    return captured <= min(room, MAX_FRAME)


@kernel
def _pcapng_block(container: Record, data: Bytes, frame: Record) -> int:
    """Pass one block, and return how many frames it held; or -1 to stop."""
    at = container.at
    if at + 12 > len(data):
        return _stop(container, NEEDS_BYTES)
    kind, size = _number(container, data, at), _number(container, data, at + 4)
    if kind in (SECTION_BLOCK, INTERFACE_BLOCK):
        return _stop(container, AT_HEADER)
    if size < 12 or size > MAX_BLOCK or size % 4:
        return _stop(container, DAMAGED_RECORD)
    if at + size > len(data):
        return _stop(container, NEEDS_BYTES)
    holds_frame = kind in (_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK, _OLD_PACKET_BLOCK)
    if holds_frame and not _packet_block(container, data, frame, kind, size):
        return _stop(container, DAMAGED_RECORD)
    container.at = at + size
    return 1 if holds_frame else 0


@brief_entry
def find_frames(states: np.ndarray, data: Bytes, frames: np.ndarray) -> int:
    """Fill `frames` from the container's offset in `data`, and return how many were found."""
    container = states[0]
    container.stop = FRAMES_FULL
    count = 0
    while count < len(frames):
        if container.record_header:
            found = _pcap_record(container, data, frames[count])
        else:
            found = _pcapng_block(container, data, frames[count])
        if found < 0:
            break
        count += found
    return count


@brief_entry
def mend_times(frames: np.ndarray, before: int, after: int) -> int:
    """Give each frame that is far from both neighbours the time before it, and count them."""
    mended = 0
    for index in range(len(frames)):
        frame = frames[index]
        if abs(frame.time - before) > _LATE:
            following = frames[index + 1].time if index + 1 < len(frames) else after
            spike = frame.time > following + _LATE and following >= before - _LATE
            dip = frame.time < before and following >= before - _LATE
            if spike or dip:
                frame.time = before
                mended += 1
        before = frame.time
    return mended
