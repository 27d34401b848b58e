"""When traffic is scanned again, the new scan's incidents take the place of the earlier ones."""

import sqlite3
from collections import defaultdict

import numpy as np

from flowwarden.incidents.incident import Incident, at_least
from flowwarden.store.connection import Store
from flowwarden.store.fingerprints import HASH_BITS
from flowwarden.store.stored_incidents import incident_parties
from flowwarden.store.stored_labels import show_label
from flowwarden.text import SECOND

_HAS_WORK = """
acknowledged_at IS NOT NULL OR EXISTS (SELECT 1 FROM labels WHERE incident = incidents.id)
OR EXISTS (SELECT 1 FROM notes WHERE incident = incidents.id)
"""


def replace_earlier(store: Store, found: list[Incident], seen: np.ndarray, clears: bool) -> None:
    """Call it once `found` is stored. `seen` holds the fingerprints of the scan's traffic.

    An earlier incident that was found again hands on its labels, notes and acknowledgement. One
    that was not goes only if the scan `clears` it, having a model of the site, and if it came from
    this very traffic and nobody has worked on it.
    """
    if len(seen):
        indexes = seen.searchsorted([each.start // SECOND << HASH_BITS for each in found])
        marks = seen[np.minimum(indexes, len(seen) - 1)].tolist()
        store.executemany(
            "UPDATE incidents SET fingerprint = ? WHERE id = ?",
            zip(marks, (each.id for each in found), strict=True),
        )
    by_source = defaultdict(list)
    for incident in found:
        for address in incident.sources:
            by_source[address].append(incident)
    for old in _earlier(store, found, seen):
        is_rescanned = old["fingerprint"] is not None
        if is_rescanned and not _holds(seen, old["fingerprint"]):
            continue
        sources, targets = incident_parties(store, old["id"])
        candidates = [new for address in sources for new in by_source.get(address, ())]
        if successor := _successor(old, targets, candidates):
            _hand_on(store, old, successor)
        if successor or (clears and is_rescanned and not old["has_work"]):
            store.execute("DELETE FROM incidents WHERE id = ?", (old["id"],))


def _earlier(store: Store, found: list[Incident], seen: np.ndarray) -> list[sqlite3.Row]:
    """Those that lie wholly within the scan: of a longer one, it has judged only a part."""
    ticks = [int(mark) >> HASH_BITS for mark in (*seen[:1], *seen[-1:])]
    times = [t * SECOND for t in ticks] + [t for each in found for t in (each.start, each.end)]
    if not times:
        return []
    ids = {incident.id for incident in found}
    rows = store.execute(
        f"SELECT *, {_HAS_WORK} AS has_work FROM incidents WHERE site = ? AND status = 'closed' "
        "AND start BETWEEN ?2 AND ?3 AND end <= ?3",
        (store.site, min(times) - SECOND, max(times) + SECOND),
    )
    return [row for row in rows if row["id"] not in ids]


def _holds(seen: np.ndarray, fingerprint: int) -> bool:
    index = seen.searchsorted(fingerprint)
    return fingerprint in seen[index : index + 1]


def _successor(old: sqlite3.Row, targets: set[str], candidates: list[Incident]) -> Incident | None:
    def is_same_kind(new: Incident) -> bool:
        return new.kind in (old["kind"], old["detector_kind"], old["label"])

    fitting = [
        new
        for new in candidates
        if new.start <= old["end"] and old["start"] <= new.end
        if not (targets and new.targets) or not targets.isdisjoint(new.targets)
        # Another kind only where the traffic is surely the same, and nothing is played down.
        if is_same_kind(new)
        or (old["fingerprint"] is not None and at_least(new.severity, old["severity"]))
    ]
    return max(fitting, key=is_same_kind, default=None)


def replaced_by(store: Store, id: str, most: int) -> list[str]:
    """The ids of the incidents that this one replaced, unless a scan has brought them back."""
    query = (
        "SELECT earlier FROM replacements WHERE incident = ? "
        "AND NOT EXISTS (SELECT 1 FROM incidents WHERE id = earlier) LIMIT ?"
    )
    return [earlier for (earlier,) in store.execute(query, (id, most))]


def present_id(store: Store, id: str) -> str:
    """That of the incident which replaced this one, if one did."""
    if store.value("SELECT 1 FROM incidents WHERE id = ?", id):
        return id
    return store.value("SELECT incident FROM replacements WHERE earlier = ?", id) or id


def move_work(store: Store, old: str, new: str) -> None:
    for table in ("labels", "notes", "replacements"):
        store.execute(f"UPDATE {table} SET incident = ? WHERE incident = ?", (new, old))


def _hand_on(store: Store, old: sqlite3.Row, new: Incident) -> None:
    move_work(store, old["id"], new.id)
    store.execute("REPLACE INTO replacements VALUES (?, ?)", (old["id"], new.id))
    if old["acknowledged_at"] and at_least(old["severity"], new.severity):
        store.execute(
            "UPDATE incidents SET acknowledged_at = ?, acknowledged_by = ? WHERE id = ?",
            (old["acknowledged_at"], old["acknowledged_by"], new.id),
        )
    show_label(store, new)
