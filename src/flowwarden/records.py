"""What every network source yields: batches of activity and events, in ticks of one second.

Times are int64 UTC nanoseconds, and a tick is a whole second since the epoch. An address is two
64-bit halves, with IPv4 as ::ffff:a.b.c.d, and the MAC address of a party that uses no IP under a
prefix of its own (`MAC_HIGH`). In every record `src` is the flow's client.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum
from functools import cached_property, lru_cache, reduce
from ipaddress import IPv6Address, ip_address
from socket import AF_INET, AF_INET6, inet_ntoa, inet_ntop, inet_pton
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import polars as pl

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
ARP = 255  # Reserved in IP. A request is a flow from the asker to the address asked for.
ETHER = 254  # Experimental in IP. A protocol straight on Ethernet; both ports are its EtherType.
IPV4_PREFIX = 0xFFFF << 32
# The upper halves of MAC addresses. They are unassigned corners of IPv6's link-local and multicast
# ranges, so that code which sorts addresses by number finds a local host and a group.
MAC_HIGH, GROUP_MAC_HIGH = 0xFEBF_FFFF_FFFF_FFFF, 0xFFF2_FFFF_FFFF_FFFF
MAC_NETWORK = "febf:ffff:ffff:ffff::/80"  # every host's MAC address; all are the site's own
GROUP_MAC_BIT = 1 << 40
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", re.IGNORECASE)
MAX_TICK_ROWS = 1 << 17
UNKNOWN_TEXT = -1  # the `text_hash` of a topic or client id that was not captured

# Marks: what happened to a flow in a tick. A flow gets each of the first four at most once.
OPENED = 1  # First seen. An ICMP error opens nothing.
ANSWERED = 2  # TCP: the handshake was completed, or midstream both sides sent. Others: a reply.
REFUSED = 4  # A reset or an ICMP error came before any answer.
CLOSED = 8  # An answered TCP flow ended, expired or was evicted; not at the end of the input.
MIDSTREAM = 16  # With OPENED: a TCP flow whose handshake was not seen.
FRAGMENTED = 32  # A packet of this row was an IP fragment.
# With ANSWERED, in captures only: the client's first ACK had the server's own sequence number,
# which whoever forges an address does not get to see.
PROVEN = 64
# The client's address is another machine's word, from a PROXY header or a server's log. What the
# connection carries counts as if it were proven, but a block of that address waits for approval.
REPORTED = 128


class Service(IntEnum):
    """What a flow carries, as far as is known so far."""

    UNKNOWN = 0
    MQTT = 1
    TLS = 2
    LOGIN = 3  # SSH, Telnet, FTP and their like: by content, else by `LOGIN_PORTS`.


LOGIN_PORTS = (21, 22, 23, 2222, 2323, 3389, 5900)
# Besides those below 1024: where no handshake shows the server, it is the end with such a port.
SERVER_PORTS = (
    *LOGIN_PORTS,
    *(1194, 1433, 1521, 1883, 1900, 2049, 2404, 3306, 3478, 4840, 5060, 5353, 5432, 5671, 5672),
    *(5683, 5684, 6379, 8000, 8080, 8443, 8883, 9092, 9200, 20000, 27017, 44818, 47808, 50051),
)
FIRST_EPHEMERAL_PORT = 32768


class Application(IntEnum):
    """Application protocols. Numbers are saved in models; 128 to 255 are for users' own."""

    UNKNOWN = 0
    MQTT = 1
    TLS = 2
    HTTP = 3
    DNS = 4
    MDNS = 5
    DHCP = 6
    SSH = 7
    TELNET = 8
    FTP = 9
    SMTP = 10
    POP3 = 11
    IMAP = 12
    VNC = 13
    PROXY = 14
    LLDP = 24
    CDP = 25
    SSDP = 26
    MODBUS = 32
    DNP3 = 33
    S7 = 34
    IEC104 = 35
    ENIP = 36
    BACNET = 37
    COAP = 38
    SPARKPLUG = 39
    S7PLUS = 40
    OPCUA = 41
    MMS = 42
    GOOSE = 43
    PROFINET = 44


