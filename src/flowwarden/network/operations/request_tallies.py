"""Counting the different requests that a client sends a server, to tell a sweep from polling."""

from typing import Any

import numpy as np

from flowwarden.jit import kernel
from flowwarden.packets.wire import fill_record
from flowwarden.protocols.number_formats import wide
from flowwarden.records import Effect

# Signs of a sweep
NO_SIGN, CLIMBING, MANY_STATIONS, MOSTLY_REFUSED = range(4)
LIMITS = np.dtype([(name, "f8") for name in ("refused", "times_answered", "stations", "climb")])
_IDENTIFY, _NONE = Effect.IDENTIFY.value, Effect.NONE.value
FORGOTTEN_AFTER = 600  # seconds without a new request
SHOWN_EVERY = 10  # seconds

# A request's unit, area and address are packed into its subject.
_REQUEST = np.dtype([("time", "i8"), ("code", "i8"), ("subject", "i8")])
_SET = np.dtype([("size", "i8"), ("bits", "i8", 4)])  # of numbers, by their lowest byte
TALLY = np.dtype(
    [
        *((name, "i8") for name in ("pair", "tick", "asked", "answered", "refused", "climb")),
        *((name, "i8") for name in ("sign", "shown_tick", "shown_count", "has_controlled")),
        ("identified", "i8"),  # new stations in a row that were only asked what they are
        *((name, _REQUEST) for name in ("first", "latest", "first_refused", "latest_refused")),
        *((name, _SET) for name in ("codes", "stations", "heard")),
    ]
)


@kernel
def subject_of(event: Any) -> int:
    return wide(event.unit) << 48 | wide(event.area) << 32 | wide(event.address)


def subject_parts(subject: int) -> tuple[int, int, int]:
    return subject >> 48 & 0xFFFF, subject >> 32 & 0xFFFF, subject & 0xFFFFFFFF


@kernel
def _add(numbers: Any, number: int) -> bool:
    word, bit = number >> 6 & 3, 1 << (number & 63)
    is_new = numbers.bits[word] & bit == 0
    numbers.bits[word] |= bit
    numbers.size += is_new
    return is_new


@kernel
def _set(request: Any, time: int, code: int, subject: int) -> None:
    request.time, request.code, request.subject = time, code, subject


@kernel
def _has_news(tally: Any, tick: int, has_new_station: bool, least: Any) -> bool:
    """A sign is shown at once, and then as it grows."""
    before = tally.sign
    if tally.refused >= least.refused and tally.refused > least.times_answered * tally.answered:
        tally.sign = MOSTLY_REFUSED
    elif tally.stations.size >= least.stations and has_new_station:
        tally.sign = MANY_STATIONS
        return True
    else:
        tally.sign = CLIMBING if tally.climb >= least.climb else NO_SIGN
    count = tally.refused if tally.sign == MOSTLY_REFUSED else tally.climb
    has_grown = count >= 4 * tally.shown_count or tick >= tally.shown_tick + SHOWN_EVERY
    if tally.sign == NO_SIGN or (tally.sign == before and not has_grown):
        return False
    tally.shown_tick, tally.shown_count = tick, count
    return True


@kernel
def count_request(tally: Any, pair: int, event: Any, least: Any) -> bool:
    """Whether the tally should be shown."""
    code, subject = wide(event.code), subject_of(event)
    if tally.pair != pair or abs(event.tick - tally.tick) > FORGOTTEN_AFTER:
        fill_record(tally, 0)
        _set(tally.first, event.time, code, subject)
    is_higher = code == tally.latest.code and subject > tally.latest.subject
    tally.pair, tally.tick, tally.climb = pair, event.tick, tally.climb + 1 if is_higher else 0
    tally.asked += 1
    _set(tally.latest, event.time, code, subject)
    _add(tally.codes, code)
    has_news = _add(tally.stations, wide(event.unit))
    if event.effect == _IDENTIFY:
        tally.identified += has_news
    elif event.effect != _NONE:
        has_news |= tally.identified >= least.stations  # It was a master's roll call after all.
        tally.identified = 0
    return _has_news(tally, event.tick, has_news, least)


@kernel
def note_heard(tally: Any, station: int) -> None:
    _add(tally.heard, wide(station))


@kernel
def count_result(tally: Any, event: Any, request: Any, least: Any) -> bool:
    """Whether the tally should be shown. `request` has the time and the subject of the request."""
    if not event.value:
        tally.answered += 1
    else:
        _set(tally.latest_refused, request.time, wide(event.code), request.subject)
        if not tally.refused:
            _set(tally.first_refused, request.time, wide(event.code), request.subject)
        tally.refused += 1
    return _has_news(tally, event.tick, _add(tally.heard, request.subject >> 48), least)
