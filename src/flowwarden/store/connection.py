"""A connection to the SQLite file in a state folder, which changes it all or nothing."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from threading import Event
from typing import Any

from flowwarden.io.progress import log
from flowwarden.store.store_errors import (
    DAMAGED,
    StoreError,
    explained,
    is_locked,
)

FORMAT_VERSION = 3
SCHEMA = Path(__file__).with_name("schema.sql")
SECONDS_TO_WAIT_FOR_A_WRITER = 30
SECONDS_A_TRY = 0.25  # SQLite's own wait is deaf to Ctrl-C
_ROWS_AT_ONCE = (256, 16, 1)  # few sizes, so that their statements stay prepared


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

    def execute_rows(self, query: str, columns: Sequence[Sequence[Any]]) -> None:
        """Run a statement that says `VALUES {rows}` for all the rows of these columns.

        It takes many rows at a time. `executemany` begins anew, and waits for the GIL, for each.
        """
        values, left = chain.from_iterable(zip(*columns, strict=True)), len(columns[0])
        row = f"({', '.join('?' * len(columns))})"
        for count in _ROWS_AT_ONCE:
            times, left = divmod(left, count)
            if times:
                statement = query.replace("{rows}", ", ".join([row] * count))
                parts = (list(islice(values, count * len(columns))) for _ in range(times))
                self.executemany(statement, parts)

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
                time.sleep(SECONDS_A_TRY / 10)  # some locks are refused without a wait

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
