"""Captures and logs as a table with one row for each request to a controller."""

from collections.abc import Iterator

import polars as pl

from flowwarden.errors import InputError
from flowwarden.io.files import Inputs, PathLike, expand
from flowwarden.io.progress import with_progress
from flowwarden.records import Sight
from flowwarden.sources.operation_table import operation_frames
from flowwarden.sources.recognise import recognise
from flowwarden.tables.table_writing import check_table_output, write_frames


def read_operations(inputs: Inputs) -> pl.DataFrame:
    """One row for each request in Modbus, DNP3, S7, IEC 104, EtherNet/IP, BACnet or CoAP.

    Args:
        inputs: Captures, or Zeek's or Suricata's logs: paths, folders or patterns.
    """
    return pl.concat(_frames(inputs))


def write_operations(inputs: Inputs, output: PathLike) -> int:
    """Write what `read_operations` gives, in bounded memory. Returns the number of rows.

    Args:
        inputs: As for `read_operations`.
        output: A file whose name ends in .parquet, .csv or .jsonl.
    """
    paths = expand(inputs)
    check_table_output(output, paths)
    return write_frames(_frames(paths), output)


def _frames(inputs: Inputs) -> Iterator[pl.DataFrame]:
    found = recognise(inputs)
    source = found.source()
    if Sight.OPERATIONS not in source.info.sees:
        raise InputError(
            f"{found.paths[0]}: this {source.info.name} shows no operations; give a capture, "
            "Zeek's modbus.log or dnp3.log, or EVE with modbus, dnp3 or enip events"
        )
    return operation_frames(with_progress(source.batches(), source.summary))
