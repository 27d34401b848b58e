"""The engine's exported MQTT messages, as a row for each message or for each TCP packet."""

from collections.abc import Set

import numpy as np
import polars as pl

from flowwarden.fields import MQTT_FIELDS, PACKET_FIELDS
from flowwarden.packets.engine import Exported
from flowwarden.packets.packet import CLIENT
from flowwarden.protocols.mqtt import mqtt_rules
from flowwarden.sources.pcap.export_frames import Columns, as_table, wanted_ends
from flowwarden.sources.pcap.record_columns import ends, named, number, present, texts
from flowwarden.sources.secrets.logins import secrets_of, without_secrets
from flowwarden.sources.secrets.masked_frames import keyless
from flowwarden.text import SECOND

_CONNECT_FLAGS = {
    "reserved": 0,
    "cleansess": 1,
    "willflag": 2,
    "retain": 5,
    "passwd": 6,
    "uname": 7,
}


def _span(rows: Exported, spans: np.ndarray) -> pl.Series:
    return texts(rows.text, spans["start"], spans["size"])


def _bits(values: np.ndarray, shift: int, mask: int, seen: np.ndarray) -> pl.Series:
    return present(values >> shift & mask, seen)


def _topics(topics: pl.Series, filtering: np.ndarray) -> Columns:
    """A subscription's text is its filters, each followed by a zero byte."""
    if not filtering.any():
        return {"topic": topics}
    filters = topics.set(pl.Series(~filtering), None).str.strip_suffix("\0").str.split("\0")
    return {
        "topic": filters.list.first().zip_with(pl.Series(filtering), topics),
        "filters": filters,
    }


def mqtt_frame(rows: Exported) -> pl.DataFrame:
    """With the two columns of the login, which `masked_messages` needs and takes away."""
    messages = rows.messages
    first_byte, flags = messages["first_byte"].copy(), messages["connect_flags"].copy()
    kind, code = first_byte >> 4, messages["code"].copy()
    publishes, subscribes = kind == mqtt_rules.PUBLISH, kind == mqtt_rules.SUBSCRIBE
    columns = {
        "time": messages["time"],
        **ends(messages["ends"]),
        "from_client": messages["side"] == CLIENT,
        "type": named([None, *mqtt_rules.MESSAGE_TYPES], kind),
        "mqtt_version": present(messages["version"], messages["version"] > 0),
        **{name: _span(rows, messages[name]) for name in ("client_id", "user_name", "will_topic")},
        **_topics(_span(rows, messages["topic"]), messages["filters"] > 0),
        "qos": number(np.where(publishes, first_byte >> 1 & 3, np.where(subscribes, code, -1))),
        "retain": _bits(first_byte, 0, 1, publishes),
        "duplicate": _bits(first_byte, 3, 1, publishes),
        **{name: number(messages[name]) for name in ("packet_id", "length", "keep_alive")},
        "payload_bytes": number(messages["payload_size"]),
        "clean_session": _bits(flags, _CONNECT_FLAGS["cleansess"], 1, flags >= 0),
        "has_password": _bits(flags, _CONNECT_FLAGS["passwd"], 1, flags >= 0),
        "code": present(code, (code >= 0) & ~subscribes),
        "violation": named([None, *mqtt_rules.RULES[1:]], messages["violation"]),
    }
    return as_table(columns, MQTT_FIELDS).with_columns(
        password=_span(rows, messages["password"]), user_hash=messages["user_hash"].copy()
    )


def _will_topics(rows: Exported) -> pl.Series:
    """Without keys, and without the secrets of their own CONNECT."""
    topics = keyless(_span(rows, rows.messages["will_topic"]))
    if not len(indices := np.flatnonzero(rows.messages["will_topic"]["size"] > 0)):
        return topics
    connects = rows.messages[indices]
    users, passwords = (_span(rows, connects[n]).fill_null("") for n in ("user_name", "password"))
    logins = zip(
        topics.gather(indices), users, passwords, connects["user_hash"].tolist(), strict=True
    )
    masked = [
        without_secrets(topic.encode(), secrets_of(user.encode(), password.encode(), salt)).decode()
        for topic, user, password, salt in logins
    ]
    return topics.scatter(indices, masked)


_HEXADECIMAL = pl.Series([f"0x{value:08x}" for value in range(1 << 12)])


def _mqttset_columns(rows: Exported) -> Columns:
    messages = rows.messages
    first_byte, flags, ack = (
        messages[n].copy() for n in ("first_byte", "connect_flags", "ack_flags")
    )
    kind, code, name_size = first_byte >> 4, messages["code"].copy(), messages["name_size"].copy()
    publishes, connects = kind == mqtt_rules.PUBLISH, flags >= 0
    # Version 3.1 has no flags in CONNACK, and a quality of service in three more types.
    oldest = messages["version"] == 3
    ack_flags = np.where(oldest, -1, ack)
    has_qos = publishes | oldest & np.isin(
        kind, (mqtt_rules.PUBREL, mqtt_rules.SUBSCRIBE, mqtt_rules.UNSUBSCRIBE)
    )
    return {
        "conack.flags": _HEXADECIMAL.gather(number(ack_flags)),
        "conack.flags.reserved": present(ack > 1, ack >= 0),
        "conack.flags.sp": _bits(ack, 0, 1, ack_flags >= 0),
        "conack.val": number(np.where(kind == mqtt_rules.CONNACK, code, -1)),
        **{
            f"conflag.{name}": _bits(flags, bit, 1, connects)
            for name, bit in _CONNECT_FLAGS.items()
        },
        "conflag.qos": _bits(flags, 3, 3, connects),
        "conflags": _HEXADECIMAL.gather(number(flags)),
        "dupflag": _bits(first_byte, 3, 1, has_qos),
        "hdrflags": _HEXADECIMAL.gather(number(first_byte)),
        "kalive": number(messages["keep_alive"]),
        "len": messages["length"],
        "msgid": number(messages["packet_id"]),
        "msgtype": kind,
        "proto_len": number(name_size),
        "protoname": named([None, "MQTT", "MQIsdp"], (name_size == 4) + 2 * (name_size == 6)),
        "qos": _bits(first_byte, 1, 3, has_qos),
        "retain": _bits(first_byte, 0, 1, publishes),
        "sub.qos": number(np.where(kind == mqtt_rules.SUBSCRIBE, code, -1)),
        "suback.qos": number(np.where(kind == mqtt_rules.SUBACK, code, -1)),
        "ver": present(messages["version"], connects),
        "willmsg_len": number(messages["will_size"]),
        "willtopic": _will_topics(rows),
        "willtopic_len": number(messages["will_topic"]["size"]),
    }


def packet_frame(rows: Exported, only: Set[str] | None = None) -> pl.DataFrame:
    segments = rows.segments
    first_message = present(segments["first_message"], segments["messages"] > 0)
    messages = pl.DataFrame(_mqttset_columns(rows)).select(pl.all().gather(first_message))
    columns = {
        "time": segments["time"],
        **wanted_ends(segments["ends"], only),
        "from_client": segments["side"] == CLIENT,
        "tcp.stream": segments["serial"],
        "tcp.flags": _HEXADECIMAL.gather(number(segments["flags"])),
        "tcp.time_delta": segments["gap"] / SECOND,
        "tcp.len": segments["size"],
        "mqtt_messages": segments["messages"],
        **{f"mqtt.{column.name}": column for column in messages},
    }
    return as_table(columns, PACKET_FIELDS, only)
