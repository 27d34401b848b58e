"""Who is behind a side's count."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from flowwarden.incidents import window_features
from flowwarden.incidents.incident import MAX_LISTED
from flowwarden.incidents.lessons import ANY_TARGET
from flowwarden.incidents.sample_flows import MAX_SAMPLES, sample_flow
from flowwarden.incidents.window_features import (
    CLIENT,
    DEAD_PORTS,
    FEATURES,
    HOUR,
    MINUTE,
    PEERS,
    PROBED_HOSTS,
    SCALES,
    cell_name,
)
from flowwarden.network.addresses import Networks
from flowwarden.network.finding import Parties
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.network.windows.windows import Links, Side, Windows
from flowwarden.records import ARP
from flowwarden.text import SECOND

MAIN_SHARE = 0.9
MAX_SERVICES = 8
_OF_A_FLOW = ["opened", "first", "src_port", "dst_port", "protocol"]


@dataclass
class Blame:
    others: Parties
    devices: np.ndarray  # those that are listed
    start: int
    end: int
    services: set[tuple[int, int]]
    flows: list[dict[str, Any]]


def blame(
    windows: Windows, side: Side, links: Links, shares: np.ndarray, cell: tuple[int, int]
) -> Blame | None:
    """The peers that have the larger `shares` of a (feature, scale), leaving out bystanders."""
    feature, scale = cell
    indexes = shares.nonzero()[0]
    if not len(indexes):
        return _unlinked_crowd(windows, side, cell) if side.is_crowded else None
    if len(indexes) > 1:
        groups = _services(links.rows) if feature == PROBED_HOSTS else links.peers
        indexes = indexes[_is_main(groups[indexes], shares[indexes])]
        indexes = indexes[np.lexsort((links.rows["first"][indexes], -shares[indexes]))]
    rows, peers = links.rows.take(indexes), links.peers[indexes]
    listed = _first_distinct(peers, MAX_LISTED)
    addresses = dict(zip(listed.tolist(), windows.addresses(listed), strict=True))
    others = Parties(
        set(windows.state.devices["key"][peers].tolist()),
        list(addresses.values()),
        int(side.counts[PEERS, HOUR]) if side.is_crowded and len(peers) > MAX_LISTED else 0,
    )
    services = _first_distinct(np.sort(_services(rows)), MAX_SERVICES).tolist()
    samples = zip(
        peers[:MAX_SAMPLES].tolist(), rows[_OF_A_FLOW][:MAX_SAMPLES].tolist(), strict=True
    )
    return Blame(
        others,
        listed,
        *_span(windows, side, rows, scale),
        {divmod(service, 1 << 16) for service in services},
        [_flow(side, addresses[peer], row) for peer, row in samples if row[-1] != ARP],
    )


def _unlinked_crowd(windows: Windows, side: Side, cell: tuple[int, int]) -> Blame:
    """Past the limit on links a flood is still counted, though its peers are not known."""
    start, end = windows.starts[cell[1]] * SECOND, _end_of_burst(windows, side)
    crowd = Parties(estimate=int(side.counts[PEERS, HOUR]))
    return Blame(crowd, np.zeros(0, int), start, max(start, end), set(), [])


def _end_of_burst(windows: Windows, side: Side) -> int:
    return (int(windows.state.sides["last_burst"][side.row]) + 1) * SECOND


def main_peers(peers: np.ndarray, shares: np.ndarray) -> np.ndarray:
    peers = peers[shares > 0]
    return peers[_is_main(peers, shares[shares > 0])] if len(peers) > 1 else peers


def _first_distinct(values: np.ndarray, most: int) -> np.ndarray:
    firsts = dict.fromkeys(values[:most].tolist())
    if len(firsts) < most < len(values) and (values != values[0]).any():
        firsts = dict.fromkeys(values.tolist())
    return np.array(list(islice(firsts, most)))


def _services(rows: np.ndarray) -> np.ndarray:
    return rows["protocol"].astype(np.int64) << 16 | rows["dst_port"]


def _is_main(groups: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The groups that make up most of the total, and all that are of their order of size."""
    if (groups == groups[0]).all():
        return np.ones(len(groups), bool)
    _, group = np.unique(groups, return_inverse=True)
    totals = np.bincount(group, shares)
    ranked = np.sort(totals)[::-1]
    smallest = ranked[np.searchsorted(np.cumsum(ranked), MAIN_SHARE * ranked.sum())]
    return totals[group] >= smallest / 4


def _span(windows: Windows, side: Side, rows: np.ndarray, scale: int) -> tuple[int, int]:
    # A link with an ordinary past says nothing about when this began.
    opened, firsts, is_usual = windows.starts[scale] * SECOND, rows["first"], rows["is_usual_port"]
    has_past = is_usual | (firsts < opened - SCALES[scale] * SECOND)
    start = int(np.maximum(firsts, opened * has_past).min())
    end = int(rows["last"].max())
    # Nor does its last packet say when a burst ended.
    burst = _end_of_burst(windows, side)
    if side.is_crowded:
        end = max(end, burst)
    elif burst > windows.starts[MINUTE] * SECOND and is_usual.all():
        end = min(end, burst)
    return min(start, end), end


def _flow(side: Side, peer: str, link: tuple[int, ...]) -> dict[str, Any]:
    opened, first, src_port, dst_port, protocol = link
    ends = (side.address, peer) if side.role == CLIENT else (peer, side.address)
    return sample_flow(opened or first, ends, (src_port, dst_port), protocol)


