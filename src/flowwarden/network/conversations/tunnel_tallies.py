"""Counting the new data that lookups and pings carry, and the failed lookups of random names.

Only what was never seen before counts, so asking for one name, or sending one ping, over and over
adds nothing. Each count halves as time passes.
"""

from typing import NamedTuple

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.conversations.recent_keys import claim, new_keys, row_of
from flowwarden.network.conversations.registered_domains import (
    DOT,
    MAX_DOMAIN,
    add_byte,
    copy_domain,
)
from flowwarden.records import EventKind

MAX_TALLIES = 1 << 14
MAX_REMEMBERED = 1 << 18  # labels, domains and ping payloads

TALLY = np.dtype(
    [
        ("first", "i8"),  # ticks
        ("tick", "i8"),
        ("next_report", "i8"),
        ("time", "i8"),
        ("recent_messages", "f8"),
        ("recent_data", "f8"),
        ("messages", "i8"),
        ("data", "i8"),
        ("long_names", "i8"),
        ("reported", "i8"),  # messages, at its last report
        ("last_size", "i8"),  # of a ping, and its change from the one before
        ("last_step", "i8"),
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("protocol", "u1"),
        ("sort", "u1"),
        ("domain", "u1", MAX_DOMAIN),
        ("domain_size", "u1"),
    ],
    align=True,
)


class TunnelState(NamedTuple):
    tally_keys: np.ndarray
    tallies: np.ndarray
    remembered: np.ndarray
    least: np.ndarray  # for each sort: the messages and the data from which it is reported


def new_tunnel_state() -> TunnelState:
    return TunnelState(
        new_keys(MAX_TALLIES),
        np.zeros(MAX_TALLIES, TALLY),
        new_keys(MAX_REMEMBERED),
        np.zeros((3, 2)),
    )


SOONEST_REPORT, LATEST_REPORT = 60, 900  # seconds between reports, which thin out with age

DNS_DATA, PING_DATA, RANDOM_NAMES = range(3)
HALF_LIVES = (1800, 600, 300)  # seconds, for each of those
LONG_NAME, LONG_NAMES_HALF_LIFE = 48, 6 * 3600  # new bytes; few honest names have so many

# Bytes of a name that are not counted. A CDN's names are new too, but are short and lead somewhere.
FREE_IF_VISITED, FREE_FOR_ADDRESSES, FREE_FOR_OTHER_TYPES = 64, 32, 16
SMALLEST_CHUNK = 20  # A name with this many new bytes that leads nowhere counts a little.
FAILED_CHUNK = 10  # And this much more if it does not exist, as a wildcard's names all do.
FREE_IN_AN_ANSWER = 200
LONGEST_ENDING = 20  # letters
USUAL_PING = 64  # bytes of payload
_ADDRESS_TYPES = (1, 12, 28, 64, 65)  # A, PTR, AAAA, SVCB, HTTPS
_OPAQUE_TYPES = (10, 65399)  # NULL, and one for private use
_NO_SUCH_NAME = 3
_REVERSE, _KUBERNETES = tuple(b".arpa"), tuple(b".cluster.local")
_VOWELS = tuple(b"aeiouy")
_DIGITS, _HYPHEN = (ord("0"), ord("9")), ord("-")
_LABEL, _AWAITED, _FAILED, _PAYLOAD, _CHUNK = range(4, 9)  # sorts of key, after those of tallies


