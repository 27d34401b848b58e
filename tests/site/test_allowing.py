from datetime import UTC, datetime

import pytest

import flowwarden
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.records import UDP
from flowwarden.site.schedules import WeeklyPeriod
from flowwarden.text import SECOND
from tests.conftest import ROOT
from tests.conversations.home import CAMERA, Home
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, START, Traffic, sensor
from tests.site.conftest import scanned
from tests.store.samples import incident

SCANNER = "192.0.2.5"
SITE = '[site]\nname = "north"\nnetworks = ["192.0.2.0/24"]\ntimezone = "Europe/Berlin"\n'
RULE = f'{SITE}[[allow]]\nsource = "{SCANNER}"\nkind = "scan"\n'


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() - START


def port_scan(traffic, start, source=SCANNER, target=BROKER):
    for port in range(2000, 2400):
        traffic.refused(start + (port - 2000) / 20, source, target, port)
    return traffic


def sweep(traffic, start, network="192.0.2", port=502):
    for host in range(30, 190):
        traffic.probe(start + host / 20, SCANNER, f"{network}.{host}", port)
    return traffic


def guess(traffic, start, source=SCANNER):
    for step in range(60):
        traffic.connect(start + step / 3, source, "probe", code=5, user=f"user{step}")
    return traffic


def kinds(incidents):
    return [(each.kind, each.sources) for each in incidents]


