"""Learning, scanning and predicting for a table of readings."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.lessons import Lessons
from flowwarden.io.read_ahead import read_ahead
from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS
from flowwarden.readings.inputs.aligned_rows import MAX_RELATED, Aligner, RowSample
from flowwarden.readings.inputs.reading_columns import without_attacks
from flowwarden.readings.inputs.sensor_table import SensorTable, read_sensors
from flowwarden.readings.judging.monitor import Monitor, Observed
from flowwarden.readings.judging.sensor_incidents import SensorIncidents
from flowwarden.readings.readings import Check
from flowwarden.readings.sensor_model import SensorModel
from flowwarden.readings.training.relation_choice import fit_best
from flowwarden.readings.training.relation_fitting import (
    DETECTORS,
    MIN_ROWS,
    History,
    Plan,
    fit_relations,
    holds_of,
    usual_step,
)
from flowwarden.readings.training.sensor_limits import MIN_READINGS, limits_of
from flowwarden.readings.training.sensor_statistics import Habits
from flowwarden.tables.column_wording import listed
from flowwarden.text import SECOND, counted, duration, rfc3339

_SHARES = 2  # of the sensors, each learned on its own thread
log = logging.getLogger("flowwarden")
_JUST_FLAGGED = np.nextafter(np.float32(1), np.float32(2))


def learn_readings(
    frame: pl.DataFrame,
    detector: str = "auto",
    false_incidents: float = DEFAULT_FALSE_ALERTS,
    keep: Sequence[str] = (),
) -> SensorModel:
    """Learn normal readings. `false_incidents` is how many a day the relations may raise."""
    if detector not in ("auto", *DETECTORS):
        raise InputError(f"readings have no detector {detector!r}; use {', '.join(DETECTORS)}")
    if not 0 < false_incidents < np.inf:
        raise InputError("the number of false incidents a day must be above 0")
    frame = without_attacks(frame, keep)
    table = read_and_tell(frame, keep=keep)
    habits = habits_of(table)
    history = history_of(table, habits)
    start, end = (rfc3339(int(time)) for time in table.time[[0, -1]])
    origin: dict[str, object] = {"rows": frame.height, "from": start, "to": end}
    if table.units:
        origin["units"] = table.units
    with threadpool_limits(1):  # On matrices so small, BLAS's threads only wait for each other.
        if detector == "auto":
            relations, merits = fit_best(history, Plan(false_incidents=false_incidents))
            origin["candidates"] = [{"detector": n, "faults found": m} for n, m in merits.items()]
        else:
            relations = fit_relations(history, Plan(detector, false_incidents))
    model = SensorModel(table.names, limits_of(habits), relations, origin)
    _say_what_was_learned(model)
    return model


def habits_of(table: SensorTable) -> np.ndarray:
    numbers = np.arange(len(table.names), dtype=np.int32)
    shares = [np.where(numbers % _SHARES == share, numbers, -1) for share in range(_SHARES)]
    with ThreadPoolExecutor(_SHARES) as pool:
        return np.array(list(pool.map(partial(_habits, table), shares)))[numbers % _SHARES, numbers]


def _habits(table: SensorTable, numbers: np.ndarray) -> np.ndarray:
    habits = Habits(len(numbers))
    for readings in table.readings(numbers):
        habits.learn(readings)
    return habits.table


def history_of(table: SensorTable, habits: np.ndarray) -> History:
    related, numbers = habits[:MAX_RELATED], np.arange(len(habits), dtype=np.int32)
    step, indexes = max(usual_step(related), 1), np.where(numbers < MAX_RELATED, numbers, -1)
    holds, grain, sample = holds_of(related, step), table.grain(step), RowSample(len(related))
    aligner, skipped = Aligner(indexes, holds, grain), 0
    if table.sensor is None and grain == 1 and not holds.any():  # Each row stands by itself.
        kept = sample.would_keep(len(table.time))
        table, skipped = table.only(kept), int(np.count_nonzero(~kept))
    for readings in table.readings(indexes):
        sample.add(aligner.align(readings, np.zeros(len(readings.time), np.uint8)))
    return History(*sample.rows(), related, step, sample.seen + skipped)


def scan_readings(
    model: SensorModel, frame: pl.DataFrame, lessons: Lessons | None = None
) -> list[Incident]:
    """The incidents in their final form, in order of time."""
    return judge_table(model, read_and_tell(frame, keep=model.columns), lessons).incidents


def predict_readings(model: SensorModel, frame: pl.DataFrame) -> pl.DataFrame:
    """For each row, in order: `prediction`, `is_attack`, and a `score` that is above 1 if so."""
    table = read_and_tell(frame, keep=model.columns)
    scores = pl.Series(dtype=pl.Float32).clear(frame.height)
    scores = scores.scatter(table.rows, judge_table(model, table).scores_at(table.time))
    flagged = (scores > 1).fill_null(False)
    prediction = flagged.replace_strict({True: "sensor-anomaly", False: "normal"})
    return pl.DataFrame({"prediction": prediction, "is_attack": flagged, "score": scores})


@dataclass(frozen=True)
class Verdict:
    incidents: list[Incident]
    row_times: np.ndarray
    row_scores: np.ndarray
    own_times: np.ndarray  # of what sensors' own checks flagged
    own_scores: np.ndarray

    def scores_at(self, times: np.ndarray) -> np.ndarray:
        """For rising times: the latest row's score, or that of a reading flagged just then."""
        scores = np.r_[np.float32(0), self.row_scores][
            np.searchsorted(self.row_times, times, "right")
        ]
        first = np.searchsorted(times, times)
        np.maximum.at(scores, np.searchsorted(times, self.own_times), self.own_scores)
        return scores[first]


