"""One device's story: its incidents, and what it did for the first time, in order."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from flowwarden.store.connection import Store
from flowwarden.store.device_roles import service_name
from flowwarden.store.inventory import peer_name
from flowwarden.store.scope import Scope
from flowwarden.store.search import Search, find_incidents, incident_rows
from flowwarden.store.stored_devices import holder_at, leases
from flowwarden.text import SECOND, first_few, moment, nanoseconds

MAX_INCIDENTS = 30
MAX_FIRSTS = 300  # of each table
MAX_STEPS = 30  # that tell of firsts
TOLD_TOGETHER = 60 * SECOND
_NAMED = 3  # in one step
_HABITS = {
    "topic": "First published on",
    "client_id": "First connected as",
    "subscription": "First subscribed to",
}


@dataclass
class StoryStep:
    time: datetime
    sort: str  # "appeared", "incident", "conversations", "operations" or "habits"
    text: str = ""
    role: str = ""  # in an incident: "source" or "target"
    incident: dict[str, Any] | None = None


@dataclass
class Story:
    steps: list[StoryStep]  # the oldest first
    is_cut: bool  # whether there are earlier ones


def read_story(store: Store, scope: Scope, addresses: list[str], device: int | None) -> Story:
    """`scope` names the site. An address that is no device has only its incidents."""
    numbers = find_incidents(store, Search(device=",".join(addresses)), scope, MAX_INCIDENTS + 1)
    incidents = list(_incidents(store, scope, addresses, device, numbers))
    firsts = sorted(_firsts(store, scope, device), key=_when) if device else []
    steps = sorted(firsts[-MAX_STEPS:] + incidents[:MAX_INCIDENTS], key=_when)
    return Story(steps, len(numbers) > MAX_INCIDENTS or len(firsts) > MAX_STEPS)


def _when(step: StoryStep) -> tuple[datetime, bool]:
    return step.time.replace(microsecond=0), step.sort == "incident"


def _incidents(
    store: Store, scope: Scope, addresses: list[str], device: int | None, numbers: list[int]
) -> Iterator[StoryStep]:
    """Without those that name one of its addresses while another device had it."""
    held = leases(store, scope.site or store.site, addresses)
    for incident in incident_rows(store, numbers):
        start = nanoseconds(incident["start"])
        query = "SELECT role FROM incident_addresses WHERE id = ? AND address = ?"
        roles = [
            role
            for address in addresses
            if device is None or holder_at(held[address], start) == device
            for (role,) in store.execute(query, (incident["id"], address))
        ]
        if roles:
            yield StoryStep(moment(start), "incident", role=min(roles), incident=incident)


def _firsts(store: Store, scope: Scope, device: int) -> Iterator[StoryStep]:
    within = scope.overlapping("first_seen", "first_seen")
    appeared = store.value(f"SELECT first_seen FROM devices WHERE number = ? AND {within}", device)
    if appeared:
        yield StoryStep(moment(appeared), "appeared", "First seen.")

    def peer(row: sqlite3.Row) -> str:
        return peer_name(store, device, row["peer"]) or row["peer"]

    def conversation(row: sqlite3.Row) -> str:
        service = service_name(row["service"], row["protocol"], row["port"])
        return f"{peer(row)} ({service}{'' if row['answered'] else ', unanswered'})"

    def operation(row: sqlite3.Row) -> str:
        what = f"{row['operation']} ({', '.join(filter(None, (row['protocol'], row['object'])))})"
        return f"{what} {'to' if row['direction'] == 'out' else 'from'} {peer(row)}"

    for table, column, openings, describe in (
        (
            "conversations",
            "direction",
            {"out": "First called", "in": "First called by"},
            conversation,
        ),
        ("operations", "direction", {"out": "First sent", "in": "First received"}, operation),
        ("habits", "sort", _HABITS, lambda row: f'"{row["name"]}"'),
    ):
        for value, opening in openings.items():
            rows = store.execute(
                f"SELECT * FROM {table} WHERE device = ? AND {column} = ? AND NOT learned "
                f"AND first_seen IS NOT NULL AND {within} ORDER BY first_seen DESC LIMIT ?",
                (device, value, MAX_FIRSTS),
            ).fetchall()
            yield from _told(rows[::-1], table, opening, describe)


def _told(
    rows: list[sqlite3.Row], sort: str, opening: str, describe: Callable[[sqlite3.Row], str]
) -> Iterator[StoryStep]:
    for _, group in groupby(rows, lambda row: row["first_seen"] // TOLD_TOGETHER):
        together = list(group)
        began = moment(together[0]["first_seen"])
        together.sort(key=lambda row: dict(row).get("effect") == "read")  # so that writes are named
        texts = [describe(row) for row in together[:_NAMED]]
        named = first_few(texts, _NAMED, len(texts))
        if rest := len(together) - len(texts):  # Of a scan, the judge keeps only some rows.
            named = f"{', '.join(texts)} and at least {rest:,} more"
        yield StoryStep(began, sort, f"{opening} {named}.")
