"""Confining a connection to some sites, so that no query needs to remember who is asking.

SQLite looks for a name among the temporary objects first. So each table gets a temporary view of
its own name, which holds only those sites' rows, and triggers that keep the other rows unchanged.
A query that needs every row, as to find the next free number, names `main.TABLE`.
"""

import re
from collections.abc import Collection

from flowwarden.store.connection import Store
from flowwarden.store.sites import site_names, watched_site

_OF_THE_WATCHED_SITE = ("blocks", "excuses")
_WRITTEN_TABLE = re.compile(r"^\s*(?:UPDATE|DELETE FROM|(?:INSERT(?: OR \w+)?|REPLACE) INTO)\s+")
_INDEX_HINT = re.compile(r"\bINDEXED BY \w+")


def confine(store: Store, names: Collection[str], may_write: bool = False) -> None:
    """For the rest of the connection's life. A table whose rows have no site looks empty."""
    numbers = [number for number, name in site_names(store).items() if name in names]
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    conditions = {table: _condition(store, table, numbers) for (table,) in store.execute(tables)}
    for table, is_ours in conditions.items():
        has_rowid = not store.value(
            "SELECT sql LIKE '%WITHOUT ROWID' FROM sqlite_master WHERE name = ?", table
        )
        store.execute(
            f"CREATE TEMP VIEW {table} AS SELECT *{', rowid AS rowid' * has_rowid} "
            f"FROM main.{table} row WHERE {is_ours.format('row')}"
        )
        if may_write:
            for event, row in (("INSERT", "NEW"), ("UPDATE", "OLD"), ("DELETE", "OLD")):
                store.execute(
                    f"CREATE TEMP TRIGGER confined_{event}_{table} BEFORE {event} ON main.{table} "
                    f"WHEN ({is_ours.format(row)}) IS NOT 1 BEGIN SELECT RAISE(IGNORE); END"
                )
    store.execute(f"PRAGMA query_only = {not may_write}")
    store.rewrite = _for_views
    if store.site not in numbers:
        store.site = numbers[0] if numbers else 0


def _condition(store: Store, table: str, numbers: list[int]) -> str:
    """SQL for whether the row `{0}` belongs to one of the sites."""
    among = f"IN ({', '.join(map(str, numbers))})"
    columns = {column["name"] for column in store.execute(f"PRAGMA table_info({table})")}
    if table == "sites":
        return f"{{0}}.number {among}"
    if "site" in columns:
        return f"{{0}}.site {among}"
    if table in _OF_THE_WATCHED_SITE:
        return f"{watched_site(store) or 1} {among}"
    parents = {k["table"]: k["from"] for k in store.execute(f"PRAGMA foreign_key_list({table})")}
    parents |= {"incidents": "incident"} if "incident" in columns else {}
    for parent, key in (("incidents", "id"), ("devices", "number")):
        if parent in parents:
            site = f"SELECT site FROM main.{parent} p WHERE p.{key} = {{0}}.{parents[parent]}"
            return f"({site}) {among}"
    return "0"


def _for_views(query: str) -> str:
    """A view takes neither writes nor the name of an index."""
    return _INDEX_HINT.sub("", _WRITTEN_TABLE.sub(r"\g<0>main.", query))
