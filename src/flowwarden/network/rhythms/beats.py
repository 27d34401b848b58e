"""Following the beat of each stream: one client's messages on one topic, or one of its requests.

A *beat* is the messages that come together, and a regular stream has beats of one size at one
interval. Its `balance` is the beats that came less those that were due. Jitter cancels out in it,
a restart adds under one, and what was queued during an outage makes up for the gap.

An *episode* runs from a beat that does not fit until the stream is regular again.
"""

from typing import Any

import numpy as np

from flowwarden.incidents.evidence_table import Maturity
from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.windows.key_index import slot_of
from flowwarden.packets.packet import layout
from flowwarden.packets.wire import copy_record, fill_record
from flowwarden.records import ETHER, UNKNOWN_TEXT, Effect, EventKind
from flowwarden.text import SECOND

EXTRA, MISSING = 0, 1  # the two ways to break a rhythm, which are learned apart
STOPPED, UNNAMED = 2, 3  # with those, why a stream is shown to Python
YOUNG, STEADY, ESTABLISHED = (int(each) for each in Maturity)
TOGETHER = SECOND // 4  # Messages that follow each other this closely are one beat.
JITTER = 0.25  # of the interval
LOCKED_AFTER, TRUSTED_AFTER = 8, 30  # beats that fit
CALM_AFTER, CHANGED_AFTER = 10, 30  # beats that fit in a row, or that do not, which end an episode
FADING = 0.9  # of the balance, with each beat that fits
STRAY, FAULT = 0.5, 2.0  # balances from which an episode counts against its stream
BACKING_OFF = 4.0  # Each fault makes a stream need this many times as long to mature.
BEATS_FOR_A_STRAY = 500  # More strays than this show a stream that events drive too.
SWEPT_EVERY, RENEWED_EVERY = 300, 60  # seconds
_PUBLISH, _OPERATION = EventKind.PUBLISH.value, EventKind.OPERATION.value
_NO_EFFECT = Effect.NONE.value

# A row with no interval and no beat counts the ticks of a pair of hosts.
STREAM = layout(
    key="i8",
    start="i8",  # of the latest beat, in nanoseconds; 0 if there was none in this run
    last="i8",  # of the latest message
    count="i4",  # messages in that beat
    size="i4",  # and in a usual one
    interval="f8",  # seconds
    beats="i8",  # that have fitted
    port="i4",  # the client's
    calm="i4",  # beats that have fitted in a row
    pair="i8",  # the key of its client and server
    # The ticks in which the site, and the pair, had been heard at the latest beat; and in how many
    # they usually are from one to the next.
    ticks=("i8", 2),
    usual_ticks=("f4", 2),
    # What is learned. The arrays are by EXTRA and MISSING.
    clean=("f8", 2),  # seconds since the last fault
    faults=("i4", 2),
    strays="i4",
    # The episode
    misfits="i4",
    began="i8",
    balance="f8",
    peaks=("f8", 2),
    credit="f8",  # beats that an outage kept back, and that may still come
    reported="i8",  # the tick
    is_alarming="?",
    is_stopped="?",
    is_named="?",  # Python knows whose it is.
)
CLOCK = layout(rows="i8", tick="i8", ticks="i8", swept="i8")
# `weight` is what a second counts for in learning. The arrays are by EXTRA and MISSING.
RULES = layout(
    weight="f8",
    is_vouching="?",
    steady="f8",
    established="f8",
    beats=("f8", 2),
    seconds=("f8", 2),
    stopped="f8",
)
SHOWN = layout(event="i8", why="i8", maturity="i8", stream=STREAM)
Tables = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def _is_followed(event: Any) -> bool:
    """Keep-alives only fill pauses, and GOOSE repeats itself faster after each event."""
    if event.kind == _OPERATION:
        is_request = event.effect != _NO_EFFECT and event.protocol != ETHER
        return is_request and event.from_client and not event.is_further_item
    has_topic = event.kind == _PUBLISH and event.text_hash != UNKNOWN_TEXT and event.text_size > 0
    return has_topic and event.from_client


@kernel
def _row_of(streams: np.ndarray, index: np.ndarray, clock: Any, key: int, seed: int) -> Any:
    slot = slot_of(index, streams, key, seed)
    if not index[slot]:
        fill_record(streams[clock.rows], 0)
        streams[clock.rows].key, index[slot] = key, clock.rows
        clock.rows += 1
    return streams[index[slot]]


@kernel
def _maturity(stream: Any, way: int, rules: Any) -> int:
    is_driven = way == EXTRA and stream.strays > 1 + stream.beats // BEATS_FOR_A_STRAY
    if rules.is_vouching or is_driven or stream.beats < TRUSTED_AFTER:
        return YOUNG
    if stream.clean[way] < rules.steady * BACKING_OFF ** stream.faults[way]:
        return YOUNG
    return ESTABLISHED if stream.clean[way] >= rules.established else STEADY


