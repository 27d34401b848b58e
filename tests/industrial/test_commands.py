"""What is reported of requests, on a small plant that is built here."""

import json

import pytest

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.judge import Judge
from flowwarden.packing import Packed
from flowwarden.sources.pcap.capture_source import CaptureSource
from tests.industrial import messages as m
from tests.industrial.messages import saved
from tests.industrial.substation_messages import iso
from tests.packets.build import MAC, START, Connection, arp, datagram, ethernet
from tests.packets.test_names import dhcp

MASTER, STRANGER, TANK, WELL = "10.0.0.2", "10.0.0.66", "10.0.0.11", "10.0.0.12"
LEARNED, LATER = 600, 1_000  # seconds
REFUSAL = m.modbus(0x83, data=b"\2")


def asking(client, server, at, *requests, port=502, reply=None, gap=0.1):
    connection = Connection(port, at=at, client=client, server=server, client_port=1024 + int(at))
    connection.open()
    for request in requests:
        connection.send(request).reply(reply or request).wait(gap)
    return connection


def polling(start, seconds, setpoint=lambda second: 3_000, master=MASTER):
    """The master reads both controllers, and now and then sets the tank's first register."""
    tank, well = (Connection(502, at=start, client=master, server=each) for each in (TANK, WELL))
    for second in range(0, seconds, 2):
        for connection in (tank, well):
            value = setpoint(second) if connection is tank else 40
            connection.now = start + second
            connection.send(m.modbus(3, 0, 1)).reply(m.registers(value))
        if second % 100 == 0:
            write = m.modbus(6, 0, setpoint(second))
            tank.send(write).reply(write)
    return tank, well


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    flowwarden.learn(saved(folder, *polling(0, LEARNED)), folder / "plant.fwm")
    return flowwarden.load(folder / "plant.fwm")


@pytest.fixture
def found(tmp_path, model):
    def scan(*connections, model=model, **options):
        incidents = find_incidents(
            saved(tmp_path, *polling(LATER, 120, **options), *connections), model
        )
        return [each for each in incidents if each.kind != "new-device"]

    return scan


def verdicts(incidents):
    return [(each.kind, each.severity) for each in incidents]


@pytest.mark.parametrize(
    ("client", "server", "request_", "expected"),
    [
        (MASTER, TANK, m.modbus(6, 0, 3_100), None),
        (MASTER, TANK, m.modbus(3, 5, 1), None),
        (MASTER, TANK, m.modbus(6, 1, 1), ("unauthorized-command", "low")),
        (MASTER, TANK, m.modbus(4, 0, 1), ("unauthorized-command", "low")),
        (MASTER, WELL, m.modbus(6, 0, 1), ("unauthorized-command", "low")),
        (MASTER, TANK, m.modbus(5, 0, 0), ("unauthorized-command", "medium")),
        (MASTER, TANK, m.modbus(100, 0), ("unauthorized-command", "medium")),
        (WELL, TANK, m.modbus(6, 0, 3_000), ("unauthorized-command", "medium")),
        (WELL, TANK, m.modbus(3, 0, 1), ("new-conversation", "medium")),
        (STRANGER, TANK, m.modbus(3, 0, 1), ("unauthorized-command", "medium")),
        (MASTER, TANK, m.modbus(8, 4, 0), ("control-change", "medium")),
        (STRANGER, TANK, m.modbus(8, 1, 0), ("control-change", "high")),
    ],
)
def test_one_request(found, client, server, request_, expected):
    incidents = found(asking(client, server, LATER + 30, request_))
    assert verdicts(incidents) == ([expected] if expected else [])
    assert all((each.sources, each.targets) == ([client], [server]) for each in incidents)


def test_the_reason_is_in_an_engineers_words(found):
    (incident,) = found(asking(STRANGER, TANK, LATER + 30, m.S7_STOP, port=102, reply=b"\0"))
    why = "it has never spoken S7 to it before"
    assert incident.summary == f"{STRANGER} told {TANK} to stop its program (S7); {why}."


def test_a_callers_log_holds_no_chatter_of_libraries(found, caplog):
    caplog.set_level("INFO")
    assert found(asking(STRANGER, TANK, LATER + 31, m.modbus(5, 0, 0)))
    assert all(record.name.startswith("flowwarden") for record in caplog.records)


