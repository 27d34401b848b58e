import gzip
import json
import random
import struct
from contextlib import closing
from ipaddress import ip_address, ip_network

import numpy as np
import pytest

import flowwarden
from flowwarden.errors import InputError
from flowwarden.live.reporting import Outputs
from flowwarden.network.addresses import address_number, network_text
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.indicators.indicator_index import IndicatorIndex
from flowwarden.network.indicators.indicator_lists import IndicatorList
from flowwarden.network.indicators.list_reading import read_indicators
from flowwarden.network.judge import Judge
from flowwarden.records import MIDSTREAM, OPENED, REFUSED, EventKind, address_halves
from flowwarden.site.known_site import KnownSite
from flowwarden.store.database import open_store
from tests.network.traffic import CAPTURE, Traffic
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
        ("198.51.100.4 \N{EN DASH} 198.51.100.7", "198.51.100.4/30"),
        ("shop.example##.banner\nshop.example#@#.ad\n@@||shop.example^", ""),
        ("||shop.example^$third-party\n||shop.example/ads/\n||a.example^$important", "a.example"),
        ("[Adblock Plus 2.0]\nevil.example#since May", "evil.example"),
        ("shop.example CNAME rpz-passthru.\n*.evil.example 300 IN CNAME .", "evil.example"),
        ("$TTL 2h\n@ IN SOA ns.example. a.example. (\n 2027 ; serial\n 1h )\n NS ns.example.", ""),
        ("$ORIGIN rpz.example.\nevil.example.rpz.example. CNAME rpz-drop.", "evil.example"),
        ("32.9.113.0.203.rpz-client-ip CNAME .\nevil.example A 0.0.0.0", "evil.example"),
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
    [
        "203.0.113.999",
        "010.0.0.1",
        "0.0.0.0/0",
        "https://github.com/a/b.exe",
        "From feed.example",
        "feed.example,a1b2c3",
        "198.51.100.1,198.51.100.9",
        "2027-01-01,198.51.100.1",
    ],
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
        ('{"url": "https://a.example/", "results": [{"ioc": "evil.example"}]}', {"evil.example"}),
        ("# address, reason\n198.51.100.1 # scanner, seen often", {"198.51.100.1"}),
        ('["evil.example", "bad.example"]', {"evil.example", "bad.example"}),
        ('{"ip":"198.51.100.1","by":"a.example"}\n{"type":"metadata"}', {"198.51.100.1"}),
        ('{\n "from": "a.example",\n "data": [{"ipAddress": "198.51.100.1"}]\n}', {"198.51.100.1"}),
        ('# a feed\n# "reporter","ioc_value"\n"a.example", "evil.example:80"', {"evil.example"}),
        ("Reporter;IP address\na.example;198.51.100.1\n\n", {"198.51.100.1"}),
        (
            "#fields\tindicator\tindicator_type\tmeta.source\nevil.example\tIntel::DOMAIN\t"
            f"a.example\n{'d4' * 16}\tIntel::FILE_HASH\ta.example",
            {"evil.example"},
        ),
    ],
)
def test_networks_in_columns_and_fields_that_are_named(tmp_path, line, expected):
    (tmp_path / "list").write_text(line)
    assert entries(read_indicators(tmp_path / "list")) == expected


def test_an_allowed_domain_may_be_looked_up(listing):
    traffic = Traffic()
    traffic.event(0, EventKind.DNS_QUESTION, DEVICE, "cdn.evil.example")
    assert scanned(traffic, listing(more='[[allow]]\ntarget = "cdn.evil.example"')) == []
    assert scanned(traffic, listing(more='[[allow]]\ntarget = "www.evil.example"'))


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("2027-01-01,evil.example,a.example", 2),
        ("seen,bad host,reporter\n2027-01-01,evil.example,a.example", "Bad Host"),
        ("domain,ip\nevil.example,198.51.100.1", "domain"),
        ('[{"what": "evil.example", "who": "a.example"}]', "what"),
    ],
)
def test_a_table_that_does_not_say_where_its_entries_are_needs_a_column(listing, text, column):
    with pytest.raises(InputError, match="set `column`"):
        listing(text)
    (found,) = listing(text, f"column = {column!r}").indicators.lists
    assert entries(found) == {"evil.example"}


@pytest.mark.parametrize(
    "text",
    [
        '# id,url,reporter\n"1","http://198.51.100.1/a.sh","abuse.example"',
        "shop.example##.banner",
        "198.51.100.1,2027-01-01,who reported it",
        '{"objects": [{"pattern": "x", "references": [{"url": "https://a.example"}]}]}',
        '{"ip": "198.51.100.1",',
    ],
)
def test_a_list_that_yields_nothing_is_refused(listing, text):
    with pytest.raises(InputError, match=r"bad\.txt"):
        listing(text)


