"""Commands that are suspect on any site, each beside something ordinary that looks like it."""

import json

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.packing import Packed
from flowwarden.sources.pcap.capture_source import CaptureSource
from lab.plans import FOLDERS
from tests.industrial import messages as m
from tests.industrial.messages import saved
from tests.industrial.test_commands import (
    LATER,
    LEARNED,
    MASTER,
    STRANGER,
    TANK,
    asking,
    judged,
    polling,
    verdicts,
)
from tests.packets.build import Connection, datagram, ethernet

SWEEP, CHANGE = ("unauthorized-command", "medium"), ("control-change", "medium")
COILS = [m.modbus(5, n, 0) for n in range(30)]
DONE, CLASSES = m.dnp3(129, b"\0\0"), b"\x3c\2\6"
RESTART, SILENCE, POLL = m.dnp3(13), m.dnp3(21, CLASSES), m.dnp3(1, CLASSES)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return flowwarden.learn(saved(tmp_path_factory.mktemp("plant"), *polling(0, LEARNED)))


@pytest.fixture
def serious(tmp_path):
    def scan(*parts, model=None):
        incidents = find_incidents(saved(tmp_path, *parts), model)
        return [each for each in incidents if each.severity != "low"]

    return scan


def dnp3(at, *requests, server=TANK, gap=1):
    return asking(MASTER, server, at, *requests, port=20_000, reply=DONE, gap=gap)


@pytest.mark.parametrize("gap", [0.01, 3])
def test_a_sweep_of_writes(serious, gap):
    (incident,) = serious(asking(STRANGER, TANK, 0, *COILS, gap=gap))
    assert (incident.kind, incident.severity) == SWEEP and incident.is_provisional
    assert f"wrote to 30 objects of {TANK}, one after another" in incident.summary


def test_writing_each_object_twice_is_no_cycle(serious):
    twice = [write for write in COILS for _ in range(2)]
    assert verdicts(serious(asking(STRANGER, TANK, 0, *twice, gap=1))) == [SWEEP]


@pytest.mark.parametrize(("period", "gap"), [(2, 0.01), (60, 1.5), (900, 0.01)])
def test_a_master_that_writes_many_setpoints_in_each_cycle(serious, period, gap):
    assert serious(*(asking(MASTER, TANK, n * period, *COILS, gap=gap) for n in range(3))) == []


@pytest.mark.parametrize(("until", "expected"), [(70, []), (600, [SWEEP])])
def test_two_rounds_are_a_cycle_only_if_the_input_ends_there(serious, until, expected):
    on_and_off = [m.modbus(5, n, value) for value in (0xFF00, 0) for n in range(30)]
    found = serious(asking(STRANGER, TANK, 0, *on_and_off, gap=1), *polling(0, until))
    assert verdicts(found) == expected


def test_a_cycle_that_writes_each_object_twice_goes_on_unseen(serious):
    twice = [write for write in COILS for _ in range(2)]
    assert serious(asking(MASTER, TANK, 0, *twice * 10, gap=1)) == []


def test_an_operator_who_works_one_output_after_another(serious):
    assert serious(asking(MASTER, TANK, 0, *COILS, gap=20)) == []


@pytest.mark.parametrize(
    ("count", "gap", "expected"), [(30, 0.01, []), (30, 3, [SWEEP]), (400, 0.01, [SWEEP])]
)
def test_a_polling_master_may_load_a_recipe_on_its_first_day(serious, count, gap, expected):
    recipe = asking(MASTER, TANK, 400, *(m.modbus(6, 100 + n, 1) for n in range(count)), gap=gap)
    assert verdicts(serious(*polling(0, 600), recipe)) == expected


def test_with_a_model_the_masters_sweep_is_reported_at_once(serious, model):
    sweep = asking(MASTER, TANK, LATER + 9, *(m.modbus(6, 100 + n, 1) for n in range(15)))
    (incident,) = serious(*polling(LATER, 30), sweep, model=model)
    assert "wrote to 15 objects" in incident.summary and not incident.is_provisional
    assert incident.detected_at - incident.start < 5e9


def test_a_sweep_is_remembered_across_a_restart(tmp_path):
    source = CaptureSource([saved(tmp_path, asking(STRANGER, TANK, 0, *COILS), *polling(9, 60))])
    judge, restarted = (Judge(SiteModel.builtin(), source.info, learning=True) for _ in range(2))
    assert not [incident for batch in source.batches() for incident in judge.feed(batch)]
    restarted.restore(Packed.from_bytes(judge.pack().to_bytes()))
    assert verdicts(restarted.finish())[-1] == SWEEP


@pytest.mark.parametrize("gap", [0.01, 40])
@pytest.mark.parametrize(("times", "expected"), [(3, []), (12, [CHANGE])])
def test_repeated_restarts(serious, gap, times, expected):
    incidents = serious(dnp3(0, *[RESTART] * times, gap=gap))
    assert verdicts(incidents) == expected
    assert all("make a cold restart 12 times" in each.summary for each in incidents)


