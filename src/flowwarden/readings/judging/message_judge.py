"""Learning and judging the readings in MQTT messages and in controllers' replies."""

import hashlib
import logging
import weakref
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from flowwarden.incidents.incident import Incident
from flowwarden.packing import Packed
from flowwarden.readings.inputs.aligned_rows import MAX_RELATED, NEVER, Aligner, RowSample
from flowwarden.readings.inputs.polled_points import (
    Registers,
    controllers_of,
    find_floats,
    halves_of,
    is_register,
)
from flowwarden.readings.inputs.publishers import Publishers, undivided
from flowwarden.readings.inputs.sparkplug_metrics import Aliases
from flowwarden.readings.inputs.topic_readings import Topics
from flowwarden.readings.judging.monitor import Monitor
from flowwarden.readings.judging.reading_senders import Senders, are_written
from flowwarden.readings.judging.sensor_incidents import SensorIncidents
from flowwarden.readings.readings import MAX_SENSORS, Readings, SensorNames, is_bookkeeping
from flowwarden.readings.sensor_model import SensorModel, Sessions, pack_records, unpack_records
from flowwarden.readings.training.relation_fitting import (
    History,
    Plan,
    fit_relations,
    holds_of,
    usual_step,
)
from flowwarden.readings.training.relations import Relations
from flowwarden.readings.training.sensor_limits import (
    CHECK_LIMITS,
    MIN_READINGS,
    is_checked,
    limit_setpoints,
    limit_shared,
    limits_of,
)
from flowwarden.readings.training.sensor_statistics import HABIT, Habits
from flowwarden.records import Batch
from flowwarden.text import DAY, SECOND

_FIRST_LOOK = 8 * SECOND
log = logging.getLogger("flowwarden")


