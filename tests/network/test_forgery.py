"""Forged ARP, neighbour discovery, DHCP and DNS, and the ordinary things that look like them."""

import struct

import pytest

from flowwarden.api.scan import find_incidents
from flowwarden.network.detection_checks import check_detection
from flowwarden.network.detections.address_takeovers import AddressTakeovers
from flowwarden.network.detections.forged_services import ForgedServices
from flowwarden.sources.recognise import open_source
from tests.network.traffic import brief
from tests.packets.build import START, datagram, ip, packed, pcap
from tests.protocols.samples import dns

GATEWAY, PLC, ROGUE, SPARE, FAR = "10.0.0.1", "10.0.0.20", "10.0.0.66", "10.0.0.3", "203.0.113.9"
MACS = {
    GATEWAY: "00:1b:17:00:0a:30",
    PLC: "00:80:f4:11:22:33",
    ROGUE: "b8:27:eb:66:66:66",
    SPARE: "00:1b:17:55:01:02",
}
ALL = "ff:ff:ff:ff:ff:ff"


def raw(mac):
    return bytes.fromhex(MACS.get(mac, mac).replace(":", ""))


class Lan:
    """A host's address stands for its MAC address too."""

    def __init__(self, path):
        self.path, self.packets = path, []

    def frame(self, at, sender, receiver, payload, kind=b"\x08\0"):
        self.packets.append((at, raw(receiver) + raw(sender) + kind + payload))

    def arp(self, at, operation, mac, address, target):
        body = struct.pack("!HHBBH", 1, 0x0800, 6, 4, operation) + raw(mac) + packed(address)
        receiver = ALL if operation == 1 else target
        self.frame(at, mac, receiver, body + bytes(6) + packed(target), b"\x08\x06")

    def resolve(self, at, asker, address, *macs):
        self.arp(at, 1, asker, asker, address)
        for mac in macs or [address]:
            self.arp(at + 0.01, 2, mac, address, asker)

    def announce(self, times, mac, address):
        for at in times:
            self.arp(at, 1, mac, address, address)

    def poison(self, times, address, victim, mac=ROGUE):
        for at in times:
            self.arp(at, 2, mac, address, victim)

    def look_up(self, at, *answers, via=GATEWAY, questions=1, first_from=None):
        ports = 40000 + int(at), 53
        for _ in range(questions):
            self.frame(at, PLC, via, datagram(PLC, FAR, ports, dns()))
        for index, addresses in enumerate(answers):
            reply = dns(addresses=addresses, rcode=0 if addresses else 3)
            sender = via if index else first_from or via
            self.frame(at + 0.1 + index / 10, sender, PLC, datagram(FAR, PLC, ports[::-1], reply))

    def dhcp(self, at, mac, kind, client, source="0.0.0.0", options=b"", relay="0.0.0.0"):
        offered = packed("10.0.0.99" if options else "0.0.0.0")
        header = b"\1\1\6\0" + int(at).to_bytes(4) + bytes(8) + offered + bytes(4) + packed(relay)
        message = (header + raw(client)).ljust(236, b"\0") + bytes.fromhex("63825363")
        message += bytes([53, 1, kind]) + options + b"\xff"
        ports = (67, 68) if options else (68, 67)
        self.frame(at, mac, ALL, datagram(source, "255.255.255.255", ports, message))

    def offer(self, at, server, router=GATEWAY, names=(GATEWAY,), mac=None):
        options = b"\x36\4" + packed(server) + b"\3\4" + packed(router)
        options += bytes([6, 4 * len(names)]) + b"".join(map(packed, names))
        self.dhcp(at, mac or server, 2, PLC, server, options)

    def write(self):
        self.path.write_bytes(pcap(sorted(self.packets, key=lambda packet: packet[0])))
        return self.path

    def scan(self):
        return find_incidents(self.write())

    def alarms(self):
        return [each for each in brief(self.scan()) if each[1] != "low"]


@pytest.fixture
def lan(tmp_path):
    return Lan(tmp_path / "lan.pcap")


def impersonation(source, *targets):
    return [("impersonation", "medium", [source] * bool(source), list(targets))]


