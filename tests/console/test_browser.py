import csv
import re
import time

import pytest
from playwright.sync_api import expect

from flowwarden.incidents.packet_file import PacketFile
from flowwarden.store.answers import give_answer, undo_answer
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.store.stored_labels import read_lessons
from flowwarden.store.stored_models import add_model, choose_model, chosen_model
from flowwarden.store.stored_packets import save_packets
from tests.console.browser import chromium, running_console
from tests.console.samples import (
    MARKUP,
    NOW,
    PORTS,
    TOPICS,
    UPLOAD,
    habit,
    hostile_incident,
    site_incidents,
    window_incident,
)
from tests.store.samples import NumberedModel, device

PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program("chromium")) as started:
        yield started


@pytest.fixture
def page(browser, empty):
    """Signed in. A script error, a breach of the content policy or an outside request fails."""
    with running_console(empty.folder) as address, browser.new_context() as context:
        assert address.startswith("http://127.0.0.1:")
        context.set_default_timeout(PATIENCE_MS)
        page, problems = context.new_page(), []
        page.home = address.partition("#")[0]
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console",
            lambda m: m.type == "error" and "load resource" not in m.text and problems.append(m),
        )
        page.on("request", lambda r: page.home in r.url or problems.append(r.url))
        page.on("response", lambda r: r.status in (404, 500) and problems.append(r.url))
        page.goto(address)
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        yield page
        assert problems == []


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name=name, level=1)).to_be_visible()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def key(page, name):
    expect(page.get_by_role("button", name="This is normal")).to_be_enabled()
    page.keyboard.press(name)


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)


def test_an_empty_console_says_so_fills_by_itself_and_locks_without_its_token(page, empty):
    assert "token" not in page.url
    for name, text in (
        ("Incidents", "No incidents"),
        ("Devices", "No devices"),
        ("Review", "Nothing to review"),
        ("Labels", "No labels"),
        ("Models", "No model"),
        ("Overview", "No traffic yet"),
    ):
        go(page, name)
        shows(page, text)
    save_incidents(empty, [window_incident("late", "10.0.0.7", {PORTS: 90})])
    shows(page, "10.0.0.7 had 90")
    page.evaluate("localStorage.clear()")
    shows(page, "This console is locked")


def test_from_an_incident_to_its_device_and_the_models(store, page):
    go(page, "Incidents")
    page.get_by_role("searchbox").fill("dead_ports")
    expect(page.locator("li.incident")).to_have_count(1)
    with page.expect_download() as download:
        press(page, "Export CSV")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["id"] for row in rows] == ["scan"]

    page.locator("li.incident a").click()
    for text in ("See which ports answered", "ip.addr==10.0.0.9", "1:abc="):
        shows(page, text)
    expect(page.locator(".plot canvas")).to_be_visible()
    press(page, "Acknowledge")
    shows(page, "Acknowledged by")
    expect(page.locator("#waiting")).to_have_text("3")

    go(page, "Devices")
    expect(page.locator(".map .node.trouble")).to_have_count(4)
    page.locator(".map .node", has_text="pump").locator(".dot").click()
    for text in ("plant/pump/level", "MQTT messages published", "10.0.0.12 had 400"):
        shows(page, text)

    for number in (1, 2):
        choose_model(store, add_model(store, NumberedModel(number), "learned"))
    go(page, "Models")
    press(page, "Roll back to this")
    shows(page, "You rolled back")
    assert chosen_model(store).version == 1


def test_the_review_loop_by_keyboard(store, page):
    go(page, "Review")
    shows(page, "all 3 look-alikes")
    page.keyboard.press("k")
    page.keyboard.type("Sensor snooping\n")  # no letter of it may act as a shortcut
    expect(page.locator(".columns > :first-child")).to_contain_text(TOPICS)
    assert read_lessons(store).kind({UPLOAD: 5e6}, [UPLOAD]) == "sensor-snooping"

    key(page, "s")
    expect(page.locator(".columns > :first-child")).to_contain_text(PORTS)
    key(page, "1")
    expect(page.locator(".columns > :first-child")).to_contain_text(TOPICS)
    page.get_by_label("How long it is normal").select_option("for a week")
    key(page, "n")
    shows(page, "Nothing to review")
    assert read_lessons(store).allowance("10.0.0.12", TOPICS, NOW) == 800
    assert store.value("SELECT expires FROM labels WHERE kind = 'normal'") > NOW

    page.keyboard.press("u")
    expect(page.locator(".columns > :first-child")).to_contain_text(TOPICS)
    assert read_lessons(store).allowance("10.0.0.12", TOPICS, NOW) == 0

    go(page, "Labels")
    shows(page, "undone by")
    page.get_by_role("button", name="Undo all 3").first.click()
    expect(page.get_by_role("button", name="Undo all 3")).to_have_count(0)
    assert read_lessons(store).kind({UPLOAD: 5e6}, [UPLOAD]) is None