class Effect(IntEnum):
    """What an operation does to its server, whatever the protocol calls it."""

    NONE = 0  # keeps the session going
    READ = 1
    WRITE = 2
    CONTROL = 3
    PROGRAM = 4
    IDENTIFY = 5
    UNKNOWN = 6  # It is not understood, so it may change anything.


class Stated(IntEnum):
    """What a device may say about itself."""

    NAME = 1
    VENDOR = 2
    MODEL = 3
    FIRMWARE = 4
    SERIAL = 5
    DESCRIPTION = 6  # free text, which may hold any of the above
    ROLE = 7  # in the inventory's words, such as "controller"
    ADDRESS = 8  # its IPv4 address, from a protocol that has none in its header
    MAC = 9  # of the whole device, which may send from another on each port


class Claim(IntEnum):
    """How a MAC address came to say that an address is its own."""

    ANNOUNCED = 0  # to everybody
    ASKING = 1  # in passing, as the sender of a request
    ANSWERING = 2  # to a host that has just asked
    AIMED = 3  # as an answer to `dst`, which has not asked
    FOLLOWED = 4  # Not a message: after an aimed claim, `dst` has changed its next hop to it.


_ENDS = [
    ("src_high", "u8"),
    ("src_low", "u8"),
    ("dst_high", "u8"),
    ("dst_low", "u8"),
    ("src_port", "u2"),  # ICMP: the first message's type
    ("dst_port", "u2"),  # ICMP: its code
]

# What one flow added in one tick. A row may hold marks and no packets.
ACTIVITY = np.dtype(
    [
        ("tick", "i8"),
        ("first", "i8"),  # the flow's first packet in this tick
        ("last", "i8"),
        ("age", "i8"),  # from the flow's very first packet to `last`
        ("src_bytes", "i8"),  # IP bytes
        ("dst_bytes", "i8"),
        ("src_packets", "u4"),
        ("dst_packets", "u4"),
        *_ENDS,
        ("vlan", "u2"),  # 0 if untagged or unknown
        ("protocol", "u1"),
        ("marks", "u1"),
        ("service", "u1"),
        ("application", "u1"),  # as far as the content has shown
    ],
    align=True,
)


