"""At a hub: the sites that report to it, and the decisions that wait for each."""

import json
import re
import sqlite3
from typing import Any

from flowwarden.errors import InputError
from flowwarden.store.accounts import digest_of, new_secret
from flowwarden.store.audit import record_action
from flowwarden.store.connection import Store
from flowwarden.store.sites import site_names, site_number

_LINKS = "SELECT l.*, name FROM site_links l JOIN sites ON number = site"


def add_site(store: Store, name: str, author: str) -> str:
    """Returns its key. A site whose key was revoked gets a new one, and keeps its rows."""
    if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", name):
        raise InputError("a site's name is up to 64 letters, digits, spaces and . _ -")
    key = new_secret("site")
    with store.transaction():
        link = next((each for each in read_links(store) if each["name"] == name), None)
        if link and link["key"]:
            raise InputError(f"{name} has a key already; to replace it, first use --revoke-site")
        if not link:
            if name in site_names(store).values():
                raise InputError(f"{store.folder}: has a site {name} of its own; use another name")
            for other in site_names(store).values():
                if other.casefold() == name.casefold():
                    raise InputError(
                        f"there is a site {other} already; spell it so, or use another name"
                    )
            number = store.execute("INSERT INTO sites (name) VALUES (?)", (name,)).lastrowid
            store.execute("INSERT INTO site_links (site) VALUES (?)", (number,))
        site = site_number(store, name)
        store.execute("UPDATE site_links SET key = ? WHERE site = ?", (digest_of(key), site))
        record_action(store, author, "made a site's key", site=site)
    return key


def revoke_site(store: Store, name: str, author: str) -> None:
    with store.transaction():
        site = site_number(store, name)
        query = "UPDATE site_links SET key = NULL WHERE site = ? AND key NOT NULL"
        if not store.execute(query, (site,)).rowcount:
            raise InputError(f"{name} has no key")
        record_action(store, author, "revoked a site's key", site=site)


def site_with_key(store: Store, key: str) -> int | None:
    return store.value("SELECT site FROM site_links WHERE key = ?", digest_of(key))


def read_links(store: Store) -> list[sqlite3.Row]:
    return store.execute(f"{_LINKS} ORDER BY name").fetchall()


def read_link(store: Store, site: int) -> sqlite3.Row:
    return store.execute(f"{_LINKS} WHERE site = ?", (site,)).fetchone()


def queue_decision(store: Store, site: int, incident: str, body: dict[str, Any]) -> None:
    """Triggers in schema.sql do the same for labels and acknowledgements, whoever gives them."""
    query = "INSERT INTO decisions (site, incident, body) VALUES (?, ?, ?)"
    store.execute(query, (site, incident, json.dumps(body)))