def test_a_group_is_listed_split_and_widened_and_a_refused_name_labels_nothing(store, page):
    go(page, "Review")
    shows(page, "10.0.0.13, only towards 10.0.0.1:up to 20 MB uploaded in 1 minute")
    page.keyboard.press("k")
    for name, refusal in (("scan!", "letters, digits"), ("benign", "no name for an attack")):
        page.keyboard.press("Control+a")
        page.keyboard.type(f"{name}\n")
        expect(page.locator("#toast")).to_contain_text(refusal)
        expect(page.get_by_label("Another kind")).to_be_focused()
    page.get_by_label("Another kind").fill("")
    page.get_by_label("Another kind").blur()
    page.keyboard.type("ransom")  # as when K is forgotten, or comes while the keys rest
    page.wait_for_timeout(300)
    assert not read_lessons(store)

    page.get_by_role("checkbox", name="10.0.0.13 had").uncheck()
    shows(page, "2 of the 3 look-alikes")
    page.get_by_label("Also towards any other address").check()
    shows(page, "10.0.0.12, towards any address")
    press(page, "This is normal")
    expect(page.locator("#toast")).to_contain_text("2 incidents labelled normal")
    lessons = read_lessons(store)
    assert lessons.excused == ["10.0.0.11", "10.0.0.12"]
    assert lessons.allowance("10.0.0.12", UPLOAD, NOW, ["10.9.9.9"]) == 16e6

    other = page.context.new_page()
    other.goto(f"{page.home}#/review")
    shows(other, "What is this?")
    other.keyboard.press("u")
    expect(other.locator("#toast")).to_contain_text("no answer to undo")


def test_a_draft_outlives_going_back_and_a_server_that_hangs_is_not_watching(store, page):
    page.goto(f"{page.home}#/incidents/scan")
    page.get_by_label("Note").fill("Half a thou")
    page.go_back()
    shows(page, "Needs attention")
    page.go_forward()
    expect(page.get_by_label("Note")).to_have_value("Half a thou")
    page.route("**/api/**", lambda route: None)
    expect(page.locator("#pulse")).to_have_text("Not connected")


def test_a_contradicting_label_is_shown_and_can_be_undone(store, page):
    scans = [window_incident(f"s{n}", "10.0.0.20", {PORTS: 800 + n}) for n in range(3)]
    save_incidents(store, scans)
    give_answer(store, ["s0", "s1", "s2", "scan"], "scan", "ana")
    give_answer(store, ["up1", "up2"], "theft", "ana")
    give_answer(store, ["up3"], "scan", "ben")
    go(page, "Review")
    shows(page, "Labelled scan by ben, but the cases most like it are theft.")
    press(page, "Undo")
    expect(page.locator("main")).not_to_contain_text("contradict")


def test_markup_from_the_wire_stays_text_and_no_page_is_wider_than_a_phone(store, page):
    hostile = hostile_incident()
    save_incidents(store, [hostile])
    give_answer(store, ["up1"], "normal", MARKUP)
    name = hostile.summary + "x" * 200
    save_devices(store, [device("10.0.0.66", name=name, habits=[habit("topic", name)])])
    page.set_viewport_size({"width": 360, "height": 740})
    for path in (
        "incidents",
        "incidents/hostile",
        "devices",
        "devices/10.0.0.66",
        "review",
        "labels",
        "",
    ):
        page.goto(f"{page.home}#/{path}")
        page.reload()
        shows(page, MARKUP)
        expect(page.locator("main")).not_to_contain_text(re.compile("[\x1b\u202e]"))
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_a_second_key_or_click_does_not_act_on_the_next_item(store, page):
    page.clock.install()
    page.clock.pause_at(time.time() + 5)
    go(page, "Review")
    shows(page, "10.0.0.11")
    key(page, "n")
    expect(page.locator(".columns > :first-child")).to_contain_text(TOPICS)
    page.clock.run_for(500)
    page.keyboard.press("n")

    page.goto(f"{page.home}#/incidents?show=waiting")
    first = page.get_by_role("button", name="Acknowledge", exact=True).first
    first.click()
    expect(page.locator("li.incident")).to_have_count(1)
    page.clock.run_for(500)
    expect(first).to_be_disabled()
    page.clock.run_for(600)
    expect(first).to_be_enabled()
    assert store.value("SELECT max(answer) FROM labels") == 1


