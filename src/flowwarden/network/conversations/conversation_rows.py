"""Conversations as rows of the inventory."""

from collections.abc import Iterable
from typing import Any

from flowwarden.network.addresses import Networks
from flowwarden.network.conversations.channel import Channel
from flowwarden.network.conversations.conversation_habits import ANY_PEER, FarEnd, find, in_words
from flowwarden.network.habit_table import CALLER, PEER, HabitTable
from flowwarden.records import Application
from flowwarden.text import SECOND

MAX_ROWS = 2_000  # for a device, in each direction
_SORTS = {"out": PEER, "in": CALLER}
_SERVICES = {int(each): each.name.lower() for each in Application if each}


class ConversationRows:
    """The habits know when a conversation was last reported, but the channels when it last was."""

    def __init__(self, channels: Iterable[Channel], habits: HabitTable, inside: Networks) -> None:
        self._habits, self._inside = habits, inside
        self._channels: dict[tuple[str, str], list[Channel]] = {}  # by address and direction
        for channel in channels:
            self._channels.setdefault((channel.client, "out"), []).append(channel)
            if channel.is_answered:
                self._channels.setdefault((channel.server, "in"), []).append(channel)

    def of(self, address: str) -> list[dict[str, Any]]:
        return [row for direction in _SORTS for row in self._rows(address, direction)[:MAX_ROWS]]

    def _rows(self, address: str, direction: str) -> list[dict[str, Any]]:
        """Answered ones first, so that a scan crowds none out, and last those only learned."""
        habits, sort = self._habits, _SORTS[direction]
        device, seen, shown = habits.device_of(address), {}, set()
        for channel in self._channels.get((address, direction), ()):
            far = self._far_end(channel, direction)
            habit = find(habits, device, sort, far, channel.service)
            key = (far if far.network else FarEnd(far.address, far.address)).key(channel.service)
            if key not in seen:
                is_learned = bool(habit and not habit.is_new(channel.tick))
                seen[key] = _row(direction, key, channel.application, False, is_learned)
                seen[key] |= {"first_seen": channel.first * SECOND, "last_seen": 0}
            row = seen[key]
            row["first_seen"] = min(row["first_seen"], channel.first * SECOND)
            row["last_seen"] = max(row["last_seen"], channel.tick * SECOND)
            row["answered"] |= channel.is_answered
            row["service"] = row["service"] or _SERVICES.get(channel.application, "")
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

    def _far_end(self, channel: Channel, direction: str) -> FarEnd:
        if direction == "in":
            return FarEnd.of(channel.client, channel.client in self._inside, self._habits)
        if channel.asks_the_time:
            return FarEnd(ANY_PEER, channel.server, ANY_PEER)
        return FarEnd.of(
            channel.server, channel.server in self._inside, self._habits, channel.domain
        )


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
