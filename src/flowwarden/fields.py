"""The columns of the exports, each declared once. The manual's page of fields comes from here."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import polars as pl

TIME = pl.Datetime("ns", "UTC")
COUNT, SMALL, REAL, TEXT, FLAG = pl.Int64(), pl.Int32(), pl.Float64(), pl.String(), pl.Boolean()
TEXTS = pl.List(pl.String)


class Field(NamedTuple):
    name: str
    dtype: pl.DataType
    unit: str
    meaning: str


def _each_side(name: str, dtype: pl.DataType, unit: str, meaning: str) -> Iterable[Field]:
    for prefix, side in (("src", "client"), ("dst", "server")):
        yield Field(f"{prefix}_{name}", dtype, unit, meaning.format(side))


_ENDS = (
    Field("src_ip", TEXT, "", "The client's address. In a tunnel, the inner one."),
    Field("src_port", SMALL, "", "The client's port. ICMP: the message's type, or its request's."),
    Field("dst_ip", TEXT, "", "The server's address."),
    Field("dst_port", SMALL, "", "The server's port. ICMP: the code."),
)
_FROM_CLIENT = Field("from_client", FLAG, "", "Whether the client sent it, and not the server.")
_VERSION = Field("mqtt_version", SMALL, "", "3 for MQTT 3.1, 4 for 3.1.1, or 5.")

FLOW_FIELDS = (
    Field("start", TIME, "UTC", "The first packet."),
    Field("end", TIME, "UTC", "The last packet."),
    *_ENDS,
    Field("protocol", SMALL, "", "The IP protocol: 6 for TCP, 17 for UDP, 1 and 58 for ICMP."),
    Field("vlan", SMALL, "", "The VLAN, or the outer of two, even if only one side had it."),
    *_each_side("packets", COUNT, "packets", "Sent by the {}, repeats included."),
    *_each_side("bytes", COUNT, "bytes", "IP bytes as the {} sent them, whatever the snap length."),
    Field("mqtt_messages", COUNT, "messages", "In both directions, each counted once."),
    Field("duration", REAL, "s", "From `start` to `end`."),
    Field("inner_vlan", SMALL, "", "The inner of two VLANs."),
    Field("service", TEXT, "", "`mqtt`, `tls`, or `login` for SSH, Telnet, FTP and their like."),
    Field("application", TEXT, "", "What the content shows: `dns`, `http`, `ssh`, ..."),
    Field("answered", FLAG, "", "TCP: the handshake was completed. Others: a reply came."),
    Field("refused", FLAG, "", "A reset or an ICMP error came before any answer."),
    Field("midstream", FLAG, "", "TCP only: the handshake was not seen."),
    *_each_side("payload_bytes", COUNT, "bytes", "Sent by the {} beyond the transport header."),
    *_each_side("size_min", SMALL, "bytes", "The {}'s smallest IP packet."),
    *_each_side("size_max", SMALL, "bytes", "The {}'s largest IP packet."),
    *_each_side("size_mean", REAL, "bytes", "The mean size of the {}'s IP packets."),
    *_each_side("size_std", REAL, "bytes", "The standard deviation of the {}'s sizes, over n."),
    Field("gap_min", REAL, "s", "The shortest time between two packets, in either direction."),
    Field("gap_max", REAL, "s", "The longest such time."),
    Field("gap_mean", REAL, "s", "Their mean. A packet that is out of order has a gap of 0."),
    Field("gap_std", REAL, "s", "Their standard deviation, over n."),
    *(
        Field(f"{flag}_packets", COUNT, "packets", f"TCP packets with {flag.upper()} set.")
        for flag in ("fin", "syn", "rst", "psh", "ack", "urg")
    ),
    _VERSION,
    Field("mqtt_client_id", TEXT, "", "From CONNECT; its first 128 bytes."),
    Field("mqtt_keep_alive", SMALL, "s", "The longest silence that the client promises."),
    Field("mqtt_connects", COUNT, "messages", "CONNECT messages."),
    Field("mqtt_refusals", COUNT, "messages", "CONNACK messages that refuse."),
    Field("mqtt_subscribes", COUNT, "messages", "SUBSCRIBE messages."),
    Field("mqtt_publishes", COUNT, "messages", "PUBLISH messages, in both directions."),
    Field("mqtt_published_bytes", COUNT, "bytes", "The size of their bodies."),
    Field("mqtt_violations", COUNT, "", "Certain breaches of the MQTT standard."),
    Field("dns_name", TEXT, "", "The first name asked for, in lower case."),
    Field("dns_type", SMALL, "", "The type of record asked for: 1 for A, 28 for AAAA, ..."),
    Field("dns_rcode", SMALL, "", "Of the answer for that name: 0 if found, 3 if there is none."),
    Field("dns_addresses", TEXT, "", "The first 16 addresses in that answer, with spaces between."),
    Field("dns_questions", COUNT, "", "All questions in the flow."),
    Field("tls_server_name", TEXT, "", "From the client hello, in lower case."),
    Field("tls_ja4", TEXT, "", "The client hello's JA4 fingerprint."),
    Field("http_host", TEXT, "", "Of the first request, in lower case and with no port."),
    Field("http_user_agent", TEXT, "", "Of the first request; its first 256 bytes."),
)

MQTT_FIELDS = (
    Field("time", TIME, "UTC", "The packet that completed the message."),
    *_ENDS,
    _FROM_CLIENT,
    Field("type", TEXT, "", "`CONNECT`, `PUBLISH`, `PINGREQ` and so on."),
    _VERSION,
    Field("client_id", TEXT, "", "From the connection's CONNECT."),
    Field("user_name", TEXT, "", "CONNECT only. The password is never written."),
    Field("topic", TEXT, "", "A PUBLISH's topic, aliases resolved, or the first topic filter."),
    Field("filters", TEXTS, "", "Every topic filter of a SUBSCRIBE or UNSUBSCRIBE."),
    Field("qos", SMALL, "", "A PUBLISH's quality of service, or the first that is subscribed to."),
    Field("retain", FLAG, "", "PUBLISH only: the broker is to keep it."),
    Field("duplicate", FLAG, "", "PUBLISH only: the sender marked it as a repeat."),
    Field("packet_id", SMALL, "", "Ties an acknowledgement to its message."),
    Field("length", SMALL, "bytes", "The Remaining Length: all but the fixed header."),
    Field("payload_bytes", SMALL, "bytes", "The size of a PUBLISH's body, which is never written."),
    Field("keep_alive", SMALL, "s", "CONNECT only: the longest silence that the client promises."),
    Field("clean_session", FLAG, "", "CONNECT only: the client wants no earlier session."),
    Field("has_password", FLAG, "", "CONNECT only."),
    Field("will_topic", TEXT, "", "CONNECT only: where the broker is to publish the will."),
    Field("code", SMALL, "", "The return or reason code, or a SUBACK's first. CONNACK 0 accepts."),
    Field("violation", TEXT, "", "The rule of the standard that the message certainly breaks."),
)

# The MQTTset data set's columns, under Wireshark's names. Flags are hexadecimal text, as there.
PACKET_FIELDS = (
    Field("time", TIME, "UTC", "The packet's timestamp."),
    *_ENDS,
    _FROM_CLIENT,
    Field("tcp.stream", COUNT, "", "The same for all packets of one connection."),
    Field("tcp.flags", TEXT, "", "Such as `0x00000018`."),
    Field("tcp.time_delta", REAL, "s", "Since the connection's last packet."),
    Field("tcp.len", SMALL, "bytes", "The segment's payload."),
    Field("mqtt_messages", SMALL, "messages", "Completed by it. The rest describes the first."),
    Field("mqtt.conack.flags", TEXT, "", "CONNACK's flags."),
    Field("mqtt.conack.flags.reserved", SMALL, "", "1 if any reserved one is set."),
    Field("mqtt.conack.flags.sp", SMALL, "", "1 if a session is present."),
    Field("mqtt.conack.val", SMALL, "", "CONNACK's return or reason code."),
    Field("mqtt.conflag.cleansess", SMALL, "", "1 if CONNECT asks for a clean session."),
    Field("mqtt.conflag.passwd", SMALL, "", "1 if it has a password."),
    Field("mqtt.conflag.qos", SMALL, "", "Its will's quality of service."),
    Field("mqtt.conflag.reserved", SMALL, "", "Its reserved flag."),
    Field("mqtt.conflag.retain", SMALL, "", "1 if its will is to be retained."),
    Field("mqtt.conflag.uname", SMALL, "", "1 if it has a user name."),
    Field("mqtt.conflag.willflag", SMALL, "", "1 if it has a will."),
    Field("mqtt.conflags", TEXT, "", "All of CONNECT's flags."),
    Field("mqtt.dupflag", SMALL, "", "1 if a PUBLISH is marked as a repeat."),
    Field("mqtt.hdrflags", TEXT, "", "The message's first byte."),
    Field("mqtt.kalive", SMALL, "s", "CONNECT's keep-alive."),
    Field("mqtt.len", SMALL, "bytes", "The Remaining Length."),
    Field("mqtt.msgid", SMALL, "", "The packet identifier."),
    Field("mqtt.msgtype", SMALL, "", "1 for CONNECT, 3 for PUBLISH, and so on."),
    Field("mqtt.proto_len", SMALL, "bytes", "The length of the protocol's name."),
    Field("mqtt.protoname", TEXT, "", "`MQTT` or `MQIsdp`."),
    Field("mqtt.qos", SMALL, "", "A PUBLISH's quality of service."),
    Field("mqtt.retain", SMALL, "", "1 if a PUBLISH is to be retained."),
    Field("mqtt.sub.qos", SMALL, "", "The first quality of service that is subscribed to."),
    Field("mqtt.suback.qos", SMALL, "", "The first that is granted."),
    Field("mqtt.ver", SMALL, "", "CONNECT's protocol level."),
    Field("mqtt.willmsg_len", SMALL, "bytes", "The size of the will, which is never written."),
    Field("mqtt.willtopic", TEXT, "", "The will's topic."),
    Field("mqtt.willtopic_len", SMALL, "bytes", "Its length."),
)

OPERATION_FIELDS = (
    Field("time", TIME, "UTC", "The request's last packet."),
    Field("src_ip", TEXT, "", "Who asks, even if the other end opened the connection."),
    Field("src_port", SMALL, "", "Its port."),
    Field("dst_ip", TEXT, "", "Who is asked. Without IP, both are MAC addresses."),
    Field("dst_port", SMALL, "", "Its port."),
    Field("protocol", TEXT, "", "Such as `modbus`, `s7`, `mms` or `opcua`: [all](industrial.md)."),
    Field("code", SMALL, "", "The function code, in [the protocol's numbering](industrial.md)."),
    Field("operation", TEXT, "", "Its name."),
    Field(
        "effect",
        TEXT,
        "",
        "`read`, `write`, `control`, `program`, `identify`, `none` or `unknown`.",
    ),
    Field("object", TEXT, "", "The station and the addresses, block, tag or path that it names."),
    Field("result", TEXT, "", "`ok`, or the error. Null if no reply was seen within a minute."),
    Field("vlan", SMALL, "", "The VLAN, or the outer of two."),
)

_CIC_SIDES = {"Fwd": "forward", "Bwd": "backward"}
_CIC_STATISTICS = {
    "Mean": (REAL, "The mean"),
    "Std": (REAL, "The standard deviation, over n - 1,"),
    "Max": (COUNT, "The largest"),
    "Min": (COUNT, "The smallest"),
}


def _each_way(name: str, dtype: pl.DataType, unit: str, meaning: str) -> list[Field]:
    return [Field(name.format(s), dtype, unit, meaning.format(w)) for s, w in _CIC_SIDES.items()]


def _statistics(name: str, unit: str, of: str, order: str = "Mean Std Max Min") -> Iterable[Field]:
    for word in order.split():
        dtype, meaning = _CIC_STATISTICS[word]
        yield Field(f"{name} {word}", dtype, unit, f"{meaning} of {of}.")


def _cic_lengths(side: str, way: str) -> Iterable[Field]:
    return _statistics(f"{side} Packet Length", "bytes", f"the {way} payloads", "Max Min Mean Std")


def _cic_gaps(side: str, way: str) -> Iterable[Field]:
    yield Field(f"{side} IAT Total", COUNT, "µs", f"From the first {way} packet to the last.")
    yield from _statistics(f"{side} IAT", "µs", f"the gaps between {way} packets")


def _cic_bulks(side: str, way: str) -> Iterable[Field]:
    yield Field(f"{side} Bytes/Bulk Avg", COUNT, "bytes", f"Payload per {way} bulk.")
    yield Field(f"{side} Packet/Bulk Avg", COUNT, "packets", f"Packets per {way} bulk.")
    yield Field(f"{side} Bulk Rate Avg", COUNT, "bytes/s", "Their payload over their time.")


def _cic_subflows(side: str, way: str) -> Iterable[Field]:
    yield Field(f"Subflow {side} Packets", COUNT, "", f"1 if all packets go {way}, else 0.")
    yield Field(f"Subflow {side} Bytes", COUNT, "bytes", f"The {way} payload over all packets.")


def _both_ways(fields_of: Callable[[str, str], Iterable[Field]]) -> list[Field]:
    return [field for side, way in _CIC_SIDES.items() for field in fields_of(side, way)]


# The corrected CICIDS2017's columns, in its order and its spelling.
CIC_FIELDS = (
    Field("Flow ID", TEXT, "", "Both addresses, both ports and the protocol, with dashes between."),
    Field(
        "Src IP",
        TEXT,
        "",
        "Who sent the first packet; forward packets come from there.",
    ),
    Field("Src Port", SMALL, "", "0 unless it is TCP or UDP."),
    Field("Dst IP", TEXT, "", "The other end."),
    Field("Dst Port", SMALL, "", "0 unless it is TCP or UDP."),
    Field("Protocol", SMALL, "", "6 for TCP, 17 for UDP, 1 for ICMP, and 0 for all others."),
    Field("Timestamp", TIME, "UTC", "The first packet."),
    Field("Flow Duration", COUNT, "µs", "From the first packet to the last; at most 120 s."),
    Field("Total Fwd Packet", COUNT, "packets", "Sent forward, repeats included."),
    Field("Total Bwd packets", COUNT, "packets", "Sent backward."),
    *_each_way("Total Length of {} Packet", COUNT, "bytes", "TCP or UDP payload sent {}."),
    *_both_ways(_cic_lengths),
    Field("Flow Bytes/s", REAL, "bytes/s", "Of payload. With no duration, infinite or NaN."),
    Field("Flow Packets/s", REAL, "packets/s", "With no duration, infinite."),
    *_statistics("Flow IAT", "µs", "the gaps between packets"),
    *_both_ways(_cic_gaps),
    *_each_way("{} PSH Flags", COUNT, "packets", "Sent {} with PSH set."),
    *_each_way("{} URG Flags", COUNT, "packets", "Sent {} with URG set."),
    *_each_way("{} RST Flags", COUNT, "packets", "Sent {} with RST set, the flow's first aside."),
    *_each_way("{} Header Length", COUNT, "bytes", "All {} TCP or UDP headers; wraps at 32,768."),
    *_each_way("{} Packets/s", REAL, "packets/s", "The {} packets over the duration, or 0."),
    *_statistics("Packet Length", "bytes", "all payloads", "Min Max Mean Std"),
    Field("Packet Length Variance", REAL, "bytes²", "The square of `Packet Length Std`."),
    *(
        Field(f"{flag} Flag Count", COUNT, "packets", f"With {flag} set, in both directions.")
        for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "CWR", "ECE")
    ),
    Field("Down/Up Ratio", REAL, "", "Backward packets over forward packets, or 0."),
    Field("Average Packet Size", REAL, "bytes", "The same as `Packet Length Mean`."),
    *_each_way("{} Segment Size Avg", REAL, "bytes", "The mean of the {} payloads, again."),
    *_both_ways(_cic_bulks),
    *_both_ways(_cic_subflows),
    Field("FWD Init Win Bytes", COUNT, "bytes", "The first packet's window, if it goes forward."),
    Field("Bwd Init Win Bytes", COUNT, "bytes", "The *last* backward packet's window."),
    Field("Fwd Act Data Pkts", COUNT, "packets", "Forward with payload, the flow's first aside."),
    Field("Fwd Seg Size Min", COUNT, "bytes", "The least forward header; 0 if it began backward."),
    *_statistics("Active", "µs", "the spans of activity that an idle gap ended"),
    *_statistics("Idle", "µs", "the gaps of more than 5 s"),
    Field("ICMP Code", SMALL, "", "Of the first packet; -1 unless it is ICMP."),
    Field("ICMP Type", SMALL, "", "Likewise."),
    Field("Total TCP Flow Time", COUNT, "µs", "The TCP connection's age at the last packet, or 0."),
)


def schema(fields: Iterable[Field]) -> pl.Schema:
    return pl.Schema({field.name: field.dtype for field in fields})


def conform(
    frame: pl.DataFrame, fields: Iterable[Field], values: Mapping[str, pl.Expr] | None = None
) -> pl.DataFrame:
    """Exactly these fields: from `values`, else from the frame's column of that name, else null."""
    known = {**{name: pl.col(name) for name in frame.columns}, **(values or {})}
    columns = [known.get(f.name, pl.lit(None)).cast(f.dtype).alias(f.name) for f in fields]
    return frame.lazy().with_columns(columns).select(field.name for field in fields).collect()
