"""What brokers' logs have in common: they name a client, but neither packets nor the broker."""

import numpy as np
import polars as pl

from flowwarden.records import (
    ACTIVITY,
    ANSWERED,
    CLOSED,
    OPENED,
    REPORTED,
    TCP,
    Application,
    EventKind,
    Service,
    Sight,
)
from flowwarden.sources.logs.address_columns import HALVES
from flowwarden.text import SECOND

BROKER = "127.0.0.1"  # stands for the machine that wrote the log
SEES = frozenset({Sight.MQTT, Sight.PORTS, Sight.ANSWERS, Sight.OPEN_CONNECTIONS})
# Kinds of event that are only carried to the timeline, and never reach a batch.
# It becomes activity. code: its marks; value: the bytes that the client sent, or at its end its age
CONNECTION = 250
MOSQUITTO_LINE = 251  # text: the line, which can be read only with those before it
OPENING = OPENED | ANSWERED | REPORTED
NOT_AUTHORISED = 5  # CONNACK's code


def endpoint(peer: pl.Expr) -> dict[str, pl.Expr]:
    """Of `address:port`. A client on a Unix socket has a path, and is on the broker's machine."""
    address = peer.str.strip_chars_end("0123456789").str.strip_suffix(":")
    return {
        "src_ip": pl.when(address.str.starts_with("/")).then(pl.lit(BROKER)).otherwise(address),
        "src_port": peer.str.slice(address.str.len_chars() + 1).cast(pl.UInt16, strict=False),
    }


def with_traffic(events: pl.DataFrame, ends: tuple[str, ...]) -> pl.DataFrame:
    """Adds activity for each second in which a client published, since that shows it at work."""
    is_first = pl.struct(pl.col("start") // SECOND, *ends).is_first_distinct()
    sent = events.filter(pl.col("kind") == EventKind.PUBLISH.value).with_columns(
        pl.col("value").sum().over(pl.col("start") // SECOND, *ends),
        pl.lit(CONNECTION, pl.UInt8).alias("kind"),
        pl.lit(0, pl.UInt32).alias("code"),
        pl.lit("").alias("text"),  # Masking looks only at the topics of messages.
    )
    return pl.concat([events, sent.filter(is_first)])


def as_activity(events: pl.DataFrame) -> np.ndarray:
    """CONNECTION events, each as a packet both ways."""
    rows = np.zeros(events.height, ACTIVITY)
    for name in (*HALVES, "src_port", "dst_port"):
        rows[name] = events[name].to_numpy()
    rows["first"] = rows["last"] = events["start"].to_numpy()
    rows["tick"] = rows["first"] // SECOND
    rows["marks"], values = events["code"].to_numpy(), events["value"].to_numpy()
    is_end = rows["marks"] & CLOSED != 0
    rows["age"], rows["src_bytes"] = values * is_end, values * ~is_end
    rows["src_packets"] = rows["dst_packets"] = 1
    rows["protocol"], rows["service"], rows["application"] = TCP, Service.MQTT, Application.MQTT
    return rows
