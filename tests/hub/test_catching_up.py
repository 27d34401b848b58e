"""What a site sends and what it takes, also when the link and both ends fail."""

import json
import sqlite3
import ssl
import time
from contextlib import closing, suppress
from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from flowwarden.hub import silent_sites
from flowwarden.incidents.packet_file import PacketFile
from flowwarden.site.site_file import SiteFile
from flowwarden.store.answers import give_answer
from flowwarden.store.rescans import replace_earlier
from flowwarden.store.retention import Retention, prune
from flowwarden.store.site_links import revoke_site
from flowwarden.store.stored_blocks import Block, add_block, current_blocks
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_health import save_health
from flowwarden.store.stored_incidents import acknowledge, read_incident, save_incidents
from flowwarden.store.stored_labels import read_lessons
from flowwarden.store.stored_packets import save_packets
from flowwarden.store.traffic import TrafficTally
from lab.hub_trial import contents, trial, until
from tests.console.samples import NOW, PORTS, UPLOAD, site_devices, site_incidents, window_incident
from tests.hub.conftest import HEALTH, Hub
from tests.store.samples import NOON, batch, device


def fill(store):
    save_devices(store, site_devices())
    save_incidents(store, site_incidents())
    add_traffic(store, NOON)


def add_traffic(store, start):
    traffic = TrafficTally(store)
    traffic.add(batch(range(start, start + 90), source="10.0.0.11"))
    traffic.write(store)


def agree(hub, site):
    at_hub, at_site = contents(hub.store.folder, site.name), contents(site.store.folder)
    assert at_hub == at_site
    return at_hub


@pytest.fixture
def north(hub):
    site = hub.add("north")
    fill(site.store)
    site.sync()
    return site


def test_three_sites_and_their_hub_agree_whatever_fails(hub):
    random, sites, given = Random(0), [hub.add(name) for name in ("a", "b", "c")], 0
    for step in range(150):
        site = random.choice(sites)
        id = f"{site.name}{random.randrange(4)}"
        stored, at_hub = read_incident(site.store, id), read_incident(hub.store, id)
        match random.randrange(9):
            case 0 | 1:
                severity = random.choice(["low", "medium", "high"])
                made = window_incident(id, "10.0.0.11", {UPLOAD: 1e6 * step}, severity=severity)
                save_incidents(site.store, [replace(made, revision=step)])
            case 2:
                save_devices(site.store, [device("10.0.0.11", last_seen=NOW + step)])
                add_traffic(site.store, NOON + 90 * step)
            case 3 if at_hub:
                kind = random.choice(["normal", "theft"])
                answer = hub.post("labels", incidents=[id], kind=kind, overrule=True)["answer"]
                given += 1
                if random.random() < 0.3:
                    hub.post(f"answers/{answer}/undo")
            case 4 if stored:
                give_answer(site.store, [id], "flood", "sam", overrule=True)
                acknowledge(site.store, [id], random.choice(["sam", None]))
            case 5 if at_hub:
                hub.post("acknowledgements", incidents=[id], acknowledged=random.random() < 0.7)
            case 6:
                (hub if random.random() < 0.1 else site).restart()
        site.loses = random.choice([None, None, "parcel", "receipt"])
        with suppress(ConnectionError):
            site.link.exchange()
    for site in sites:
        site.loses = None
        site.sync()
        assert all(rows for name, rows in agree(hub, site).items() if name != "conversations")
    count = "SELECT count(*) FROM labels WHERE author = 'ada'"
    assert sum(site.store.value(count) for site in sites) == given > 3
    assert [(site["decisions"], site["health"]["warnings"]) for site in hub.get("sites")] == [
        (0, [])
    ] * 3


def test_a_real_watch_and_console_agree_after_kill_9_and_a_cut_link(tmp_path):
    found = trial(tmp_path, ["north"], kills=2, seconds_cut=0.5)
    assert found["incidents"] == found["scans"] == 4
    assert found["labels at the sites"] == found["labels given"] == 3


def test_what_was_stored_before_the_hub_arrives_and_what_is_dropped_goes(hub):
    site = hub.add("north")
    for (name,) in site.store.execute("SELECT name FROM sqlite_master WHERE name GLOB 'unsent_*e'"):
        site.store.execute(f"DROP TRIGGER {name}")
    fill(site.store)
    site.store.execute("DELETE FROM unsent")
    site.restart()
    site.sync()
    assert len(agree(hub, site)["incidents"]) == 5
    assert hub.get("device", address="10.0.0.11")["conversations"]
    prune(hub.store, Retention(1e-9, 1e-9), time.time_ns())  # a `watch` in the hub's own folder
    agree(hub, site)
    prune(site.store, Retention(max_days=1e-9), time.time_ns())
    site.sync()
    assert len(agree(hub, site)["incidents"]) == 1  # the open one


