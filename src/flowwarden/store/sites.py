"""The sites in a store. Each has its own devices, traffic, labels, models and checkpoint."""

from flowwarden.errors import InputError
from flowwarden.io.progress import log
from flowwarden.store.connection import Store


def choose_site(store: Store, name: str | None, create: bool, is_one_of_many: bool) -> None:
    """Make the store act on a site.

    A store of one site needs no name for it, and takes the first that it is given: writing a site
    file must not cost the labels and the learning from before. A site that `is_one_of_many`, as
    with `--sites`, has no such claim. Among several, no name means the unnamed site for whoever
    writes, and the one that is watched, or else the first, for a reader.
    """
    if create:
        with store.transaction():
            store.site = _added(store, name or "", is_one_of_many)
    elif name is not None:
        store.site = site_number(store, name)
    else:
        store.site = watched_site(store) or next(iter(linked_sites(store) or used_sites(store)), 1)


def _added(store: Store, name: str, is_one_of_many: bool) -> int:
    linked = linked_sites(store)
    if name in linked.values():
        raise InputError(f"{store.folder}: the site {name} reports to this hub; use another name")
    names = {number: each for number, each in site_names(store).items() if number not in linked}
    if len(names) == 1 and not name:
        return min(names)
    is_used = store.value("SELECT 1 FROM models UNION ALL SELECT 1 FROM incidents")
    if list(names.values()) == [""] and not (is_used and is_one_of_many):
        if is_used:
            log.info("%s: what it holds so far now belongs to the site %s.", store.folder, name)
        store.execute("UPDATE sites SET name = ? WHERE name = ''", (name,))
    elif name not in names.values():
        store.execute("INSERT INTO sites (name) VALUES (?)", (name,))
    return site_number(store, name)


def site_names(store: Store) -> dict[int, str]:
    return dict(store.execute("SELECT number, name FROM sites ORDER BY name").fetchall())


def linked_sites(store: Store) -> dict[int, str]:
    """Those that report to this store as their hub."""
    query = "SELECT number, name FROM sites JOIN site_links ON site = number ORDER BY name"
    return dict(store.execute(query).fetchall())


def used_sites(store: Store) -> dict[int, str]:
    """Without those of a scan that failed, which hold nothing."""
    tables = ("site_links", "models", "incidents")
    is_used = " OR ".join(f"EXISTS (SELECT 1 FROM {table} WHERE site = number)" for table in tables)
    query = f"SELECT number, name FROM sites WHERE (SELECT count(*) FROM sites) = 1 OR {is_used}"
    return dict(store.execute(f"{query} ORDER BY name").fetchall())


def site_number(store: Store, name: str) -> int:
    number = store.value("SELECT number FROM sites WHERE name = ?", name)
    if number is None:
        named = ", ".join(filter(None, site_names(store).values())) or "no named site"
        raise InputError(f"{store.folder}: has no site {name}; it holds {named}")
    return number


def watched_site(store: Store) -> int | None:
    """The one that `watch` last wrote to. A folder has one `watch` at a time."""
    is_local = "site NOT IN (SELECT site FROM site_links)"
    query = f"SELECT site FROM facts WHERE name = 'health' AND {is_local} ORDER BY rowid DESC"
    return store.value(query)
