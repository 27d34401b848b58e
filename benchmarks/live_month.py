"""Thirty days of synthetic traffic, as the bytes of one pcap. Nothing is sent."""

import struct
from collections.abc import Iterator

import numpy as np

from benchmarks.generate_capture import EPOCH_US, PCAP_HEADER, generate
from benchmarks.measure import WORK

DAYS, DAY = 30, 86_400
PACKETS_A_DAY = 400_000
FORGED_A_DAY = 20_000
_SYN = bytes.fromhex(
    "020000000001 020000000002 0800"
    "4500 0028 0000 0000 4006 0000 00000000 c612000a"
    "9c40 075b 00000001 00000000 5002 ffff 0000 0000"
)


def days_of_traffic(floods: bool) -> Iterator[bytes]:
    """The same day of 1,000 hosts again and again; with `floods`, each from new addresses."""
    file = WORK / "day.pcap"
    if not file.exists():
        generate(file, PACKETS_A_DAY, 1, DAY - 60)
    records = np.fromfile(file, np.uint8, offset=len(PCAP_HEADER))
    stamps = np.array(list(_starts(records.tobytes())))[:, None] + np.arange(4)
    seconds = records[stamps].view("<u4")
    for day in range(DAYS):
        records[stamps] = (seconds + np.uint32(day * DAY)).view(np.uint8)
        yield (b"" if day else PCAP_HEADER) + records.tobytes() + (_flood(day) if floods else b"")


def _starts(records: bytes) -> Iterator[int]:
    at = 0
    while at < len(records):
        yield at
        at += 16 + struct.unpack_from("<I", records, at + 8)[0]


def _flood(day: int) -> bytes:
    start = EPOCH_US // 1_000_000 + (day + 1) * DAY - 30
    return b"".join(
        struct.pack("<4I", start + number // 2000, number % 2000 * 500, len(_SYN), len(_SYN))
        + _SYN[:26]
        + (10 << 24 | day * FORGED_A_DAY + number).to_bytes(4)
        + _SYN[30:]
        for number in range(FORGED_A_DAY)
    )
