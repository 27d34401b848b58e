"""Messages that are inserted, repeated or missing in a stream that keeps time like a clock."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flowwarden.incidents.evidence_table import LOW, MEDIUM, Evidence, Join
from flowwarden.incidents.incident import Reason
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import MAX_QUOTED, observed, quoted, towards
from flowwarden.network.finding import Finding
from flowwarden.network.habit_table import ESTABLISHED_AFTER, Habit, Sort, Standing
from flowwarden.network.rhythms import beats
from flowwarden.network.rhythms.beats import EXTRA, MISSING, STOPPED, STREAM, UNNAMED
from flowwarden.network.windows.key_index import fill_index
from flowwarden.protocols.vocabularies import vocabulary_of
from flowwarden.protocols.vocabulary import Subject
from flowwarden.records import TCP, Batch, EventKind, address_text
from flowwarden.text import SECOND, counted, duration

EXTRA_MESSAGES = Evidence(
    "extra_messages",
    "A topic or request that has kept its interval for `steady_seconds` comes `beats` times more "
    "than was due. It is `low` until that has lasted three intervals and `seconds`.",
    severity=(None, LOW, MEDIUM),
    join=Join.DEVICE,
    thresholds={"beats": 4, "seconds": 60, "steady_seconds": 3600},
)
MISSING_MESSAGES = Evidence(
    "missing_messages",
    "A regular topic or request skips `beats` intervals and at least `seconds`, while its "
    "connection lasts and other traffic is seen.",
    severity=(None, LOW, LOW),
    join=Join.DEVICE,
    thresholds={"beats": 3, "seconds": 60},
)
STOPPED_MESSAGES = Evidence(
    "stopped_messages",
    "A regular topic or request stops for `beats` intervals and at least five minutes, while the "
    "client's others to that server go on.",
    severity=(None, None, LOW),
    join=Join.DEVICE,
    thresholds={"beats": 5},
)
ROWS = {EXTRA: EXTRA_MESSAGES, MISSING: MISSING_MESSAGES, STOPPED: STOPPED_MESSAGES}
RHYTHM = Sort("rhythm", can_fall=False)  # A key is a stream's hash, so it holds no topic.
VOUCHED_WEIGHT = 6  # Four hours that `learn` was given count as a day.
FIRST_STREAMS, MAX_STREAMS, MAX_SHOWN = 1 << 8, 1 << 16, 1024
LONGEST_HOLD = 3600  # seconds
_NUMBERS, _BY_WAY = ("size", "beats", "strays"), ("clean", "faults")  # kept as a habit's traits


class Name(NamedTuple):
    client: str
    server: str
    protocol: int
    port: int
    what: str  # 'messages on "plant/level"'


@dataclass
class RhythmStreams:
    rows: np.ndarray = field(default_factory=lambda: np.zeros(FIRST_STREAMS, STREAM))  # from 1 on
    clock: np.ndarray = field(default_factory=lambda: np.array([(1, 0, 0, 0)], beats.CLOCK))
    names: dict[int, Name] = field(default_factory=dict)  # of the regular ones, by key


class Rhythms(Detection):
    name = "rhythms"
    evidence = tuple(ROWS.values())

    def __init__(self) -> None:
        self.state: RhythmStreams = RhythmStreams()
        self._rules, self._seed = np.zeros(1, beats.RULES), secrets.randbits(62)
        self._shown = np.empty(MAX_SHOWN, beats.SHOWN)
        self._index: np.ndarray | None = None  # made when it is first needed

    def on_model(self) -> None:
        habits, rows = self.judge.habits, self.knowledge.rows
        extra, missing = rows[EXTRA_MESSAGES], rows[MISSING_MESSAGES]
        self._rules[0] = (
            VOUCHED_WEIGHT if habits.is_vouching else habits.is_learning,
            habits.is_vouching,
            extra["steady_seconds"] * habits.caution,
            ESTABLISHED_AFTER * habits.caution,
            (extra["beats"], missing["beats"]),
            (extra["seconds"], missing["seconds"]),
            rows[STOPPED_MESSAGES]["beats"],
        )
        used = self._used()
        known, learned = set(used["key"].tolist()), {}
        for habit in self.knowledge.model.habits.all_of(RHYTHM) if self.knowledge.is_alike else ():
            if habit.is_known and int(habit.key) not in known:
                learned[int(habit.key)] = habit
        added = np.zeros(len(learned), STREAM)
        added["key"], added["interval"] = list(learned), [h.interval for h in learned.values()]
        for name in _NUMBERS:
            added[name] = [each.traits.get(name, 1) for each in learned.values()]
        for name in _BY_WAY:
            for way in (EXTRA, MISSING):
                added[name][:, way] = [h.traits.get(f"{name}.{way}", 0) for h in learned.values()]
        if len(added):
            self._keep(np.concatenate([used, added])[: MAX_STREAMS - 4])
        self._index = None

    def on_batch(self, batch: Batch) -> Iterator[Finding]:
        events, state, done = batch.events, self.state, 0
        if not len(batch.indexes_of(EventKind.PUBLISH, EventKind.OPERATION)):
            return
        while done < len(events):
            if len(self._used()) + 3 > len(state.rows):
                self._make_room()
            if self._index is None:
                self._index = np.zeros(2 * len(state.rows), np.int32)
                fill_index(self._index, np.r_[0, self._used()["key"]], self._seed)
            tables = state.rows, self._index, state.clock, self._rules, self._shown
            done, count = beats.follow(tables, events, done, self._seed)
            for shown in self._shown[:count]:
                yield from self._take(shown, events[shown["event"]], batch.text)

    def _used(self) -> np.ndarray:
        return self.state.rows[1 : self.state.clock["rows"][0]]

    def _keep(self, streams: np.ndarray) -> None:
        state, size = self.state, min(1 << (2 * len(streams) + 4).bit_length(), MAX_STREAMS)
        if size > len(state.rows):
            state.rows = np.zeros(size, STREAM)
        state.rows[1 : len(streams) + 1], state.clock["rows"] = streams, len(streams) + 1
        self._index = None

    def _make_room(self) -> None:
        """Topics that come once must not push out the regular ones."""
        used, state = self._used(), self.state
        if len(state.rows) == MAX_STREAMS:
            kept = np.flatnonzero(
                (used["beats"] > 0) | used["is_named"] | (used["ticks"][:, 1] > 0)
            )
            latest = np.argsort(used["last"][kept], kind="stable")[-MAX_STREAMS * 3 // 4 :]
            used = used[kept[latest]]
            keys = set(used["key"].tolist())
            state.names = {key: name for key, name in state.names.items() if key in keys}
        self._keep(used)

    def _take(self, shown: np.void, event: np.void, text: np.ndarray) -> Iterator[Finding]:
        stream, why, names = shown["stream"], int(shown["why"]), self.state.names
        key = int(stream["key"])
        if why != STOPPED and key not in names:
            names[key] = _name_of(event, text)
        if why != UNNAMED and key in names:
            yield _finding(why, stream, names[key], int(event["time"]), int(shown["maturity"]))

    def update_habits(self) -> None:
        """For a model that is about to be made. Until then the kernel's rows are the only copy."""
        habits, used = self.judge.habits, self._used()
        for stream in used[used["is_named"]]:
            key, last = int(stream["key"]), int(stream["last"]) // SECOND
            device = habits.device_of(self.state.names[key].client)
            if (habit := habits.get(device, RHYTHM, str(key))) is None:
                first = last - round(stream["beats"] * stream["interval"])
                habit = Habit(device, RHYTHM.name, str(key), device, first, last)
                habit.standing = Standing.VOUCHED if habits.is_vouching else Standing.LEARNED
                habits.add(habit)
            habit.last, habit.interval = last, float(stream["interval"])
            habit.traits = {name: float(stream[name]) for name in _NUMBERS}
            habit.traits |= {
                f"{name}.{way}": float(stream[name][way]) for name in _BY_WAY for way in range(2)
            }

    def rewind(self) -> None:
        used = self._used()
        for name in ("start", "misfits", "balance", "peaks", "reported", "is_alarming"):
            used[name] = 0


