"""A site is untrusted input to its hub, and a hub to its site."""

import copy
import json
import time
from itertools import count
from random import Random

import pytest

from flowwarden.errors import InputError
from flowwarden.hub import mirror, reception, unsent
from flowwarden.hub.parcels import MAX_MESSAGE_BYTES, Receipt
from flowwarden.site.site_file import read_site_file
from flowwarden.store.answers import give_answer
from flowwarden.store.connection import FORMAT_VERSION
from flowwarden.store.site_links import add_site, revoke_site
from flowwarden.store.stored_blocks import Block, add_block, current_blocks
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.text import DAY
from lab.hub_trial import contents
from tests.hub.test_catching_up import agree, fill
from tests.store.samples import incident

PAGES = ("overview", "incidents", "devices", "map", "review", "labels", "sites", "sites/sources")
PAGES += ("audit", "export/incidents", "export/labels", "export/devices", "export/conversations")
RUBBISH = [None, True, -1, 0, 1 << 70, 1e308, float("nan"), "", "x", "9999-12-31T23:59:59Z"]
RUBBISH += [[], [[]], {}, {"a": 1}]
COUNTS = count(1)


def parcel(*items, **changes):
    envelope = {"format": FORMAT_VERSION, "run": "r", "count": next(COUNTS), "serial": 0}
    return json.dumps(envelope | {"items": items} | changes)


def item(site, sort, key):
    return {"sort": sort, "key": key, "body": unsent.item_body(site.store, sort, key)}


@pytest.fixture
def sites(hub):
    good, bad = hub.add("good"), hub.add("bad")
    fill(good.store), fill(bad.store)
    good.sync()
    yield good, bad
    good.sync()
    assert len(agree(hub, good)["incidents"]) == 5
    for page in PAGES:
        assert hub.api.get(page).status_code == 200, page


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"\xff\x00", 422, "no parcel"),
        ("[" * 100_000, 422, "no parcel"),
        (parcel(format=99), 422, "upgrade the older"),
        (parcel({"sort": "accounts", "key": "", "body": {}}), 422, "items.0.sort"),
        (parcel(*[{"sort": "device", "key": "", "body": None}] * 201), 422, "at most 200"),
        (" " * (MAX_MESSAGE_BYTES + 1), 413, "4 MiB"),
    ],
    ids=["bytes", "nesting", "format", "sort", "many", "large"],
)
def test_a_parcel_of_rubbish_is_refused_with_the_reason(sites, content, status, words):
    reply = sites[1].send(content=content)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True)


def spoiled(value, random):
    """Each copy of some JSON with one value, at any depth, replaced."""
    keys = value if isinstance(value, dict) else range(len(value))[:1]
    for key in keys:
        others = random.sample(RUBBISH, 4)
        if isinstance(value[key], dict | list):
            others += spoiled(value[key], random)
        elif key == "evidence" and value[key].startswith("{"):
            others += map(json.dumps, spoiled(json.loads(value[key]), random))
        for other in others:
            changed = copy.copy(value)
            changed[key] = other
            yield changed


def test_no_spoiled_item_is_half_stored_or_breaks_a_page(hub, sites, monkeypatch):
    monkeypatch.setattr(reception, "SECONDS_SAVED", 1e6)
    bad, random, items = sites[1], Random(0), []
    give_answer(bad.store, ["up1"], "normal", "sam")
    total = bad.store.value("SELECT key FROM unsent WHERE sort = 'traffic' AND key LIKE '60 % '")
    for sort, key in (("incident", "up1"), ("device", "10.0.0.11"), ("traffic", total)):
        for body in spoiled(unsent.item_body(bad.store, sort, key), random):
            own = key if sort == "traffic" else f"n{len(items)}"
            items.append({"sort": sort, "key": own, "body": body})
    refused = []
    for first in range(0, len(items), 200):
        refused += bad.send(content=parcel(*items[first : first + 200])).json()["refused"]
    stored = sum(len(contents(hub.store.folder, "bad")[each]) for each in ("incidents", "devices"))
    named = sum(each["sort"] != "traffic" for each in items)
    assert 0 < stored == named - sum("the traffic" not in text for text in refused) < named / 2
    for each in hub.get("incidents", site="bad", limit=1000)["items"][::3]:
        hub.get(f"incidents/{each['id']}")
    assert "The hub refused" in hub.get("status", site="bad")["health"]["warnings"][0]


def test_a_site_cannot_reach_anothers_rows_or_push_packets_unasked(hub, sites):
    good, bad = sites
    hub.post("labels", incidents=["scan"], kind="normal")
    waiting = hub.store.value("SELECT id FROM decisions")
    forged = item(bad, "incident", "scan")
    forged["body"]["record"] |= {"site": "good", "summary": "Forged."}
    gone = [{"sort": "incident", "key": "up1"}, {"sort": "device", "key": "10.0.0.11"}]
    items = [forged, *(each | {"body": None} for each in gone)]
    items.append({"sort": "packets", "key": "scan", "body": {}})
    receipt = bad.send(content=parcel(*items, taken={waiting: ""})).json()
    assert receipt["refused"] == ["the packets scan: nobody asked for them"]
    assert receipt["decisions"] == []
    assert [each["site"] for each in hub.get("incidents", search="forged")["items"]] == ["bad"]
    good.sync()
    assert good.store.value("SELECT author FROM labels") == "ada"


