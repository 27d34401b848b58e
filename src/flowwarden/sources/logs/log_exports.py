"""Logs as the rows of `flowwarden flows` and `flowwarden mqtt`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl

from flowwarden.fields import COUNT, FLOW_FIELDS, MQTT_FIELDS, TEXT, TIME, Field, conform
from flowwarden.records import (
    ANSWERED,
    ICMP,
    ICMPV6,
    MIDSTREAM,
    REFUSED,
    TCP,
    UDP,
    Application,
    Service,
)
from flowwarden.sources.logs.address_columns import HALVES, usual_spelling
from flowwarden.sources.logs.cells import Cells, column_key
from flowwarden.sources.logs.converting import Records
from flowwarden.sources.logs.joined_names import JoinedNames
from flowwarden.sources.logs.log_format import FLOWS, MESSAGE_TYPES
from flowwarden.sources.logs.log_layout import LogLayout
from flowwarden.sources.logs.logset import LogSet
from flowwarden.sources.logs.parsing import label_names
from flowwarden.sources.secrets.masked_frames import masked_messages
from flowwarden.sources.timeline.flow_record import ALONE, HAS_FLAGS, REPLY
from flowwarden.sources.timeline.linking import Linker
from flowwarden.sources.timeline.ordering import Sorter
from flowwarden.sources.timeline.preparing import given_of, prepared
from flowwarden.text import SECOND

MAX_CLIENTS = 1 << 17  # connections whose client id is remembered
_DECLARED = {column_key(field.name): field for field in FLOW_FIELDS}
_COUNTS = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")
_TOTALS = {"packets": "pkts", "bytes": "bytes"}
_WORKING = {
    *FLOWS,
    *HALVES,
    *_DECLARED,
    "marks",
    "has_flags",
    "connection",
    "order",
    "given",
    "logged",
    "alone",
}
c = pl.col


def in_one_schema(
    frames: Iterable[pl.DataFrame], layouts: Iterable[LogLayout]
) -> Iterator[pl.DataFrame]:
    """For a file, whose columns must be known before its rows: every frame gets all of them."""
    added = dict.fromkeys(name for layout in layouts for name in _added_columns(layout))
    kinds = {name: COUNT if name in _TOTALS else TEXT for name in added}
    fields = [*FLOW_FIELDS, *(Field(name, kind, "", "") for name, kind in kinds.items())]
    return (conform(frame, fields) for frame in frames)


def _added_columns(layout: LogLayout) -> list[str]:
    """Labels, totals that a log does not split, and whatever the user has put in an export."""
    if layout.format.whole_table:
        return [name for name in layout.names if column_key(name) not in _DECLARED]
    keys, labels = set(map(column_key, layout.names)), list(label_names(layout).values())
    totals = [
        ours
        for ours, theirs in _TOTALS.items()
        if f"tot{theirs}" in keys and keys.isdisjoint([f"src{theirs}", f"dst{theirs}"])
    ]
    detailed = ["detailed_label"] if layout.format.relabel and "label" in labels else []
    return totals + labels + detailed


def flow_frames(logs: LogSet) -> Iterator[pl.DataFrame]:
    """Two-way records stay as they are, in order. One-way records follow, joined up by start."""
    logs = logs.keeping("flows")
    export = FlowExport(max(format.resolution for format in logs.formats))
    for records in _with_names(logs):
        yield from export.add(records)
    yield from export.joined()
    yield conform(pl.DataFrame(schema=FLOWS), FLOW_FIELDS)


class FlowExport:
    def __init__(self, resolution: int) -> None:
        self._one_way, self._linker = Sorter("order"), Linker(resolution)

    def add(self, records: Records) -> Iterator[pl.DataFrame]:
        """The rows of two-way records. One-way ones are kept for `joined`."""
        if records.table is not None:
            yield _as_written(records.table)
        elif records.flows is not None:
            rows = records.flows.hstack(
                prepared(records.flows, records.format, records.sampling_rate)
            )
            if records.format.one_way:
                self._one_way.add(rows)
            else:
                given = given_of(rows).copy()
                given["facts"] = given["facts"] & (0xFF ^ REPLY) | ALONE
                yield _flow_rows(_linked(rows, self._linker.link(given)))

    def joined(self) -> Iterator[pl.DataFrame]:
        by_connection = Sorter("connection")
        for rows in self._one_way.frames():
            by_connection.add(_linked(rows, self._linker.link(given_of(rows))))
        yield from map(_flow_rows, _merged(by_connection.frames()))


def _with_names(logs: LogSet) -> Iterator[Records]:
    with closing(JoinedNames()) as names:
        for records in logs.records():
            if records.events is not None:
                names.add(records.events)
            if records.flows is not None:
                yield replace(records, flows=names.named(records.flows))


def _linked(rows: pl.DataFrame, linked: np.ndarray) -> pl.DataFrame:
    """The log's own values, turned so that `src` is the client."""
    turned, is_icmp = (
        pl.lit(pl.Series(linked["turned"].copy())),
        c("protocol").is_in([ICMP, ICMPV6]),
    )
    return rows.drop("given", "order").with_columns(
        *(
            pl.when(turned & ~is_icmp if name == "port" else turned)
            .then(f"{other}_{name}")
            .otherwise(f"{side}_{name}")
            .alias(f"{side}_{name}")
            for side, other in (("src", "dst"), ("dst", "src"))
            for name in ("ip", "port", "packets", "bytes")
        ),
        *(
            pl.Series(name, linked[name].copy())
            for name in ("marks", "service", "application", "connection")
        ),
        has_flags=pl.Series(linked["facts"] & HAS_FLAGS > 0),
    )


