"""Finding the device, link or tally of a record, and making it where it is new."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from flowwarden.incidents.window_features import CLIENT, SERVER, SHAPE
from flowwarden.jit import brief_entry, entry, kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.addresses import GROUP, OUTSIDE, class_of
from flowwarden.network.windows.key_index import chain, index_in, slot_of
from flowwarden.network.windows.window_state import CHANGED, LONG_AGO, MAX_NEW_LINKS, State
from flowwarden.records import TCP, address_halves

ALL_LISTS = (1 << CHANGED + 1) - 1
ADDRESS, PAIR, FAN, NAME, USUAL_PEER, USUAL_PORT, SESSION, CREDENTIAL = range(8)  # sorts of key


@kernel
def key_of(sort: int, owner: int, thing: int) -> int:
    return mix(mix(sort, owner), thing)


@kernel
def address_key(high: int, low: int) -> int:
    return key_of(ADDRESS, high, low)


@kernel
def excepts(state: State, bit: int) -> bool:
    """Whether the evidence table has the exception of this `exception_bit` on."""
    return state.clock[0].exceptions & bit != 0


@kernel
def service_number(protocol: int, port: int) -> int:
    return np.int64(protocol) << 16 | np.int64(port)  # type: ignore[return-value]


@kernel
def tally_of(state: State, key: int) -> Any:
    clock = state.clock[0]
    slot = slot_of(state.tally_index, state.tallies, key, clock.seed)
    if not state.tally_index[slot]:
        state.tally_index[slot] = clock.tallies
        tally = state.tallies[clock.tallies]
        tally.key, tally.tick, tally.dead_tick = key, LONG_AGO, LONG_AGO
        clock.tallies += 1
    return state.tallies[state.tally_index[slot]]


@kernel
def pair_of(state: State, number: int) -> Any:
    """The tally of a link's client and server, whatever the port."""
    client = state.devices[state.link_sides[CLIENT, number] >> 1]
    server = state.devices[state.link_sides[SERVER, number] >> 1]
    return tally_of(state, key_of(PAIR, client.key, server.key))


@kernel
def find_device(state: State, high: int, low: int) -> int:
    key, seed = address_key(high, low), state.clock[0].seed
    return state.device_index[slot_of(state.device_index, state.devices, key, seed)]


@kernel
def device_of(state: State, high: int, low: int) -> int:
    clock, key = state.clock[0], address_key(high, low)
    slot = slot_of(state.device_index, state.devices, key, clock.seed)
    if not state.device_index[slot]:
        state.device_index[slot] = clock.devices
        device = state.devices[clock.devices]
        device.key, device.high, device.low = key, high, low
        device.first = device.last = clock.tick
        device.last_sent = LONG_AGO
        index = index_in(state.known[0], key)
        device.baseline = state.known[1, index] if index >= 0 else 0
        clock.devices += 1
    return state.device_index[slot]


@kernel
def link_key(ends: Any, protocol: int) -> int:
    service = service_number(protocol, ends[4])
    return mix(mix(address_key(ends[0], ends[1]), service), address_key(ends[2], ends[3]))


@kernel
def has_link(state: State, ends: Any, protocol: int) -> bool:
    key, seed = link_key(ends, protocol), state.clock[0].seed
    return state.link_index[slot_of(state.link_index, state.links, key, seed)] != 0


@kernel
def link_of(state: State, ends: Any, protocol: int, is_answered: bool, time: int) -> int:
    """The link of (client high, low, server high, low, port), with its windows up to date."""
    key = link_key(ends, protocol)
    slot = slot_of(state.link_index, state.links, key, state.clock[0].seed)
    number = int(state.link_index[slot])
    if not number:
        number = _admit(state, ends, is_answered)
        link = state.links[number]
        link.key, link.tick, link.dead_tick, link.first = key, LONG_AGO, LONG_AGO, time
        link.protocol, link.dst_port, link.last = protocol, ends[4], time
        client, server = (ends[0], ends[1]), (ends[2], ends[3])
        of_server = class_of(state.networks, server, client, protocol)
        link.is_group, link.is_to_remote = of_server == GROUP, of_server == OUTSIDE
        link.is_from_remote = class_of(state.networks, client, server, TCP) == OUTSIDE
        _recall(state, number)
        state.link_index[slot] = number
    touch(state, number)
    return number


