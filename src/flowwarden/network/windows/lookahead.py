"""Fetching what the coming rows will look up. It changes no result.

A look-up reads an index and then a row of its table, so each is fetched in a step of its own.
"""

import numpy as np

from flowwarden.jit import kernel
from flowwarden.kernels.hashing import mix
from flowwarden.network.fetching import AHEAD, fetch_start
from flowwarden.network.windows.event_counts import PUBLISH
from flowwarden.network.windows.key_index import first_slot
from flowwarden.network.windows.lookup import NAME, PAIR, address_key, key_of, link_key
from flowwarden.network.windows.window_state import State
from flowwarden.packets.wire import CACHE_LINE, prefetch
from flowwarden.records import OPENED


@kernel
def _fetch(index: np.ndarray, table: np.ndarray, key: int, seed: int, step: int) -> None:
    slot = first_slot(index, key, seed)
    if step == 1:
        prefetch(table[index[slot]], CACHE_LINE + 1)
    else:
        fetch_start(index[slot:])


@kernel
def fetch_for_activity(state: State, activity: np.ndarray, place: int) -> None:
    seed = state.clock[0].seed
    for step in range(1, 3):
        row = activity[min(place + step * AHEAD, len(activity) - 1)]
        ends = (row.src_high, row.src_low, row.dst_high, row.dst_low, np.int64(row.dst_port))
        link = link_key(ends, row.protocol)
        _fetch(state.link_index, state.links, link, seed, step)
        if row.marks & OPENED:
            client = address_key(row.src_high, row.src_low)
            pair = key_of(PAIR, client, address_key(row.dst_high, row.dst_low))
            _fetch(state.device_index, state.devices, client, seed, step)
            _fetch(state.tally_index, state.tallies, pair, seed, step)


@kernel
def fetch_for_events(state: State, events: np.ndarray, place: int) -> None:
    for step in range(1, 3):
        event = events[min(place + step * AHEAD, len(events) - 1)]
        if event.kind == PUBLISH:
            client = address_key(event.src_high, event.src_low)
            topic = key_of(NAME, client, mix(event.text_hash, PUBLISH))
            _fetch(state.tally_index, state.tallies, topic, state.clock[0].seed, step)
