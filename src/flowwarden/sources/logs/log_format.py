"""What a log format declares, and the shape that its records are given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from flowwarden.fields import TEXTS
from flowwarden.records import Sight
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.timeline.flow_record import ACK, FIN, PSH, RST, SYN

# Null is "not in the log". In a one-way record `src` is the sender, who may be the server.
FLOWS = pl.Schema(
    {
        "start": pl.Int64,  # UTC nanoseconds
        "end": pl.Int64,
        "src_ip": pl.String,
        "src_port": pl.UInt16,  # ICMP: type
        "dst_ip": pl.String,
        "dst_port": pl.UInt16,  # ICMP: code
        "protocol": pl.UInt8,
        "vlan": pl.UInt16,
        "src_packets": pl.Int64,
        "dst_packets": pl.Int64,
        "src_bytes": pl.Int64,
        "dst_bytes": pl.Int64,
        "src_flags": pl.UInt8,  # every TCP flag that the side sent
        "dst_flags": pl.UInt8,
        "service": pl.String,  # by the log's own name for it
        "blocked": pl.Boolean,  # a firewall dropped it
    }
)

# In the order of their numbers, from 1.
MESSAGE_TYPES = (  # noqa: SIM905
    "connect connack publish puback pubrec pubrel pubcomp subscribe suback unsubscribe unsuback "
    "pingreq pingresp disconnect auth"
).split()
# `src` is the client.
MESSAGES = pl.Schema(
    {  # type: ignore[arg-type]
        "start": pl.Int64,
        "src_ip": pl.String,
        "src_port": pl.UInt16,
        "dst_ip": pl.String,
        "dst_port": pl.UInt16,
        "from_client": pl.Boolean,
        "type": pl.UInt8,
        "client_id": pl.String,
        "user_name": pl.String,
        "mqtt_version": pl.UInt8,
        "topic": pl.String,
        "filters": TEXTS,
        "qos": pl.UInt8,
        "retain": pl.Boolean,
        "duplicate": pl.Boolean,
        "packet_id": pl.UInt16,
        "code": pl.UInt8,
        "payload_bytes": pl.Int64,
    }
)

# As `records.EVENT` has them, but with addresses and text as strings. Null is 0, or no text.
EVENTS = pl.Schema(
    {
        "start": pl.Int64,
        "src_ip": pl.String,
        "src_port": pl.UInt16,
        "dst_ip": pl.String,
        "dst_port": pl.UInt16,
        "protocol": pl.UInt8,
        "application": pl.UInt8,
        "kind": pl.UInt8,
        "from_client": pl.Boolean,
        "effect": pl.UInt8,
        "code": pl.UInt32,
        "transaction": pl.UInt32,
        "unit": pl.UInt16,
        "area": pl.UInt16,
        "address": pl.UInt32,
        "value": pl.Int64,
        "text": pl.String,
        "detail": pl.Binary,
    }
)

Reader = Callable[[Cells], pl.DataFrame]


@dataclass(frozen=True)
class LogFormat:
    name: str
    signs: tuple[str, ...]  # sets of fields, space-separated; a header with any one set is ours
    needs: Mapping[str, str]  # what cannot be done without: in words, and the fields that give it
    fields: str  # all that the readers ask for, space-separated
    flows: Reader | None = None
    messages: Reader | None = None  # of MQTT
    events: Reader | None = None  # of other protocols
    phrase: str = ""  # in a log of plain messages, a pattern for how the telling ones begin
    program: str = ""  # and the name by which syslog knows its writer
    nested: Mapping[str, Any] = field(default_factory=dict)  # the types of JSON objects
    pick: Callable[[Cells], Cells] = lambda cells: cells  # sets other kinds of record aside
    sees: frozenset[Sight] = frozenset()  # whatever its records show
    one_way: bool = False  # each direction has its own records
    in_parts: bool = False  # a long connection is logged again and again
    is_sampled: bool | None = False  # None: it may be, and only its records can tell
    has_own_labels: bool = False  # fields called labels, which do not say what a record is
    resolution: int = 1  # seconds
    lateness: int = 10  # seconds that a followed log's records are waited for
    link_bytes: int = (
        0  # of link-layer header, counted in each packet's size; below 0 if IP's is not
    )
    whole_table: bool = False  # every column is kept, and not only `fields` and labels
    relabel: Callable[[pl.DataFrame], pl.DataFrame] | None = None  # adds `detailed_label`
    footer: str = ""  # a pattern for the first cell of lines that only sum up
    zone_note: str = ""  # for a format whose times have no zone


def shaped(
    schema: pl.Schema, cells: Cells, **columns: pl.Series | pl.Expr | int | None
) -> pl.DataFrame:
    """The columns of `schema`, null where not given, and then any others."""
    given = cells.frame.select("line").with_columns(**columns)
    others = [name for name in columns if name not in schema]
    known = (
        (pl.col(name) if name in columns else pl.lit(None)).cast(kind, strict=False).alias(name)
        for name, kind in schema.items()
    )
    return given.with_columns(known).select(*schema, *others, "line")


def strings(names: str) -> dict[str, pl.DataType]:
    """The plain fields of a JSON object. Numbers too are taken as text, so none can be refused."""
    return dict.fromkeys(names.split(), pl.String())


def flag_bits(letters: str) -> int:
    """TCP flags from their capital initials, in any order."""
    values = {"F": FIN, "S": SYN, "R": RST, "P": PSH, "A": ACK}
    return sum(bit for letter, bit in values.items() if letter in letters)
