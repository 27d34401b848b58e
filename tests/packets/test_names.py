"""Who has an address: ARP, neighbour discovery, DHCP and multicast DNS."""

import struct

from flowwarden.records import ANSWERED, ARP, ICMPV6, OPENED, EventKind
from tests.packets.build import CLIENT, MAC, SERVER, arp, datagram, ethernet, ip, packed

OTHER_MAC = bytes.fromhex("02000000abcd")


def test_an_arp_request_is_activity_and_no_flow_row(read):
    frames = [
        arp(1, CLIENT, SERVER),
        arp(2, SERVER, CLIENT, OTHER_MAC),
        arp(1, CLIENT, "192.0.2.2"),
    ]
    reading = read([(0, frame) for frame in frames])
    assert reading.activity[["protocol", "marks"]].tolist() == [
        (ARP, OPENED | ANSWERED),
        (ARP, OPENED),
    ]
    assert reading.of(EventKind.HARDWARE, "src", "value")[1] == (SERVER, int.from_bytes(OTHER_MAC))
    assert reading.flows.is_empty()


def test_announcements_probes_and_unasked_replies_open_nothing(read):
    frames = [arp(1, CLIENT, CLIENT), arp(1, "0.0.0.0", CLIENT), arp(2, SERVER, CLIENT)]
    reading = read([(0, frame) for frame in frames])
    assert not len(reading.activity)
    assert reading.of(EventKind.HARDWARE, "src") == [CLIENT, SERVER]


def neighbour(source, kind, flags, target, option):
    body = bytes([kind, 0, 0, 0, flags, 0, 0, 0]) + packed(target) + bytes([option, 1]) + OTHER_MAC
    return ethernet(ip(source, "ff02::1", ICMPV6, body))


def advertisement(target, flags=0x20):
    return neighbour("fe80::66", 136, flags, target, 2)


def test_neighbour_discovery_binds_the_target_of_an_advertisement_and_the_asker(read):
    frames = [
        advertisement("fe80::1"),
        advertisement("fe80::2", flags=0),  # a proxy's
        neighbour("fe80::3", 135, 0, "fe80::4", 1),
        neighbour("::", 135, 0, "fe80::5", 1),  # a check for duplicates
    ]
    events = read([(0, frame) for frame in frames]).of(
        EventKind.HARDWARE, "src", "value", "protocol"
    )
    assert events == [(name, int.from_bytes(OTHER_MAC), ICMPV6) for name in ("fe80::1", "fe80::3")]


def dhcp(kind, offered="0.0.0.0", name=b""):
    header = bytes([1, 1, 6, 0]) + b"xid!" + bytes(8) + packed(offered) + bytes(8) + MAC
    options = bytes([0, 53, 1, kind]) + (bytes([12, len(name)]) + name if name else b"") + b"\xff"
    payload = header.ljust(236, b"\0") + bytes.fromhex("63825363") + options
    return ethernet(datagram("0.0.0.0", "255.255.255.255", (68, 67), payload))


def test_dhcp_names_the_address_that_it_grants(read):
    frames = [dhcp(2, "192.0.2.99"), dhcp(3, name=b"boiler\0"), dhcp(5, CLIENT)]
    events = read([(0, frame) for frame in frames]).events
    assert [(e["kind"], e["src"], e["value"], e["text"]) for e in events] == [
        (EventKind.LEASE_REQUEST, "0.0.0.0", int.from_bytes(MAC), ""),
        (EventKind.HARDWARE, CLIENT, int.from_bytes(MAC), ""),
        (EventKind.HOST_NAME, CLIENT, 0, "boiler"),
    ]


def mdns(flags):
    question = b"\6camera\5local\0" + struct.pack("!HH", 255, 1)
    answers = [(1, packed(CLIENT)), (16, b"\3a=b"), (28, packed("fe80::1"))]
    records = [struct.pack("!HHHIH", 0xC00C, k, 1, 120, len(value)) + value for k, value in answers]
    payload = struct.pack("!6H", 0, flags, 1, 2, 0, 1) + question + b"".join(records)
    return ethernet(datagram(CLIENT, "224.0.0.251", (5353, 5353), payload))


def test_mdns_answers_name_addresses_and_questions_do_not(read):
    names = read([(0, mdns(0)), (1, mdns(0x8400))]).of(EventKind.HOST_NAME, "src", "text")
    assert names == [(CLIENT, "camera"), ("fe80::1", "camera")]
