"""`flows` and `scan` on captures, beside the tools that people use now, and on other shapes.

python -m benchmarks.bench_captures [mixes] [peers] [shapes] [limits] [hostile] [names] [start]
"""

import gzip
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from benchmarks import capture_shapes as shapes
from benchmarks.generate_capture import EPOCH_US, generate
from benchmarks.measure import FLOWWARDEN, WORK, Run, print_table, run
from benchmarks.mixed_capture import MIXES, named_mix

MILLION = 10**6
START = EPOCH_US // MILLION
NFSTREAM = (
    "import sys; from nfstream import NFStreamer;"
    "NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0).to_csv(sys.argv[2])"
)
TSHARK_FIELDS = "frame.time_epoch ip.src ip.dst tcp.srcport tcp.dstport frame.len mqtt.msgtype"
# For a shell whose $0, $1 and $2 are a capture, a model and a state folder.
OUR_COMMANDS = {
    "`watch`": 'cat "$0" | {} watch - --model "$1" --learn-for 1d --state "$2"',
    "`scan`": '{} scan "$0"',
    "`scan --model`": '{} scan "$0" --model "$1"',
    "`scan --model --state`": '{} scan "$0" --model "$1" --state "$2"',
}
SURICATA_SETTINGS = """%YAML 1.1
---
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [flow, mqtt]}
app-layer: {protocols: {mqtt: {enabled: yes}}}
stream: {checksum-validation: no, memcap: 256mb, reassembly: {memcap: 512mb, depth: 1mb}}
"""


def generated(packets: int) -> Path:
    path = WORK / (f"{packets // MILLION}m.pcap" if packets >= MILLION else f"{packets}.pcap")
    if not path.exists():
        WORK.mkdir(exist_ok=True)
        generate(path.with_suffix(".part"), packets, seed=0, duration_s=600)
        path.with_suffix(".part").rename(path)
    return path


@contextmanager
def scratch() -> Iterator[Path]:
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def ours(capture: Path, folder: Path) -> tuple[Run, Run]:
    flows = run(*FLOWWARDEN, "flows", capture, "-o", folder / "flows.parquet")
    return flows, run(*FLOWWARDEN, "scan", capture)


def _installed(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


def _nfstream() -> Path | None:
    """In an environment of its own, since it brings its own versions of NumPy and pandas."""
    python = WORK / "nfstream/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", WORK / "nfstream"])
        subprocess.run([python, "-m", "pip", "install", "--quiet", "nfstream"])
    works = python.exists() and not subprocess.run([python, "-c", "import nfstream"]).returncode
    return python if works else None


def _peer_commands(capture: Path, folder: Path, port: int) -> dict[str, list[object]]:
    """A command whose first word is None is not installed."""
    (settings := folder / "suricata.yaml").write_text(SURICATA_SETTINGS)
    softflowd = f"-d -6 -v 10 -m 1000000 -n 127.0.0.1:{port} -c none"
    suricata = "-k none -S /dev/null --runmode single"
    fields = [f"-e{field}" for field in TSHARK_FIELDS.split()]
    return {
        "softflowd": [
            _installed("softflowd"),
            *softflowd.split(),
            "-p",
            folder / "pid",
            "-r",
            capture,
        ],
        "Argus": [_installed("argus"), "-F/dev/null", "-JAZ", "-w", folder / "out", "-r", capture],
        "Suricata": [
            _installed("suricata"),
            *suricata.split(),
            "-c",
            settings,
            "-l",
            folder,
            "-r",
            capture,
        ],
        "NFStream": [_nfstream(), "-c", NFSTREAM, capture, folder / "nfstream.csv"],
        "tshark": [_installed("tshark"), "-n", "-Tfields", *fields, "-r", capture],
    }


def mixes(packets: int = 5 * MILLION) -> None:
    """The headline: what a site runs, and its fastest peers, on real captures."""
    results: dict[str, list[Run]] = {}
    with scratch() as folder, socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        model, ours = folder / "site.fwm", shlex.join(FLOWWARDEN)
        run(*FLOWWARDEN, "learn", named_mix("quiet", packets), "-o", model, repeats=1)
        for capture in (named_mix(name, packets) for name in MIXES):
            for title, script in OUR_COMMANDS.items():
                shell = "sh", "-c", f'rm -rf "$2"; {script.format(ours)}'
                result = run(*shell, capture, model, folder / "state", repeats=1)
                results.setdefault(title, []).append(result)
            commands = _peer_commands(capture, folder, collector.getsockname()[1])
            for peer in ("softflowd", "Suricata"):
                results.setdefault(peer, []).append(run(*commands[peer], repeats=1))
    header = [f"{name}: {what}" for name in MIXES for what in ("seconds", "CPU", "MB")]
    rows = [
        [
            title,
            *chain(
                *((f"{r.seconds:.1f}", f"{r.cpu_seconds:.1f}", round(r.megabytes)) for r in runs)
            ),
        ]
        for title, runs in results.items()
    ]
    print_table(("Command", *header), rows)


