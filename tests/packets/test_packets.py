"""Link layers, IP, tunnels and fragments."""

import struct

import pytest

from flowwarden.packets.packet_limits import MAX_EARLY_FRAGMENTS, MAX_TUNNELS
from flowwarden.records import ARP
from tests.packets.build import (
    ACK,
    CLIENT,
    SERVER,
    Connection,
    arp,
    datagram,
    ethernet,
    ip,
    pcap,
    publish,
    tcp,
    udp,
)

INNER = datagram()
FRAME = ethernet(INNER)
LABEL, LAST_LABEL = b"\0\1\0\x40", b"\0\2\1\x40"
V6 = ("2001:db8::10", "2001:db8::1")


def carried(protocol, payload, **options):
    return ethernet(ip("198.51.100.1", "198.51.100.2", protocol, payload, **options))


def gre(kind, payload, flags=0):
    return carried(47, struct.pack("!HH", flags, kind) + bytes(4 * flags.bit_count()) + payload)


def vxlan(frame):
    return udp(50000, 4789, b"\x08" + bytes(7) + frame)


WRAPPINGS = {
    "Linux cooked": (113, bytes(14) + b"\x08\0" + INNER),
    "Linux cooked 2": (276, b"\x08\0" + bytes(18) + INNER),
    "raw IP": (101, INNER),
    "loopback": (0, b"\2\0\0\0" + INNER),
    "PPP": (9, b"\xff\x03\0\x21" + INNER),
    "padding": (1, FRAME + bytes(13)),
    "SNAP": (1, ethernet(b"\xaa\xaa\x03\0\0\0\x08\0" + INNER, 41)),
    "QinQ": (1, ethernet(INNER, vlans=(7, 8))),
    "MPLS": (1, ethernet(LABEL + LAST_LABEL + INNER, 0x8847)),
    "pseudowire": (1, ethernet(LAST_LABEL + bytes(4) + FRAME, 0x8847)),
    "PPPoE": (1, ethernet(b"\x11\0\0\1\0\0\0\x21" + INNER, 0x8864)),
    "IP in IP": (1, carried(4, INNER)),
    "GRE": (1, gre(0x0800, INNER, flags=0xB000)),
    "Ethernet in GRE": (1, gre(0x6558, FRAME, flags=0x2000)),
    "ERSPAN I": (1, gre(0x88BE, FRAME)),
    "ERSPAN II": (1, gre(0x88BE, b"\x10" + bytes(7) + FRAME, flags=0x1000)),
    "ERSPAN III": (1, gre(0x22EB, b"\x20" + bytes(10) + b"\1" + bytes(8) + FRAME, flags=0x1000)),
    "TZSP": (1, carried(17, udp(50000, 37008, b"\1\0\0\1\0\x0a\1\1\1" + FRAME))),
    "TZSP on another port": (1, carried(17, udp(50000, 9999, b"\1\0\0\1\1" + FRAME))),
    "VXLAN": (1, carried(17, vxlan(FRAME))),
    "Geneve": (1, carried(17, udp(50000, 6081, b"\2\0\x08\0" + bytes(12) + INNER))),
}


def identity(flow):
    return tuple(flow[name] for name in ("src_ip", "src_port", "dst_ip", "dst_port", "protocol"))


@pytest.mark.parametrize("name", WRAPPINGS)
def test_every_wrapping_gives_the_inner_flow(read, name):
    link, frame = WRAPPINGS[name]
    flow = read(pcap([(0, frame)], link)).flow
    assert identity(flow) == (CLIENT, 40000, SERVER, 53, 17)
    assert (flow["src_bytes"], flow["src_payload_bytes"]) == (len(INNER), 5)


@pytest.mark.parametrize("name", WRAPPINGS)
def test_a_frame_cut_anywhere_is_in_one_flow_or_skipped(read, name):
    link, frame = WRAPPINGS[name]
    reading = read(pcap([(0, frame[:size]) for size in range(len(frame))], link))
    packets = reading.activity["src_packets"].sum() + reading.activity["dst_packets"].sum()
    assert packets > 0
    assert packets + reading.summary.skipped.total() == len(frame)


def test_vlans_keep_flows_apart(read):
    flows = read([(0, ethernet(INNER, vlans=tags)) for tags in [(), (0,), (7,), (7, 8), (7, 9)]])
    found = flows.flows.select("vlan", "inner_vlan", "src_packets").rows()
    assert sorted(found, key=str) == [(7, 8, 1), (7, 9, 1), (7, None, 1), (None, None, 2)]


@pytest.mark.parametrize(("out", "back", "count"), [((), (7,), 1), ((7,), (), 1), ((7,), (8,), 2)])
def test_a_mirror_port_may_tag_only_one_direction(read, out, back, count):
    reply = datagram(SERVER, CLIENT, (53, 40000))
    flows = read([(0, ethernet(INNER, vlans=out)), (0, ethernet(reply, vlans=back))] * 2).flows
    assert flows["vlan"].to_list() == [7, 8][:count]


