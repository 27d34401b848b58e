"""Google Cloud's VPC flow logs, as Cloud Logging's entries."""

import polars as pl

from flowwarden.records import ICMP, ICMPV6
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import FLOWS, LogFormat, shaped, strings

_CONNECTION = pl.Struct(strings("src_ip src_port dest_ip dest_port protocol"))
_COUNTS = "start_time end_time packets_sent bytes_sent disposition packets_dropped bytes_dropped"


def _pick(cells: Cells) -> Cells:
    """A sink may hold other entries too. The firewall's have a connection, but no times."""
    cells = cells.opened("jsonPayload", "flow")
    return cells.without(cells.raw("flow.start_time").is_null(), "other log entries")


def _flows(cells: Cells) -> pl.DataFrame:
    cells = cells.opened("flow.connection", "end")
    protocol = cells.protocol("end.protocol")
    icmp = protocol.is_in([ICMP, ICMPV6])
    dropped = cells.raw("flow.disposition").eq_missing("DROPPED")
    return shaped(
        FLOWS,
        cells,
        start=cells.time("flow.start_time", "%Y-%m-%dT%H:%M:%S%.fZ"),
        end=cells.time("flow.end_time", "%Y-%m-%dT%H:%M:%S%.fZ"),
        src_ip=cells.raw("end.src_ip"),
        src_port=cells.port("end.src_port").set(icmp, None),
        dst_ip=cells.raw("end.dest_ip"),
        dst_port=cells.port("end.dest_port").set(icmp, None),
        protocol=protocol,
        src_packets=cells.whole("flow.packets_dropped").zip_with(
            dropped, cells.whole("flow.packets_sent")
        ),
        src_bytes=cells.whole("flow.bytes_dropped").zip_with(
            dropped, cells.whole("flow.bytes_sent")
        ),
        blocked=dropped,
    )


GCP = LogFormat(
    name="Google Cloud flow log",
    signs=("jsonPayload connection reporter start_time",),
    needs={},
    fields="timestamp",
    nested={"jsonPayload": pl.Struct(strings(_COUNTS) | {"connection": _CONNECTION})},
    pick=_pick,
    flows=_flows,
    one_way=True,
    in_parts=True,
    is_sampled=True,
    resolution=60,
    lateness=900,
    link_bytes=-40,
    has_own_labels=True,
)
