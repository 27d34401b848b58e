"""`report`: one printable page about an incident or a period."""

from contextlib import closing
from datetime import datetime
from pathlib import Path

from flowwarden.errors import InputError
from flowwarden.io.files import PathLike, check_output
from flowwarden.store.database import open_store
from flowwarden.store.printed_reports import incident_report, period_report
from flowwarden.store.scope import Scope


def report(
    state: PathLike,
    output: PathLike | None = None,
    *,
    incident: str | None = None,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    site: str | None = None,
) -> str:
    """One HTML page that needs no other file, about an incident or else a period.

    Args:
        state: The folder of a `watch` or `scan`.
        output: A file to write it to as well, ending in .html.
        incident: The id of the incident.
        since: When the period begins, such as 2026-09-01 or 2026-09-01T06:00+02:00. A time with
            no zone is UTC. By default, with the first that is stored.
        until: When it ends; that moment is not included.
        site: The period of this site alone.
    """
    if incident and (since or until or site):
        raise InputError("a report is of one incident or of a period; give only one of them")
    if output and Path(check_output(output)).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: end the report's name in .html")
    with closing(open_store(state)) as store:
        store.execute("BEGIN")  # one view, whatever `watch` writes meanwhile
        scope = Scope.of(store, site, _time(since), _time(until))
        page = incident_report(store, incident) if incident else period_report(store, scope)
    if output:
        page.save(output)
    return page.html()


def _time(given: datetime | str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(given) if isinstance(given, str) else given
    except ValueError:
        raise InputError(f"{given}: write a time like 2026-09-01 or 2026-09-01T06:00") from None
