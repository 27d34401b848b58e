"""Three real sites and a hub, while either end is killed at random and then the link is cut.

    python -m lab.hub_trial [KILLS] [SECONDS_CUT]

It needs no root, and all of it stays on loopback.
"""

import json
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from random import Random

import dpkt
import httpx

from benchmarks.generate_capture import PCAP_HEADER
from flowwarden.store import accounts
from flowwarden.store.database import open_store
from flowwarden.store.site_links import add_site
from flowwarden.store.store_errors import FILE_NAME
from lab.receivers import free_port

FLOWWARDEN = [sys.executable, "-m", "flowwarden"]
_OF_INCIDENTS = "JOIN incidents USING (id) WHERE site = :site"
_OF_DEVICES = "t JOIN devices d ON number = t.device WHERE d.site = :site"
# What a hub and a site must agree on, without the numbers that each gives out for itself.
_COMPARED = {
    "incidents": "SELECT id, revision, status, kind, severity, start / 1000, end / 1000, "
    "acknowledged_at, acknowledged_by, label FROM incidents WHERE site = :site",
    "records": "SELECT json_remove(record, '$.site', '$.kind') FROM incident_records "
    + _OF_INCIDENTS,
    "parties": f"SELECT id, address, role FROM incident_addresses {_OF_INCIDENTS}",
    "labels": "SELECT incident, kind, author, created, expires, undone, undone_by, evidence "
    "FROM labels WHERE site = :site",
    "devices": "SELECT id, address, name, mac, first_seen, last_seen, usual FROM devices "
    "WHERE site = :site",
    "conversations": f"SELECT id, direction, peer, port FROM conversations {_OF_DEVICES}",
    "totals": "SELECT span, start, packets, bytes FROM traffic WHERE site = :site AND device = 0",
    "hours": f"SELECT id, start, packets, bytes FROM traffic {_OF_DEVICES} AND span = 3600",
}


def contents(folder: Path, site: str | None = None) -> dict[str, list[str]]:
    with closing(open_store(folder, site=site)) as store:
        store.execute("BEGIN")
        return {
            name: sorted(repr(tuple(row)) for row in store.execute(query, {"site": store.site}))
            for name, query in _COMPARED.items()
        }