def test_each_reply_finds_the_flow_of_its_own_vlan(read):
    reply = datagram(SERVER, CLIENT, (53, 40000))
    tags = [(), (7,), (8,)]
    packets = [(0, ethernet(INNER, vlans=each)) for each in tags]
    packets += [(time, ethernet(reply, vlans=each)) for time in (100, 200) for each in tags[:0:-1]]
    flows = read([*packets, (201, ethernet(INNER, vlans=(7,)))]).flows
    found = flows.select("vlan", "src_packets", "dst_packets").sort("vlan").rows()
    assert found == [(None, 1, 0), (7, 2, 2), (8, 1, 2)]


def test_tunnels_too_deep_count_as_the_last_one_opened(read):
    packets = [INNER]
    for _ in range(MAX_TUNNELS + 1):
        packets.append(ip("198.51.100.1", "198.51.100.2", 4, packets[-1]))
    assert read([(0, ethernet(packets[-2]))]).flow["protocol"] == 17
    assert read([(0, ethernet(packets[-1]))]).flow["protocol"] == 4


def test_arp_in_a_tunnel_is_evidence_and_its_packet_is_still_in_a_flow(read):
    reading = read([(0, carried(17, vxlan(arp(1, CLIENT, SERVER))))])
    assert reading.activity["protocol"].tolist() == [ARP]
    assert reading.flow["dst_port"] == 4789


def test_ipv6_extension_headers_are_passed(read):
    headers = bytes([43, 0]) + bytes(6) + bytes([60, 1]) + bytes(14) + bytes([17, 0]) + bytes(6)
    flow = read([(0, ethernet(ip(*V6, 0, headers + udp(40000, 53, b"hi"))))]).flow
    assert identity(flow) == (V6[0], 40000, V6[1], 53, 17)
    assert flow["src_payload_bytes"] == 2


@pytest.mark.parametrize(("ends", "header"), [((CLIENT, SERVER), 40), (V6, 60)])
def test_the_frame_stands_in_for_an_offloaded_length_of_zero(read, ends, header):
    segment = ip(*ends, 6, tcp(40000, 80, ACK, payload=bytes(70_000)), length=0)
    flow = read(pcap([(0, ethernet(segment))], snap=200)).flow
    assert (flow["src_bytes"], flow["src_payload_bytes"]) == (70_000 + header, 70_000)


def fragments(protocol, payload, ends=(CLIENT, SERVER), ident=9):
    for at in range(0, len(payload), 24):
        part, more = payload[at : at + 24], at + 24 < len(payload)
        if ends == V6:
            yield ethernet(ip(*ends, 44, struct.pack("!BxHI", protocol, at | more, ident) + part))
        else:
            yield ethernet(ip(*ends, protocol, part, fragment=more << 13 | at // 8, ident=ident))


@pytest.mark.parametrize("ends", [(CLIENT, SERVER), V6])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_fragments_join_their_datagram_in_any_order(read, ends, order):
    parts = list(fragments(17, udp(40000, 53, b"x" * 60), ends))
    flow = read([(0, parts[index]) for index in order]).flow
    assert identity(flow) == (ends[0], 40000, ends[1], 53, 17)
    assert (flow["src_packets"], flow["src_payload_bytes"]) == (3, 60)


def test_fragments_without_a_first_are_counted_without_ports(read):
    count = 3 * MAX_EARLY_FRAGMENTS + 1
    later = [list(fragments(17, udp(1, 2, b"x" * 30), ident=n))[1] for n in range(count)]
    flow = read([(0, frame) for frame in later]).flow
    assert identity(flow) == (CLIENT, None, SERVER, None, 17)
    assert flow["src_packets"] == count


def test_a_fragmented_tunnel_packet_counts_once_in_the_inner_flow(read):
    inner = datagram(payload=b"x" * 100)
    parts = list(fragments(4, inner, ("198.51.100.1", "198.51.100.2")))[1:]
    first = carried(4, inner[:48], fragment=1 << 13, ident=9)
    flow = read([(0, frame) for frame in [first, *parts[1:]]]).flow
    assert identity(flow) == (CLIENT, 40000, SERVER, 53, 17)
    assert flow["src_payload_bytes"] == 100


def test_fragments_do_not_hide_a_message(read):
    connection = Connection().login().send(publish("a/topic/that/spans/three/fragments"))
    *before, (time, frame) = connection.packets
    reading = read([*before, *((time, part) for part in fragments(6, frame[34:]))])
    assert reading.topics == ["a/topic/that/spans/three/fragments"]


def test_the_summary_says_what_was_skipped_and_why(read):
    damaged = ethernet(b"\x41" + INNER[1:])
    frames = [FRAME, ethernet(bytes(40), 0x888E), FRAME[:20], damaged]
    assert read([(0, frame) for frame in frames]).summary.lines() == [
        "Read 4 packets; skipped 3 (1 EAPOL, 1 cut before their IP addresses,"
        " 1 with a damaged header)."
    ]


@pytest.mark.parametrize("rest", [b"", b"\1", b"\1" + bytes(60), b"\1" + FRAME[:14] + bytes(40)])
def test_a_datagram_that_only_begins_like_tzsp_stays_in_its_flow(read, rest):
    frame = ethernet(datagram(ports=(40000, 9999), payload=b"\1\0\0\1" + rest))
    assert identity(read([(0, frame)]).flow) == (CLIENT, 40000, SERVER, 9999, 17)
