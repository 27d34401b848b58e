"""An incident as one line, in each format that machines read."""

import json
from collections.abc import Callable

from flowwarden.incidents.incident import Incident
from flowwarden.outputs.eve import to_eve


def json_line(incident: Incident) -> str:
    """ASCII only, so that text from the wire cannot break the line or steer a terminal."""
    return json.dumps(incident.to_json())


def eve_line(incident: Incident) -> str:
    return json.dumps(to_eve(incident))


LINES: dict[str, Callable[[Incident], str]] = {"jsonl": json_line, "eve": eve_line}
