"""Feeds the engine damaged captures: `python -m tests.packets.fuzz TARGET SECONDS [SEED]`.

SECONDS are of CPU time, compiling aside. Any exception but InputError is a fault, and so is a
packet that is neither counted nor skipped.
"""

import gzip
import random
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from flowwarden.errors import InputError
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.packets import build, test_files, test_names, test_packets
from tests.packets.build import CLIENT, SERVER, ethernet, pcap

EDGES = [b"\0", b"\xff", b"\x7f", b"\x80", b"\0\0", b"\xff\xff", b"\0\0\0\0", b"\xff\xff\xff\x7f"]
FRAMES = [
    *(frame for link, frame in test_packets.WRAPPINGS.values() if link == 1),
    *test_packets.fragments(17, build.udp(5353, 5353, bytes(60))),
    *test_packets.fragments(
        6, build.tcp(40000, 1883, 16, payload=build.publish() * 4), test_packets.V6
    ),
    *(frame for _, frame in test_files.PACKETS),
    ethernet(build.icmp(SERVER, CLIENT, 3, 3, build.datagram())),
    ethernet(build.ip(*test_packets.V6, 0, bytes([58]) + bytes(7) + b"\x80" + bytes(9))),
    build.arp(1, CLIENT, SERVER),
    test_names.dhcp(5, CLIENT, b"name"),
    test_names.mdns(0x8400),
    test_names.advertisement("fe80::1"),
    ethernet(bytes(20), 0x88B8),
    ethernet(build.icmp(CLIENT, SERVER, 8, 0, bytes(30))),
]


def mutated(chance, data):
    data = bytearray(data)
    for _ in range(chance.choice([0, 1, 1, 2, 5])):
        at, new = (
            chance.randrange(len(data) + 1),
            chance.choice([*EDGES, *[chance.randbytes(1)] * 8]),
        )
        data[at : at + chance.choice([len(new)] * 6 + [0, 9, len(data)])] = new
    return bytes(data)


def containers(chance):
    content = mutated(
        chance, chance.choice([*list(test_files.FORMS.values())[:4], test_files.INTERFACES])
    )
    return mutated(chance, gzip.compress(content, mtime=0)) if chance.random() < 0.1 else content


def packets(chance):
    link, own = chance.choice(list(test_packets.WRAPPINGS.values()))
    now, damaged = 0, []
    for _ in range(2000):
        now += chance.choice([0.001] * 99 + [-7, 2, 130, 30_000])
        damaged.append((now, mutated(chance, chance.choice(FRAMES) if link == 1 else own)))
    return pcap(damaged, link, snap=chance.choice([9999, 9999, chance.randrange(20, 120)]))


TARGETS = {target.__name__: target for target in (containers, packets)}


def check(make, seed, path):
    """`make` gives a capture's bytes. Returns how many packets were read."""
    chance = random.Random(seed)
    path.write_bytes(make(chance))
    options = {"bodies": True, "buffer_bytes": chance.choice([300, 1 << 19])}
    scan, flows, other = (CaptureSource(path, **options) for _ in range(3))
    try:
        for batch in scan.batches():
            for span in ("text", "detail"):
                ends = batch.events[f"{span}_start"] + batch.events[f"{span}_size"]
                assert (ends <= len(batch.text)).all()
    except InputError:
        assert make is containers
        return 0
    counted = sum(f["src_packets"].sum() + f["dst_packets"].sum() for f in flows.flow_frames())
    assert counted + flows.summary.skipped.total() == flows.summary.read == scan.summary.read
    list(other.mqtt_frames() if seed % 2 else other.packet_frames())
    return scan.summary.read


def run(target, make, seconds, first_seed="0"):
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(2):
            check(make, seed, Path(folder) / "fuzzed.pcap")
        deadline, read = time.process_time() + float(seconds), 0
        for done, seed in enumerate(count(int(first_seed)), 1):
            try:
                read += check(make, seed, Path(folder) / "fuzzed.pcap")
            except BaseException as error:
                error.add_note(f"seed {seed}")
                raise
            if time.process_time() > deadline:
                print(f"{target}: {done:,} captures, {read:,} packets, no fault")
                return


if __name__ == "__main__":
    run(sys.argv[1], TARGETS[sys.argv[1]], *sys.argv[2:])
