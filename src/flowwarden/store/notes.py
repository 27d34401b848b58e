"""What people have written about incidents."""

import sqlite3
import time

from flowwarden.errors import InputError
from flowwarden.store.audit import record_action
from flowwarden.store.connection import Store

MAX_NOTE_LENGTH = 10_000
MAX_NOTES = 500  # on one incident


def add_note(store: Store, incident_id: str, text: str, author: str) -> int:
    """Returns its number. An incident that has a note is never dropped."""
    if not 0 < len(text.strip()) <= MAX_NOTE_LENGTH:
        raise InputError(f"a note holds 1 to {MAX_NOTE_LENGTH:,} characters")
    with store.transaction():
        if not store.value("SELECT 1 FROM incidents WHERE id = ?", incident_id):
            raise InputError(f"there is no incident {incident_id}; the note was not saved")
        if store.value("SELECT count(*) FROM notes WHERE incident = ?", incident_id) >= MAX_NOTES:
            raise InputError(f"an incident takes at most {MAX_NOTES} notes")
        note = (incident_id, author, time.time_ns(), text.strip())
        return store.execute("INSERT INTO notes VALUES (NULL, ?, ?, ?, ?)", note).lastrowid or 0


def delete_note(store: Store, number: int, author: str) -> bool:
    query = "SELECT author, site, incident FROM notes JOIN incidents i ON i.id = incident"
    with store.transaction():
        for writer, site, incident in store.execute(f"{query} WHERE notes.id = ?", (number,)):
            record_action(store, author, "deleted a note", f"by {writer}", site, incident)
        return bool(store.execute("DELETE FROM notes WHERE id = ?", (number,)).rowcount)


def read_notes(store: Store, incident_id: str) -> list[sqlite3.Row]:
    """Oldest first: id, incident, author, created, text."""
    query = "SELECT * FROM notes WHERE incident = ? ORDER BY id"
    return store.execute(query, (incident_id,)).fetchall()
