"""Addresses of the site that are in use, but were not learned."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import ip_address

import numpy as np

from flowwarden.incidents import window_features
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import Joining, Kind, Technique
from flowwarden.incidents.window_features import CLIENT
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import of_minute
from flowwarden.network.finding import Finding
from flowwarden.records import address_text

MAX_MET = 100_000
SIGNS_OF_USE = [
    window_features.CONNECTIONS,
    window_features.PUBLISHES,
    window_features.MQTT_CONNECTS,
]
NEW_DEVICE = Kind(
    "new-device",
    "a new device",
    advice=(
        "Match its address and name with your inventory and your DHCP leases.",
        "If nobody knows it, find its switch port or access point.",
    ),
    category="Misc activity",
    technique=Technique("T1200", "Hardware Additions"),
    joining=Joining.SITE_WIDE,
)


@dataclass
class SeenAddresses:
    keys: set[int] = field(default_factory=set)  # of the addresses that are not new any more


class NewDevices(Detection):
    name = "new devices"
    kinds = (NEW_DEVICE,)

    def __init__(self) -> None:
        self.state: SeenAddresses = SeenAddresses()

    def on_minutes(self, minutes: np.ndarray) -> Iterator[Finding]:
        met = self.state.keys
        is_stranger = (minutes["role"] == CLIENT) & (minutes["baseline"] == 0)
        for row in minutes[is_stranger & minutes["counts"][:, SIGNS_OF_USE].any(axis=1)]:
            if (key := int(row["key"])) in met or len(met) >= MAX_MET:
                continue
            met.add(key)
            address = address_text(row["high"], row["low"])
            # An attacker's incident says more than that it is new.
            if self._is_new(address) and not self.judge.involves(key):
                text = f"{address} is new here: it was not among the devices that were learned."
                reason = Reason("new_device", 1, 0, text, "fact", address)
                yield of_minute(row, NEW_DEVICE.name, reason)

    def _is_new(self, address: str) -> bool:
        """Only of the site's own networks: a cloud service's addresses change all the time."""
        is_known = address in self.knowledge.visitors or ip_address(address).is_link_local
        return self.knowledge.is_inside(address) and not is_known
