"""For the inventory: the protocols that each device speaks, and what it asks and is asked."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from flowwarden.network.operations.operation_notes import RequestKey
from flowwarden.protocols.vocabularies import vocabulary_of
from flowwarden.records import Effect
from flowwarden.text import SECOND

# Operations of one device; what changes something comes first. It is as many as the store keeps,
# so a list that is cut here is full there, and the device's page says so.
MAX_LISTED = 10_000
_READS = Effect.READ, Effect.IDENTIFY, Effect.NONE


def operations_by_device(
    spans: Mapping[RequestKey, Sequence[int]], learned: Iterable[RequestKey]
) -> dict[str, list[dict[str, Any]]]:
    """`spans` has the ticks at which each request was first and last made in this run."""
    known = set(learned)

    @cache
    def is_read(application: int, code: int) -> bool:
        return vocabulary_of(application).operation(code).effect in _READS

    @cache
    def row_of(request: RequestKey) -> dict[str, Any]:
        first, last = [tick * SECOND for tick in spans.get(request, ())] or (None, None)
        return request.row() | {"first_seen": first, "last_seen": last, "learned": request in known}

    entries = defaultdict(list)
    for request in dict.fromkeys((*spans, *known)):
        order = is_read(request.application, request.code)
        entries[request.client].append((order, request, "out", request.server))
        entries[request.server].append((order, request, "in", request.client))
    return {
        address: _listed(
            {"direction": direction, "peer": peer} | row_of(request)
            for _, request, direction, peer in sorted(own)
        )
        for address, own in entries.items()
    }


def _listed(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Codes that share a name are one entry in the store, so they count once."""
    listed, entries = [], set()
    for row in rows:
        entries.add(
            (row["direction"], row["peer"], row["protocol"], row["operation"], row["object"])
        )
        if len(entries) > MAX_LISTED:
            break
        listed.append(row)
    return listed
