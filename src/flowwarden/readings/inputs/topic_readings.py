"""Events as readings. A sensor is a topic, `topic#field` for a field or metric, or a point."""

from collections.abc import Callable
from itertools import starmap

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.packets.wire import as_record
from flowwarden.protocols.number_formats import wide
from flowwarden.protocols.operation_writing import MAX_VALUES
from flowwarden.readings.inputs.message_bodies import (
    LEVEL,
    MAX_DEPTH,
    MAX_NUMBERS,
    is_json,
    next_number,
    plain_number,
)
from flowwarden.readings.inputs.polled_points import point_names
from flowwarden.readings.inputs.sparkplug_metrics import (
    BIRTH,
    DATA,
    Aliases,
    is_sparkplug,
    message_type,
    next_metric,
)
from flowwarden.readings.readings import LARGEST, Readings, Record
from flowwarden.records import POLLED, Batch, EventKind, address_text
from flowwarden.text import SECOND

MAX_NAME = 256  # bytes
_SLOTS = 1 << 17
_NEW_NAMES = 1024  # handed to Python at a time
_FULL = _SLOTS // 2
_MOST_READINGS = max(MAX_NUMBERS, MAX_VALUES)  # of one event
_VALUE_BYTES = POLLED.itemsize
_SLOT = np.dtype([("key", "i8"), ("number", "i4"), ("used", "?")], align=True)  # 0: no number yet
_TALLY = np.dtype([("used", "i8"), ("known", "i8"), ("wary", "?")], align=True)
_FIELD_MARK, _PATH_MARK, _ZERO = b"#.0"


class Topics:
    """Reads polled values, and what clients publish: the broker's copies would only repeat that."""

    def __init__(
        self,
        sensor_of: Callable[[str], int],
        may_have_points: Callable[[str], bool] = lambda address: True,
        wary: bool = False,
    ) -> None:
        """`sensor_of` gives a name's sensor, or -1. Its answers are cached, in bounded memory.

        It is not asked about a controller that cannot have any, since one reply has hundreds.
        If `wary`, a name counts only from its second use: some topics are new in every message.
        """
        self._sensor_of, self._may_have_points = sensor_of, may_have_points
        self.aliases = Aliases({})
        self.learned_by_alias: set[str] = set()  # judged so, if a birth gives them unknown names
        self._cached: dict[str, int] = {}  # Sparkplug's names, whose sensors a birth may change
        self._slots = np.zeros(_SLOTS, _SLOT)
        self._sensors = np.full(_FULL + _MOST_READINGS + 1, -1, np.int32)
        self._tally = np.array([(0, 0, wary)], _TALLY)
        self._new = np.zeros((_NEW_NAMES, MAX_NAME), np.uint8), np.zeros(_NEW_NAMES, np.int64)
        self._path = np.zeros(MAX_DEPTH, LEVEL)

    def read(self, batch: Batch) -> tuple[Readings, np.ndarray]:
        """The readings, and the index of each among the batch's events."""
        parts: list[list[np.ndarray]] = []
        start = 0
        while not parts or start < len(batch.events):
            start, part = self._read_some(batch, start)
            parts.append(part)
        time, sensor, value, event = map(np.concatenate, zip(*parts, strict=True))
        return Readings(time, sensor, value, batch.watermark * SECOND), event

    def _read_some(self, batch: Batch, start: int) -> tuple[int, list[np.ndarray]]:
        tally = self._tally[0]
        if tally["used"] >= _FULL:
            self._slots[:], tally["used"], tally["known"] = 0, 0, 0
            self._cached.clear()
        likely = 2 * (len(batch.events) - start) + len(batch.text) // _VALUE_BYTES
        size = min(likely, 1 << 18) + _MOST_READINGS
        out = tuple(np.empty(size, kind) for kind in ("i8", "i4", "f8", "i4"))
        cache = self._slots, self._tally, *self._new
        given = batch.events, batch.text
        start, count, new, is_birth = _read(given, start, (cache, self._path), out)
        if new:
            first, tally["known"] = tally["known"] + 1, tally["known"] + new
            self._sensors[first : first + new] = -1
            self._name_sensors(batch.events, first, new)
        time, number, value, event = (column[:count] for column in out)
        sensor = self._sensors[number]
        kept = np.flatnonzero(sensor >= 0)
        if is_birth:
            self._take_birth(batch.events[start - 1], batch.text)
        return start, [column[kept] for column in (time, sensor, value, event)]

    def _name_sensors(self, events: np.ndarray, first: int, count: int) -> None:
        names, lengths = self._new[0], self._new[1][:count]
        is_point, is_wanted = lengths < 0, lengths <= MAX_NAME
        indexes, items = np.divmod(~lengths[is_point], MAX_VALUES)
        messages, message_of = np.unique(indexes, return_inverse=True)
        servers = starmap(address_text, events.take(messages)[["dst_high", "dst_low"]].tolist())
        is_wanted[is_point] = kept = np.fromiter(map(self._may_have_points, servers), bool)[
            message_of
        ]
        polled = events.take(indexes[kept])
        polled["address"] += items[kept].astype(np.uint32)
        points, rows = point_names(polled), np.flatnonzero(is_wanted)
        for row, size in zip(rows.tolist(), lengths[rows].tolist(), strict=True):
            name = next(points) if size < 0 else str(names[row, :size].data, errors="replace")
            if name.startswith("spBv1.0/"):
                self._cached[name] = first + row
            self._sensors[first + row] = self._resolve(name)

    def _take_birth(self, event: np.void, text: np.ndarray) -> None:
        topic = str(text[event["text_start"] :][: event["text_size"]].data, errors="replace")
        body = text[event["detail_start"] :][: event["detail_size"]]
        for name in sorted(self.aliases.take_birth(topic, body) & self._cached.keys()):
            self._sensors[self._cached[name]] = self._resolve(name)

    def _resolve(self, name: str) -> int:
        sensor = self._sensor_of(self.aliases.resolved(name))
        return self._sensor_of(name) if sensor < 0 and name in self.learned_by_alias else sensor


