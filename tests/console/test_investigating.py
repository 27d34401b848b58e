"""From an incident to its parties, the inventory and the report."""

import csv
import io
from contextlib import closing
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest

from flowwarden.api.device_inventory import devices
from flowwarden.api.incident_reports import report
from flowwarden.api.scan import find_incidents
from flowwarden.errors import InputError
from flowwarden.store.answers import give_answer, undo_answer
from flowwarden.store.database import open_store
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.store.stored_labels import read_lessons
from flowwarden.text import SECOND
from tests.console.samples import (
    BROKER,
    FORMULA,
    MARKUP,
    NOW,
    PORTS,
    UPLOAD,
    conversation,
    habit,
    hostile_incident,
    window_incident,
)
from tests.console.test_api import ids
from tests.released.make import ATTACKED
from tests.store.samples import device

MINUTE = 60 * SECOND


def test_an_address_finds_only_itself_and_every_party_finds_its_incident(api, store):
    crowd = [f"10.2.0.{number}" for number in range(10, 110)]
    many = window_incident(
        "many", crowd[0], {PORTS: 90}, sources=crowd[:20], more_sources=crowd[20:]
    )
    save_incidents(store, [many, window_incident("one", "10.2.0.1", {PORTS: 90})])
    save_devices(store, [device(address) for address in ("10.2.0.1", *crowd)])
    assert ids(api, search="10.2.0.1") == ["one"]
    assert ids(api, search="10.2.0.109") == ids(api, device="10.2.0.109") == ["many"]
    assert api.get("devices", params={"search": "10.2.0.1"}).json()["total"] == 1
    story = api.get("device", params={"address": "10.2.0.109"}).json()["story"]
    assert story[-1]["incident"]["id"] == "many"


def test_whoever_is_on_the_map_is_listed_and_the_counts_agree(api, store):
    save_incidents(store, [window_incident("outsider", "203.0.113.7", {PORTS: 90})])
    listed, nodes = api.get("devices").json(), api.get("map").json()["nodes"]
    assert [other["address"] for other in listed["others"]] == ["203.0.113.7"]
    assert {n["address"] for n in nodes} == {
        d["address"] for d in listed["items"] + listed["others"]
    }
    assert listed["total"] == api.get("overview").json()["devices"] == 6
    assert api.get("device", params={"address": "203.0.113.7"}).json()["device"] is None


def test_a_story_tells_of_guessing_a_login_a_command_and_a_beacon_in_order(api, store):
    save_incidents(store, [window_incident("guess", "10.0.0.66", {PORTS: 90}, 1)])
    write = {"protocol": "modbus", "operation": "write coil", "object": "7", "effect": "write"}
    intruder = device(
        "10.0.0.66",
        conversations=[
            conversation("bad.example", 443, NOW + 9 * MINUTE, learned=False),
            conversation("10.0.0.12", 22, NOW + 3 * MINUTE, learned=False),
            conversation(BROKER),
        ],
        operations=[conversation("10.0.0.13", at=NOW + 5 * MINUTE, learned=False, **write)],
        habits=[habit("topic", "old", None), habit("topic", "new", NOW + 7 * MINUTE, False)],
    )
    save_devices(store, [intruder])
    page = api.get("device", params={"address": "10.0.0.66"}).json()
    assert [step["text"] or step["incident"]["id"] for step in page["story"]] == [
        "First seen.",
        "guess",
        "First called pump (ssh).",
        "First sent write coil (modbus, 7) to tank.",
        'First published on "new".',
        "First called bad.example (https).",
    ]
    habits = [(each["name"], each["learned"], bool(each["first_seen"])) for each in page["habits"]]
    assert habits == [("new", False, True), ("old", True, False)]


def test_the_closed_ports_of_a_scan_are_no_services_and_give_no_role(api, store):
    probes = [conversation(BROKER, port, answered=False) for port in range(490, 510)]
    save_devices(store, [device("10.0.0.66", conversations=[*probes, conversation(BROKER, 22)])])
    scanner = api.get("device", params={"address": "10.0.0.66"}).json()["device"]
    assert (scanner["uses"], scanner["role"]) == (["ssh"], "client")


@pytest.mark.parametrize("others", [[], ["scan"]])
def test_an_undone_name_leaves_the_incidents_that_took_it(api, store, others):
    for id in others:  # of the same name, but nothing like it
        give_answer(store, [id], "theft", "ana")
    answer = give_answer(store, ["up1"], "theft", "ana")
    later = read_lessons(store).named(window_incident("later", "10.0.0.15", {UPLOAD: 7e6}, 8))
    save_incidents(store, [later])
    assert ids(api, kind="theft") == ["later", *others, "up1"]
    undo_answer(store, answer, "ana")
    assert ids(api, search="theft") == others
    assert api.get("incidents/later").json()["incident"]["kind"] == "unusual"


def test_a_group_names_each_address_though_devices_share_a_name(api, empty):
    empty.execute("DELETE FROM incidents")
    addresses = [f"10.0.0.{number}" for number in range(21, 25)]
    twins = [window_incident(a, a, {UPLOAD: 9e6}, names={a: "sensor"}) for a in addresses]
    save_incidents(empty, twins)
    (question,) = api.get("review").json()["questions"]
    api.post("labels", json={"incidents": question["members"], "kind": "normal"})
    covered = sorted(
        each["address"] for member in question["look_alikes"] for each in member["offer"]["terms"]
    )
    assert covered == read_lessons(empty).excused == addresses