def judge_table(model: SensorModel, table: SensorTable, lessons: Lessons | None = None) -> Verdict:
    incidents = SensorIncidents(model)
    incidents.lessons = lessons
    closed: list[Incident] = []
    parts = []
    for observed, until in _observe(model, table):
        closed += [i for i in incidents.add(observed.findings, until) if i.status == "closed"]
        parts.append(_scores(observed))
    return Verdict(closed + incidents.close(), *map(np.concatenate, zip(*parts, strict=True)))


def _observe(model: SensorModel, table: SensorTable) -> Iterator[tuple[Observed, int]]:
    numbers = _matched(model, table)
    monitor = Monitor(model, table.grain(model.relations.step) if model.relations else 1)
    for checked in read_ahead(map(monitor.check, table.readings(numbers))):
        yield monitor.compare(checked), checked.readings.until


def _scores(observed: Observed) -> tuple[np.ndarray, ...]:
    """A relation that stays flagged while its score dips counts as just above the limit."""
    flagged = observed.findings[observed.findings["score"] > 0]
    related = flagged["check"] == Check.RELATION
    rows = np.searchsorted(observed.row_times, flagged["time"][related])
    observed.row_scores[rows] = np.maximum(observed.row_scores[rows], _JUST_FLAGGED)
    own = flagged[~related]
    return (
        observed.row_times,
        observed.row_scores,
        own["time"],
        np.maximum(own["score"], _JUST_FLAGGED),
    )


def read_and_tell(
    frame: pl.DataFrame, label: str | None = None, keep: Sequence[str] = ()
) -> SensorTable:
    table = read_sensors(frame, label, keep)
    span = duration(int(table.time[-1] - table.time[0]) / SECOND)
    sensors = counted(len(table.names), "sensor")
    log.info("Read %s: %s over %s.", counted(frame.height, "row"), sensors, span)
    for note in table.notes:
        log.info("%s", note)
    return table


def _matched(model: SensorModel, table: SensorTable) -> np.ndarray:
    numbers, judged = table.numbers_in(model.names), model.judged()
    if not judged[numbers[numbers >= 0]].any():
        raise InputError(
            f"the table has none of the model's sensors ({listed(model.names)}); "
            f"it has {listed(table.names)}"
        )
    for name, number in zip(table.names, numbers, strict=True):
        learned = model.units.get(model.names[number]) if number >= 0 else None
        if learned and (unit := table.units.get(name, learned)).casefold() != learned.casefold():
            raise InputError(
                f"{name!r} is in {unit!r}, and was learned in {learned!r}; convert its readings, "
                "or learn again"
            )
    judged[numbers[numbers >= 0]] = False
    if absent := [name for name, lacking in zip(model.names, judged, strict=True) if lacking]:
        log.warning("Absent, so not judged, and no help in judging others: %s.", listed(absent))
    if new := [name for name, number in zip(table.names, numbers, strict=True) if number < 0]:
        log.warning("Not in the model, so not judged: %s.", listed(new))
    return numbers


def _say_what_was_learned(model: SensorModel) -> None:
    judged = model.judged()
    if not judged.any():
        raise InputError(
            "too little to learn from: no sensor that varies, other than a counter, has "
            f"{MIN_READINGS} readings; give a longer stretch of normal readings"
        )
    if idle := [name for name, used in zip(model.names, judged, strict=True) if not used]:
        log.info("Counters, or too little seen of them, so not judged: %s.", listed(idle, 8))
    if model.relations is None:
        log.warning(
            "No relations were learned, so each sensor is judged only by itself. They need "
            "%d rows or more, in which the plant goes through its usual cycles; in under a day, "
            "only sensors that follow each other closely are related.",
            MIN_ROWS,
        )
    elif len(model.names) > MAX_RELATED:
        log.warning("Only the first %d sensors are compared with each other.", MAX_RELATED)
