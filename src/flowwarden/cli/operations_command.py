"""`flowwarden operations`"""

from flowwarden.cli.options import Inputs, Output
from flowwarden.text import counted


def operations(inputs: Inputs, output: Output) -> None:
    """Write one row for each request to a controller: who asked what, and the result.

    Reads Modbus, DNP3, S7, S7comm-plus, IEC 104, IEC 61850, OPC UA, EtherNet/IP, PROFINET DCP,
    BACnet and CoAP. The output's name ends in .parquet, .csv or .jsonl.

    Example: flowwarden operations plant.pcap -o operations.csv
    """
    from flowwarden.api.operation_export import write_operations
    from flowwarden.io.progress import log

    rows = write_operations(inputs, output)
    log.info("Wrote %s to %s.", counted(rows, "operation"), output)
