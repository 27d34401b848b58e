"""What the console shows is what happened: checked against `flows`, for whole recordings."""

import re
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from fastapi.testclient import TestClient

import flowwarden
from flowwarden.console.app import create_app
from flowwarden.console.guard import Guard
from flowwarden.incidents.signatures import CELLS
from flowwarden.network.operations import operation_inventory
from flowwarden.store.stored_devices import MAX_ENTRIES
from tests.industrial.messages import modbus, saved
from tests.packets.build import SERVER, Connection

DEMO = Path(flowwarden.__file__).parent / "data/demo"


@pytest.fixture(scope="module", params=["", "water-"])
def recording(request, tmp_path_factory):
    """A scanned capture: its path, and a client of its console."""
    state, capture = tmp_path_factory.mktemp("state"), DEMO / f"{request.param}attacked.pcap.zst"
    flowwarden.scan(
        capture, flowwarden.learn(DEMO / f"{request.param}normal.pcap.zst"), state=state
    )
    with client_of(state) as api:
        yield capture, api


def test_a_long_list_of_commands_says_how_long_it_is(tmp_path):
    connection = Connection(502, at=1.7e9).open().send(modbus(5, 1, 0xFF00)).wait(5)
    for function in (3, 4):
        for address in range(150):
            connection.send(modbus(function, 10 * address, 1))
    flowwarden.scan(saved(tmp_path, connection), state=tmp_path / "state")
    with client_of(tmp_path / "state") as api:
        page = api.get("device", params={"address": SERVER}).json()
    assert (len(page["operations"]), page["totals"]["operations"]) == (200, 301)
    assert page["operations"][0]["effect"] == "write"
    assert operation_inventory.MAX_LISTED >= MAX_ENTRIES  # or a cut list would not be a full one


PUBLIC = (
    "everyday/waze.pcap.xz",
    "labelled/zeek-nmap-vsn.pcap",
    "mqtt/zeek-mqtt.pcap",
    "industrial/ekin-104deneme.pcap.xz",
)


def test_the_same_holds_for_public_captures(data, tmp_path):
    for number, capture in enumerate(data / "captures" / name for name in PUBLIC):
        flowwarden.scan(capture, state=tmp_path / str(number))
        with client_of(tmp_path / str(number)) as api:
            test_a_devices_conversations_add_up_to_its_flows((capture, api))
            test_a_devices_topics_are_those_that_it_published_on((capture, api))
            test_sample_flows_have_the_client_first((capture, api))
            test_a_plot_reaches_the_figure_in_its_sentence_and_no_higher((capture, api))
            test_every_incident_has_a_picture_and_a_commands_marks_what_is_new((capture, api))


def client_of(state):
    guard = Guard()
    headers = {"Authorization": f"Bearer {guard.token}"}
    return TestClient(create_app(state, guard), "http://127.0.0.1/api", headers=headers)


def incidents(api):
    rows = api.get("incidents", params={"limit": 200}).json()["items"]
    return [api.get(f"incidents/{row['id']}").json() for row in rows]


def devices(api):
    rows = api.get("devices", params={"limit": 60}).json()["items"]
    return [api.get("device", params={k: row[k] for k in ("address", "id")}).json() for row in rows]


def ip_flows(capture):
    return flowwarden.read_flows(capture).filter(pl.col("protocol") != 255)


def test_a_devices_conversations_add_up_to_its_flows(recording):
    capture, api = recording
    flows, checked = ip_flows(capture), 0
    for page in devices(api):
        groups = page["conversations"]
        if page["totals"]["conversations"] > len(groups):
            continue
        for direction, end in (("out", "src_ip"), ("in", "dst_ip")):
            own = flows.filter(pl.col(end).is_in(page["device"]["addresses"]))
            shown = [each for each in groups if each["direction"] == direction]
            for unit, key in (("packets", "count"), ("bytes", "bytes")):
                total = own[f"src_{unit}"].sum() + own[f"dst_{unit}"].sum()
                assert sum(each[key] or 0 for each in shown) == total, (page["address"], direction)
            peer = "dst_ip" if direction == "out" else "src_ip"
            port = pl.when(pl.col("protocol").is_in([6, 17])).then("dst_port").otherwise(0)
            links = own.select(peer, "protocol", port).n_unique()
            assert sum(each["member_count"] for each in shown) == links
            checked += links
    assert checked


