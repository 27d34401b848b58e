"""Who a flow's client is, its marks, its statistics and its end."""

import numpy as np
import pytest

from flowwarden.packets.packet_limits import ESTABLISHED_IDLE_SECONDS, IDLE_SECONDS
from flowwarden.records import ANSWERED, CLOSED, MIDSTREAM, OPENED, PROVEN, REFUSED, Service
from tests.packets.build import (
    ACK,
    CLIENT,
    FIN,
    RST,
    SERVER,
    START,
    SYN,
    Connection,
    datagram,
    ethernet,
    icmp,
    message,
    pcap,
    publish,
)

C, S = 0, 1
OTHER = ethernet(datagram("192.0.2.77", "192.0.2.78"))


def exchange(*segments, **options):
    connection = Connection(**{"port": 80} | options)
    for segment in segments:
        connection.segment(*segment)
    return connection


def test_a_handshake_is_one_flow_although_it_is_still_open(read):
    flow = read(Connection().open()).flow
    assert (flow["src_ip"], flow["src_packets"], flow["dst_packets"]) == (CLIENT, 2, 1)
    assert (flow["src_payload_bytes"], flow["answered"], flow["midstream"]) == (0, True, False)
    assert flow["mqtt_messages"] is flow["service"] is flow["vlan"] is None


def test_a_syn_ack_recorded_before_its_syn(read):
    syn, syn_ack, ack = Connection(50000, client_port=80).open().packets
    flow = read([syn_ack, syn, ack]).flow
    assert (flow["src_ip"], flow["src_packets"], flow["gap_min"]) == (CLIENT, 2, 0)


@pytest.mark.parametrize(
    ("segments", "marks"),
    [
        ([(C, SYN)], 0),
        ([(C, SYN), (S, RST | ACK)], REFUSED),
        ([(C, SYN), (S, SYN | ACK), (S, SYN | ACK)], 0),
        ([(C, SYN), (S, SYN | ACK), (C, RST)], 0),
        ([(C, SYN), (S, SYN | ACK), (C, ACK), (C, RST)], PROVEN | ANSWERED | CLOSED),
        ([(C, SYN), (C, ACK)], ANSWERED),
        ([(S, SYN | ACK), (S, ACK, b"hello")], ANSWERED),
        ([(C, ACK), (C, ACK, b"hello")], MIDSTREAM),
        ([(C, ACK), (S, RST)], MIDSTREAM | REFUSED),
        ([(C, FIN)], MIDSTREAM),
        ([(S, ACK, b"hello"), (C, ACK)], MIDSTREAM | ANSWERED),
        ([(C, FIN | ACK), (S, FIN | ACK)], MIDSTREAM | ANSWERED | CLOSED),
    ],
)
def test_marks_of_tcp(read, segments, marks):
    reading = read(exchange(*segments))
    assert reading.marks == [OPENED | marks]
    assert reading.flow["src_ip"] == CLIENT


def test_packets_after_the_end_belong_to_the_flow_and_it_closes_once(read):
    connection = Connection(22).open().close().wait(3).segment(C, RST).wait(3).segment(S, FIN | ACK)
    reading = read([*connection.packets, (1000, OTHER)])
    assert reading.marks == [OPENED | ANSWERED | PROVEN | CLOSED, 0, 0, OPENED]
    assert reading.flows["src_packets"].to_list() == [5, 1]


def test_a_new_syn_on_the_same_ports_is_a_new_flow_but_a_repeated_one_is_not(read):
    connection = Connection(80).open().close().wait(1).open().wait(1).open()
    repeated = [*connection.packets, connection.packets[-3]]
    reading = read(repeated)
    # The second flow was still open, so it counts the SYN of the third.
    assert reading.flows["syn_packets"].to_list() == [2, 3, 2]
    opened = OPENED | ANSWERED | PROVEN
    assert reading.marks == [opened | CLOSED, opened, CLOSED, opened]


def test_an_established_flow_outlasts_hours_of_silence_and_closes_at_expiry(read):
    connection = Connection().login().wait(5 * 3600).send(publish())
    hours = [(hour * 3600.0, OTHER) for hour in range(6, 13)]
    reading = read([*connection.packets, *hours])
    rows = reading.activity[reading.activity["protocol"] == 6]
    assert rows["marks"].tolist() == [OPENED | ANSWERED | PROVEN, 0, CLOSED]
    assert rows["tick"][-1] - rows["tick"][-2] == ESTABLISHED_IDLE_SECONDS + 1
    assert rows["src_packets"][-1] == 0


@pytest.mark.parametrize(
    "connection", [Connection().send(b"x"), Connection().open().segment(C, FIN | ACK)]
)
def test_a_half_closed_or_half_seen_connection_lingers(read, connection):
    packets = connection.packets
    assert read([*packets, (3000, packets[-1][1])]).flows.height == 1