@kernel
def _fault(stream: Any, way: int) -> None:
    stream.faults[way] += 1
    stream.clean[way] = 0


@kernel
def _end_episode(stream: Any) -> None:
    """What raised an alarm is not learned. Anything less makes the stream less trusted."""
    if stream.peaks[MISSING] >= FAULT:
        _fault(stream, MISSING)
    if stream.peaks[EXTRA] >= FAULT and not stream.is_alarming:
        _fault(stream, EXTRA)
    elif STRAY <= stream.peaks[EXTRA] < FAULT:
        stream.strays += 1
    stream.peaks[EXTRA] = stream.peaks[MISSING] = stream.balance = stream.credit = 0
    stream.misfits, stream.is_alarming = 0, False


@kernel
def _fits(stream: Any, gap: float) -> bool:
    return abs(gap - stream.interval) <= JITTER * stream.interval and stream.count == stream.size


@kernel
def _add(stream: Any, beats: float) -> None:
    repaid = min(max(beats, 0), stream.credit)
    stream.credit -= repaid
    stream.balance += beats - repaid


@kernel
def _count_misfit(stream: Any, event: Any, clock: Any) -> int:
    """Return the way in which this beat has made things worse."""
    if not stream.misfits:
        stream.began = stream.start
    stream.misfits, stream.calm = stream.misfits + 1, 0
    surplus = stream.count / stream.size - 1
    overdue = (event.time - stream.start) / SECOND / stream.interval - 1
    # It was alive if its connection lasted, and would have been heard if the site was.
    usual = stream.usual_ticks[0]
    was_heard = clock.ticks - stream.ticks[0] > usual + max(usual - 1, 1) * overdue / 2
    is_reconnected = event.src_port != stream.port
    if overdue > 0.5 and (is_reconnected or not was_heard or stream.is_stopped):
        stream.credit, overdue = stream.credit + overdue, 0
    elif is_reconnected and stream.misfits == 1 and overdue < 0:
        stream.credit -= overdue  # A restart begins its beat anew.
    _add(stream, surplus - overdue)
    return EXTRA if surplus > overdue else MISSING


@kernel
def _judge_beat(stream: Any, event: Any, clock: Any, rules: Any) -> int:
    """A new beat has begun, so the last one's size is known. Return why to show it, or -1."""
    gap = (event.time - stream.start) / SECOND
    # A gap is judged one beat late, when what was queued during it has been counted.
    short = -(stream.balance + max(stream.count / stream.size - 1, 0))
    stream.peaks[MISSING] = max(stream.peaks[MISSING], short)
    is_short = stream.calm == 0 and short >= max(
        rules.beats[MISSING], rules.seconds[MISSING] / stream.interval
    )
    if _fits(stream, gap):
        stream.interval += (gap - stream.interval) / LOCKED_AFTER
        stream.beats, stream.calm = stream.beats + 1, stream.calm + 1
        stream.balance *= FADING
        for way in range(2):
            stream.clean[way] += gap * rules.weight
        if stream.misfits and stream.calm >= CALM_AFTER:
            _end_episode(stream)
        return MISSING if is_short else -1
    way = _count_misfit(stream, event, clock)
    stream.peaks[EXTRA] = max(stream.peaks[EXTRA], stream.balance)
    if way == EXTRA and stream.balance >= rules.beats[EXTRA]:
        return EXTRA
    return MISSING if is_short else -1


@kernel
def _show(shown: Any, index: int, why: int, maturity: int, stream: Any) -> None:
    shown.event, shown.why, shown.maturity = index, why, maturity
    copy_record(shown.stream, stream)


@kernel
def _report(stream: Any, event: Any, why: int, rules: Any) -> int:
    """The maturity to report it with. One short burst may be an event, and raises no alarm."""
    maturity = _maturity(stream, why, rules)
    if why == EXTRA and maturity == ESTABLISHED:
        lasted = (event.time - stream.began) / SECOND
        if lasted < max(rules.seconds[EXTRA], 3 * stream.interval):
            maturity = STEADY
        elif not stream.is_alarming:
            stream.is_alarming, stream.reported = True, 0
    if maturity == YOUNG or 0 <= event.tick - stream.reported < RENEWED_EVERY:
        return YOUNG
    stream.reported = event.tick
    return maturity


