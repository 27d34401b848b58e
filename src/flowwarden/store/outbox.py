"""The queue of revisions that the outputs deliver from, and how far each of them has come."""

import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from flowwarden.incidents.incident import Incident, Reason, incident_id
from flowwarden.store.connection import Store
from flowwarden.text import SECOND


class Queued(NamedTuple):
    position: int
    incident: Incident
    news: bool
    new_sources: Sequence[str] = ()  # that no earlier revision had
    new_targets: Sequence[str] = ()


def enqueue(store: Store, incident: Incident, news: bool) -> None:
    with store.transaction():
        enqueue_record(store, json.dumps(incident.to_json()), news)


def enqueue_record(
    store: Store, record: str, news: bool, newcomers: Sequence[Sequence[str]] = ()
) -> None:
    """`record` is an incident's JSON, and `newcomers` are its new sources and its new targets."""
    record = f'{record.removesuffix("}")}, "newcomers": {json.dumps(newcomers)}}}'
    store.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", (record, news, time.time_ns()))


def enqueue_blind(
    store: Store, notice: dict[str, Any], ending: str | None = None, site: str = ""
) -> None:
    """A notice that begins or ends, in an incident's shape, so that the outputs carry it."""
    incident = Incident(
        id=incident_id(notice["since"] // SECOND, f"blind {notice['cause']}{site}"),
        revision=2 if ending else 1,
        status="closed" if ending else "open",
        kind="blind",
        severity="medium",
        start=notice["since"],
        end=time.time_ns(),
        detected_at=notice["since"],
        summary=ending or notice["text"],
        sources=[],
        targets=[],
        source_count=0,
        target_count=0,
        reasons=[Reason(notice["cause"], 1, None, notice["text"], evidence="fact")],
        site=site,
    )
    enqueue(store, incident, news=True)


def last_position(store: Store) -> int:
    return store.value("SELECT seq FROM sqlite_sequence WHERE name = 'outbox'") or 0


def queued_after(store: Store, position: int, limit: int) -> list[Queued]:
    query = "SELECT position, record, news FROM outbox WHERE position > ? ORDER BY 1 LIMIT ?"
    queued = []
    for row in store.execute(query, (position, limit)).fetchall():
        record = store.decoded(row["record"])
        newcomers = record.pop("newcomers", ())
        queued.append(
            Queued(row["position"], Incident.from_json(record), bool(row["news"]), *newcomers)
        )
    return queued


def resume_delivery(store: Store, output: str) -> int:
    """The position that an output has reached. A new output starts with the next revision."""
    position = store.value("SELECT position FROM deliveries WHERE output = ?", output)
    if position is None:
        position = last_position(store)
        save_delivery(store, output, position)
    return position


def delivery_positions(store: Store) -> dict[str, int]:
    """Of every output that there has been, in the order of their names."""
    query = "SELECT output, position FROM deliveries ORDER BY length(output), output"
    return dict(store.execute(query).fetchall())


def save_delivery(store: Store, output: str, position: int) -> None:
    with store.transaction():
        store.execute("REPLACE INTO deliveries VALUES (?, ?)", (output, position))
