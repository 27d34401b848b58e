"""Conversations as habits. A key is a peer and a service, such as `maker.example tcp/443`.

An inside peer is a device. An outside one is its registered domain, or else its network.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, islice, pairwise
from sys import intern
from typing import Any

import numpy as np

from flowwarden.incidents.sample_flows import PROTOCOL_NAMES
from flowwarden.network.addresses import Networks
from flowwarden.network.conversations.channel import (
    FIRST_HIGH_PORT,
    HOUSEKEEPING,
    NTP_PORT,
    Channel,
    channels_in,
    network_of,
)
from flowwarden.network.conversations.channel_state import BEACON, FAILING
from flowwarden.network.conversations.conversation_shapes import with_shapes
from flowwarden.network.conversations.registered_domains import domain_texts
from flowwarden.network.habit_table import CALLER, PEER, Habit, HabitTable, Sort
from flowwarden.records import FIRST_EPHEMERAL_PORT, UDP, Application, address_halves, address_text
from flowwarden.text import SECOND, first_lines

ANY_PEER = "*"  # of the time service, whose pools hand out another server each time
VARIED_PORTS = 3  # A pair that has used this many high ports agrees on them as it goes.
ONE_BURST = 600  # seconds; contacts within it show no pace
LONGEST_SLEEP = 12 * 3600  # seconds
MAX_DESCRIBED = 12
Service = tuple[int, int]  # protocol and port


@lru_cache(maxsize=1 << 12)
def service_name(protocol: int, port: int) -> str:
    return f"{PROTOCOL_NAMES[protocol]}/{port}"


_HOUSEKEEPING = tuple(f" {service_name(*service)}" for service in HOUSEKEEPING)


class FarEnd:
    """The other end of a conversation, and its service. One outside the site has a network."""

    __slots__ = "address", "key", "name", "network", "service", "service_name"

    def __init__(self, name: str, address: str, service: Service, network: str = "") -> None:
        self.name, self.address, self.network = name, address, network
        self.service, self.service_name = service, service_name(*service)
        self.key = f"{name} {self.service_name}"

    @staticmethod
    def of(
        address: str, service: Service, is_inside: bool, habits: HabitTable, domain: str = ""
    ) -> "FarEnd":
        if is_inside:
            return FarEnd(habits.device_of(address), address, service)
        network = network_of(address)
        return FarEnd(domain or network, address, service, network)

    def tags(self) -> tuple[str, ...]:
        """Its address too, in case the site turns out to have that network."""
        name, peer = self.service_name, intern(f"with {self.name}")
        if not self.network:
            return name, peer
        return name, peer, intern(f"{self.network} {name}"), f"{self.address} {name}"


def find(habits: HabitTable, device: str, sort: Sort, far: FarEnd) -> Habit | None:
    """The row that this conversation belongs to, whatever its standing."""
    return habits.get(device, sort, far.key) or find_alike(habits, device, sort, far)


def find_alike(habits: HabitTable, device: str, sort: Sort, far: FarEnd) -> Habit | None:
    """A known row that it belongs to, though it has another name or port."""
    for habit in habits.tagged(device, sort, f"{far.network or far.address} {far.service_name}"):
        # Two names in one network are two peers: anyone can rent a server in a cloud.
        if far.name == far.network or not (far.network and habit.traits.get("is_named")):
            return habit
    protocol, port = far.service
    if port < FIRST_HIGH_PORT or not (known := habits.tagged(device, sort, f"with {far.name}")):
        return None
    if protocol == UDP and port >= FIRST_EPHEMERAL_PORT:
        return known[0]
    high = list(
        islice((each for each in known if _is_on_a_high_port(each, protocol)), VARIED_PORTS)
    )
    return high[0] if len(high) == VARIED_PORTS and not high[0].surprise else None


def _is_on_a_high_port(habit: Habit, protocol: int) -> bool:
    name, _, port = habit.key.rpartition(" ")[2].partition("/")
    return name == PROTOCOL_NAMES[protocol] and int(port) >= FIRST_HIGH_PORT


def usual(habits: HabitTable, device: str, sort: Sort, tag: str, tick: int) -> list[Habit]:
    return [habit for habit in habits.tagged(device, sort, tag) if not habit.is_new(tick)]


def has_usual(habits: HabitTable, device: str, sort: Sort, tag: str, tick: int) -> bool:
    """It stops at the first, for a server may have thousands."""
    return not all(habit.is_new(tick) for habit in habits.tagged(device, sort, tag))


def has_any_but_housekeeping(habits: HabitTable, device: str, sort: Sort, tick: int) -> bool:
    rows = habits.of(device, sort)
    return any(not (each.is_new(tick) or each.key.endswith(_HOUSEKEEPING)) for each in rows)


def measure(habit: Habit, channel: Channel, keeps_shapes: bool) -> None:
    """Add what this report shows of how the conversation usually goes."""
    traits, tick = habit.traits, channel.tick
    if channel.held > traits.get("held", 0):
        traits["held"] = channel.held  # seconds, the longest that one connection was in use
    if channel.patterns & FAILING:
        traits["has_retried"] = 1
    if channel.is_answered:
        traits["is_answered"] = 1
    if channel.application > traits.get("application", 0):
        traits["application"] = channel.application
    # A device that sleeps for hours is heard for minutes a day, and still shows its days.
    gap, lasted = tick - traits.get("measured_at", tick), tick - channel.first
    traits["measured"] = traits.get("measured", 0) + (min(gap, LONGEST_SLEEP) if gap > 0 else 0)
    traits["measured_at"] = tick
    pace = lasted / (channel.contacts - 1) if channel.contacts > 1 and lasted > ONE_BURST else 0
    if pace := channel.interval if channel.patterns & BEACON else pace:
        habit.interval = min(habit.interval or pace, pace)
    if keeps_shapes and channel.last_period and not channel.is_housekeeping:
        habit.shapes = with_shapes(habit.shapes, [channel.shape])


def described(habits: HabitTable, addresses: list[str]) -> Iterator[dict[str, Any]]:
    """For `inspect`."""
    for address in addresses:
        device = habits.device_of(address)
        calls, answers = (
            first_lines([in_words(key) for key in habits.keys(device, sort)], MAX_DESCRIBED)
            for sort in (PEER, CALLER)
        )
        maturity = habits.maturity(device, PEER).name.lower()
        yield {"address": address, "maturity": maturity, "calls": calls, "answers": answers}


def in_words(key: str) -> str:
    return f"any time server{key[1:]}" if key.startswith(f"{ANY_PEER} ") else key


MAX_ROWS = 2_000  # for a device, in each direction
_SORTS = {"out": PEER, "in": CALLER}
_HALVES = "high", "low"
_LISTED = "protocol", "dst_port", "application", "first", "tick", "is_answered"
_SERVICES = {int(each): each.name.lower() for each in Application if each}


class _ByAddress:
    """What the inventory needs of some channels, by the address at one end. They stay numbers."""

    def __init__(
        self, channels: np.ndarray, chosen: np.ndarray, ends: tuple[str, str], inside: Networks
    ) -> None:
        own, far = ([channels[f"{end}_{half}"][chosen] for half in _HALVES] for end in ends)
        order = np.lexsort(own)
        columns = chosen, *far, inside.hold(*far), *(channels[name][chosen] for name in _LISTED)
        self._rows = np.column_stack([column[order].astype(np.uint64) for column in columns])
        halves = np.column_stack(own)[order]
        starts = np.flatnonzero(np.diff(halves, axis=0, prepend=~halves[:1]).any(axis=1))
        spans = pairwise([*starts.tolist(), len(order)])
        self._spans = dict(zip(map(tuple, halves[starts].tolist()), spans, strict=True))

    def of(self, address: str) -> list[list[int]]:
        """For each: its index, its peer's halves, whether that is inside, and then `_LISTED`."""
        span = self._spans.get(address_halves(address))
        return self._rows[slice(*span)].tolist() if span else []


