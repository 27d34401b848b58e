"""What devices say about themselves, in each protocol."""

import pytest

from flowwarden.protocols.descriptions import MAX_FACT, facts_in
from flowwarden.records import UDP, Application, EventKind, Stated
from tests.industrial import substation_messages as m
from tests.industrial.identity_messages import IDENTITIES
from tests.industrial.messages import saved
from tests.packets.build import SERVER
from tests.packets.reading import Reading
from tests.protocols.samples import alternating, packets_of

R7 = {"model": "R7", "firmware": "2.1", "serial": "S1"}
CIP = {"model": "R7 PLC", "firmware": "2.01", "serial": "0x00000051", "role": "controller"}
EXPECTED = {
    "modbus": {"vendor": "Maker", "model": "R7", "firmware": "2.1"},
    "dnp3": R7,
    "s7": R7 | {"firmware": "V2.1.0"},
    "enip list": CIP,
    "enip module": CIP,
    "bacnet": R7,
    "mms": R7 | {"vendor": "Maker"},
    "s7plus": {"model": "6ES7 214-1AG40-0XB0", "firmware": "V4.2", "role": "controller"},
}


def facts(application, field, text):
    found = facts_in(application, Stated(field), text.encode())
    return {name.name.lower(): value for name, value in found.items()}


def stated(folder, conversation):
    reading = Reading([saved(folder, packets_of(conversation))])
    assert set(reading.of(EventKind.STATEMENT, "src")) == {SERVER}
    statements = reading.of(EventKind.STATEMENT, "application", "code", "text")
    return {name: value for each in statements for name, value in facts(*each).items()}


@pytest.mark.parametrize("name", IDENTITIES)
def test_a_plant_protocols_reply(tmp_path, name):
    transport, port, *sent = IDENTITIES[name]
    assert stated(tmp_path, alternating(port, *sent, transport=transport)) == EXPECTED[name]


def test_an_announcement(tmp_path):
    mdns = m.mdns_text(b"Model=C-8", b"fw_ver=2.1", b"md=0,1,2", b"models=x", b"sn=")
    said = [
        stated(tmp_path, alternating(port, data, transport=UDP, client_port=port, first=1))
        for port, data in ((5353, mdns), (1900, m.SSDP_NOTICE))
    ]
    assert said == [
        {"model": "C-8", "firmware": "2.1"},
        {"model": "Gate", "firmware": "2.4", "role": "router"},
    ]


@pytest.mark.parametrize(
    ("application", "text", "expected"),
    [
        (
            Application.LLDP,
            "Siemens, SIMATIC S7, CPU1511-1 PN, 6ES7 511-1AK02-0AB0, HW: 1.0,"
            " FW: V2.9.2, S C-M1A23456",
            {"vendor": "Siemens", "model": "CPU1511-1 PN 6ES7 511-1AK02-0AB0", "role": "controller"}
            | {"firmware": "V2.9.2", "serial": "S C-M1A23456"},
        ),
        (
            Application.LLDP,
            "Acme Switch 2510, revision Q.11.17, S/N: AB1234",
            {"model": "Acme Switch 2510", "firmware": "Q.11.17", "serial": "AB1234"}
            | {"role": "switch"},
        ),
        (Application.LLDP, "Debian 12 Linux 6.1.0-18 #1 SMP", {"firmware": "Linux 6.1.0-18"}),
        (Application.LLDP, "sysDescr Not Set", {}),
        (Application.SSDP, "Linux/2.6, UPnP/1.0, Portable SDK for UPnP devices/1.6", {}),
        (Application.DHCP, "udhcp 1.22.1", {}),
        (Application.DHCP, "Acme IP Camera", {"model": "Acme IP Camera", "role": "camera"}),
    ],
)
def test_the_facts_in_a_description(application, text, expected):
    assert facts(application, Stated.DESCRIPTION, text) == expected


def test_stated_text_is_bounded_and_cannot_steer_a_terminal():
    found = facts(Application.MODBUS, Stated.FIRMWARE, "\x1b[2J\r\n" + "x" * 250)["firmware"]
    assert found.startswith("\\x1b[2J x") and len(found) == MAX_FACT
