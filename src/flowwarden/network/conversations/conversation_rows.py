"""Conversations as rows, for `inspect` and for the inventory."""

from collections.abc import Iterable
from typing import Any

from flowwarden.incidents.sample_flows import PROTOCOL_NAMES
from flowwarden.network.addresses import Networks
from flowwarden.network.conversations.channel import Channel
from flowwarden.network.conversations.conversation_habits import (
    ANY_PEER,
    Conversation,
    SiteConversations,
)
from flowwarden.network.conversations.conversation_learning import as_client, as_server, by_peer
from flowwarden.records import Application
from flowwarden.text import SECOND, first_lines

MAX_ROWS = 2_000  # for a device, in each direction
MAX_DESCRIBED = 12
Seen = dict[tuple[str, str], list[Conversation]]  # by device and direction


def described(habits: SiteConversations) -> list[dict[str, Any]]:
    return [
        {
            "address": address,
            "narrow": own.is_narrow,
            "calls": _shortened(own.conversations),
            "answers": _shortened(habits.inward[address].conversations),
        }
        for address, own in habits.outward.items()
    ]


def seen_by_device(channels: Iterable[Channel]) -> Seen:
    seen: Seen = {}
    for channel in channels:
        seen.setdefault((channel.client, "out"), []).append(as_client(channel))
        if channel.is_answered:
            seen.setdefault((channel.server, "in"), []).append(as_server(channel))
    return seen


def inventory_rows(
    direction: str, seen: list[Conversation], learned: list[Conversation], inside: Networks
) -> list[dict[str, Any]]:
    """Answered ones first, so that a scan crowds none out, and last those only learned."""
    unseen = {_key(each): each for each in learned}
    rows = []
    for each in sorted(by_peer(seen, inside), key=lambda each: (not each.is_answered, -each.last)):
        is_learned = unseen.pop(_key(each), None) is not None
        rows.append(_row(direction, each, (each.first * SECOND, each.last * SECOND), is_learned))
    rows += [_row(direction, each, (None, None), True) for each in unseen.values()]
    return rows[:MAX_ROWS]


def _key(conversation: Conversation) -> tuple[str, int, int]:
    return conversation.peer, conversation.protocol, conversation.port


def _row(
    direction: str, each: Conversation, span: tuple[int | None, int | None], is_learned: bool
) -> dict[str, Any]:
    is_listed = each.application and each.application in set(Application)
    return {
        "direction": direction,
        "peer": _peer_text(each),
        "protocol": PROTOCOL_NAMES[each.protocol],
        "port": each.port,
        "service": Application(each.application).name.lower() if is_listed else "",
        "first_seen": span[0],
        "last_seen": span[1],
        "answered": each.is_answered,
        "learned": is_learned,
    }


def _peer_text(conversation: Conversation) -> str:
    return "any time server" if conversation.peer == ANY_PEER else conversation.peer


def _shortened(conversations: list[Conversation]) -> list[str]:
    texts = [f"{_peer_text(c)} {PROTOCOL_NAMES[c.protocol]}/{c.port}" for c in conversations]
    return first_lines(texts, MAX_DESCRIBED)
