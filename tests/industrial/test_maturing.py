"""A plant with no model: its habits judge as they mature, and an intruder cannot train them."""

from datetime import timedelta

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.errors import InputError
from flowwarden.network.detection_checks import check_detection
from flowwarden.network.operations.commands import Commands
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.industrial import messages as m
from tests.industrial.messages import saved
from tests.industrial.test_commands import MASTER, STRANGER, TANK, WELL, asking, polling
from tests.packets.build import Connection

READ, COIL, RESTART = m.modbus(3, 0, 1), m.modbus(5, 7, 0xFF00), m.modbus(8, 1, 0)


@pytest.fixture
def scan(tmp_path):
    def incidents(*connections, seconds=900, site=None, **options):
        if site:
            (config := tmp_path / "site.toml").write_text(site)
            options["config"] = config
        capture = saved(tmp_path, *polling(0, seconds), *connections)
        return [each for each in find_incidents(capture, **options) if each.kind != "new-device"]

    return incidents


def serious(incidents):
    return [(each.kind, *each.sources) for each in incidents if each.severity != "low"]


@pytest.mark.parametrize(
    ("client", "request_", "kind"),
    [
        (MASTER, COIL, None),  # Steady polling does not show which commands are rare.
        (STRANGER, READ, None),
        (MASTER, RESTART, "control-change"),
        (STRANGER, COIL, "unauthorized-command"),
        (WELL, COIL, "unauthorized-command"),
    ],
)
def test_what_ten_minutes_of_polling_prove(scan, client, request_, kind):
    assert serious(scan(asking(client, TANK, 600, request_))) == [(kind, client)] * bool(kind)


def test_nothing_is_strange_in_the_first_minutes(scan):
    assert serious(scan(asking(STRANGER, TANK, 30, COIL))) == []


def test_after_a_day_the_masters_first_write_is_medium(tmp_path):
    poll = Connection(502, at=0, client=MASTER, server=TANK)
    for second in range(0, 90_000, 60):
        poll.now = second
        poll.send(READ).reply(m.registers(40))
    early, late = (
        serious(find_incidents(saved(tmp_path, poll, write)))
        for write in (
            Connection(502, at=at, client=MASTER, server=TANK, client_port=2000)
            .open()
            .send(COIL)
            .reply(COIL)
            for at in (80_000, 88_000)
        )
    )
    assert (early, late) == ([], [("unauthorized-command", MASTER)])


def test_without_learning_nothing_matures(scan):
    assert serious(scan(asking(STRANGER, TANK, 600, COIL), learn_for=timedelta(0))) == []


def test_many_new_reads_do_not_make_control_ordinary(scan):
    reads = [asking(MASTER, TANK, 300 + 9 * n, m.modbus(4, 100 * n, 1)) for n in range(30)]
    found = scan(*reads, asking(MASTER, TANK, 700, RESTART))
    assert serious(found) == [("control-change", MASTER)]


def test_strangers_lower_nobodys_maturity(scan):
    readers = [asking(f"10.0.0.{100 + n}", TANK, 300 + 9 * n, READ) for n in range(15)]
    found = scan(*readers, asking(STRANGER, TANK, 800, COIL))
    assert serious(found) == [("unauthorized-command", STRANGER)]


def test_reading_first_does_not_make_an_intruder_a_master(scan):
    reads = asking(STRANGER, TANK, 300, *[READ] * 200, gap=2)
    found = scan(reads, asking(STRANGER, TANK, 800, COIL))
    assert serious(found) == [("unauthorized-command", STRANGER)]


@pytest.mark.parametrize("attacks", [False, True])
def test_what_is_on_trial_is_withdrawn_when_its_source_attacks(scan, attacks):
    reads = [asking(STRANGER, TANK, at, READ) for at in (400, 1900)]
    found = scan(*reads, *[asking(STRANGER, WELL, 800, COIL)] * attacks, seconds=2000)
    of_reads = [each for each in found if each.targets == [TANK]]
    assert len(of_reads) == 1 + attacks


def test_what_was_reported_is_reported_again(scan):
    writes = [asking(STRANGER, TANK, at, COIL) for at in (600, 1600, 2600)]
    assert serious(scan(*writes, seconds=2700)) == [("unauthorized-command", STRANGER)] * 3


def test_control_is_never_learned_into_silence(scan):
    found = scan(*(asking(MASTER, TANK, at, RESTART) for at in (20, 1000, 2000)), seconds=2100)
    assert [each.kind for each in found] == ["control-change"] * 3


def test_a_critical_device_raises_only_what_a_settled_habit_shows(scan, tmp_path):
    site, write = f'[[device]]\naddress = "{TANK}"\ncritical = true\n', (STRANGER, TANK, 600, COIL)
    (young,) = scan(asking(*write), site=site)
    model = flowwarden.learn(saved(tmp_path, *polling(-700, 600)))
    (vouched,) = scan(asking(*write), site=site, model=model)
    assert (young.severity, young.is_provisional) == ("medium", True)
    assert (vouched.severity, vouched.is_provisional) == ("high", False)


@pytest.mark.parametrize(
    ("severity", "expected"),
    [('"high"', ["high"]), ('["off", "low", "high"]', ["low"]), ('"off"', [])],
)
def test_the_site_file_tunes_a_row(scan, severity, expected):
    site = f'[[tune]]\nevidence = "strangers_write"\nseverity = {severity}\n'
    found = scan(asking(STRANGER, TANK, 600, COIL), site=site)
    assert [each.severity for each in found if each.kind == "unauthorized-command"] == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('evidence = "stranger_write"\nseverity = "low"', "is it strangers_write"),
        ('evidence = "strangers_write"\nseverity = "urgent"', "must be low, medium, high or off"),
        ('evidence = "strangers_write"\nspeed = 3', "has no speed; it has severity, hold"),
        ('evidence = "strangers_write"\nhold = -3', "above 0"),
    ],
)
def test_a_wrong_tune_is_refused_in_plain_words(scan, lines, message):
    with pytest.raises(InputError, match=message):
        scan(seconds=10, site=f"[[tune]]\n{lines}\n")


def test_batches_and_restarts_do_not_matter(tmp_path):
    acts = (STRANGER, TANK, 400, COIL), (MASTER, WELL, 500, RESTART), (WELL, TANK, 800, COIL)
    capture = saved(tmp_path, *polling(0, 900), *(asking(*act) for act in acts))
    assert len(serious(check_detection(Commands, CaptureSource([capture]).batches()))) == 3
