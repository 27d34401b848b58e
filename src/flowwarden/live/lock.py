"""One `watch` for each state folder."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from flowwarden.errors import InputError
from flowwarden.store.database import give_to_stores_owner


@contextmanager
def sole_watcher(folder: Path) -> Iterator[None]:
    """SQLite locks a file on every system, and the lock ends with the process."""
    lock, holder = folder / "watcher.lock", folder / "watcher.pid"
    for path in (lock, holder):
        path.touch(0o600)
        give_to_stores_owner(folder, path)
    with closing(sqlite3.connect(lock, timeout=0, check_same_thread=False)) as connection:
        try:
            connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise InputError(f"{lock}: cannot be locked: {error}") from error
            raise InputError(
                f"{folder}: another flowwarden watch (process {holder.read_text() or 'unknown'}) "
                "is using this folder; stop it, or name another --state"
            ) from error
        with suppress(OSError):  # The store explains a full disk better.
            holder.write_text(str(os.getpid()))
        yield
