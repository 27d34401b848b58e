"""Who is behind an address: moves, several addresses at once, VLANs, spoofers and secrets."""

import stat

import pytest

import flowwarden
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.detections.address_takeovers import MANY
from flowwarden.network.habit_table import MAC
from flowwarden.network.judge import Judge
from flowwarden.records import ARP, ICMPV6, UDP, Claim, EventKind
from tests.network.test_recordings import DEMO
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, Traffic, brief, sensor

GATEWAY, LAPTOP = "192.0.2.254", "192.0.2.60"
TOKEN = "A1b2C3d4E5f6G7h8I9j0"


def mac(number):
    return number.to_bytes(6).hex(":")


def announce(traffic, times, address, number, protocol=None, vlan=0, claim=Claim.ANNOUNCED):
    for at in times:
        traffic.event(at, EventKind.HARDWARE, address, value=number, code=claim)
        protocol = protocol or (ICMPV6 if ":" in address else ARP)
        traffic.events[-1] |= {"protocol": protocol, "vlan": vlan}


def temporary(day, number):
    return f"2001:db8::{day}:{number + 1}"


def run_on_ipv6(traffic, day, start, end):
    for number in range(4):
        traffic.run_sensor(number, start, end, temporary(day, number))
    return traffic


def devices(traffic, model=None):
    judge = Judge(model or SiteModel.builtin(), CAPTURE)
    judge.judge_all(traffic.batches())
    return {row["id"]: row for row in judge.devices()}


def addresses(row):
    return [each["address"] for each in row["addresses"]]


@pytest.mark.parametrize("victim", [GATEWAY, "fe80::1"])
def test_a_spoofer_with_no_address_is_named_by_its_mac(plant, victim):
    announce(plant, range(0, 600, 20), victim, 1)
    announce(plant, range(201, 400, 2), victim, 66)
    (incident,) = plant.scan()
    assert brief([incident]) == [("impersonation", "medium", [mac(66)], [victim])]
    assert not incident.flows


def test_a_spoofer_is_found_though_the_owner_never_answers(plant):
    announce(plant, [0], GATEWAY, 1)
    announce(plant, [0], sensor(1), 66)
    announce(plant, range(200, 400, 10), GATEWAY, 66)
    assert brief(plant.scan()) == [("impersonation", "medium", [sensor(1)], [GATEWAY])]


def test_a_capture_that_begins_during_the_spoofing_accuses_the_spoofer(plant):
    announce(plant, [0], sensor(1), 66)
    announce(plant, range(1, 300, 2), GATEWAY, 66)
    announce(plant, range(20, 300, 20), GATEWAY, 1)
    (incident,) = plant.scan()
    assert (incident.severity, sensor(1) in incident.sources) == ("medium", True)
    assert incident.summary.startswith(sensor(1))


@pytest.mark.parametrize("victims", [1, 200])
def test_a_spoofer_who_makes_up_mac_addresses_is_found_and_floods_no_queue(plant, victims):
    for step in range(600):
        announce(plant, [100 + step / 50], f"10.0.0.{1 + step % victims}", 1 + step)
    incidents = plant.scan()
    assert len(incidents) <= 1 + MANY * (victims > MANY)
    assert ("impersonation", "medium") in [each[:2] for each in brief(incidents)]


@pytest.mark.parametrize("awake", [45, 300])
def test_a_proxy_may_answer_for_a_device_that_sleeps(plant, awake):
    announce(plant, range(0, 1800, 30), sensor(1), 17)
    for at in range(0, 1800, 15):
        claim = Claim.ANNOUNCED if at % 900 in (0, awake, awake + 15) else Claim.ANSWERING
        announce(plant, [at], LAPTOP, 32 if at % 900 < awake else 17, claim=claim)
    assert {incident.severity for incident in plant.scan()} <= {"low"}


def test_a_standby_may_take_over_a_shared_address(plant):
    announce(plant, [0], sensor(0), 1)
    announce(plant, [0], sensor(1), 2)
    announce(plant, [1], BROKER, 1)
    announce(plant, [500], BROKER, 2)
    assert {incident.severity for incident in plant.scan()} <= {"low"}


def test_a_spoofers_mac_is_not_learned():
    earlier = Traffic().run_plant(-3600, 0)
    announce(earlier, range(-3600, 0, 20), BROKER, 1)
    announce(earlier, range(-2001, -1900, 2), BROKER, 66)
    model = earlier.learn()
    (profile,) = [each for each in model.profiles if each.address == BROKER]
    assert (profile.device, model.habits.keys(BROKER, MAC)) == (mac(1), [mac(1)])


