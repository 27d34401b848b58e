"""Captures and logs as tables: one row for each connection, or for each MQTT message."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from flowwarden.api.workers import spreading
from flowwarden.errors import InputError
from flowwarden.io.files import Inputs, PathLike, expand
from flowwarden.io.progress import with_progress
from flowwarden.io.streams import name_of
from flowwarden.sources.recognise import Found, recognise
from flowwarden.tables.table_writing import check_table_output, write_frames

if TYPE_CHECKING:
    from flowwarden.cluster.cluster import Cluster

START_COLUMNS = {"standard": "start", "cic": "Timestamp"}  # by `fields`


def read_flows(
    inputs: Inputs,
    *,
    fields: str = "standard",
    workers: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """One row for each connection in captures or flow logs. A log's labels are kept as columns.

    Args:
        inputs: Files, globs, folders or URLs of captures or logs.
        fields: `standard`, or `cic` for the flows and columns of the corrected CICIDS2017.
        workers: As for `scan`.
        scheduler: As for `scan`.
    """
    found = recognise(inputs)
    with spreading(workers, scheduler) as cluster:
        flows = pl.concat(_flow_frames(found, cluster, fields), how="diagonal_relaxed")
    return (
        flows.sort(START_COLUMNS[fields], maintain_order=True) if found.kind == "capture" else flows
    )


def read_mqtt(inputs: Inputs, per_packet: bool = False) -> pl.DataFrame:
    """One row for each MQTT message.

    Args:
        inputs: Files, globs, folders or URLs of captures or logs.
        per_packet: One row for each TCP packet instead, as MQTTset has it.
    """
    return pl.concat(mqtt_frames(inputs, per_packet))


def write_flows(
    inputs: Inputs,
    output: PathLike,
    *,
    fields: str = "standard",
    workers: int | None = None,
    scheduler: str | None = None,
) -> int:
    """Write what `read_flows` gives, in bounded memory. Returns the number of rows.

    Args:
        inputs: Files, globs, folders or URLs of captures or logs.
        output: A .parquet, .csv or .jsonl file.
        fields: As for `read_flows`.
        workers: As for `scan`.
        scheduler: As for `scan`.
    """
    paths = expand(inputs)
    check_table_output(output, paths)
    found = recognise(paths)
    with spreading(workers, scheduler) as cluster:
        frames = _flow_frames(found, cluster, fields)
        if found.kind != "capture":
            from flowwarden.sources.logs.log_exports import in_one_schema

            frames = in_one_schema(frames, found.layouts.values())
        return write_frames(frames, output)


def write_mqtt(inputs: Inputs, output: PathLike, per_packet: bool = False) -> int:
    """Write what `read_mqtt` gives, in bounded memory. Returns the number of rows.

    Args:
        inputs: Files, globs, folders or URLs of captures or logs.
        output: A .parquet, .csv or .jsonl file.
        per_packet: One row for each TCP packet instead, as MQTTset has it.
    """
    paths = expand(inputs)
    check_table_output(output, paths)
    return write_frames(mqtt_frames(paths, per_packet), output)


def flow_frames(
    inputs: Inputs, cluster: "Cluster | None" = None, fields: str = "standard"
) -> Iterator[pl.DataFrame]:
    """The rows of `read_flows` in bounded memory; at least one frame."""
    return _flow_frames(recognise(inputs), cluster, fields)


def mqtt_frames(inputs: Inputs, per_packet: bool = False) -> Iterator[pl.DataFrame]:
    """The rows of `read_mqtt` in bounded memory; at least one frame."""
    found = recognise(inputs)
    if found.kind == "capture":
        source = found.captures()
        frames = source.packet_frames() if per_packet else source.mqtt_frames()
        return with_progress(frames, source.summary)
    from flowwarden.sources.logs import log_exports

    logs = found.logs()
    if per_packet:
        raise InputError(f"{logs.name}: is a log, which has no packets; leave out --per-packet")
    return with_progress(log_exports.mqtt_frames(logs), logs.summary)


def _flow_frames(found: Found, cluster: "Cluster | None", fields: str) -> Iterator[pl.DataFrame]:
    if fields not in START_COLUMNS:
        raise InputError(f"--fields is {' or '.join(START_COLUMNS)}, not {fields!r}")
    if fields == "cic":
        return _cic_frames(found)
    if found.kind == "capture":
        source = found.captures()
        return with_progress(source.flow_frames(), source.summary)
    from flowwarden.sources.logs import log_exports

    logs = cluster.logs(found) if cluster else found.logs()
    return with_progress(log_exports.flow_frames(logs), logs.summary)


def _cic_frames(found: Found) -> Iterator[pl.DataFrame]:
    from flowwarden.sources.pcap.cic_frames import cic_frames

    if found.kind != "capture":
        raise InputError(
            f"{name_of(found.paths[0])}: is a {found.kind}, and CIC columns are measured from "
            "packets; give a capture"
        )
    source = found.captures()
    return with_progress(cic_frames(source), source.summary)
