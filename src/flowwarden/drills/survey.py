"""One pass over the user's untouched traffic: its incidents, its devices, and some excerpts."""

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from flowwarden.drills import overlay
from flowwarden.drills.recorded_attacks import LONGEST
from flowwarden.incidents.incident import Incident
from flowwarden.network.judge import Judge
from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT, MQTT_TLS_PORT
from flowwarden.records import ANSWERED, TCP, Batch, EventKind, Service, address_text
from flowwarden.text import DAY_SECONDS, SECOND

LEAD_IN = 600  # seconds of an excerpt that come before the attack, at most
MAX_EXCERPT_ROWS = 200_000
MQTT_PORTS = (MQTT_PORT, MQTT_TLS_PORT)


@dataclass
class Survey:
    incidents: list[Incident]  # the final form of each
    devices: list[str]
    device_days: float
    seconds: int  # of traffic, without jumps of the clock
    excerpts: list[Batch]
    broker: tuple[str, int] | None  # the busiest
    broker_clients: list[str]
    # By application, its busiest server of requests or lookups, and that one's clients.
    servers: dict[int, tuple[str, set[str]]]


@dataclass
class _Excerpts:
    """Cuts traffic into stretches, and keeps a fair sample of them (reservoir sampling)."""

    wanted: int
    chance: random.Random
    kept: list[list[Batch]] = field(default_factory=list)
    seconds: int = 0
    _open: list[Batch] = field(default_factory=list)
    _rows: int = 0
    _count: int = 0
    _start: int = 0
    _end: int = 0

    def add(self, batch: Batch) -> None:
        while len(batch.activity) or len(batch.events):
            first, end = overlay.span(batch)
            if 0 <= first - self._end < DAY_SECONDS and self._open:
                self.seconds += first - self._end
            if not (self._open and self._start <= first < self._start + LEAD_IN + LONGEST):
                self._close()
                self._start = first
            cut = self._start + LEAD_IN + LONGEST
            part, batch = overlay.between(batch, first, cut), overlay.between(batch, cut, end)
            self._end = overlay.span(part)[1]
            self.seconds += self._end - first
            self._keep(part)

    def result(self) -> list[Batch]:
        if not self.kept:  # The last stretch is cut short, so it serves only if it is the only one.
            self._close()
        return sorted(map(overlay.merged, self.kept), key=overlay.span)

    def _keep(self, part: Batch) -> None:
        room = MAX_EXCERPT_ROWS - self._rows
        if room > 0:
            first, end = overlay.span(part)
            ticks = np.sort(np.concatenate([part.activity["tick"], part.events["tick"]]))
            end = max(int(ticks[room]), first + 1) if room < len(ticks) else end
            self._open.append(overlay.between(part, first, end))
            self._rows += len(ticks)

    def _close(self) -> None:
        if self._open:
            self._count += 1
            if len(self.kept) < self.wanted:
                self.kept.append(self._open)
            elif (index := self.chance.randrange(self._count)) < self.wanted:
                self.kept[index] = self._open
        self._open, self._rows = [], 0


def survey(judge: Judge, batches: Iterable[Batch], excerpts: int, seed: int) -> Survey:
    sample = _Excerpts(excerpts, random.Random(seed))
    latest: dict[str, Incident] = {}
    for batch in batches:
        sample.add(batch)
        latest |= {incident.id: incident for incident in judge.feed(batch)}
    rows = judge.devices()
    devices = [row for row in rows if row["known"]] or rows
    latest |= {incident.id: incident for incident in judge.finish()}
    stays = ((row["last_seen"] - row["first_seen"]) / SECOND + 1 for row in devices)
    kept = sample.result()
    return Survey(
        sorted(latest.values(), key=lambda incident: (incident.start, incident.id)),
        sorted(row["address"] for row in devices),
        sum(min(stay, sample.seconds) for stay in stays) / DAY_SECONDS,
        sample.seconds,
        kept,
        *_busiest_broker(kept),
        _busiest_servers(kept),
    )


def _busiest_servers(excerpts: list[Batch]) -> dict[int, tuple[str, set[str]]]:
    events = overlay.merged(excerpts).events
    asked = events[np.isin(events["kind"], (EventKind.OPERATION, EventKind.DNS_QUESTION))]
    pairs = Counter(asked[["application", "dst_high", "dst_low", "src_high", "src_low"]].tolist())
    servers: dict[int, tuple[str, set[str]]] = {}
    for (application, *ends), _ in pairs.most_common():
        server = address_text(*ends[:2])
        busiest, clients = servers.setdefault(application, (server, set()))
        if server == busiest:
            clients.add(address_text(*ends[2:]))
    return servers


def _busiest_broker(excerpts: list[Batch]) -> tuple[tuple[str, int] | None, list[str]]:
    rows = overlay.merged(excerpts).activity
    is_answered = (rows["dst_packets"] > 0) | (rows["marks"] & ANSWERED > 0)
    by_port = np.isin(rows["dst_port"], MQTT_PORTS) & (rows["protocol"] == TCP) & is_answered
    rows = rows[(rows["service"] == Service.MQTT) | by_port]
    links = sorted(set(rows[["dst_high", "dst_low", "dst_port", "src_high", "src_low"]].tolist()))
    if not links:
        return None, []
    ((server, _),) = Counter(link[:3] for link in links).most_common(1)
    clients = [address_text(*link[3:]) for link in links if link[:3] == server]
    return (address_text(*server[:2]), server[2]), clients
