"""Who is blamed behind a load balancer, with PROXY headers and without."""

import pytest

from flowwarden import learn
from flowwarden.api.scan import find_incidents
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.packets.build import ACK, RST, SYN, Connection, connect, message, pcap, publish
from tests.protocols.samples import proxy_header

BALANCER, BROKER, GUESSER = "10.0.0.5", "10.0.0.10", "10.0.0.66"
ACCEPTED, REFUSED = message(0x20, b"\0\0"), message(0x20, b"\0\5")


def through(port, at, header, client_id, password="secret", answer=ACCEPTED):
    connection = Connection(client=BALANCER, server=BROKER, client_port=port, at=at).open()
    return connection.send(header + connect(client_id, user="u", password=password)).reply(answer)


def fleet(has_headers, seconds, count=6, at=0, first_port=40_000):
    """Each device logs in, and publishes every ten seconds."""
    devices = []
    for n in range(count):
        header = proxy_header(f"10.0.1.{n + 1}") * has_headers
        devices.append(device := through(first_port + n, at + n / count, header, f"meter-{n}"))
        for _ in range(seconds // 10):
            device.wait(10).send(publish(f"meters/{n}")).segment(1, ACK)
    return devices


def midway(connections):
    for each in connections:
        del each.packets[:5]
    return connections


def guessing(has_headers, at):
    headers = (proxy_header(GUESSER, 30_000 + n) * has_headers for n in range(80))
    return [
        through(50_000 + n, at + n / 4, header, "intruder", f"guess{n}", REFUSED).close()
        for n, header in enumerate(headers)
    ]


@pytest.fixture
def saved(tmp_path):
    def saved(connections, name="scanned"):
        packets = sorted((p for each in connections for p in each.packets), key=lambda p: p[0])
        (path := tmp_path / f"{name}.pcap").write_bytes(pcap(packets))
        return path

    return saved


@pytest.fixture
def site_file(tmp_path):
    (path := tmp_path / "site.toml").write_text(
        f'[[device]]\naddress = "{BALANCER}"\nrole = "proxy"\n'
    )
    return path


def serious(incidents):
    return [(each.kind, each.sources) for each in incidents if each.severity != "low"]


def test_a_header_is_believed_from_a_declared_or_learned_proxy_only(saved, site_file):
    model = learn(saved(fleet(True, 900), "normal"))
    attacked = saved(fleet(True, 120, at=1000) + guessing(True, 1060))
    assert serious(find_incidents(attacked, model)) == [("brute-force", [GUESSER])]
    assert serious(find_incidents(attacked, config=site_file)) == [("brute-force", [GUESSER])]
    assert serious(find_incidents(attacked)) == [("brute-force", [BALANCER])]


def test_a_judge_that_learns_by_itself_believes_no_header(saved):
    source = CaptureSource([saved(fleet(True, 900))])
    judge = Judge(SiteModel.builtin(), source.info, learning=True)
    judge.judge_all(source.batches())
    assert f"PROXY headers of {BALANCER} were not believed" in " ".join(judge.blind_spots())
    attacked = saved(guessing(True, 1000))
    assert serious(find_incidents(attacked, judge.learned_model())) == [("brute-force", [BALANCER])]


def test_clients_whose_headers_were_missed_do_not_accuse_the_proxy(saved):
    model = learn(saved(fleet(True, 900, count=150), "normal"))
    devices = midway(fleet(True, 120, count=150, at=1000))
    assert find_incidents(saved(devices), model) == []


def test_with_no_header_the_incident_names_the_client_id(saved):
    devices = fleet(False, 120)
    devices[3].send(*[publish("meters/3", bytes(500))] * 9000)
    incidents = find_incidents(saved(devices + guessing(False, 60)))
    summaries = {each.kind: each.summary for each in incidents}
    shared = f"The address {BALANCER} is shared by several clients; this was mostly the client"
    assert summaries["brute-force"].endswith(f'{shared} "intruder".')
    assert summaries["publish-flood"].endswith(f'{shared} "meter-3".')


def test_sessions_that_are_older_than_the_capture_show_a_shared_address(saved):
    (incident,) = find_incidents(saved(midway(fleet(False, 120)) + guessing(False, 60)))
    assert (
        'shared by several clients; this was mostly the client "intruder"'
        in incident.reasons[0].text
    )


def test_a_guesser_with_many_ids_shares_its_address_with_nobody(saved):
    tries = [
        through(50_000 + n, n / 4, b"", f"id-{n}", f"guess{n}", REFUSED).close() for n in range(400)
    ]
    (incident,) = find_incidents(saved(tries))
    assert "shared" not in incident.summary


@pytest.mark.parametrize(("tries_each", "expected"), [(3, []), (40, [("flood", [BALANCER])])])
def test_a_brokers_restart_is_no_flood_and_hides_none(saved, tries_each, expected):
    model = learn(saved(midway(fleet(False, 600, count=150)), "normal"))
    before = [device.close() for device in midway(fleet(False, 60, count=150, at=1000))]
    tries = [
        Connection(
            client=BALANCER, server=BROKER, client_port=10_000 + n, at=1062 + n / 50 / tries_each
        )
        for n in range(150 * tries_each)
    ]
    refused = [each.segment(0, SYN).segment(1, RST | ACK) for each in tries]
    after = fleet(False, 60, count=150, at=1066, first_port=41_000)
    assert serious(find_incidents(saved(before + refused + after), model)) == expected
