"""EMQX 5's log, as JSON or as text. Each line about a client has its address."""

from dataclasses import replace

import polars as pl

from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT
from flowwarden.records import CLOSED, TCP, Application, EventKind
from flowwarden.sources.logs import broker_events
from flowwarden.sources.logs.broker_events import (
    BROKER,
    CONNECTION,
    NOT_AUTHORISED,
    OPENING,
    endpoint,
    with_traffic,
)
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import EVENTS, LogFormat, shaped
from flowwarden.sources.logs.prefix_times import prefix_times
from flowwarden.sources.timeline.log_events import NOT_LOGGED
from flowwarden.text import SECOND

_LEVEL = r"\[(?:debug|info|notice|warning|error|critical|alert|emergency)\] "
_RECEIVED, _SENT, _THROTTLED = (
    "mqtt_packet_received",
    "mqtt_packet_sent",
    "log_events_throttled_during_last_period",
)
_REFUSED, _MALFORMED, _ENDED = (
    "authentication_failure",
    "frame_parse_error",
    "emqx_connection_terminated",
)
_TELLING = (_RECEIVED, _SENT, _REFUSED, _MALFORMED, _ENDED)
_HEADER = r"\(Q\d, R(?<retain>\d), D\d"
_CONNECT = (
    rf"(?s)^CONNECT{_HEADER}, ClientId=(?<id>.*?), ProtoName=\w+, ProtoVsn=\d, CleanStart=\w+, "
    r"KeepAlive=(?<keep_alive>\d+), Username=(?<user>.*?), Password="
)
_PUBLISH = (
    rf"(?s)^PUBLISH{_HEADER}, Topic=(?<topic>.*?), PacketId=\w+"
    r"(?:, Payload(?:\((?<coding>\w+)\))?=(?<body>.*?)"
    r"(?:\.\.\.\((?<more>\d+) bytes\))?\)(?:, .*)?$)?"
)
_OPTIONS = r"\(#\{[^{}]*\}\)"  # after each filter of a SUBSCRIBE
_ONCE = ("msg", "peername", "packet")
_PROTOCOL_ERROR = r"^\W*shutdown\W+protocol_error\b"
_BROKEN = "the broker found a packet malformed or out of order"
c = pl.col


def _fields_of_text(cells: Cells) -> Cells:
    """EMQX quotes nothing in text, so a line is believed only if each field is there just once."""
    cells.frame = cells.frame.with_columns(
        c("message").str.replace(f"^{_LEVEL}", ", "), start=prefix_times(cells)
    )
    text = cells.raw("message")
    repeats = (text.str.count_matches(f", {key}: ", literal=True) > 1 for key in _ONCE)
    # A line with no fields at all begins with `clientid@peername`, and so with a client's text.
    is_unclear = pl.select(pl.any_horizontal(*repeats, text.str.contains(r"@[\da-f.:]+:\d+ ")))
    if (unclear := is_unclear.to_series() & text.str.contains(", msg: ")).any():
        cells.notes.add(
            "In some of EMQX's lines a client's text imitates the log's own fields. They were "
            "skipped; with `formatter = json` that cannot happen."
        )
    cells = cells.without(unclear, "unclear lines")
    patterns = {
        "msg": r"\w+",
        "peername": r"[^ ,]+",
        "packet": ".*",
        "reason": ".*",
        "clientid": "",
    }
    fields = {key: c("message").str.extract(f", {key}: ({p})") for key, p in patterns.items()}
    cells.frame = cells.frame.with_columns(**fields)
    return _pick(cells)


def _fields_of_json(cells: Cells) -> Cells:
    """`time` is in microseconds since 1970, or else as in RFC 3339."""
    cells = _pick(cells)
    cells.frame = cells.frame.with_columns(prefix=cells.raw("time"))
    cells.frame = cells.frame.with_columns(start=prefix_times(cells))
    return cells


