"""Simulated plants, and faults put into their readings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.signal import lfilter

from flowwarden.readings.inputs.sensor_table import read_sensors
from flowwarden.readings.judging.table_judge import judge_table
from flowwarden.readings.sensor_model import SensorModel
from flowwarden.readings.training.relation_choice import FAULTS, Fault

START = np.datetime64("2025-01-01T00:00", "ms")


def _wander(random: np.random.Generator, shape: tuple[int, ...], rows: float) -> np.ndarray:
    """Noise of deviation 1 that forgets itself in about so many rows."""
    keep = 1 - 1 / rows
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=shape))


def _frame(columns: dict[str, np.ndarray], minutes: int) -> pl.DataFrame:
    rows = len(next(iter(columns.values())))
    times = START + np.arange(rows) * np.timedelta64(minutes, "m")
    return pl.DataFrame({"timestamp": times} | columns)


def factory(rows: int, sensors: int = 50, seed: int = 0) -> pl.DataFrame:
    """Each minute: mixtures of a daily cycle and a few wandering loads, with noise."""
    random = np.random.default_rng(seed)
    day = np.arange(rows) * 2 * np.pi / 1440
    loads = np.vstack([np.sin(day), np.cos(day), _wander(random, (4, rows), 120)])
    columns = {}
    for number in range(sensors):
        mixed = (random.normal(size=len(loads)) * (random.random(len(loads)) < 0.6)) @ loads
        noisy = mixed + random.normal(0, random.uniform(0.05, 0.3), rows)
        columns[f"sensor_{number}"] = (random.uniform(20, 90) + 3 * noisy).round(3)
    return _frame(columns, 1)


def waterworks(rows: int, stations: int = 3, seed: int = 0) -> pl.DataFrame:
    """Each five minutes: pumps that keep tanks between two levels against a daily demand."""
    random = np.random.default_rng(seed)
    day = np.arange(rows) * 2 * np.pi / 288
    columns = {}
    for station in range(1, stations + 1):
        demand = 20 + 8 * np.sin(day + station) + 3 * _wander(random, (rows,), 30)
        level, on, history = 3.0, False, []
        for drawn in demand:
            on = level < 1.5 or (on and level < 4.5)
            flow = on * (60 - 2.5 * level)
            history.append((level, on, flow, drawn))
            level += (flow - drawn) / 250
        levels, states, flows, drawn = np.array(history).T
        noise = random.normal(size=(5, rows))
        columns |= {
            f"level_{station}": (levels + 0.01 * noise[0]).round(3),
            f"pump_{station}": np.where(states, "on", "off"),
            f"flow_{station}": (flows + 0.4 * states * noise[1]).round(2),
            f"outflow_{station}": (drawn + 0.4 * noise[2]).round(2),
            f"pressure_{station}": (2 + levels / 10 + flows**2 / 4000 + 0.01 * noise[3]).round(3),
            f"power_{station}": (0.2 + flows * (0.3 + levels / 50) + 0.1 * noise[4]).round(2),
            f"meter_{station}": np.cumsum(drawn / 12).round(1),
        }
    return _frame(columns, 5)


@dataclass(frozen=True)
class Outcome:
    fault: Fault
    name: str
    flagged: np.ndarray  # from the fault's first row to well after its last
    named: list[str]  # by the incident that overlaps it most; empty if it was missed


def fault_trials(model: SensorModel, normal: pl.DataFrame, repeats: int = 1) -> Iterator[Outcome]:
    """Each kind of fault in each gauge, for 24 to 100 rows, at half its deviation."""
    random = np.random.default_rng(0)
    for sensor, name in enumerate(model.names):
        limit = model.limits[sensor]
        for kind in FAULTS * repeats * bool(np.isfinite(limit["run"])):
            size = random.choice([-0.5, 0.5]) * limit["deviation"]
            fault = Fault(
                kind, sensor, 200, random.integers(24, 100), size, random.integers(100, 190)
            )
            rows = normal.slice(int(random.integers(normal.height - 340)), 340)
            values = rows[name].to_numpy().copy()
            fault.put_into(values)
            values = values.round(int(limit["decimals"]) if limit["decimals"] < 4 else 2)
            table = read_sensors(rows.with_columns(pl.Series(name, values)))
            verdict = judge_table(model, table)
            start, end = table.time[fault.rows][[0, -1]]
            overlaps = [
                (min(i.end, end) - max(i.start, start), i.targets) for i in verdict.incidents
            ]
            overlap, named = max(overlaps, default=(-1, []))
            flagged = verdict.scores_at(table.time)[fault.start :] > 1
            yield Outcome(fault, name, flagged, named if overlap >= 0 else [])