@kernel
def _admit(state: State, ends: Any, is_answered: bool) -> int:
    """A new link, or link 0 where a flood or sweep would otherwise fill the tables."""
    clock = state.clock[0]
    client, server = find_device(state, ends[0], ends[1]), find_device(state, ends[2], ends[3])
    is_crowded = state.sides[2 * client].new_links >= MAX_NEW_LINKS or (
        state.sides[2 * server + 1].new_links >= MAX_NEW_LINKS
        and not state.devices[client].is_real
        and not state.devices[client].baseline
    )
    number = 0
    if is_crowded and not is_answered:
        clock.unlinked += 1
        state.sides[2 * server + 1].is_crowded |= client == 0
        state.sides[2 * client].is_crowded |= server == 0
    else:
        number = clock.links
        clock.links += 1
        client, server = device_of(state, ends[0], ends[1]), device_of(state, ends[2], ends[3])
        state.sides[2 * client].new_links += 1
        state.sides[2 * server + 1].new_links += 1
    state.link_sides[CLIENT, number], state.link_sides[SERVER, number] = 2 * client, 2 * server + 1
    if number:
        chain(state.sides, state.links, state.link_sides, number)
    return number


@kernel
def _recall(state: State, number: int) -> None:
    """Note whether the model knows this client to use the link's peer, and its port."""
    link = state.links[number]
    baseline = state.devices[state.link_sides[CLIENT, number] >> 1].baseline
    peer = state.devices[state.link_sides[SERVER, number] >> 1].key
    service = service_number(link.protocol, link.dst_port)
    link.is_usual_peer = index_in(state.usual, key_of(USUAL_PEER, baseline, peer)) >= 0
    link.is_usual_port = index_in(state.usual, key_of(USUAL_PORT, baseline, service)) >= 0


@kernel
def touch(state: State, number: int) -> None:
    """Empty the link's windows that have closed, and list its sides as active."""
    clock, link = state.clock[0], state.links[number]
    if link.tick == clock.tick:
        return
    if link.tick < clock.starts[0]:
        link.attempts = link.calls = 0
        for scale in range(SHAPE[1]):
            if link.tick < clock.starts[scale]:
                clear(state.link_counts[number], link.used, scale)
    link.tick = clock.tick
    for role in range(2):
        row = state.link_sides[role, number]
        side = state.sides[row]
        if side.listed != ALL_LISTS and row > 1:
            state.devices[row >> 1].last = clock.tick
            for which in range(CHANGED + 1):
                if not side.listed >> which & 1:
                    state.lists[which, clock.listed[which]] = row
                    clock.listed[which] += 1
            side.listed = ALL_LISTS


@kernel
def clear(window: np.ndarray, features: int, scale: int) -> None:
    """`features` has a bit for each."""
    left = np.int64(features)
    while left:
        window[trailing_zeros(left), scale] = 0
        left &= left - 1


@entry
def recall_all(state: State) -> None:
    for number in range(1, state.clock[0].links):
        _recall(state, number)


@brief_entry
def fill_keys(parts: np.ndarray, keys: np.ndarray) -> None:
    """`key_of` for each row of (sort, owner, thing)."""
    for row in range(len(keys)):
        keys[row] = key_of(parts[row, 0], parts[row, 1], parts[row, 2])


def keys_of(sort: int, owners: object, things: object) -> np.ndarray:
    owners, things = np.asarray(owners), np.asarray(things)
    parts = np.empty((len(things), 3), np.int64)
    parts[:, 0], parts[:, 1], parts[:, 2] = sort, owners, things
    keys = np.empty(len(parts), np.int64)
    if len(keys):
        fill_keys(parts, keys)
    return keys


def address_keys(addresses: Iterable[str]) -> np.ndarray:
    halves = np.array([address_halves(address) for address in addresses], np.uint64).reshape(-1, 2)
    return keys_of(ADDRESS, halves[:, 0], halves[:, 1])


@lru_cache(maxsize=1 << 14)
def key_of_address(address: str) -> int:
    high, low = address_halves(address)
    return _address_key(np.uint64(high), np.uint64(low))


@brief_entry
def _address_key(high: Any, low: Any) -> int:
    return address_key(high, low)