def _pick(cells: Cells) -> Cells:
    if (cells.raw("msg") == _THROTTLED).any():
        cells.notes.add(
            "EMQX left events out of its log, as it does with repeated refusals unless its level "
            "is debug. Password guessing may have gone unseen."
        )
    is_telling = cells.raw("msg").is_in(_TELLING) & cells.raw("peername").is_not_null()
    return cells.without(~is_telling.fill_null(False), "other lines")


def _events(cells: Cells) -> pl.DataFrame:
    def events(kind: int, wanted: pl.Expr, **columns: pl.Expr | int) -> pl.LazyFrame:
        own = cells.frame.lazy().filter(wanted)
        return own.select("line", "start", **endpoint(c("peername")), kind=int(kind), **columns)

    def packet(msg: str, name: str) -> pl.Expr:
        return (c("msg") == msg) & c("packet").str.starts_with(f"{name}(")

    connect, publish = (c("packet").str.extract_groups(p).struct for p in (_CONNECT, _PUBLISH))
    connects, has_ended = packet(_RECEIVED, "CONNECT"), c("msg") == _ENDED
    code = c("packet").str.extract(r"^CONNACK\([^()]*ReasonCode=(\d+)").cast(pl.Int64, strict=False)
    size = publish["body"].str.len_bytes() // (1 + publish["coding"].eq_missing("hex"))
    filters = c("packet").str.extract(rf"(?s)TopicFilters=\[(.*?){_OPTIONS}\]\)")
    subscriptions = events(
        EventKind.SUBSCRIBE,
        packet(_RECEIVED, "SUBSCRIBE"),
        text=filters.str.replace_all(f"{_OPTIONS},", "\0"),
    )
    # At the level debug, a refusal and a broken packet are each logged twice.
    once = pl.struct("src_ip", "src_port", c("start") // SECOND).is_first_distinct()
    results = packet(_SENT, "CONNACK") | (c("msg") == _REFUSED)
    breaks = (c("msg") == _MALFORMED) | has_ended & c("reason").str.contains(_PROTOCOL_ERROR)
    frames = [
        events(CONNECTION, connects, code=OPENING),
        events(
            EventKind.CONNECT,
            connects,
            text=connect["id"],
            detail=connect["user"].replace("undefined", None),
            value=connect["keep_alive"].cast(pl.Int64, strict=False).fill_null(NOT_LOGGED),
        ),
        events(EventKind.CONNACK, results, value=code.fill_null(NOT_AUTHORISED)).filter(once),
        events(
            EventKind.PUBLISH,
            packet(_RECEIVED, "PUBLISH"),
            text=publish["topic"],
            code=publish["retain"].cast(pl.Int32, strict=False),
            value=size.fill_null(0) + publish["more"].cast(pl.Int64, strict=False).fill_null(0),
        ),
        subscriptions.with_columns(c("text").str.split("\0")).explode("text", empty_as_null=True),
        events(EventKind.VIOLATION, breaks, text=pl.lit(_BROKEN)).filter(once),
        events(CONNECTION, has_ended & c("clientid").is_not_null(), code=CLOSED),
    ]
    found = pl.concat(frames, how="diagonal_relaxed").collect()
    whole = shaped(
        EVENTS,
        replace(cells, frame=found),
        **{column.name: column for column in found.drop("line")},
        dst_ip=pl.lit(BROKER),
        dst_port=MQTT_PORT,  # The listener is not logged.
        protocol=TCP,
        application=Application.MQTT.value,
        from_client=found["kind"] != EventKind.CONNACK.value,
    )
    return with_traffic(whole, ("src_ip", "src_port")).sort("line", maintain_order=True)


JSON = LogFormat(
    name="EMQX log",
    signs=("time level msg peername", "time level msg mfa", "time level msg pid gl"),
    needs={},
    fields="time msg peername clientid packet reason",
    pick=_fields_of_json,
    events=_events,
    sees=broker_events.SEES,
    has_own_labels=True,
    lateness=1,
)
TEXT = replace(
    JSON,
    signs=(),
    fields="",
    phrase=rf"{_LEVEL}(?:\w+: .*, )?msg: \w",
    program="emqx",
    pick=_fields_of_text,
)