@entry
def _read(given: tuple, start: int, state: tuple, out: tuple) -> tuple:
    """Stops early when anything fills up, or after a birth.

    Returns the next event, how many readings and new names there are, and whether it was a birth.
    """
    (events, text), (cache, path) = given, state
    times, numbers, values, indexes = out
    count = new = 0
    for index in range(start, len(events)):
        event = events[index]
        is_polled = event.kind == EventKind.POLLED_VALUE.value
        if not (is_polled or (event.kind == EventKind.PUBLISH.value and event.from_client)):
            continue
        room = min(len(values) - count, _NEW_NAMES - new)
        if room < _MOST_READINGS or cache[1][0].used >= _FULL:
            return index, count, new, False
        time = min(max(event.time, event.tick * SECOND), (event.tick + 1) * SECOND - 1)
        at, depth = event.detail_start + 0, 0
        end = at + event.detail_size
        if is_polled:
            server = mix(mix(wide(event.application), event.dst_high), event.dst_low)
            for item in range(event.detail_size // _VALUE_BYTES):
                value = as_record(text[at + item * _VALUE_BYTES : end], POLLED).value
                numbers[count], new = _number_of_point(event, server, (index, item), cache, new)
                times[count], values[count], indexes[count] = time, _bounded(value), index
                count += 1
            continue
        sparkplug = is_sparkplug(text, event)
        if sparkplug and message_type(text, event) != DATA:
            if message_type(text, event) == BIRTH:
                return index + 1, count, new, True
            continue
        json = is_json(text, at, end)
        for _ in range(MAX_NUMBERS if json or sparkplug else 1):
            if sparkplug:
                (value, at), depth = next_metric(text, at, end, path[0]), 1
            elif json:
                value, at, depth = next_number(text, at, end, path, depth)
            else:
                value = plain_number(text, at, end) if event.detail_size == event.value else np.nan
            if np.isnan(value):
                break
            numbers[count], new = _number_of(event, text, path[:depth], cache, new)
            times[count], values[count], indexes[count] = time, _bounded(value), index
            count += 1
    return len(events), count, new, False


@kernel
def _bounded(value: float) -> float:
    return min(max(value, -LARGEST), LARGEST)


@kernel
def _number_of_point(event: Record, server: int, at: tuple, cache: tuple, new: int) -> tuple:
    """As `_number_of`. Python spells the name, from the value that a negative length points to."""
    index, item = at
    point = wide(event.unit) << 48 | wide(event.area) << 32 | wide(event.address) + item
    number, is_new = _cached_number(mix(server, point), event.from_client, cache, new)
    if is_new:
        cache[3][new] = ~(index * MAX_VALUES + item)
    return number, new + is_new


@kernel
def _number_of(event: Record, text: np.ndarray, path: np.ndarray, cache: tuple, new: int) -> tuple:
    """The cached number of this topic and path, and how many names are now new."""
    _, _, names, lengths = cache
    key = event.text_hash
    for depth in range(len(path)):
        word = path[depth].item
        for at in range(path[depth].start, path[depth].end):
            word = (word ^ wide(text[at])) * 0x100000001B3
        key = mix(key, word)
    number, is_new = _cached_number(mix(key, len(path)), False, cache, new)
    if is_new:
        lengths[new] = _spell(event, text, path, names[new])
    return number, new + is_new


@kernel
def _cached_number(key: int, counts_at_once: bool, cache: tuple, new: int) -> tuple:
    slots, tallies, _, _ = cache
    slot = key & (_SLOTS - 1)
    while slots[slot].used and slots[slot].key != key:
        slot = (slot + 1) & (_SLOTS - 1)
    cached, tally = slots[slot], tallies[0]
    is_new = not cached.number and (cached.used or counts_at_once or not tally.wary)
    if is_new:
        cached.number = tally.known + new + 1
    if not cached.used:
        cached.key, cached.used = key, True
        tally.used += 1
    return cached.number, is_new


@kernel
def _spell(event: Record, text: np.ndarray, path: np.ndarray, name: np.ndarray) -> int:
    """Returns the name's length, which may be more than fits."""
    start = wide(event.text_start)
    length = _append(name, 0, text[start : start + event.text_size])
    for depth in range(len(path)):
        length = _put(name, length, _PATH_MARK if depth else _FIELD_MARK)
        item = path[depth].item
        length = _append(name, length, text[path[depth].start : path[depth].end])
        power = 1
        while power <= item // 10:
            power *= 10
        while power and item >= 0:
            length, power = _put(name, length, _ZERO + item // power % 10), power // 10
    return length


@kernel
def _append(name: np.ndarray, length: int, part: np.ndarray) -> int:
    for at in range(min(len(part), MAX_NAME + 1)):
        length = _put(name, length, part[at])
    return length


@kernel
def _put(name: np.ndarray, length: int, byte: int) -> int:
    if length < len(name):
        name[length] = byte
    return length + 1
