"""The windows as Python sees them."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowwarden.network.addresses import Networks
from flowwarden.network.windows import upkeep
from flowwarden.network.windows.key_index import follow_chain, keys_to_rows, row_of
from flowwarden.network.windows.lookup import (
    USUAL_PEER,
    USUAL_PORT,
    address_keys,
    keys_of,
    recall_all,
)
from flowwarden.network.windows.window_clock import (
    BATCH_DONE,
    CLOSING,
    TABLE_FULL,
    TICK_DONE,
    advance,
)
from flowwarden.network.windows.window_state import new_state
from flowwarden.records import Batch, EventKind, address_text, end_to_end

MAX_TEXT = 256  # bytes kept of a topic, a client id or another name
_KINDS = {kind.value: kind for kind in EventKind}


class Peer(NamedTuple):
    """A service that a device uses."""

    address: str
    protocol: int
    port: int


class Sighting(NamedTuple):
    """A name that a device has not used for an hour, or ever."""

    time: int
    kind: EventKind
    address: str
    key: int
    baseline: int
    text: str  # for HARDWARE, the MAC address
    detail: str  # for CONNECT, the user name
    server: str
    src_port: int
    dst_port: int
    protocol: int = 0
    vlan: int = 0
    code: int = 0  # for HARDWARE, a `Claim`


@dataclass
class JudgedTick:
    """What has happened since the kernel last returned."""

    tick: int  # the latest that is complete
    closed: np.ndarray
    sightings: list[Sighting]
    reports: list[int]  # sides, servers first


@dataclass
class Side:
    """A device as client or as server, with its open windows less what has been dealt with."""

    row: int
    key: int
    address: str
    role: int
    baseline: int
    counts: np.ndarray
    is_crowded: bool  # It has more peers than links.


@dataclass
class Links:
    """Some links of one side, oldest first."""

    numbers: np.ndarray
    peers: np.ndarray  # the device at the other end of each
    rows: np.ndarray  # a copy of theirs in the table

    @cached_property
    def ticks(self) -> np.ndarray:
        return self.rows["tick"].copy()


class Windows:
    def __init__(self) -> None:
        self.state = new_state()
        self.clock = self.state.clock[0]
        self._tick, self._starts = self.state.clock["tick"], self.clock["starts"]  # views
        self._found = np.empty(len(self.state.links), np.int64)

    @property
    def tick(self) -> int:
        return self._tick.item()

    @property
    def starts(self) -> list[int]:
        """The ticks at which the open windows began."""
        return self._starts.tolist()

    @property
    def devices(self) -> np.ndarray:
        return self.state.devices[: self.clock["devices"]]

    def expect(
        self,
        limits: Sequence[np.ndarray],
        addresses: Sequence[str],
        peers: Iterable[Sequence[Peer]],
    ) -> None:
        """Take a model's two levels of limits.

        Baseline n + 1 is that of `addresses[n]`, who uses `peers[n]`.
        """
        keys = address_keys(addresses)
        order = np.argsort(keys)
        used = [(baseline, peer) for baseline, some in enumerate(peers, 1) for peer in some]
        owners = [baseline for baseline, _ in used]
        usual = (
            keys_of(USUAL_PEER, owners, address_keys(peer.address for _, peer in used)),
            keys_of(USUAL_PORT, owners, [peer.protocol << 16 | peer.port for _, peer in used]),
        )
        self.state = self.state._replace(
            limits=np.ascontiguousarray(limits[0], np.float32),
            higher_limits=np.ascontiguousarray(limits[1], np.float32),
            known=np.array([keys[order], order + 1], np.int64),
            usual=np.sort(np.concatenate(usual)),
        )
        baselines = dict(zip(keys.tolist(), range(1, len(keys) + 1), strict=True))
        self.devices["baseline"] = [baselines.get(key, 0) for key in self.devices["key"].tolist()]
        if self.clock["links"] > 1:
            recall_all(self.state)

    def use_networks(self, inside: Networks) -> None:
        self.state = self.state._replace(networks=inside.table)

    def take(self, batch: Batch) -> Iterator[JudgedTick]:
        clock = self.clock
        clock["next_activity"] = clock["next_event"] = 0
        status, closed = None, (no_windows := self.state.closed[:0])
        while status != BATCH_DONE:
            status = advance(self.state, batch.activity, batch.events, batch.text, batch.watermark)
            if count := clock["closed"]:
                clock["closed"], rows = 0, self.state.closed[:count]
                closed = end_to_end(closed, rows)
            if status == CLOSING:  # The caller gets a window's end whole.
                continue
            yield JudgedTick(
                tick=self.tick - (status != TICK_DONE),
                closed=closed,
                sightings=self._sightings(batch) if clock["sightings"] else [],
                reports=self._reports() if clock["reports"] else [],
            )
            closed, clock["sightings"], clock["reports"] = no_windows, 0, 0
            if status == TABLE_FULL:
                upkeep.sweep(self.state)

    def _reports(self) -> list[int]:
        rows = self.state.reports[: self.clock["reports"]]
        return rows[np.lexsort((self.state.devices["key"][rows >> 1], ~rows & 1))].tolist()

    def _sightings(self, batch: Batch) -> list[Sighting]:
        rows = self.state.sightings[: self.clock["sightings"]]
        events, devices = batch.events.take(rows["event"]), self.state.devices.take(rows["device"])

        text = batch.text.data

        def texts(name: str) -> list[str]:
            sizes = np.minimum(events[f"{name}_size"], MAX_TEXT)
            if name == "detail":
                sizes[events["kind"] != EventKind.CONNECT] = 0  # A body goes no further.
            spans = zip(events[f"{name}_start"].tolist(), sizes.tolist(), strict=True)
            return [str(text[at : at + n], errors="replace") if n else "" for at, n in spans]

        def addresses(end: str) -> Iterator[str]:
            return map(address_text, events[f"{end}_high"].tolist(), events[f"{end}_low"].tolist())

        names = texts("text")
        claims = np.flatnonzero(events["kind"] == EventKind.HARDWARE.value)
        for index, mac in zip(claims.tolist(), events["value"][claims].tolist(), strict=True):
            names[index] = mac.to_bytes(6).hex(":")
        return list(
            map(
                Sighting,
                events["time"].tolist(),
                map(_KINDS.__getitem__, events["kind"].tolist()),
                addresses("src"),
                devices["key"].tolist(),
                devices["baseline"].tolist(),
                names,
                texts("detail"),
                addresses("dst"),
                events["src_port"].tolist(),
                events["dst_port"].tolist(),
                events["protocol"].tolist(),
                events["vlan"].tolist(),
                events["code"].tolist(),
            )
        )

    def address(self, device: int) -> str:
        devices = self.state.devices
        return address_text(devices["high"].item(device), devices["low"].item(device))

    def addresses(self, devices: np.ndarray) -> Iterator[str]:
        rows = self.state.devices.take(devices)
        return map(address_text, rows["high"].tolist(), rows["low"].tolist())

    def find(self, key: int) -> int:
        """The device that has this key; 0 if it has been dropped."""
        return row_of(self.state.device_index, self.state.devices, key, self.clock["seed"])

    def devices_of(self, keys: Set[int]) -> np.ndarray:
        """Those of these keys that are still in the table, in the order in which they came."""
        rows = np.fromiter(keys, np.int64, len(keys))
        keys_to_rows(self.state.device_index, self.state.devices, rows, self.clock["seed"])
        return np.sort(rows[rows > 0])

    def real_devices(self, keys: Set[int]) -> np.ndarray:
        """Of those, the ones that were learned or have talked."""
        devices, rows = self.state.devices, self.devices_of(keys)
        return rows[devices["is_real"][rows] | (devices["baseline"][rows] > 0)]

    def side(self, row: int) -> Side:
        key, high, low, *_, baseline, _ = self.state.devices.item(row >> 1)
        side, address = self.state.sides[row], address_text(high, low)
        counts = self.counts_of(row) if side["has_handled"] else self.state.counts[row]
        return Side(row, key, address, row & 1, baseline, counts.astype(float), side["is_crowded"])

    def counts_of(self, rows: int | np.ndarray) -> np.ndarray:
        return np.maximum(self.state.counts[rows] - self.state.handled[rows], 0)

    def links(self, side: Side, since: int | None = None) -> Links:
        """Those that were active since a tick, or else in the longest window."""
        state, since = self.state, self.starts[-1] if since is None else since
        latest = state.sides["latest_link"].item(side.row)
        count = follow_chain(state.links, latest, side.role, since, self._found)
        numbers = self._found[:count][::-1].copy()
        return Links(
            numbers, state.link_sides[1 - side.role][numbers] >> 1, state.links.take(numbers)
        )

    def link_counts(self, links: Links, feature: int, scale: int) -> np.ndarray:
        is_open = links.ticks >= self.starts[scale]
        return self.state.link_counts[:, feature, scale][links.numbers] * is_open

    def follow(self, row: int, scale: int) -> None:
        """Have the side reported at each end of a window of this scale; 0 for no longer."""
        side = self.state.sides[row]
        self.clock["followed"] += bool(scale) - bool(side["followed"])
        side["followed"] = scale

    def report_again(self, row: int, seconds: int) -> None:
        self.state.sides[row]["next_report"] = self.tick + seconds

    def mark_handled(self, row: int, features: Sequence[int] = ()) -> None:
        """Count these features, or else all, from zero again, as far as limits go."""
        cells = row, features or slice(None)
        self.state.handled[cells] = self.state.counts[cells]
        side = self.state.sides[row]
        side["has_handled"] = True
        others = ~sum(1 << feature for feature in features) if features else 0
        side["over"] &= others
        side["far_over"] &= others