def test_a_hub_restored_from_a_backup_gets_everything_again(hub, north, tmp_path):
    with closing(sqlite3.connect(tmp_path / "backup")) as backup:
        hub.store.backup(backup)
        for id in ("later1", "later2"):
            save_incidents(north.store, [window_incident(id, "10.0.0.11", {PORTS: 900})])
            north.sync()
        backup.backup(hub.store)
    assert hub.get("incidents")["total"] == 5
    north.sync()
    assert len(agree(hub, north)["incidents"]) == 7


def test_sites_with_the_same_ids_stay_apart(hub, north):
    south = hub.add("south")
    fill(south.store)
    south.sync()
    (scan,) = hub.get("incidents", site="south", kind="scan")["items"]
    hub.post("labels", incidents=[scan["id"]], kind="normal")
    north.sync(), south.sync()
    assert len(read_lessons(south.store).labels) == 1
    assert south.store.value("SELECT label FROM incidents WHERE id = 'scan'") == "normal"
    assert not agree(hub, north)["labels"]


def rescan(store, old, new):
    found = [replace(read_incident(store, old), id=new)]
    with store.transaction():
        save_incidents(store, found)
        replace_earlier(store, found, np.zeros(0, int), clears=False)


@pytest.mark.parametrize("has_arrived", [True, False])
@pytest.mark.parametrize(
    "ids", [("up1", "again"), ("up1", "between", "again"), ("up1", "x", "up1")]
)
def test_a_rescan_replaces_an_incident_at_the_hub_too(hub, north, has_arrived, ids):
    hub.post("incidents/up1/notes", text="Asked the night shift.")
    hub.post("labels", incidents=["up1"], kind="normal")
    hub.post("acknowledgements", incidents=["up1"])
    if has_arrived:
        north.sync()
    for old, new in pairwise(ids):
        rescan(north.store, old, new)
    north.sync()
    rows = agree(hub, north)
    assert (len(rows["incidents"]), len(rows["labels"])) == (5, 1)
    query = "SELECT label, acknowledged_by FROM incidents WHERE id = ?"
    assert tuple(north.store.execute(query, ids[-1:]).fetchone()) == ("normal", "ada")
    assert hub.store.value("SELECT incident FROM notes") == ids[-1]
    assert hub.get("sites")[0]["health"]["warnings"] == []


def test_a_long_list_keeps_what_answered_and_says_that_it_is_full(hub, north):
    assert hub.get("device", address="10.0.0.11")["full_at"] == {}
    with north.store.transaction():
        north.store.executemany(
            "INSERT INTO links SELECT number, 'out', '10.0.0.77', 6, ?1, '', 1, 40, ?1 = 22, "
            "?2, ?2 FROM devices WHERE address = '10.0.0.11'",
            [(port, NOW + port) for port in range(1, 3000)],
        )
        north.store.execute(
            "INSERT INTO conversations SELECT device, 'out', address, 'tcp', port, '', 0, "
            "first_seen, last_seen, 0 FROM links WHERE port < 9 AND address = '10.0.0.77'"
        )
        north.store.execute("UPDATE devices SET last_seen = ?", (NOW + 3000,))
    north.sync()
    page = hub.get("device", address="10.0.0.11")
    assert page["full_at"] == {"conversations": 1000}
    scanned = [row for row in page["conversations"] if row["peer"] == "10.0.0.77"]
    assert [(row["port"], row["answered"]) for row in scanned] == [(22, True), (0, False)]


def test_a_device_that_gets_another_id_keeps_its_traffic_at_the_hub(hub, north):
    save_devices(north.store, [device("10.0.0.77", mac="")])
    traffic = TrafficTally(north.store)
    traffic.add(batch(range(NOON + 600, NOON + 690), source="10.0.0.77"))
    traffic.write(north.store)
    north.sync()
    save_devices(north.store, [device("10.0.0.77", id="by-mac", mac="02:00:00:00:00:77")])
    north.sync()
    (new,) = (row for row in agree(hub, north)["hours"] if "by-mac" in row)
    assert ", 270, " in new


def test_what_was_seen_at_time_zero_can_be_exported(hub, north):
    north.store.execute("UPDATE conversations SET first_seen = 1, last_seen = 0")
    north.store.execute("UPDATE devices SET first_seen = 0")
    north.sync()
    assert "1970-01-01 to 1970-01-01" in hub.api.get("export/devices").text


def test_a_wrong_key_is_called_one_and_a_revoked_site_is_not_missed(hub, north):
    hub.add("south").sync()
    north.key = "mistyped"
    assert "site's key is unknown" in north.send(json={}).json()["detail"]
    revoke_site(hub.store, "north", "test")
    assert hub.get("status")["health"]["state"] == "1 of 1 up"


def test_a_certificate_that_is_not_trusted_points_to_the_site_file(north):
    failure = ssl.SSLCertVerificationError(1, "[SSL: CERTIFICATE_VERIFY_FAILED] (_ssl.c:1006)")
    failure.verify_message = "self-signed certificate"
    north.link._note_failure(failure)
    assert "(self-signed certificate); check url and ca_file" in north.link.error


