"""An incident as one line, in each format."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from flowwarden.incidents.incident import Incident
from flowwarden.outputs.eve import to_eve
from flowwarden.store.outbox import Queued
from flowwarden.text import first_few, printable

_SHOWN = 3  # addresses of each side, in a line of text
_SHORTEST_SUMMARY = 200  # characters
# ASCII only, so that text from the wire cannot break the line or steer a terminal.
LINES: dict[str, Callable[[Incident], str]] = {
    "jsonl": lambda incident: json.dumps(incident.to_json()),
    "eve": lambda incident: json.dumps(to_eve(incident)),
}


def as_line(queued: Queued, format: str) -> str:
    return text_line(queued) if format == "text" else LINES[format](queued.incident)


def ever_shorter_lines(queued: Queued, format: str) -> Iterator[str]:
    """For a receiver that limits a message's size. Each is whole, and in the same format."""
    lines = (as_line(queued._replace(incident=each), format) for each in _abridged(queued.incident))
    return iter(dict.fromkeys(lines))


def _abridged(incident: Incident) -> Iterator[Incident]:
    yield incident
    reasons = [replace(reason, series=[]) for reason in incident.reasons]
    yield (incident := replace(incident, reasons=reasons))
    yield (incident := replace(incident, features={}, flows=incident.flows[:1]))
    yield (incident := replace(incident, reasons=reasons[:1]))
    incident = replace(
        incident, sources=incident.sources[:_SHOWN], targets=incident.targets[:_SHOWN]
    )
    summary = incident.summary[:_SHORTEST_SUMMARY]
    yield replace(incident, reasons=[], flows=[], names={}, filter="", summary=summary)


def text_line(queued: Queued) -> str:
    """For a person who reads a log or a chat."""
    incident = queued.incident
    sides = (
        first_few(incident.sources, _SHOWN, incident.source_count),
        first_few(incident.targets, _SHOWN, incident.target_count),
    )
    words = (incident.severity.upper(), incident.kind, " -> ".join(filter(None, sides)))
    newcomers = "".join(
        f"New {side}: {first_few(addresses, _SHOWN)}. "
        for side, addresses in (("source", queued.new_sources), ("target", queued.new_targets))
        if addresses
    )
    site = f", site {incident.site}" if incident.site else ""
    return printable(
        f"{' '.join(filter(None, words))}: {incident.summary} {newcomers}"
        f"[{incident.status}, id {incident.id}, revision {incident.revision}{site}]"
    )