def test_the_second_to_answer_is_told_and_undo_outlives_a_reload_and_others_undoing(store, page):
    go(page, "Review")
    shows(page, "all 3 look-alikes")
    give_answer(store, ["up1", "up2", "up3"], "theft", "ana")
    key(page, "n")
    shows(page, "Not saved. Meanwhile, ana labelled 3 of these theft")
    assert store.value("SELECT label FROM incidents WHERE id = 'up1'") == "theft"
    press(page, "Replace it with normal until undone")
    expect(page.locator(".columns > :first-child")).to_contain_text(TOPICS)
    key(page, "n")
    expect(page.locator(".columns > :first-child")).to_contain_text(PORTS)
    undo_answer(store, 3, "ben")

    page.reload()
    shows(page, "What is this?")
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_contain_text("ben has already undone")
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_contain_text("3 incidents no longer labelled normal")
    assert store.value("SELECT label FROM incidents WHERE id = 'up1'") == "theft"


def test_zooming_narrows_every_page_and_a_note_reaches_the_report(store, page):
    chart = page.locator(".u-over").first
    expect(chart).to_be_visible()
    box = chart.bounding_box()
    page.mouse.move(box["x"] + 0.35 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.45 * box["width"], box["y"] + 20, steps=3)
    page.mouse.up()
    expect(page.get_by_label("From (UTC)")).to_have_value("2023-11-15T12:03")
    expect(page.get_by_role("button", name="3 urgent outside this view")).to_be_visible()
    go(page, "Incidents")
    expect(page.locator("li.incident")).to_have_count(2)
    shows(page, "15 Nov 2023 12:03:00")

    page.locator("li.incident a").first.click()
    page.get_by_label("Note").fill(f"Asked the vendor.\n{MARKUP}")
    press(page, "Add note")
    expect(page.get_by_role("button", name="Delete")).to_be_visible()
    with page.expect_download() as download:
        press(page, "Report")
    assert "Asked the vendor. &lt;img" in download.value.path().read_text()


def test_a_list_keeps_its_filters_and_place_and_never_ends_on_an_empty_page(empty, page):
    save_incidents(empty, [window_incident(f"i{n}", "10.0.0.7", {PORTS: 90}, n) for n in range(75)])
    page.goto(f"{page.home}#/incidents?show=waiting&offset=50")
    last = page.locator("li.incident a").nth(24)
    for back in (page.go_back, page.get_by_role("link", name="← Incidents").click):
        last.click()
        shows(page, "What to check next")
        back()
        expect(last).to_be_in_viewport()
    press(page, "Acknowledge these 25")
    expect(page.locator("li.incident")).to_have_count(50)

    page.route("**/acknowledgements", lambda route: route.abort())
    press(page, "Acknowledge these 50")
    expect(page.locator("#toast")).to_contain_text("does not answer. Is it still running?")


def test_an_incidents_packets_are_downloaded_and_their_absence_is_explained(page, empty):
    with_packets, of_a_log = site_incidents()[:2]
    save_incidents(empty, [with_packets, of_a_log])
    packets = PacketFile(1200, NOW, NOW + 5 * 10**9, False, True, b"the file")
    save_packets(empty, {with_packets.id: packets, of_a_log.id: "no packets"})
    page.goto(f"{page.home}#/incidents/{with_packets.id}")
    shows(page, "1,200 packets")
    shows(page, "Headers only. Sampled")
    with page.expect_download() as download:
        press(page, "Download pcapng")
    assert download.value.suggested_filename == f"{with_packets.id}.pcapng"
    assert download.value.path().read_bytes() == b"the file"
    page.goto(f"{page.home}#/incidents/{of_a_log.id}")
    shows(page, "There are no packets")
