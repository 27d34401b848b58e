import signal
import sys
from datetime import timedelta
from pathlib import Path
from threading import Event, Thread
from typing import Annotated

import typer

from flowwarden.cli.display import Format, print_incident
from flowwarden.cli.exit_status import discard
from flowwarden.cli.options import Config, LearnFor, Names, parse_period
from flowwarden.incidents.incident import Incident

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def watch(
    source: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="An interface, - for a pipe, a growing log, a folder of rotating files, "
            "or mqtt://HOST. Logs of the same site may follow.",
        ),
    ],
    state: Annotated[Path, typer.Option(help="The folder for incidents and what is learned.")],
    model: Annotated[
        list[Path] | None,
        typer.Option(
            help="From `flowwarden learn` (otherwise it learns by itself), or `train`. Repeatable."
        ),
    ] = None,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="How incidents are printed.")
    ] = Format.TABLE,
    config: Config = None,
    capture_filter: Annotated[
        str | None, typer.Option("--filter", help="For an interface, in tcpdump's language.")
    ] = None,
    learn_for: LearnFor = None,
    relearn_every: Annotated[
        timedelta,
        typer.Option(parser=parse_period, metavar="TIME", help="Traffic between later models."),
    ] = "1d",  # type: ignore[assignment]
    false_alerts_per_day: Annotated[
        float, typer.Option(help="How many false medium or high incidents you would put up with.")
    ] = 0.1,
    names: Names = None,
) -> None:
    """Detect live, keep the incidents, and deliver them, until it is stopped or its pipe ends.

    Example: sudo flowwarden watch eth1 --state /var/lib/flowwarden --config site.toml
    """
    stop = Event()

    def finish_on_a_signal() -> None:
        # In a thread, since the signal may interrupt a `wait` that holds the event's lock.
        for number in _SIGNALS:
            signal.signal(number, lambda *_: Thread(target=stop.set).start())

    # Until it watches there is nothing to finish, and it may be waiting for a silent pipe.
    for number in _SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))
    from flowwarden.api.watch import watch

    for incident in watch(
        source,
        state,
        model,
        config=config,
        capture_filter=capture_filter,
        learn_for=learn_for,
        relearn_every=relearn_every,
        false_alerts_per_day=false_alerts_per_day,
        names=names,
        stop=stop,
        on_ready=finish_on_a_signal,
    ):
        try:
            _print_revision(incident, format)
        except BrokenPipeError:  # as with `| head`
            discard(sys.stdout)
            stop.set()


def _print_revision(incident: Incident, format: Format) -> None:
    if format == Format.TABLE:
        going_on = "Opened" if incident.revision == 1 else "Updated"
        state = "Closed" if incident.status == "closed" else going_on
        typer.secho(f"{state} {incident.id}", dim=True)
    print_incident(incident, format)
