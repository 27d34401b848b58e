"""Opening the store of a state folder: making it, upgrading it, or saying what is wrong."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from threading import Event

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.store.connection import FORMAT_VERSION, SECONDS_A_TRY, Store
from flowwarden.store.sites import choose_site
from flowwarden.store.store_clock import trusted_time
from flowwarden.store.store_errors import (
    DAMAGED,
    EMPTIED,
    FILE_NAME,
    StoreError,
    explained,
)

_BEGUN = ".creating"  # a file that tells a store which is being made from one that lost its tables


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
            file, SECONDS_A_TRY, isolation_level=None, check_same_thread=False, factory=Store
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
