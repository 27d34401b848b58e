"""In each protocol that can, a device is asked what it is: an R7 with firmware 2.1, number S1."""

import struct

from flowwarden.records import TCP, UDP
from tests.industrial import messages as m
from tests.industrial import substation_messages as substation


def _sized(text):
    return bytes([len(text)]) + text


def modbus_identity(firmware=b"2.1"):
    objects = (bytes([n]) + _sized(text) for n, text in enumerate((b"Maker", b"R7", firmware)))
    return m.modbus(43, data=b"\x0e\1\1\0\0\3" + b"".join(objects))


def _status_list(number, size, records):
    listed = b"".join(index.to_bytes(2) + text.ljust(size - 2, b"\0") for index, text in records)
    data = struct.pack("!4H", number, 0, size, len(records)) + listed
    head = b"\xff\x09" + len(data).to_bytes(2)
    return m.s7(b"\0\1\x12\x08\x12\x84\1\0\0\0\0\0", head + data, role=7)


def _bacnet_property(number, text):
    name = b"\x29" + bytes([number]) if number < 256 else b"\x2a" + number.to_bytes(2)
    return name + b"\x4e\x75" + _sized(b"\0" + text) + b"\x4f"


ASK_MODBUS = m.modbus(43, data=b"\x0e\1\0")
_ASK_S7 = m.s7(b"\0\1\x12\4\x11\x44\1\0", b"\xff\x09\0\4\0\x11\0\0", role=7)
_CIP = struct.pack("<3HBBHI", 1, 0x0E, 5, 2, 1, 0, 0x51) + _sized(b"R7 PLC")
_CIP_ITEM = struct.pack("<3H", 1, 0x0C, 19 + len(_CIP)) + bytes(18) + _CIP + b"\3"
_ATTRIBUTES = {211: b"x" * 60, 242: b"2.1", 248: b"S1", 250: b"R7"}
_DNP3 = b"".join(bytes([0, n, 0, 0, 0, 1]) + _sized(text) for n, text in _ATTRIBUTES.items())
_PROPERTIES = b"".join(map(_bacnet_property, (70, 44, 372), (b"R7", b"2.1", b"S1")))

# By protocol: the transport and the port, and requests and replies by turns
IDENTITIES = {
    "modbus": (TCP, 502, ASK_MODBUS, modbus_identity()),
    "dnp3": (TCP, 20_000, m.dnp3(1, b"\0\xfe\6"), m.dnp3(129, b"\0\0" + _DNP3, cut=37)),
    "s7": (
        *(TCP, 102, _ASK_S7, _status_list(0x11, 28, [(7, bytes(22) + b"V\2\1\0")])),
        *(_ASK_S7, _status_list(0x1C, 34, [(5, b"S1"), (7, b"R7")])),
    ),
    "enip list": (
        *(UDP, 44_818, b"\x63" + bytes(23)),
        struct.pack("<HH", 0x63, len(_CIP_ITEM)) + bytes(20) + _CIP_ITEM,
    ),
    "enip module": (TCP, 44_818, m.enip(b"\1\2\x20\1\x24\1"), m.enip(b"\x81\0\0\0" + _CIP)),
    "bacnet": (
        *(UDP, 47_808, m.bacnet(b"\0\5\1\x0e\x0c\2\0\0\7\x1e\x09\x08\x1f")),
        m.bacnet(b"\x30\1\x0e\x0c\2\0\0\7\x1e" + _PROPERTIES + b"\x1f"),
    ),
    "mms": (TCP, 102, *substation.MMS_SESSION[2:6]),
    "s7plus": (TCP, 102, *substation.S7PLUS_SESSION[:2]),
}
