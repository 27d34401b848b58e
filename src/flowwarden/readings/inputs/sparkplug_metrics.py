"""The numbers in a Sparkplug B payload, which is a Protocol Buffers message."""

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.packets.wire import be64, byte, word
from flowwarden.protocols.number_formats import FLOAT32, FLOAT64, number_at, signed, wide
from flowwarden.readings.readings import MAX_SENSORS, Record

_NAMESPACE = word(b"spBv1.0/")
DATA, BIRTH = word(b"DATA/"), word(b"BIRTH")  # after N for a node, or D for a device
_SLASH = ord("/")
_VARIABLE, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5  # wire types
_METRIC = 2  # a field of the payload; those of a metric follow
_NAME, _ALIAS, _TYPE, _IS_HISTORICAL, _IS_NULL = 1, 2, 4, 5, 7
_INT, _LONG, _FLOAT, _DOUBLE, _BOOLEAN = range(10, 15)
_INT8, _INT16, _UINT32, _DATE_TIME = 1, 2, 7, 13  # data types
_LARGEST_ALIAS = 1 << 62


@kernel
def is_sparkplug(text: np.ndarray, event: Record) -> bool:
    return event.text_size > 8 and be64(text, wide(event.text_start)) == _NAMESPACE


@kernel
def message_type(text: np.ndarray, event: Record) -> int:
    """`DATA`, `BIRTH` or another word. A birth's values and commands are no readings."""
    at, end = wide(event.text_start) + 8, wide(event.text_start) + event.text_size
    while at < end and text[at] != _SLASH:
        at += 1
    letters = 0
    for offset in range(at + 2, min(at + 7, end)):
        letters = letters << 8 | byte(text, offset)
    return letters


@kernel
def _variable(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A number of seven bits a byte, and the offset after it: beyond `end` if it is cut."""
    number = 0
    for index in range(at, min(at + 10, end)):
        number |= (byte(text, index) & 0x7F) << 7 * (index - at)
        if byte(text, index) < 0x80:
            return number, index + 1
    return 0, end + 1


@kernel
def _field(text: np.ndarray, at: int, end: int) -> tuple[int, int, int, int]:
    """A field's number and wire type, its value or where that begins, and the offset after it."""
    tag, at = _variable(text, at, end)
    form = tag & 7
    if form in (_FIXED32, _FIXED64):
        return tag >> 3, form, at, at + (4 if form == _FIXED32 else 8)
    number, at = _variable(text, at, end)
    if form == _SIZED and 0 <= number <= end - at:
        return tag >> 3, form, at, at + number
    return tag >> 3, form, number, at if form == _VARIABLE else end + 1


@kernel
def _integer(number: int, kind: int) -> float:
    """Data messages may leave the type out, and then a signed number is the likelier."""
    bits = 8 if kind == _INT8 else 16 if kind == _INT16 else 32
    return float(number & 0xFFFFFFFF if kind == _UINT32 else signed(number, bits))


@kernel
def _metric(text: np.ndarray, at: int, end: int, level: Record) -> float:
    value, whole, is_whole, kind = np.nan, 0, False, 0
    level.start = level.end = at
    level.item = -1
    while at < end:
        number, form, content, at = _field(text, at, end)
        if at > end or (form == _VARIABLE and number in (_IS_HISTORICAL, _IS_NULL) and content):
            return np.nan
        if (number, form) == (_NAME, _SIZED):
            level.start, level.end = content, at
        elif (number, form) == (_FLOAT, _FIXED32) or (number, form) == (_DOUBLE, _FIXED64):
            value = number_at(text, content, FLOAT32 if number == _FLOAT else FLOAT64)
        elif form == _VARIABLE:
            if number == _ALIAS:
                level.item = content % _LARGEST_ALIAS
            elif number == _TYPE:
                kind = content
            elif number == _INT:
                whole, is_whole = content, True
            elif number in (_LONG, _BOOLEAN):
                value = float(content)
    if level.end > level.start:
        level.item = -1
    elif level.item < 0:
        return np.nan
    return np.nan if kind == _DATE_TIME else _integer(whole, kind) if is_whole else value


@kernel
def next_metric(text: np.ndarray, at: int, end: int, level: Record) -> tuple[float, int]:
    """The next number, or NaN at the end; and the offset after it.

    `level` is then the span of its name, or else its alias as the item.
    """
    while at < end:
        number, form, start, at = _field(text, at, end)
        if (number, form) == (_METRIC, _SIZED) and at <= end:
            value = _metric(text, start, at, level)
            if not np.isnan(value):
                return value, at
    return np.nan, end


class Aliases:
    """What the latest birth of each node and device called its metrics."""

    def __init__(self, known: dict[str, dict[str, str]]) -> None:
        self.known = dict(known)  # by the topic of data, and then by alias
        self._count = sum(map(len, known.values()))

    def take_birth(self, topic: str, body: np.ndarray) -> set[str]:
        """Returns the sensors, as `topic#alias`, that now mean something else."""
        namespace, group, kind, *rest = topic.split("/", 3)
        topic = "/".join([namespace, group, f"{kind[:1]}DATA", *rest])
        spans = np.empty((len(body) // 4, 3), np.int64)
        named = spans[: _aliased_names(body, spans)].tolist()
        new = {
            str(alias): str(body[start:end].data, errors="replace") for alias, start, end in named
        }
        old = self.known.pop(topic, {})
        new = new if self._count - len(old) + len(new) <= MAX_SENSORS else {}
        self._count += len(new) - len(old)
        self.known |= {topic: new} if new else {}
        return {f"{topic}#{alias}" for alias, _ in old.items() ^ new.items()}

    def resolved(self, sensor: str) -> str:
        topic, _, alias = sensor.partition("#")
        name = self.known.get(topic, {}).get(alias)
        return f"{topic}#{name}" if name else sensor


@entry
def _aliased_names(body: np.ndarray, out: np.ndarray) -> int:
    """A row for each metric that has both: its alias, and where its name starts and ends."""
    at = count = 0
    while at < len(body):
        number, form, inside, at = _field(body, at, len(body))
        if (number, form) != (_METRIC, _SIZED) or at > len(body):
            continue
        alias, start, end = -1, 0, 0
        while inside < at:
            number, form, content, inside = _field(body, inside, at)
            if (number, form) == (_NAME, _SIZED) and inside <= at:
                start, end = content, inside
            elif (number, form) == (_ALIAS, _VARIABLE):
                alias = content % _LARGEST_ALIAS
        if alias >= 0 and end > start:
            out[count, 0], out[count, 1], out[count, 2] = alias, start, end
            count += 1
    return count