def test_watch_starts_without_a_list_that_it_cannot_read(tmp_path):
    (tmp_path / "table.csv").write_text("2027-01-01,evil.example,a.example")
    (tmp_path / "good.txt").write_text(BAD)
    lists = '[[indicators]]\npath = "table.csv"\n[[indicators]]\npath = "good.txt"\n'
    (tmp_path / "site.toml").write_text(f'{lists}[[file]]\npath = "out.jsonl"')
    site = KnownSite(tmp_path / "site.toml", skips_lists=True)
    assert [each.name for each in site.indicators.lists] == ["good.txt"]
    judge = Judge(SiteModel.builtin(), CAPTURE, **site.judge_options())
    with closing(open_store(tmp_path / "state", create=True)) as store, Outputs(store, site) as run:
        run.follow_changes(judge)
    notice = json.loads((tmp_path / "out.jsonl").read_text())
    assert notice["kind"] == "site-file"
    assert "table.csv" in notice["summary"] and "`column`" in notice["summary"]


RESOLVER = "10.2.0.1"


def lookup(at, client, server, name, alias=""):
    """A question and its answer, which leads through a CNAME if there is an alias."""

    def spelled(domain):
        return b"".join(bytes([len(label)]) + label.encode() for label in f"{domain}.".split("."))

    def record(kind, data):
        return struct.pack(">HHHIH", 0xC00C, kind, 1, 60, len(data)) + data

    asked = spelled(name) + b"\0\1\0\1"
    records = [record(5, spelled(alias))] * bool(alias) + [record(1, bytes([192, 0, 2, 80]))]
    question = struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + asked
    answer = struct.pack(">6H", 7, 0x8180, 1, len(records), 0, 0) + asked + b"".join(records)
    return [
        (at, ethernet(ip(client, server, 17, udp(40000, 53, question)))),
        (
            at + (0.5 if client == DEVICE else 0.1),
            ethernet(ip(server, client, 17, udp(53, 40000, answer))),
        ),
    ]


@pytest.mark.parametrize(
    ("name", "alias"), [("evil.example", ""), ("metrics.shop.example", "t.evil.example")]
)
def test_the_device_is_accused_of_a_lookup_and_not_its_resolver(listing, tmp_path, name, alias):
    frames = lookup(0.8, DEVICE, RESOLVER, name, alias) + lookup(
        1, RESOLVER, "9.9.9.9", name, alias
    )
    frames += lookup(500, RESOLVER, "9.9.9.9", "evil.example")  # It refreshes its cache.
    (tmp_path / "a.pcap").write_bytes(pcap(sorted(frames)))
    found = flowwarden.scan(tmp_path / "a.pcap", config=listing().path)
    assert found.select("sources", "severity").rows() == [([DEVICE], "medium"), ([RESOLVER], "low")]
    assert name in found["summary"][0] and alias in found["summary"][0]


def test_a_cname_in_a_log_counts_and_makes_the_connection_high(listing, tmp_path):
    ends = {"id.orig_h": DEVICE, "id.orig_p": 40000, "id.resp_h": RESOLVER, "id.resp_p": 53}
    asked = {"ts": 1.8e9, **ends, "proto": "udp", "trans_id": 7, "query": "m.shop.example"}
    asked |= {"qtype": 1, "rcode": 0, "answers": ["t.evil.example", "192.0.2.80"]}
    hello = {"ts": 1.8e9 + 2, **ends, "id.resp_h": "192.0.2.80", "id.resp_p": 443}
    hello |= {"server_name": "m.shop.example", "established": True, "resumed": False}
    (tmp_path / "dns.log").write_text(json.dumps(asked) + "\n")
    (tmp_path / "ssl.log").write_text(json.dumps(hello) + "\n")
    found = flowwarden.scan([tmp_path / "dns.log", tmp_path / "ssl.log"], config=listing().path)
    assert "high" in found["severity"]
    assert all("t.evil.example" in summary for summary in found["summary"])


def test_a_note_that_spans_lines_is_no_entry(tmp_path):
    path = tmp_path / "feed.csv"
    path.write_text(f'ioc,note\nevil.example,"seen by\ngood.example, a partner"\n{BAD},\n')
    assert entries(read_indicators(path)) == {"evil.example", BAD}
    path.write_text(f'ioc,note\nevil.example,"seen by\n{BAD},\n')
    with pytest.raises(InputError, match="line 2 opens a quotation"):
        read_indicators(path)


def test_the_header_of_a_single_column_is_no_fault(tmp_path, caplog):
    (tmp_path / "feed.csv").write_text(f"IP Address\n{BAD}\n")
    assert entries(read_indicators(tmp_path / "feed.csv")) == {BAD}
    assert not caplog.text
