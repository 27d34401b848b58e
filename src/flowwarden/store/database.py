"""The SQLite file in a state folder: opening it, and changing it all or nothing."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flowwarden.errors import InputError
from flowwarden.files import PathLike

FORMAT_VERSION = 1
FILE_NAME = "flowwarden.sqlite"
SECONDS_TO_WAIT_FOR_A_WRITER = 30


class StoreError(InputError):
    """The store could not be read or written. What it held before is intact."""


class Store(sqlite3.Connection):
    """A connection for one thread at a time. Its rows are `sqlite3.Row`."""

    folder: Path

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's changes together. An inner block joins the outer one."""
        if self.in_transaction:
            yield
            return
        with _explained(self.folder), self:
            self.execute("BEGIN IMMEDIATE")
            yield

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def fact(self, name: str) -> Any:
        return json.loads(self.value("SELECT value FROM facts WHERE name = ?", name) or "null")

    def set_fact(self, name: str, value: object) -> None:
        with self.transaction():
            self.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


def open_store(state: PathLike, create: bool = False) -> Store:
    """Readers never wait for a writer. Close it with `contextlib.closing`."""
    folder = Path(state).expanduser()
    file = folder / FILE_NAME
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{state}: is a file; --state names a folder")
    if not file.exists():
        if not create:
            raise InputError(
                f"{state}: holds no flowwarden store; `watch` or `scan` with --state makes one"
            )
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # SQLite gives its side files the mode of this one.
        file.touch(0o600)
    with _explained(folder):
        store = sqlite3.connect(
            file,
            timeout=SECONDS_TO_WAIT_FOR_A_WRITER,
            isolation_level=None,
            check_same_thread=False,
            factory=Store,
        )
        store.folder, store.row_factory = folder, sqlite3.Row
        try:
            _prepare(store)
        except (sqlite3.Error, InputError):
            store.close()
            raise
    return store


def _prepare(store: Store) -> None:
    version = store.value("PRAGMA user_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{store.folder}: store format {version} is newer than this flowwarden reads "
            f"({FORMAT_VERSION}); upgrade flowwarden"
        )
    store.execute("PRAGMA foreign_keys = ON")
    store.execute("PRAGMA synchronous = FULL")
    store.execute(f"PRAGMA journal_size_limit = {8 << 20}")
    if version == 0:
        _create_tables(store)


def _create_tables(store: Store) -> None:
    store.execute("PRAGMA auto_vacuum = INCREMENTAL")
    store.execute("PRAGMA journal_mode = WAL")
    with store.transaction():
        if store.value("PRAGMA user_version"):  # another process was quicker
            return
        for statement in Path(__file__).with_name("schema.sql").read_text("utf-8").split(";\n"):
            store.execute(statement)
        store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
        if cause is None:
            raise
        if cause is _FAILING and shutil.disk_usage(folder).free == 0:
            cause = _FULL
        raise StoreError(f"{folder}: {cause}") from error


_FULL = "the disk is full; free some space. What was stored before is intact"
_FAILING = "the disk refused to read or write the store; check the disk and its quota"
_DAMAGED = f"{FILE_NAME} is damaged, or not a flowwarden store; restore it or name another folder"
_FORBIDDEN = "the store cannot be opened for writing; run as the user who owns it"
_CAUSES = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: _FAILING,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_CANTOPEN: _FORBIDDEN,
    sqlite3.SQLITE_READONLY: _FORBIDDEN,
    sqlite3.SQLITE_BUSY: "another program keeps the store locked; close it and try again",
}
