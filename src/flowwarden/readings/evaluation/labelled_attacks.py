"""How well a sensor model finds the labelled attacks in a table, beside three baselines."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident
from flowwarden.io.files import PathLike
from flowwarden.readings.evaluation.reading_baselines import (
    FALSE_ALARMS,
    SMOOTHED,
    as_matrix,
    baseline_flags,
    cross_fitted_flags,
)
from flowwarden.readings.inputs.sensor_table import SensorTable, read_sensors
from flowwarden.readings.judging.table_judge import judge_table, read_and_tell
from flowwarden.readings.sensor_model import SensorModel
from flowwarden.tables.label_columns import find_labels, normal_classes
from flowwarden.text import rfc3339

HOUR = 3_600e9


def evaluate_readings(
    model: SensorModel,
    frame: pl.DataFrame,
    label: str | None = None,
    normal: Sequence[str] = (),
    report: PathLike | None = None,
    training: pl.DataFrame | None = None,
) -> dict[str, Any]:
    """`training` is the table that the model learned, so that the baselines can learn it too."""
    table = read_and_tell(frame, label, model.columns)
    time, truth = _truth(frame, table, label, normal)
    verdict = judge_table(model, table)
    scores = verdict.scores_at(time)
    flags = {"flowwarden": scores > 1} | _baselines(model, table, (time, truth), training)
    detectors = [{"detector": name} | event_scores(time, truth, f) for name, f in flags.items()]
    result = event_scores(time, truth, scores > 1) | {
        "incidents": len(verdict.incidents),
        "rows": frame.height,
        "detectors": detectors,
        "attacks": _attacks(time, truth, scores > 1, verdict.incidents),
        "notes": _notes(truth, training is not None, len(flags) > 1),
    }
    if report:
        from flowwarden.readings.evaluation.readings_report import AlarmTimeline, write_report

        timeline = AlarmTimeline(time, events_in(truth == 1), scores)
        write_report(result, timeline, verdict.incidents, report)
    return result


def events_in(is_attack: np.ndarray) -> list[slice]:
    """Each run of attacked moments."""
    edges = np.flatnonzero(np.diff(np.r_[False, is_attack, False]))
    return [slice(start, end) for start, end in edges.reshape(-1, 2).tolist()]


def delays(time: np.ndarray, events: list[slice], flagged: np.ndarray) -> list[int | None]:
    """Nanoseconds from each event's start to its first alarm; None if it has none."""
    return [
        int(time[event][flagged[event].argmax()] - time[event.start])
        if flagged[event].any()
        else None
        for event in events
    ]


def event_scores(time: np.ndarray, truth: np.ndarray, flagged: np.ndarray) -> dict[str, Any]:
    """`truth` is 1 for an attack, 0 for normal and -1 for unlabelled, at each of the times.

    S is the score of the Battle of the Attack Detection Algorithms (Taormina et al., 2018): the
    mean of promptness and balanced accuracy. Alarming all the time scores 0.75.
    """
    events = events_in(truth == 1)
    waits = delays(time, events, flagged)
    step = np.median(np.diff(time)) if len(time) > 1 else 1
    lengths = [time[event][-1] - time[event.start] + step for event in events]
    lost = [
        1 if wait is None else wait / length for wait, length in zip(waits, lengths, strict=True)
    ]
    found = [wait / HOUR for wait in waits if wait is not None]
    recall, false_alarms = _mean(flagged[truth == 1]), _mean(flagged[truth == 0])
    prompt = 1 - float(np.mean(lost)) if lost else None
    balanced = None if recall is None or false_alarms is None else (recall + 1 - false_alarms) / 2
    return {
        "S": None if prompt is None or balanced is None else (prompt + balanced) / 2,
        "S_TTD": prompt,
        "S_CLF": balanced,
        "events": len(events),
        "events_found": len(found),
        "hours_to_detection": _mean(np.array(found)),
        "attack_recall": recall,
        "false_alarm_rate": false_alarms,
    }


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def _truth(
    frame: pl.DataFrame, table: SensorTable, label: str | None, normal: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct time, and 1 if any row then is an attack, else 0, or -1 with no label."""
    columns = find_labels(frame, label)
    labels = columns.read(frame) if columns else None
    if labels is None or not labels.count():
        raise InputError("the readings have no labels to score against; name a column with --label")
    classes = labels.drop_nulls().unique().sort().to_list()
    normals = normal_classes(classes, normal)
    if not normals and len(classes) > 1:
        raise InputError("no label plainly means normal; name the one that does with --normal")
    rows = (~labels.is_in(normals)).cast(pl.Int8).fill_null(-1).to_numpy()[table.rows]
    time, starts = np.unique(table.time, return_index=True)
    return time, np.maximum.reduceat(rows, starts)


def _baselines(
    model: SensorModel,
    table: SensorTable,
    labelled: tuple[np.ndarray, np.ndarray],
    training: pl.DataFrame | None,
) -> dict[str, np.ndarray]:
    time, truth = labelled
    step = model.relations.step if model.relations else max(int(model.limits["interval"].min()), 1)
    row_times, rows = as_matrix(table, model.names, step)
    if training is None:
        flags = cross_fitted_flags(rows, truth[np.searchsorted(time, row_times, "right") - 1] < 1)
    else:
        flags = baseline_flags(
            as_matrix(read_sensors(training, keep=model.columns), model.names, step)[1], rows
        )
    latest = np.searchsorted(row_times, time, "right")
    return {name: np.r_[False, flagged][latest] for name, flagged in flags.items()}


def _attacks(
    time: np.ndarray, truth: np.ndarray, flagged: np.ndarray, incidents: list[Incident]
) -> list[dict[str, Any]]:
    events, attacks = events_in(truth == 1), []
    for event, delay in zip(events, delays(time, events, flagged), strict=True):
        start, end = int(time[event.start]), int(time[event][-1])
        overlaps = [(min(i.end, end) - max(i.start, start), i.targets[:3]) for i in incidents]
        overlap, named = max(overlaps, default=(-1, []))
        attacks.append(
            {
                "start": rfc3339(start).replace(".000000", ""),
                "end": rfc3339(end).replace(".000000", ""),
                "hours_to_detection": None if delay is None else delay / HOUR,
                "share_flagged": float(flagged[event].mean()),
                "sensors_named": ", ".join(named) if overlap >= 0 else "",
            }
        )
    return attacks


def _notes(truth: np.ndarray, trained: bool, compared: bool) -> list[str]:
    learned = (
        "the training table"
        if trained
        else "the rows not labelled as attacks in one half of this table, and judged the other half"
    )
    notes = [
        "S is the mean of promptness (S_TTD) and balanced accuracy (S_CLF); always alarming "
        "scores 0.75.",
        f"The baselines learned {learned}. Their scores are means over {SMOOTHED} rows, "
        f"with thresholds that {FALSE_ALARMS:.0%} of held-out normal rows pass."
        if compared
        else "There are too few normal rows to fit the baselines.",
    ]
    if unlabelled := np.count_nonzero(truth < 0):
        notes.append(f"{unlabelled:,} times have no label, and count as neither normal nor attack.")
    return notes