def test_an_acknowledgement_does_not_cover_what_got_worse_meanwhile(hub, north):
    hub.post("acknowledgements", incidents=["up1", "up2"])
    save_incidents(north.store, [replace(read_incident(north.store, "up1"), severity="high")])
    north.sync()
    agree(hub, north)
    assert [each["id"] for each in hub.get("incidents", show="acknowledged")["items"]] == ["up2"]


def test_a_block_is_decided_at_the_hub_and_enforced_only_at_the_site(hub, north):
    north.store.set_fact("blockers", {"list": {"max_blocks": 5, "needs_nftables": False}})
    add_block(north.store, Block(0, "list", "192.0.2.9", "scan", "", "waiting", "", 60, 1, 1 << 61))
    north.sync()
    for decision, states in (("approve", ["active"]), ("lift", [])):
        hub.post("sites/blocks/1", site="north", decision=decision)
        assert hub.get("sites/blocks")[0]["pending"] == decision
        north.sync()
        assert [block.state for block in current_blocks(north.store)] == states
        assert not current_blocks(hub.store)
    (block,) = hub.get("sites/blocks", incident="scan")
    assert (block["state"], block["decided_by"], block["pending"]) == ("lifted", "ada", None)
    for store in (hub.store, north.store):
        query = "SELECT author, action FROM audit WHERE subject = '192.0.2.9'"
        done = [("ada", "approved a block"), ("ada", "lifted a block")]
        assert list(map(tuple, store.execute(query))) == done


def test_packets_stay_at_the_site_until_someone_asks(hub, north):
    content = Random(0).randbytes(400_000)
    save_packets(north.store, {"scan": PacketFile(9, NOW, NOW, False, False, content)})
    north.sync()
    assert hub.api.get("incidents/scan/packets").status_code == 404
    assert not list(hub.store.folder.glob("evidence/*"))
    assert hub.api.post("incidents/up1/packets/request", json={}).status_code == 400
    hub.post("incidents/scan/packets/request")
    for north.loses in (None, None, "receipt", "parcel", None, None, "receipt"):
        with suppress(ConnectionError):
            north.link.exchange()
    north.loses = None
    north.sync()
    assert hub.api.get("incidents/scan/packets").content == content
    assert hub.get("sites")[0]["health"]["warnings"] == []


def test_one_source_at_several_sites_is_shown_but_not_each_sites_own_device(hub):
    for name in ("a", "b", "c"):
        site, sources = (
            hub.add(name),
            ["10.0.0.11", "198.51.100.7", "10.8.0.1"][: 3 - (name == "c")],
        )
        save_devices(site.store, site_devices())
        made = [window_incident(f"{name}{n}", each, {PORTS: 900}) for n, each in enumerate(sources)]
        save_incidents(site.store, made)
        site.sync()
    found = {each["address"]: each["sites"] for each in hub.get("sites/sources")}
    assert found == {"198.51.100.7": ["a", "b", "c"], "10.8.0.1": ["a", "b"]}
    assert [each["address"] for each in hub.get("sites/sources", site="c")] == ["198.51.100.7"]
    assert hub.get("sites/sources", incident="a2")[0]["incidents"] == 2
    assert hub.get("sites/sources", incident="a0") == []


def test_each_sites_health_is_shown_and_silence_raises_blind_once(tmp_path, monkeypatch):
    monkeypatch.setattr(silent_sites, "SECONDS_BETWEEN_LOOKS", 0.02)
    alerts = tmp_path / "alerts"

    def raised():
        lines = alerts.read_text().splitlines() if alerts.exists() else []
        return [(each["kind"], each["site"], each["status"]) for each in map(json.loads, lines)]

    with Hub(tmp_path, SiteFile(file=[{"path": alerts}])) as hub:
        north, south, _ = (hub.add(name) for name in ("north", "south", "new"))
        save_health(south.store, HEALTH | {"status": "blind"}, {"down": "eth1 is down."})
        north.sync(), south.sync()
        shown = [(each["name"], each["health"]["state"]) for each in hub.get("sites")]
        assert shown == [("south", "Blind"), ("new", "Not connected"), ("north", "Watching")]
        assert hub.get("status")["health"]["state"] == "1 of 3 up"
        assert hub.get("status", site="south")["health"]["warnings"] == ["eth1 is down."]
        hub.store.execute("UPDATE site_links SET heard_at = ? WHERE site = 3", (1 << 62,))
        hub.store.execute("UPDATE site_links SET heard_at = 1 WHERE site = 2")
        monkeypatch.setattr(silent_sites, "SECONDS_UNTIL_STALE", 0)
        until(raised)
        assert hub.get("status", site="north")["health"]["state"] == "Silent"
        hub.restart()
        monkeypatch.setattr(silent_sites, "SECONDS_UNTIL_STALE", 600)
        save_health(north.store, HEALTH, {})
        north.sync()
        until(lambda: len(raised()) > 1)
    assert raised() == [("blind", "north", "open"), ("blind", "north", "closed")]
