"""`flowwarden flows`"""

from flowwarden.cli.options import Inputs, Output
from flowwarden.text import counted


def flows(inputs: Inputs, output: Output) -> None:
    """Write one row for each connection in captures or flow logs.

    The output's name ends in .parquet, .csv or .jsonl.

    Example: flowwarden flows plant.pcap -o flows.parquet
    """
    from flowwarden.api.flows import write_flows
    from flowwarden.progress import log

    log.info("Wrote %s to %s.", counted(write_flows(inputs, output), "flow"), output)
