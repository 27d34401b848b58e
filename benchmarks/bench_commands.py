"""Each command on traffic, and its Python call, on captures that nothing was tuned to."""

import sys
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from benchmarks import capture_shapes as shapes
from benchmarks.bench_captures import MILLION, generated, scratch
from benchmarks.generate_capture import generate
from benchmarks.measure import DATA, FLOWWARDEN, WORK, print_table, run

PACKETS = 2 * MILLION
LOOPED = {
    "A lock hub's week, looped": "labelled/benign-lockly-hub-01.pcap",
    "A camera's set-up, looped": "labelled/benign-sentinel-D-LinkCam.pcap",
    "An MQTT fuzzer, looped": "mqttset/malformed.pcap",
    "A port scan, looped": "labelled/nfstream-synscan.pcap",
}


def looped(name: str) -> Path:
    def again(packets: list[shapes.Packet]) -> Iterator[shapes.Packet]:
        period = packets[-1][0] - packets[0][0] + 130  # so that the last loop's flows have ended
        for loop in count():
            yield from ((second + loop * period, *rest) for second, *rest in packets)

    path = WORK / f"looped-{Path(name).name}"
    if not path.exists():
        packets = list(shapes.packets_of(DATA / "captures" / name))
        path.write_bytes(shapes.as_pcap(islice(again(packets), PACKETS)))
    return path


def captures() -> dict[str, Path]:
    other = WORK / "2m-other.pcap"
    if not other.exists():
        generate(other, PACKETS, seed=9, duration_s=4 * 3600)
    found = {"1,000 packets": generated(1000), "As generated": generated(PACKETS)}
    found["Another seed, over 4 hours"] = other
    return found | {title: looped(name) for title, name in LOOPED.items() if DATA.is_dir()}


def seconds(capture: Path) -> Iterator[str]:
    with scratch() as folder:
        model, table = folder / "site.fwm", folder / "rows.parquet"
        commands = (
            (*FLOWWARDEN, "flows", capture, "-o", table),
            (*FLOWWARDEN, "mqtt", capture, "-o", table),
            (*FLOWWARDEN, "scan", capture),
            (*FLOWWARDEN, "learn", capture, "-o", model),
            (*FLOWWARDEN, "scan", capture, "--model", model),
            (*FLOWWARDEN, "scan", capture, "--state", folder / "state"),
            (*FLOWWARDEN, "devices", capture, "-o", folder / "devices.csv"),
            (*FLOWWARDEN, "operations", capture, "-o", table),
            (sys.executable, "-c", f"import flowwarden; flowwarden.read_flows({str(capture)!r})"),
            (sys.executable, "-c", f"import flowwarden; flowwarden.scan({str(capture)!r})"),
        )
        for command in commands:
            yield f"{run(*command, repeats=1).seconds:.2f}"


def main() -> None:
    commands = (
        "flows",
        "mqtt",
        "scan",
        "learn",
        "scan --model",
        "scan --state",
        "devices",
        "operations",
    )
    header = "Seconds", *(f"`{name}`" for name in (*commands, "read_flows()", "scan()"))
    print_table(header, ((title, *seconds(path)) for title, path in captures().items()))
