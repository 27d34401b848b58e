"""Groups, stories, search, and what blocks and reports claim."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from flowwarden.blocking.list_files import ListFiles
from flowwarden.incidents.incident import Reason
from flowwarden.store import stored_blocks
from flowwarden.store.answers import give_answer
from flowwarden.store.database import open_store
from flowwarden.store.printed_reports import period_report
from flowwarden.store.scope import Scope
from flowwarden.store.stored_blocks import Block
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_health import save_health
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.store.traffic import TrafficTally
from flowwarden.text import SECOND, moment
from tests.console.samples import BROKER, NOW, PORTS, window_incident
from tests.store.samples import NOON, batch, device

PLC, HMI = "10.0.5.21", "10.0.5.20"


def scan(number, **changes):
    address = f"198.51.100.{number % 250}"
    usual = {"kind": "scan", "severity": "high"}
    return window_incident(f"s{number}", address, {PORTS: 900}, number, **usual | changes)


def fact(id, source, target, feature, minute, objects=(), **changes):
    reason = Reason(feature, 1, 0, f"{source}: {feature}", "fact", source, objects=list(objects))
    fields = {"reasons": [reason], "summary": reason.text, "features": {}, "targets": [target]}
    return window_incident(id, source, {PORTS: 1}, minute, **fields | changes)


def command(id, minute, coil="coil 1", source=HMI, target=PLC):
    feature = f"operation:modbus write coil on {target}"
    return fact(id, source, target, feature, minute, [coil], kind="unauthorized-command")


def ids(api, **filters):
    return [each["id"] for each in api.get("incidents", params=filters).json()["items"]]


@pytest.fixture
def crowded(store):
    store.execute("DELETE FROM incidents")
    tunnel = fact("tunnel", "10.0.0.11", BROKER, "dns_tunnel:example.org", -5, kind="tunnel")
    save_incidents(store, [tunnel, *map(scan, range(206))])
    return store


def test_one_tunnel_comes_before_a_crowd_of_scans(api, crowded):
    groups = api.get("overview").json()["groups"]
    assert [(g["incident"]["kind"], g["count"]) for g in groups] == [("tunnel", 1), ("scan", 206)]
    assert ids(api, show="waiting", group=groups[0]["key"]) == ["tunnel"]


def test_a_group_is_acknowledged_as_it_was_shown_and_that_is_undone_later(api, crowded):
    group = api.get("triage").json()["items"][1]
    save_incidents(crowded, [scan(300)])
    assert api.post("triage/acknowledge", json=group).json()["changed"] == 206
    api.post("acknowledgements", json={"incidents": ["tunnel"]})
    assert ids(api, show="waiting") == ["s300"]
    one, many = api.get("acknowledgements").json()["items"]
    assert (one["count"], many["count"]) == (1, 206)
    assert api.post(f"acknowledgements/{many['id']}/undo").json() == {"changed": 206}
    assert api.get("status").json()["waiting"] == {"low": 0, "medium": 0, "high": 207}


def test_what_waits_is_ordered_by_severity_and_a_device_counts_each_apart(api, store):
    save_incidents(store, [scan(-9, sources=["10.0.0.12"])])
    assert ids(api, show="waiting") == ["scan", "s-9", "up3", "up2", "up1", "topics"]
    (pump,) = api.get("devices", params={"search": "pump"}).json()["items"]
    assert pump["by_severity"] == {"high": 1, "medium": 1, "low": 1}


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("10.7.0.0/16", ["s0"]),
        ("10.7.3.9/24", ["s0"]),
        ("10.7.4.0/24", []),
        ("10.0.0.12/31", ["topics", "up3", "up2"]),
        ("2001:DB8::/32", ["s0"]),
        ("10.7.3.77", ["s0"]),
        ("10.7.3.77:502", ["s0"]),
        ("[2001:db8::1]:502", ["s0"]),
        ("10.7.3.77:50", []),
        ("10.0.0.1:1883 dead_ports", ["scan", "s0"]),
    ],
)
def test_search_takes_networks_endpoints_and_unlisted_addresses(api, store, search, found):
    more = ["10.7.3.77", "2001:db8::1"]
    save_incidents(store, [scan(0, more_targets=more, filter="tcp.port==502")])
    assert ids(api, search=search) == found


def test_review_never_groups_different_commands_objects_or_targets(api, empty):
    empty.execute("DELETE FROM incidents")
    same = [command("a", 1), command("b", 20)]
    others = [command("c", 2, "coil 2"), command("d", 3, target="10.0.5.22")]
    save_incidents(empty, [*same, *others, scan(4), scan(5, targets=[PLC])])
    groups = [sorted(each["members"]) for each in api.get("review").json()["questions"]]
    assert sorted(groups) == [["a", "b"], ["c"], ["d"], ["s4"], ["s5"]]


def test_a_device_that_is_scanned_reached_and_then_commands_is_one_story(api, store):
    reached = fact("reached", "10.0.0.66", HMI, f"caller:{HMI} tcp/22", 12, severity="low")
    long_before = scan(-2000, targets=[HMI])
    save_incidents(store, [long_before, scan(10, targets=[HMI]), reached, command("write", 15)])
    (story,) = api.get("overview").json()["stories"]
    steps = [step["id"] for step in story["steps"]]
    assert (story["address"], steps) == (HMI, ["s10", "reached", "write"])
    for id in steps:
        assert api.get(f"incidents/{id}").json()["stories"] == [story]
    assert api.get("incidents/s-2000").json()["stories"] == []
    for about in ({}, {"incident": "reached"}):
        assert f"The story of {HMI}" in api.get("report", params=about).text
    give_answer(store, ["write"], "normal", "ana")
    assert api.get("incidents/s10").json()["stories"] == []


def test_a_time_range_lists_only_the_devices_that_sent_in_it(api, store):
    whole_day = {"last_seen": NOW + 86_400 * SECOND}
    save_devices(store, [device(address, **whole_day) for address in (HMI, PLC)])
    traffic = TrafficTally(store)
    traffic.add(batch([NOON + 700], HMI, PLC))
    traffic.add(batch([NOON + 1500], HMI, PLC, dst_packets=0))
    traffic.write(store)

    def senders(first, last):
        span = {"since": moment(NOW + first * SECOND), "until": moment(NOW + last * SECOND)}
        return [each["address"] for each in api.get("devices", params=span).json()["items"]]

    assert senders(660, 720) == [HMI, PLC]
    assert senders(900, 1200) == []
    assert senders(1440, 1560) == [HMI]


def test_a_block_is_called_blocked_only_while_the_list_holds_it(api, store, tmp_path):
    now, address, lists = time.time_ns(), "203.0.113.9", ListFiles()
    store.set_fact("blockers", {"list": {"max_blocks": 5, "needs_nftables": False}})
    block = Block(0, "list", address, "scan", "", "waiting", "", 60, now, now + 600 * SECOND)
    stored_blocks.add_block(store, block)

    def written(path, addresses):
        lists.write({path: addresses})
        store.set_fact("listed", {"list": lists.describe(path)})

    def shown():
        (row,) = api.get("blocks", params={"incident": "scan"}).json()["items"]
        return row["status"], row["problem"].partition(" (")[0]

    assert "waits for approval" in api.get("report", params={"incident": "scan"}).text
    api.post("blocks/1/approve", json={"author": "ana"})
    assert shown() == ("not blocked yet", "`watch` is not running")
    save_health(store, {"status": "watching"}, {})
    (tmp_path / "file").touch()
    written(tmp_path / "file/list", [address])
    assert shown() == ("not blocked yet", "the list cannot be written")
    written(tmp_path / "list", [address])
    assert shown() == ("blocked", "")
    api.post("blocks/1/lift", json={"author": "ben"})
    assert shown()[0] == "still blocked"
    written(tmp_path / "list", [])
    assert shown() == ("lifted", "")
    report = api.get("report", params={"incident": "scan"}).text
    assert "ana approved it" in report and "ben lifted it" in report


def test_a_report_counts_the_minutes_on_record_and_only_its_own_sites_outages(store):
    traffic = TrafficTally(store)
    traffic.add(batch(range(NOON + 6 * 86_400, NOON + 6 * 86_400 + 1800, 30)))
    traffic.write(store)
    week = Scope(1, NOW, NOW + 7 * 86_400 * SECOND)
    report = period_report(store, week).html()
    assert "on record for 40 minutes of these 7 days" in report
    assert "From 15 Nov 2023, 12:10 UTC to 21 Nov 2023, 12:00 UTC: no traffic" in report

    save_health(store, {"status": "stopped", "started_at": 1}, {})
    save_health(store, {"status": "watching", "started_at": time.time_ns()}, {})
    other = open_store(store.folder, create=True, site="other", is_one_of_many=True)
    save_health(other, {"status": "blind"}, {"down": "eth7 is down."})
    other.close()
    until_now = Scope.of(store, "", until=datetime.now(UTC) + timedelta(hours=1))
    report = period_report(store, until_now).html()
    assert "watch was not running" in report and "eth7" not in report
