"""Waiting incidents in groups of alike ones, and acknowledging a group."""

import json
from collections import Counter
from dataclasses import dataclass, replace

from flowwarden.incidents.incident import SEVERITIES
from flowwarden.store.connection import Store
from flowwarden.store.scope import Scope
from flowwarden.store.search import GROUP, KIND, WAITING, Search, find_incidents
from flowwarden.store.stored_incidents import acknowledge

RARE_GROUP, RARE_KIND = 3, 10  # waiting incidents, at most
_GROUPS = f"""
SELECT {GROUP}, site, {KIND}, severity, max(critical), count(*), min(start), max(end), max(rowid)
FROM incidents INDEXED BY incidents_by_cause WHERE {WAITING} AND {{}}
GROUP BY site, severity, kind, cause, label
"""
_BATCHES = """
SELECT acknowledged_at, count(*), max(rowid) FROM incidents INDEXED BY incidents_acknowledged
WHERE acknowledged_at IS NOT NULL AND {} GROUP BY 1 ORDER BY 1 DESC LIMIT ? OFFSET ?
"""


@dataclass
class AlikeGroup:
    """Waiting incidents of one site, kind, severity and cause."""

    key: str
    site: int
    kind: str
    severity: str
    critical: bool
    count: int
    start: int
    end: int
    newest: int  # the row number of the one that was stored last

    def joined(self, other: "AlikeGroup") -> "AlikeGroup":
        return replace(
            self,
            critical=self.critical or other.critical,
            count=self.count + other.count,
            start=min(self.start, other.start),
            end=max(self.end, other.end),
            newest=max(self.newest, other.newest),
        )


@dataclass
class Acknowledged:
    """The incidents that one click acknowledged. They share its time."""

    time: int
    count: int
    newest: int


def waiting_groups(store: Store, scope: Scope) -> list[AlikeGroup]:
    """What is rare comes first, so that no crowd hides it; but all that is low comes last."""
    groups: dict[str, AlikeGroup] = {}
    for row in store.execute(_GROUPS.format(scope.incidents)):
        group = AlikeGroup(*row)  # A label may have given it the kind that another has anyway.
        groups[group.key] = group.joined(groups[group.key]) if group.key in groups else group
    of_kind: Counter[str] = Counter()
    for group in groups.values():
        of_kind[group.kind] += group.count

    def rank(group: AlikeGroup) -> tuple[int, ...]:
        level = SEVERITIES.index(group.severity)
        commonness = group.count > RARE_GROUP, of_kind[group.kind] > RARE_KIND
        return not level, *commonness, -level, not group.critical, group.count, -group.end

    return sorted(groups.values(), key=rank)


def acknowledge_group(store: Store, scope: Scope, key: str, newest: int, by: str) -> list[str]:
    """Returns their ids. Those stored after `newest` were not shown, and go on waiting."""
    with store.transaction():
        found = find_incidents(store, Search(show="waiting", group=key), scope, most=-1)
        query = "SELECT id FROM incidents WHERE rowid IN (SELECT value FROM json_each(?))"
        rows = store.execute(query, (json.dumps([each for each in found if each <= newest]),))
        acknowledge(store, ids := [id for (id,) in rows], by)
    return ids


def acknowledgements(store: Store, scope: Scope, offset: int, most: int) -> list[Acknowledged]:
    """The latest first."""
    rows = store.execute(_BATCHES.format(scope.incidents), (most, offset))
    return [Acknowledged(*row) for row in rows]


def undo_acknowledgement(store: Store, time: int) -> int:
    """Returns how many incidents wait again."""
    with store.transaction():
        rows = store.execute("SELECT id FROM incidents WHERE acknowledged_at = ?", (time,))
        return acknowledge(store, [id for (id,) in rows], by=None)
