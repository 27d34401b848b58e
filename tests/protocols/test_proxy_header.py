"""PROXY headers: who they name, and how that client takes its proxy's place in the batches."""

import pytest

from flowwarden.packing import Packed
from flowwarden.records import CLOSED, OPENED, REPORTED, EventKind, address_text
from flowwarden.sources.proxied_clients import ProxiedClients
from tests.packets.build import CLIENT, Connection, connect, message, publish
from tests.packets.reading import activity_of, events_of
from tests.protocols.samples import proxy_header

ANN, BOB = "198.51.100.7", "198.51.100.8"


def rewritten(reading, proxies=None, is_believed=lambda address, tick: address == CLIENT):
    proxies = proxies or ProxiedClients()
    return [proxies.rewrite(batch, is_believed) for batch in reading.batches]


def publishers(batches):
    return [(e["src"], e["src_port"]) for e in events_of(batches) if e["kind"] == EventKind.PUBLISH]


def marks(batches, wanted):
    rows = activity_of(batches)
    return [address_text(row["src_high"], row["src_low"]) for row in rows if row["marks"] & wanted]


def session(header, at=0.0):
    return Connection(at=at).open().send(header + connect(), publish())


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("client", [ANN, "2001:db8::7", "::1", "2001:db8::", "1:2:3:4:5:6:7:abcd"])
def test_the_client_takes_the_proxys_place(read, version, client):
    batches = rewritten(read(session(proxy_header(client, 777, version)).close()))
    assert publishers(batches) == [(client, 777)]
    assert marks(batches, OPENED) == marks(batches, REPORTED) == marks(batches, CLOSED) == [client]


def test_an_ipv4_client_of_a_proxy_that_listens_on_ipv6(read):
    header = b"PROXY TCP6 ::ffff:198.51.100.7 ::ffff:192.0.2.1 777 1883\r\n"
    assert publishers(rewritten(read(session(header)))) == [(ANN, 777)]


@pytest.mark.parametrize(
    "header",
    [
        b"PROXY UNKNOWN\r\n",
        b"PROXY TCP4 300.1.1.1 192.0.2.1 777 1883\r\n",
        b"PROXY TCP6 1:2:3 ::1 777 1883\r\n",
        b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0",
    ],
)
def test_a_header_that_names_nobody_is_only_passed(read, header):
    assert publishers(rewritten(read(session(header)))) == [(CLIENT, 40000)]


def test_a_message_that_is_seen_on_both_sides_of_the_proxy_counts_once(read):
    front = Connection(client=ANN, server=CLIENT, client_port=777).open().send(connect(), publish())
    other = (
        Connection(client=ANN, server=BOB, client_port=777, at=2).open().send(connect(), publish())
    )
    batches = rewritten(
        read(front.packets + session(proxy_header(ANN, 777), 0.1).packets + other.packets)
    )
    assert publishers(batches) == [(ANN, 777)] * 2


def test_a_strangers_header_changes_nothing(read):
    reading = read(session(proxy_header(ANN)))
    assert publishers(rewritten(reading, is_believed=lambda *_: False)) == [(CLIENT, 40000)]


def test_a_client_cannot_add_a_header_of_its_own(read):
    reading = read(Connection().open().send(proxy_header(ANN), proxy_header(BOB), connect()))
    assert reading.of(EventKind.PROXIED_CLIENT, "value") == [50000]
    assert reading.violations


def test_a_violation_after_a_header_is_found(read):
    assert read(Connection().open().send(proxy_header(ANN) + message(0xF7))).violations


@pytest.mark.parametrize("pause", [0.1, 5])
@pytest.mark.parametrize("batch_rows", [1, 1000])
def test_the_proxys_port_goes_from_client_to_client(read, pause, batch_rows):
    headers = [proxy_header(ANN), proxy_header(BOB), b""]
    packets = [
        p
        for n, each in enumerate(headers)
        for p in session(each, n * 1.5 * pause + (n == 2)).close().packets
    ]
    batches = rewritten(read(packets, batch_rows=batch_rows))
    assert [address for address, _ in publishers(batches)] == [ANN, BOB, CLIENT]
    assert marks(batches, CLOSED) == [ANN, BOB, CLIENT]


def test_a_handshake_in_the_second_before_leaves_nothing_open(read):
    batches = rewritten(read(Connection().open().wait(1).send(proxy_header(ANN)).wait(1).close()))
    assert marks(batches, OPENED) == marks(batches, CLOSED) == [CLIENT, ANN]


def test_a_connection_keeps_its_client_through_a_restart(read):
    connection, before = session(proxy_header(ANN)), ProxiedClients()
    rewritten(read(connection), before)
    (after := ProxiedClients()).restore(Packed.from_bytes(before.pack().to_bytes()))
    later = read(connection.wait(60).send(publish()).packets[-1:])
    assert publishers(rewritten(later, after)) == [(ANN, 50000)]