def test_of_two_answers_only_one_shows_as_standing(api):
    answer = {"incidents": ["up1"], "kind": "normal", "author": "ben"}
    api.post("labels", json=answer | {"kind": "theft", "author": "ana"})
    assert api.post("labels", json=answer).status_code == 409
    api.post("labels", json=answer | {"overrule": True})
    labels = api.get("labels").json()["items"]
    assert [(each["author"], each["replaced_by"]) for each in labels] == [
        ("ben", None),
        ("ana", "ben"),
    ]


def test_a_critical_device_comes_first_among_equals(api, store):
    save_incidents(store, [replace(window_incident("plc", "10.0.0.5", {PORTS: 90}), critical=True)])
    assert [each["id"] for each in api.get("overview").json()["urgent"][:3]] == [
        "scan",
        "plc",
        "up3",
    ]


def test_the_inventory_opens_in_excel_and_nothing_in_it_runs(api, store, tmp_path):
    save_devices(
        store, [device("10.0.0.66", name=f"{FORMULA};=1+1 Kühlung", mac="b8:27:eb:00:00:01")]
    )
    frame = devices(output=tmp_path / "devices.csv", state=store.folder)
    data = (tmp_path / "devices.csv").read_bytes()
    assert data == api.get("export/devices").content
    assert data.startswith(b"\xef\xbb\xbfaddress,")
    *_, meter, hostile = csv.DictReader(io.StringIO(data.decode("utf-8-sig")))
    assert hostile["name"] == f"'{FORMULA};'=1+1 Kühlung"
    assert hostile["vendor"] == "Raspberry Pi Foundation"
    assert meter["first_seen"] == "2023-11-15 12:00:00"
    assert meter["conversations"] == f"mqtt to {BROKER} (2023-11-15 to 2023-11-15)"
    assert frame["name"][-1].startswith(FORMULA)
    assert frame["conversations"][1][0]["peer_name"] == "broker"
    assert devices(state=store.folder, conversations=True)["peer"].to_list() == [BROKER] * 5


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.words, self.sources, self.tags = "", [], set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words += f" {data}"


def test_a_report_stands_alone_and_follows_its_period(api, store, tmp_path):
    save_incidents(store, [hostile_incident()])
    api.post("incidents/hostile/notes", json={"text": "Unplugged it.", "author": "ana"})
    one = Page(report(store.folder, incident="hostile"))
    report(store.folder, tmp_path / "period.html", since="2023-11-15T12:04:30")
    period = Page((tmp_path / "period.html").read_text())
    for page in (one, period):
        assert MARKUP in page.words
        assert "Unplugged it." in page.words
        assert "script" not in page.tags
        assert all(source.startswith("data:") for source in page.sources)
    assert "2 incidents, of which 2 still need" in period.words
    assert "10.0.0.14 had 900" in period.words
    assert "10.0.0.12" not in period.words
    for wrong, why in (({"since": "2030-01-01"}, "no traffic"), ({"until": "May"}, "write a time")):
        with pytest.raises(InputError, match=why):
            report(store.folder, **wrong)


def test_the_demos_inventory_needs_no_model_and_two_scans_give_each_attack_once(tmp_path):
    by_address = {row["address"]: row for row in devices(ATTACKED).iter_rows(named=True)}
    assert all(address.startswith("10.2.0.") for address in by_address)
    broker = by_address["10.2.0.10"]
    assert (broker["role"], broker["offers"]) == ("MQTT broker", ["mqtt"])
    assert broker["mac"]
    for model in (None, Path(__file__).parents[1] / "released/0.1.0/site.fwm"):
        found = find_incidents(ATTACKED, model, state=tmp_path)
    with closing(open_store(tmp_path)) as store:
        assert {id for (id,) in store.execute("SELECT id FROM incidents")} == {i.id for i in found}
    assert devices(state=tmp_path)["address"].to_list() == list(by_address)


def test_the_page_says_whom_a_label_covers_and_what_its_plot_measures(api, store):
    seen_at_broker = {"server.refused_logins.60s": 300}
    sources = [f"10.0.1.{number}" for number in range(20)]
    save_incidents(
        store,
        [
            window_incident("one", BROKER, seen_at_broker, sources=["10.0.0.11"]),
            window_incident("crowd", BROKER, seen_at_broker, sources=sources, source_count=99),
        ],
    )
    one, crowd = (api.get(f"incidents/{id}").json() for id in ("one", "crowd"))
    assert [(each["address"], each["is_target"]) for each in one["offer"]["terms"]] == [
        ("10.0.0.11", False)
    ]
    assert [(each["address"], each["is_target"]) for each in crowd["offer"]["terms"]] == [
        (BROKER, True)
    ]
    assert one["incident"]["reasons"][0]["series_unit"] == "in 1 minute"
    give_answer(store, ["one"], "normal", "ana")
    (label,) = api.get("device", params={"address": "10.0.0.11"}).json()["labels"]
    assert label["covers"] == ["10.0.0.11"]
