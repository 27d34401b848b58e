"""Conversations for the fuzzer to damage: one for each way through each parser."""

import struct

from tests.industrial import messages as m

_FLOATS = b"\x1e\5\0\0\x3b" + struct.pack("<Bf", 1, 2.5) * 60
_OBJECTS = b"\x20\x08\x28\1\0\3\0" + bytes(15) + b"\1\1\0\2\x14\5\5\5\3\1\1\0\0\1\0\x55"
_PACKED = m.several(b"\x0a\2\x20\2\x24\1", m.tag_request(0x4C, b"A"), b"\x0e\4\x21\0\1\0\x25\0\1\0")
_METRICS = b"\x12\x0c\x0a\5level\x65\0\0\x20\x40\x12\x0b\x10\xe9\x07\x20\3\x50\xfe\xff\xff\xff\x0f"
_VALUE = b"\x2e\x0e\x09\x23\x0f\x75\6\0hello\x11\x2f"  # It holds what looks like a property.
WRITE_MANY = m.bacnet(
    b"\0\5\x09\x10\x0c\0\x80\0\3\x1e\x09\x55%b\x1f\x0c\0\0\0\4\x1e\x09\x55%b\x1f" % (_VALUE, _VALUE)
)
FORWARDED_WRITE = b"\x81\4\0\x1b\x0a\0\xc8\x11\xba\xc0" + m.BACNET_WRITE[4:]
# By protocol: requests and replies by turns, after those of `EXCHANGES` or `DATAGRAMS`.
MORE_MESSAGES = {
    "modbus": [
        *(m.modbus(3, 0, 3), m.registers(1, 2, 3), m.modbus(1, 4, 3), m.modbus(1, data=b"\1\5")),
        *(m.modbus(23, 0, 1, 7, 1, data=b"\2\0\1"), m.registers(1, function=23)),
        *(m.modbus(15, 7, 9, data=b"\2\xff\1"), m.modbus(8, 1, 0), m.modbus(43, data=b"\x0e\1\0")),
        *(m.umas(0xFD), m.umas(0x41, signed=True), m.umas(0xFE), m.umas(0x50, b"\x15\0\1\7")),
    ],
    "dnp3": [
        *(m.dnp3(1, b"\x3c\2\6\x3c\1\6\1\2\x17\2\1\2"), m.dnp3(129, b"\0\0" + _FLOATS)),
        *(m.dnp3(2, b"\x50\1\0\7\7\0", cut=2), m.dnp3(130, b"\0\0" + _OBJECTS, cut=9)),
        m.dnp3(5, b"\x29\3\x17\1\4\0\0\x20\x40\0"),
        *(m.dnp3(131, b"\0\0\x78\7\x5b"), m.dnp3_link(0xC9, 4, 3), m.dnp3_link(0x0B, 3, 4)),
        m.dnp3(25, b"\x46\3\x5b\1" + bytes(22) + b"\2\0" + bytes(9)),
    ],
    "s7": [
        *(m.S7_STOP, m.s7(b"\x1b\0\0\0\0\0\0\0\x09_0800001P")),
        m.s7(b"\x28\0\0\0\0\0\0\xfd\0\x0a\1\x000800001P\5_INSE"),
        m.s7(b"\0\1\x12\x08\x12\x84\1\0\0\0\0\0", b"\xff\x09\0\0", role=7),
        m.s7(b"\0\1\x12\4\x11\x43\3\0", b"\xff\x09\0\x080800001A", role=7),
    ],
    "iec104": [
        *(m.iec104(50, 6, 1, bytes(5)), m.iec104(13, 1, 100, bytes(15), count=0x83)),
        *(
            b"\x68\4\7\0\0\0",
            m.iec104(34, 3, 5, bytes(23), count=2),
            m.iec104(125, 13, 1, bytes(9)),
        ),
    ],
    "enip": [
        m.enip(b"\x52\2\x20\6\x24\1\0\0" + struct.pack("<H", len(_PACKED)) + _PACKED),
        m.enip(m.several(b"\x8a\0\0\0", b"\xcc\0\0\0", b"\x8e\0\5\1\0\0")),
        *(m.enip(b"\x4b\2\x20\x67\x24\1\7" + bytes(6) + b"\x0f\0\0\0\xaa"), b"\x63" + bytes(23)),
        *(m.pccc(0x0F, b"\xaa\2\7\x89\xff\1\1\0"), m.pccc(0x4F, b"\x0b", status=0xF0)),
    ],
    "bacnet": [
        m.bacnet(b"\x08\5\x09\0\1\5\x09\1\x1c\0\0\0\1", b"\1\x24\0\2\2\0\7\xff"),
        m.bacnet(b"\x38\x09\0\1\x0c", b"\1\x08\0\2\1\7"),
        *(m.bacnet(b"\x10\x08"), m.bacnet(b"\x71\x09\4")),
        *(WRITE_MANY, b"\x81\0\0\6\0\x30", FORWARDED_WRITE),
    ],
    "coap": [m.coap(1, b"a" * 30, b"b" * 15, b"c") + b"\xe0\0\1\xffbody", m.coap(0x45, kind=2)],
}
SPARKPLUG = "spBv1.0/plant/NDATA/edge", _METRICS
