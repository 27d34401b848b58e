import json
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

import flowwarden
from flowwarden.store.database import open_store
from flowwarden.store.stored_blocks import Block, add_block
from flowwarden.store.stored_excuses import Excuse, save_excuses
from flowwarden.text import SECOND
from tests.console.browser import chromium, running_console

MARKUP = "<img src=x onerror=alert(1)>\x1b[2J"


@pytest.fixture
def state(tmp_path):
    now = time.time_ns()
    with closing(open_store(tmp_path, create=True)) as store:
        store.set_fact("blockers", {"nftables": {"max_blocks": 1, "needs_nftables": True}})
        for address, state in (("203.0.113.9", "active"), ("10.2.0.66", "waiting")):
            times = 3600, now, now + 3600 * SECOND
            add_block(store, Block(0, "nftables", address, "a1", MARKUP, state, "", *times))
        save_excuses(store, [Excuse("weekly audit", "scan", "10.2.0.5", "254 hosts", now, now)])
    return tmp_path


def states(state):
    return {block["address"]: block["state"] for block in flowwarden.blocks(state)}


def test_the_console_lifts_and_approves_within_the_cap(state, program):
    with running_console(state) as address, chromium(program("chromium")) as browser:
        page = browser.new_page()
        page.goto(address)
        page.get_by_role("link", name="Blocks").click()
        for words in ("flowwarden enforce is not running", "10.2.0.5 → 254 hosts", "<img src=x"):
            expect(page.locator("main")).to_contain_text(words, timeout=30_000)
        for button, answer in (("Block", "lift one first"), ("Lift", "You lifted")):
            page.get_by_role("button", name=button, exact=True).click()
            expect(page.locator("#toast")).to_contain_text(answer, timeout=30_000)
        assert states(state) == {"203.0.113.9": "lifted", "10.2.0.66": "waiting"}
        page.get_by_role("button", name="Block", exact=True).click()
        expect(page.locator("#toast")).to_contain_text("You approved", timeout=30_000)
        expect(page.locator("main")).to_contain_text("10.2.0.66not blocked yet", timeout=30_000)
    assert states(state)["10.2.0.66"] == "active"


def test_the_command_line_does_too(state, cli):
    done = cli("blocks", "--state", state, "--lift", "203.0.113.9", "--approve", "10.2.0.66")
    assert states(state) == {"203.0.113.9": "lifted", "10.2.0.66": "active"}
    assert "\x1b" not in done.stdout and "enforce" in done.stderr
    assert json.loads(cli("allowed", "--state", state, "--json").stdout)[0]["kind"] == "scan"