class EventKind(IntEnum):
    """1 to 15 are MQTT's own message types. Acknowledgements and pings need not be reported.

    Whoever reads events passes over the kinds that it does not know.
    """

    # CONNECT and LOGIN_RESULT: `transaction` is a keyed hash of the credentials, or 0 if unknown.
    # CONNECT: until `sources/secrets` has wiped it, `unit` bytes of password follow the detail.
    # PUBLISH: `code` is its flags, of which the lowest is RETAIN.
    CONNECT = 1  # text: client id; detail: user name; value: keep-alive in seconds
    CONNACK = 2  # value: return or reason code, 0 if accepted
    PUBLISH = 3  # text: topic, aliases resolved; detail: the body, if asked for; value: its size
    SUBSCRIBE = 8  # one event for each topic filter; text: the filter
    VIOLATION = 16  # certainly malformed MQTT; text: the broken rule, in words
    # `src` was bound to a MAC address, by `protocol` ARP, ICMPV6 (neighbour discovery) or UDP
    # (DHCP). value: the address, 48 bits; code: a `Claim`
    HARDWARE = 17
    HOST_NAME = 18  # DHCP or mDNS named `src`; text: the name
    # Names are in lower case, with no final dot.
    DNS_QUESTION = 19  # text: the name; code: the record type; value: the message's size
    # One event for each address, or one with none. text: the name asked; code: the rcode;
    # detail: the address, 16 bytes in network order; value: the message's size, in its first event
    DNS_ANSWER = 20
    TLS_HELLO = 21  # text: the server name, if any; detail: the JA4 fingerprint, if known
    HTTP_REQUEST = 22  # text: the host, with no port; detail: the user agent
    OPERATION = (
        23  # a request: code, effect; its object in numbers or text; value: how many items, or 0
    )
    RESULT = 24  # the reply: code and effect as in the request; value: the error, or 0
    # The values of points with consecutive addresses, from `address` on. detail: one `POLLED` each
    POLLED_VALUE = 25
    # text: the name of a protocol that is seen but not read. Outside IP `protocol` is 0, and
    # the value is the sender's MAC address. code: 1 if the protocol is one that is read, and this
    # connection had a message that could not be
    UNREAD_PROTOCOL = 26
    LOGIN_RESULT = 27  # a plain-text login; value: 0 if accepted, else 1; code: the reply code
    # An ICMP echo or its reply. value: the payload's size; text_hash: of the payload after its
    # first 16 bytes, in which ping keeps a timestamp
    ECHO = 28
    # A PROXY header names the client for whom `src` connects. Anyone can send one.
    PROXIED_CLIENT = 29  # detail: its address, 16 bytes in network order; value: its port
    DNS_ALIAS = 39  # text: a name that an answer's CNAME leads to; detail: the name asked
    # `src` described itself. code: a `Stated`; text: what it said, or value: the address that it
    # gave; unit and area: the module or service that it spoke of, or 0
    STATEMENT = 40
    # `src` sent a packet that shows no sign of a router, in a frame from this MAC address. It is
    # told at a flow's start, about once a minute. value: the address
    FRAME_SOURCE = 41
    # A numbered message to a group, such as GOOSE. text: the stream; transaction: its state number;
    # address: its sequence number; value: a hash of its values; code: its configuration's revision;
    # detail: when the state began, 8 bytes; unit: its APPID; area: 1 if it is marked as a test
    PUBLICATION = 42
    # A short MQTT session under TLS has ended. detail: its `SESSION_SHAPE`; transaction: the size
    # of its login; value: an `Ending`, which the judge fills in. Short or long, a session gives a
    # LOGIN_RESULT once it is served, and a PUBLISH with no topic for each of the client's records.
    ENCRYPTED_SESSION = 44
    # A signature engine's alert. code: the rule's id; text: its message; detail: its class;
    # value: its priority, of which 1 is the highest
    SIGNATURE = 48
    # A client asks for a lease. value: the MAC address that sent the frame, or behind a relay the
    # client's; text_hash: the MAC address for which it asks
    LEASE_REQUEST = 52
    # `src` offers or grants one. value: the frame's sender, or 0; transaction: a hash of the
    # request; address: the network; code: the router; detail: the name servers, 4 bytes each
    LEASE_OFFER = 53
    # One question got a further answer that has nothing in common with the first. text: the name;
    # detail: an address of each, 16 bytes, or zeros for "no such name"; value: the forger's MAC
    # address, or 0 if the frames do not show it
    DNS_CONFLICT = 54


class Ending(IntEnum):
    """How an encrypted session ended, as its shape suggests."""

    ORDINARY = 0
    REFUSED = 1  # The broker did not accept the login.
    BROKEN_OFF = 2  # It hung up on a later message, as it must on a malformed one.


# A signal is a record of two bytes: a ping, a DISCONNECT or TLS's own goodbye.
SESSION_SHAPE = np.dtype(
    [
        ("answer", "f4"),  # bytes of the server's answer to the login; 0 if it gave none
        ("seconds", "f4"),  # from then to the end
        ("client_messages", "f4"),  # records since then, but for signals
        ("server_messages", "f4"),
        ("last_message", "f4"),  # bytes of the client's last
        ("last_reply", "f4"),  # and of the server's
        ("silence", "f4"),  # seconds from the client's last message, or the answer, to the end
        ("client_signals", "f4"),  # since its last message
        ("server_ended", "f4"),  # 1 if the server signalled or closed before the client did either
        ("server_closed", "f4"),  # 1 if the first FIN or reset was the server's
    ]
)


POLLED = np.dtype([("value", "f8")])