def test_a_devices_topics_are_those_that_it_published_on(recording):
    capture, api = recording
    messages = flowwarden.read_mqtt(capture).filter(pl.col("type") == "PUBLISH")
    for page in devices(api):
        sent = messages.filter(
            pl.col("src_ip").is_in(page["device"]["addresses"]) & pl.col("from_client")
        )
        shown = {m["text"]: m["count"] for each in page["habits"] for m in each["members"]}
        assert shown.items() <= Counter(sent["topic"]).items()
        assert sum(each["count"] or 0 for each in page["habits"]) == len(sent)


def test_sample_flows_have_the_client_first(recording):
    capture, api = recording
    ends = "src_ip", "dst_ip", "dst_port"
    real = set(ip_flows(capture).select(ends).rows())
    samples = [flow for each in incidents(api) for flow in each["incident"]["flows"]]
    assert {tuple(f[name] for name in ends) for f in samples if f["protocol"] in (6, 17)} <= real


def test_a_plot_reaches_the_figure_in_its_sentence_and_no_higher(recording):
    for reason in (r for each in incidents(recording[1]) for r in each["incident"]["reasons"]):
        if reason["feature"] in CELLS and reason["series"] and reason["unit"] != "bytes":
            words = re.findall(r"(?<= )[\d,]+(?= )", reason["text"].partition(";")[0])
            quoted = max([reason["observed"], *(int(word.replace(",", "")) for word in words)])
            highest = max(point["seen"] for point in reason["series"])
            assert 0.5 * reason["observed"] <= highest <= quoted, reason["text"]


def test_every_incident_has_a_picture_and_a_commands_marks_what_is_new(recording):
    for detail in incidents(recording[1]):
        reasons, picture = detail["incident"]["reasons"], detail["picture"]
        assert picture or any(len(reason["series"]) > 1 for reason in reasons)
        if reasons[0]["feature"].startswith("operation:"):
            new = [lane["text"] for lane in picture["lanes"] if lane["is_new"]]
            assert any(text.partition(",")[0] in reasons[0]["feature"] for text in new)
            assert len(new) < len(picture["lanes"])


@pytest.mark.parametrize("recording", ["water-"], indirect=True)
def test_a_picture_counts_all_the_requests_that_it_leaves_out(recording):
    api = recording[1]
    (scan,) = (each for each in incidents(api) if each["incident"]["kind"] == "scan")
    (source,), (target,) = scan["incident"]["sources"], scan["incident"]["targets"]
    asked = api.get("device", params={"address": target}).json()["operations"]
    shown = sum(lane["is_new"] for lane in scan["picture"]["lanes"])
    assert shown + scan["picture"]["left_out"] >= sum(row["peer"] == source for row in asked) > 100


@pytest.mark.parametrize("recording", [""], indirect=True)
def test_a_scans_open_ports_are_listed_and_its_closed_ones_counted(recording):
    page = recording[1].get("device", params={"address": "10.2.0.11"}).json()
    scanned = [each for each in page["conversations"] if each["peer"] == "10.2.0.66"]
    shown = {(each["port"], each["answered"], each["member_count"]) for each in scanned}
    assert shown == {(21, True, 1), (22, True, 1), (0, False, 958)}
    assert "ftp" in page["device"]["offers"]
    story = recording[1].get("device", params={"address": "10.2.0.66"}).json()["story"]
    cut = [step["text"] for step in story if step["text"].endswith(" more.")]
    assert cut and all("and at least" in text for text in cut)