def test_a_site_is_held_to_its_share_of_time_and_of_the_disk(hub, sites, monkeypatch):
    bad = sites[1]
    with monkeypatch.context() as patch:
        patch.setattr(mirror, "MAX_SITE_BYTES", 4000)
        items = [item(bad, "incident", id) for id in ("up1", "up2", "up3", "scan")]
        assert "MB at the hub" in bad.send(content=parcel(*items)).json()["refused"][-1]
        assert 0 < hub.get("incidents", site="bad")["total"] < 4
        patch.setattr(reception, "_LEAST_SECONDS", 2)
        replies = [bad.send(content=parcel()) for _ in range(5)]
    assert replies[0].is_success and replies[-1].status_code == 429
    assert int(replies[-1].headers["Retry-After"]) > 0


def test_the_audit_says_when_an_author_is_only_the_sites_word(hub, sites):
    give_answer(sites[1].store, ["up1"], "normal", "ada")
    hub.post("labels", incidents=["up2"], kind="normal")
    sites[1].sync(), sites[0].sync()
    labelled = [each for each in hub.get("audit")["items"] if each["action"] == "labelled"]
    assert [each["author"] for each in labelled] == ["ada", "ada, says the site"]


def test_a_clock_that_runs_ahead_loses_nothing_and_hides_no_other_site(hub):
    for name, ahead in (("right", 0), ("wrong", 30 * DAY)):
        site, now = hub.add(name), time.time_ns() + ahead
        save_incidents(site.store, [incident(name, start=now, end=now, flows=[])])
        site.sync()
    assert hub.get("incidents")["total"] == 2
    assert [each["id"] for each in hub.get("incidents", hours=1)["items"]] == ["right"]
    assert hub.get("status", hours=1)["waiting_elsewhere"] == 1


def test_a_parcel_that_was_overtaken_is_refused(sites):
    early, late = parcel(), parcel()
    assert [sites[1].send(content=each).status_code for each in (late, early)] == [200, 409]


def test_a_revoked_key_is_refused_and_a_new_one_goes_on(hub, sites):
    good = sites[0]
    revoke_site(hub.store, "good", "test")
    assert "revoked" in good.send(content=parcel()).json()["detail"]
    assert hub.get("status", site="good")["health"]["state"] == "Revoked"
    good.key = add_site(hub.store, "good", "test")


def test_a_hub_can_send_nothing_but_decisions_on_what_the_site_reported(hub, sites):
    site, now = sites[1], time.time_ns()
    add_block(site.store, Block(0, "list", "192.0.2.9", "scan", "", "spared", "", 60, 1, 1 << 61))
    give_answer(site.store, ["up2"], "normal", "sam")
    label = unsent.item_body(site.store, "incident", "up2")["labels"][0] | {"created": now}
    bodies = [
        ("up1", {"sort": "roll-back", "version": 1}),
        ("up1", {"sort": "label", "label": label}),  # excuses 10.0.0.12, which up1 does not name
        ("up2", {"sort": "label", "label": label | {"evidence": '{"summary": ""}'}}),
        ("up2", {"sort": "label", "label": label | {"kind": "\x1b[2J"}}),
        ("nowhere", {"sort": "label", "label": label}),
        ("scan", {"sort": "approve", "block": 1, "by": "x"}),
        ("scan", {"sort": "approve", "block": 2, "by": "x", "address": "192.0.2.1"}),
        ("../flowwarden", {"sort": "packets", "by": "x"}),
    ]
    decisions = [{"id": str(n), "incident": id, "body": b} for n, (id, b) in enumerate(bodies)]
    before = contents(site.store.folder)
    site.link._post = lambda _: Receipt(decisions=decisions)
    site.link.exchange()
    faults = site.store.fact("hub decisions")
    assert len(faults) == len(bodies) and all(faults.values())
    assert contents(site.store.folder) == before and not current_blocks(site.store)
    assert not site.store.value("SELECT 1 FROM unsent WHERE sort = 'packets'")


@pytest.mark.parametrize(
    ("url", "key", "words"),
    [
        ("http://hub.example", "fw-site-a", "plain HTTP is only for this machine"),
        ("http://127.0.0.1.example", "fw-site-a", "plain HTTP is only for this machine"),
        ("https://hub.example", "two\nlines", "alone, on one line"),
    ],
)
def test_a_key_never_travels_in_the_clear(tmp_path, url, key, words):
    (tmp_path / "key").write_text(key)
    (tmp_path / "site.toml").write_text(f'[hub]\nurl = "{url}"\nkey_file = "key"')
    with pytest.raises(InputError, match=words):
        read_site_file(tmp_path / "site.toml")
