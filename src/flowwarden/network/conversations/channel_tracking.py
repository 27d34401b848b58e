"""Activity and names go in; a copy of a channel comes out whenever there is news of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flowwarden.jit import entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.addresses import GROUP, INSIDE, Networks, site_networks
from flowwarden.network.conversations.address_names import fetch_for_answer, note_answer, note_name
from flowwarden.network.conversations.channel_ends import (
    ANY_CLIENT,
    LOOKS_UP,
    NEAR,
    VISITED,
    answers_a_broadcast,
    channel_key,
    classes_of,
    is_conversation,
    is_near,
    is_probe,
    is_sweeping,
    key_of,
    note_broadcast,
    note_service,
)
from flowwarden.network.conversations.channel_patterns import follow
from flowwarden.network.conversations.channel_state import (
    CHANNEL,
    CLAIMED,
    FAILING,
    LOOKED_UP,
    NOT_LOOKED_UP,
    PAUSE,
    UNKNOWN,
    ChannelState,
    new_channel_state,
)
from flowwarden.network.conversations.recent_keys import (
    claim,
    fetch_key,
    keep,
    kept_until,
    pack_keys,
    restore_keys,
    row_of,
)
from flowwarden.network.conversations.registered_domains import copy_domain, domain_text
from flowwarden.network.fetching import AHEAD
from flowwarden.packing import Packed
from flowwarden.records import ANSWERED, MIDSTREAM, OPENED, UDP, Batch, EventKind, address_halves
from flowwarden.text import DAY_SECONDS

SOONEST_REPORT = 15  # seconds between reports of a young channel that only goes on
FAILING_REPORT = 30  # and at most, of one that fails
KEPT_FOR_A_CONTACT = 3600  # seconds; so a sweep does not push a beacon out of the table
MOST_CONTACTS_VALUED = 16
MAX_UNANSWERED_REPORTS = 8  # a second, so that a sweep or a flood stays in the kernel
_LOCAL_USES = (53, 123)


@entry
def track_channels(
    state: ChannelState,
    batch: tuple[np.ndarray, np.ndarray, np.ndarray],
    domains: np.ndarray,
    networks: np.ndarray,
    reports: np.ndarray,
) -> int:
    """Returns the number of reports, at most one for each row and event.

    `batch` is activity, events and text. Each question's `is_visited` in `domains` is set.
    """
    activity, events, text = batch
    count = row = answer = event = 0
    while row < len(activity) or event < len(events):
        tick = activity[row]["tick"] if row < len(activity) else events[event]["tick"]
        tick = min(tick, events[event]["tick"]) if event < len(events) else tick
        # Within a tick a lookup comes before its connection, and a server name after.
        while answer < len(events) and events[answer]["tick"] <= tick:
            if events[answer]["kind"] == EventKind.DNS_ANSWER:
                fetch_for_answer(state, events[min(answer + AHEAD, len(events) - 1)], text)
                note_answer(state, events[answer], text, domains[answer], networks)
            answer += 1
        while row < len(activity) and activity[row]["tick"] <= tick:
            _fetch_for_activity(state, activity[min(row + AHEAD, len(activity) - 1)])
            place = _add_activity(state, activity[row], networks)
            if place >= 0:
                reports[count] = state.channels[place]
                count += 1
            row += 1
        while event < answer:
            if domains[event]["start"] >= 0:
                place = note_name(state, events[event], text, domains[event])
                if place >= 0:
                    reports[count] = state.channels[place]
                    count += 1
            event += 1
    return count


@entry
def name_row(name_keys: np.ndarray, high: Any, low: Any) -> int:
    """Where `names` has the first name that led anyone to this address, or -1."""
    return row_of(name_keys, key_of(ANY_CLIENT, high, low))


@kernel
def _fetch_for_activity(state: ChannelState, row: np.void) -> None:
    high, low = row["dst_high"], row["dst_low"]
    client = key_of(LOOKS_UP, row["src_high"], row["src_low"])
    fetch_key(state.name_keys, key_of(client, high, low))
    fetch_key(state.channel_keys, channel_key(row, client, key_of(ANY_CLIENT, high, low)))


@kernel
def _add_activity(state: ChannelState, row: np.void, networks: np.ndarray) -> int:
    """The channel's place if a report of it is due, and else -1."""
    classes = classes_of(row, networks)
    if classes[1] == GROUP:
        note_broadcast(state, row)
    if not is_conversation(row, classes):
        return -1
    tick, high, low = row["tick"], row["dst_high"], row["dst_low"]
    if row["marks"] & ANSWERED and row["protocol"] == UDP and row["dst_port"] in _LOCAL_USES:
        claim(state.name_uses, key_of(NEAR, row["src_high"], row["src_low"]), tick + DAY_SECONDS)
    is_inside = classes[1] == INSIDE
    client = key_of(LOOKS_UP, row["src_high"], row["src_low"])
    named = -1 if is_inside else row_of(state.name_keys, key_of(client, high, low))
    # The addresses of one name are one server, or a beacon through a CDN would fall apart.
    server = state.names[named]["name_key"] if named >= 0 else key_of(ANY_CLIENT, high, low)
    key = channel_key(row, client, server)
    place = row_of(state.channel_keys, key)
    is_new = place < 0 or tick < state.channels[place]["tick"]  # The clock may jump back.
    if is_new:
        if is_inside and answers_a_broadcast(state, row):
            return -1
        if not row["marks"] & ANSWERED and is_probe(state, row, networks):
            return -1
        place, _ = claim(state.channel_keys, key, tick)
        channel = state.channels[place]
        _begin(channel, key, row)
        channel["is_client_inside"], channel["is_server_inside"] = classes[0] == INSIDE, is_inside
        if not channel["is_joined_midway"] and row_of(state.name_uses, client) >= 0:
            channel["naming"] = NOT_LOOKED_UP
        first_name = named if named >= 0 or is_inside else row_of(state.name_keys, server)
        if first_name >= 0:
            name = state.names[first_name]
            copy_domain(channel, name["domain"], 0, name["domain_size"])
            channel["naming"] = LOOKED_UP if named >= 0 else CLAIMED
    channel = state.channels[place]
    if named >= 0:
        keep(state.name_keys, named, tick + KEPT_FOR_A_CONTACT)
        if row["marks"] & OPENED:
            claim(state.name_uses, mix(VISITED, state.names[named]["domain_key"]), tick)
    before = channel["patterns"], channel["is_answered"]
    if is_new or tick - channel["tick"] > PAUSE:
        channel["resumed"] = tick
    follow(channel, row, state.least[0], state.scratch)
    note_service(state, channel, row, server)
    if channel["dst_low"] == low:
        channel["src_port"] = row["src_port"]
    channel["application"] = max(channel["application"], row["application"])
    value = min(channel["contacts"], MOST_CONTACTS_VALUED) + (2 if channel["is_answered"] else 0)
    keep(state.channel_keys, place, tick + KEPT_FOR_A_CONTACT * value)
    has_changed = channel["patterns"] & ~before[0] or channel["is_answered"] != before[1]
    channel["is_news"] = is_new or has_changed or before[0] & ~channel["patterns"] & FAILING
    if not (channel["is_news"] or channel["last_period"] or tick >= channel["next_report"]):
        return -1
    if not channel["is_answered"]:
        count = state.unanswered[1] if state.unanswered[0] == tick else 0
        if count >= MAX_UNANSWERED_REPORTS or is_sweeping(state, row, 0):
            channel["next_report"] = tick
            return -1
        state.unanswered[0], state.unanswered[1] = tick, count + 1
    channel["is_client_near"] = is_near(state, networks, row["src_high"], row["src_low"])
    channel["is_server_near"] = is_near(state, networks, high, low)
    wait = max((tick - channel["first"]) // 2, SOONEST_REPORT)
    channel["next_report"] = tick + (min(wait, FAILING_REPORT) if channel["failures"] else wait)
    return place


@kernel
def _begin(channel: np.void, key: int, row: np.void) -> None:
    channel["key"], channel["first"], channel["naming"] = key, row["tick"], UNKNOWN
    channel["src_high"], channel["src_low"] = row["src_high"], row["src_low"]
    channel["dst_high"], channel["dst_low"] = row["dst_high"], row["dst_low"]
    channel["protocol"], channel["dst_port"] = row["protocol"], row["dst_port"]
    channel["vlan"], channel["next_report"] = row["vlan"], 0
    channel["is_joined_midway"] = (row["marks"] & (OPENED | MIDSTREAM)) != OPENED
    channel["contact_time"] = channel["time"] = channel["src_bytes"] = channel["packets"] = 0
    channel["contacts"] = channel["failures"] = channel["held"] = channel["interval"] = 0
    channel["patterns"] = channel["application"] = channel["domain_size"] = 0
    channel["is_answered"], channel["tick"], channel["dst_bytes"] = False, 0, 0


class ChannelTracker:
    def __init__(self) -> None:
        self._state = new_channel_state()
        self._networks = site_networks(()).table
        self._reports = np.empty(0, CHANNEL)

    def use(self, inside: Networks, thresholds: Mapping[str, float]) -> None:
        self._networks = inside.table
        for name, value in thresholds.items():
            self._state.least[name] = value

    def take(self, batch: Batch, domains: np.ndarray) -> np.ndarray:
        """The reports, which last until the next call."""
        if len(self._reports) < (most := len(batch.activity) + len(batch.events)):
            self._reports = np.empty(2 * most, CHANNEL)
        rows = batch.activity, batch.events, batch.text
        return self._reports[
            : track_channels(self._state, rows, domains, self._networks, self._reports)
        ]

    def channels(self) -> np.ndarray:
        return self._state.channels[kept_until(self._state.channel_keys) > 0]

    def name_of(self, address: str, tick: int) -> str:
        row = name_row(self._state.name_keys, *map(np.uint64, address_halves(address)))
        name = self._state.names[row]
        return domain_text(name) if row >= 0 and name["since"] <= tick else ""

    def pack(self) -> Packed:
        state, packed = self._state, Packed()
        packed.put("channels", pack_keys(state.channel_keys, state.channels))
        packed.put("names", pack_keys(state.name_keys, state.names))
        packed.put("uses", pack_keys(state.name_uses))
        return packed

    def restore(self, packed: Packed) -> None:
        state = self._state = new_channel_state()
        restore_keys(packed.part("channels"), state.channel_keys, state.channels)
        restore_keys(packed.part("names"), state.name_keys, state.names)
        restore_keys(packed.part("uses"), state.name_uses)
