"""A hub's pages, in Chromium, from signing in to signing out."""

import subprocess
import sys
from contextlib import closing, contextmanager

from playwright.sync_api import expect

from flowwarden.incidents.packet_file import PacketFile
from flowwarden.store import accounts
from flowwarden.store.accounts import Account
from flowwarden.store.stored_blocks import Block, add_block, current_blocks
from flowwarden.store.stored_health import save_health
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.store.stored_packets import save_packets
from lab.receivers import free_port
from tests.console.browser import chromium
from tests.console.samples import MARKUP, NOW, PORTS, window_incident
from tests.hub.conftest import HEALTH
from tests.hub.identity_provider import MockProvider
from tests.hub.test_catching_up import fill

PASSWORD = "correct horse battery"
expect.set_options(timeout=30_000)


@contextmanager
def hub_page(hub, program):
    port = free_port()
    with MockProvider() as provider, chromium(program("chromium")) as browser:
        config = provider.settings(hub.folder, f"http://127.0.0.1:{port}/")
        options = ["--state", hub.store.folder, "--port", str(port), "--config", config]
        command = [sys.executable, "-m", "flowwarden", "console", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as console:
            try:
                address = console.stdout.readline().strip()
                assert "token" not in address
                with closing(browser.new_page()) as page:
                    errors = []
                    page.on("pageerror", lambda error: errors.append(error))
                    page.goto(address)
                    yield page
                assert errors == []
            finally:
                console.terminate()


def test_an_admin_decides_for_a_site_and_a_viewer_only_looks(hub, program):
    north, south = hub.add("north"), hub.add("south")
    for site in (north, south):
        fill(site.store)
        outsider = window_incident(site.name, "198.51.100.7", {PORTS: 900}, 6, kind="scan")
        save_incidents(site.store, [outsider])
    save_packets(north.store, {"north": PacketFile(9, NOW, NOW, False, False, b"packets")})
    north.store.set_fact("blockers", {"list": {"max_blocks": 5, "needs_nftables": False}})
    block = Block(0, "list", "198.51.100.7", "north", "A scan.", "waiting", "", 600, NOW, 1 << 61)
    add_block(north.store, block)
    save_health(south.store, HEALTH | {"status": "blind"}, {"down": MARKUP})
    accounts.add_account(hub.store, Account("sam", "admin"), PASSWORD, "test")
    accounts.add_account(hub.store, Account("eve@plant.example", "viewer", ["south"]), None, "test")
    with hub_page(hub, program) as page:
        main = page.locator("main")

        def press(name):
            page.get_by_role("button", name=name, exact=True).click()

        def shows(*texts):
            for text in texts:
                expect(main).to_contain_text(text)

        north.sync(), south.sync()
        page.get_by_label("Name").fill("sam")
        for password, outcome in (("wrong", "password is wrong"), (PASSWORD, "1 of 2 up")):
            page.get_by_label("Password").fill(password)
            press("Sign in")
            shows(outcome)
        shows(MARKUP, "Seen at several sites", "north, south")
        page.get_by_role("link", name="A scan.").click()
        press("Ask the site for them")
        press("Block")
        shows("The site has been asked", "the site has yet to call")
        north.sync()
        shows("Download pcapng", "by sam")
        assert current_blocks(north.store)[0].state == "active"
        for name, text in (("Blocks", "This stays at the sites"), ("Models", "Models stay at")):
            page.get_by_role("link", name=name).click()
            shows(text)
        page.get_by_role("link", name="Audit").click()
        shows("approved a block: 198.51.100.7")
        page.get_by_role("link", name="sam").click()
        page.get_by_label("What it is for").fill("reports")
        press("Make a token")
        shows("fw-token-", "Revoke")
        press("Sign out")
        press("Use single sign-on")
        expect(page.get_by_role("link", name="eve@plant.example")).to_be_visible()
        page.goto(page.url.partition("#")[0] + "#/incidents/south")
        shows("198.51.100.7")
        expect(main).not_to_contain_text("north")
        expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)
        expect(page.get_by_role("link", name="Audit")).to_have_count(0)
