import gzip
import random
from ipaddress import ip_address, ip_network

import numpy as np
import pytest

import flowwarden
from flowwarden.errors import InputError
from flowwarden.network.addresses import address_number, network_text
from flowwarden.network.indicators.indicator_index import IndicatorIndex
from flowwarden.network.indicators.indicator_lists import IndicatorList, read_indicators
from flowwarden.records import MIDSTREAM, OPENED, REFUSED, EventKind, address_halves
from tests.network.traffic import Traffic
from tests.packets.build import ACK, RST, SYN, ethernet, icmp, ip, pcap, tcp, udp
from tests.site.conftest import scanned

DEVICE, BAD = "10.2.0.7", "203.0.113.9"
JA4 = "t13d1516h2_8daaf6152771_e5627efa2ab1"
LISTED = f"{BAD}\n198.51.100.0/25\n2001:db8:bad::/48\nevil.example\n{JA4}\n"


@pytest.fixture
def listing(known, tmp_path):
    def read(text=LISTED, more=""):
        (tmp_path / "bad.txt").write_text(text)
        return known(f'[[indicators]]\npath = "bad.txt"\n{more}')

    return read


def entries(found):
    networks = {network_text(bits, each) for bits, some in found.prefixes.items() for each in some}
    return networks | found.domains | found.fingerprints


@pytest.mark.parametrize(
    ("act", "severity"),
    [
        (lambda t: t.session(0, DEVICE, BAD, 443), "high"),
        (lambda t: t.probe(0, DEVICE, "198.51.100.127", 23), "medium"),
        (lambda t: t.session(0, "fd00::7", "2001:db8:bad:1::1", 443), "high"),
        (lambda t: t.session(0, BAD, DEVICE, 22), "medium"),
        (lambda t: t.event(0, EventKind.DNS_QUESTION, DEVICE, "a.b.evil.example"), "medium"),
        (lambda t: t.event(0, EventKind.TLS_HELLO, DEVICE, "evil.example"), "high"),
        (lambda t: t.event(0, EventKind.HTTP_REQUEST, DEVICE, "www.evil.example"), "high"),
        (lambda t: t.event(0, EventKind.TLS_HELLO, DEVICE, "fine.example", detail=JA4), "medium"),
        (lambda t: t.refused(0, BAD, DEVICE, 22), None),
        (lambda t: t.probe(0, BAD, DEVICE, 22), None),
        (lambda t: t.flow(0, DEVICE, BAD, 80, OPENED | MIDSTREAM | REFUSED), None),
        (lambda t: t.session(0, DEVICE, "198.51.100.128", 443), None),
        (lambda t: t.event(0, EventKind.DNS_QUESTION, DEVICE, "notevil.example"), None),
        (lambda t: t.event(0, EventKind.TLS_HELLO, DEVICE, "x.example", detail="u" * 36), None),
    ],
)
def test_which_contact_counts(listing, act, severity):
    act(traffic := Traffic())
    found = [(each.kind, each.severity) for each in scanned(traffic, listing())]
    assert found == ([("indicator", severity)] if severity else [])


def segment(source, target, *header):
    return ethernet(ip(source, target, 6, tcp(*header)))


PROBE = ip(BAD, DEVICE, 17, udp(53, 40000, b"x"))
STRANGERS_PACKETS = {
    "refused": [segment(BAD, DEVICE, 40000, 22, SYN), segment(DEVICE, BAD, 22, 40000, RST | ACK)],
    "half open": [segment(BAD, DEVICE, 40000, 22, SYN), segment(DEVICE, BAD, 22, 40000, SYN | ACK)],
    "backscatter": [
        segment(BAD, DEVICE, 80, 40000, SYN | ACK),
        segment(DEVICE, BAD, 40000, 80, RST),
    ],
    "ACK probe": [segment(BAD, DEVICE, 53, 40000, ACK), segment(DEVICE, BAD, 40000, 53, RST)],
    "UDP probe": [ethernet(PROBE), icmp(DEVICE, BAD, 3, 3, PROBE[:28])],
    "ignored UDP probe": [ethernet(PROBE)],
}


@pytest.mark.parametrize("frames", STRANGERS_PACKETS.values(), ids=STRANGERS_PACKETS)
def test_of_real_packets_only_the_devices_own_attempt_counts(listing, tmp_path, frames):
    own = segment("10.2.0.8", BAD, 40000, 80, SYN)
    (tmp_path / "a.pcap").write_bytes(pcap([(n / 100, f) for n, f in enumerate([*frames, own])]))
    found = flowwarden.scan(tmp_path / "a.pcap", config=listing().path)
    assert found["sources"].to_list() == [["10.2.0.8"]]


def test_calls_home_are_one_incident_however_the_batches_are_cut(listing):
    traffic = Traffic()
    for start in (0, 7, 30, 400, 1900, 1901):
        traffic.event(start, EventKind.DNS_QUESTION, DEVICE, "evil.example")
        traffic.session(start + 0.1, DEVICE, BAD, 443)
    (whole,) = scanned(traffic, listing())
    assert f"{BAD} is listed in bad.txt" in " ".join(reason.text for reason in whole.reasons)
    assert scanned(traffic, listing(), ticks_each=1) == [whole]


