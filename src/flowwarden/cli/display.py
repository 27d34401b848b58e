"""Incidents in the terminal."""

import shutil
import sys
import textwrap
from collections import Counter
from enum import StrEnum

import typer

from flowwarden.cli.exit_status import discard, tell
from flowwarden.incidents.incident import SEVERITIES, Incident
from flowwarden.text import counted, first_few, moment, printable

COLOURS = {"low": "cyan", "medium": "yellow", "high": "red"}
INDENT = " " * 8
SHOWN_PARTIES = 2
SHOWN_REASONS = 4


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    EVE = "eve"


def print_incident(incident: Incident, format: str = Format.TABLE) -> None:
    from flowwarden.outputs.line_formats import LINES

    typer.echo(_block(incident) if format == Format.TABLE else LINES[format](incident))


def print_all(incidents: list[Incident], format: str = Format.TABLE, is_whole: bool = True) -> None:
    try:
        for incident in incidents:
            print_incident(incident, format)
    except BrokenPipeError:  # as with `| head`, which is no failure of the scan
        discard(sys.stdout)
    counts = Counter(incident.severity for incident in incidents)
    parts = ", ".join(f"{counts[name]} {name}" for name in reversed(SEVERITIES) if counts[name])
    if parts:
        tell(f"{counted(len(incidents), 'incident')}: {parts}.")
    elif is_whole:
        tell("No incidents.")


def _block(incident: Incident) -> str:
    severity = typer.style(f"{incident.severity.upper():6}", COLOURS[incident.severity], bold=True)
    kind = typer.style(printable(incident.kind), bold=True)
    sources = _parties(incident, incident.sources, incident.source_count)
    targets = _parties(incident, incident.targets, incident.target_count)
    if incident.targets == incident.sources:
        targets = ""
    ports = {flow["dst_port"] for flow in incident.flows}
    if len(ports) == 1 and f".port=={min(ports)}" in incident.filter:
        targets += f", port {min(ports)}"
    lines = [
        f"{severity}  {kind}  {_span(incident)}  "
        + (printable(f"{incident.site}: ") if incident.site else "")
        + printable(" -> ".join(filter(None, (sources, targets))))
    ]
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for reason in incident.reasons[:SHOWN_REASONS]:
        text = printable(reason.text)
        lines.append(
            textwrap.fill(text, width, initial_indent=INDENT, subsequent_indent=INDENT + "  ")
        )
    if incident.filter:
        lines.append(typer.style(f"{INDENT}Wireshark: {printable(incident.filter)}", dim=True))
    return "\n".join(lines) + "\n"


def _span(incident: Incident) -> str:
    start, end = moment(incident.start), moment(incident.end)
    until = f"-{end:%H:%M:%S}" if end.date() == start.date() else f" to {end:%Y-%m-%d %H:%M:%S}"
    return f"{start:%Y-%m-%d %H:%M:%S}{until} UTC"


def _parties(incident: Incident, listed: list[str], count: int) -> str:
    shown = [
        f"{party} ({incident.names[party]})" if party in incident.names else party
        for party in listed[:SHOWN_PARTIES]
    ]
    return first_few(shown, SHOWN_PARTIES, count)