def until(condition, seconds: float = 90, pause: float = 0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not within {seconds} seconds")
        time.sleep(pause)
    return result


class Process:
    """A command that can be killed and started again."""

    def __init__(self, log: Path, *arguments: object) -> None:
        self._command, self._log = [*FLOWWARDEN, *map(str, arguments)], log
        self.start()

    def start(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0
            )

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    close = kill


class Hub(Process):
    def __init__(self, folder: Path, sites: list[str]) -> None:
        self.state, self.port, self.alerts = folder / "hub", free_port(), folder / "alerts.jsonl"
        with closing(open_store(self.state, create=True)) as store:
            self.keys = {name: add_site(store, name, "lab") for name in sites}
            accounts.add_account(store, accounts.Account("ada", "admin"), None, "lab")
            self.token = accounts.add_token(store, "ada", "lab", 1, "lab")
        (config := folder / "hub.toml").write_text(f'[[file]]\npath = "{self.alerts.name}"')
        self.url, headers = (
            f"http://127.0.0.1:{self.port}",
            {"Authorization": f"Bearer {self.token}"},
        )
        self.api = httpx.Client(base_url=f"{self.url}/api", headers=headers, trust_env=False)
        self.api.timeout = 60
        options = ("--state", self.state, "--port", self.port, "--config", config)
        super().__init__(folder / "hub.log", "console", *options)

    def get(self, path: str):
        """None while it is down."""
        with suppress(httpx.TransportError):
            return self.api.get(path).raise_for_status().json()


class Site(Process):
    """A `watch` on a pipe."""

    def __init__(self, folder: Path, name: str, key: str, url: str) -> None:
        self.name, self.state, self.scans = name, folder / name, 0
        (folder / f"{name}.key").write_text(f"{key}\n")
        (config := folder / f"{name}.toml").write_text(
            f'[site]\nname = "{name}"\n[hub]\nurl = "{url}"\nkey_file = "{name}.key"\n'
        )
        options = ("--state", self.state, "--config", config, "--format", "jsonl")
        super().__init__(folder / f"{name}.log", "watch", "-", *options)

    def start(self) -> None:
        super().start()
        self.process.stdin.write(PCAP_HEADER)

    def scan(self) -> str:
        """A port scan, now, from a new address, which it returns."""
        self.scans += 1
        source, now = f"10.0.{self.scans // 200 + 1}.{self.scans % 200 + 1}", time.time()
        target = f"10.9.{sum(self.name.encode()) % 250}.{self.scans % 200 + 1}"
        ends = {"src": socket.inet_aton(source), "dst": socket.inet_aton(target)}
        records = b""
        for port in range(1, 601):
            syn = dpkt.ip.IP(**ends, p=6, data=dpkt.tcp.TCP(sport=40000, dport=port))
            frame = bytes(dpkt.ethernet.Ethernet(data=syn))
            stamp = int(now), int(now % 1 * 1e6)
            records += struct.pack("<4I", *stamp, len(frame), len(frame)) + frame
        self.process.stdin.write(records)
        return source

    def scan_until_stored(self) -> None:
        until(lambda: (self.state / FILE_NAME).exists(), 600)
        source = self.scan()
        until(lambda: self.value("SELECT 1 FROM incident_addresses WHERE address = ?", source), 600)

    def value(self, query: str, *values: object):
        with closing(open_store(self.state)) as store:
            return store.value(query, *values)


class Relay:
    """The link. While it is cut, bytes vanish and nothing answers, as with a pulled cable."""

    def __init__(self, port: int) -> None:
        self._listener, self._port = socket.create_server(("127.0.0.1", 0)), port
        self.url, self.is_cut = f"http://127.0.0.1:{self._listener.getsockname()[1]}", False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", self._port))
                except OSError:
                    near.close()
                    continue
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                if not self.is_cut:
                    target.sendall(data)
        if not self.is_cut:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._listener.close()


def trial(folder: Path, names: list[str], kills: int, seconds_cut: float) -> dict[str, object]:
    """Raises if the hub and its sites do not come to agree."""
    random = Random(0)
    with ExitStack() as stack:
        hub = stack.enter_context(closing(Hub(folder, names)))
        relay = stack.enter_context(closing(Relay(hub.port)))
        sites = [
            stack.enter_context(closing(Site(folder, name, hub.keys[name], relay.url)))
            for name in names
        ]

        def scan_everywhere() -> None:
            for site in sites:
                site.scan_until_stored()

        def unlabelled(site: Site) -> list[str]:
            listed = hub.get(f"incidents?site={site.name}") or {"items": []}
            return [each["id"] for each in listed["items"] if not each["label"]]

        def label(site: Site) -> None:
            given.append(id := until(lambda: unlabelled(site))[0])
            hub.api.post("labels", json={"incidents": [id], "kind": "scan"}).raise_for_status()
            hub.api.post("acknowledgements", json={"incidents": [id]}).raise_for_status()

        given: list[str] = []
        for turn in range(kills):
            scan_everywhere()
            label(random.choice(sites))
            time.sleep(random.uniform(0, 2) * random.random())
            victim = hub if turn % 2 else random.choice(sites)
            victim.kill()
            victim.start()
        scan_everywhere()
        until(lambda: all(map(unlabelled, sites)))
        relay.is_cut, end = True, time.monotonic() + seconds_cut
        for site in sites:
            label(site)
        while (left := end - time.monotonic()) > 0:
            scan_everywhere()
            time.sleep(min(left, 60))
        relay.is_cut, mended = False, time.monotonic()

        def agree() -> bool:
            return all(contents(hub.state, s.name) == contents(s.state) for s in sites)

        until(agree, 400, 0.5)
        seconds = time.monotonic() - mended
        arrived = sum(site.value("SELECT count(*) FROM labels") for site in sites)
        time.sleep(3 * (seconds_cut > 60))  # for the last `blind` to close
        alerts = hub.alerts.read_text().splitlines() if hub.alerts.exists() else []
        return {
            "incidents": sum(site.value("SELECT count(*) FROM incidents") for site in sites),
            "scans": sum(site.scans for site in sites),
            "labels given": len(given),
            "labels at the sites": arrived,
            "seconds to catch up": round(seconds, 1),
            "blind": sorted((each["site"], each["status"]) for each in map(json.loads, alerts)),
        }


if __name__ == "__main__":
    kills, seconds = (*map(int, sys.argv[1:]), *(12, 600)[len(sys.argv) - 1 :])
    with tempfile.TemporaryDirectory() as scratch:
        found = trial(Path(scratch), ["north", "south", "west"], kills, seconds)
    print("The hub equals its sites' stores.", *(f"{k}: {v}" for k, v in found.items()), sep="\n")
    sys.exit(found["labels given"] != found["labels at the sites"])
