"""Two VLANs that reuse addresses share nothing."""

import json

import pytest

from flowwarden.incidents.lessons import NORMAL, Label, Lessons
from flowwarden.incidents.signatures import Signature
from flowwarden.network.judge import Judge
from flowwarden.records import Application, Effect, EventKind
from tests.network.traffic import CAPTURE, Traffic, _ends

MASTER, PLC = "10.0.0.2", "10.0.0.11"
READ, WRITE = (3, Effect.READ), (5, Effect.WRITE)


def ask(traffic, at, vlan, request):
    traffic.flow(at, MASTER, PLC, 502, 7, vlan=vlan)
    more = {"code": request[0], "effect": request[1], "application": Application.MODBUS}
    traffic.event(at, EventKind.OPERATION, MASTER, vlan=vlan, **more, **_ends(MASTER, PLC, 502))
    return traffic


def cells(start, vlans=(10, 20), is_routed=False):
    """Both masters read, and only that of VLAN 10 writes."""
    traffic = Traffic()
    for vlan in vlans:
        for number, address in enumerate((MASTER, PLC)):
            mac = 0x020000000000 + number + 256 * vlan * (not is_routed)
            traffic.event(start, EventKind.FRAME_SOURCE, address, value=mac, vlan=vlan)
        for at in range(start, start + 900, 5):
            ask(traffic, at, vlan, WRITE if vlan == 10 and at % 100 == 0 else READ)
    return traffic


@pytest.fixture(scope="module")
def model():
    return cells(-1000).learn()


@pytest.mark.parametrize("vlans", [(10, 20), (20, 10)])
@pytest.mark.parametrize("ticks_each", [3, 1000])
def test_a_reader_may_not_write_as_its_namesake_does(model, vlans, ticks_each):
    assert cells(0, vlans).scan(model, ticks_each=ticks_each) == []
    (incident,) = ask(cells(0, vlans), 500, 20, WRITE).scan(model, ticks_each=ticks_each)
    assert (incident.kind, incident.sources, incident.targets) == (
        "unauthorized-command",
        [MASTER],
        [PLC],
    )
    assert "VLAN 20" in incident.summary
    assert incident.filter.startswith(f"vlan.id==20 && (ip.addr=={MASTER} ")
    assert ":ffff:" not in json.dumps(incident.to_json())


def test_a_label_on_the_address_holds(model):
    traffic, judge = ask(cells(0), 500, 20, WRITE), Judge(model, CAPTURE)
    (incident,) = traffic.scan(model)
    judge.teach(Lessons([Label(NORMAL, Signature.from_json(incident.to_json()))]))
    assert judge.judge_all(traffic.batches()) == []
    assert sorted(row["address"] for row in judge.devices()) == sorted([MASTER, PLC] * 2)


def test_one_machine_on_two_vlans_is_one_device():
    model = cells(-1000, is_routed=True).learn()
    assert ask(cells(0, is_routed=True), 500, 20, WRITE).scan(model) == []


def test_a_models_description_tells_them_apart(model):
    listed = {device["address"] for device in model.describe()["devices"]}
    assert listed == {MASTER, PLC, f"{MASTER}@20", f"{PLC}@20"}