def test_a_poisoning_is_one_incident_for_as_long_as_it_lasts(lan):
    lan.resolve(0, PLC, GATEWAY)
    lan.resolve(100, ROGUE, GATEWAY)
    lan.poison(range(110, 2000, 30), GATEWAY, PLC)
    lan.poison(range(110, 2000, 30), PLC, GATEWAY)
    (incident,) = lan.scan()
    assert (incident.sources, sorted(incident.targets)) == ([ROGUE], [GATEWAY, PLC])
    assert (incident.start // 10**9 - START, incident.end // 10**9 - START) == (110, 1970)
    check_detection(AddressTakeovers, open_source(lan.path).batches())


def test_a_capture_that_begins_with_the_poisoning_never_blames_the_gateway(lan):
    lan.poison(range(0, 60, 2), GATEWAY, PLC)
    lan.poison(range(0, 60, 2), PLC, GATEWAY)
    assert [each[:3] for each in lan.alarms()] == [("impersonation", "medium", [MACS[ROGUE]])]
    lan.resolve(31, SPARE, GATEWAY)
    assert [each[:3] for each in lan.alarms()] == [("impersonation", "medium", [MACS[ROGUE]])]


def test_a_poisoner_that_was_heard_first_is_not_taken_for_the_owner(lan):
    lan.resolve(0, PLC, GATEWAY, ROGUE, GATEWAY)
    lan.poison(range(10, 30, 2), GATEWAY, PLC)
    assert lan.alarms() == impersonation(MACS[ROGUE], GATEWAY)


def test_an_owner_whose_question_was_not_captured_is_not_blamed(lan):
    lan.arp(0, 2, GATEWAY, GATEWAY, PLC)
    lan.poison(range(10, 30, 2), GATEWAY, PLC)
    assert lan.alarms() == impersonation(MACS[ROGUE], GATEWAY)


@pytest.mark.parametrize("via", [ROGUE, GATEWAY])
def test_one_forged_answer_is_enough_if_traffic_follows_it(lan, via):
    lan.look_up(0, [FAR])
    lan.poison([5], GATEWAY, PLC)
    lan.look_up(7, [FAR], via=via)
    assert lan.alarms() == impersonation(MACS[ROGUE], GATEWAY) * (via == ROGUE)


def test_an_owner_that_defends_its_address_is_not_taken_for_a_repeater(lan):
    lan.resolve(0, PLC, GATEWAY)
    lan.announce(range(100, 110, 2), ROGUE, GATEWAY)
    lan.announce([100.001, 102.001], GATEWAY, GATEWAY)
    assert lan.alarms() == impersonation(MACS[ROGUE], GATEWAY)


@pytest.mark.parametrize("is_asked", [False, True])
def test_neighbour_advertisements_are_judged_as_arp_is(lan, is_asked):
    def message(at, mac, kind, source, target):
        body = bytes([kind, 0, 0, 0, 0x60, 0, 0, 0]) + packed("fe80::1") + bytes([kind - 134, 1])
        lan.frame(at, mac, ALL, ip(source, target, 58, body + raw(mac)), b"\x86\xdd")

    message(0, GATEWAY, 136, "fe80::1", "ff02::1")
    for at in range(100, 160, 10):
        if is_asked:
            message(at, PLC, 135, "fe80::20", "ff02::1:ff00:1")
        message(at + 0.01, ROGUE, 136, "fe80::1", "fe80::20")
    assert lan.alarms() == impersonation(MACS[ROGUE], "fe80::1") * (not is_asked)


def bond(lan):
    """Linux's balance-alb moves its clients between its ports by answers that nobody asked for."""
    ports = "00:08:9b:eb:ad:1f", "00:08:9b:eb:ad:20"
    for step in range(40):
        lan.resolve(20 * step, PLC, SPARE, ports[step % 2])
        lan.poison([20 * step + 8], SPARE, GATEWAY, ports[1 - step % 2])


def two_cards(lan):
    """By default, Linux answers for each of its addresses on all its interfaces."""
    for at in range(0, 600, 30):
        lan.resolve(at, PLC, SPARE, SPARE, ROGUE)
        lan.resolve(at + 1, PLC, ROGUE, ROGUE, SPARE)
        lan.arp(at + 6, 1, SPARE, ROGUE, PLC)


def failover(lan):
    lan.resolve(0, PLC, GATEWAY)
    lan.resolve(0, PLC, SPARE)
    for at, mac in ((100, SPARE), (160, GATEWAY), (900, SPARE)):
        lan.announce([at] * 5 + [at + 5] * 5, mac, GATEWAY)
        lan.resolve(at + 20, PLC, GATEWAY, mac)
        lan.resolve(at + 21, PLC, SPARE)


def proxy(lan):
    for at in range(0, 3000, 40):
        lan.resolve(at, PLC, SPARE, SPARE, GATEWAY)
        lan.resolve(at + 1, SPARE, PLC, PLC, GATEWAY)
        lan.resolve(at + 2, PLC, GATEWAY)


def repeater(lan):
    for at in range(0, 600, 5):
        for delay, mac in ((0, PLC), (0.003, SPARE)):
            lan.arp(at + delay, 1, mac, PLC, PLC if at % 10 else GATEWAY)


def mirror_that_doubles(lan):
    lan.resolve(0, PLC, GATEWAY)
    lan.look_up(1, [FAR])
    lan.offer(2, GATEWAY)
    lan.packets *= 2


def retried_question(lan):
    lan.look_up(1, ["203.0.113.1"], ["203.0.113.2"], questions=2)


def round_robin(lan):
    lan.look_up(1, ["203.0.113.1", "203.0.113.2"], ["203.0.113.3", "203.0.113.1"])


def failover_pair(lan):
    for at in range(0, 600, 100):
        lan.offer(at, GATEWAY, names=(GATEWAY, SPARE))
        lan.offer(at + 0.1, SPARE, names=(SPARE, GATEWAY))


def changed_settings(lan):
    lan.offer(0, GATEWAY)
    lan.offer(30, GATEWAY, names=(FAR,))


def power_returns_behind_a_relay(lan):
    for number in range(400):
        client = f"02:00:00:00:{number >> 8:02x}:{number & 255:02x}"
        lan.dhcp(number / 20, GATEWAY, 1, client, GATEWAY, relay=GATEWAY)


ORDINARY = (
    *(bond, two_cards, failover, proxy, repeater, mirror_that_doubles, retried_question),
    *(round_robin, failover_pair, changed_settings, power_returns_behind_a_relay),
)


@pytest.mark.parametrize("ordinary", ORDINARY)
def test_what_only_looks_like_forgery_wakes_nobody(lan, ordinary):
    ordinary(lan)
    assert [each.severity for each in lan.scan()] in ([], ["low"], ["low"] * 2)


@pytest.mark.parametrize("forged", [["10.0.0.66"], []])
@pytest.mark.parametrize("sender", [ROGUE, GATEWAY])
def test_a_second_answer_to_one_question(lan, forged, sender):
    for at in (1, 20):
        lan.look_up(at, forged, [FAR], first_from=sender)
    assert lan.alarms() == impersonation(MACS[ROGUE] * (sender == ROGUE), PLC)
    assert f"{(forged or ['no such name'])[0]}, then {FAR}" in lan.scan()[0].summary


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("settings", [{"router": ROGUE}, {"names": (ROGUE,)}])
def test_a_rogue_dhcp_server(lan, is_known, settings):
    lan.offer(0 if is_known else 500.1, GATEWAY)
    for at in (500, 1500):
        lan.offer(at, ROGUE, **settings)
    assert lan.alarms() == impersonation(ROGUE, GATEWAY)
    check_detection(ForgedServices, open_source(lan.path).batches())


def test_a_rogue_that_borrows_the_servers_address_is_named_by_its_mac(lan):
    lan.resolve(0, PLC, GATEWAY)
    lan.offer(10, GATEWAY)
    lan.offer(10.1, GATEWAY, names=(ROGUE,), mac=ROGUE)
    assert lan.alarms() == impersonation(MACS[ROGUE], GATEWAY)


def test_one_host_that_takes_every_lease(lan):
    for number in range(250):
        lan.dhcp(number / 2, ROGUE, 1, f"02:00:00:00:00:{number:02x}")
    assert lan.alarms() == [("flood", "medium", [MACS[ROGUE]], ["255.255.255.255"])]
    check_detection(ForgedServices, open_source(lan.path).batches())
