"""Zeek's dhcp.log gives the devices of its conn.log their MAC addresses and names."""

import json

import pytest

import flowwarden
from flowwarden.records import Sight
from flowwarden.sources.recognise import open_source
from tests.logs.helpers import T0, ZEEK_HEADER, zeek_line

FIELDS = "ts uids client_addr server_addr mac host_name requested_addr assigned_addr msg_types"
LEASES = [
    (T0, "C1", "-", "10.0.0.254", "00:1b:1b:00:00:05", "pump", "-", "10.0.0.5", "REQUEST,ACK"),
    (T0 + 1, "C2", "-", "-", "00:1b:1b:00:00:66", "asker", "10.0.0.1", "-", "REQUEST"),
]


def as_tsv():
    lines = ["#separator \\x09", "#path\tdhcp", "\t".join(["#fields", *FIELDS.split()])]
    return "\n".join(lines + ["\t".join(map(str, lease)) for lease in LEASES]) + "\n"


def as_json():
    rows = [
        {k: v for k, v in zip(FIELDS.split(), each, strict=True) if v != "-"} for each in LEASES
    ]
    return "".join(json.dumps(r | {"msg_types": r["msg_types"].split(",")}) + "\n" for r in rows)


@pytest.mark.parametrize("form", [as_tsv, as_json])
def test_only_an_acknowledged_lease_names_a_device(tmp_path, form):
    paths = [tmp_path / "conn.log", tmp_path / "dhcp.log"]
    paths[0].write_text(ZEEK_HEADER + zeek_line(ts=T0 + 5))
    paths[1].write_text(form())
    assert flowwarden.devices(paths).select("address", "mac", "name").rows() == [
        ("10.0.0.1", "", ""),
        ("10.0.0.5", "00:1b:1b:00:00:05", "pump"),
    ]
    assert Sight.MQTT not in open_source(paths).info.sees