# `text` and `detail` are spans of the batch's `text`.
EVENT = np.dtype(
    [
        ("tick", "i8"),
        ("time", "i8"),
        ("value", "i8"),
        ("text_hash", "i8"),  # equal for equal text within one source
        *_ENDS,
        ("text_start", "u4"),
        ("detail_start", "u4"),
        ("code", "u4"),  # in the application's own numbering
        ("transaction", "u4"),  # the same in a request and its reply, within one flow
        ("address", "u4"),  # of an operation's first item, or of a polled value
        ("unit", "u2"),  # the station behind the server's address
        ("area", "u2"),  # the table, group or block that `address` is in
        ("text_size", "u2"),
        ("detail_size", "u2"),
        ("vlan", "u2"),
        ("kind", "u1"),
        ("protocol", "u1"),  # TCP, UDP, ...
        ("application", "u1"),
        ("effect", "u1"),
        ("from_client", "?"),
        ("is_further_item", "?"),  # an OPERATION that is one more object of the request before it
    ],
    align=True,
)


class RowKind(StrEnum):
    """The tables that a detector may have been trained on, and that traffic can give."""

    FLOWS = "flows"
    PACKETS = "MQTT packets"
    CIC = "CIC flows"


NO_ROWS = frozenset[RowKind]()
# Whose a row is, and when it is judged. `place` is where it stands in its table.
ROW_HEAD = np.dtype(
    [("tick", "i8"), ("first", "i8"), ("last", "i8"), ("place", "i8"), *_ENDS, ("protocol", "u1")],
    align=True,
)


@dataclass(frozen=True)
class RowsToJudge:
    """Rows for trained detectors. Their columns are made only when they are asked for."""

    kind: RowKind
    heads: np.ndarray  # in order of tick
    # The rows at these indexes, with those of these columns that the source shows.
    table: Callable[[np.ndarray, Set[str]], "pl.DataFrame"]


def with_heads(
    parts: Iterable[RowsToJudge], change: Callable[[np.ndarray], np.ndarray]
) -> tuple[RowsToJudge, ...]:
    """The same rows with their heads changed, or with only some of them."""
    changed = (replace(part, heads=change(part.heads)) for part in parts)
    return tuple(part for part in changed if len(part.heads))


@dataclass(frozen=True)
class Batch:
    """Some whole ticks of traffic, both arrays in order of tick.

    Only a tick with more than `MAX_TICK_ROWS` rows is cut, at a place that depends on the traffic
    alone, and the cut ends its batch. A late record joins the open tick. Ticks go back only when
    the clock jumps, and then in a new batch. The arrays belong to whoever takes the batch.
    """

    watermark: int  # Every tick before this one is complete. An empty batch is a heartbeat.
    activity: np.ndarray = field(default_factory=lambda: np.empty(0, ACTIVITY))
    events: np.ndarray = field(default_factory=lambda: np.empty(0, EVENT))
    text: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    rows: tuple[RowsToJudge, ...] = ()  # only of the kinds that the source was asked for

    def indexes_of(self, *kinds: int) -> np.ndarray:
        """Those of the events of these kinds. Asking for an absent kind costs next to nothing."""
        column = np.frombuffer(self._kinds, np.uint8)
        masks = [column == int(kind) for kind in kinds if kind in self._kinds]
        return reduce(np.logical_or, masks).nonzero()[0] if masks else np.empty(0, np.intp)

    def events_of(self, *kinds: int) -> np.ndarray:
        """A copy of them."""
        return self.events.take(self.indexes_of(*kinds))

    @cached_property
    def _kinds(self) -> bytes:
        """Read once, since that passes through all the memory of the events."""
        return self.events["kind"].tobytes()


def end_to_end(*arrays: np.ndarray) -> np.ndarray:
    """A new array of these records. As bytes, since NumPy would copy each field in turn."""
    raw = [np.ascontiguousarray(array).view(np.uint8) for array in arrays]
    return np.concatenate(raw).view(arrays[0].dtype)


