from pathlib import Path
from typing import Annotated

import typer

from flowwarden.cli.options import Output


def report(
    state: Annotated[Path, typer.Option(metavar="DIR", help="The folder of `watch` or `scan`.")],
    output: Output,
    incident: Annotated[
        str | None, typer.Option(metavar="ID", help="One incident, in place of a period.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 2026-09-01T06:00; UTC unless it has a zone."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Not included.")] = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Only this site.")] = None,
) -> None:
    """Write a printable HTML report on a period, or on one incident.

    Example: flowwarden report --state site --since 2026-09-01 --until 2026-10-01 -o september.html
    """
    from flowwarden.api.incident_reports import report as write_report
    from flowwarden.io.progress import log

    write_report(state, output, incident=incident, since=since, until=until, site=site)
    log.info("Wrote %s.", output)