def test_a_list_of_bogons_does_not_accuse_the_site(listing):
    traffic = Traffic()
    for server in ("10.2.0.1", "224.0.0.251", "255.255.255.255", "10.9.9.9", "10.2.0.66"):
        traffic.session(0, DEVICE, server, 80)
    site = listing("0.0.0.0/8\n10.0.0.0/8\n224.0.0.0/3\n10.9.0.0/16\n10.2.0.66")
    assert [sorted(each.targets) for each in scanned(traffic, site)] == [["10.2.0.66", "10.9.9.9"]]


def test_an_allow_rule_can_except_an_entry(listing):
    (traffic := Traffic()).event(0, EventKind.TLS_HELLO, DEVICE, "cdn.evil.example")
    assert scanned(traffic, listing(more='[[allow]]\ntarget = "cdn.evil.example"')) == []


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("  Evil.Example.  # since May", "evil.example"),
        ("198.51.100.0/24 ; SBL1", "198.51.100.0/24"),
        ("198.51.100.7/24", "198.51.100.0/24"),
        ("198.51.100.0/255.255.255.0", "198.51.100.0/24"),
        ("198.51.100.4 - 198.51.100.7", "198.51.100.4/30"),
        ("203.0.113.9\t7", BAD),
        ("203.0.113.9:8080", BAD),
        ("203.0.113.9 scanner seen by feed.example", BAD),
        ('"2027-01-01 10:00","203.0.113.9","feed.example"', BAD),
        ("203.0.113.9,feed.example", BAD),
        ("203.0.113.9, 203.0.113.10", f"{BAD} 203.0.113.10"),
        ("10.2.0.66,feed.example", "10.2.0.66"),
        ("10.2.0.66\t7", "10.2.0.66"),
        ("[2001:DB8::0001]:443", "2001:db8::1"),
        ("::ffff:203.0.113.9", BAD),
        ("0.0.0.0 a.example b.example", "a.example b.example"),
        ("127.0.0.1\tevil.example #x", "evil.example"),
        ("192.168.1.2 evil.example", "evil.example"),
        ("127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0 0.0.0.0\nfe80::1%lo0 localhost", ""),
        ("! title\n// note\n; note\n||evil.example^", "evil.example"),
        ("*.evil.example", "evil.example"),
        ("hxxps://evil[.]example/", "evil.example"),
        ("b\N{LATIN SMALL LETTER U WITH DIAERESIS}cher.example", "xn--bcher-kva.example"),
        (f"{JA4.upper()},Sliver", JA4),
    ],
)
def test_lines_as_people_write_them(tmp_path, caplog, line, meant):
    (tmp_path / "list").write_text(f"{line}\nother.example", "utf-8-sig", newline="\r\n")
    assert entries(read_indicators(tmp_path / "list")) == {"other.example", *meant.split()}
    assert caplog.text == ""


@pytest.mark.parametrize(
    "line",
    ["203.0.113.999", "010.0.0.1", "0.0.0.0/0", "https://github.com/a/b.exe", "From feed.example"],
)
def test_a_line_that_is_no_entry_is_named_and_never_guessed(tmp_path, caplog, line):
    (tmp_path / "list.gz").write_bytes(gzip.compress(f"{BAD}\n{line}\n".encode()))
    assert entries(read_indicators(tmp_path / "list.gz")) == {BAD}
    assert f'line 2, "{line.lower()}"' in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [(LISTED.encode("utf-16"), "UTF-16"), (b"<html>\n<p>Too many requests</p>\n", "line 1")],
)
def test_what_is_no_list_is_refused(tmp_path, content, message):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_indicators(tmp_path / "list")


def test_the_index_agrees_with_the_standard_library():
    chance, found = random.Random(1), IndicatorList("test")

    def address():
        base = chance.choice([int(ip_address("198.18.0.0")), int(ip_address("2001:db8::"))])
        return ip_address(base + (chance.getrandbits(12) << (58 if base >> 32 else 0)))

    networks = []
    for each in (address() for _ in range(200)):
        length = (70 if each.version == 6 else 32) - chance.choice([0, 0, 1, 3, 7])
        networks.append(ip_network((each, length), strict=False))
        found.add(str(networks[-1]))
    index, asked = IndicatorIndex([found]), [address() for _ in range(1000)]
    is_listed = np.array([any(each in network for network in networks) for each in asked])
    assert [any(index.of_address(address_number(str(a)))) for a in asked] == is_listed.tolist()
    halves = np.array([address_halves(str(each)) for each in asked], np.uint64)
    assert index.may_hold(*halves.T)[is_listed].all()
    assert 100 < is_listed.sum() < 900


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("198.51.100.0 255.255.255.0", {"198.51.100.0/24"}),
        ("198.51.100.0\t198.51.100.255\t24\t310\tA name", {"198.51.100.0/24"}),
        ('{"cidr":"198.51.100.0/24","sblid":"SBL1","rir":"arin"}', {"198.51.100.0/24"}),
        ('["evil.example", "bad.example"]', {"evil.example", "bad.example"}),
        ("198.51.100.0,198.51.100.9,24", {"198.51.100.0"}),
    ],
)
def test_networks_in_columns_and_lines_of_json(tmp_path, line, expected):
    (tmp_path / "list").write_text(line)
    assert entries(read_indicators(tmp_path / "list")) == expected


def test_an_allowed_domain_may_be_looked_up(listing):
    traffic = Traffic()
    traffic.event(0, EventKind.DNS_QUESTION, DEVICE, "cdn.evil.example")
    assert scanned(traffic, listing(more='[[allow]]\ntarget = "cdn.evil.example"')) == []
    assert scanned(traffic, listing(more='[[allow]]\ntarget = "www.evil.example"'))
