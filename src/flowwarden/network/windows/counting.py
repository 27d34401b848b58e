"""Adding to the windows of a link and of its two sides."""

import numpy as np

from flowwarden.incidents.window_features import CLIENT, FEATURES, SERVER, SHAPE
from flowwarden.jit import kernel
from flowwarden.network.windows.window_state import State

PER_SERVICE = sum(feature.per_service << index for index, feature in enumerate(FEATURES))


@kernel
def add(state: State, link: int, feature: int, amount: float) -> None:
    add_to(state, link, feature, amount, SHAPE[1])


@kernel
def add_first(state: State, link: int, feature: int, last_seen: int) -> None:
    """Count something once in each window that began after it was last seen."""
    scales = 0
    while scales < SHAPE[1] and last_seen < state.clock[0].starts[scales]:
        scales += 1
    if scales:
        add_to(state, link, feature, 1, scales)


@kernel
def add_to(state: State, link: int, feature: int, amount: float, scales: int) -> None:
    """Add to that many windows, from the shortest. A link's count never falls below zero."""
    client, server = state.link_sides[CLIENT, link], state.link_sides[SERVER, link]
    of_link, of_client = state.link_counts[link, feature], state.counts[client, feature]
    of_server = state.counts[server, feature]
    for scale in range(scales):
        step = np.float32(amount)
        if step < 0:
            step = max(step, -of_link[scale])
        of_link[scale] += step
        of_server[scale] += step
        if PER_SERVICE >> feature & 1:
            of_client[scale] = max(of_client[scale], of_link[scale])
        else:
            of_client[scale] += step
    state.links[link].used |= 1 << feature
    state.sides[client].changed |= 1 << feature
    state.sides[server].changed |= 1 << feature


@kernel
def set_level(state: State, link: int, feature: int, scale: int, level: float) -> None:
    state.link_counts[link, feature, scale] = level
    state.links[link].used |= 1 << feature


@kernel
def lift(state: State, side: int, feature: int, scale: int, level: float) -> None:
    state.counts[side, feature, scale] = max(state.counts[side, feature, scale], np.float32(level))
    state.sides[side].changed |= 1 << feature
