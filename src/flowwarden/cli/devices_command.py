from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowwarden.cli.options import Config, Names
from flowwarden.errors import IncompleteScan
from flowwarden.text import counted, printable

if TYPE_CHECKING:
    import polars as pl

_SHOWN = (
    *("site", "address", "mac", "vendor", "name", "role", "model", "firmware", "offers", "uses"),
    *("direction", "peer", "service", "first_seen", "last_seen"),
)
_SERVICES_SHOWN = 4


def devices(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help="Captures or flow logs, as for `scan`."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write every column: .csv, .parquet or .jsonl."),
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="List those of `watch` or `scan` instead.")
    ] = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Only this site.")] = None,
    conversations: Annotated[
        bool, typer.Option("--conversations", help="One row for each conversation.")
    ] = False,
    config: Config = None,
    names: Names = None,
) -> None:
    """List a site's devices: addresses, vendor, name, role, model, firmware and services.

    Example: flowwarden devices plant.pcap -o inventory.csv
    """
    from flowwarden.api.device_inventory import devices as read_devices
    from flowwarden.io.progress import log

    try:
        rows = read_devices(
            inputs or None,
            output,
            state=state,
            site=site,
            conversations=conversations,
            config=config,
            names=names,
        )
    except IncompleteScan as error:
        _print(error.incidents)
        raise
    found = counted(rows.height, "conversation" if conversations else "device")
    if output:
        log.info("Wrote %s to %s.", found, output)
    else:
        _print(rows)
        log.info("%s. Times are UTC; -o writes every column.", found)


def _print(rows: "pl.DataFrame") -> None:
    """Aligned, and without the columns that this traffic leaves empty."""
    columns = [
        [name.replace("_", " "), *cells]
        for name in _SHOWN
        if name in rows.columns and any(cells := [_cell(each) for each in rows[name].to_list()])
    ]
    widths = [max(map(len, column)) for column in columns]
    for line in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, list):
        rest = len(value) - _SERVICES_SHOWN
        value = ",".join(value[:_SERVICES_SHOWN]) + (f" +{rest}" if rest > 0 else "")
    return (
        printable(value) if isinstance(value, str) else f"{value:%Y-%m-%d %H:%M}" if value else ""
    )