class ReadingLearner:
    """Readings stay in memory, and only statistics are packed."""

    def __init__(self) -> None:
        self._begin([], Sessions())
        self._habits = Habits(MAX_SENSORS)
        self._rows: _RowCollector | None = None
        self._relations: Relations | None = None
        self._fitted_at = 0  # rows
        self._is_written = np.zeros(MAX_SENSORS, bool)

    def _begin(self, names: list[str], sessions: Sessions) -> None:
        # Names are met a batch at a time, in several steps. They are numbered again in order of
        # their first readings, so that the model does not depend on the size of a batch.
        self._met, self._sensors = SensorNames(names), SensorNames(names)
        self._renumbered = np.full(MAX_SENSORS, -1, np.int32)
        self._renumbered[: len(names)] = range(len(names))
        proxy = weakref.proxy(self)
        self._topics = Topics(
            partial(ReadingLearner._admit, proxy),
            partial(ReadingLearner._may_have_points, proxy),
            wary=True,
        )
        self._publishers = Publishers(self._met, learning=True)
        self._registers = Registers(self._met, learning=True)
        self._full = False
        self._controllers: set[str] = set()  # that have sensors; needed only once it is full
        _resume(self._topics, self._publishers, sessions)

    def feed(self, batch: Batch, without: frozenset[str] = frozenset()) -> None:
        """`without` names sensors that must not be learned from now: a judge's `suspects()`."""
        readings, indices = self._topics.read(batch)
        parts = self._publishers.parts(batch, readings.sensor, indices)
        is_written = are_written(batch.events, indices)
        if without:
            names = without.union(*map(halves_of, without))
            suspects = [self._met.numbers[name] for name in names if name in self._met.numbers]
            kept = np.flatnonzero(~np.isin(parts, suspects).any(axis=0))
            readings, parts, is_written = readings.where(kept), parts[:, kept], is_written[kept]
        if not len(readings.time):
            return
        if (parts[1:] >= 0).any():  # A reading is learned for its whole sensor and for each part.
            index, level = np.nonzero(parts.T >= 0)
            readings = replace(readings.where(index), sensor=parts[level, index])
            is_written = is_written[index]
        self._rows = self._rows or _RowCollector(int(readings.time[0]))
        while (late := readings.time >= self._rows.next_look).any():
            self._learn(
                replace(readings.where(~late), until=self._rows.next_look), is_written[~late]
            )
            readings, is_written = readings.where(late), is_written[late]
            for name in find_floats(self._sensors.numbers, self._habits.table):
                self._registers.add_float(name)
            self._rows.look(self._habits.table[:MAX_RELATED], int(readings.time[0]))
        self._learn(readings, is_written)

    def model(self) -> SensorModel | None:
        """None unless some topic has carried enough numbers to be judged."""
        self._fit(growth=1)
        limits, is_shared = self._limits()
        kept, relations = is_checked(limits) | is_shared, self._relations
        if relations:
            kept[relations.members] = True
            relations = replace(relations, members=(np.cumsum(kept) - 1)[relations.members])
        names = list(compress(self._sensors.names, kept))
        origin = {"readings": int(self._habits.table["count"][: len(limits)][~is_shared].sum())}
        sessions = _sessions(self._topics, self._publishers)
        return SensorModel(names, limits[kept], relations, origin, sessions) if names else None

    def pack(self) -> Packed:
        self._fit(growth=2)
        habits = self._habits.table[: len(self._sensors.names)].copy()
        habits[habits["count"] < MIN_READINGS] = 0  # Statistics of so few would give them away.
        packed = Packed({"names": list(self._sensors.names), "written": self._written()})
        packed.facts["sessions"] = vars(_sessions(self._topics, self._publishers))
        packed.put("habits", pack_records(habits))
        if self._relations:
            packed.put("relations", self._relations.pack())
        return packed

    def restore(self, packed: Packed) -> None:
        """Relations stay as they were until more rows are seen than they were learned from."""
        names = packed.facts["names"]
        self._begin(names, Sessions.from_facts(packed.facts))
        self._is_written[[self._met.numbers[n] for n in packed.facts.get("written", ())]] = True
        habits = unpack_records(packed.part("habits"), HABIT, len(names))
        self._habits.table[: len(names)] = habits
        for name, habit in zip(names, habits, strict=True):
            if is_register(name):
                self._registers.add_signed(
                    name, *habit[["low", "high"]].tolist()[: 2 * bool(habit["count"])]
                )
        for name in filter(halves_of, names):
            self._registers.add_float(name)
        if "relations" in packed.facts:
            self._relations = Relations.unpack(packed.part("relations"), len(names))
            self._fitted_at = self._relations.rows

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Every sensor's limits, and which sensors are divided among their publishers."""
        names, numbers = self._sensors.names, self._sensors.numbers
        limits = limits_of(self._habits.table[: len(names)])
        limits["signed"] = [is_register(name) for name in names]
        limit_setpoints(limits, numbers, self._written())
        halves = [
            numbers[half]
            for name in compress(names, is_checked(limits))
            for half in halves_of(name)
        ]
        for check in CHECK_LIMITS:
            limits[check][halves] = np.inf
        return limits, limit_shared(limits, numbers)

    def _written(self) -> list[str]:
        return list(compress(self._sensors.names, self._is_written))

    def _may_have_points(self, address: str) -> bool:
        return not self._full or address in self._controllers

    def _admit(self, name: str) -> int:
        if self._full or name in self._met.numbers or is_bookkeeping(name):
            return self._met.numbers.get(name, -1)
        number = self._met.add(name)
        if number < 0:
            self._full, self._controllers = True, controllers_of(self._met.names)
            log.warning("Only the first %s sensors are learned.", f"{MAX_SENSORS:,}")
        if number >= 0 and is_register(name):
            self._registers.add_signed(name)
        return number

    def _learn(self, readings: Readings, is_written: np.ndarray) -> None:
        assert self._rows
        readings, kept = self._registers.decode(readings)
        for met in dict.fromkeys(readings.sensor[self._renumbered[readings.sensor] < 0].tolist()):
            self._renumbered[met] = self._sensors.add(self._met.names[met])
        readings = replace(readings, sensor=self._renumbered[readings.sensor])
        self._is_written[readings.sensor[is_written[kept]]] = True
        self._habits.learn(readings)
        self._rows.add(readings)

    def _fit(self, growth: int) -> None:
        if self._rows and self._rows.sample.seen > growth * self._fitted_at:
            time, values = self._rows.sample.rows()
            self._fitted_at = self._rows.sample.seen
            habits, names = self._habits.table[:MAX_RELATED].copy(), self._sensors.names
            replaced = {*map(undivided, names)}.union(*map(halves_of, names))
            habits[[n for n, name in enumerate(names[:MAX_RELATED]) if name in replaced]] = 0
            history = History(time, values, habits, self._rows.step, self._fitted_at)
            self._relations = fit_relations(history, Plan(tight_only=True))


def _sessions(topics: Topics, publishers: Publishers) -> Sessions:
    return Sessions(dict(topics.aliases.known), publishers.connections())


def _resume(topics: Topics, publishers: Publishers, sessions: Sessions) -> None:
    topics.aliases = Aliases(sessions.aliases)
    publishers.resume(sessions.clients)