def test_repeated_restarts_are_not_learned(tmp_path, serious):
    judge, _ = judged(
        SiteModel.builtin(),
        saved(tmp_path, *polling(0, LEARNED), dnp3(0, *[POLL, RESTART] * 12, gap=10)),
        learning=True,
    )
    assert verdicts(serious(dnp3(LATER, POLL, RESTART), model=judge.learned_model())) == [CHANGE]


def test_one_restart_each_for_many_controllers(serious):
    (incident,) = serious(*(dnp3(n, RESTART, server=f"10.0.0.{100 + n}") for n in range(12)))
    assert (incident.kind, incident.severity) == CHANGE


def test_turning_reports_off_again_and_again(serious):
    assert verdicts(serious(dnp3(0, *[POLL, SILENCE] * 12))) == [CHANGE]
    aside = (dnp3(5 + 20 * n, SILENCE) for n in range(12))
    assert verdicts(serious(dnp3(0, *[POLL] * 250), *aside)) == [CHANGE]


@pytest.mark.parametrize("session", [(SILENCE, POLL), (POLL, SILENCE)])
def test_a_master_that_turns_reports_off_in_each_session(serious, session):
    assert serious(*(dnp3(10 * n, *session) for n in range(30))) == []


def test_a_master_that_tries_to_start_a_dead_station(serious):
    master = Connection(20_000, client=MASTER, server=TANK).open()
    for _ in range(30):
        master.send(SILENCE).wait(5)
    assert serious(master) == []


def wrong_passwords(count):
    """For S7's "give password", as user data."""
    head = b"\0\1\x12"
    request = m.s7(head + b"\4\x11\x45\1\0", b"\xff\x09\0\x08" + bytes(8), role=7)
    refusal = m.s7(head + b"\x08\x12\x85\1\0\0\0\xd6\2", b"\x0a\0\0\0", role=7)
    return asking(STRANGER, TANK, 0, *[request] * count, port=102, reply=refusal, gap=2)


def test_guessing_a_controllers_password(serious):
    assert serious(wrong_passwords(3)) == []
    (incident,) = serious(wrong_passwords(20))
    assert (incident.kind, incident.severity) == ("brute-force", "medium")
    assert "had its password refused 20 times" in incident.reasons[0].text


def test_a_few_guesses_at_each_of_many_controllers(serious):
    def guess(number):
        server, ports = f"10.0.0.{100 + number // 3}", (47_808, 47_808)
        request = m.bacnet(bytes([0, 5, number, 20, 0x09, 1]))
        refusal = m.bacnet(bytes([0x50, number, 20, 0x91, 4, 0x91, 26]), b"\1\0")
        return [
            (number, ethernet(datagram(STRANGER, server, ports, request))),
            (number + 0.1, ethernet(datagram(server, STRANGER, ports, refusal))),
        ]

    (incident,) = serious(*map(guess, range(15)))
    assert any("password refused 15 times" in reason.text for reason in incident.reasons)


def test_stop_write_and_start_are_one_incident(serious, model):
    act = asking(STRANGER, TANK, LATER + 9, *COILS, m.umas(0x41), *COILS[:3], m.umas(0x40))
    (incident,) = serious(*polling(LATER, 30), act, model=model)
    assert (incident.kind, incident.severity) == ("control-change", "high")
    assert any("wrote to 30 objects" in reason.text for reason in incident.reasons)


def test_a_sweep_of_link_addresses_that_all_answer(serious):
    def roll_call():
        master = Connection(20_000, client=MASTER, server=TANK).open()
        for station in range(4, 54):
            master.send(m.dnp3_link(0xC9, station, 3)).reply(m.dnp3_link(0x0B, 3, station))
        return master

    (incident,) = serious(roll_call())
    assert incident.kind == "scan" and "one station after another" in incident.reasons[0].text
    assert serious(roll_call().send(POLL).reply(DONE)) == []


@pytest.mark.parametrize(("units", "expected"), [(60, []), (247, [("scan", "medium")])])
def test_reading_every_unit_id(serious, units, expected):
    client = Connection(502, client=MASTER, server=TANK).open()
    for unit in range(1, units + 1):
        client.send(m.modbus(3, 0, 1, unit=unit)).reply(m.registers(1, unit=unit))
    assert verdicts(serious(client)) == expected


def test_batches_do_not_matter(tmp_path):
    sweep, storm = asking(STRANGER, TANK, 3, *COILS, gap=1), dnp3(0, *[POLL, SILENCE] * 12)
    path, builtin = saved(tmp_path, sweep, storm, wrong_passwords(20)), SiteModel.builtin()
    whole = judged(builtin, path, learning=True)[1]
    assert len(whole) == 3 and judged(builtin, path, learning=True, batch_rows=4)[1] == whole


def test_the_labs_exercises_and_their_twins_with_no_model():
    def serious(name):
        found = find_incidents(FOLDERS["water"] / name)
        return sorted((each for each in found if each.severity != "low"), key=lambda i: i.start)

    recordings = json.loads((FOLDERS["water"] / "manifest.json").read_text())["recordings"]
    kinds = [label["kind"] for label in recordings["suspect.pcap.zst"]["attacks"]]
    assert [each.kind for each in serious("suspect.pcap.zst")] == kinds
    assert serious("twins.pcap.zst") == []
