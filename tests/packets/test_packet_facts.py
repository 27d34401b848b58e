"""What packets tell below any application: probes, pings, VLANs, fragments and other frames."""

import pytest

from flowwarden.packets.probers import PROBES_TO_TELL
from flowwarden.records import FRAGMENTED, TCP, UDP, EventKind, address_text
from tests.packets import test_packets
from tests.packets.build import (
    ACK,
    CLIENT,
    FIN,
    MAC,
    RST,
    SERVER,
    SYN,
    Connection,
    arp,
    datagram,
    ethernet,
    icmp,
    ip,
    tcp,
    udp,
)

PORTS = range(12000, 12100)


def clients(reading):
    return [address_text(*ends) for ends in reading.activity[["src_high", "src_low"]].tolist()]


def exchanges(source_port, flags, reply_flags):
    for port in PORTS:
        yield 0, ethernet(ip(CLIENT, SERVER, TCP, tcp(source_port, port, flags)))
        if reply_flags:
            yield 0, ethernet(ip(SERVER, CLIENT, TCP, tcp(port, source_port, reply_flags)))


@pytest.mark.parametrize(
    ("port", "flags", "reply"), [(53, ACK, RST), (20, ACK, None), (443, FIN | ACK, RST)]
)
def test_a_low_source_port_does_not_make_a_prober_the_server(read, port, flags, reply):
    found = clients(read(list(exchanges(port, flags, reply))))
    assert set(found[PROBES_TO_TELL:]) == {CLIENT}


def test_a_server_whose_keep_alives_are_answered_stays_the_server(read):
    assert set(clients(read(list(exchanges(443, ACK, ACK))))) == {SERVER}


def test_an_empty_datagram_is_no_reply(read):
    frames = [datagram(ports=(53, 2000), payload=b""), datagram(ports=(53, 2001))]
    assert clients(read([(0, ethernet(frame)) for frame in frames])) == [CLIENT, SERVER]


@pytest.mark.parametrize(
    ("payload", "client"),
    [(b"x" * 20, CLIENT), (b"\xff" * 20, CLIENT), (b"ab\x81\x80\0\1" + bytes(20), SERVER)],
)
def test_datagrams_from_port_53_are_probes_unless_they_are_dns_replies(read, payload, client):
    frames = [(0, ethernet(datagram(ports=(53, port), payload=payload))) for port in PORTS]
    assert set(clients(read(frames))[PROBES_TO_TELL:]) == {client}


@pytest.mark.parametrize(
    ("source", "ports", "client"),
    [
        (45000, [*range(21, 40), *PORTS], CLIENT),
        (45000, [20, *PORTS], SERVER),  # active FTP, and a server on a high port
        (80, [*range(21, 40), *PORTS], SERVER),  # the victim of a flood, seen from one side
    ],
)
def test_syn_acks_from_a_clients_port_to_services_are_probes(read, source, ports, client):
    frames = [(0, ethernet(ip(CLIENT, SERVER, TCP, tcp(source, p, SYN | ACK)))) for p in ports]
    assert set(clients(read(frames))[PROBES_TO_TELL:]) == {client}


def test_syn_acks_from_a_servers_port_are_probes_if_services_reset_them(read):
    frames = [
        (0, ethernet(frame))
        for port in range(1, 40)
        for frame in (
            ip(CLIENT, SERVER, TCP, tcp(80, port, SYN | ACK)),
            ip(SERVER, CLIENT, TCP, tcp(port, 80, RST)),
        )
    ]
    assert set(clients(read(frames))[PROBES_TO_TELL:]) == {CLIENT}


def test_only_a_ping_with_new_data_is_an_event(read):
    frames = [
        ethernet(icmp(*ends, kind, 0, bytes([time]) * 16 + data))
        for time, data in enumerate([b"abc", b"abc", b"", b"tunnel"])
        for ends, kind in (((CLIENT, SERVER), 8), ((SERVER, CLIENT), 0))
    ]
    reading = read([(0, frame) for frame in frames])
    assert reading.of(EventKind.ECHO, "value", "from_client") == [(19, True), (22, True)]


def test_rows_and_events_have_their_vlan(read):
    packets = [(time, ethernet(f[14:], vlans=[7])) for time, f in Connection().login().packets]
    announcement = ethernet(arp(1, CLIENT, CLIENT)[14:], 0x0806, vlans=[8])
    reading = read([*packets, (1, announcement)])
    assert reading.activity["vlan"].tolist() == [7]
    assert [event["vlan"] for event in reading.events] == [7, 7, 8]


def test_a_row_says_whether_it_had_fragments(read):
    pieces = test_packets.fragments(UDP, udp(40000, 53, bytes(60)))
    reading = read([*((0, piece) for piece in pieces), (1, ethernet(datagram()))])
    assert [marks & FRAGMENTED for marks in reading.marks] == [FRAGMENTED, 0]


def test_other_frames_are_named_and_those_of_a_plant_have_their_sender(read):
    samples = [(time, ethernet(bytes(30), 0x88BA, vlans=[5])) for time in (0, 1, 61)]
    others = [ethernet(bytes(30), 0x8892), ethernet(b"\x42" * 30, 30), ethernet(bytes(30), 0x7777)]
    reading = read([*samples, *((62, frame) for frame in others)])
    assert reading.summary.lines()[0] == (
        "Read 6 packets; skipped 6 (3 IEC 61850 sampled values, 1 PROFINET RT, 1 spanning tree,"
        " 1 not IP)."
    )
    sender = int.from_bytes(MAC)
    assert reading.of(EventKind.UNREAD_PROTOCOL, "text", "value", "vlan") == [
        ("IEC 61850 sampled values", sender, 5),
        ("IEC 61850 sampled values", sender, 5),
        ("PROFINET RT", sender, 0),
    ]