class _RowCollector:
    """Lines up the first sensors, at a step that it reconsiders ever more rarely."""

    def __init__(self, start: int) -> None:
        self._start = start // SECOND * SECOND
        self.next_look = self._start + _FIRST_LOOK
        self._begin(SECOND)

    def _begin(self, step: int) -> None:
        self.step, self.sample = step, RowSample(MAX_RELATED)
        self._places = np.where(np.arange(MAX_SENSORS) < MAX_RELATED, np.arange(MAX_SENSORS), -1)
        self._aligner = Aligner(self._places, np.zeros(MAX_RELATED), step)

    def look(self, habits: np.ndarray, now: int) -> None:
        self.next_look = (now + min(now - self._start, DAY)) // SECOND * SECOND
        step = max(round(usual_step(habits) / SECOND), 1) * SECOND
        if not 2 / 3 < step / self.step < 3 / 2:
            self._begin(step)
        self._aligner.hold(holds_of(habits, self.step))

    def add(self, readings: Readings) -> None:
        self.sample.add(self._aligner.align(readings, np.zeros(len(readings.time), np.uint8)))


class ReadingJudge:
    def __init__(self, model: SensorModel) -> None:
        self._model = model
        names = SensorNames(model.names)  # and after them, the halves of floats
        self._topics = Topics(
            lambda name: names.numbers.get(name, -1), controllers_of(model.names).__contains__
        )
        self._publishers = Publishers(names, learning=False)
        self._registers = Registers(names, learning=False)
        for name, limit in zip(model.names, model.limits, strict=True):
            if limit["signed"]:
                self._registers.add_signed(name, limit["low"], limit["high"])
        for name in filter(halves_of, model.names):
            self._registers.add_float(name)
        _resume(self._topics, self._publishers, model.sessions)
        self._topics.learned_by_alias = {
            n for n in model.names if self._topics.aliases.resolved(n) == n
        }
        self._monitor = self._new_monitor()
        self._incidents = SensorIncidents(model, published=True)
        self._senders = Senders(len(model.names))
        self._now = NEVER
        self._fingerprint = hashlib.sha256(model.to_bytes()).hexdigest()

    def feed(self, batch: Batch) -> list[Incident]:
        readings, events = self._read(batch)
        revisions = []
        first = int(readings.time[0]) if len(readings.time) else readings.until
        if first < self._now:  # The clock went back.
            revisions, self._monitor = self._incidents.close(), self._new_monitor()
        self._now = readings.until
        findings = self._monitor.observe(readings).findings
        publishers = partial(self._senders.of, readings, batch.events, events)
        revisions += self._incidents.add(findings, readings.until, publishers)
        self._senders.remember(readings, batch.events, events)
        return revisions

    def finish(self) -> list[Incident]:
        return self._incidents.close()

    def teach(self, lessons: Any) -> None:
        self._incidents.lessons = lessons

    def suspects(self) -> frozenset[str]:
        """The sensors that are in an open incident, or about to be."""
        numbers = self._incidents.open_sensors() | set(self._monitor.doubted().tolist())
        return frozenset(self._model.names[number] for number in numbers)

    def pack(self) -> Packed:
        """The open incidents. Recent readings are not saved, so the checks start afresh."""
        facts = {"model": self._fingerprint, "now": self._now, "open": self._incidents.to_json()}
        facts["sessions"] = vars(_sessions(self._topics, self._publishers))
        return Packed(facts)

    def restore(self, packed: Packed) -> None:
        """What was packed under another model is ignored."""
        if packed.facts["model"] == self._fingerprint:
            self._now = packed.facts["now"]
            self._incidents.restore(packed.facts["open"])
            _resume(self._topics, self._publishers, Sessions.from_facts(packed.facts))

    def _read(self, batch: Batch) -> tuple[Readings, np.ndarray]:
        """Each reading for its own publisher's sensor, and its index among the batch's events."""
        readings, indices = self._topics.read(batch)
        if self._publishers.is_needed:
            whole, of_address, of_client = self._publishers.parts(batch, readings.sensor, indices)
            own = np.where(of_client >= 0, of_client, np.where(of_address >= 0, of_address, whole))
            readings = replace(readings, sensor=own)
        readings, kept = self._registers.decode(readings)
        return readings, indices[kept]

    def _new_monitor(self) -> Monitor:
        relations = self._model.relations
        return Monitor(self._model, max(relations.step if relations else 0, SECOND))
