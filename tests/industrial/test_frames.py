"""Protocols without IP: GOOSE and PROFINET DCP."""

import struct

import pytest

from flowwarden import read_operations
from flowwarden.api.scan import find_incidents
from flowwarden.records import ETHER, EventKind
from tests.industrial import substation_messages as m
from tests.industrial.messages import rows, saved, values
from tests.industrial.substation_messages import FORGER, GROUP, RELAY, frame
from tests.packets import build
from tests.packets.reading import Reading

HEARTBEAT = frame(m.GOOSE, m.goose(7, 3))
# By name: a link type, and the same frame in it
WRAPPINGS = {
    "plain": (1, HEARTBEAT),
    "tagged": (1, HEARTBEAT[:12] + b"\x81\0\x80\5" + HEARTBEAT[12:]),
    "HSR": (1, HEARTBEAT[:12] + b"\x89\x2f\0\0\0\1" + HEARTBEAT[12:]),
    "VXLAN": (1, build.ethernet(build.datagram(ports=(9, 4789), payload=b"\x08" * 8 + HEARTBEAT))),
    "cooked": (113, struct.pack("!3H", 2, 1, 6) + m.octets(RELAY) + bytes(2) + HEARTBEAT[12:]),
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_a_frame_is_a_flow_between_two_mac_addresses(tmp_path, name):
    link, data = WRAPPINGS[name]
    path = saved(tmp_path, [(0, data)], link=link)
    group = "ff:ff:ff:ff:ff:ff" if name == "cooked" else GROUP
    found = read_operations(path).select("src_ip", "dst_ip", "protocol", "operation", "object")
    assert found.rows() == [(RELAY, group, "goose", "publish", "Bay/LLN0$GO$Trip")]
    reading = Reading([path])
    assert reading.of(EventKind.PUBLICATION, "transaction", "address") == [(7, 3)]
    assert reading.activity[["protocol", "dst_port"]].tolist() == [(ETHER, m.GOOSE)]
    assert reading.summary.lines() == ["Read 1 packet; skipped none."]


def test_goose_values_are_readings_but_its_qualities_are_not(tmp_path):
    name = f"{RELAY} goose APPID 0x1001 value"
    trip = frame(m.GOOSE, m.goose(8, 0, trips=True))
    names, numbers = zip(*values(saved(tmp_path, [(0, HEARTBEAT), (1, trip)])), strict=True)
    assert numbers == (0, 2, 412.5, 1, 1, 0)
    assert names[:2] == names[3:5] == (f"{name} 0", f"{name} 1")
    assert names[2].startswith(f"{name} 3 in position ") and names[2] != names[5]


def test_a_goose_frame_that_was_cut_short_has_no_numbers_to_compare(tmp_path):
    reading = Reading([saved(tmp_path, [(0, HEARTBEAT)], snap=len(HEARTBEAT) - 3)])
    assert len(reading.of(EventKind.OPERATION, "code")) == 1
    assert not reading.of(EventKind.PUBLICATION, "code")


@pytest.mark.parametrize(
    ("blocks", "row"),
    [
        ([(0x0202, b"pump")], ("set name", "control", "pump")),
        (
            [(0x0501, b""), (0x0102, build.packed("10.0.0.9") + bytes(8)), (0x0502, b"")],
            ("set address", "control", "10.0.0.9"),
        ),
        ([(0x0503, b"\1\0")], ("flash light", "identify", None)),
        ([(0x0503, b"\1\0"), (0x0506, b"")], ("reset to factory", "control", None)),
    ],
)
def test_what_dcp_sets(tmp_path, blocks, row):
    request = frame(m.PROFINET, m.dcp(4, *blocks), FORGER, RELAY)
    refusal = frame(m.PROFINET, m.dcp(4, (0x0504, b"\6"), is_response=True), RELAY, FORGER)
    path = saved(tmp_path, [(0, request), (1, refusal)])
    assert rows(path) == [(4, *row, "not possible in operation")]


@pytest.mark.parametrize(("allowed", "count"), [(FORGER.upper(), 0), (RELAY, 1), ("fe80::/10", 1)])
def test_an_allow_rule_may_name_a_mac_address(tmp_path, allowed, count):
    rule = f'[[allow]]\nsource = "{allowed}"\nkind = "control-change"\n'
    (site := tmp_path / "site.toml").write_text(rule)
    path = saved(tmp_path, [(0, frame(m.PROFINET, m.dcp(4, (0x0202, b"pump")), FORGER, RELAY))])
    assert len(find_incidents(path, config=site)) == count


def test_profinets_cyclic_frames_are_only_counted(tmp_path):
    reading = Reading([saved(tmp_path, [(0, frame(m.PROFINET, b"\x80\0" + bytes(44)))])])
    assert reading.summary.skipped == {"PROFINET RT": 1} and not len(reading.activity)
