"""Suricata's EVE JSON: its flows and alerts, and the readers of its others."""

import polars as pl

from flowwarden.records import SERVER_PORTS, EventKind
from flowwarden.sources.logs import eve_mqtt, eve_names, eve_operations
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.eve_ends import TIME
from flowwarden.sources.logs.log_format import EVENTS, FLOWS, LogFormat, shaped, strings

_OWN_SIGNATURE = "flowwarden "  # how our EVE output names its alerts
_LOWEST_PRIORITY = 4


def _alerts(cells: Cells) -> pl.DataFrame:
    """An alert names the sender of its packet, and since version 7 whether that is the server."""
    is_own = cells.raw("alert.signature").str.starts_with(_OWN_SIGNATURE)
    cells = cells.without(is_own, "alerts of flowwarden's own")
    is_nameless = cells.text("src_ip").is_null() | cells.text("dest_ip").is_null()
    cells = cells.without(is_nameless, "alerts about packets with no addresses")
    src = cells.raw("src_ip"), cells.port("src_port")
    dst = cells.raw("dest_ip"), cells.port("dest_port")
    serves = [port.is_between(1, 1023) | port.is_in(SERVER_PORTS) for port in (src[1], dst[1])]
    was_answered = cells.opened("flow").whole("flow.pkts_toclient") > 0
    seems_reply = (serves[0] & ~serves[1] & was_answered).fill_null(False)
    is_reply = (cells.raw("direction") == "to_client").fill_null(seems_reply)
    return shaped(
        EVENTS,
        cells,
        start=cells.time("timestamp", TIME),
        src_ip=dst[0].zip_with(is_reply, src[0]),
        src_port=dst[1].zip_with(is_reply, src[1]).fill_null(cells.port("icmp_type")),
        dst_ip=src[0].zip_with(is_reply, dst[0]),
        dst_port=src[1].zip_with(is_reply, dst[1]).fill_null(cells.port("icmp_code")),
        protocol=cells.protocol("proto").fill_null(0),
        kind=EventKind.SIGNATURE.value,
        from_client=~is_reply,
        code=cells.whole("alert.signature_id"),
        value=cells.whole("alert.severity").fill_null(_LOWEST_PRIORITY),
        text=cells.raw("alert.signature"),
        detail=cells.raw("alert.category"),
    )


_EVENT_TYPES = {
    **eve_names.EVENT_TYPES,
    **eve_operations.EVENT_TYPES,
    "alert": (pl.Struct(strings("signature_id signature category severity")), _alerts),
}


def _pick(cells: Cells) -> Cells:
    cells = cells.changed("event_type", lambda kind: kind.str.strip_chars().str.to_lowercase())
    kind = cells.raw("event_type")
    is_hollow = (kind == "alert") & cells.raw("alert").is_null()
    is_other = ~kind.is_in(["flow", "mqtt", *_EVENT_TYPES]) | is_hollow
    return cells.without(is_other, "other EVE events")


def _flows(cells: Cells) -> pl.DataFrame:
    cells = (
        cells.only(cells.raw("event_type").fill_null("flow") == "flow").opened("flow").opened("tcp")
    )
    return shaped(
        FLOWS,
        cells,
        start=cells.time("flow.start", TIME),
        end=cells.time("flow.end", TIME),
        src_ip=cells.raw("src_ip"),
        src_port=cells.port("src_port").fill_null(cells.port("icmp_type")),
        dst_ip=cells.raw("dest_ip"),
        dst_port=cells.port("dest_port").fill_null(cells.port("icmp_code")),
        protocol=cells.protocol("proto"),
        vlan=cells.raw("vlan").str.extract(r"(\d+)"),
        src_packets=cells.whole("flow.pkts_toserver"),
        dst_packets=cells.whole("flow.pkts_toclient"),
        src_bytes=cells.whole("flow.bytes_toserver"),
        dst_bytes=cells.whole("flow.bytes_toclient"),
        src_flags=cells.raw("tcp.tcp_flags_ts").str.to_integer(base=16, strict=False),
        dst_flags=cells.raw("tcp.tcp_flags_tc").str.to_integer(base=16, strict=False),
        service=cells.raw("app_proto").replace("failed", None),
        logged=cells.time("timestamp", TIME),
    )


def _events(cells: Cells) -> pl.DataFrame:
    frames = [
        read(own.opened(name))
        for name, (_, read) in _EVENT_TYPES.items()
        if cells.has(name) and (own := cells.only(cells.raw("event_type") == name)).frame.height
    ]
    return pl.concat(frames) if frames else shaped(EVENTS, cells).clear()


EVE = LogFormat(
    name="Suricata log",
    signs=("timestamp event_type flow_id", "timestamp event_type dest_ip", "event_type stats"),
    needs={},
    fields="timestamp event_type src_ip src_port dest_ip dest_port proto icmp_type icmp_code "
    "app_proto vlan direction",
    nested={
        "flow": pl.Struct(
            strings("start end pkts_toserver pkts_toclient bytes_toserver bytes_toclient")
        ),
        "tcp": pl.Struct(strings("tcp_flags_ts tcp_flags_tc")),
        "mqtt": eve_mqtt.MQTT,
        **{name: fields for name, (fields, _) in _EVENT_TYPES.items()},
    },
    pick=_pick,
    flows=_flows,
    messages=eve_mqtt.messages,
    events=_events,
    link_bytes=14,
)