def test_the_reason_names_each_output(found):
    (incident,) = found(asking(MASTER, TANK, LATER + 30, *[m.modbus(5, n, 0) for n in range(6)]))
    assert "coil 0, unit 1 coil 1, unit 1 coil 2, unit 1 coil 3 and 2 more)" in incident.summary


@pytest.mark.parametrize("group", ["10.0.0.255", "255.255.255.255", "224.0.1.187"])
def test_a_broadcast_write_is_medium_and_discovery_is_low(tmp_path, found, group):
    def broadcast(client, at, message):
        return [(at, ethernet(datagram(client, group, (47_808, 47_808), message)))]

    who_is = m.bacnet(b"\x10\x08")
    model = flowwarden.learn(saved(tmp_path, *polling(0, LEARNED), broadcast(MASTER, 9, who_is)))
    (asked,) = found(broadcast(STRANGER, LATER + 9, who_is), model=model)
    (wrote,) = found(broadcast(STRANGER, LATER + 9, m.BACNET_WRITE), model=model)
    assert (asked.severity, wrote.severity) == ("low", "medium")
    assert f"told every device at {group} to write" in wrote.summary


def test_a_new_foreign_device_is_only_a_new_reader(tmp_path, found):
    def registering(start):
        register = b"\x81\5\0\6\0\x3c"
        frame = ethernet(datagram(STRANGER, TANK, (47_808, 47_808), register))
        return [(start + 10 * n, frame) for n in range(15)]

    incidents = find_incidents(saved(tmp_path, *polling(0, LEARNED), registering(400)))
    assert verdicts(incidents) == [("unauthorized-command", "low")]
    assert verdicts(found(registering(LATER))) == [("unauthorized-command", "medium")]


def test_a_controller_that_refuses_every_poll(found):
    refused = asking(MASTER, TANK, LATER, *[m.modbus(3, 0, 1)] * 600, reply=REFUSAL, gap=1)
    (incident,) = (each for each in found(refused) if each.kind != "silence")
    assert "requests fail" in incident.summary


def test_habits_follow_a_master_to_its_new_address(tmp_path):
    def at(address, time, card):
        return [(time, arp(1, address, TANK, bytes([2, 0, 0, 0, 1, card])))]

    def commands(incidents):
        return [(i.sources, i.severity) for i in incidents if i.kind == "unauthorized-command"]

    moved, rare = "10.0.0.77", m.modbus(5, 0, 0)
    first = saved(tmp_path, at(MASTER, 0, 1), *polling(0, LEARNED), asking(MASTER, TANK, 9, rare))
    model = flowwarden.learn(first)
    traffic = (
        *(at(MASTER, LATER - 1, 1), *polling(LATER, 20)),
        *(at(moved, LATER + 30, 1), *polling(LATER + 31, 1_500, master=moved)),
        *(at(MASTER, LATER + 400, 2), asking(MASTER, TANK, LATER + 800, m.modbus(6, 0, 3_000))),
    )
    judge, incidents = judged(model, saved(tmp_path, *traffic), learning=True)
    assert commands(incidents) == [([MASTER], "medium")]
    later = asking(moved, TANK, 5_000, rare), asking(MASTER, TANK, 5_001, rare)
    incidents = find_incidents(saved(tmp_path, *later), judge.learned_model())
    assert commands(incidents) == [([MASTER], "medium")]


def test_dhcp_gives_the_masters_old_address_away_at_once(tmp_path):
    def leased(address, time, card):
        return [(time, dhcp(5, address).replace(MAC, bytes([2, 0, 0, 0, 1, card])))]

    model = flowwarden.learn(saved(tmp_path, leased(MASTER, 0, 1), *polling(0, LEARNED)))
    traffic = (
        *(leased(MASTER, LATER, 1), *polling(LATER, 20)),
        *(leased("10.0.0.77", LATER + 30, 1), *polling(LATER + 31, 500, master="10.0.0.77")),
        *(leased(MASTER, LATER + 60, 2), asking(MASTER, TANK, LATER + 70, m.modbus(6, 0, 3_000))),
    )
    incidents = find_incidents(saved(tmp_path, *traffic), model)
    assert [each.sources for each in incidents if each.severity != "low"] == [[MASTER]]


def test_with_no_model_only_changes_to_a_controller_are_told(found):
    writes = asking(STRANGER, TANK, LATER + 30, m.modbus(5, 0, 0), m.modbus(8, 1, 0))
    assert verdicts(found(writes, model=None)) == [("control-change", "low")]