def _merged(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """One row for each connection. A side with no record sent nothing."""
    unfinished: list[pl.DataFrame] = []
    for frame in frames:
        rows = pl.concat([*unfinished, frame], how="diagonal_relaxed")
        ways = {name: c(name).first(ignore_nulls=True) for name in rows.columns}
        ways |= {"end": c("end").max(), "marks": c("marks").bitwise_or()}
        for name in _COUNTS:
            unit = name.partition("_")[2]
            known = pl.coalesce(f"src_{unit}", f"dst_{unit}").is_not_null().any()
            ways[name] = pl.when(known).then(c(name).sum())
        del ways["connection"]
        rows = rows.group_by("connection", maintain_order=True).agg(**ways)
        unfinished = [rows.tail(1)]
        yield rows.head(-1)
    yield from unfinished


def _flow_rows(rows: pl.DataFrame) -> pl.DataFrame:
    has_ports = c("protocol").is_in([TCP, UDP, ICMP, ICMPV6]) | (c("dst_port") > 0)
    tells = c("has_flags") | pl.coalesce("dst_packets", "dst_bytes", "blocked").is_not_null()
    names = {service.value: service.name.lower() for service in Service if service}
    applications = {known.value: known.name.lower() for known in Application if known}
    values = {
        "application": c("application").replace_strict(applications, default=None),
        "duration": ((c("end") - c("start")) / SECOND).round(9),
        "service": c("service").replace_strict(names, default=None, return_dtype=pl.String),
        "answered": pl.when(tells).then(c("marks") & ANSWERED > 0),
        "refused": pl.when(tells).then(c("marks") & REFUSED > 0),
        "midstream": pl.when("has_flags").then(c("marks") & MIDSTREAM > 0),
    }
    for side in ("src", "dst"):
        packets = c(f"{side}_packets")
        values[f"{side}_ip"] = pl.lit(usual_spelling(rows[f"{side}_ip"]))
        values[f"{side}_port"] = pl.when(has_ports).then(f"{side}_port")
        values[f"{side}_size_mean"] = pl.when(packets > 0).then(c(f"{side}_bytes") / packets)
    flows = conform(rows, FLOW_FIELDS, values)
    return flows.hstack([c for c in rows if c.name not in _WORKING and c.name not in flows])


def _as_written(table: pl.DataFrame) -> pl.DataFrame:
    """An export's own rows, in their declared types if a text file has lost them."""
    cells = Cells(table.rename(column_key).with_row_index("line"))
    columns = []
    for field in FLOW_FIELDS:
        column = cells.raw(field.name)
        if column.dtype != field.dtype and field.dtype == TIME:
            column = cells.time(field.name)
        elif column.dtype == pl.String and field.dtype == pl.Boolean:
            column = cells.truth(field.name)
        elif field.name == "protocol":
            column = cells.protocol(field.name)
        columns.append(column.cast(field.dtype, strict=False).alias(field.name))
    return pl.DataFrame([*columns, *(c for c in table if column_key(c.name) not in _DECLARED)])


def mqtt_frames(logs: LogSet) -> Iterator[pl.DataFrame]:
    """In time order."""
    return masked_messages(_message_frames(logs))


def _message_frames(logs: LogSet) -> Iterator[pl.DataFrame]:
    sorter = Sorter("start")
    for records in logs.keeping("messages").records():
        if records.messages is not None:
            sorter.add(records.messages)
    ends, inherited = [*HALVES, "src_port", "dst_port"], c("client_id", "mqtt_version")
    clients: list[pl.DataFrame] = []
    for frame in sorter.frames():
        rows = pl.concat([*clients, frame]).with_columns(inherited.forward_fill().over(ends))
        clients = [rows.unique(ends, keep="last", maintain_order=True).tail(MAX_CLIENTS)]
        yield _message_rows(rows.tail(frame.height))
    yield conform(pl.DataFrame(schema=FLOWS), MQTT_FIELDS)


def _message_rows(rows: pl.DataFrame) -> pl.DataFrame:
    names = {number: name.upper() for number, name in enumerate(MESSAGE_TYPES, 1)}
    values = {
        "time": c("start"),
        "type": c("type").replace_strict(names),
        "topic": pl.coalesce("topic", c("filters").list.first()),
        **{name: pl.lit(usual_spelling(rows[name])) for name in ("src_ip", "dst_ip")},
    }
    return conform(rows, MQTT_FIELDS, values)
