"""One prediction for each row."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from flowwarden.api.row_sources import RowSource
from flowwarden.classify.table_model import TableModel
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike
from flowwarden.io.streams import name_of
from flowwarden.learning.model_file import Model, read_model
from flowwarden.tables.column_wording import listed
from flowwarden.tables.table_reading import Table
from flowwarden.tables.table_settings import GUESS, TableSettings
from flowwarden.tables.table_writing import check_table_output, write_frames
from flowwarden.text import counted

FLOW_NAMES = ("start", "src_ip", "src_port", "dst_ip", "dst_port", "protocol")
_CIC_NAMES = ("Timestamp", "Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol")
log = logging.getLogger("flowwarden")


def predict(
    inputs: Table,
    model: Model | PathLike,
    *,
    keep: Sequence[str] = (),
    table: TableSettings = GUESS,
) -> pl.DataFrame:
    """`prediction`, `is_attack` and `score` for each row, in order.

    The rows of a capture or a log are its flows, which keep their time, addresses and ports.

    Args:
        inputs: Files, globs, folders or URLs of tables, flow logs or captures; or a Polars or
            pandas frame.
        model: One from `train`, or from `learn` on a table; or its file.
        keep: Columns of the input to copy beside the predictions.
        table: How to read a table, where it should not be guessed.
    """
    loaded, source = model_and_rows(model, inputs, table)
    verdicts = pl.concat(_predictions(source, loaded, keep), how="vertical_relaxed")
    # In the order of `read_flows`.
    return verdicts.sort("start", maintain_order=True) if source.kind == "capture" else verdicts


def write_predictions(
    inputs: Table,
    model: Model | PathLike,
    output: PathLike,
    *,
    keep: Sequence[str] = (),
    table: TableSettings = GUESS,
) -> int:
    """The same in bounded memory, to .parquet, .csv or .jsonl. Returns the number of rows."""
    loaded, source = model_and_rows(model, inputs, table)
    check_table_output(output, source.paths + ([] if isinstance(model, Model) else [Path(model)]))
    attacks = 0

    def counting(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        nonlocal attacks
        for frame in frames:
            attacks += int(frame["is_attack"].sum())
            yield frame

    rows = write_frames(counting(_predictions(source, loaded, keep)), output)
    log.info("Wrote %s to %s: %s.", counted(rows, "prediction"), output, counted(attacks, "attack"))
    return rows


def model_and_rows(
    model: Model | PathLike, inputs: Table, table: TableSettings
) -> tuple[Model, RowSource]:
    """A model that judges row by row, of a table or of sensor readings, and its input."""
    loaded: Any = model if isinstance(model, Model) else read_model(model)
    if loaded.kind == "site":
        raise InputError(
            "this model judges a network's devices over time, not single rows; use it with "
            "`flowwarden scan` or `drill`, or make a model of rows with `flowwarden train`"
        )
    settings = loaded.table_settings(table) if loaded.kind == "sensors" else table
    source = RowSource(inputs, settings=settings)
    if isinstance(loaded, TableModel):
        source.measure_for(loaded)
    return loaded, source


def _predictions(source: RowSource, model: Model, keep: Sequence[str]) -> Iterator[pl.DataFrame]:
    if not isinstance(model, TableModel):
        yield _sensor_predictions(source, model, keep)
        return
    frames = (fitting(model, source, path, frame) for path, frame in source.batches())
    for frame, verdicts in model.predict_batches(frames):
        if source.fields == "cic":
            frame = frame.with_columns(**dict(zip(FLOW_NAMES, _CIC_NAMES, strict=True)))
        flow = [] if source.kind == "table" else [name for name in FLOW_NAMES if name not in keep]
        yield verdicts.hstack(frame.select(flow).get_columns() + _kept(frame, keep, source))


def _sensor_predictions(source: RowSource, model: Any, keep: Sequence[str]) -> pl.DataFrame:
    from flowwarden.readings.judging.table_judge import predict_readings

    frame = source.readings()
    return predict_readings(model, frame).hstack(_kept(frame, keep, source))


def _kept(frame: pl.DataFrame, keep: Sequence[str], source: RowSource) -> list[pl.Series]:
    names = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    if lacking := [name for name in names if name not in frame]:
        raise InputError(f"--keep: there is no {listed(lacking)} among {listed(frame.columns, 12)}")
    # As text, because a later batch of a file may need a wider type than the first.
    kept = frame.select(names).cast(pl.String) if source.paths else frame.select(names)
    taken = ("prediction", "is_attack", "score")
    return [
        column.alias(f"input_{column.name}") if column.name in taken else column for column in kept
    ]


def fitting(
    model: TableModel, source: RowSource, path: Path | None, frame: pl.DataFrame
) -> pl.DataFrame:
    """The frame, if it is the kind of row that the model learned."""
    lacking = model.encoder.lacking(frame) or _unseen(model, source, frame)
    if not lacking:
        return frame
    where = name_of(path) if path else listed(source.names)
    if source.kind != "table" and model.facts.get("input_kind") == "table":
        raise InputError(
            f"{where}: the model learned another tool's table ({listed(lacking, 3)}), and flows "
            f"from a {source.kind} are measured differently, even where names agree; give it that "
            f"tool's rows, or train on labelled {source.kind}s"
        )
    columns = counted(len(lacking), "column")
    raise InputError(f"{where}: lacks {columns} that the model needs: {listed(lacking)}")


def _unseen(model: TableModel, source: RowSource, frame: pl.DataFrame) -> list[str]:
    """A log's flows have a capture's columns, but most of them are empty."""
    if source.kind != "log" or frame.is_empty():
        return []
    present = [name for name in model.encoder.columns if name in frame]
    empty = [name for name in present if frame[name].null_count() == frame.height]
    return empty if 2 * len(empty) > len(present) else []