@entry
def tally_events(
    state: TunnelState,
    events: np.ndarray,
    text: np.ndarray,
    domains: np.ndarray,
    reports: np.ndarray,
) -> int:
    """Copies a tally to `reports` now and then while it is too high, and returns how many."""
    count = 0
    for index in range(len(events)):
        event, domain, row_index = events[index], domains[index], -1
        is_dns = EventKind.DNS_QUESTION <= event["kind"] <= EventKind.DNS_ANSWER
        if is_dns and not domain["is_listed"] and _ends_in_data(event, text):
            domain["start"], domain["key"] = _end(event), 0  # All such names share one tally.
        if event["kind"] == EventKind.ECHO:
            row_index = _count_ping(state, event)
        elif domain["start"] < 0 or _is_infrastructure(event, text):
            continue
        elif event["kind"] == EventKind.DNS_QUESTION:
            row_index = _count_question(state, event, text, domain)
        elif event["kind"] == EventKind.DNS_ANSWER:
            row_index = _count_answer(state, event, text, domain)
        if row_index < 0:
            continue
        tally = state.tallies[row_index]
        if (
            tally["recent_messages"] >= state.least[tally["sort"], 0]
            and tally["recent_data"] >= state.least[tally["sort"], 1]
            and (
                tally["tick"] >= tally["next_report"] or tally["messages"] >= 2 * tally["reported"]
            )
        ):
            tally["reported"] = tally["messages"]
            wait = max((tally["tick"] - tally["first"]) // 8, SOONEST_REPORT)
            tally["next_report"] = tally["tick"] + min(wait, LATEST_REPORT)
            if domain["start"] >= 0:
                copy_domain(tally, text, domain["start"], _end(event))
            reports[count] = tally
            count += 1
    return count


@kernel
def _end(event: np.void) -> int:
    return np.int64(event["text_start"]) + event["text_size"]


@kernel
def _ends_in_data(event: np.void, text: np.ndarray) -> bool:
    """A tunnel straight to its server needs no domain. Private endings are words, such as .lan."""
    for size in range(event["text_size"]):
        byte = text[_end(event) - 1 - size]
        if byte == DOT:
            break
        if size >= LONGEST_ENDING or _DIGITS[0] <= byte <= _DIGITS[1]:
            return True
    return False


@kernel
def _is_infrastructure(event: np.void, text: np.ndarray) -> bool:
    """Names that are made from addresses or pods, and lead to no outsider's server."""
    return _ends_with(event, text, _REVERSE) or _ends_with(event, text, _KUBERNETES)


@kernel
def _ends_with(event: np.void, text: np.ndarray, ending: tuple[int, ...]) -> bool:
    start = _end(event) - len(ending)
    for row_index in range(len(ending)):
        if start < event["text_start"] or text[start + row_index] != ending[row_index]:
            return False
    return True


@kernel
def _is_new(state: TunnelState, event: np.void, key: int) -> bool:
    return claim(state.remembered, key, event["tick"])[1]


@kernel
def _tally_of(state: TunnelState, event: np.void, sort: int, peer: int) -> int:
    """The index of the client's tally, aged to now."""
    key, tick = mix(mix(mix(sort, event["src_high"]), event["src_low"]), peer), event["tick"]
    row_index, is_new = claim(state.tally_keys, key, tick)
    tally = state.tallies[row_index]
    is_of_long_names = not is_new and 3 * tally["long_names"] > tally["messages"]
    half_life = LONG_NAMES_HALF_LIFE if is_of_long_names else HALF_LIVES[sort]
    left = 0.0 if is_new else 0.5 ** (abs(tick - tally["tick"]) / half_life)
    tally["recent_messages"] *= left
    tally["recent_data"] *= left
    if tally["recent_messages"] < 0.5 or tick < tally["tick"]:
        tally["first"], tally["sort"], tally["domain_size"] = tick, sort, 0
        tally["next_report"] = tally["messages"] = tally["data"] = tally["long_names"] = 0
    tally["tick"], tally["time"], tally["protocol"] = tick, event["time"], event["protocol"]
    tally["src_high"], tally["src_low"] = event["src_high"], event["src_low"]
    tally["dst_high"], tally["dst_low"] = event["dst_high"], event["dst_low"]
    tally["src_port"], tally["dst_port"] = event["src_port"], event["dst_port"]
    # One that is filling outlasts those of a single lookup.
    claim(state.tally_keys, key, tick + np.int64(min(tally["recent_data"], half_life)))
    return row_index


@kernel
def _add(tally: np.void, messages: int, size: int, counted: float) -> None:
    tally["messages"] += messages
    tally["data"] += size
    tally["recent_messages"] += messages
    tally["recent_data"] = max(tally["recent_data"] + counted, 0.0)


@kernel
def _count_question(state: TunnelState, event: np.void, text: np.ndarray, domain: np.void) -> int:
    """Labels are new for the whole site, so a resolver that passes one on is not blamed."""
    fresh = label = 0
    start = _end(event) - event["text_size"]
    for row_index in range(start, domain["start"] + (domain["start"] == _end(event))):
        if row_index < domain["start"] and text[row_index] != DOT:
            label = add_byte(label, text[row_index])
            continue
        if _is_new(state, event, mix(mix(_LABEL, domain["key"]), label)):
            fresh += row_index - start
        start, label = row_index + 1, 0
    if not fresh:
        return -1
    asks_for_address = event["code"] in _ADDRESS_TYPES
    if event["code"] in _OPAQUE_TYPES:
        counted = fresh
    elif not asks_for_address:
        counted = max(fresh - FREE_FOR_OTHER_TYPES, fresh // 4)
    elif domain["is_visited"]:
        counted = fresh - FREE_IF_VISITED
    else:
        counted = max(fresh - FREE_FOR_ADDRESSES, 1 if fresh >= SMALLEST_CHUNK else 0)
    if not asks_for_address:
        claim(state.remembered, _asked(_AWAITED, event, domain), event["tick"])
    elif counted > 0 and domain["is_listed"]:
        claim(state.remembered, _asked(_CHUNK, event, domain), event["tick"])
    if counted <= 0:
        return -1
    row_index = _tally_of(state, event, DNS_DATA, domain["key"])
    _add(state.tallies[row_index], 1, fresh, float(counted))
    state.tallies[row_index]["long_names"] += fresh >= LONG_NAME
    return row_index


@kernel
def _asked(sort: int, event: np.void, domain: np.void) -> int:
    return mix(mix(mix(sort, event["src_high"]), event["src_low"]), domain["name_key"])


@kernel
def _count_answer(state: TunnelState, event: np.void, text: np.ndarray, domain: np.void) -> int:
    if event["code"] == _NO_SUCH_NAME:
        was_chunk = row_of(state.remembered, _asked(_CHUNK, event, domain)) >= 0
        if was_chunk and _is_new(state, event, mix(_CHUNK, domain["name_key"])):
            row_index = _tally_of(state, event, DNS_DATA, domain["key"])
            _add(state.tallies[row_index], 0, 0, float(FAILED_CHUNK))
            return row_index
        if not domain["is_listed"] or not _is_new(state, event, mix(_FAILED, domain["key"])):
            return -1
        row_index = _tally_of(state, event, RANDOM_NAMES, 0)
        is_random = _looks_random(text, domain["start"])
        _add(state.tallies[row_index], 1, 1 if is_random else 0, 1.0 if is_random else -0.5)
        return row_index if is_random else -1
    size = event["value"] - event["text_size"] - FREE_IN_AN_ANSWER
    if size <= 0 or event["detail_size"]:
        return -1
    if row_of(state.remembered, _asked(_AWAITED, event, domain)) < 0:
        return -1
    if not _is_new(state, event, mix(_AWAITED, domain["name_key"])):
        return -1
    row_index = _tally_of(state, event, DNS_DATA, domain["key"])
    _add(state.tallies[row_index], 1, size, float(size))
    return row_index


@kernel
def _looks_random(text: np.ndarray, start: int) -> bool:
    """Whether the label at `start` has too few vowels to be words, or mixes in digits all along."""
    size = vowels = run = longest_run = switches = 0
    was_digit = False
    while text[start + size] != DOT:
        byte = text[start + size]
        if byte == _HYPHEN:
            return False
        is_digit, is_vowel = _DIGITS[0] <= byte <= _DIGITS[1], byte in _VOWELS
        switches += size > 0 and is_digit != was_digit
        vowels += is_vowel
        run = 0 if is_vowel or is_digit else run + 1
        size, longest_run, was_digit = size + 1, max(longest_run, run), is_digit
    return size >= 7 and (switches >= 3 or (longest_run >= 4 and vowels < 0.33 * size))


@kernel
def _count_ping(state: TunnelState, event: np.void) -> int:
    if not _is_new(state, event, mix(_PAYLOAD, event["text_hash"])):
        return -1
    row_index = _tally_of(state, event, PING_DATA, mix(event["dst_high"], event["dst_low"]))
    tally, size = state.tallies[row_index], event["value"]
    step = size - tally["last_size"]
    is_sweep = step != 0 and step == tally["last_step"]  # as in a search for the path's MTU
    tally["last_size"], tally["last_step"] = size, step
    if is_sweep or (step == 0 and size <= USUAL_PING):
        return -1
    _add(tally, 1, size, float(size))
    return row_index
