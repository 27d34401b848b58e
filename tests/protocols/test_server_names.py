"""DNS, the TLS client hello and HTTP requests."""

import hashlib
import lzma
import subprocess
from collections import Counter
from ipaddress import IPv6Address

import pytest

from flowwarden.records import TCP, UDP, EventKind
from tests.packets.build import CLIENT, SERVER, Connection, ethernet, ip, pcap, udp
from tests.packets.reading import Reading
from tests.packets.test_streams import cut
from tests.protocols import samples
from tests.protocols.samples import (
    alternating,
    client_hello,
    dns,
    packets_of,
    request,
    tls_record,
    vector,
)

QUESTION, ANSWER = EventKind.DNS_QUESTION, EventKind.DNS_ANSWER
HELLO, REQUEST = EventKind.TLS_HELLO, EventKind.HTTP_REQUEST
NAME, ADDRESSES = "plant.example.com", ["192.0.2.7", "2001:db8::7"]


def addresses_of(reading):
    found = [
        IPv6Address(batch.text[event["detail_start"] :][:16].tobytes())
        for batch in reading.batches
        for event in batch.events[batch.events["kind"] == ANSWER]
        if event["detail_size"]
    ]
    return [str(address.ipv4_mapped or address) for address in found]


@pytest.mark.parametrize(("transport", "port"), [(UDP, 53), (UDP, 5300), (TCP, 53)])
def test_a_question_and_its_answer(read, transport, port):
    question, answer = dns(kind=28), dns(addresses=ADDRESSES)
    sent = [vector(2, each) if transport == TCP else each for each in (question, answer)]
    reading = read(packets_of(alternating(port, *sent, transport=transport)))
    assert reading.of(QUESTION, "text", "code", "value") == [(NAME, 28, len(question))]
    assert reading.of(ANSWER, "text", "value") == [(NAME, len(answer)), (NAME, 0)]
    assert {(e["src"], e["protocol"], e["transaction"]) for e in reading.events} == {
        (CLIENT, transport, 77)
    }
    assert addresses_of(reading) == ADDRESSES
    columns = ("application", "dns_name", "dns_type", "dns_rcode", "dns_addresses", "dns_questions")
    assert [reading.flow[c] for c in columns] == ["dns", NAME, 28, 0, " ".join(ADDRESSES), 1]


def test_an_answer_without_addresses_is_one_event(read):
    reading = read(packets_of(alternating(53, dns(addresses=[], rcode=3), first=1, transport=UDP)))
    assert reading.of(ANSWER, "src", "code", "detail", "from_client") == [(CLIENT, 3, "", False)]


def test_either_of_two_servers_may_ask(read):
    talk = alternating(53, dns("a"), dns("b"), transport=UDP, client_port=53)
    assert read(packets_of(talk)).of(QUESTION, "src", "text") == [(CLIENT, "a"), (SERVER, "b")]


def test_a_fragmented_answer_has_its_whole_size(read):
    answer = dns(addresses=ADDRESSES) + bytes(2000)
    first = ip(SERVER, CLIENT, UDP, udp(53, 40000, answer)[:1400], fragment=0x2000)
    reading = read([(0, ethernet(first))])
    assert reading.of(ANSWER, "value") == [len(answer), 0]
    assert reading.notes == "IP fragments were missing from 1 datagram."


@pytest.mark.parametrize("bad", [*samples.POINTER_LOOPS, dns("a" * 64), dns("abcd." * 52)])
def test_a_name_that_loops_or_is_too_long_is_no_question(read, bad):
    talk = alternating(53, bad, b"", dns(""), transport=UDP)
    assert read(packets_of(talk)).of(QUESTION, "text") == [""]


def ja4(start, ciphers, extensions):
    hashes = (hashlib.sha256(text.encode()).hexdigest()[:12] for text in (ciphers, extensions))
    return "_".join([start, *hashes])


JA4 = ja4("t13d0205h2", "1301,1302", "000d,0015,002b_0804,0403")


@pytest.mark.parametrize(("record_size", "segment_size"), [(9999, 9999), (9999, 1), (3, 700)])
def test_a_client_hello_however_it_is_split(read, record_size, segment_size):
    stream = b"".join(map(tls_record, cut(client_hello(padding=1600), record_size)))
    reading = read(Connection(9999).open().send(*cut(stream, segment_size)))
    assert reading.of(HELLO, "text", "detail") == [("hub.example.com", JA4)]
    assert (reading.flow["tls_server_name"], reading.flow["tls_ja4"]) == ("hub.example.com", JA4)