def _name_of(event: np.void, text: np.ndarray) -> Name:
    words = text[event["text_start"] :][: event["text_size"]].tobytes().decode(errors="replace")
    what = f"messages on {quoted(words)}"
    if event["kind"] == EventKind.OPERATION:
        vocabulary = vocabulary_of(int(event["application"]))
        numbers = (int(event[name]) for name in ("unit", "area", "address", "value"))
        target = vocabulary.spell(Subject._make((*numbers, words)))[:MAX_QUOTED]
        detail = ", ".join(filter(None, (vocabulary.title, target)))
        what = f"requests to {vocabulary.operation(int(event['code'])).name} ({detail})"
    client, server = (address_text(event[f"{e}_high"], event[f"{e}_low"]) for e in ("src", "dst"))
    return Name(client, server, int(event["protocol"]) or TCP, int(event["dst_port"]), what)


def _finding(why: int, stream: np.void, name: Name, time: int, maturity: int) -> Finding:
    size, interval = int(stream["size"]), float(stream["interval"])
    start = int(stream["start" if why == STOPPED else "began"])
    seconds = (time - start) / SECOND
    count = round(size * (seconds / interval if why == STOPPED else stream["peaks"][why]))
    deed = {
        EXTRA: f"has sent {name.server} about {count:,} more {name.what} than were due",
        MISSING: f"has left out at least {count:,} of its {name.what} to {name.server}, though "
        "its connection lasted",
        STOPPED: f"has sent {name.server} no {name.what} for {duration(seconds)}, though its "
        "others go on",
    }[why]
    pace = duration(interval) if interval >= 1 else f"{interval:.1f} seconds"
    text = f"{name.client} {deed}. It usually sends {counted(size, 'message')} every {pace}."
    feature = f"{ROWS[why].name}:{name.server} {name.what}"
    reason = Reason(feature, count, 0, text, "fact", name.client)
    finding = observed(ROWS[why], time // SECOND, reason, (start, time), maturity)
    finding.hold = min(round(beats.CALM_AFTER * interval), LONGEST_HOLD)
    return towards(finding, name.server, name.protocol, (int(stream["port"]), name.port), time)
