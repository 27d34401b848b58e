"""The picture of an incident that is no count: what is usual, with what is new marked."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from flowwarden.incidents.incident import Incident
from flowwarden.store.connection import Store
from flowwarden.store.device_peers import topic_glob
from flowwarden.store.device_roles import service_name
from flowwarden.store.inventory import peer_name
from flowwarden.store.scope import Scope
from flowwarden.store.stored_devices import holder_at, leases
from flowwarden.store.total_tables import WHOLE_SITE
from flowwarden.store.traffic_history import read_timeline
from flowwarden.text import SECOND, nanoseconds

MAX_LANES = 8  # usual ones, and new ones
_AROUND = 20 * 60 * SECOND
_HABITS = ("topic", "client_id", "subscription")


@dataclass
class Lane:
    """One request, name or peer, and when it was seen."""

    text: str
    first: int | None  # None if it was learned, and has not been seen here
    last: int | None
    is_new: bool


@dataclass
class Picture:
    title: str
    lanes: list[Lane] = field(default_factory=list)
    left_out: int = 0  # lanes
    traffic: list[tuple[int, float | None]] = field(default_factory=list)  # in place of lanes


def picture_of(store: Store, incident: Incident, site: int) -> Picture | None:
    """None where the incident's reasons have plots of their own, and it holds no command."""
    held = leases(store, site, [*incident.sources[:1], *incident.targets[:1]])
    source, target = (
        holder_at(held[side[0]], incident.start) if side and side[0] in held else None
        for side in (incident.sources, incident.targets)
    )
    if requests := _requests(store, incident, source, target):
        return requests
    if any(len(reason.series) > 1 for reason in incident.reasons):
        return None
    return (
        (source and (_names(store, incident, source) or _calls(store, incident, source)))
        or _traffic(store, incident, site, source or target or WHOLE_SITE)
        or _picture("When it happened", [Lane(incident.kind, incident.start, incident.end, True)])
    )


def _requests(
    store: Store, incident: Incident, source: int | None, target: int | None
) -> Picture | None:
    reasons = [reason for reason in incident.reasons if reason.feature.startswith("operation:")]
    if not (reasons and incident.targets and (source or target)):
        return None
    client, server = reasons[0].subject, incident.targets[0]
    query = "SELECT * FROM operations WHERE device = ? AND direction = ? ORDER BY first_seen"
    if target:
        rows = [(row["peer"], row) for row in store.execute(query, (target, "in"))]
    else:
        rows = [(client, r) for r in store.execute(query, (source, "out")) if r["peer"] == server]

    def is_new(row: sqlite3.Row) -> bool:
        feature = f"operation:{row['protocol']} {row['operation']} on {server}"
        return _is_during(row, incident) and any(
            reason.feature == f"{feature}, {row['object']}"
            or (reason.feature == feature and row["object"] in (reason.objects or [row["object"]]))
            for reason in reasons
        )

    def text(row: sqlite3.Row) -> str:
        return ", ".join(filter(None, (row["operation"], row["object"])))

    lanes = _lanes([row for sender, row in rows if sender == client], incident, text, is_new)
    # A reason names only so many objects, and the picture must not pass them off as all.
    unnamed = sum(
        _is_during(row, incident) and not (is_new(row) or _is_usual(row, incident))
        for sender, row in rows
        if sender == client
    )
    if any(not lane.is_new for lane in lanes):
        return _picture(f"What {client} asks of {server}", lanes, unnamed)
    others = [row for sender, row in rows if sender != client]
    usual = _lanes(
        others, incident, lambda row: f"{text(row)} (from {row['peer']})", lambda _: False
    )
    title = f"What {server} is usually asked, and what {client} asked"
    return _picture(title, usual + lanes, unnamed)


def _names(store: Store, incident: Incident, device: int) -> Picture | None:
    sort, _, pattern = incident.reasons[0].feature.partition(":") if incident.reasons else ("",) * 3
    if sort not in _HABITS:
        return None
    query = (  # A habit is not noted again while it is in steady use, but a topic's totals are.
        "SELECT sort, name, learned, h.first_seen, coalesce(t.last_seen, h.last_seen) AS last_seen "
        "FROM habits h LEFT JOIN topics t ON (t.device, topic, 'topic') = (h.device, name, sort) "
        "WHERE h.device = ? ORDER BY sort != ?, h.first_seen"
    )
    lanes = _lanes(
        store.execute(query, (device, sort)).fetchall(),
        incident,
        lambda row: f"{row['sort'].replace('_', ' ')} {row['name']}",
        lambda row: row["sort"] == sort and fnmatchcase(row["name"], topic_glob(pattern)),
    )
    return _picture(f"The MQTT names of {incident.sources[0]}", lanes)


def _calls(store: Store, incident: Incident, device: int) -> Picture | None:
    features = {reason.feature.partition(":")[2] for reason in incident.reasons}

    def text(row: sqlite3.Row) -> str:
        service = service_name(row["service"], row["protocol"], row["port"])
        return f"{peer_name(store, device, row['peer']) or row['peer']} ({service})"

    query = "SELECT * FROM conversations WHERE device = ? AND direction = 'out' ORDER BY first_seen"
    lanes = _lanes(
        store.execute(query, (device,)).fetchall(),
        incident,
        text,
        lambda row: f"{row['peer']} {row['protocol']}/{row['port']}" in features,
    )
    return _picture(f"Whom {incident.sources[0]} calls", lanes)


def _traffic(store: Store, incident: Incident, site: int, device: int) -> Picture | None:
    scope = Scope(site, incident.start - _AROUND, incident.end + _AROUND)
    timeline = read_timeline(store, scope, device)
    if not (timeline and timeline.unit and len(timeline.buckets) > 1):
        return None
    whose = store.value("SELECT address FROM devices WHERE number = ?", device) or "the site"
    points = [(nanoseconds(each.time.isoformat()), each.rate) for each in timeline.buckets]
    return Picture(f"The traffic of {whose}, in {timeline.unit} a minute", traffic=points)


def _lanes(
    rows: list[sqlite3.Row],
    incident: Incident,
    text: Callable[[sqlite3.Row], str],
    is_new: Callable[[sqlite3.Row], bool],
) -> list[Lane]:
    return [
        Lane(text(row), row["first_seen"], row["last_seen"], is_marked)
        for row in rows
        if (is_marked := is_new(row)) or _is_usual(row, incident)
    ]


def _is_usual(row: sqlite3.Row, incident: Incident) -> bool:
    """What was learned or had been seen before, and not what came later."""
    first = row["first_seen"]
    return row["learned"] or first is None or first < incident.start - SECOND


def _is_during(row: sqlite3.Row, incident: Incident) -> bool:
    """A row's times are whole seconds."""
    first, last = row["first_seen"], row["last_seen"]
    return first is not None and first <= incident.end and last >= incident.start - SECOND


def _picture(title: str, lanes: list[Lane], unnamed: int = 0) -> Picture | None:
    """None unless it has something to mark."""
    new = [lane for lane in lanes if lane.is_new]
    usual = sorted((lane for lane in lanes if not lane.is_new), key=lambda lane: not lane.first)
    shown = usual[:MAX_LANES] + new[:MAX_LANES]
    return Picture(title, shown, len(lanes) - len(shown) + unnamed) if new else None
