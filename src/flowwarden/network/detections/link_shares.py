"""What each link adds to a side's count, and how much of that habit or a label explains."""

import numpy as np

from flowwarden.incidents import window_features
from flowwarden.incidents.window_features import CLIENT, HOUR, MINUTE, SCALES, cell_name
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.windows.windows import Side, Windows
from flowwarden.text import SECOND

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


def is_allowed(knowledge: Knowledge, side: Side, feature: int, tick: int) -> bool:
    """Whether a label on this very side covers the feature, at every scale."""
    cells = (cell_name(side.role, feature, scale) for scale in range(len(SCALES)))
    allowances = np.array([knowledge.allowance(side.address, cell, tick) for cell in cells])
    limits, place = knowledge.limits, (side.baseline, side.role, feature)
    most = np.maximum(limits.low[place], limits.usual[place] + allowances)
    return bool(allowances.any() and (side.counts[feature] <= most).all())


class LinkShares:
    def __init__(self, windows: Windows, knowledge: Knowledge, side: Side) -> None:
        self._windows, self._knowledge, self._side = windows, knowledge, side
        # A long window still holds the links of an incident that is over.
        since = max(windows.starts[HOUR], windows.state.sides["cleared"].item(side.row))
        self.links = windows.links(side, since)
        self._unusual: dict[tuple[int, int], np.ndarray] = {}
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
        return shares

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
        return self._knowledge.allowance(address, cell, self._windows.tick)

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
