"""Zeek's dns.log, ssl.log, http.log and dhcp.log. URLs, referrers and logins are never read."""

import polars as pl

from flowwarden.records import UDP, Application, EventKind
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import EVENTS, LogFormat, shaped
from flowwarden.sources.logs.name_events import dns_events, http_events, tls_events
from flowwarden.sources.logs.zeek import END_FIELDS, NEEDS, ends, listed


def _lookups(cells: Cells) -> pl.DataFrame:
    return dns_events(
        cells,
        ends(cells),
        cells.text("query"),
        cells.whole("trans_id"),
        record_type=cells.whole("qtype", 0xFFFF),
        rcode=cells.whole("rcode", 0xFFFF),
        delay=cells.duration("rtt"),
        answers=listed(cells.raw("answers")),
    )


def _hellos(cells: Cells) -> pl.DataFrame:
    return tls_events(cells, ends(cells), cells.text("server_name"), cells.text("ja4"))


def _requests(cells: Cells) -> pl.DataFrame:
    cells = cells.only(cells.text("method").is_not_null() | cells.text("host").is_not_null())
    return http_events(cells, ends(cells), cells.text("host"), cells.text("user_agent"))


def _leases(cells: Cells) -> pl.DataFrame:
    """As in a capture, only a server's acknowledgement settles whose an address is."""
    cells = cells.only(cells.text("assigned_addr").is_not_null())
    lease = shaped(
        EVENTS,
        cells,
        start=cells.time("ts"),
        src_ip=cells.raw("assigned_addr"),
        dst_ip=cells.text("server_addr").fill_null("255.255.255.255"),
        protocol=UDP,
        application=Application.DHCP.value,
        from_client=True,
        value=cells.text("mac").str.replace_all(":", "").str.to_integer(base=16, strict=False),
        text=cells.text("host_name"),
    )
    owners = lease.filter(pl.col("value").is_between(1, (1 << 48) - 1))
    owners = owners.with_columns(kind=EventKind.HARDWARE.value, text=None)
    names = lease.drop_nulls("text").with_columns(kind=EventKind.HOST_NAME.value, value=0)
    return pl.concat(part.cast(EVENTS) for part in (owners, names))


DNS = LogFormat(
    name="Zeek log",
    signs=("id.orig_h trans_id query",),
    needs=NEEDS | {"protocol": "proto"},
    fields=f"{END_FIELDS} proto trans_id rtt query qtype rcode answers",
    nested={"answers": pl.List(pl.String)},
    events=_lookups,
)
SSL = LogFormat(
    name="Zeek log",
    signs=("id.orig_h established resumed",),
    needs=NEEDS,
    fields=f"{END_FIELDS} server_name ja4 established resumed",
    events=_hellos,
)
HTTP = LogFormat(
    name="Zeek log",
    signs=("id.orig_h trans_depth request_body_len",),
    needs=NEEDS,
    fields=f"{END_FIELDS} method host user_agent trans_depth request_body_len",
    events=_requests,
)
DHCP = LogFormat(
    name="Zeek log",
    signs=("ts mac msg_types",),
    needs={"time": "ts"},
    fields="ts server_addr mac host_name assigned_addr msg_types",
    nested={"msg_types": pl.List(pl.String)},
    events=_leases,
)
