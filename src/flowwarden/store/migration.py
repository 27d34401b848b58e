"""Upgrading the store of an earlier release. It is done whole or not at all.

The tables follow schema.sql: what is new there is created, and a table whose definition differs
is rebuilt, keeping the columns of the same name. So a new column needs a default, or allows NULL.
What must be computed from the old rows is a step in `_STEPS_TO_FORMAT_3`.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from flowwarden.io.progress import log
from flowwarden.store.connection import FORMAT_VERSION, SCHEMA, Store
from flowwarden.store.format_1 import rebuild_format_1
from flowwarden.store.old_secrets import quoted_tokens, wipe_old_secrets
from flowwarden.store.sites import watched_site
from flowwarden.store.store_clock import start_clock
from flowwarden.store.store_errors import DAMAGED, StoreError, is_locked
from flowwarden.store.stored_incidents import index_incidents


def _credit_old_rows(store: Store) -> None:
    """Notices had no site, and only a block that is still active tells who approved it."""
    store.execute("UPDATE notices SET site = ?", (watched_site(store) or 1,))
    store.execute(
        "UPDATE blocks SET approved = decided, approved_by = decided_by WHERE state = 'active'"
    )


# Each runs in the upgrade's transaction, on today's tables, for a store of format 1 or 2.
_STEPS_TO_FORMAT_3: tuple[Callable[[Store], None], ...] = (
    index_incidents,
    _credit_old_rows,
    start_clock,
)
_DEFINITIONS = """
SELECT name, sql FROM sqlite_master WHERE type = ? AND sql NOT NULL AND name NOT LIKE 'sqlite%'
"""


def migrate(store: Store) -> None:
    _refuse_while_watched(store)
    log.info("%s: upgrading the store to format %d.", store.folder, FORMAT_VERSION)
    # Secrets must be left in no free page: first the old ones go, then new ones are wiped.
    store.execute("VACUUM")
    store.execute("PRAGMA secure_delete = ON")
    with store.transaction():
        version = store.value("PRAGMA user_version")
        if version < FORMAT_VERSION:  # unless another process was quicker
            try:
                tokens = quoted_tokens(store)
                (rebuild_format_1 if version == 1 else _follow_schema)(store)
                wipe_old_secrets(store, tokens)
                for step in _STEPS_TO_FORMAT_3:
                    step(store)
            except (LookupError, TypeError, ValueError) as error:
                raise StoreError(f"{store.folder}: {DAMAGED}") from error
            store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            store.give_back_free_pages()
    store.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _refuse_while_watched(store: Store) -> None:
    """An earlier release's `watch` would fail at its next write."""
    is_watched = _has_flock(store.folder / "watch.lock") or _is_busy(store.folder / "watcher.lock")
    if is_watched and store.value("PRAGMA user_version") < FORMAT_VERSION:
        raise StoreError(
            f"{store.folder}: an earlier flowwarden is watching with this store; stop it, "
            "so that the store can be upgraded"
        )


def _has_flock(lock: Path) -> bool:
    """As the `watch` of format 1 holds it."""
    if os.name != "posix" or not lock.exists():
        return False
    import fcntl

    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _is_busy(lock: Path) -> bool:
    """As every later `watch` holds it."""
    if not lock.exists():
        return False
    with closing(sqlite3.connect(lock, timeout=0)) as connection:
        try:
            connection.execute("PRAGMA schema_version")
        except sqlite3.DatabaseError as error:
            return is_locked(error)
    return False


def _follow_schema(store: Store) -> None:
    with closing(sqlite3.connect(":memory:")) as wanted:
        wanted.executescript(SCHEMA.read_text("utf-8"))
        for sort in ("table", "index", "trigger", "view"):
            present = dict(map(tuple, store.execute(_DEFINITIONS, (sort,))))
            for name, definition in wanted.execute(_DEFINITIONS, (sort,)):
                if name not in present:
                    store.execute(definition)
                elif present[name] != definition and sort == "table":
                    _rebuild_table(store, name, definition)
                elif present[name] != definition:
                    store.execute(f"DROP {sort} {name}")
                    store.execute(definition)


def _rebuild_table(store: Store, table: str, definition: str) -> None:
    """Rows of a table that had no `site` column belong to the first site."""
    # Without this, the foreign keys of other tables would follow the renamed one.
    store.execute("PRAGMA legacy_alter_table = ON")
    store.execute(f"ALTER TABLE {table} RENAME TO replaced")
    store.execute("PRAGMA legacy_alter_table = OFF")
    store.execute(definition)
    old, new = (
        [column["name"] for column in store.execute(f"PRAGMA table_info({name})")]
        for name in ("replaced", table)
    )
    values = {"site": "1"} | {name: name for name in old}
    columns = [name for name in new if name in values]
    selected = ", ".join(values[name] for name in columns)
    store.execute(f"INSERT INTO {table} ({', '.join(columns)}) SELECT {selected} FROM replaced")
    # Numbers that were given out must not be given again, even if their rows are gone.
    store.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
    store.execute("UPDATE sqlite_sequence SET name = ? WHERE name = 'replaced'", (table,))
    store.execute("DROP TABLE replaced")
