"""What the site file's allow rules kept from being reported."""

from collections.abc import Sequence
from typing import NamedTuple

from flowwarden.store.connection import Store

MAX_EXCUSES = 100_000  # the latest
_SAVE = """
INSERT INTO excuses (rule, kind, source, target, start, end) VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (rule, kind, source, start) DO UPDATE SET end = max(end, excluded.end)
"""
_PRUNE = """
DELETE FROM excuses WHERE start <= (SELECT start FROM excuses ORDER BY start DESC LIMIT 1 OFFSET ?)
"""


class Excuse(NamedTuple):
    rule: str  # its reason, or its index in the file
    kind: str
    source: str
    target: str  # or how many there were
    start: int
    end: int


def save_excuses(store: Store, excuses: Sequence[Excuse]) -> None:
    if excuses:
        with store.transaction():
            store.executemany(_SAVE, excuses)
            store.execute(_PRUNE, (MAX_EXCUSES,))


def read_excuses(store: Store, most: int = MAX_EXCUSES) -> list[Excuse]:
    """The latest first."""
    query = f"SELECT {', '.join(Excuse._fields)} FROM excuses ORDER BY start DESC LIMIT ?"
    return [Excuse(*row) for row in store.execute(query, (most,))]


def excuses_by_rule(store: Store) -> dict[str, int]:
    return dict(store.execute("SELECT rule, count(*) FROM excuses GROUP BY 1").fetchall())
