import json
import string

import pytest

import flowwarden
from tests.conversations.home import CAMERA, CONTROLLER, DAY, LAPTOP, RESOLVER, Home, found

A, CNAME, NULL, TXT = 1, 5, 10, 16
DNS_TUNNEL = [("tunnel", "medium", [CAMERA], [RESOLVER])]


@pytest.mark.parametrize(
    ("kind", "size", "domain"),
    [
        (A, 60, "t.evil.co.uk"),
        (CNAME, 34, "evil.com"),
        (TXT, 50, "x.duckdns.org"),
        (NULL, 16, "a.b"),
    ],
)
def test_a_dns_tunnel_is_found_within_a_minute(kind, size, domain):
    home = Home()
    for at in range(60):
        home.lookup(at, CAMERA, f"{home.noise(size)}.{domain}", kind=kind)
    (incident,) = home.scan()
    assert found([incident]) == DNS_TUNNEL
    assert f'"{domain.removeprefix("t.")}"' in incident.summary


def test_a_download_through_short_names_is_found():
    home = Home()
    for at in range(30):
        home.lookup(at, CAMERA, f"{at}.evil.com", kind=TXT, size=450)
    assert found(home.scan()) == DNS_TUNNEL


def test_the_resolver_that_passes_a_tunnel_on_is_not_blamed():
    home = Home()
    for at in range(60):
        name = f"{home.noise(60)}.evil.com"
        home.lookup(at, CAMERA, name)
        home.lookup(at, "10.0.0.53", name)
    assert found(home.scan()) == DNS_TUNNEL


def test_cdns_reverse_lookups_and_repeats_are_quiet():
    home = Home()
    for at in range(1500):
        home.call(at, LAPTOP, CONTROLLER, name=f"{home.noise(52)}.edge.cdn.example.net")
        home.lookup(at, CAMERA, f"{home.noise(12)}.static.example.org", CONTROLLER)
        home.lookup(at, CAMERA, ".".join(home.noise(32)) + ".ip6.arpa", kind=12, rcode=3)
        home.lookup(at, CAMERA, f"{'a1' * 30}.example.com", kind=TXT, size=900)
    assert [each for each in found(home.scan()) if each[0] == "tunnel"] == []


def test_failed_lookups_count_only_if_they_are_random_domains():
    random, words, searched = Home(), Home(), Home()
    for at in range(60):
        noise = random.noise(14, string.ascii_lowercase)
        random.lookup(at, CAMERA, f"{noise}.com", rcode=3)
        words.lookup(at, CAMERA, f"gardencentre{at}.com", rcode=3)
        searched.lookup(at, CAMERA, f"{noise}.{'lan' if at % 2 else 'example.com'}", rcode=3)
    assert found(random.scan()) == [("command-and-control", "medium", [CAMERA], [RESOLVER])]
    assert (found(words.scan()), found(searched.scan())) == ([], [])


def test_pings_that_carry_new_data_are_a_tunnel_and_others_are_not():
    tunnel, honest = Home(), Home()
    for at in range(200):
        tunnel.ping(at, tunnel.chance.randbytes(tunnel.chance.randrange(40, 200)))
        honest.ping(at, honest.chance.randbytes(16) + bytes(1400))
        honest.ping(at, bytes(100 + 4 * at), server=LAPTOP)
        honest.ping(at, honest.chance.randbytes(56), server=RESOLVER)
    assert found(tunnel.scan()) == [("tunnel", "medium", [CAMERA], [CONTROLLER])]
    assert found(honest.scan()) == []


def test_learn_excepts_a_standing_tunnel_for_that_device_alone():
    def reporting(client, start, end):
        home = Home().live(start, end)
        home.chance.seed(start)
        for at in range(start, end, 30):
            home.lookup(at, client, f"{home.noise(60)}.scanner.example", kind=TXT)
        return home

    learned = reporting(LAPTOP, -DAY // 4, 0)
    model = learned.learner().learned_model()
    assert found(reporting(LAPTOP, 0, 3600).scan(model)) == []
    assert found(reporting(CAMERA, 0, 3600).scan(model)) == DNS_TUNNEL
    assert found(reporting(LAPTOP, 0, 3600).scan(learned.learner(None, False).learned_model()))


@pytest.mark.parametrize(("size", "every", "rcode"), [(30, 1, 3), (48, 60, 0), (63, 300, 0)])
def test_a_tunnel_of_short_names_or_a_slow_one_is_one_incident(size, every, rcode):
    home = Home()
    for at in range(0, 150 * every, every):
        home.lookup(at, CAMERA, f"{home.noise(size)}.evil.com", rcode=rcode)
    assert found(home.scan()) == DNS_TUNNEL


def test_a_wildcard_and_the_names_of_pods_are_quiet():
    home = Home()
    for at in range(300):
        home.lookup(at, CAMERA, f"{home.noise(30)}.wild.example.com", CONTROLLER)
        home.lookup(at, LAPTOP, f"{home.noise(50)}.default.svc.cluster.local", rcode=3)
    assert found(home.scan()) == []


def test_a_download_shows_in_the_answers_that_a_log_quotes(tmp_path):
    ends = {"id.orig_h": CAMERA, "id.orig_p": 40000, "id.resp_h": RESOLVER, "id.resp_p": 53}
    lookup = ends | {"proto": "udp", "trans_id": 1, "qtype": TXT, "rcode": 0}
    for size, kinds in ((40, []), (600, ["tunnel"])):
        rows = (
            lookup | {"ts": 1.8e9 + at, "query": f"{at}.evil.com", "answers": ["x" * size]}
            for at in range(30)
        )
        (tmp_path / "dns.log").write_text("".join(json.dumps(row) + "\n" for row in rows))
        assert flowwarden.scan(tmp_path / "dns.log")["kind"].to_list() == kinds


def test_a_long_tunnel_is_not_retold_every_minute():
    home = Home()
    for at in range(0, DAY // 2, 30):
        home.lookup(at, CAMERA, f"{home.noise(60)}.evil.com")
    (incident,) = home.scan()
    assert incident.revision < 100


def test_short_labels_only_slow_the_finding_of_a_tunnel():
    home = Home()
    for at in range(300):
        home.lookup(at / 5, CAMERA, f"{home.noise(14)}.evil.com", kind=TXT)
    assert found(home.scan()) == DNS_TUNNEL


@pytest.mark.parametrize("form", ["tool.{}", "{}"])
def test_a_tunnel_needs_no_domain(form):
    home = Home()
    for at in range(80):
        home.lookup(at, CAMERA, form.format(home.noise(34)), kind=16)
    (incident,) = home.scan()
    assert (incident.kind, incident.sources) == ("tunnel", [CAMERA])
    assert "names with no domain" in incident.summary


def test_bare_host_names_are_no_tunnel():
    home = Home()
    for at in range(2000):
        home.lookup(at / 2, CAMERA, f"workstation-{at:05}.site1", rcode=3)
        home.lookup(at / 2, CAMERA, f"plc{at}", rcode=3)
    assert found(home.scan()) == []
