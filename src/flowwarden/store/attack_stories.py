"""Incidents that belong together: a device is the target of some, and then the source of others."""

import json
from dataclasses import dataclass
from typing import Any

from flowwarden.incidents.incident import at_least
from flowwarden.incidents.lessons import NORMAL
from flowwarden.store.connection import Store
from flowwarden.store.scope import Scope
from flowwarden.store.search import Search, find_incidents, incident_rows
from flowwarden.text import DAY, all_of, is_address, nanoseconds

Record = dict[str, Any]  # as `incident_rows` gives it
MEMORY = DAY  # for which being a target may explain what a device does
MAX_STEPS = 8  # before the device turns, and after
MAX_LOOKED_AT = 50  # incidents on each side of the turn, and devices that may have turned
_FEW = 5  # sources or targets; in a crowd, one device's past says little
# The sources of some incidents that have ever been a target, which few are.
_SUSPECTS = """
SELECT site, a.address, start FROM json_each(?) wanted
CROSS JOIN incidents ON incidents.rowid = wanted.value
CROSS JOIN incident_addresses a ON a.id = incidents.id AND a.role = 'source'
WHERE severity != 'low'
AND EXISTS (SELECT 1 FROM incident_addresses b WHERE b.address = a.address AND b.role = 'target')
"""


@dataclass
class AttackStory:
    address: str  # of the device
    name: str
    site: str
    against: list[Record]  # the incidents of which it was the target, the oldest first
    by: list[Record]  # and then those of which it was the source
    left_out: int  # further ones, at least

    @property
    def steps(self) -> list[Record]:
        return sorted(self.against + self.by, key=lambda step: step["start"])

    @property
    def text(self) -> str:
        def kinds(records: list[Record]) -> str:
            return all_of(list(dict.fromkeys(each["label"] or each["kind"] for each in records)))

        who = f"{self.address} ({self.name})" if self.name else self.address
        return (
            f"{who} was first the target ({kinds(self.against)}), "
            f"and then the source ({kinds(self.by)}). It may have been taken over."
        )


def stories_among(store: Store, numbers: list[int]) -> list[AttackStory]:
    """Those in which these incidents, by row number, are what the device went on to do."""
    suspects: dict[tuple[int, str], list[int]] = {}
    for site, address, start in store.execute(_SUSPECTS, (json.dumps(numbers),)):
        suspects.setdefault((site, address), []).append(start)
    found = (
        _story(store, *suspect, max(starts)) or _story(store, *suspect, min(starts))
        for suspect, starts in list(suspects.items())[:MAX_LOOKED_AT]
    )
    return [story for story in found if story]


def stories_of(store: Store, record: Record, site: int) -> list[AttackStory]:
    """Those that one incident is a step of."""
    start = nanoseconds(record["start"])
    stories = [_story(store, site, source, start) for source in record["sources"][:_FEW]]
    for target in record["targets"][:_FEW]:
        if later := _deeds(store, Scope(site, start, start + MEMORY), target):
            stories.append(_story(store, site, target, nanoseconds(later[0]["start"])))
    return [
        story
        for story in {story.address: story for story in stories if story}.values()
        if record["id"] in (step["id"] for step in story.steps)
    ]


def _story(store: Store, site: int, address: str, time: int) -> AttackStory | None:
    """Around something that the device did at this time."""
    if not is_address(address):
        return None
    attacks = _incidents(store, Scope(site, time - MEMORY, time + 1), address, "target")
    attacks = [each for each in attacks if each["sources"] and address not in each["sources"]]
    if not attacks:
        return None
    by = _deeds(store, Scope(site, nanoseconds(attacks[0]["start"]), time + MEMORY), address)
    against = [each for each in attacks if by and each["start"] <= by[-1]["start"]]
    if not against:
        return None
    names = {each["address"]: each["name"] for step in against + by for each in step["names"]}
    left_out = len(against[:-MAX_STEPS]) + len(by[MAX_STEPS:])
    shown = against[-MAX_STEPS:], by[:MAX_STEPS]
    return AttackStory(address, names.get(address, ""), by[0]["site"], *shown, left_out)


def _deeds(store: Store, scope: Scope, address: str) -> list[Record]:
    """What it began to do to others within the scope. A silence, for one, is done to nobody."""
    return [
        each
        for each in _incidents(store, scope, address, "source")
        if nanoseconds(each["start"]) >= scope.since and at_least(each["severity"], "medium")
        if each["source_count"] <= _FEW and set(each["targets"]) - {address}
    ]


def _incidents(store: Store, scope: Scope, address: str, role: str) -> list[Record]:
    """The latest, in the order of time, but for those called normal."""
    numbers = find_incidents(store, Search(device=address), scope, MAX_LOOKED_AT, role)
    return [each for each in incident_rows(store, numbers[::-1]) if each["label"] != NORMAL]