@kernel
def _sweep(tables: Tables, position: int, count: int, seed: int) -> int:
    """Show the streams that have stopped, while others of the same two hosts keep their beat."""
    streams, index, clock, rules, shown = (
        tables[0],
        tables[1],
        tables[2][0],
        tables[3][0],
        tables[4],
    )
    for row in range(1, clock.rows):
        stream = streams[row]
        if stream.beats < TRUSTED_AFTER or stream.is_stopped or not stream.start:
            continue
        beats = max(rules.stopped, SWEPT_EVERY / stream.interval)
        if clock.tick - stream.start / SECOND < beats * stream.interval:
            continue
        pair = streams[index[slot_of(index, streams, stream.pair, seed)]]
        if pair.ticks[1] - stream.ticks[1] >= beats * max(stream.usual_ticks[1], 1) / 2 + 2:
            if count < len(shown):
                _show(shown[count], position, STOPPED, _maturity(stream, MISSING, rules), stream)
                count += 1
            stream.is_stopped = True
            _fault(stream, MISSING)
    return count


@kernel
def _begin_beat(stream: Any, event: Any, ticks: tuple[int, int]) -> None:
    for whose in range(2):
        if stream.calm:
            usual, heard = stream.usual_ticks[whose], ticks[whose] - stream.ticks[whose]
            stream.usual_ticks[whose] += (heard - usual) / min(stream.calm, LOCKED_AFTER)
        stream.ticks[whose] = ticks[whose]
    stream.start, stream.last, stream.count = event.time, event.time, 1
    stream.port, stream.is_stopped = event.src_port, False


@kernel
def _seek_interval(stream: Any, event: Any) -> None:
    gap = (event.time - stream.start) / SECOND
    if _fits(stream, gap):
        stream.beats += 1
        stream.interval += (gap - stream.interval) / (stream.beats + 1)
    else:
        stream.beats, stream.interval, stream.size = 0, gap, stream.count
    stream.calm = stream.beats


@entry
def follow(tables: Tables, events: np.ndarray, begin: int, seed: int) -> tuple[int, int]:
    """Return the next event, which is not the end if a table is full, and how many are shown."""
    streams, index, clock, rules, shown = (
        tables[0],
        tables[1],
        tables[2][0],
        tables[3][0],
        tables[4],
    )
    count = 0
    for position in range(begin, len(events)):
        event = events[position]
        if not _is_followed(event):
            continue
        is_sweep_due = event.tick // SWEPT_EVERY != clock.swept
        if clock.rows + 2 > len(streams) or count >= (1 if is_sweep_due else len(shown)):
            return position, count
        clock.ticks, clock.tick = clock.ticks + (event.tick != clock.tick), event.tick
        if is_sweep_due:
            clock.swept, count = event.tick // SWEPT_EVERY, _sweep(tables, position, 0, seed)
            if count:
                return position, count
        pair_key = mix(mix(mix(event.src_high, event.src_low), event.dst_high), event.dst_low)
        key = mix(pair_key + event.vlan, event.text_hash)
        if event.kind == _OPERATION:
            key = mix(mix(mix(key, event.code), event.address), event.unit << 16 | event.area)
        stream = _row_of(streams, index, clock, key, seed)
        is_locked = stream.beats >= LOCKED_AFTER
        is_together = stream.start != 0 and event.time - stream.last <= TOGETHER
        if is_together and not (
            is_locked and event.time - stream.start > stream.interval * SECOND / 2
        ):
            stream.count, stream.last = min(stream.count + 1, 1 << 30), event.time
            continue
        why, pair_ticks = -1, 0
        if is_locked:
            pair, stream.pair = _row_of(streams, index, clock, pair_key, seed), pair_key
            pair.ticks[1] += pair.last // SECOND != event.tick
            pair.last, pair_ticks = event.time, pair.ticks[1]
        if is_locked and stream.start:
            why = _judge_beat(stream, event, clock, rules)
        elif is_locked:  # Its rhythm is from a model, and its first beat may be a backlog.
            stream.credit, stream.calm = CHANGED_AFTER, 0
        elif stream.start:
            _seek_interval(stream, event)
        maturity = _report(stream, event, why, rules) if why >= 0 else YOUNG
        if maturity != YOUNG or (stream.beats >= TRUSTED_AFTER and not stream.is_named):
            _show(shown[count], position, UNNAMED if maturity == YOUNG else why, maturity, stream)
            count, stream.is_named = count + 1, True
        if stream.misfits >= CHANGED_AFTER and not stream.is_alarming:
            _end_episode(stream)
            stream.beats = stream.strays = 0
            stream.clean[EXTRA] = stream.clean[MISSING] = 0
        if stream.calm >= 2:
            stream.credit = 0
        _begin_beat(stream, event, (clock.ticks, pair_ticks))
    return len(events), count
