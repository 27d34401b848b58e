"""Who is listed, at which MAC address and as what; and when that changes."""

import csv
import random
import subprocess
from collections import defaultdict
from ipaddress import ip_address

import pytest
from xopen import xopen

import flowwarden
from flowwarden.api.scan import find_incidents
from tests.industrial import messages as m
from tests.industrial import substation_messages as frames
from tests.industrial.identity_messages import ASK_MODBUS, modbus_identity
from tests.industrial.messages import saved
from tests.industrial.substation_messages import RELAY, frame, lldp, sent_by
from tests.packets import build

MASTER, PLC, ROUTER = "10.0.0.10", "10.0.0.21", "00:1b:1b:00:00:01"
PORT = RELAY[:-1] + "2"  # of the same device
NEIGHBOUR = "01:80:c2:00:00:0e"


def datagram(source, mac, at=0, target="10.0.0.255", port=123, ttl=64):
    packet = bytearray(build.datagram(source, target, (port, port)))
    packet[7 if ":" in source else 8] = ttl
    return sent_by(mac, [(at, build.ethernet(bytes(packet)))])


def announcement(at, description, sender=PORT, **options):
    return [(at, frame(frames.LLDP, lldp(description, **options), sender, NEIGHBOUR))]


def listed(folder, *parts, columns=("address", "mac")):
    return flowwarden.devices(saved(folder, *parts)).select(columns).rows()


def test_one_broadcast_lists_a_host_with_its_mac_address_and_protocol(tmp_path):
    found = listed(tmp_path, datagram(PLC, RELAY), columns=("address", "mac", "protocols", "role"))
    assert found == [(PLC, RELAY, ["ntp"], "time server")]


def test_a_routers_mac_address_is_not_given_to_the_hosts_behind_it(tmp_path):
    far = [p for at in range(0, 400, 5) for p in datagram("10.9.0.5", ROUTER, at, MASTER, 514, 63)]
    assert listed(tmp_path, far, datagram("10.0.0.1", ROUTER)) == [
        ("10.0.0.1", ROUTER),
        ("10.9.0.5", ""),
    ]


def test_link_local_addresses_belong_to_their_device(tmp_path):
    addresses = PLC, "169.254.3.4", "fe80::1234"
    sent = [datagram(a, RELAY, 0, "ff02::1" if ":" in a else "10.0.0.255") for a in addresses]
    ((address, others),) = listed(tmp_path, *sent, columns=("address", "addresses"))
    assert (address, set(others)) == (PLC, set(addresses))


@pytest.mark.parametrize(("count", "forges_macs"), [(3, False), (2000, False), (2000, True)])
def test_forged_sources_stay_out(tmp_path, count, forges_macs):
    chance = random.Random(0)
    forged = [
        datagram(
            f"10.7.{n // 250}.{n % 250 + 1}",
            f"02:{chance.randbytes(5).hex(':')}" if forges_macs else frames.FORGER,
            at=100 + n / 1000,
            target=PLC,
        )
        for n in range(count)
    ]
    assert listed(tmp_path, datagram(PLC, RELAY), *forged) == [(PLC, RELAY)]


def test_a_broadcast_address_is_no_device_even_as_a_source(tmp_path):
    sent = [datagram("10.0.0.255", ROUTER, at, PLC) for at in range(0, 400, 5)]
    assert listed(tmp_path, *sent, datagram(PLC, RELAY, 1)) == [(PLC, RELAY)]


def test_a_ports_announcement_describes_its_device(tmp_path):
    said = announcement(0, "Acme PLC 7, firmware 1.2, S/N 4711")
    columns = "address", "mac", "name", "role", "model", "firmware", "serial"
    expected = [(PLC, RELAY, "feeder-1", "controller", "Acme PLC 7", "1.2", "4711")]
    assert listed(tmp_path, said, datagram(PLC, RELAY), columns=columns) == expected
    assert listed(tmp_path, said, columns=columns) == expected


def test_a_stranger_cannot_describe_another_makers_device(tmp_path):
    said = announcement(0, "Toaster", sender=frames.FORGER)
    found = listed(tmp_path, said, datagram(PLC, RELAY), columns=("address", "model"))
    assert found == [(PLC, ""), (frames.FORGER, "Toaster")]


def test_a_stated_role_matches_no_allow_rule(tmp_path):
    (site := tmp_path / "site.toml").write_text(
        '[[device]]\naddress = "10.0.0.99"\nrole = "controller"\n'
        '[[allow]]\nkind = "control-change"\nsource = "controller"\nreason = "tests"\n'
    )
    said = announcement(0, "Acme PLC", address=MASTER)
    stop = build.Connection(102, client=MASTER, server=PLC, at=5).open().send(m.S7_STOP)
    path = saved(tmp_path, said, stop)
    assert dict(flowwarden.devices(path).select("address", "role").rows())[MASTER] == "controller"
    assert [each.kind for each in find_incidents(path, config=site)] == ["control-change"]


