"""SQLite's faults, in words that say what to do."""

import shutil
import sqlite3
from pathlib import Path

from flowwarden.errors import InputError

FILE_NAME = "flowwarden.sqlite"
DAMAGED = f"{FILE_NAME} is damaged, or not a flowwarden store; restore it or name another folder"
EMPTIED = f"{FILE_NAME} is empty, so what it held is lost; restore it, or delete it to start anew"
_FULL = "the disk is full; free some space. What was stored before is intact"
_FAILING = "the disk refused to read or write the store; check the disk and its quota"
_FORBIDDEN = "the store cannot be opened for writing; run as the user who owns it"
_CAUSES = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: _FAILING,
    sqlite3.SQLITE_CORRUPT: DAMAGED,
    sqlite3.SQLITE_NOTADB: DAMAGED,
    sqlite3.SQLITE_CANTOPEN: _FORBIDDEN,
    sqlite3.SQLITE_READONLY: _FORBIDDEN,
    sqlite3.SQLITE_BUSY: "another program keeps the store locked; close it and try again",
}
# Damage that SQLite reports with its general error code, or Python with none.
_SIGNS_OF_DAMAGE = (
    *("no such table", "no such column", "no such index", "malformed JSON"),
    *("Could not decode", "unsupported file format"),
)


class StoreError(InputError):
    """The store could not be read or written. What it held before is intact."""


def is_locked(error: sqlite3.DatabaseError) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def explained(error: sqlite3.DatabaseError, folder: Path) -> Exception:
    """An error that is no fault of the file, the disk or a lock is a bug, and stays as it is."""
    cause = DAMAGED if str(error).startswith(_SIGNS_OF_DAMAGE) else _CAUSES.get(_code(error))
    if cause is _FAILING and shutil.disk_usage(folder).free == 0:
        cause = _FULL
    return StoreError(f"{folder}: {cause}") if cause else error


def _code(error: sqlite3.DatabaseError) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
