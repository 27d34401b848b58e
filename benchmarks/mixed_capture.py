"""Real captures, looped into a large one. It measures speed, and says nothing about detection."""

import io
import struct
from collections.abc import Iterable
from itertools import chain, cycle, islice
from pathlib import Path

import dpkt
from xopen import xopen

from benchmarks.measure import DATA, WORK
from flowwarden.io.files import replacing

PACKETS_EACH = 5_000
_QUIET = ("everyday/*", "industrial/iti-ModbusTCP*", "industrial/iti-wincc*", "dns/normal-1*")
_ATTACKS = (
    *("labelled/nfstream-*", "labelled/slips-*", "labelled/stopddos-*", "labelled/zeek-*"),
    *("mqttset/bruteforce*", "mqttset/mal*", "mqttset/slowite*", "dns/tunnel-*"),
    "industrial/lemay-characterization.pcap*",
)
MIXES = {"quiet": _QUIET, "attacked": _QUIET + _ATTACKS}
_START, _MINUTE = 1_790_000_000 * 10**6, 60 * 10**6  # microseconds
_THIRD_BYTES = (28, 32)  # of the two addresses, in a frame


def _minute_of(path: Path) -> list[tuple[int, bytes]]:
    with xopen(path, "rb") as file:
        reader = dpkt.pcap.UniversalReader(io.BytesIO(file.read()))
    frames = [frame for _, frame in islice(reader, PACKETS_EACH)]
    frames = [frame for frame in frames if frame[12:14] == b"\x08\x00"]
    return [(place * _MINUTE // len(frames), frame) for place, frame in enumerate(frames)]


def mix(output: Path, packets: int, inputs: Iterable[Path]) -> None:
    """All inputs play in each minute, with other addresses than before: so everything is new."""
    minute = sorted((each for path in inputs for each in _minute_of(path)), key=lambda p: p[0])
    with replacing(output) as scratch, scratch.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, 1))
        for number, (offset, frame) in enumerate(islice(cycle(minute), packets)):
            turn, moved = number // len(minute), bytearray(frame)
            for at in _THIRD_BYTES:
                moved[at] = (frame[at] + turn) % 256
            time = divmod(_START + turn * _MINUTE + offset, 10**6)
            file.write(struct.pack("<4I", *time, len(frame), len(frame)) + moved)


def named_mix(name: str, packets: int) -> Path:
    path = WORK / f"{name}-{packets}.pcap"
    if not path.exists():
        WORK.mkdir(exist_ok=True)
        found = (sorted((DATA / "captures").glob(pattern)) for pattern in MIXES[name])
        mix(path, packets, chain.from_iterable(found))
    return path