def peers(packets: int = MILLION) -> None:
    capture = named_mix("attacked", packets)
    with scratch() as folder, socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        flows, scan = ours(capture, folder)
        results: dict[str, Run | None] = {"`flowwarden flows`": flows, "`flowwarden scan`": scan}
        for name, command in _peer_commands(capture, folder, collector.getsockname()[1]).items():
            repeats = 3 if name == "softflowd" else 1
            results[name] = run(*command, repeats=repeats) if command[0] else None

    def cells(result: Run | None) -> list[str]:
        if result is None:
            return ["absent", *[""] * 4]
        ratios = [f"{result.seconds / own.seconds:.1f}" for own in (flows, scan)]
        return [
            f"{result.seconds:.2f}",
            f"{result.cpu_seconds:.2f}",
            f"{result.megabytes:.0f}",
            *ratios,
        ]

    header = [f"{packets // MILLION}M packets", "Seconds", "CPU seconds", "MB"]
    header += ["Times as long as `flows`", "Times as long as `scan`"]
    print_table(header, ([name, *cells(result)] for name, result in results.items()))


def _write_small_files(packets: list[shapes.Packet], folder: Path) -> None:
    folder.mkdir()
    rest = iter(packets)
    while some := list(islice(rest, 1000)):
        (folder / f"{some[0][0]}.{some[0][1]}.pcap").write_bytes(shapes.as_pcap(some))


def _shapes(plain: Path, folder: Path) -> Iterator[tuple[str, Path]]:
    packets, path = list(shapes.packets_of(plain)), folder / "shape"
    makers: dict[str, Callable[[], bytes]] = {
        "pcapng": lambda: shapes.as_pcapng(packets),
        "gzip": lambda: gzip.compress(plain.read_bytes(), 1),
        "IPv6": lambda: shapes.as_pcap((s, us, shapes.in_ipv6(f)) for s, us, f in packets),
        "VXLAN": lambda: shapes.as_pcap((s, us, shapes.in_vxlan(f)) for s, us, f in packets),
        "All PUBLISH": lambda: shapes.distinct_topics(len(packets), START),
        "All new flows": lambda: shapes.spoofed_syns(len(packets), START, 100_000),
    }
    yield "As generated", plain
    for name, make in makers.items():
        path.write_bytes(make())
        yield name, path
    _write_small_files(packets, folder / "small")
    yield f"{len(packets) // 1000:,} files", folder / "small"
    (folder / "halves").mkdir()
    for half in range(2):
        (folder / f"halves/{half}.pcap").write_bytes(shapes.as_pcap(packets[half::2]))
    yield "Two files that overlap", folder / "halves"


def _print_ours(title: str, captures: Iterator[tuple[str, Path]], folder: Path) -> None:
    def row(name: str, capture: Path) -> list[str]:
        results = ours(capture, folder)
        return [
            name,
            *(text for r in results for text in (f"{r.seconds:.2f}", f"{r.megabytes:.0f}")),
        ]

    header = [title, "`flows`, seconds", "MB", "`scan`, seconds", "MB"]
    print_table(header, (row(*capture) for capture in captures))


def other_shapes() -> None:
    with scratch() as folder:
        _print_ours("2M packets", _shapes(generated(2 * MILLION), folder), folder)


def _floods(folder: Path) -> Iterator[tuple[str, Path]]:
    yield "As generated", generated(5 * MILLION)
    (path := folder / "flood").write_bytes(shapes.spoofed_syns(5 * MILLION, START, 100_000))
    yield "Each from a new source", path
    path.write_bytes(shapes.distinct_topics(5 * MILLION, START))
    yield "Each on a new topic", path


def limits() -> None:
    with scratch() as folder:
        _print_ours("5M packets", _floods(folder), folder)


def hostile(packets: int = MILLION) -> None:
    """What each packet costs, start-up aside, beside one of the quiet mix."""

    def row(name: str, capture: Path, count: int) -> list[str]:
        result = run(*FLOWWARDEN, "scan", capture, repeats=2)
        cost = (result.cpu_seconds - fixed) / count * MILLION
        return [name, f"{cost:.2f}", f"{result.megabytes:.0f}"]

    fixed = run(*FLOWWARDEN, "scan", generated(1000)).cpu_seconds
    rows = [row(f"The {name} mix", named_mix(name, 5 * MILLION), 5 * MILLION) for name in MIXES]
    with scratch() as folder:
        for name, make in shapes.hostile(packets, START).items():
            (path := folder / "hostile").write_bytes(make())
            rows.append(row(name, path, packets))
    print_table(("`scan`", "CPU µs a packet", "MB"), rows)


def names() -> None:
    with scratch() as folder:
        (path := folder / "names").write_bytes(shapes.distinct_names(MILLION, START))
        _print_ours("1M packets", iter([("Each asks for a new domain", path)]), folder)


def start() -> None:
    small = generated(1000)
    with scratch() as folder:
        flows, scan = ours(small, folder)
        first = run("env", f"FLOWWARDEN_CACHE={folder}", *FLOWWARDEN, "scan", small, repeats=1)
    results = {
        "`--help`": run(*FLOWWARDEN, "--help"),
        "`flows` on 1,000 packets": flows,
        "`scan` on 1,000 packets": scan,
        "The first `scan`, which compiles": first,
    }
    print_table(["Start-up", "Seconds"], ([n, f"{r.seconds:.2f}"] for n, r in results.items()))


PARTS = {
    "start": start,
    "mixes": mixes,
    "peers": peers,
    "shapes": other_shapes,
    "limits": limits,
    "hostile": hostile,
    "names": names,
}


def main(parts: list[str] | None = None) -> None:
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
