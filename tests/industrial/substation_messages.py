"""MMS, GOOSE, S7comm-plus, OPC UA and the discovery protocols, built byte by byte."""

import struct

from tests.packets.build import packed

RELAY, FORGER, GROUP = "00:a0:f4:00:00:21", "00:0c:29:00:00:66", "01:0c:cd:01:00:01"
GOOSE, PROFINET, LLDP, CDP = 0x88B8, 0x8892, 0x88CC, 0x2000


def octets(mac):
    return bytes.fromhex(mac.replace(":", ""))


def frame(ethertype, payload, sender=RELAY, receiver=GROUP):
    header = struct.pack("!H", ethertype)
    if ethertype == CDP:
        header = struct.pack("!H", len(payload) + 8) + b"\xaa\xaa\3\0\0\x0c" + header
    return octets(receiver) + octets(sender) + header + payload


def sent_by(mac, packets):
    """The same IP packets, in frames from this MAC address."""
    return [(time, data[:6] + octets(mac) + data[12:]) for time, data in packets]


def ber(tag, *parts):
    content = b"".join(parts)
    size = bytes([len(content)]) if len(content) < 128 else b"\x82" + len(content).to_bytes(2)
    return tag.to_bytes(1 + (tag > 255)) + size + content


def iso(data, is_last=True):
    return b"\3\0" + (len(data) + 7).to_bytes(2) + b"\2\xf0" + bytes([0x80 * is_last]) + data


def mms(service, invoke_id=1, pdu=0xA0):
    message = ber(pdu, ber(2 if pdu < 0xA2 else 0x80, bytes([invoke_id])), service)
    return iso(b"\1\0\1\0" + ber(0x61, ber(0x30, ber(2, b"\3"), ber(0xA0, message))))


def variables(*names):
    named = (ber(0xA1, ber(0x1A, b"Bay"), ber(0x1A, name)) for name in names)
    return ber(0xA0, *(ber(0x30, ber(0xA0, each)) for each in named))


def mms_read(*names):
    return mms(ber(0xA4, ber(0xA1, variables(*names))))


def mms_write(*names):
    return mms(ber(0xA5, variables(*names), ber(0xA0, *[ber(0x83, b"\1")] * len(names))))


def mms_identity(firmware=b"2.1"):
    return mms(ber(0xA2, ber(0x80, b"Maker"), ber(0x81, b"R7"), ber(0x82, firmware)), pdu=0xA1)


