"""Names and records of a DNS message. RFC 1035, 4.1."""

from flowwarden.jit import kernel
from flowwarden.packets.packet import Bytes
from flowwarden.packets.wire import be16, byte, copy_bytes

HEADER_BYTES, MAX_NAME = 12, 255
IS_RESPONSE = 0x8000
BAD_NAME, CUT_NAME = -1, -2
_POINTER, _LONGEST_LABEL, _MOST_POINTERS = 0xC0, 63, 16
_A, _CNAME, _AAAA, _DOT = 1, 5, 28, ord(".")


@kernel
def name_end(message: Bytes, at: int) -> int:
    while at < len(message):
        size = byte(message, at)
        if size == 0 or size >= _POINTER:
            return at + (2 if size else 1)
        at += 1 + size
    return at


@kernel
def spell_name(message: Bytes, at: int, name: Bytes) -> int:
    """Write the name at `at`, with dots between its labels. Returns its size, or why not."""
    size = pointers = 0
    while at < len(message):
        label = byte(message, at)
        if label == 0:
            return max(size - 1, 0)
        if label >= _POINTER and pointers < _MOST_POINTERS:
            if at + 2 > len(message):
                break
            at, pointers = be16(message, at) & 0x3FFF, pointers + 1
            continue
        if label > _LONGEST_LABEL or size + label + 1 > MAX_NAME:
            return BAD_NAME
        if at + 1 + label > len(message):
            break
        copy_bytes(name, size, message, at + 1, label)
        name[size + label] = _DOT
        at, size = at + 1 + label, size + label + 1
    return CUT_NAME


@kernel
def alias_at(message: Bytes, at: int) -> int:
    """Where the name is that the record at `at` leads to; 0 if that is no CNAME."""
    fields = name_end(message, at)
    return fields + 10 if fields + 10 < len(message) and be16(message, fields) == _CNAME else 0


@kernel
def read_record(message: Bytes, at: int) -> tuple[Bytes, int]:
    """The address that the record at `at` holds, or no bytes; and where it ends."""
    fields = name_end(message, at)
    if fields + 10 > len(message):
        return message[:0], len(message)
    kind, size = be16(message, fields), be16(message, fields + 8)
    end = fields + 10 + size
    is_address = (kind == _A and size == 4) or (kind == _AAAA and size == 16)
    return message[fields + 10 : end if is_address and end <= len(message) else 0], end
