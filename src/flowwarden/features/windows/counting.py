"""Adding to the windows of a link and of its two sides."""

import numpy as np

from flowwarden.features.windows.declared import CLIENT, FEATURES, SERVER, SHAPE
from flowwarden.features.windows.state import State
from flowwarden.jit import kernel

PER_SERVICE = sum(feature.per_service << place for place, feature in enumerate(FEATURES))


@kernel
def add(state: State, link: int, feature: int, amount: float) -> None:
    for scale in range(SHAPE[1]):
        add_at(state, link, feature, scale, amount)


@kernel
def add_first(state: State, link: int, feature: int, last_seen: int) -> None:
    """Count something once in each window that began after it was last seen."""
    for scale in range(SHAPE[1]):
        if last_seen < state.clock[0].starts[scale]:
            add_at(state, link, feature, scale, 1)


@kernel
def add_at(state: State, link: int, feature: int, scale: int, amount: float) -> None:
    client, server = state.link_sides[CLIENT, link], state.link_sides[SERVER, link]
    step = np.float32(amount)
    state.link_counts[link, feature, scale] += step
    state.counts[server, feature, scale] += step
    state.sides[server].changed |= 1 << feature
    if PER_SERVICE >> feature & 1:
        lift(state, client, feature, scale, state.link_counts[link, feature, scale])
    else:
        state.counts[client, feature, scale] += step
        state.sides[client].changed |= 1 << feature


@kernel
def lift(state: State, side: int, feature: int, scale: int, level: float) -> None:
    state.counts[side, feature, scale] = max(state.counts[side, feature, scale], np.float32(level))
    state.sides[side].changed |= 1 << feature
