"""For the inventory: what each device asks and is asked."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from flowwarden.network.operations.operation_notes import RequestKey
from flowwarden.records import Effect
from flowwarden.text import SECOND

# Operations of one device; what changes something comes first. It is as many as the store keeps,
# so a list that is cut here is full there, and the device's page says so.
MAX_LISTED = 10_000
_READS = {effect.name.lower() for effect in (Effect.READ, Effect.IDENTIFY, Effect.NONE)}
_ENTRY = itemgetter("direction", "peer", "protocol", "operation", "object")


class OperationRows:
    def __init__(
        self, spans: Mapping[RequestKey, Sequence[int]], learned: Iterable[RequestKey]
    ) -> None:
        """`spans` has the ticks at which each request was first and last made in this run."""
        self._spans, self._learned = spans, set(learned)
        self._requests: dict[str, list[RequestKey]] = defaultdict(list)  # by either end
        for request in self._learned.union(spans):
            self._requests[request.client].append(request)
            if request.server != request.client:
                self._requests[request.server].append(request)

    def of(self, address: str) -> list[dict[str, Any]]:
        rows = []
        for request in sorted(self._requests.get(address, ())):
            row, span = request.row(), self._spans.get(request)
            row["first_seen"] = span[0] * SECOND if span else None
            row["last_seen"] = span[1] * SECOND if span else None
            row["learned"] = request in self._learned
            if request.server == address:
                rows.append({"direction": "in", "peer": request.client, **row})
            if request.client == address:
                rows.append({"direction": "out", "peer": request.server, **row})
        rows.sort(key=lambda row: row["effect"] in _READS)
        return _first(rows) if len(rows) > MAX_LISTED else rows


def _first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Codes that share a name are one entry in the store, so they count once."""
    entries = set()
    for count, row in enumerate(rows):
        entries.add(_ENTRY(row))
        if len(entries) > MAX_LISTED:
            return rows[:count]
    return rows
