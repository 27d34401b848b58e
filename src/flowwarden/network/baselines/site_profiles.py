"""Which addresses get a baseline of their own, and what is known of each."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from flowwarden.network.addresses import Networks
from flowwarden.network.baselines.episodes import THROUGHOUT, Episode
from flowwarden.network.baselines.site_model import Profile
from flowwarden.network.baselines.site_notes import SiteNotes
from flowwarden.network.habit_table import TOPIC, HabitTable
from flowwarden.network.windows.windows import Peer, Windows
from flowwarden.protocols.mqtt.mqtt_rules import MQTT_PORT, MQTT_TLS_PORT
from flowwarden.records import ARP, address_text
from flowwarden.text import SECOND

MAX_PEERS = 256
PAUSES_WAITED = 3  # times its longest pause, before a regular device counts as silent
SETTLED = 600  # seconds from a device's first minute to its last, for a baseline of its own
NEAR = 60  # seconds round an episode that count as part of it


class ProfileBuilder:
    def __init__(
        self,
        notes: SiteNotes,
        windows: Windows,
        inside: Networks,
        left_out: list[Episode],
        habits: HabitTable,
    ) -> None:
        self._notes = notes
        self._spans: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by source
        for episode in left_out:
            for key in episode.sources:
                self._spans[key].append((episode.start - NEAR, episode.end + NEAR))
        self._peers = self._answering_services(windows)
        # Strangers are no devices, but the clients of a broker in the cloud are, wherever they are.
        self._is_device = inside.hold(notes.roster["high"], notes.roster["low"])
        self._is_device |= [
            any(peer.port in (MQTT_PORT, MQTT_TLS_PORT) for peer in self._peers.get(key, ()))
            or bool(habits.of(address_text(high, low), TOPIC))
            for high, low, key in notes.roster[["high", "low", "key"]].tolist()
        ]
        self.rows = self._settled_rows()  # of the roster, in the order of the profiles

    def suspect_spans(self, key: int) -> list[tuple[int, int]]:
        return self._spans.get(key, [])

    def was_suspect(self, key: int, *ticks: int) -> bool:
        """Whether all these times of a device were ones at which it attacked."""
        spans = self.suspect_spans(key)
        return all(any(start <= tick <= end for start, end in spans) for tick in ticks)

    def profiles(self, name_of: Callable[[str], str]) -> list[Profile]:
        profiles, notes = [], self._notes
        for high, low, key, first, last, minutes, latest, pause in notes.roster[self.rows].tolist():
            address, peers = address_text(high, low), sorted(self._peers.get(key, []))
            profile = Profile(address, name_of(address), first, last, peers=peers)
            pause = max(pause, notes.heard - latest)
            is_regular = pause <= notes.heard / 10 and minutes * pause >= notes.heard / 2
            if peers and minutes >= 10 and is_regular:
                profile.patience = PAUSES_WAITED * max(pause, 2)
            profiles.append(profile)
        return profiles

    def visitors(self) -> list[str]:
        is_visitor = self._is_device.copy()
        is_visitor[self.rows] = False
        others = self._notes.roster[is_visitor][["key", "high", "low"]].tolist()
        return sorted(address_text(high, low) for key, high, low in others if self._peers.get(key))

    def _settled_rows(self) -> np.ndarray:
        notes, roster = self._notes, self._notes.roster
        lasted = roster["last"] - roster["first"] >= min(SETTLED, notes.seconds / 2)
        is_recent = roster["last"] >= min(notes.peaks.blocks)
        rows = [
            row
            for row in np.flatnonzero(self._is_device & lasted & is_recent).tolist()
            if row and not self._came_to_attack(*roster[["key", "first", "last"]][row].tolist())
        ]
        return np.array(sorted(rows, key=lambda row: roster[["high", "low"]][row].tolist()), int)

    def _came_to_attack(self, key: int, first: int, last: int) -> bool:
        """An attack's connections linger after its counts have stopped growing."""
        spans = self._spans.get(key, ())
        is_lingering = any(start <= last <= end + SETTLED for start, end in spans)
        return self.was_suspect(key, first) and is_lingering

    def _answering_services(self, windows: Windows) -> dict[int, list[Peer]]:
        """By its key, the services that answered each client, or that it has always tried."""
        links = windows.state.links[: windows.clock["links"]]
        clients, servers = windows.state.link_sides[:, : len(links)] >> 1
        keys = windows.devices["key"][clients]
        lasts = np.maximum(links["last"], links["first"] + links["lasted"])
        is_lasting = lasts - links["first"] > THROUGHOUT * self._notes.seconds * SECOND
        is_used = (links["is_answered"] | is_lasting) & (links["protocol"] != ARP)
        numbers = np.flatnonzero(is_used & (self._notes.rows_of(keys) > 0))
        numbers = numbers[np.lexsort((links["key"][numbers], -lasts[numbers]))]
        facts = links[["protocol", "dst_port", "first"]][numbers].tolist()
        peers: dict[int, list[Peer]] = {}
        for key, server, (protocol, port, first), last in zip(
            keys[numbers].tolist(),
            servers[numbers].tolist(),
            facts,
            lasts[numbers].tolist(),
            strict=True,
        ):
            known = peers.setdefault(key, [])
            if len(known) < MAX_PEERS and not self.was_suspect(
                key, first // SECOND, last // SECOND
            ):
                known.append(Peer(windows.address(server), protocol, port))
        return peers