def test_two_vlans_may_use_one_address():
    def site(start, end):
        traffic = Traffic().run_plant(start, end)
        for vlan in (10, 20):
            announce(traffic, range(start + vlan, end, 60), sensor(0), vlan, vlan=vlan)
        return traffic

    later = site(0, 1800)
    assert later.scan() == later.scan(site(-3600, 0).learn()) == []
    assert {f"{mac(10)}@10", f"{mac(20)}@20"} <= devices(later).keys()
    announce(later, range(501, 600, 2), sensor(0), 66, vlan=20)
    assert brief(later.scan()) == [("impersonation", "medium", [mac(66)], [sensor(0)])]


@pytest.mark.parametrize("days", [1, 2])
def test_temporary_addresses_are_one_device(days):
    earlier = Traffic()
    for day in range(days):
        run_on_ipv6(earlier, day, -1800 * (days - day), -1800 * (days - day - 1))
    model = earlier.learn()
    later = run_on_ipv6(run_on_ipv6(Traffic(), days - 1, 0, 400), 5, 401, 1800)
    for at in (390, 450):  # A connection ends at the address that is no longer preferred.
        later.flow(at, temporary(days - 1, 0), "2001:db8::ffff", 443)
    assert [each for each in later.scan(model) if each.kind != "new-conversation"] == []
    later.connect(900, "2001:db8::bad", "sensor-2", user="plant")
    found = [each for each in brief(later.scan(model)) if each[1] != "low"]
    assert [each[:3] for each in found] == [("impersonation", "medium", ["2001:db8::bad"])]


def test_the_inventory_has_one_row_for_a_device_and_none_for_a_peer(plant):
    announce(plant, [0], sensor(0), 7)
    for address in ("fe80::7", "2001:db8::7"):
        announce(plant, [5], address, 7)
        plant.session(6, address, "2001:db8:9::1", 443)
    plant.session(7, sensor(0), "203.0.113.9", 443)
    plant.probe(8, sensor(0), "224.0.0.251", 5353, protocol=UDP)
    rows = devices(plant)
    assert sorted(rows) == [mac(7), BROKER, *map(sensor, range(1, 6))]
    row = rows[mac(7)]
    assert (row["address"], row["name"]) == (sensor(0), "sensor-0")
    assert sorted(addresses(row)) == [sensor(0), "2001:db8::7", "fe80::7"]
    assert {(each["name"], each["learned"]) for each in row["habits"]} == {
        ("sensor-0", False),
        ("plant/0/level", False),
    }


def test_a_device_keeps_its_id_when_dhcp_gives_its_address_away():
    traffic = Traffic().run_plant(0, 1800, range(3))
    traffic.run_sensor(7, 0, 600, LAPTOP)
    traffic.run_sensor(7, 610, 1800, INTRUDER)
    traffic.run_sensor(8, 900, 1800, LAPTOP)
    for at, address, number in ((0, LAPTOP, 7), (609, INTRUDER, 7), (899, LAPTOP, 8)):
        announce(traffic, [at], address, number, UDP)
    rows = devices(traffic)
    assert traffic.scan() == []
    assert (addresses(rows[mac(7)]), addresses(rows[mac(8)])) == ([LAPTOP, INTRUDER], [LAPTOP])


def test_devices_behind_one_mac_address_stay_apart(plant):
    for number in range(3):
        announce(plant, [0], sensor(number), 7)
    assert len(devices(plant)) == 7


def test_no_user_name_is_kept_or_told(tmp_path):
    def plant(start, end, token):
        traffic = Traffic().run_plant(start, end)
        traffic.connect(start + 5, sensor(0), "sensor-0", user=token)
        traffic.connect(start + 5, LAPTOP, "laptop", user=token)
        return traffic

    model, rotated = plant(-3600, 0, TOKEN).learn(), TOKEN[::-1]
    assert plant(0, 600, TOKEN).scan(model) == []
    later, judge = plant(0, 600, rotated), Judge(model, CAPTURE, learning=True)
    later.connect(590, INTRUDER, "sensor-9", user=rotated)
    told = [each.to_json() for batch in later.batches() for each in judge.feed(batch)]
    assert "a user name that is new for it" in str(told)
    model.save(path := tmp_path / "site.fwm")
    saved = judge.pack().to_bytes()
    everything = str((told, saved, judge.devices(), path.read_bytes()))
    assert not any(secret in everything for secret in (TOKEN, rotated, "'plant'", '"plant"'))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_an_export_with_user_names_is_for_its_owner_only(tmp_path):
    path = tmp_path / "messages.csv"
    path.touch(0o644)
    flowwarden.write_mqtt(DEMO / "normal.pcap.zst", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