def test_a_schedule_follows_the_wall_clock_into_summer_time(known):
    """Berlin's clocks go forward on 28 March 2027."""
    inside = ["2027-03-27T21:10", "2027-03-28T20:10"]
    outside = ["2027-03-27T20:10", "2027-03-28T21:10"]
    traffic = Traffic()
    for time in inside + outside:
        port_scan(traffic, at(time))
    site = known(RULE + 'schedule = "22:00-23:00"\nreason = "nightly audit"')
    assert [each.start // SECOND - START for each in scanned(traffic, site)] == [*map(at, outside)]
    assert site.tally.by_rule == {"nightly audit": 2}
    assert [each.start // SECOND - START for each in site.tally.take_unsaved()] == [
        *map(at, inside)
    ]


@pytest.mark.parametrize("is_learned", [False, True])
@pytest.mark.parametrize("scan", [port_scan, sweep])
def test_an_allowed_scanner_is_quiet(known, model, is_learned, scan):
    traffic = scan(Traffic().run_plant(0, 1800), 300)
    for port in (22, 80, 443):
        traffic.session(310, SCANNER, sensor(1), port)
    assert "scan" in [each.kind for each in scanned(traffic, known(SITE))]
    assert kinds(scanned(traffic, known(RULE), model if is_learned else None)) == []


@pytest.mark.parametrize("is_learned", [False, True])
@pytest.mark.parametrize("delay", [-30, 0, 5, 60])
def test_its_password_guessing_is_always_reported(known, model, is_learned, delay):
    traffic = guess(port_scan(Traffic().run_plant(0, 1800), 300), 300 + delay)
    found = scanned(traffic, known(RULE), model if is_learned else None)
    assert kinds(found) == [("brute-force", [SCANNER])]
    assert found[0].severity != "low"


def test_its_upload_is_reported_even_during_the_scan(known, model):
    traffic = port_scan(Traffic().run_plant(0, 1800), 300, source=sensor(2))
    for second in range(300, 320):
        traffic.flow(
            second, sensor(2), BROKER, 1883, src_bytes=5_000_000, src_packets=4000, dst_packets=2000
        )
    found = scanned(traffic, known(RULE.replace(SCANNER, sensor(2))), model)
    assert kinds(found) == [("unusual", [sensor(2)])]


def test_its_flood_of_the_scanned_host_is_reported(known):
    traffic = port_scan(Traffic(), 0)
    for second in range(5, 15):
        traffic.flow(second, SCANNER, BROKER, 9, protocol=UDP, src_packets=5000, dst_packets=0)
    assert kinds(scanned(traffic, known(RULE))) == [("flood", [SCANNER])]


def test_recorded_scans_are_quiet_through_the_whole_of_scan(tmp_path):
    recordings, config = ROOT / "lab/recordings/train", tmp_path / "site.toml"
    config.write_text(
        '[site]\nname = "lab"\n[[allow]]\nsource = ["10.1.0.66", "10.1.0.104"]\nkind = "scan"'
    )
    model = flowwarden.learn(recordings / "normal.pcap.zst", config=config)
    for name in ("host-scan", "port-scan", "port-scan-slow"):
        path = recordings / f"{name}.pcap.zst"
        assert flowwarden.scan(path, model, config=config, state=tmp_path).is_empty()
    assert [each["kind"] for each in flowwarden.allowed(tmp_path)].count("scan") >= 3
    found = flowwarden.scan(recordings / "brute-force.pcap.zst", model, config=config)
    assert ("brute-force", "lab") in found["kind", "site"].rows()


def test_another_scanner_of_the_same_host_is_reported(known):
    traffic = port_scan(port_scan(Traffic(), 0), 0, source=INTRUDER)
    assert kinds(scanned(traffic, known(RULE))) == [("scan", [INTRUDER])]


@pytest.mark.parametrize(
    ("keys", "is_allowed"),
    [
        ('target = "192.0.2.0/24"', True),
        ('target = "192.0.2.0/25"', False),  # The first twenty targets are in it.
        ('service = "modbus"', True),
        ('service = ["tcp/500-510", 22]', True),
        ('service = "udp/502"', False),
        ("until = 2027-01-15", True),
        ("until = 2027-01-14", False),
        ("until = 2027-01-15T08:59:00", False),  # It is 09:00 in Berlin.
        ('schedule = ["Mon-Thu", "Sat, Sun"]', False),
    ],
)
def test_every_key_of_a_rule_must_hold(known, keys, is_allowed):
    assert (scanned(sweep(Traffic(), 0), known(RULE + keys)) == []) == is_allowed


@pytest.mark.parametrize("source", ["Audit box", "scanner", "192.0.2.0/28"])
def test_a_source_may_be_a_name_a_role_or_a_network(known, source):
    device = f'[[device]]\naddress = "{SCANNER}"\nname = "audit box"\nrole = "scanner"\n'
    assert scanned(sweep(Traffic(), 0), known(RULE.replace(SCANNER, source) + device)) == []


@pytest.mark.parametrize("is_told_normal", [False, True])
def test_what_is_allowed_is_never_learned(known, is_told_normal):
    traffic = Traffic().run_plant(-7200, 0)
    for start in range(-7100, -100, 120):
        port_scan(traffic, start, source=sensor(2))
    options = known(RULE.replace(SCANNER, sensor(2))).judge_options()
    judge = Judge(
        SiteModel.builtin(), CAPTURE, learning=True, is_told_normal=is_told_normal, **options
    )
    assert judge.judge_all(traffic.batches()) == []
    later = port_scan(Traffic().run_plant(0, 600), 100, source=sensor(2))
    (found,) = scanned(later, known(SITE), judge.learned_model())
    assert (found.kind, found.severity != "low") == ("scan", True)


def test_readings_are_allowed_only_while_the_whole_incident_is(known):
    site = known('[[allow]]\nkind = "sensor-anomaly"\nschedule = "11:00-12:30"')
    short = incident(kind="sensor-anomaly", sources=["level"], targets=["level"], flows=[])
    long = incident("long", kind="sensor-anomaly", end=short.end + 3600 * SECOND)
    assert site.applied_to([short, long]) == [long]


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("Sat 22:00-04:00", ["Sat 22:00", "Sun 03:59"], ["Sat 03:00", "Sun 04:00", "Sun 23:00"]),
        ("fri - mon", ["Fri 00:00", "Mon 23:59"], ["Tue 00:00", "Thu 23:59"]),
        ("Tuesdays, Thu 9:00\N{EN DASH}24:00", ["Tue 09:00", "Thu 23:59"], ["Wed 10:00"]),
    ],
)
def test_weekly_periods(text, inside, outside):
    def holds(when):
        day = 4 + ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"].index(when[:3])
        return WeeklyPeriod.parse(text).holds(datetime(2027, 1, day, int(when[4:6]), int(when[7:])))

    assert all(map(holds, inside)) and not any(map(holds, outside))


def test_a_critical_device_raises_the_severity_and_all_carry_the_site(known):
    traffic = Traffic()
    for step in range(30):
        traffic.connect(step, INTRUDER, "probe", code=5, user=f"user{step}")
    devices = (
        '[[device]]\naddress = "192.0.2.0/28"\ncritical = true\n'
        f'[[device]]\naddress = "{BROKER}"\nname = "line broker"\n'
    )
    (plain,), (found,) = scanned(traffic, known(SITE)), scanned(traffic, known(SITE + devices))
    assert (plain.severity, plain.critical, plain.site) == ("medium", False, "north")
    assert (found.severity, found.critical, found.names[BROKER]) == ("high", True, "line broker")
    assert found.summary.endswith("line broker is a critical device.")


def test_a_tunnel_is_allowed_by_its_domain_and_hides_no_other(known):
    home = Home()
    for second in range(60):
        for domain in ("scanner.example", "evil.example"):
            home.lookup(second, CAMERA, f"{home.noise(60)}.{domain}")
    (found,) = scanned(home, known('[[allow]]\nkind = "tunnel"\ntarget = "scanner.example"'))
    assert [reason.feature for reason in found.reasons] == ["dns_tunnel:evil.example"]
