"""Who did what. Labels are their own record; triggers in schema.sql add notes and blocks."""

import sqlite3
import time

from flowwarden.store.connection import Store

_ENTRIES = """
SELECT time, author, site, action, subject, incident FROM audit
UNION ALL
SELECT created, author || coalesce(', says ' || given_from, ''), site, 'labelled', kind, incident
FROM labels
UNION ALL
SELECT undone, undone_by || coalesce(', says ' || undone_from, ''), site, 'undid a label', kind,
    incident FROM labels WHERE undone NOT NULL
"""
_WANTED = f"FROM ({_ENTRIES}) WHERE (?1 IS NULL OR site = ?1) AND instr(lower(author), lower(?2))"


def record_action(
    store: Store,
    author: str,
    action: str,
    subject: str = "",
    site: int | None = None,
    incident: str = "",
) -> None:
    """Call it in the transaction of the change. Without a `site`, it concerns the whole console."""
    with store.transaction():
        store.execute(
            "INSERT INTO audit (time, author, site, action, subject, incident) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (time.time_ns(), author, site, action, subject, incident),
        )


def read_audit(
    store: Store, site: int | None, author: str, offset: int, limit: int
) -> tuple[list[sqlite3.Row], int]:
    """One page, the latest first, and how many entries there are."""
    query = f"SELECT * {_WANTED} ORDER BY time DESC LIMIT ?3 OFFSET ?4"
    rows = store.execute(query, (site, author, limit, offset)).fetchall()
    return rows, store.value(f"SELECT count(*) {_WANTED}", site, author)