def goose(state=1, sequence=0, trips=False, began=None, revision=1, is_test=False):
    numbers = {0x85: state, 0x86: sequence, 0x87: is_test, 0x88: revision}
    position, quality = ber(0x84, b"\6\x40" if trips else b"\6\x80"), ber(0x84, b"\3\0\0")
    current = ber(0x87, b"\x08" + struct.pack("!f", 0 if trips else 412.5))
    pdu = ber(
        0x61,
        ber(0x80, b"Bay/LLN0$GO$Trip"),
        ber(0x84, (state if began is None else began).to_bytes(8)),
        *(
            ber(tag, number.to_bytes(number.bit_length() // 8 + 1))
            for tag, number in numbers.items()
        ),
        ber(0xAB, ber(0x83, bytes([trips])), ber(0xA2, position, quality), current),
    )
    return struct.pack("!HHI", 0x1001, len(pdu) + 8, 0) + pdu


def varint(*numbers):
    def one(number):
        groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
        return bytes([*(group | 0x80 for group in groups[:0:-1]), groups[0]])

    return b"".join(map(one, numbers))


def s7plus(function, target=0, rest=b"", is_signed=True):
    data = struct.pack("!BHHHHIBI", 0x31, 0, function, 0, 7, 0x38C, 0x34, target) + rest
    return _s7plus(b"\x20" + bytes(32) + data, 3) if is_signed else _s7plus(data, 2)


def s7plus_reply(function, rest=b"\0"):
    return _s7plus(struct.pack("!BHHHHB", 0x32, 0, function, 0, 7, 0x34) + rest, 2)


def _s7plus(data, version):
    return iso(struct.pack("!BBH", 0x72, version, len(data)) + data + bytes([0x72, version, 0, 0]))


S7PLUS_STOP = s7plus(0x4F2, 52, varint(1, 2167) + b"\0\x08\1")
S7PLUS_WRITE = s7plus(0x542, 0, varint(2, 10, 77, 0x8A0E0003, 2, 2550, 10, 0, 82, 2, 3736, 4))
S7PLUS_IDENTITY = s7plus_reply(0x4CA, b"\0\0\x15\x1b1;6ES7 214-1AG40-0XB0 ;V4.2\0")


def ua_string(text):
    return struct.pack("<i", len(text)) + text


def node(name, namespace=2):
    if isinstance(name, int):
        return struct.pack("<BBH", 1, namespace, name)
    return struct.pack("<BH", 3, namespace) + ua_string(name)


def ua_chunk(data, number=5, kind=b"MSGF"):
    return kind + struct.pack("<5I", len(data) + 24, 1, 1, number, number) + data


def ua_request(service, body=b"", **options):
    return ua_chunk(
        node(service, 0) + node(9) + bytes(16) + b"\xff" * 4 + bytes(7) + body, **options
    )


def ua_response(service, status=0, body=b""):
    return ua_chunk(
        node(service, 0) + bytes(12) + struct.pack("<I", status << 16) + bytes(8) + body
    )


def ua_write(*names):
    value = b"\x05\x8c" + struct.pack("<i", 2) + ua_string(b"a") * 2 + bytes(8)
    items = (node(name) + struct.pack("<Ii", 13, -1) + value for name in names)
    return ua_request(673, struct.pack("<i", len(names)) + b"".join(items))


def ua_login(password):
    token = b"".join(map(ua_string, (b"policy", b"operator", password, b"")))
    return ua_request(467, b"\xff" * 16 + node(324, 0) + b"\1" + ua_string(token))


def dcp(service, *blocks, is_response=False):
    """Each block is its option and suboption, and its value."""
    qualifier = b"" if service == 5 and not is_response else b"\0\1"
    data = b"".join(
        struct.pack("!HH", option, len(qualifier + value))
        + qualifier
        + value
        + bytes(len(value) % 2)
        for option, value in blocks
    )
    return struct.pack("!HBBIHH", 0xFEFD, service, is_response, 77, 0, len(data)) + data


def lldp(description, address="10.0.0.21", chassis=RELAY, capabilities=0x80):
    fields = {
        1: b"\4" + octets(chassis),
        5: b"feeder-1",
        6: description.encode(),
        7: struct.pack("!HH", capabilities, capabilities),
        8: b"\5\1" + packed(address) + bytes(6),
        127: b"\0\x12\xbb\x09Maker",
        0: b"",
    }
    return b"".join((kind << 9 | len(value)).to_bytes(2) + value for kind, value in fields.items())


def cdp():
    fields = {
        1: b"core",
        2: b"\0\0\0\1\1\1\xcc\0\4" + packed("10.0.0.2"),
        4: b"\0\0\0\x28",
        5: b"Cisco IOS Software, Version 15.2(4)E, RELEASE SOFTWARE",
        6: b"cisco IE-4000",
    }
    listed = (struct.pack("!HH", kind, len(value) + 4) + value for kind, value in fields.items())
    return b"\2\xb4\0\0" + b"".join(listed)


def mdns_text(*pairs):
    text = b"".join(bytes([len(pair)]) + pair for pair in pairs)
    record = b"\3cam\5_http\4_tcp\5local\0" + struct.pack("!HHIH", 16, 1, 120, len(text)) + text
    return struct.pack("!6H", 0, 0x8400, 0, 1, 0, 0) + record


SSDP_NOTICE = (
    b"NOTIFY * HTTP/1.1\r\nServer: Linux/4.9 UPnP/1.0 Gate/2.4\r\n"
    b"USN: uuid:1-2::urn:schemas-upnp-org:device:InternetGatewayDevice:1\r\n\r\n"
)
# For the fuzzer, by protocol: a port or an EtherType, and messages from each side by turns
MMS_SESSION = (
    *(iso(b"\x0d\x10" + bytes(9) + b"\x28\xca\x22\2\1"), iso(b"\x0e\x28\xca\x22\2\1")),
    *(mms(ber(0x82)), mms_identity()),
    *(mms_read(b"LPHD1$DC$PhyNam$serNum"), mms(ber(0xA4, ber(0xA1, ber(0x8A, b"S1"))), pdu=0xA1)),
    *(mms_write(b"LLN0$BR$a$RptEna", b"CSWI1$CO$Pos$Oper"), mms(ber(0xA5, b"\x80\1\3"), pdu=0xA1)),
    *(mms(ber(0xBF4C, ber(0x19, b"a.cfg"))), mms(ber(0xA2, ber(0xA0, b"\x8b\1\7")), pdu=0xA2)),
    *(iso(ber(0xA0, ber(2, b"\2"), ber(0xBF29, ber(0x80, b"Main")))), iso(ber(0x8C))),
)
S7PLUS_SESSION = (
    *(s7plus(0x4CA, 285, bytes(7) + b"\xa1\0\0\0\xd3" + varint(287), False), S7PLUS_IDENTITY),
    *(S7PLUS_STOP, s7plus_reply(0x4F2, b"\xc0" + b"\x80" * 5 + b"\x81\xff\xf6")),
    *(S7PLUS_WRITE, s7plus_reply(0x542), s7plus(0x542, 52, varint(2, 2, 2168, 2167))),
    *(s7plus_reply(0x542), s7plus(0x4BB, 0x8A320001), s7plus_reply(0x4BB)),
)
OPCUA_SESSION = (
    *(b"HELF\x20\0\0\0" + bytes(24), b"ACKF\x1c\0\0\0" + bytes(20)),
    *(ua_login(b"guess"), ua_response(397, 0x801F)),
    *(ua_write(b"Tank.Setpoint", 7), ua_response(676, body=struct.pack("<3I", 2, 0x803B << 16, 0))),
    ua_request(712, b"\1\0\0\0" + node(85, 0) + b"\4\2\0" + bytes(range(16)) + b"\1\0\0\0\x15\2\0"),
    ua_response(715),
    ua_request(631, bytes(12) + b"\1\0\0\0\5\2\0" + ua_string(b"\1\2"), kind=b"MSGC"),
    b"ERRF\x10\0\0\0\0\0\x13\x80\xff\xff\xff\xff",
)
FRAMES = {
    "goose": (GOOSE, goose(), goose(2, 0, True), goose(2**32 - 1, 300, is_test=True)),
    "profinet": (
        PROFINET,
        dcp(5, (0x0202, b"pump")),
        dcp(5, (0x0201, b"IO-8"), (0x0204, b"\1\0"), (0x0102, bytes(range(12))), is_response=True),
        dcp(4, (0x0501, b""), (0x0102, bytes(range(12))), (0x0506, b"")),
        dcp(4, (0x0504, b"\6"), is_response=True),
    ),
    "lldp": (LLDP, lldp("Relay, firmware 1.2")),
    "cdp": (CDP, cdp()),
}
