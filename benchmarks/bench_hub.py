"""A hub with 100 sites: how fast its pages are, and how soon incidents and labels cross the link.

The hub holds the console's large store, spread over the sites. Each site has a real link and a
store of its own, in a thread of this process, and one more is a real `watch`.
"""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from random import Random
from statistics import mean, median

from benchmarks.large_store import BROKER, END, START, large_store
from benchmarks.measure import print_table
from flowwarden.hub.hub_link import HubLink
from flowwarden.hub.hub_tables import HubTable
from flowwarden.outputs.own_traffic import OwnTraffic
from flowwarden.store import accounts
from flowwarden.store.connection import Store
from flowwarden.store.database import open_store
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_health import save_health
from flowwarden.store.stored_incidents import read_incident, save_incidents
from flowwarden.text import DAY_SECONDS, SECOND
from lab.hub_trial import Hub, Site, until
from tests.console.browser import chromium

SITES, DEVICES, ROUNDS = 100, 20, 10
OVERVIEW = ["overview", "map?most=19", "blocks", "sites", "sites/sources", "sites/blocks"]
# What each page asks for, at the same time as /api/status.
PAGES = {
    "Overview": OVERVIEW,
    "Overview of the last day": [
        f"{path}{'&' if '?' in path else '?'}hours=24" for path in OVERVIEW
    ],
    "Triage": ["triage", "acknowledgements"],
    "Incidents": ["incidents", "kinds"],
    "Incidents, a search that matches none": ["incidents?search=nowhere", "kinds"],
    "One incident": ["incidents/{id}", "sites/sources?incident={id}", "sites/blocks?incident={id}"],
    "Devices": ["devices", "map"],
    "Review": ["review"],
    "Labels": ["labels"],
    "Blocks": ["blocks", "allowed", "sites", "sites/blocks"],
    "Audit": ["audit"],
}
_HEALTH = {"status": "watching", "source": "eth1", "unit": "packet", "read": 1, "dropped": 0}
_HEALTH |= {"started_at": 1, "learning": None}


def main() -> None:
    names = [f"plant-{number}" for number in range(SITES)]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        shutil.copytree(large_store(), folder / "hub")
        hub = stack.enter_context(closing(Hub(folder, [*names, "real"])))
        store = stack.enter_context(closing(open_store(hub.state)))
        _spread(store)
        accounts.add_account(store, accounts.Account("bo", "admin", names[::2]), None, "bench")
        of_half = accounts.add_token(store, "bo", "bench", 1, "bench")
        real = stack.enter_context(closing(Site(folder, "real", hub.keys["real"], hub.url)))
        until(lambda: hub.get("status"))
        with ExitStack() as simulated:
            _simulate(simulated, hub, store, names)
            until(lambda: not store.value("SELECT 1 FROM site_links WHERE heard_at IS NULL"), 600)
            before, began = _processor_seconds(hub), time.monotonic()
            time.sleep(20)
            load = (_processor_seconds(hub) - before) / (time.monotonic() - began)
            times = _time_pages(hub, hub.token, time.perf_counter)
            shown, taught = _time_the_link(hub, real)
        store.execute("UPDATE site_links SET heard_at = ?", (1 << 62,))  # Silent ones cost less.
        costs = [_time_pages(hub, t, lambda: _processor_seconds(hub)) for t in (hub.token, of_half)]
    figures = {p: (median(ms), max(ms), *(mean(c[p]) for c in costs)) for p, ms in times.items()}
    print_table(
        ("Page", "Median", "Slowest", "CPU time", "CPU time, account of 50 sites"),
        ((page, *(f"{ms:.0f} ms" for ms in row)) for page, row in figures.items()),
    )
    print(f"With nobody looking, the sites take {load:.0%} of one processor at the hub.")
    for what, seconds in (("An incident, to the page", shown), ("A label, to the site", taught)):
        print(f"{what}: median {median(seconds):.2f} s, at most {max(seconds):.2f} s.")


