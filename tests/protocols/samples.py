"""Messages built byte by byte, and for each protocol some conversations made of them."""

import struct
from typing import NamedTuple

from flowwarden.records import ETHER, TCP, UDP
from tests.industrial import industrial_samples
from tests.industrial import substation_messages as substation
from tests.industrial.identity_messages import IDENTITIES
from tests.industrial.messages import DATAGRAMS, EXCHANGES, rtu
from tests.packets import build, test_names, test_streams
from tests.packets.build import message, packed


class Conversation(NamedTuple):
    transport: int
    ports: tuple[int, int]  # the client's and the server's
    messages: list[tuple[int, bytes]]  # each with the side that sends it


def vector(length_bytes, data):
    return len(data).to_bytes(length_bytes, "big") + data


def dns(name="Plant.Example.com", kind=1, addresses=None, rcode=0):
    """A question; or given `addresses`, its answer, which leads to them through an alias."""
    labels = b"".join(vector(1, label.encode()) for label in name.split(".") if label) + b"\0"
    question = labels + struct.pack("!HH", kind, 1)
    if addresses is None:
        return struct.pack("!6H", 77, 0x0100, 1, 0, 0, 0) + question
    values = [(5, b"\3cdn\xc0\x0c"), *((28 if ":" in a else 1, packed(a)) for a in addresses)]
    records = [struct.pack("!HHHI", 0xC00C, k, 1, 60) + vector(2, value) for k, value in values]
    header = struct.pack("!6H", 77, 0x8180 | rcode, 1, len(records), 0, 0)
    return header + question + b"".join(records)


POINTER_LOOPS = [
    dns()[:12] + name + b"\0\1\0\1" for name in (b"\xc0\x0c", b"\1a\xc0\x0c", b"\xc0\x0e\xc0\x0c")
]


def codes(*values):
    return struct.pack(f"!{len(values)}H", *values)


def client_hello(name=b"Hub.Example.com", alpn=b"h2", ciphers=(0x1A1A, 0x1302, 0x1301), padding=0):
    extensions = {
        0x2A2A: b"",
        43: vector(1, codes(0x3A3A, 0x0304, 0x0303)),
        0: name and vector(2, b"\0" + vector(2, name)),
        16: alpn and vector(2, vector(1, alpn)),
        13: vector(2, codes(0x0804, 0x0403)),
        21: bytes(padding),
    }
    listed = b"".join(codes(k) + vector(2, v) for k, v in extensions.items() if v is not None)
    body = b"\3\3" + bytes(32) + vector(1, b"id") + vector(2, codes(*ciphers)) + b"\1\0"
    return b"\1" + vector(3, body + vector(2, listed))


def tls_record(content):
    return b"\x16\3\1" + vector(2, content)


def request(*headers, line="GET /secret-path HTTP/1.1", body=""):
    return "\r\n".join([line, *headers, "", body]).encode()


def alternating(port, *messages, first=0, transport=TCP, client_port=40000):
    sent = [((first + index) % 2, each) for index, each in enumerate(messages)]
    return Conversation(transport, (client_port, port), sent)


_MQTT = [
    *(build.publish(t, qos=1, properties=b"\x23\0\1\x0b\x81\1\3\0\1x") for t in ("é/b", "")),
    *(build.subscribe("a/+/#", "b", properties=properties) for properties in (None, b"\x0b\1")),
    *(message(first_byte, b"\0\1\0\0") for first_byte in (0x20, 0x40, 0x62, 0x90, 0xE0, 0xF0)),
    message(0xA2, b"\0\1" + build.string("a")),
    message(0xC0),
    build.publish(),
    build.publish(body=bytes(5000)),
]
_CONNECTS = [build.connect("id", version, "user", "pw", ("will", "bye")) for version in (3, 4, 5)]
_FRAMES = [build.websocket(each, test_streams.MASK) for each in (_CONNECTS[2], *_MQTT)]
_SOUND_MQTT = [message(0x20, b"\0\0"), build.subscribe("a/#"), *test_streams.PUBLISHES[:4]]
_SOUND_FRAMES = [build.websocket(each, test_streams.MASK) for each in (_CONNECTS[1], *_SOUND_MQTT)]
_DNS = [dns(), dns(addresses=["192.0.2.7", "2001:db8::7"]), *POINTER_LOOPS]
_HELLO = client_hello()
_LOGIN = request("Host: [::1]:80", "Authorization: Basic YTpi", "Content-Length: 2", body="hi")
_PAYLOAD_AT = 42


def proxy_header(client, port=50000, version=2):
    server = "2001:db8::1" if ":" in client else build.SERVER
    if version == 1:
        return f"PROXY TCP{6 if ':' in client else 4} {client} {server} {port} 1883\r\n".encode()
    ends = packed(client) + packed(server) + codes(port, 1883) + b"\4" + vector(2, bytes(200))
    return b"\r\n\r\n\0\r\nQUIT\n\x21" + (b"\x21" if ":" in client else b"\x11") + vector(2, ends)