def test_datagrams_further_apart_than_the_idle_time_are_two_flows(read):
    times = (0, IDLE_SECONDS, 2 * IDLE_SECONDS + 1)
    assert read([(time, OTHER) for time in times]).flows["src_packets"].to_list() == [2, 1]


@pytest.mark.parametrize(
    ("ports", "payload"),
    [((40000, 443), b"x"), ((5000, 1883), b"x"), ((50000, 9000), b"x"), ((9001, 9000), b"\xd0\0")],
)
def test_the_client_of_a_flow_first_seen_from_its_server(read, ports, payload):
    assert read(Connection(ports[1], client_port=ports[0]).reply(payload)).flow["src_ip"] == CLIENT


def test_a_reply_seen_first_but_not_an_announcement_has_its_receiver_as_client(read):
    reply = datagram(SERVER, CLIENT, (53, 40000))
    announcement = datagram(SERVER, "239.255.255.250", (1900, 40000))
    flows = read([(0, ethernet(reply)), (1, ethernet(announcement))]).flows
    assert flows["src_ip"].to_list() == [CLIENT, SERVER]


@pytest.mark.parametrize(
    ("client", "server", "echo", "unreachable"),
    [(CLIENT, SERVER, (8, 0), (3, 3)), ("2001:db8::2", "2001:db8::1", (128, 129), (1, 4))],
)
def test_icmp(read, client, server, echo, unreachable):
    probe = datagram(client, server)
    error = icmp(server, client, *unreachable, payload=probe[:48])
    frames = [icmp(client, server, echo[0]), icmp(server, client, echo[1]), probe, error]
    reading = read([(0, ethernet(frame)) for frame in frames])
    assert reading.marks == [OPENED | ANSWERED, OPENED | REFUSED, 0]
    assert reading.activity[["src_port", "dst_port"]].tolist()[::2] == [(echo[0], 0), unreachable]
    assert reading.flows["src_packets"].to_list() == [1, 1, 1]


@pytest.mark.parametrize(
    ("port", "greeting", "service"),
    [
        (902, b"SSH-2.0-OpenSSH\r\n", Service.LOGIN),
        (2121, b"220 ready\r\n", Service.LOGIN),
        (5901, b"RFB 003.008\n", Service.LOGIN),
        (4000, b"\xff\xfd\x18\xff\xfd\x20", Service.LOGIN),
        (3389, b"\x03\0\0\x13", Service.LOGIN),
        (22, b"\x16\x03\x03\0\1\2", Service.TLS),
        (80, b"HTTP/1.1 200 OK\r\n\r\n", Service.UNKNOWN),
    ],
)
def test_the_service_is_known_by_the_closing_row(read, port, greeting, service):
    last = read(Connection(port).open().reply(greeting).wait(2).close()).activity[-1]
    assert (last["marks"], last["service"]) == (CLOSED, service)


def test_statistics_equal_numpys(read):
    random = np.random.default_rng(1)
    connection = Connection(80).open()
    for size in random.integers(1, 900, 40):
        connection.wait(random.uniform(0, 2)).send(bytes(size), side=size % 2)
    flow = read(pcap(connection.packets, snap=60)).flow
    gaps = np.diff([time for time, _ in connection.packets])
    sizes = np.array([len(f) - 14 for _, f in connection.packets if f[29] == 10])
    for name in ("min", "max", "mean", "std"):
        assert flow[f"gap_{name}"] == pytest.approx(getattr(gaps, name)(), abs=2e-6)
        assert flow[f"src_size_{name}"] == pytest.approx(getattr(sizes, name)())
    assert (flow["src_bytes"], flow["psh_packets"]) == (sizes.sum(), 40)
    assert flow["start"].timestamp() == pytest.approx(START + 0.001, abs=1e-6)


def test_mqtt_totals_of_a_flow(read):
    connection = Connection().login().send(publish(body=b"12345") * 3, message(0xC0))
    flow = read(connection).flow
    assert (flow["mqtt_messages"], flow["mqtt_publishes"], flow["mqtt_published_bytes"]) == (
        6,
        3,
        15,
    )
    assert (flow["mqtt_client_id"], flow["mqtt_keep_alive"], flow["mqtt_version"]) == (
        "pump",
        60,
        4,
    )


def test_a_capture_of_one_direction_is_pointed_out(read):
    connection = Connection().login().send(*[publish()] * 9)
    reading = read([packet for packet in connection.packets if packet[1][29] == 10])
    assert "Only one direction was captured of 1 connection." in reading.notes
    assert len(reading.topics) == 9


def test_a_blind_ack_proves_nothing_even_if_a_later_guess_is_right(read):
    forged = Connection().segment(0, SYN).segment(1, SYN | ACK)
    forged.seq[1] += 7
    forged.segment(0, ACK)
    forged.seq[1] -= 7
    assert read(forged.segment(0, ACK)).marks == [OPENED | ANSWERED]
