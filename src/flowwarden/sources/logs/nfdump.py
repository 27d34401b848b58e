"""NetFlow and IPFIX: nfdump's CSV, and nfcapd's own files, which nfdump prints for us."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import cast

import polars as pl

from flowwarden.errors import InputError
from flowwarden.records import ICMP, ICMPV6
from flowwarden.sources.logs.cells import Cells, each_spelling
from flowwarden.sources.logs.log_format import FLOWS, LogFormat, flag_bits, shaped

MAGIC = (b"\x0c\xa5", b"\xa5\x0c")
# Not %ter: nfdump 1.7.1 prints its milliseconds wrongly.
PRINTED = ("tsr", "td", "pr", "sa", "sp", "da", "dp", "flg", "ipkt", "ibyt", "opkt", "obyt", "trr")
FOOTER = r"^(?:Summary|flows$|No matching flows|\d+$)"
_WRAPPED_SECONDS = 2**31 / 1000  # An exporter counts milliseconds in 32 bits.
_LONGEST_UPTIME = 2**32 * 10**6  # nanoseconds
_TIME = "%Y-%m-%d %H:%M:%S"
_RECEIVED = _TIME + "%.f"
_NO_ADDRESS = r"^\s*(?:0\.0\.0\.0|::)\s*$"


@contextmanager
def printed(path: Path) -> Iterator[BufferedReader]:
    """The records of an nfcapd file as lines of `PRINTED`."""
    program = shutil.which("nfdump")
    if not program:
        raise InputError(f"{path}: is an nfcapd file; install nfdump to read it")
    layout = "fmt:" + ",".join(f"%{name}" for name in PRINTED)
    command = [program, "-r", str(path.absolute()), "-q", "-N", "-6", "-o", layout]
    environment = os.environ | {"TZ": "UTC"}
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=environment) as run,
    ):
        try:
            yield cast(BufferedReader, run.stdout)
        except BaseException:
            run.kill()
            raise
        status = run.wait()
        errors.seek(0)
        complaint = errors.readline(200).decode(errors="replace").strip()
        if status or complaint:  # It exits with 0 after a damaged block.
            raise InputError(f"{path}: nfdump cannot read it: {complaint or f'status {status}'}")


def _pick(cells: Cells) -> Cells:
    """An exporter that sums its flows up, or sends only its own counters, names no parties."""
    is_blank = [
        cells.raw(names).str.contains(_NO_ADDRESS) for names in ("sa srcAddr", "da dstAddr")
    ]
    nameless = (is_blank[0] & is_blank[1]).fill_null(False)
    if nameless.any():
        cells.notes.add(
            "NetFlow records with counters but no addresses were not judged; have the exporter "
            "send both addresses."
        )
    return cells.only(~nameless)


def _flows(cells: Cells) -> pl.DataFrame:
    protocol = cells.protocol("pr proto")
    start, end = _times(cells)
    icmp = protocol.is_in([ICMP, ICMPV6])
    cells = cells.changed("dp" if cells.has("dp") else "dstPort", partial(_without_dots, icmp))
    port = cells.port("dp dstPort")  # ICMP: 256 * type + code
    return shaped(
        FLOWS,
        cells,
        start=start,
        end=end,
        src_ip=cells.raw("sa srcAddr"),
        src_port=(port // 256).zip_with(icmp, cells.port("sp srcPort")),
        dst_ip=cells.raw("da dstAddr"),
        dst_port=(port % 256).zip_with(icmp, port),
        protocol=protocol,
        **_counts(cells),
        src_flags=each_spelling(cells.raw("flg flags"), _flags),
    )


def _counts(cells: Cells) -> dict[str, pl.Series]:
    """A firewall's events, such as a Cisco ASA's, count bytes and leave the packets at 0."""
    src, dst = cells.whole("ipkt packets inPackets"), cells.whole("opkt outPackets")
    uncounted = (src == 0) & (dst.fill_null(0) == 0)
    return {
        "src_packets": src.set(uncounted, None),
        "dst_packets": dst.set(uncounted, None),
        "src_bytes": cells.whole("ibyt bytes inBytes"),
        "dst_bytes": cells.whole("obyt outBytes"),
    }


def _times(cells: Cells) -> tuple[pl.Series, pl.Series]:
    """Some exporters send no times, or only their uptime. Then a flow ends when it was received."""
    start = _start(cells)
    if cells.has("td duration"):
        end = start + cells.duration("td duration", _WRAPPED_SECONDS)
    else:
        end = cells.local_time("te lastSeen", _TIME)
    if not (is_undated := (start < _LONGEST_UPTIME).fill_null(False)).any():
        return start, end
    received = cells.time("trr") if cells.has("trr") else cells.local_time("tr received", _RECEIVED)
    moves = is_undated & (received >= _LONGEST_UPTIME).fill_null(False)
    if moves.any():
        cells.notes.add("NetFlow records with no times of their own are dated by their arrival.")
    is_zero = ~moves & (end == 0).fill_null(False)
    cells.fault("the time is zero", cells.frame["line"].filter(is_zero))
    return (received - (end - start)).zip_with(moves, start), received.zip_with(moves, end)


def _start(cells: Cells) -> pl.Series:
    if cells.has("tsr"):
        return cells.time("tsr")
    return (
        cells.local_time("ts", _TIME)
        if cells.has("ts")
        else cells.local_time("firstSeen", f"{_TIME}.%3f")
    )


def _without_dots(icmp: pl.Series, ports: pl.Series) -> pl.Series:
    """ICMP's type and code, which nfdump may print as 3.1, as the one number that NetFlow has."""
    if not icmp.any():
        return ports
    text = ports.cast(pl.String)
    dotted = (icmp & text.str.contains(".", literal=True)).arg_true()
    parts = text.gather(dotted).str.strip_chars().str.split_exact(".", 1).struct.unnest()
    numbers = parts.cast(pl.UInt8, strict=False).cast(pl.Int64)
    joined = (numbers[:, 0] * 256 + numbers[:, 1]).cast(pl.String)
    return text.scatter(dotted, joined.fill_null(text.gather(dotted))) if len(dotted) else text


def _flags(text: str) -> int | None:
    """Every TCP packet has some flag, so none at all means that the exporter does not say."""
    return flag_bits(text) or None


CSV = LogFormat(
    name="NetFlow log",
    signs=("sa da pr", "srcAddr dstAddr firstSeen"),
    needs={"time": "ts tsr firstSeen", "protocol": "pr proto"},
    fields="ts tsr te td tr trr received sa da sp dp pr flg ipkt ibyt opkt obyt "
    "firstSeen lastSeen duration proto srcAddr srcPort dstAddr dstPort packets bytes flags "
    "inPackets inBytes outPackets outBytes",
    pick=_pick,
    flows=_flows,
    one_way=True,
    in_parts=True,
    is_sampled=None,
    lateness=600,
    footer=FOOTER,
    zone_note="nfdump writes times with no zone; they are taken as UTC.",
)
NFCAPD = replace(CSV, zone_note="")
