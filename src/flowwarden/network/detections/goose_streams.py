"""GOOSE messages that cannot all have come from one publisher.

A publisher counts its states, and within a state its repetitions. It may change its values only
with a new state, and its numbers go back only when it starts anew. So a true trip breaks no rule,
and a forger must: the true publisher goes on with its own numbers beside the forged ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from flowwarden.bounded import put_newest
from flowwarden.records import Batch, EventKind, address_text
from flowwarden.text import SECOND

MAX_STREAMS = 10_000
MAX_PAST_STATES = 16  # of one stream
# A mirror port or a redundant network (PRP, HSR) repeats and reorders frames within this time.
SKEW = SECOND // 20
RESTART = 5 * SECOND  # the least silence of a device that boots
# Longer than a publisher's heartbeat may be. After such a silence nothing can be compared.
SILENCE = 120 * SECOND
FASTEST_STATE = SECOND // 1000
MOST_LOST_STATES = 100
_RANGE = 1 << 32
_FIELDS = ["tick", "time", "src_high", "src_low", "dst_high", "dst_low", "unit", "area"]
_FIELDS += ["text_start", "text_size", "detail_start", "detail_size"]
_FIELDS += ["code", "transaction", "address", "value"]


class BrokenRule(Enum):
    TWO_RUNS = auto()  # of numbers, side by side
    TWO_SENDERS = auto()
    CHANGED_VALUES = auto()
    WENT_BACK = auto()
    LEAPT = auto()
    REPEATED = auto()


class Publication(NamedTuple):
    time: int
    sender: str
    began: str  # the state's timestamp, as its bytes in hexadecimal
    revision: int  # of the configuration
    state: int
    sequence: int
    values: int  # a hash


class GooseFault(NamedTuple):
    tick: int
    rule: BrokenRule
    control_block: str
    group: str
    suspect: str  # the sender that is not the stream's first, if there are two
    before: Publication
    message: Publication


@dataclass
class GooseStream:
    publisher: str
    latest: Publication
    changed: int  # when its state last did
    went_back: int = 0  # when its numbers last did
    # The last sequence number of each recent state, by its number and timestamp
    past: dict[tuple[int, str], int] = field(default_factory=dict)

    def follow(self, message: Publication) -> BrokenRule | None:
        latest = self.latest
        states = _ahead(message.state, latest.state)
        steps = states or _ahead(message.sequence, latest.sequence)
        is_same_state = states == 0 and message.began == latest.began
        if steps <= 0 and self._is_straggler(message, states, is_same_state):
            return None
        self.latest, resumes = message, False
        if not is_same_state:
            resumes = message.sequence > self.past.get((message.state, message.began), _RANGE)
            put_newest(self.past, (latest.state, latest.began), latest.sequence, MAX_PAST_STATES)
            self.changed = message.time
        if message.sender != latest.sender:
            return BrokenRule.TWO_SENDERS
        if resumes:
            return BrokenRule.TWO_RUNS
        waited = message.time - latest.time
        is_first_state = message.state <= 1 and message.began != latest.began
        is_restart = (steps <= 0 and is_first_state) or (steps < 0 and waited > RESTART)
        if is_restart or message.revision != latest.revision:
            return None
        if steps < 0:
            is_again, self.went_back = message.time - self.went_back < SILENCE, message.time
            return BrokenRule.TWO_RUNS if is_again else BrokenRule.WENT_BACK
        if states == 0 and message.values != latest.values:
            return BrokenRule.CHANGED_VALUES
        if states > MOST_LOST_STATES + waited // FASTEST_STATE:
            return BrokenRule.LEAPT
        return BrokenRule.REPEATED if steps == 0 else None

    def _is_straggler(self, message: Publication, states: int, is_same_state: bool) -> bool:
        """Whether the network may have copied or delayed it."""
        if states < 0:
            was_just_seen = (message.state, message.began) in self.past
            return was_just_seen and message.time - self.changed <= SKEW
        is_copy = is_same_state and message.values == self.latest.values
        return is_copy and message.time - self.latest.time <= SKEW


def _ahead(number: int, earlier: int) -> int:
    """Negative if it is behind. The numbers wrap at 32 bits."""
    return (number - earlier + _RANGE // 2) % _RANGE - _RANGE // 2


@dataclass
class GooseStreams:
    # By control block, APPID and whether it is a test, which may run beside the true stream
    streams: dict[tuple[str, int, int], GooseStream] = field(default_factory=dict)

    def faults(self, batch: Batch) -> Iterator[GooseFault]:
        if not len(events := batch.events_of(EventKind.PUBLICATION)):
            return
        text = batch.text.tobytes()
        for row in events[_FIELDS].tolist():
            tick, time, high, low, *group, appid, is_test, at, size, began_at, began_size = row[:-4]
            key = text[at : at + size].decode(errors="replace"), appid, is_test
            began = text[began_at : began_at + began_size].hex()
            message = Publication(time, address_text(high, low), began, *row[-4:])
            stream = self.streams.get(key)
            if stream is None or abs(time - stream.latest.time) > SILENCE:
                self._begin(key, message)
                continue
            before = stream.latest
            if rule := stream.follow(message):
                suspect = before.sender if message.sender == stream.publisher else message.sender
                yield GooseFault(tick, rule, key[0], address_text(*group), suspect, before, message)

    def _begin(self, key: tuple[str, int, int], message: Publication) -> None:
        """A flood of made-up streams must not push out one that is alive."""
        if len(self.streams) >= MAX_STREAMS and key not in self.streams:
            oldest = next(iter(self.streams))
            stream = self.streams.pop(oldest)
            if abs(message.time - stream.latest.time) <= SILENCE:
                self.streams[oldest] = stream
                return
        self.streams[key] = GooseStream(message.sender, message, message.time)
