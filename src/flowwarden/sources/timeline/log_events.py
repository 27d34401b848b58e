"""A log's messages as events."""

import hashlib

import numpy as np
import polars as pl

from flowwarden.records import ACTIVITY, ANSWERED, EVENT, MIDSTREAM, TCP, Application, EventKind
from flowwarden.sources.logs.address_columns import HALVES
from flowwarden.sources.logs.log_format import EVENTS
from flowwarden.text import SECOND

MAX_TEXT_CHARACTERS = 1024
NOT_LOGGED = -1  # the value of a CONNECT, since no log has the keep-alive
_REPORTED = [EventKind.CONNECT, EventKind.CONNACK, EventKind.PUBLISH, EventKind.SUBSCRIBE]
_NUMBERS = {name: kind for name, kind in EVENTS.items() if name in (EVENT.names or ())}


def kept_events(messages: pl.DataFrame | None, others: pl.DataFrame | None) -> pl.DataFrame | None:
    """The events that detection reads, and only what it reads of them; None if there are none."""
    frames = [others] if others is not None and others.height else []
    if messages is not None and messages.height:
        frames.append(_of_mqtt(messages))
    if not frames:
        return None
    rows = pl.concat([pl.DataFrame(schema=EVENTS), *frames], how="diagonal_relaxed")
    return rows.select(
        "start",
        *HALVES,
        pl.col(*_NUMBERS).fill_null(strategy="zero"),
        text=pl.col("text").fill_null("").str.head(MAX_TEXT_CHARACTERS).cast(pl.Binary),
        detail=pl.col("detail").fill_null(b"").bin.head(MAX_TEXT_CHARACTERS),
    ).cast(pl.Schema(_NUMBERS))


def _of_mqtt(messages: pl.DataFrame) -> pl.DataFrame:
    kind = pl.col("type")
    connects = kind == EventKind.CONNECT.value
    wanted = messages.filter(kind.is_in([known.value for known in _REPORTED]))
    return wanted.explode("filters", empty_as_null=True).select(
        *("start", *HALVES, "src_port", "dst_port", "from_client"),
        protocol=TCP,
        application=Application.MQTT.value,
        kind=kind,
        value=pl.when(connects).then(NOT_LOGGED).otherwise(pl.coalesce("code", "payload_bytes", 0)),
        text=pl.when(connects).then("client_id").otherwise(pl.coalesce("topic", "filters")),
        detail=pl.col("user_name").cast(pl.Binary),
    )


def activity_of(events: np.ndarray) -> np.ndarray:
    """A packet for each operation and each result, for logs of those that come with no flows."""
    events = events[np.isin(events["kind"], (EventKind.OPERATION, EventKind.RESULT))]
    rows = np.zeros(len(events), ACTIVITY)
    for name in ("tick", *HALVES, "src_port", "dst_port", "protocol", "application"):
        rows[name] = events[name]
    is_result = events["kind"] == EventKind.RESULT
    rows["first"] = rows["last"] = events["time"]
    rows["src_packets"], rows["dst_packets"] = ~is_result, is_result
    rows["marks"] = MIDSTREAM | ANSWERED * is_result
    return rows


def as_events(frame: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Events, and the text that they point into, which holds each distinct string once."""
    events = np.zeros(frame.height, EVENT)
    for name in (*HALVES, *_NUMBERS):
        events[name] = frame[name].to_numpy()
    events["time"] = frame["start"].to_numpy()
    events["tick"] = events["time"] // SECOND
    distinct = pl.concat([frame["text"], frame["detail"]]).unique(maintain_order=True)
    encoded = distinct.to_list()
    sizes = distinct.bin.size().to_numpy()
    spans = {
        name: frame[name].replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        for name in ("text", "detail")
    }
    for name, span in spans.items():
        events[f"{name}_start"] = (sizes.cumsum() - sizes)[span]
        events[f"{name}_size"] = sizes[span]
    hashes = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in encoded)
    events["text_hash"] = np.frombuffer(hashes, "<i8")[spans["text"]]
    return events, np.frombuffer(bytearray().join(encoded), np.uint8)