def test_a_command_that_comes_again_is_reported_again(found):
    again = (asking(STRANGER, TANK, LATER + at, m.modbus(5, 0, 0)) for at in (10, 200, 2_000))
    first, second = found(*again)
    assert first.end - first.start > 189e9 and second.severity == "medium"
    assert "never spoken" in first.summary and "no habit of it" in second.summary


@pytest.mark.parametrize(("client", "severity"), [(MASTER, "low"), (STRANGER, "medium")])
def test_one_early_read_makes_nobody_a_master(tmp_path, client, severity):
    read, write = m.modbus(3, 0, 1), m.modbus(5, 0, 0)
    visits = asking(client, TANK, 100, read), asking(client, TANK, 500, write)
    incidents = find_incidents(saved(tmp_path, *polling(0, LEARNED), *visits))
    assert verdicts(incidents) == [("unauthorized-command", severity)]


SWEEPS = {
    "refused, from unit 1 holding register 100 to": [m.modbus(3, 100 + n, 1) for n in range(80)],
    "one station after another": [m.modbus(3, 0, 1, unit=2 + n) for n in range(80)],
}


@pytest.mark.parametrize("words", SWEEPS)
@pytest.mark.parametrize("client", [STRANGER, MASTER])
@pytest.mark.parametrize("options", [{}, {"model": None}])
def test_a_sweep_is_one_scan(found, words, client, options):
    (incident,) = found(asking(client, TANK, LATER + 9, *SWEEPS[words], reply=REFUSAL), **options)
    assert (incident.kind, incident.severity, incident.sources) == ("scan", "medium", [client])
    assert words in incident.reasons[0].text


def test_a_sweep_of_stations_that_stay_silent(found):
    sweep = Connection(502, at=LATER + 9, client=STRANGER, server=TANK).open()
    (incident,) = found(sweep.send(*SWEEPS["one station after another"]), model=None)
    assert "that got no answer" in incident.reasons[0].text


def test_a_master_with_many_points_and_some_stale_ones_is_no_sweep(found):
    master = Connection(502, at=LATER, client=MASTER, server=TANK, client_port=999).open()
    for point in [*range(200)] * 3:
        master.send(m.modbus(3, point, 1)).reply(m.registers(1) if point % 5 else REFUSAL).wait(0.1)
    assert found(master, model=None) == []


def test_a_sweep_cannot_hide_a_command(found):
    sweep = [m.modbus(3, n, 1) for n in range(2_000)]
    incidents = found(
        asking(STRANGER, TANK, LATER + 9, *sweep, m.modbus(5, 0, 0), reply=REFUSAL, gap=0)
    )
    assert any("write a coil" in reason.text for each in incidents for reason in each.reasons)
    assert "unauthorized-command" in [each.kind for each in incidents]


def test_a_flood_of_the_usual_write(found):
    flood = asking(MASTER, TANK, LATER + 9, *[m.modbus(6, 0, 3_000)] * 1_000, gap=0.01)
    assert [each.kind for each in found(flood) if each.severity != "low"] == ["flood"]


def test_a_strangers_flood_of_writes_is_one_incident(found):
    (incident,) = found(
        asking(STRANGER, TANK, LATER + 9, *[m.modbus(6, 0, 3_000)] * 2_000, gap=0.01)
    )
    assert incident.kind == "unauthorized-command"
    assert any("2,000 writes" in reason.text for reason in incident.reasons)


def test_an_unheard_of_setpoint(found):
    assert found(setpoint=lambda second: 3_300) == []
    (incident,) = found(setpoint=lambda second: 3_000 if second < 100 else 9_000)
    assert (incident.kind, incident.severity) == ("sensor-anomaly", "medium")
    assert incident.sources == [MASTER]
    assert incident.targets == [f"{TANK} modbus unit 1 holding register 0"]
    assert "register 0 was 9,000" in incident.reasons[0].text


