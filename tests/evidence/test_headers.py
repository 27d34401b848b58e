"""Only headers are kept, whatever the link, the tunnel or the damage."""

import io
import random
import struct
import subprocess
from pathlib import Path

import dpkt
import numpy as np
import pytest
from xopen import xopen

import flowwarden
import lab
from flowwarden.evidence.packet_ring import PacketRing
from flowwarden.packets.packet import FRAME
from tests.evidence.evidence_samples import SECRET, everything, filled
from tests.packets import build
from tests.packets.build import ACK, CLIENT, SERVER, ethernet, icmp, ip, pcap, tcp, udp

RECORDINGS = sorted(
    path
    for package in (flowwarden, lab)
    for path in Path(package.__file__).parent.rglob("*.pcap.zst")
)
INNER = ip(CLIENT, SERVER, 6, tcp(40000, 1883, ACK, payload=SECRET))
INNER_6 = ip("fd00::1", "fd00::2", 17, udp(40000, 1883, SECRET))
VXLAN = b"\x08" + bytes(7)


def outer(protocol, payload):
    return ethernet(ip("10.9.0.1", "10.9.0.2", protocol, payload))


READABLE = {  # link type and frame
    "ethernet": (1, ethernet(INNER)),
    "vlans": (1, ethernet(INNER_6, vlans=(7, 8))),
    "cooked": (113, bytes(14) + b"\x08\x00" + INNER),
    "cooked 2": (276, b"\x08\x00" + bytes(18) + INNER),
    "loopback": (0, struct.pack("<I", 2) + INNER),
    "openbsd loopback": (108, struct.pack(">I", 2) + INNER),
    **{f"raw {link}": (link, INNER) for link in (101, 12, 14, 228)},
    "raw 229": (229, INNER_6),
    **{f"ppp {link}": (link, b"\xff\x03\x00\x21" + INNER) for link in (9, 50)},
    "mpls": (1, ethernet(b"\0\1\1\x40" + INNER, 0x8847)),
    "ip in ip": (1, outer(4, INNER)),
    "gre": (1, outer(47, b"\0\0\x08\0" + INNER)),
    "erspan": (1, outer(47, b"\x10\0\x88\xbe" + bytes(4) + b"\x10" + bytes(7) + ethernet(INNER))),
    "vxlan": (1, outer(17, udp(50000, 4789, VXLAN + ethernet(INNER)))),
    "geneve": (1, outer(17, udp(50000, 6081, b"\0\0\x65\x58" + bytes(4) + ethernet(INNER)))),
    "tzsp": (1, outer(17, udp(50000, 37008, b"\1\0\0\1\1" + ethernet(INNER)))),
    "quoted": (1, ethernet(icmp(SERVER, CLIENT, 3, 3, INNER))),
}
UNKNOWN = [
    *(outer(protocol, SECRET * 3) for protocol in (2, 4, 41, 47, 50, 89, 253, 255)),
    *(outer(17, udp(1, port, SECRET * 3)) for port in (4789, 6081, 37008)),
    *(ethernet(SECRET * 3, kind) for kind in (0x0800, 0x0806, 0x86DD, 0x888E, 0x8892, 46)),
    outer(17, udp(1, 4789, VXLAN + ethernet(SECRET, 0x888E))),
    outer(47, b"\0\0\x88\x0b\xc0\x23" + SECRET),  # a PPP login
    ethernet(icmp(CLIENT, SERVER, 8, 0, SECRET)),
    ethernet(icmp(CLIENT, SERVER, 11, 0, SECRET * 3)),
    ethernet(icmp("fd00::1", "fd00::2", 136, 0, bytes(16) + SECRET)),
    ethernet(ip(CLIENT, SERVER, 6, SECRET * 3, fragment=100)),
    ethernet(ip(CLIENT, SERVER, 6, tcp(1, 2, ACK))) + SECRET,  # as padding
    build.arp(1, CLIENT, SERVER) + SECRET,
]


