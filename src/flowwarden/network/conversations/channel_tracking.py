"""Activity and names go in; a copy of a channel comes out whenever there is news of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flowwarden.jit import brief_entry, entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.addresses import (
    GROUP,
    INSIDE,
    OUTSIDE,
    Networks,
    class_of,
    is_listed,
    site_networks,
)
from flowwarden.network.conversations.channel_state import (
    BROKER_PORTS,
    CHANNEL,
    CLAIMED,
    FAILING,
    LOOKED_UP,
    NOT_LOOKED_UP,
    PAUSE,
    UNKNOWN,
    ChannelState,
    follow,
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
    until_of,
)
from flowwarden.network.conversations.registered_domains import copy_domain, domain_text
from flowwarden.network.fetching import AHEAD
from flowwarden.packets.wire import be64
from flowwarden.packing import Packed
from flowwarden.records import (
    ANSWERED,
    ICMP,
    MIDSTREAM,
    OPENED,
    REFUSED,
    TCP,
    UDP,
    Batch,
    EventKind,
    address_halves,
)
from flowwarden.text import DAY_SECONDS

# Name service, DHCP and discovery, in which devices call on whoever is there.
CHATTER_PORTS = (67, 68, 137, 138, 546, 547, 1900, 3702, 5350, 5351, 5353, 5355)
FEWEST_IN_A_SWEEP, SWEEP_SECONDS_EACH, LONGEST_SWEEP_MEMORY = 16, 60, 3600
ANSWER_KEPT = 86_400  # seconds
_ECHO_REQUEST = 8
ANSWERED_WITHIN = 60  # seconds after a broadcast
# Sorts of key.
ANY_CLIENT, LOOKS_UP, VISITED, NEAR, _SWEEP, _ASKED_ALL, _SERVED, _ONLINE = range(1, 9)


@kernel
def key_of(sort: int, high: int, low: int) -> int:
    return mix(mix(sort, high), low)


@kernel
def channel_key(ends: np.void, client: int, server: int) -> int:
    service = ends["vlan"] << 24 | ends["protocol"] << 16 | ends["dst_port"]
    return mix(mix(client, server), service)


@kernel
def is_near(state: ChannelState, networks: np.ndarray, high: int, low: int) -> bool:
    return is_listed(networks, high, low) or row_of(state.name_uses, key_of(NEAR, high, low)) >= 0


@kernel
def classes_of(row: np.void, networks: np.ndarray) -> tuple[int, int]:
    """Those of the client's address and of the server's."""
    client, server = (row["src_high"], row["src_low"]), (row["dst_high"], row["dst_low"])
    return class_of(networks, client, server, TCP), class_of(
        networks, server, client, row["protocol"]
    )


@kernel
def is_conversation(row: np.void, classes: tuple[int, int]) -> bool:
    if not row["src_packets"] and not row["dst_packets"] and not row["marks"] & OPENED:
        return False
    if classes[0] == GROUP or classes[1] == GROUP:
        return False
    if row["protocol"] == UDP:
        is_chatter = row["dst_port"] in CHATTER_PORTS or row["src_port"] in CHATTER_PORTS
        return not is_chatter or classes[1] == OUTSIDE
    return row["protocol"] == TCP or (row["protocol"] == ICMP and row["src_port"] == _ECHO_REQUEST)


@kernel
def note_broadcast(state: ChannelState, row: np.void) -> None:
    """One from a service's own port may be followed by requests to it, and not only by replies."""
    if row["protocol"] == UDP and row["src_port"] != row["dst_port"]:
        asker = mix(key_of(_ASKED_ALL, row["src_high"], row["src_low"]), row["src_port"])
        claim(state.name_uses, asker, row["tick"] + ANSWERED_WITHIN)


@kernel
def answers_a_broadcast(state: ChannelState, row: np.void) -> bool:
    asker = mix(key_of(_ASKED_ALL, row["dst_high"], row["dst_low"]), row["dst_port"])
    return row["protocol"] == UDP and until_of(state.name_uses, asker) >= row["tick"]


@kernel
def is_probe(state: ChannelState, row: np.void, networks: np.ndarray) -> bool:
    """For an unanswered row of no channel: whether it is a stranger's, or part of a sweep."""
    if is_near(state, networks, row["src_high"], row["src_low"]):
        return is_sweeping(state, row, SWEEP_SECONDS_EACH)
    is_to_site = is_near(state, networks, row["dst_high"], row["dst_low"])
    return is_to_site or is_sweeping(state, row, SWEEP_SECONDS_EACH)


@kernel
def is_sweeping(state: ChannelState, row: np.void, added: int) -> bool:
    """Whether the client has lately tried many hosts on this port, or many ports of this host.

    Each try adds to a timer for its port and one for its host, so a bot's sweep of one port does
    not hide its controller on another.
    """
    client, tick, most = key_of(_SWEEP, row["src_high"], row["src_low"]), row["tick"], 0
    port: Any = np.int64(row["dst_port"])
    for key in (mix(client, port), key_of(client, row["dst_high"], row["dst_low"])):
        ahead = min(max(until_of(state.name_uses, key) - tick, 0) + added, LONGEST_SWEEP_MEMORY)
        if added:
            claim(state.name_uses, key, tick + ahead)
        most = max(most, ahead)
    return most > FEWEST_IN_A_SWEEP * SWEEP_SECONDS_EACH


