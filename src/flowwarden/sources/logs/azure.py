"""Azure's NSG and virtual network flow logs: the tuples inside their JSON."""

import re

import polars as pl

from flowwarden.sources.logs.cells import Cells
from flowwarden.sources.logs.log_format import FLOWS, LogFormat, shaped
from flowwarden.sources.timeline.flow_record import PSH
from flowwarden.text import SECOND

# A virtual network's log has its state, or D, in `decision`, and its encryption in `state`.
FIELDS = (
    "interface stamp src dst sport dport protocol direction decision state "
    "packets_sent bytes_sent packets_received bytes_received"
)
UPDATE_SECONDS = 300  # between a long flow's tuples
_FEW_PACKETS = 100
_SIGNS = re.compile(rb'"(?:flowTuples"\s*:\s*\[|NetworkSecurityGroupFlowEvent"|FlowLogFlowEvent")')
_TUPLE = re.compile(rb'"(\d{9,13},[^"\n]{0,300})"')
_INTERFACE = re.compile(rb'"mac(?:Address)?"\s*:\s*"([\w:-]{0,20})"')
# Both ends of a flow may be in one file, and each has its own series of tuples.
_SERIES = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol", "logger")
c = pl.col


def is_flow_log(head: bytes) -> bool:
    return bool(_SIGNS.search(head))


def tuples(block: bytes, _: str) -> bytes:
    """A line for each, after its interface; and a damaged line if the JSON stops halfway."""
    is_cut = not block.rstrip().endswith((b"]", b"}")) and not block.isspace()
    parts = [b"", *_INTERFACE.split(block)]
    lines = (
        b"%b,%b\n" % (mac or b"-", each)
        for mac, text in zip(parts[::2], parts[1::2], strict=True)
        for each in _TUPLE.findall(text)
    )
    return b"".join(lines) + b"?\n" * is_cut


def _flows(cells: Cells) -> pl.DataFrame:
    decision = cells.raw("decision")
    stamp = cells.whole("stamp", 7 * 10**12)  # seconds, or in a virtual network milliseconds
    time = (stamp * 10**6).zip_with(stamp > 7 * 10**9, stamp * SECOND)
    cells = cells.changed("protocol", lambda letters: letters.replace({"T": "tcp", "U": "udp"}))
    rows = shaped(
        FLOWS,
        cells,
        start=time,
        end=time,
        src_ip=cells.raw("src"),
        src_port=cells.port("sport"),
        dst_ip=cells.raw("dst"),
        dst_port=cells.port("dport"),
        protocol=cells.protocol("protocol"),
        src_packets=cells.whole("packets_sent"),
        dst_packets=cells.whole("packets_received"),
        src_bytes=cells.whole("bytes_sent"),
        dst_bytes=cells.whole("bytes_received"),
        blocked=decision == "D",
        state=cells.raw("state").zip_with(decision.is_in(["A", "D"]), decision),
        logger=cells.raw("interface") + cells.raw("direction"),
    )
    return _dated(rows.sort("end", maintain_order=True))


def _dated(rows: pl.DataFrame) -> pl.DataFrame:
    """A tuple counts what passed since the one before it, and a flow's first (B) counts nothing.

    A first tuple whose sequel is not here yet is taken as answered. If the sequel shows that it
    was not, that stands alone, as a failed attempt.
    """
    counts = c("state").is_in(["C", "E"]).fill_null(False)
    before = pl.when(c("state").shift().is_in(["B", "C"])).then(c("end").shift()).over(_SERIES)
    is_long = (c("state") == "C") | (c("src_packets") + c("dst_packets") > _FEW_PACKETS)
    guessed = c("end") - is_long.fill_null(False).cast(pl.Int64) * UPDATE_SECONDS * SECOND
    is_waiting = ~counts & ~c("blocked")
    dated = rows.with_columns(
        pl.when(counts).then(c("^(src|dst)_(packets|bytes)$")),
        start=pl.when(counts).then(before.fill_null(guessed)).otherwise("start"),
        dst_flags=pl.when(is_waiting).then(pl.lit(PSH, pl.UInt8)),
        alone=counts & before.is_null() & (c("dst_packets") == 0),
    )
    has_sequel = counts.shift(-1, fill_value=False).over(_SERIES)
    return dated.filter(~(is_waiting & has_sequel)).drop("state", "logger")


AZURE = LogFormat(
    name="Azure flow log",
    signs=(),
    needs={},
    fields=FIELDS,
    flows=_flows,
    in_parts=True,
    resolution=60,
    lateness=600,
    link_bytes=14,
)
