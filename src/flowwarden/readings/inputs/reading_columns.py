"""Whether a table is one of readings, which of its columns are what, and which cells it disowns."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from flowwarden.errors import InputError
from flowwarden.readings.readings import is_bookkeeping
from flowwarden.tables.column_wording import column_key, listed
from flowwarden.tables.feature_columns import (
    CONNECTION,
    NOT_FEATURES,
    SOURCE_ADDRESS,
    SOURCE_PORT,
    TARGET_ADDRESS,
    TARGET_PORT,
    as_numbers,
    find_column,
    has_fractions,
)
from flowwarden.tables.label_columns import find_labels, means_normal, names_attack, names_normal
from flowwarden.tables.stated_columns import columns_called
from flowwarden.tables.time_columns import NO_TIME, time_columns
from flowwarden.text import counted

QUALITY = "(?:data|opc|tag)?quality(?:code|flag)?|statuscode"
_CLASSIC_GOOD, _CLASSIC_UNCERTAIN, _UA_BAD = 192, 64, 1 << 31  # OPC's codes
log = logging.getLogger("flowwarden")


# Patterns match the whole of a column's key.
_SENSOR = (
    "(?:sensor|tag|point|signal|channel|metric|variable|parameter|measurement|series|item|entity|"
    "field|quantity|device|node|station|asset|machine|topic)(?:name|id|key|path)?|name"
)
_VALUE = r"(?:tag|sensor|point|raw|numeric)?(?:value|val|reading|wert)|measurement|state|data|v"
_NOT_READINGS = (
    rf"{NOT_FEATURES['labels']}|(?:is)?anomal(?:y|ous)|changepoint|normal/?attack|(?:is)?fault|"
    rf"attackp\d|unnamed:?\d*|{QUALITY}"
)
_OF_NETWORKS = "|".join(
    (
        *(SOURCE_ADDRESS, TARGET_ADDRESS, SOURCE_PORT, TARGET_PORT, CONNECTION),
        "proto(?:col)?(?:type)?|flowduration|.*(?:fwd|bwd|src|dst).*(?:packets|pkts|bytes)",
        "tcp(?:flags|len).*|mqtt(?:msgtype|hdrflags)",
    )
)
_ROWS_LOOKED_AT = 2000


@dataclass(frozen=True)
class ReadingColumns:
    time: list[str]  # one column, or a date and a time of day
    sensor: list[str]  # in a long table, the columns that together name the sensor
    values: list[str]


def holds_readings(frame: pl.DataFrame) -> bool:
    """True for a table with a time and no sign of being about packets or flows."""
    signs = [name for name in frame.columns if re.fullmatch(_OF_NETWORKS, column_key(name))]
    return len(signs) < 2 and bool(time_columns(frame))


def find_layout(
    frame: pl.DataFrame, label: str | None = None, keep: Sequence[str] = ()
) -> ReadingColumns:
    """`keep` names columns that are sensors, whatever they look like."""
    time = time_columns(frame)
    if not time:
        raise InputError(NO_TIME)
    keep = columns_called(frame, keep)
    labels = _label_columns(frame, label).difference(keep)
    rest = [name for name in frame.columns if name not in (*time, *labels)]
    value = find_column(rest, _VALUE)
    named = [n for n in rest if n != value and re.fullmatch(_SENSOR, column_key(n))]
    texts = [name for name in rest if name != value and frame[name].dtype == pl.String]
    if value and not named and _repeats(frame[time[-1]]):
        named = texts[:1]
    named = [name for name in named if name not in keep]
    named = [name for name in named if name in texts or _repeats(frame[time[-1]]) or _is_id(name)]
    if named and value and frame[value].name.lower() not in ("state", "v", "data"):
        return ReadingColumns(time, named, [value])
    values = [n for n in rest if n not in named and (n in keep or _measures(frame[n]))]
    if len(values) > 1:  # A column that names one device on every row adds nothing.
        named = [name for name in named if frame[name].n_unique() > 1]
    return ReadingColumns(time, named, values)


def _measures(column: pl.Series) -> bool:
    """`Pin` is a sensor after all if it rises and falls as no id, clock or secret does."""
    if not is_bookkeeping(column.name) and column.name != "column_1":
        return True
    if not column.dtype.is_numeric():
        return False
    numbers = column.drop_nulls().cast(pl.Float64)
    steps = numbers.diff().drop_nulls()
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    if not 0 < rises + falls <= 4 * min(rises, falls):
        return False
    is_gradual = steps.to_numpy().std() < numbers.to_numpy().std() and numbers.n_unique() > 4
    return has_fractions(column) or is_gradual


def _label_columns(frame: pl.DataFrame, label: str | None) -> set[str]:
    found = [find_labels(frame.head(_ROWS_LOOKED_AT), wanted) for wanted in {label, None}]
    names = {name for columns in found if columns for name in (columns.main, columns.coarse)}
    return {n for n in frame.columns if n in names or re.fullmatch(_NOT_READINGS, column_key(n))}


def _is_id(name: str) -> bool:
    return column_key(name).endswith("id")


def _repeats(time: pl.Series) -> bool:
    return 1.5 * time.n_unique() < len(time)


def without_bad_quality(frame: pl.DataFrame, values: list[str]) -> tuple[pl.DataFrame, int]:
    """Blanks what `quality`, or `NAME quality`, calls bad. Also gives how many cells that is."""
    by_key = {column_key(name): name for name in values}
    before, blanked = frame, []
    for column in before:
        found = re.fullmatch(rf"(.*?)[:/]?(?:{QUALITY})", column_key(column.name))
        if not found or (found[1] and found[1] not in by_key):
            continue
        about, is_bad = [by_key[found[1]]] if found[1] else values, _is_bad(column)
        frame = frame.with_columns(frame[name].set(is_bad, None) for name in about)
        blanked += about
        frame = frame.with_columns(column.clear(len(column)))  # It is no sensor itself.
    return frame, sum(before[name].count() - frame[name].count() for name in set(blanked))


def _is_bad(quality: pl.Series) -> pl.Series:
    """A code of 0 is bad in classic OPC and good in OPC UA, so the other codes must tell which."""
    codes = as_numbers(quality)
    worded = quality.cast(pl.String).str.contains(r"(?i)^\s*(?:bad|invalid|false$)")
    coded = codes < _CLASSIC_UNCERTAIN if (codes == _CLASSIC_GOOD).any() else codes >= _UA_BAD
    return (worded | coded).fill_null(False)


def without_attacks(frame: pl.DataFrame, keep: Sequence[str] = ()) -> pl.DataFrame:
    """The rows that are labelled normal, or not labelled."""
    columns = find_labels(frame.drop(columns_called(frame, keep)))
    if columns is None:
        return frame
    labels = columns.read(frame)
    classes = labels.drop_nulls().unique().sort().to_list()
    attacks = [name for name in classes if not means_normal(name)]
    # A `target` may be a set point, and a `label` a sensor's name.
    is_flag = set(classes) <= {"0", "1", "true", "false"}
    if not attacks or not (is_flag or names_normal(labels) or any(map(names_attack, attacks))):
        return frame
    kept = frame.filter(~labels.is_in(attacks).fill_null(False))
    advice = f"to learn them as normal, give --drop {columns.main}"
    if kept.is_empty():
        raise InputError(f"every row is labelled {listed(attacks)}; {advice}")
    rows = counted(frame.height - kept.height, "row")
    log.warning("Left out %s labelled %s; %s.", rows, listed(attacks), advice)
    return kept
