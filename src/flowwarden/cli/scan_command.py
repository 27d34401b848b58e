from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from flowwarden.cli.display import Format, print_all
from flowwarden.cli.exit_status import SevereIncident
from flowwarden.cli.options import (
    Config,
    Inputs,
    LearnFor,
    Models,
    Names,
    Scheduler,
    Sites,
    Workers,
)
from flowwarden.cli.table_options import with_table_options
from flowwarden.errors import IncompleteScan
from flowwarden.incidents.incident import at_least
from flowwarden.tables.table_settings import GUESS, TableSettings


class Severity(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


@with_table_options("keep")
def scan(
    inputs: Inputs,
    model: Models = None,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="How incidents are printed.")
    ] = Format.TABLE,
    state: Annotated[
        Path | None, typer.Option(help="Keep the incidents in this folder, and heed its labels.")
    ] = None,
    fail_on: Annotated[
        Severity | None,
        typer.Option(case_sensitive=False, help="Exit with 1 if an incident is this severe."),
    ] = None,
    evidence: Annotated[
        Path | None, typer.Option(help="Write each incident's packets to this folder, as pcapng.")
    ] = None,
    config: Config = None,
    learn_for: LearnFor = None,
    names: Names = None,
    sites: Sites = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    table: TableSettings = GUESS,
) -> None:
    """Report the incidents in captures, flow logs or sensor readings.

    Example: flowwarden scan today.pcap --model site.fwm --fail-on medium
    """
    from flowwarden.api.scan import find_incidents

    try:
        incidents = find_incidents(
            inputs,
            model,
            state=state,
            config=config,
            learn_for=learn_for,
            names=names,
            sites=sites,
            evidence=evidence,
            workers=workers,
            scheduler=scheduler,
            table=table,
        )
    except IncompleteScan as error:
        print_all(error.incidents, format, is_whole=False)
        raise
    print_all(incidents, format)
    if fail_on and any(at_least(incident.severity, fail_on) for incident in incidents):
        raise SevereIncident
