"""pfSense's and OPNsense's filterlog: each packet that was blocked, or that opened a state."""

import polars as pl

from flowwarden.records import ICMP, ICMPV6, TCP, UDP
from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import FLOWS, LogFormat, shaped
from flowwarden.sources.logs.prefix_times import prefix_times
from flowwarden.sources.timeline.flow_record import PSH

# Rule, subrule, anchor, tracker, interface, reason, action, direction and IP version.
_START = r"\d+,\d*,[^, ]*,\w*,[\w.:-]+,[\w()-]+,[a-z-]+,(?:in|out),[46],"
_ACTION, _VERSION = 6, 8
# Where a field stands in a line about IPv4, and in one about IPv6.
_POSITIONS = {
    "offset": (13, None),
    "protocol": (15, 13),
    "src": (18, 15),
    "dst": (19, 16),
    "sport": (20, 17),  # ICMP: its type, as a word
    "dport": (21, 18),
    "flags": (23, 20),
}
_ECHO_TYPES = {"request": 8, "reply": 0}


def _pick(cells: Cells) -> Cells:
    cells = cells.without(~cells.raw("message").str.contains("^" + _START), "other lines")
    fields = cells.raw("message").str.split_exact(",", 23).struct.unnest()
    is_ipv4 = fields[:, _VERSION] == "4"
    columns = {
        name: pl.when(is_ipv4).then(fields[:, four]).otherwise(six and fields[:, six])
        for name, (four, six) in _POSITIONS.items()
    }
    cells.frame = cells.frame.with_columns(**columns, action=fields[:, _ACTION])
    cells = cells.without(~cells.raw("action").is_in(["pass", "block", "reject"]), "other lines")
    cells = cells.without(cells.raw("offset") != "0", "later fragments")
    # The firewall forgets a connection before its ends do, and blocks their last packets. Those
    # would look like a scan by each server. tcpdump, and so filterlog, may write ACK as a dot.
    is_late = (cells.raw("protocol") == str(TCP)) & cells.raw("flags").str.contains("[A.R]")
    return cells.without(is_late, "packets of connections that the firewall had forgotten")


def _flows(cells: Cells) -> pl.DataFrame:
    """What became of a connection that passed is not logged, so it counts as answered."""
    protocol, time = cells.protocol("protocol"), prefix_times(cells)
    is_blocked, has_ports = cells.raw("action") != "pass", protocol.is_in([TCP, UDP])
    echo = cells.raw("sport").replace_strict(_ECHO_TYPES, default=None, return_dtype=pl.Int64)
    echo = echo.zip_with(protocol == ICMP, (129 - echo // 8).set(protocol != ICMPV6, None))
    for name in ("sport", "dport"):
        cells = cells.changed(name, lambda port: port.set(~has_ports.fill_null(False), None))
    return shaped(
        FLOWS,
        cells,
        start=time,
        end=time,
        src_ip=cells.raw("src"),
        src_port=cells.port("sport").fill_null(echo),
        dst_ip=cells.raw("dst"),
        dst_port=cells.port("dport"),
        protocol=protocol,
        dst_flags=pl.when(~is_blocked).then(PSH),
        blocked=is_blocked,
    )


FILTERLOG = LogFormat(
    name="pfSense filterlog",
    signs=(),
    needs={},
    fields="",
    phrase=_START,
    program="filterlog",
    pick=_pick,
    flows=_flows,
    in_parts=True,
    lateness=2,
)