# When a server comes back, each of its clients may do this much more than it otherwise would.
RECONNECTING = {
    window_features.CONNECTIONS: 3,
    window_features.SESSIONS: 3,
    window_features.BROKER_SESSIONS: 3,
    window_features.PEERS: 1,
    window_features.OPEN_CONNECTIONS: 3,
    window_features.MQTT_CONNECTS: 3,
    window_features.SUBSCRIPTIONS: 20,
    window_features.PUBLISHES: 50,
}


class LinkShares:
    def __init__(self, windows: Windows, knowledge: Knowledge, side: Side) -> None:
        self._windows, self._knowledge, self._side = windows, knowledge, side
        # A long window still holds the links of an incident that is over.
        since = max(windows.starts[HOUR], windows.state.sides["cleared"].item(side.row))
        self.links = windows.links(side, since)
        self._unusual: dict[tuple[int, int], np.ndarray] = {}
        self._is_labelled = side.role == CLIENT and side.key in knowledge.excused
        self._labelled: dict[str, np.ndarray] = {}  # by client, which links are its own
        if side.role != CLIENT and knowledge.excused:
            keys = windows.state.devices["key"][self.links.peers]
            labelled = knowledge.excused.keys() & keys.tolist()
            self._labelled = {knowledge.excused[key]: keys == key for key in labelled}

    def of(self, feature: int, scale: int, less_excused: bool) -> np.ndarray:
        """For a server, only what is beyond the usual for each client."""
        if (shares := self._unusual.get((feature, scale))) is None:
            shares = self._windows.link_counts(self.links, feature, scale)
            if self._side.role != CLIENT:
                shares = np.maximum(shares - self._usual(feature, scale), 0)
            self._unusual[feature, scale] = shares
        for address, is_its in self._labelled.items() if less_excused else ():
            shares = np.maximum(shares - is_its * self._allowance(address, feature, scale), 0)
        if less_excused and self._is_labelled and self._strays(feature, scale):
            shares = self._elsewhere(feature, scale)
        return shares

    def is_allowed(self, feature: int) -> bool:
        """Whether a label on this very side covers the feature, at every scale."""
        side, scales = self._side, range(len(SCALES))
        allowances = np.array([self._own_allowance(feature, scale, ()) for scale in scales])
        limits, cell = self._knowledge.limits, (side.baseline, side.role, feature)
        most = np.maximum(limits.low[cell], limits.usual[cell] + allowances)
        if not (allowances.any() and (side.counts[feature] <= most).all()):
            return False
        return not (self._is_labelled and any(self._strays(feature, scale) for scale in scales))

    def _strays(self, feature: int, scale: int) -> bool:
        """Whether a client is over its limit even without the targets that its labels name."""
        side, limits = self._side, self._knowledge.limits
        cell = side.baseline, CLIENT, feature, scale
        anywhere = self._own_allowance(feature, scale, ANY_TARGET)
        most = max(limits.low[cell], limits.usual[cell] + anywhere)
        if side.counts[feature, scale] <= most:
            return False
        elsewhere = self._elsewhere(feature, scale)
        if FEATURES[feature].per_service or feature == DEAD_PORTS:  # of its busiest target
            elsewhere = np.bincount(np.unique(self.links.peers, return_inverse=True)[1], elsewhere)
            return bool(elsewhere.max(initial=0) > most)
        return bool(elsewhere.sum() > most)

    def _elsewhere(self, feature: int, scale: int) -> np.ndarray:
        """A client's shares, less those of the targets towards which they are excused."""
        windows, lessons = self._windows, self._knowledge.lessons
        cell = cell_name(CLIENT, feature, scale)
        named = lessons.targets(self._side.address, cell, windows.tick * SECOND) if lessons else []
        devices, peers = windows.state.devices, self.links.peers
        is_named = np.isin(
            devices["key"][peers], [key_of_address(t) for t in named if "/" not in t]
        )
        if networks := [target for target in named if "/" in target]:
            is_named |= Networks(networks).hold(devices["high"][peers], devices["low"][peers])
        return windows.link_counts(self.links, feature, scale) * ~is_named

    def _own_allowance(self, feature: int, scale: int, targets: Sequence[str]) -> float:
        side, cell = self._side, cell_name(self._side.role, feature, scale)
        return self._knowledge.allowance(side.address, cell, self._windows.tick, targets)

    def are_small(self, feature: int, scales: list[int], less_excused: bool) -> bool:
        side = self._side
        limits = self._knowledge.limits.low[side.baseline, side.role, feature]
        return not side.is_crowded and all(
            self.of(feature, scale, less_excused).sum() <= limits[scale] / 2 for scale in scales
        )

    def has_excused(self, feature: int) -> bool:
        """Whether a label covers any client's part in the count."""
        shares = self.of(feature, HOUR, less_excused=False)
        return any(
            self._allowance(address, feature, HOUR) and shares[is_its].any()
            for address, is_its in self._labelled.items()
        )

    def _allowance(self, address: str, feature: int, scale: int) -> float:
        cell = cell_name(CLIENT, feature, scale)
        return self._knowledge.allowance(address, cell, self._windows.tick, [self._side.address])

    def _usual(self, feature: int, scale: int) -> np.ndarray | float:
        windows, knowledge, rows = self._windows, self._knowledge, self.links.rows
        usual: np.ndarray | float = 0.0
        if knowledge.model.knows_site:
            baselines = windows.state.devices["baseline"][self.links.peers]
            peaks = knowledge.limits.usual[baselines, CLIENT, feature, scale] * (baselines > 0)
            usual = knowledge.model.margin * peaks
        if feature in RECONNECTING:
            opened = (windows.starts[scale] - SCALES[MINUTE]) * SECOND
            is_regular = rows["is_usual_port"] | (rows["is_answered"] & (rows["first"] < opened))
            usual = usual + is_regular * RECONNECTING[feature]
        return usual
