"""Industrial messages, built byte by byte; and captures of them."""

import struct

from flowwarden import read_operations
from flowwarden.readings.inputs.topic_readings import Topics
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.packets.build import CLIENT, SERVER, datagram, ethernet, pcap


def modbus(function, *words, transaction=1, unit=1, data=b""):
    body = struct.pack(f"!BB{len(words)}H", unit, function, *words) + data
    return struct.pack("!HHH", transaction, 0, len(body)) + body


def rtu(function, *words, data=b""):
    return _checked(modbus(function, *words, data=data)[6:], 0xA001, 0xFFFF, 0)


def umas(code, data=b"", signed=False):
    inner = bytes([1, code]) + data
    return modbus(90, data=b"\1\x38\1" + bytes(32) + b"\x5a" + inner if signed else inner)


def registers(*values, function=3, **header):
    return modbus(
        function, data=struct.pack(f"!B{len(values)}H", 2 * len(values), *values), **header
    )


def _checked(block, polynomial=0xA6BC, remainder=0, inverted=0xFFFF):
    """Bit by bit, unlike the parser's table."""
    for bit in (value >> place & 1 for value in block for place in range(8)):
        remainder = remainder >> 1 ^ (polynomial if (remainder ^ bit) & 1 else 0)
    return block + struct.pack("<H", remainder ^ inverted)


def dnp3(function, objects=b"", *, sequence=0, outstation=4, cut=249):
    """A fragment's frames, each with at most `cut` of its bytes."""
    fragment = bytes([0xC0 | sequence, function]) + objects
    ends = (0x44, 3, outstation) if function > 128 else (0xC4, outstation, 3)
    frames = b""
    for number, at in enumerate(range(0, len(fragment), cut)):
        transport = (
            number % 64 | (0x40 if at == 0 else 0) | (0x80 if at + cut >= len(fragment) else 0)
        )
        data = bytes([transport]) + fragment[at : at + cut]
        frames += _checked(struct.pack("<BBBBHH", 5, 0x64, 5 + len(data), *ends))
        frames += b"".join(_checked(data[start : start + 16]) for start in range(0, len(data), 16))
    return frames


def dnp3_link(control, destination, source):
    return _checked(struct.pack("<BBBBHH", 5, 0x64, 5, control, destination, source))


def iec104(kind, cause, address, data=b"", *, count=1, station=7):
    unit = struct.pack("<BBHH", kind, count, cause, station) + address.to_bytes(3, "little") + data
    return bytes([0x68, 4 + len(unit)]) + bytes(4) + unit


def s7(parameters, data=b"", *, role=1):
    pdu = struct.pack("!BBHHHH", 0x32, role, 0, 9, len(parameters), len(data))
    pdu += (b"\0\0" if role == 3 else b"") + parameters + data
    return struct.pack("!HH", 0x0300, 7 + len(pdu)) + b"\x02\xf0\x80" + pdu


def enip(cip):
    items = struct.pack("<IHHHHHH", 0, 0, 2, 0, 0, 0xB2, len(cip)) + cip
    return struct.pack("<HHII8sI", 0x6F, len(items), 77, 0, b"context!", 0) + items


def pccc(command, rest=b"", status=0):
    head = b"\xcb\0\0\0" if command & 0x40 else b"\x4b\2\x20\x67\x24\1"
    return enip(head + b"\7" + bytes(6) + bytes([command, status, 1, 0]) + rest)


def tag_request(service, *names):
    path = b"".join(bytes([0x91, len(name)]) + name + bytes(len(name) % 2) for name in names)
    return bytes([service, len(path) // 2]) + path + b"\1\0"


def several(head, *messages):
    offsets = [2 + 2 * len(messages) + sum(map(len, messages[:n])) for n in range(len(messages))]
    return (
        head + struct.pack(f"<{len(messages) + 1}H", len(messages), *offsets) + b"".join(messages)
    )


def bacnet(apdu, network=b"\1\4"):
    return struct.pack("!BBH", 0x81, 0x0A, 4 + len(network) + len(apdu)) + network + apdu


def coap(code, *path, kind=0):
    options = b""
    for place, part in enumerate(path):
        step = 0 if place else 11 << 4
        options += (
            bytes([step | len(part)] if len(part) < 13 else [step | 13, len(part) - 13]) + part
        )
    return bytes([0x42 | kind << 4, code, 0, 1]) + b"tk" + options


S7_STOP = s7(b"\x29\0\0\0\0\0\x09P_PROGRAM")
S7_WRITE = s7(b"\5\1\x12\x0a\x10\2\0\4\0\7\x84\0\0\x20", b"\0\4\0\x20" + bytes(4))
BACNET_WRITE = bacnet(b"\0\5\x09\x0f\x0c\0\x80\0\3\x19\x55")
CROB = b"\x0c\1\x28\1\0\5\0\3\1" + bytes(8)  # and then its status

# For each protocol on TCP: its port, a request and a reply; and the row that they give.
EXCHANGES = {
    "modbus": (
        (502, modbus(3, 10, 2), modbus(0x83, data=b"\2")),
        (3, "read holding registers", "read", "unit 1 holding registers 10-11", "illegal address"),
    ),
    "dnp3": (
        (20_000, dnp3(5, CROB + b"\0"), dnp3(129, b"\0\0" + CROB + b"\4")),
        (5, "direct operate", "write", "outstation 4 binary output 5", "not supported"),
    ),
    "s7": (
        (102, S7_WRITE, s7(b"\5\1", b"\3", role=3)),
        (5, "write variables", "write", "DB7.DBX4.0", "access denied"),
    ),
    "iec104": (
        (2404, iec104(45, 6, 70_000, b"\1"), iec104(45, 0x47, 70_000, b"\1")),
        (45, "single command", "write", "station 7 point 70000", "refused"),
    ),
    "enip": (
        (44_818, enip(tag_request(0x4D, b"Program:Main", b"Speed")), enip(b"\xcd\0\0\0")),
        (0x4D, "write tag", "write", "Program:Main.Speed", "ok"),
    ),
}
DATAGRAMS = {
    "dnp3": EXCHANGES["dnp3"],
    "bacnet": (
        (47_808, BACNET_WRITE, bacnet(b"\x50\x09\x0f\x91\2\x91\x28")),
        (15, "write property", "write", "analog value 3", "write denied"),
    ),
    "coap": (
        (5683, coap(3, b"valve", b"1"), coap(0x84, kind=2)),
        (3, "put", "write", "/valve/1", "not found"),
    ),
}


def exchanged(port, request, reply):
    there = datagram(CLIENT, SERVER, (40_000, port), request)
    back = datagram(SERVER, CLIENT, (port, 40_000), reply)
    return [(0, ethernet(there)), (0.01, ethernet(back))]


def saved(folder, *parts, name="plant.pcap", **options):
    """Each part is a connection, or a list of packets."""
    packets = [packet for part in parts for packet in getattr(part, "packets", part)]
    (path := folder / name).write_bytes(pcap(sorted(packets, key=lambda p: p[0]), **options))
    return path


def rows(path):
    table = read_operations(path)
    return table.select("code", "operation", "effect", "object", "result").rows()


def values(path):
    """The readings in a capture: each sensor's name without the server's, and its value."""
    names = []
    topics = Topics(lambda name: names.append(name.removeprefix(f"{SERVER} ")) or len(names) - 1)
    found = [topics.read(batch)[0] for batch in CaptureSource([path], bodies=True).batches()]
    return [(names[s], v) for each in found for s, v in zip(each.sensor, each.value, strict=True)]
