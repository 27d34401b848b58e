"""`flowwarden flows`"""

from typing import Annotated

import typer

from flowwarden.cli.options import Inputs, Output, Scheduler, Workers
from flowwarden.text import counted


def flows(
    inputs: Inputs,
    output: Output,
    fields: Annotated[
        str,
        typer.Option(
            metavar="standard|cic",
            help="cic gives the flows and columns of the corrected CICIDS2017.",
        ),
    ] = "standard",
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write one row for each connection in captures or flow logs.

    The output's name ends in .parquet, .csv or .jsonl.

    Example: flowwarden flows plant.pcap -o flows.parquet
    """
    from flowwarden.api.flows import write_flows
    from flowwarden.io.progress import log

    rows = write_flows(inputs, output, fields=fields, workers=workers, scheduler=scheduler)
    log.info("Wrote %s to %s.", counted(rows, "flow"), output)