def test_a_log_of_requests_alone_is_learned_and_says_nothing_of_other_protocols(tmp_path, found):
    def log(*requests):
        ends = {"id.orig_p": 40_000, "id.resp_h": TANK, "id.resp_p": 502}
        rows = ({"ts": START + at, "id.orig_h": by, "func": what} for at, by, what in requests)
        (path := tmp_path / "modbus.log").write_text(
            "".join(json.dumps(r | ends) + "\n" for r in rows)
        )
        return path

    polls = [(at, MASTER, "READ_HOLDING_REGISTERS") for at in range(0, LEARNED, 2)]
    model = flowwarden.learn(log((0, MASTER, "WRITE_SINGLE_REGISTER"), *polls))
    incidents = find_incidents(log(*polls, (LEARNED, MASTER, "WRITE_SINGLE_COIL")), model)
    assert verdicts(incidents) == [("unauthorized-command", "medium")]
    incidents = found(asking(MASTER, TANK, LATER, m.S7_WRITE, port=102, reply=b"\0"), model=model)
    assert [each.targets for each in incidents] == [[WELL]]  # which the log did not have


def judged(model, path, learning=False, **options):
    source = CaptureSource([path], **options)
    judge = Judge(model, source.info, learning=learning)
    return judge, judge.judge_all(source.batches())


def test_batches_do_not_matter(tmp_path, model):
    attacks = (
        asking(STRANGER, TANK, LATER + 9, *SWEEPS["one station after another"], reply=REFUSAL),
        asking(WELL, TANK, LATER + 20, *[m.modbus(5, 0, 0), m.modbus(8, 1, 0)] * 20, gap=0.7),
        asking(MASTER, TANK, LATER + 40, *[m.modbus(6, 1, 1)] * 9, gap=3),
    )
    path = saved(tmp_path, *polling(LATER, 120), *attacks)
    whole = judged(model, path)[1]
    assert len(whole) >= 3 and judged(model, path, batch_rows=4)[1] == whole


def test_what_was_reported_is_not_learned_and_what_is_rare_is_not_forgotten(tmp_path, model, found):
    def attack(start):
        return asking(STRANGER, TANK, start + 5, *[m.modbus(5, 0, 0)] * 10, gap=55)

    reading = asking(
        MASTER, TANK, LATER, *[m.modbus(3, 0, 1)] * 300, reply=m.registers(3_000), gap=2
    )
    judge, _ = judged(model, saved(tmp_path, reading, attack(LATER)), learning=True)
    restarted = Judge(model, CaptureSource.info, learning=True)
    restarted.restore(Packed.from_bytes(judge.pack().to_bytes()))
    incidents = found(attack(LATER), model=restarted.learned_model())
    commands = [each for each in incidents if each.kind == "unauthorized-command"]
    assert [(each.severity, each.sources) for each in commands] == [("medium", [STRANGER])]


def test_the_inventory_has_each_devices_operations(tmp_path, model):
    path = saved(
        tmp_path, *polling(LATER, 50), asking(STRANGER, TANK, LATER + 9, m.modbus(5, 7, 0))
    )
    (tank,) = (row for row in judged(model, path)[0].devices() if row["address"] == TANK)
    rows = {(o["peer"], o["operation"], o["object"], o["learned"]): o for o in tank["operations"]}
    poll = MASTER, "read holding registers", "unit 1 holding register 0", True
    write = MASTER, "write register", "unit 1 holding register 0", True
    assert rows.keys() == {poll, write, (STRANGER, "write coil", "unit 1 coil 7", False)}
    assert rows[poll]["last_seen"] - rows[poll]["first_seen"] == 48e9


def test_the_inventory_does_not_call_a_request_on_trial_learned(tmp_path):
    path = saved(tmp_path, *polling(0, LEARNED), asking(MASTER, TANK, 500, m.modbus(5, 7, 0)))
    judge, _ = judged(SiteModel.builtin(), path, learning=True)
    (tank,) = (row for row in judge.devices() if row["address"] == TANK)
    assert [o["operation"] for o in tank["operations"] if not o["learned"]] == ["write coil"]


def test_the_inventory_names_what_is_not_read(tmp_path):
    ethercat = MAC + MAC + b"\x88\xa4" + bytes(50)
    s7_plus = Connection(102, client=MASTER, server=WELL).open().send(iso(b"\x17\3\3" + bytes(9)))
    path = saved(tmp_path, *polling(0, 9), s7_plus, [(0, arp(1, TANK, MASTER)), (1, ethercat)])
    protocols = dict(flowwarden.devices(path).select("address", "protocols").rows())
    assert {"EtherCAT (not read)", "modbus"} <= set(protocols[TANK])
    assert (
        "Encrypted S7comm-plus (not read)" in protocols[WELL]
        and "EtherCAT (not read)" not in protocols[WELL]
    )
