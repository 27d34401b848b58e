"""`flowwarden mqtt`"""

from typing import Annotated

import typer

from flowwarden.cli.options import Inputs, Output
from flowwarden.text import counted

PerPacket = Annotated[
    bool,
    typer.Option("--per-packet", help="One row for each TCP packet, with MQTTset's fields."),
]


def mqtt(inputs: Inputs, output: Output, per_packet: PerPacket = False) -> None:
    """Write one row for each MQTT message in captures, or in Zeek's or Suricata's logs.

    The output's name ends in .parquet, .csv or .jsonl. Bodies and passwords are never written.

    Example: flowwarden mqtt plant.pcap -o messages.csv
    """
    from flowwarden.api.flows import write_mqtt
    from flowwarden.io.progress import log

    rows = write_mqtt(inputs, output, per_packet)
    log.info("Wrote %s to %s.", counted(rows, "packet" if per_packet else "message"), output)