@kernel
def note_service(state: ChannelState, channel: np.void, row: np.void, server: int) -> None:
    """Remember an answer; or, for a channel that is failing, look up the last one to anybody."""
    port, uses = row["dst_port"], state.name_uses
    served, online = mix(mix(_SERVED, server), row["protocol"] << 16 | port), mix(_ONLINE, 0)
    if channel["patterns"] & FAILING:
        channel["served_at"] = max(until_of(uses, served) - ANSWER_KEPT, 0)
        channel["online_at"] = max(until_of(uses, online) - ANSWER_KEPT, 0)
    elif row["dst_packets"] and not (row["marks"] & REFUSED or channel["failures"]):
        if channel["is_server_inside"] or port == 53 or port in BROKER_PORTS:
            claim(uses, served, row["tick"] + ANSWER_KEPT)
        if not channel["is_server_inside"]:
            claim(uses, online, row["tick"] + ANSWER_KEPT)


@kernel
def _bind(
    state: ChannelState, key: int, event: np.void, text: np.ndarray, domain: np.void, anew: bool
) -> None:
    row_index, is_new = claim(state.name_keys, key, event["tick"])
    if is_new or anew:
        name = state.names[row_index]
        name["since"] = event["tick"]
        name["name_key"], name["domain_key"] = domain["name_key"], domain["key"]
        copy_domain(name, text, domain["start"], np.int64(event["text_start"]) + event["text_size"])


@kernel
def _address_in(answer: np.void, text: np.ndarray) -> tuple[Any, Any]:
    start: Any = np.int64(answer["detail_start"])
    return np.uint64(be64(text, start)), np.uint64(be64(text, start + 8))


@kernel
def fetch_for_answer(state: ChannelState, event: np.void, text: np.ndarray) -> None:
    if event["kind"] == EventKind.DNS_ANSWER and event["detail_size"] == 16:
        client = key_of(LOOKS_UP, event["src_high"], event["src_low"])
        high, low = _address_in(event, text)
        fetch_key(state.name_keys, key_of(client, high, low))
        fetch_key(state.name_keys, key_of(ANY_CLIENT, high, low))


@kernel
def note_answer(
    state: ChannelState, event: np.void, text: np.ndarray, domain: np.void, networks: np.ndarray
) -> None:
    client = key_of(LOOKS_UP, event["src_high"], event["src_low"])
    claim(state.name_uses, client, event["tick"] + DAY_SECONDS)
    if event["detail_size"] != 16 or domain["start"] < 0:
        return
    high, low = _address_in(event, text)
    if not is_listed(networks, high, low):
        _bind(state, key_of(client, high, low), event, text, domain, True)
        _bind(state, key_of(ANY_CLIENT, high, low), event, text, domain, False)


@kernel
def note_name(state: ChannelState, event: np.void, text: np.ndarray, domain: np.void) -> int:
    """The index of the channel that this TLS or HTTP name is the first name of, or -1."""
    visit = mix(VISITED, domain["key"])
    if event["kind"] < EventKind.TLS_HELLO:
        domain["is_visited"] = row_of(state.name_uses, visit) >= 0
        return -1
    claim(state.name_uses, visit, event["tick"])
    client = key_of(LOOKS_UP, event["src_high"], event["src_low"])
    server = key_of(ANY_CLIENT, event["dst_high"], event["dst_low"])
    row_index = row_of(state.channel_keys, channel_key(event, client, server))
    if row_index < 0:
        return -1
    channel = state.channels[row_index]
    if channel["is_server_inside"] or channel["domain_size"]:
        return -1
    _bind(state, server, event, text, domain, False)
    copy_domain(channel, text, domain["start"], np.int64(event["text_start"]) + event["text_size"])
    channel["naming"], channel["tick"] = CLAIMED, event["tick"]
    channel["last_period"], channel["is_news"] = 0, True
    return row_index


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
            row_index = _add_activity(state, activity[row], networks)
            if row_index >= 0:
                reports[count] = state.channels[row_index]
                count += 1
            row += 1
        while event < answer:
            if domains[event]["start"] >= 0:
                row_index = note_name(state, events[event], text, domains[event])
                if row_index >= 0:
                    reports[count] = state.channels[row_index]
                    count += 1
            event += 1
    return count


@brief_entry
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
    """The channel's index if a report of it is due, and else -1."""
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
    row_index = row_of(state.channel_keys, key)
    is_new = row_index < 0 or tick < state.channels[row_index]["tick"]  # The clock may jump back.
    if is_new:
        if is_inside and answers_a_broadcast(state, row):
            return -1
        if not row["marks"] & ANSWERED and is_probe(state, row, networks):
            return -1
        row_index, _ = claim(state.channel_keys, key, tick)
        channel = state.channels[row_index]
        _begin(channel, key, row)
        channel["is_client_inside"], channel["is_server_inside"] = classes[0] == INSIDE, is_inside
        if not channel["is_joined_midway"] and row_of(state.name_uses, client) >= 0:
            channel["naming"] = NOT_LOOKED_UP
        first_name = named if named >= 0 or is_inside else row_of(state.name_keys, server)
        if first_name >= 0:
            name = state.names[first_name]
            copy_domain(channel, name["domain"], 0, name["domain_size"])
            channel["naming"] = LOOKED_UP if named >= 0 else CLAIMED
    channel = state.channels[row_index]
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
    keep(state.channel_keys, row_index, tick + KEPT_FOR_A_CONTACT * value)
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
    return row_index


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
        is_named = row >= 0 and self._state.names["since"][row] <= tick
        return domain_text(self._state.names[row]) if is_named else ""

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