def _spread(store: Store) -> None:
    """Each device goes to a site, with its incidents. Each site gets all hours and the last day."""
    with store.transaction():
        store.execute(f"UPDATE devices SET site = 2 + number % {SITES}")
        store.execute("CREATE TEMP TABLE homes (device TEXT PRIMARY KEY, site)")
        store.execute("INSERT INTO homes SELECT id, site FROM devices")
        for table in ("incidents", "labels"):
            home = f"(SELECT site FROM homes WHERE device = {table}.device)"
            store.execute(f"UPDATE {table} SET site = {home}")
        store.execute(
            "INSERT INTO traffic (site, span, device, start, packets, bytes, connections, "
            "publishes, peak_packets, peak_connections) SELECT l.site, span, 0, start, packets, 0, "
            "0, 0, peak_packets, 0 FROM site_links l, traffic t WHERE t.site = 1 AND device = 0 "
            "AND (span = 3600 OR start > ? OR start = ?)",
            ((END - DAY_SECONDS) * SECOND, START * SECOND),
        )
        store.execute("DELETE FROM traffic WHERE site = 1")


def _simulate(stack: ExitStack, hub: Hub, store: Store, names: list[str]) -> None:
    """Health every 5 seconds and devices every 10, like `watch`, and an incident a second."""
    sample = read_incident(store, store.value("SELECT id FROM incidents ORDER BY start DESC"))
    stores, stop = [], threading.Event()
    for name in names:
        own = stack.enter_context(closing(open_store(hub.state.with_name(name), create=True)))
        own.execute("PRAGMA synchronous = OFF")
        (key_file := own.folder / "key").write_text(hub.keys[name])
        link = HubLink(HubTable(url=hub.url, key_file=key_file), own, OwnTraffic())
        link.start()
        stack.callback(link.close)
        stores.append(own)

    def live() -> None:
        talks = [{"direction": "out", "peer": BROKER, "protocol": "tcp", "port": 1883}]
        for step in count():
            if stop.wait(5 / SITES):
                return
            own, now = stores[step % SITES], time.time_ns()
            save_health(own, _HEALTH, {})
            if step // SITES % 2:
                seen = {"first_seen": 1, "last_seen": now, "known": True, "conversations": talks}
                addresses = (f"10.7.0.{n}" for n in range(DEVICES))
                save_devices(own, (seen | {"id": each, "address": each} for each in addresses))
            if step % 21 == 0:
                sources = [f"198.51.100.{step % 7}"]
                save_incidents(own, [replace(sample, id=f"{step:016x}", sources=sources)])

    thread = threading.Thread(target=live)
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop.set)


def _processor_seconds(hub: Hub) -> float:
    fields = Path(f"/proc/{hub.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def _time_pages(hub: Hub, token: str, clock: Callable[[], float]) -> dict[str, list[float]]:
    def get(path: str):
        return hub.api.get(path, headers={"Authorization": f"Bearer {token}"}).raise_for_status()

    id = get("incidents?limit=1").json()["items"][0]["id"]
    times: dict[str, list[float]] = {page: [] for page in PAGES}
    with ThreadPoolExecutor(8) as pool:
        for page, paths in [*PAGES.items()] * ROUNDS:
            began = clock()
            list(pool.map(get, ["status", *(path.format(id=id) for path in paths)]))
            times[page].append(1000 * (clock() - began))
    return times


def _time_the_link(hub: Hub, site: Site) -> tuple[list[float], list[float]]:
    """From the site's store to the text in Chromium, and from the answer to the site's store."""
    shown, taught, random = [], [], Random(0)
    with chromium(shutil.which("chromium")) as browser:
        page = browser.new_page()
        page.add_init_script(f"localStorage.setItem('token', '{hub.token}')")
        page.goto(f"{hub.url}/#/incidents")
        page.get_by_role("heading", name="Incidents", level=1).wait_for()
        for _ in range(ROUNDS):
            time.sleep(random.uniform(0, 2))
            source = site.scan()
            query = "SELECT id FROM incident_addresses WHERE address = ?"
            id = until(lambda: site.value(query, source), pause=0.02)  # noqa: B023
            stored = site.value("SELECT stored_at FROM incidents WHERE id = ?", id) / SECOND
            until(page.locator(f"main a[href*='{id}']").count)
            shown.append(time.time() - stored)
            time.sleep(random.uniform(0, 2))
            began = time.time()
            hub.api.post("labels", json={"incidents": [id], "kind": "scan"}).raise_for_status()
            until(lambda: site.value("SELECT 1 FROM labels WHERE incident = ?", id))  # noqa: B023
            taught.append(time.time() - began)
    return shown, taught