def taken(records: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """`records[indexes]`, likewise as bytes."""
    whole = np.dtype((np.void, records.dtype.itemsize))
    return records.view(whole).take(indexes).view(records.dtype)


def concatenated(batches: Sequence[Batch]) -> Batch:
    """One batch's rows after another's, with one text. The caller puts them in order of tick."""
    events = end_to_end(*(batch.events for batch in batches))
    offsets = np.cumsum([0] + [len(batch.text) for batch in batches[:-1]])
    moved = np.repeat(offsets, [len(batch.events) for batch in batches]).astype(np.uint32)
    events["text_start"] += moved
    events["detail_start"] += moved
    return Batch(
        max(batch.watermark for batch in batches),
        end_to_end(*(batch.activity for batch in batches)),
        events,
        np.concatenate([batch.text for batch in batches]),
        tuple(part for batch in batches for part in batch.rows),
    )


class Sight(StrEnum):
    """What a source may be able to see. What it cannot see is unknown, never zero."""

    PORTS = "ports"
    PACKETS = "packets"
    BYTES = "bytes"
    ANSWERS = "answers"  # ANSWERED and REFUSED
    OPEN_CONNECTIONS = "open connections"  # CLOSED comes when it happened
    MQTT = "MQTT"
    ARP = "ARP"
    DNS = "DNS"  # DNS_QUESTION and DNS_ANSWER
    NAMES = "server names"  # TLS_HELLO and HTTP_REQUEST
    OPERATIONS = "operations"  # OPERATION and RESULT


@dataclass(frozen=True)
class SourceInfo:
    """What a source declares about itself."""

    name: str  # "capture", "Zeek log", ...
    sees: frozenset[Sight] = frozenset(Sight)
    resolution: int = 1  # seconds; windows finer than this are not judged
    lateness: int = 0  # seconds that a live record may trail the traffic


@dataclass
class Summary:
    """What a run has read so far, and what it could not."""

    unit: str  # "packet", "record", "row"
    read: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason, in words
    notes: list[str] = field(default_factory=list)  # whole sentences
    # Those of the notes that tell of messages in which a command could have gone unseen
    not_understood: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # each part that could not be read, and why
    share_done: float | None = None  # of the input, where its size is known

    def lines(self) -> list[str]:
        reasons = ", ".join(f"{count:,} {why}" for why, count in self.skipped.items() if count)
        skipped = f"{self.skipped.total():,} ({reasons})" if reasons else "none"
        plural = "" if self.read == 1 else "s"
        return [f"Read {self.read:,} {self.unit}{plural}; skipped {skipped}.", *self.notes]


@lru_cache(maxsize=1 << 14)
def address_text(high: int, low: int) -> str:
    number = int(high) << 64 | int(low)
    if number >> 32 == IPV4_PREFIX >> 32:
        return inet_ntoa((number - IPV4_PREFIX).to_bytes(4))
    if int(high) in (MAC_HIGH, GROUP_MAC_HIGH) and int(low) < 1 << 48:
        return int(low).to_bytes(6).hex(":")
    # Where the upper half is 0, the C library would write the end as IPv4.
    return inet_ntop(AF_INET6, number.to_bytes(16)) if high else str(IPv6Address(number))


def is_mac(text: str) -> bool:
    """Whether a party is given by its MAC address, which `ipaddress` cannot parse."""
    return _MAC.fullmatch(text) is not None


def mac_halves(mac: int) -> tuple[int, int]:
    return GROUP_MAC_HIGH if mac & GROUP_MAC_BIT else MAC_HIGH, mac


@lru_cache(maxsize=1 << 14)
def address_halves(text: str) -> tuple[int, int]:
    with suppress(OSError):  # Ten times as fast as `ipaddress`, which is left to explain errors.
        if ":" not in text:
            return 0, IPV4_PREFIX | int.from_bytes(inet_pton(AF_INET, text))
        return divmod(int.from_bytes(inet_pton(AF_INET6, text)), 1 << 64)
    if is_mac(text):
        return mac_halves(int(text.replace(":", ""), 16))
    number = int(ip_address(text))  # IPv6 with a zone
    return number >> 64, number & (1 << 64) - 1
