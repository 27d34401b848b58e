"""Which name led a client to an address, from DNS answers, TLS and HTTP."""

from typing import Any

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.addresses import is_listed
from flowwarden.network.conversations.channel_ends import (
    ANY_CLIENT,
    LOOKS_UP,
    VISITED,
    channel_key,
    key_of,
)
from flowwarden.network.conversations.channel_state import (
    CLAIMED,
    ChannelState,
)
from flowwarden.network.conversations.recent_keys import claim, fetch_key, row_of
from flowwarden.network.conversations.registered_domains import copy_domain
from flowwarden.packets.wire import be64
from flowwarden.records import EventKind
from flowwarden.text import DAY_SECONDS


@kernel
def _bind(
    state: ChannelState, key: int, event: np.void, text: np.ndarray, domain: np.void, anew: bool
) -> None:
    place, is_new = claim(state.name_keys, key, event["tick"])
    if is_new or anew:
        name = state.names[place]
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
    """The place of the channel that this TLS or HTTP name is the first name of, or -1."""
    visit = mix(VISITED, domain["key"])
    if event["kind"] < EventKind.TLS_HELLO:
        domain["is_visited"] = row_of(state.name_uses, visit) >= 0
        return -1
    claim(state.name_uses, visit, event["tick"])
    client = key_of(LOOKS_UP, event["src_high"], event["src_low"])
    server = key_of(ANY_CLIENT, event["dst_high"], event["dst_low"])
    place = row_of(state.channel_keys, channel_key(event, client, server))
    if place < 0:
        return -1
    channel = state.channels[place]
    if channel["is_server_inside"] or channel["domain_size"]:
        return -1
    _bind(state, server, event, text, domain, False)
    copy_domain(channel, text, domain["start"], np.int64(event["text_start"]) + event["text_size"])
    channel["naming"], channel["tick"] = CLAIMED, event["tick"]
    channel["last_period"], channel["is_news"] = 0, True
    return place
