"""Made-up connections of an ordinary site, and the same connections in each log format."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

BEGINNING = 1_700_000_000
RATE = 100  # connections a second
DEVICES = 2000
c = pl.col


def connections(count: int, part: int = 0) -> pl.DataFrame:
    """In order of ending, as logs are. Times are seconds; each part follows the one before."""
    random = np.random.default_rng(part)
    port = random.choice([53, 123, 443, 1883, 8883], count, p=[0.25, 0.05, 0.4, 0.2, 0.1])
    tcp, device = port > 123, random.integers(0, DEVICES, count)
    sent = np.where(tcp, 4 + random.lognormal(1.5, 1, count).astype(int), 1)
    frame = pl.DataFrame(
        {
            "start": (BEGINNING + (part + random.random(count)) * count / RATE).round(3),
            "seconds": np.where(tcp, random.lognormal(0, 1.5, count), 0.02).round(3),
            "device": device,
            "server": random.integers(1, 4, count) + port % 200,
            "src_port": random.integers(32768, 61000, count),
            "dst_port": port,
            "protocol": np.where(tcp, "tcp", "udp"),
            "src_packets": sent,
            "dst_packets": np.where(tcp, sent - 1, 1),
            "src_bytes": sent * random.integers(60, 200, count),
            "dst_bytes": np.where(tcp, sent - 1, 1) * random.integers(70, 900, count),
        }
    )
    return frame.with_columns(
        src_ip=pl.format("10.1.{}.{}", c("device") // 250, c("device") % 250 + 1),
        dst_ip=pl.format("10.0.0.{}", "server"),
    ).sort(c("start") + c("seconds"), maintain_order=True)


def _tcp(yes: object, no: object) -> pl.Expr:
    return pl.when(c("protocol") == "tcp").then(pl.lit(yes)).otherwise(pl.lit(no))


def _clock(seconds: pl.Expr, spelling: str) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")).dt.to_string(spelling)


def _one_way(frame: pl.DataFrame) -> pl.DataFrame:
    names = [name[4:] for name in frame.columns if name.startswith("src_")]
    turned = {f"{a}_{n}": f"{b}_{n}" for n in names for a, b in (("src", "dst"), ("dst", "src"))}
    both = pl.concat([frame.rename(turned).select(frame.columns), frame])
    return both.sort(c("start") + c("seconds"), maintain_order=True)


def _zeek_rows(frame: pl.DataFrame) -> pl.DataFrame:
    ends = {"id.orig_h": "src_ip", "id.orig_p": "src_port", "id.resp_h": "dst_ip"}
    return frame.select(
        ts="start",
        uid=pl.format("C{}", pl.struct("start", "src_ip", "src_port").hash() // 1000),
        **ends | {"id.resp_p": "dst_port"},
        proto="protocol",
        service=c("dst_port").replace_strict({53: "dns", 123: "ntp", 1883: "mqtt"}, default="ssl"),
        duration="seconds",
        orig_bytes=c("src_bytes") - 40 * c("src_packets"),
        resp_bytes=c("dst_bytes") - 40 * c("dst_packets"),
        conn_state=pl.lit("SF"),
        local_orig=True,
        local_resp=True,
        missed_bytes=0,
        history=_tcp("ShADadFf", "Dd"),
        orig_pkts="src_packets",
        orig_ip_bytes="src_bytes",
        resp_pkts="dst_packets",
        resp_ip_bytes="dst_bytes",
        tunnel_parents=pl.lit("-"),
    )


def zeek(frame: pl.DataFrame, header: bool = True) -> str:
    rows = _zeek_rows(frame)
    above = "#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(rows.columns) + "\n"
    return above * header + rows.write_csv(separator="\t", include_header=False, float_precision=6)


def zeek_json(frame: pl.DataFrame, header: bool = True) -> str:
    return _zeek_rows(frame).drop("tunnel_parents").write_ndjson()


def eve(frame: pl.DataFrame, header: bool = True) -> str:
    spelling, end = "%Y-%m-%dT%H:%M:%S%.6f+0000", c("start") + c("seconds")
    flags = _tcp("1b", None)
    return frame.select(
        timestamp=_clock(end + 60, spelling),
        flow_id=pl.struct("start", "src_ip", "src_port").hash() // 10_000,
        event_type=pl.lit("flow"),
        src_ip="src_ip",
        src_port="src_port",
        dest_ip="dst_ip",
        dest_port="dst_port",
        proto=c("protocol").str.to_uppercase(),
        flow=pl.struct(
            pkts_toserver="src_packets",
            pkts_toclient="dst_packets",
            bytes_toserver=c("src_bytes") + 14 * c("src_packets"),
            bytes_toclient=c("dst_bytes") + 14 * c("dst_packets"),
            start=_clock(c("start"), spelling),
            end=_clock(end, spelling),
            age=c("seconds").cast(pl.Int64),
            state=_tcp("closed", "established"),
            reason=pl.lit("timeout"),
            alerted=False,
        ),
        tcp=pl.struct(tcp_flags=flags, tcp_flags_ts=flags, tcp_flags_tc=flags),
    ).write_ndjson()


def vpc(frame: pl.DataFrame, header: bool = True) -> str:
    rows = _one_way(frame).select(
        version=2,
        account_id=123456789010,
        interface_id=pl.format("eni-0a1b2c3d4e5f{}", c("device") + 10_000),
        srcaddr="src_ip",
        dstaddr="dst_ip",
        srcport="src_port",
        dstport="dst_port",
        protocol=_tcp(6, 17),
        packets="src_packets",
        bytes="src_bytes",
        start=c("start").cast(pl.Int64),
        end=(c("start") + c("seconds")).cast(pl.Int64),
        action=pl.lit("ACCEPT"),
        log_status=pl.lit("OK"),
    )
    rows = rows.rename(lambda name: name.replace("_", "-"))
    return rows.write_csv(separator=" ", include_header=header)


def argus(frame: pl.DataFrame, header: bool = True) -> str:
    packets = c("src_packets") + c("dst_packets")
    return frame.select(
        StartTime=_clock(c("start"), "%Y/%m/%d %H:%M:%S%.6f"),
        Dur="seconds",
        Proto="protocol",
        SrcAddr="src_ip",
        Sport="src_port",
        Dir=_tcp("   ->", "  <->"),
        DstAddr="dst_ip",
        Dport="dst_port",
        State=_tcp("FSPA_FSPA", "CON"),
        sTos=0,
        dTos=0,
        TotPkts=packets,
        TotBytes=c("src_bytes") + c("dst_bytes") + 14 * packets,
        SrcBytes=c("src_bytes") + 14 * c("src_packets"),
        SrcPkts="src_packets",
        Label=pl.lit(None),
    ).write_csv(include_header=header, float_precision=6)


def nfdump(frame: pl.DataFrame, header: bool = True) -> str:
    spelling, hardware = "%Y-%m-%d %H:%M:%S", pl.lit("00:00:00:00:00:00")
    rows = _one_way(frame).select(
        ts=_clock(c("start"), spelling),
        te=_clock(c("start") + c("seconds"), spelling),
        td="seconds",
        sa="src_ip",
        da="dst_ip",
        sp="src_port",
        dp="dst_port",
        pr=c("protocol").str.to_uppercase(),
        flg=_tcp("...AP.SF", "........"),
        fwd=0,
        stos=0,
        ipkt="src_packets",
        ibyt="src_bytes",
        **dict.fromkeys(("opkt", "obyt", "in", "out", "sas", "das", "smk", "dmk", "dtos"), 0),
        dir=0,
        **dict.fromkeys(("nh", "nhb"), pl.lit("0.0.0.0")),
        **dict.fromkeys(("svln", "dvln"), 0),
        **dict.fromkeys(("ismc", "odmc", "idmc", "osmc"), hardware),
        **{f"mpls{n}": pl.lit("0-0-0") for n in range(1, 11)},
        **dict.fromkeys(("cl", "sl", "al"), pl.lit("    0.000")),
        ra=pl.lit("10.0.0.254"),
        eng=pl.lit("0/0"),
        exid=1,
        tr=pl.lit("1970-01-01 00:00:00.000"),
    )
    return rows.write_csv(include_header=header, float_precision=3)


WRITERS: dict[str, Callable[..., str]] = {
    writer.__name__: writer for writer in (zeek, zeek_json, eve, vpc, argus, nfdump)
}
ONE_WAY = ("vpc", "nfdump")


def write_log(path: Path, format: str, records: int) -> None:
    """`records` must be a multiple of 200,000."""
    size = 200_000 // (2 if format in ONE_WAY else 1)
    with path.open("w") as file:
        for part in range(records // 200_000):
            file.write(WRITERS[format](connections(size, part), header=not part))
