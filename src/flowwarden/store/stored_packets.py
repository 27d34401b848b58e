"""Incidents' packets: a file for each beside the store, and a row that describes it."""

import re
import sqlite3
import time
from collections.abc import Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from flowwarden.incidents.packet_file import SUFFIX, Absence, PacketFile
from flowwarden.io.files import replacing
from flowwarden.sources.pcap.evidence_files import FILE_NAME
from flowwarden.store.connection import Store
from flowwarden.store.database import give_to_stores_owner

FOLDER_NAME = "evidence"
AT_THE_SITE, ASKED_FOR = "at the site", "asked for"  # at a hub, two more reasons for an absence
_OUR_SCRATCH = re.compile(rf"\.[0-9a-f]{{8}}\.{FILE_NAME.pattern}")  # left by a crash
_STRAY_SECONDS = 3600  # Until then, a scratch file may be another process's work in hand.
_WRITERS = 4
_LEAST_WANTED_FIRST = """
SELECT id, bytes FROM incident_packets JOIN incidents USING (id) WHERE bytes
ORDER BY id IN (SELECT incident FROM labels UNION SELECT incident FROM notes),
    status = 'open', severity != 'low', stored_at
"""


def packets_path(store: Store, id: str) -> Path:
    return store.folder / FOLDER_NAME / f"{id}{SUFFIX}"


def write_packets(folder: Path, files: Mapping[str, PacketFile]) -> None:
    """By their incidents' ids. Several at a time, so that they wait for the disk together."""

    def write(id: str) -> None:
        with replacing(folder / f"{id}{SUFFIX}", is_private=True) as scratch:
            scratch.write_bytes(files[id].content)

    with ThreadPoolExecutor(_WRITERS) as writers:
        list(writers.map(write, files))


def save_packets(store: Store, found: dict[str, PacketFile | Absence]) -> None:
    """By the ids of stored incidents. An absence never takes the place of a file."""
    files = {id: each for id, each in found.items() if isinstance(each, PacketFile)}
    if files:
        (store.folder / FOLDER_NAME).mkdir(0o700, exist_ok=True)
        give_to_stores_owner(store.folder, store.folder / FOLDER_NAME)
        write_packets(store.folder / FOLDER_NAME, files)
    for id in files:
        give_to_stores_owner(store.folder, packets_path(store, id))
    with store.transaction():
        store.executemany(
            "REPLACE INTO incident_packets SELECT id, '', ?, ?, ?, ?, ?, ? FROM incidents "
            "WHERE id = ?",
            [
                (len(f.content), f.count, f.first, f.last, f.is_whole, f.is_sampled, id)
                for id, f in files.items()
            ],
        )
        store.executemany(
            "INSERT OR IGNORE INTO incident_packets (id, absence) SELECT id, ? FROM incidents "
            "WHERE id = ?",
            [(absence, id) for id, absence in found.items() if id not in files],
        )


def describe_packets(store: Store, id: str) -> sqlite3.Row | None:
    return store.execute("SELECT * FROM incident_packets WHERE id = ?", (id,)).fetchone()


def is_at_the_site(store: Store, id: str) -> bool:
    """At a hub: whether the incident's site can be asked for packets."""
    query = (
        "SELECT 1 FROM incident_packets JOIN incidents USING (id) JOIN site_links USING (site) "
        "WHERE id = ? AND absence IN ('', ?, ?)"
    )
    return bool(store.value(query, id, AT_THE_SITE, ASKED_FOR))


def incidents_with_packets(store: Store) -> set[str]:
    return {id for (id,) in store.execute("SELECT id FROM incident_packets WHERE bytes")}


def prune_packets(store: Store, room: float, before: Set[str], oldest: int = 0) -> None:
    """Remove the files of incidents that are gone, and then others until `room` bytes hold all.

    `before` is what `incidents_with_packets` gave before they went. A file that the store never
    knew may be all that is left of a lost store, and stays until it is older than `oldest`.
    """
    if not (folder := store.folder / FOLDER_NAME).is_dir():
        return
    rows = store.execute(_LEAST_WANTED_FIRST).fetchall()
    excess = sum(size for _, size in rows) - room
    for id, size in rows:
        if excess <= 0:
            break
        excess -= size
        packets_path(store, id).unlink(missing_ok=True)
        with store.transaction():
            store.execute(
                "REPLACE INTO incident_packets (id, absence) VALUES (?, 'dropped')", (id,)
            )
    described = {f"{id}{SUFFIX}" for id, _ in rows}
    for path in folder.iterdir():
        if path.name not in described and _is_stray(store, path, before, oldest):
            path.unlink(missing_ok=True)


def _is_stray(store: Store, path: Path, before: Set[str], oldest: int) -> bool:
    """Only names like ours are touched."""
    with suppress(FileNotFoundError):
        if FILE_NAME.fullmatch(path.name):
            is_due = path.stem in before or path.stat().st_mtime_ns < oldest
            return is_due and not store.value("SELECT 1 FROM incidents WHERE id = ?", path.stem)
        is_scratch = _OUR_SCRATCH.fullmatch(path.name)
        return bool(is_scratch) and time.time() - path.stat().st_mtime > _STRAY_SECONDS
    return False