def leaks(content):
    return any(SECRET[at : at + 3] in content for at in range(len(SECRET) - 2))


def test_every_link_and_tunnel_opens_in_tshark_with_its_ports_and_no_body(program, tmp_path):
    ring = PacketRing(1e9, keeps_whole=False)
    for time, (link, frame) in enumerate(READABLE.values()):
        filled(pcap([(time, frame)], link), ring)
    (path := tmp_path / "all.pcapng").write_bytes(everything(ring))
    assert not leaks(path.read_bytes())
    wanted = ("-Y", "tcp.port==1883 || udp.port==1883", "-T", "fields", "-e", "frame.len")
    shown = subprocess.check_output([program("tshark"), "-n", "-r", path, *wanted], text=True)
    assert shown.split() == [str(len(frame)) for _, frame in READABLE.values()]


@pytest.mark.parametrize("frame", UNKNOWN, ids=range(len(UNKNOWN)))
def test_what_is_not_understood_is_not_kept(frame):
    assert not leaks(everything(filled(pcap([(0, frame)]))))


def test_cut_and_damaged_frames_are_never_read_past_their_end():
    chance, packets = random.Random(1), []
    for link, frame in READABLE.values():
        for size in range(len(frame)) if link == 1 else ():
            damaged = bytearray(frame[: len(frame) - len(SECRET)][:size])
            for _ in range(chance.randrange(3) if size else 0):
                damaged[chance.randrange(len(damaged))] = chance.randrange(256)
            packets += [(0, bytes(damaged)), (0, ethernet(SECRET, 0x888E))]
    content = everything(filled(pcap(packets)))
    assert len(content) > 10_000
    assert not leaks(content)


def test_whole_packets_are_kept_only_by_choice():
    frame = ethernet(INNER)
    assert frame in everything(filled(pcap([(0, frame)]), PacketRing(1e9, keeps_whole=True)))


def test_a_tag_that_the_interface_took_off_is_put_back():
    frame, frames = ethernet(INNER), np.zeros(1, FRAME)
    frames[0] = (0, 10**18, len(frame), len(frame), 1, 7)
    (ring := PacketRing(1e9, keeps_whole=True)).add(np.frombuffer(bytearray(frame), "u1"), frames)
    assert ethernet(INNER, vlans=(7,)) in everything(ring)


def header_bytes(frame):
    """By the RFCs, for the plain Ethernet that the lab records."""
    if frame[12:14] == b"\x08\x06":
        return 42
    is_6 = frame[12:14] == b"\x86\xdd"
    if not is_6 and frame[12:14] != b"\x08\x00":  # such as GOOSE with a VLAN tag, or CDP
        is_snap = frame[14:17] == b"\xaa\xaa\x03"
        return 22 if is_snap else 18 if frame[12:14] == b"\x81\x00" else 14
    protocol, at = (frame[20], 54) if is_6 else (frame[23], 14 + 4 * (frame[14] & 15))
    if protocol == 6:
        return at + 4 * (frame[at + 12] >> 4)
    if protocol == 1 and frame[at] == 3:
        return at + 8 + header_bytes(frame[:14] + frame[at + 8 :]) - 14
    if protocol == 58 and frame[at] in (135, 136):
        return at + 32
    return at + {17: 8, 1: 8, 58: 8, 0: 16}.get(protocol, 0)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_no_byte_past_the_headers_of_a_shipped_recording_is_kept(path):
    with xopen(path, "rb") as file:
        content = everything(filled(file.read()))
    at, count = 0, 0
    assert dpkt.pcapng.Reader(io.BytesIO(content)).datalink() == 1
    while at < len(content):  # dpkt would take a minute over them all
        kind, size, *_, captured = struct.unpack_from("<6I", content, at)
        if kind == 6:
            frame, count = content[at + 28 : at + size - 4], count + 1
            assert captured <= header_bytes(frame)
            assert not any(frame[captured:])
        at += size
    assert count > 10