def asked(at, firmware):
    connection = build.Connection(502, client=MASTER, server=PLC, at=at, client_port=40_000 + at)
    return connection.open().send(ASK_MODBUS).reply(modbus_identity(firmware)).close()


def changes(path, model=None):
    found = find_incidents(path, model)
    return [(i.severity, *i.sources, i.summary) for i in found if i.kind == "device-change"]


def test_another_firmware_is_worth_knowing(tmp_path):
    text = f'{PLC} now gives its firmware as "3.0", where it gave "2.1" (Modbus).'
    path = saved(tmp_path, asked(0, b"2.1"), asked(10, b"2.1"), asked(20, b"3.0"))
    assert changes(path) == [("low", PLC, text)]


def test_after_a_command_it_is_worth_waking_someone(tmp_path):
    stop = build.Connection(102, client=MASTER, server=PLC, at=5).open().send(m.S7_STOP)
    old, new = (announcement(at, f"Acme, firmware {at}.0") for at in (1, 90))
    ((severity, source, summary),) = changes(saved(tmp_path, old, stop, new))
    assert (severity, source) == ("medium", RELAY)
    assert f"{MASTER} told it to stop its program 85 seconds before." in summary


def test_the_inventory_has_the_new_firmware_though_another_protocol_gave_the_old(tmp_path):
    old, new = (announcement(at, f"R7, firmware {at}.1") for at in (2, 30))
    found = listed(tmp_path, asked(0, b"2.1"), old, new, columns=("address", "firmware"))
    assert found == [(MASTER, ""), (PLC, "30.1")]


def test_two_answers_in_turn_are_one_change(tmp_path):
    turns = [asked(400 * n, b"2.1" if n % 2 else b"7.7") for n in range(8)]
    assert len(changes(saved(tmp_path, *turns))) == 1


def test_a_model_remembers_what_was_stated(tmp_path):
    learned = saved(tmp_path, *(asked(at, b"2.1") for at in range(0, 900, 10)), name="old.pcap")
    flowwarden.learn(learned, model := tmp_path / "plant.fwm")
    assert changes(saved(tmp_path, asked(5000, b"2.1")), model) == []
    assert len(changes(saved(tmp_path, asked(5000, b"1.9")), model)) == 1


def test_what_real_devices_state(data):
    folder = data / "captures" / "more-protocols"
    with (folder / "identity.tsv").open() as table:
        facts = list(csv.DictReader(table, delimiter="\t"))
    devices = {n: flowwarden.devices(folder / n).to_dicts() for n in {f["file"] for f in facts}}
    for fact in facts:
        (device,) = [
            d for d in devices[fact["file"]] if fact["device"] in (d["mac"], *d["addresses"])
        ]
        assert fact["value"] in device[fact["field"]]
    assert len(facts) == 29


def senders(path, program):
    """By IPv4 address, the MAC addresses that tshark saw it send from."""
    fields = ("ip.src", "eth.src", "arp.src.proto_ipv4")
    command = [program("tshark"), "-nr-", "-Tfields", "-Eoccurrence=f", *(f"-e{f}" for f in fields)]
    command += [f"--disable-protocol={name}" for name in ("tcp", "udp", "goose")]
    with xopen(path, "rb", threads=0) as file:
        kept = subprocess.run(
            [program("tcpdump"), "-r-", "-w-", "ip or arp or ether proto 0x8100"],
            input=file.read(),
            capture_output=True,
            check=True,
        ).stdout
    lines = subprocess.run(command, input=kept, capture_output=True, check=True).stdout
    macs = defaultdict(set)
    for line in set(lines.decode().splitlines()):
        address, mac, by_arp = line.split("\t")
        macs[address or by_arp].add(mac)
    return macs


def test_the_industrial_captures_against_tshark(data, program):
    missing, wrong, own, found = set(), set(), 0, 0
    for path in sorted((data / "captures/industrial").glob("*.pcap*")):
        name, macs = path.name.partition(".")[0], senders(path, program)
        rows = flowwarden.devices(path).select("addresses", "mac").rows()
        ours = {address: mac for addresses, mac in rows for address in addresses if "." in address}
        hosts = {
            a for a in macs if a and ip_address(a).is_private and a.rpartition(".")[2] != "255"
        }
        missing |= {(name, address) for address in hosts - ours.keys() - {"0.0.0.0"}}
        wrong |= {(name, a) for a, mac in ours.items() if mac and a in macs and mac not in macs[a]}
        alone = [a for a in ours if sum(macs[a] == other for other in list(macs.values())) == 1]
        own, found = own + len(alone), found + sum(bool(ours[a]) for a in alone)
    assert missing == {("qut-dnp3-injection", "127.0.0.1")}  # which an attack forged
    assert not wrong and (found, own) == (108, 109)
