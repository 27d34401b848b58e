"""The SQLite file in a state folder: opening it, and changing it all or nothing."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.io.progress import log
from flowwarden.store.sites import choose_site
from flowwarden.store.store_clock import trusted_time
from flowwarden.store.store_errors import (
    DAMAGED,
    EMPTIED,
    FILE_NAME,
    StoreError,
    explained,
    is_locked,
)

FORMAT_VERSION = 3
SCHEMA = Path(__file__).with_name("schema.sql")
SECONDS_TO_WAIT_FOR_A_WRITER = 30
_BEGUN = ".creating"  # a file that tells a store which is being made from one that lost its tables
_SECONDS_A_TRY = 0.25  # SQLite's own wait is deaf to Ctrl-C


class _Rows(sqlite3.Cursor):
    """Damage may show only when a later row is fetched."""

    connection: "Store"

    def fetchone(self) -> Any:
        return self.connection.guarded(super().fetchone)

    def fetchmany(self, size: int | None = 1) -> list[Any]:
        return self.connection.guarded(super().fetchmany, size)

    def fetchall(self) -> list[Any]:
        return self.connection.guarded(super().fetchall)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return iter(self.fetchall())


class Store(sqlite3.Connection):
    """A connection for one thread at a time. Its rows are `sqlite3.Row`.

    A fault of the file, the disk or a lock raises StoreError.
    """

    folder: Path
    site = 1  # the number of the site that it writes to, and whose labels and models it reads
    wait_until: Event | None = None  # with one, a lock is waited out until it is set
    rewrite: Callable[[str], str] = str  # each query; see confinement.py

    def execute(self, query: str, parameters: Any = (), /) -> sqlite3.Cursor:
        return self.guarded(self.cursor(_Rows).execute, self.rewrite(query), parameters)

    def executemany(self, query: str, rows: Iterable[Any], /) -> sqlite3.Cursor:
        return self.guarded(super().executemany, self.rewrite(query), rows)

    def guarded(self, step: Callable[..., Any], *arguments: object) -> Any:
        began, has_warned = time.monotonic(), False
        while True:
            try:
                return step(*arguments)
            except sqlite3.DatabaseError as error:
                if not is_locked(error) or self.in_transaction:
                    raise explained(error, self.folder) from None
                is_late = time.monotonic() - began >= SECONDS_TO_WAIT_FOR_A_WRITER
                if is_late and (self.wait_until is None or self.wait_until.is_set()):
                    raise explained(error, self.folder) from None
                if is_late and not has_warned:
                    log.warning("%s: waiting for another program to unlock the store.", self.folder)
                    has_warned = True
                time.sleep(_SECONDS_A_TRY / 10)  # some locks are refused without a wait

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's changes together. An inner block joins the outer one."""
        if self.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.guarded(self.commit)
        finally:
            self.guarded(self.rollback)  # nothing, after a commit

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Within a transaction: if the block fails, its changes alone are taken back."""
        self.execute("SAVEPOINT part")
        try:
            yield
        except BaseException:
            if self.in_transaction:  # A full disk ends the whole transaction.
                self.execute("ROLLBACK TO part")
            raise
        finally:
            if self.in_transaction:
                self.execute("RELEASE part")

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, parameters).fetchone()
        return row[0] if row else None

    def decoded(self, text: str) -> Any:
        """The value of a column of JSON."""
        try:
            return json.loads(text)
        except (ValueError, TypeError) as error:
            raise StoreError(f"{self.folder}: {DAMAGED}") from error

    def fact(self, name: str) -> Any:
        query = "SELECT value FROM facts WHERE site = ? AND name = ?"
        return self.decoded(self.value(query, self.site, name) or "null")

    def set_fact(self, name: str, value: object) -> None:
        with self.transaction():
            self.execute(
                "REPLACE INTO facts VALUES (?, ?, ?)", (self.site, name, json.dumps(value))
            )

    @contextmanager
    def at_site(self, number: int) -> Iterator[None]:
        before, self.site = self.site, number
        try:
            yield
        finally:
            self.site = before

    def give_back_free_pages(self) -> None:
        with self.transaction():
            # Python steps a statement without result columns only once, which frees one page.
            for _ in range(self.value("PRAGMA freelist_count")):
                self.execute("PRAGMA incremental_vacuum(1)")

    def create_tables(self) -> None:
        for statement in SCHEMA.read_text("utf-8").split(";\n"):
            self.execute(statement)
        self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def open_store(
    state: PathLike,
    create: bool = False,
    site: str | None = None,
    wait_until: Event | None = None,
    is_one_of_many: bool = False,
) -> Store:
    """Readers never wait for a writer. Close it with `contextlib.closing`.

    `site` names the site to act on; see `sites.choose_site`. A lock is waited for until
    `wait_until` is set, or else for half a minute.
    """
    folder = Path(state).expanduser()
    file = folder / FILE_NAME
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{state}: is a file; --state names a folder")
    begun = folder / _BEGUN
    if not file.exists():
        if not create:
            raise InputError(
                f"{state}: holds no flowwarden store; `watch` or `scan` with --state makes one"
            )
        folder.mkdir(0o700, parents=True, exist_ok=True)
        begun.touch(0o600)
        # SQLite gives its side files the mode of this one.
        file.touch(0o600)
    # Before SQLite opens it, which would delete the log beside an empty file.
    if not begun.exists() and not file.stat().st_size:
        raise StoreError(f"{folder}: {EMPTIED}")
    try:
        store = sqlite3.connect(
            file, _SECONDS_A_TRY, isolation_level=None, check_same_thread=False, factory=Store
        )
    except sqlite3.DatabaseError as error:
        raise explained(error, folder) from None
    store.folder, store.wait_until, store.row_factory = folder, wait_until, sqlite3.Row
    try:
        _prepare(store)
        if create:
            _try_each_table(store)
        choose_site(store, site, create, is_one_of_many)
        if create:
            trusted_time(store)
    except BaseException:
        store.close()
        raise
    return store


def give_to_stores_owner(folder: Path, path: Path) -> None:
    """What root adds to a service's state folder must stay readable by the service."""
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        with suppress(OSError):  # There is no store yet, or the file system has no owners.
            owner = (folder / FILE_NAME).stat()
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _try_each_table(store: Store) -> None:
    """So that a writer meets damage before its work. A whole check would read the whole file."""
    for (table,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
        store.value(f'SELECT 1 FROM "{table}" NOT INDEXED LIMIT 1')


def _prepare(store: Store) -> None:
    is_new = (store.folder / _BEGUN).exists()
    version = store.value("PRAGMA user_version")
    if not (version or is_new):
        raise StoreError(f"{store.folder}: {DAMAGED}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{store.folder}: store format {version} is newer than this flowwarden reads "
            f"({FORMAT_VERSION}); upgrade flowwarden"
        )
    store.execute("PRAGMA synchronous = FULL")
    store.execute(f"PRAGMA journal_size_limit = {8 << 20}")
    if version == 0:
        store.execute("PRAGMA auto_vacuum = INCREMENTAL")
        store.execute("PRAGMA journal_mode = WAL")
        with store.transaction():
            if not store.value("PRAGMA user_version"):  # unless another process was quicker
                store.create_tables()
    elif version < FORMAT_VERSION:
        from flowwarden.store.migration import migrate

        migrate(store)
    if is_new:
        (store.folder / _BEGUN).unlink(missing_ok=True)
    store.execute("PRAGMA foreign_keys = ON")