@pytest.mark.parametrize("count", [1, 11, 12, 13, 24, 25, 120])
def test_the_fingerprint_for_any_length_of_list(read, count):
    hello = client_hello(None, b"\xab\xcd", ciphers=range(count, 0, -1))
    listed = ",".join(f"{code:04x}" for code in range(1, count + 1))
    expected = ja4(f"t13i{min(count, 99):02}04ad", listed, "000d,0015,002b_0804,0403")
    assert read(Connection(443).open().send(tls_record(hello))).of(HELLO, "detail") == [expected]


def test_a_hello_that_was_cut_has_a_name_or_nothing_but_no_fingerprint(read):
    packets = Connection(443).open().send(tls_record(client_hello(padding=900))).packets
    assert read(pcap(packets, snap=300)).of(HELLO, "text", "detail") == [("hub.example.com", "")]
    assert not read(pcap(packets, snap=135)).events


@pytest.mark.parametrize("segment_size", [1, 7, 9999])
def test_requests_give_their_host_and_agent_and_nothing_else(read, segment_size):
    body = "GET / HTTP/1.1\r\nHost: secret\r\n\r\n"
    headers = ("Cookie: secret" * 99, "hOST:  Hub.Example.com.:8080 ", "User-Agent: Hub/1 (x)")
    stream = request(
        *headers, f"Content-Length: {len(body)}", line="POST /secret HTTP/1.1", body=body
    )
    stream += request("Host: [2001:db8::1]:80", line=f"GET /{'secret' * 200} HTTP/1.1")
    reading = read(Connection(9999).open().send(*cut(stream, segment_size)), bodies=True)
    first = ("hub.example.com", "Hub/1 (x)")
    assert reading.of(REQUEST, "text", "detail") == [first, ("2001:db8::1", "")]
    assert (reading.flow["http_host"], reading.flow["http_user_agent"]) == first
    assert "secret" not in str([reading.batches[0].text.tobytes(), reading.flow])


def test_a_host_that_was_cut_off_is_not_half_reported(read):
    packets = Connection(80).open().send(request("Host: hub.example.com", "User-Agent: a")).packets
    assert not read(pcap(packets, snap=95)).events
    assert read(pcap(packets, snap=110)).of(REQUEST, "text", "detail") == [("hub.example.com", "")]


def test_what_only_begins_like_http_is_not(read):
    assert not read(Connection(554).open().send(request(line="OPTIONS rtsp://a RTSP/1.0"))).events


def test_tls_through_a_proxy(read):
    connection = Connection(3128).open().send(request("Host: a:443", line="CONNECT a:443 HTTP/1.1"))
    reading = read(connection.reply(b"HTTP/1.1 200 OK\r\n\r\n").send(tls_record(client_hello())))
    assert [(e["kind"], e["text"]) for e in reading.events] == [
        (REQUEST, "a"),
        (HELLO, "hub.example.com"),
    ]


def tshark_names(capture):
    fields = "dns.flags.response dns.qry.name tls.handshake.extensions_server_name http.host"
    wanted = "(dns || tcp && (tls.handshake.type == 1 || http.request)) && !icmp && !icmpv6"
    command = ["tshark", "-nr", "-", "-Y", wanted, "-Tfields", *(f"-e{f}" for f in fields.split())]
    done = subprocess.run(command, input=capture, capture_output=True, check=True)
    for line in done.stdout.decode().lower().splitlines():
        responds, asked, server, host = line.split("\t")
        yield ANSWER if responds == "1" else QUESTION, asked
        yield from [(HELLO, server), (REQUEST, host.partition(":")[0])]


@pytest.mark.parametrize(
    "name",
    ["dns/tunnel-dnscat2-cname", "everyday/netflix", "setups/WeMoSwitch/Setup-A-2-STA"],
)
def test_names_agree_with_tshark(data, name):
    path = data / "captures" / f"{name}.pcap.xz"
    theirs = Counter(each for each in tshark_names(lzma.decompress(path.read_bytes())) if each[1])
    ours = Counter(
        (event["kind"], event["text"])
        for event in Reading(path).events
        if event["kind"] in (QUESTION, HELLO, REQUEST)
        or (event["kind"] == ANSWER and event["value"])
        if event["text"]
    )
    assert theirs
    assert ours == theirs