class ConversationRows:
    """The habits know when a conversation was last reported, but the channels when it last was."""

    def __init__(self, channels: np.ndarray, habits: HabitTable, inside: Networks) -> None:
        self._habits, self._domains = habits, list(domain_texts(channels))
        self._channels = {
            "out": _ByAddress(channels, np.arange(len(channels)), ("src", "dst"), inside),
            "in": _ByAddress(
                channels, np.flatnonzero(channels["is_answered"]), ("dst", "src"), inside
            ),
        }
        on_ntp = np.flatnonzero(channels["dst_port"] == NTP_PORT)
        asks = (channel.asks_the_time for channel in channels_in(channels[on_ntp]))
        self._asking_the_time = set(compress(on_ntp.tolist(), asks))

    def of(self, address: str) -> list[dict[str, Any]]:
        return [row for direction in _SORTS for row in self._rows(address, direction)[:MAX_ROWS]]

    def _rows(self, address: str, direction: str) -> list[dict[str, Any]]:
        """Answered ones first, so that a scan crowds none out, and last those only learned."""
        habits, sort = self._habits, _SORTS[direction]
        device, seen, shown = habits.device_of(address), dict[str, Any](), set()
        for channel in self._channels[direction].of(address):
            index, high, low, is_inside, protocol, port, application, first, last, answered = (
                channel
            )
            peer, service = address_text(high, low), (protocol, port)
            if direction == "out" and index in self._asking_the_time:
                far = FarEnd(ANY_PEER, peer, service, ANY_PEER)
            else:
                domain = self._domains[index] if direction == "out" else ""
                far = FarEnd.of(peer, service, bool(is_inside), habits, domain)
            habit = find(habits, device, sort, far)
            key = far.key if far.network else f"{far.address} {far.service_name}"
            if row := seen.get(key):
                row["first_seen"] = min(row["first_seen"], first * SECOND)
                row["last_seen"] = max(row["last_seen"], last * SECOND)
                row["answered"] |= bool(answered)
                row["service"] = row["service"] or _SERVICES.get(application, "")
            else:
                is_learned = bool(habit and not habit.is_new(last))
                row = seen[key] = _row(direction, key, application, bool(answered), is_learned)
                row["first_seen"], row["last_seen"] = first * SECOND, last * SECOND
            shown.add(habit)
        return sorted(seen.values(), key=lambda row: (not row["answered"], -row["last_seen"])) + [
            _row(
                direction,
                each.key,
                each.traits.get("application", 0),
                bool(each.traits.get("is_answered")),
                True,
            )
            for each in habits.of(device, sort)
            if each.is_known and each not in shown
        ]


def _row(
    direction: str, key: str, application: float, is_answered: bool, is_learned: bool
) -> dict[str, Any]:
    peer, _, service = in_words(key).rpartition(" ")
    protocol, _, port = service.partition("/")
    return {
        "direction": direction,
        "peer": peer,
        "protocol": protocol,
        "port": int(port),
        "service": _SERVICES.get(int(application), ""),
        "first_seen": None,
        "last_seen": None,
        "answered": is_answered,
        "learned": is_learned,
    }