FTP_SESSION = alternating(
    21,
    *(b"220 Ready\r\n", b"SYST\r\n", b"530 Log in first\r\n"),
    *(b"USER ann\r\n", b"331 Go on\r\n", b"PASS guess-1\r\n", b"530 No\r\n"),
    *(b"USER ann\r\n", b"331 Go on\r\n", b"PASS guess-1\r\n", b"530-No,\r\n530 never\r\n"),
    *(b"USER ann\r\n", b"331 Go on\r\n", b"PASS guess-2\r\n", b"230 Welcome\r\n"),
    first=1,
)
SMTP_SESSION = alternating(
    2525,
    *(b"220 mail\r\n", b"EHLO me\r\n", b"250 AUTH\r\n", b"AUTH PLAIN guess-1\r\n", b"535 No\r\n"),
    *(b"AUTH PLAIN\r\n", b"334 \r\n", b"guess-2\r\n", b"235 Yes\r\n"),
    first=1,
)
POP3_SESSION = alternating(
    110,
    *(b"+OK Ready\r\n", b"USER ann\r\n", b"+OK\r\n", b"PASS guess-1\r\n", b"-ERR\r\n"),
    *(b"USER ann\r\n", b"+OK\r\n", b"PASS guess-2\r\n", b"+OK\r\n"),
    first=1,
)
IMAP_SESSION = alternating(
    143,
    *(b"* OK Ready\r\n", b"a1 LOGIN ann guess-1\r\n", b"* OK Wait\r\na1 NO Wrong\r\n"),
    *(b"a2 LOGIN ann guess-2\r\n", b"a2 OK Done\r\n"),
    first=1,
)
TELNET_SESSION = alternating(
    2000, b"\xff\xfd\x18", b"root\r\nguess-1\r\n", b"\r\nLogin incorrect\r\nlogin: ", first=1
)

# The fuzzer adds the conversations that it finds in the public captures.
SAMPLES = {
    "mqtt": [
        *(alternating(port, _CONNECTS[1], *_SOUND_MQTT) for port in (1883, 8080)),
        alternating(8080, test_streams.UPGRADE, test_streams.SWITCHING, *_SOUND_FRAMES),
        *(alternating(port, each, *_MQTT) for port in (1883, 8080) for each in _CONNECTS),
        alternating(8080, test_streams.UPGRADE, test_streams.SWITCHING, *_FRAMES),
    ],
    "dns": [alternating(53, *_DNS, transport=UDP), alternating(53, *(vector(2, m) for m in _DNS))],
    "mdns": [
        alternating(5353, response, transport=UDP, client_port=5353)
        for response in (
            test_names.mdns(0x8400)[_PAYLOAD_AT:],
            substation.mdns_text(b"model=C-8", b"fw_ver=2.1", b"flag", b"sn="),
        )
    ],
    "dhcp": [
        alternating(
            67,
            *(test_names.dhcp(kind, build.CLIENT, b"name")[_PAYLOAD_AT:] for kind in (3, 5)),
            transport=UDP,
            client_port=68,
        )
    ],
    "tls": [
        alternating(443, tls_record(_HELLO)),
        alternating(443, tls_record(_HELLO[:2]) + tls_record(_HELLO[2:])),
        alternating(443, tls_record(client_hello(alpn=b"\xab", ciphers=range(300)))),
    ],
    "http": [alternating(80, _LOGIN, b"HTTP/1.1 401 No\r\n\r\n", request("User-Agent: a") * 2)],
    "proxy": [
        alternating(port, proxy_header(client, version=version) + first)
        for version in (1, 2)
        for port, client, first in (
            (1883, "198.51.100.7", _CONNECTS[1]),
            (8883, "2001:db8::7", tls_record(_HELLO)),
        )
    ],
    "ftp": [FTP_SESSION, SMTP_SESSION],
    "pop3": [POP3_SESSION],
    "imap": [IMAP_SESSION],
    "telnet": [TELNET_SESSION],
    "ssh": [alternating(22, b"SSH-2.0-a\r\n", b"SSH-2.0-b\r\n")],
    "vnc": [alternating(5900, b"RFB 003.008\n", b"RFB 003.008\n", first=1)],
    "opcua": [alternating(port, *substation.OPCUA_SESSION) for port in (4840, 9_999)],
    "s7plus": [alternating(port, *substation.S7PLUS_SESSION) for port in (102, 9_999)],
    "mms": [alternating(port, *substation.MMS_SESSION) for port in (102, 9_999)],
    "ssdp": [alternating(1900, substation.SSDP_NOTICE, transport=UDP)],
    **{
        name: [alternating(ethertype, *sent, transport=ETHER, client_port=ethertype)]
        for name, (ethertype, *sent) in substation.FRAMES.items()
    },
}
for _transport, _exchanges in ((TCP, EXCHANGES), (UDP, DATAGRAMS)):
    for _name, ((_port, *_sent), _) in _exchanges.items():
        _sent += industrial_samples.MORE_MESSAGES[_name]
        SAMPLES.setdefault(_name, []).extend(
            alternating(port, *_sent, transport=_transport) for port in (_port, 9_999)
        )
for _name, (_transport, _port, *_sent) in IDENTITIES.items():
    SAMPLES[_name.split()[0]].append(alternating(_port, *_sent, transport=_transport))
_RTU = [
    rtu(3, 0, 2),
    rtu(3, data=b"\4\0\1\0\2"),
    rtu(16, 0, 20, data=b"\x28" + bytes(40)),
    rtu(16, 0, 20),
]
SAMPLES["modbus"] += [
    alternating(port, *_RTU, transport=transport)
    for port in (502, 4001)
    for transport in (TCP, UDP)
]


def packets_of(conversation, client=build.CLIENT, at=0.0):
    transport, (client_port, port), messages = conversation
    if transport == TCP:
        connection = build.Connection(port, client=client, client_port=client_port, at=at).open()
        for side, payload in messages:
            connection.send(payload, side=side)
        return connection.packets
    if transport == ETHER:
        macs = f"02:00:{build.packed(client).hex(':')}", substation.RELAY
        return [(at, substation.frame(port, data, macs[s], macs[1 - s])) for s, data in messages]
    ways = (
        (client, build.SERVER, (client_port, port)),
        (build.SERVER, client, (port, client_port)),
    )
    return [(at, build.ethernet(build.datagram(*ways[side], data))) for side, data in messages]
