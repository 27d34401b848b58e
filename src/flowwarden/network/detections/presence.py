"""Devices that are new on the site, and regular ones that have fallen silent."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from flowwarden.incidents import window_features
from flowwarden.incidents.evidence_table import Circumstance, Evidence, Join
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import Kind, Technique
from flowwarden.incidents.window_features import CLIENT
from flowwarden.network.addresses import LINK_LOCAL, Networks
from flowwarden.network.baselines.site_profiles import PAUSES_WAITED
from flowwarden.network.detection import Detection
from flowwarden.network.detections.facts import observed, of_minute
from flowwarden.network.finding import Finding
from flowwarden.records import address_text
from flowwarden.text import SECOND, duration

_LINK_LOCAL = Networks(LINK_LOCAL)  # MAC addresses are among them.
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
)
NEW_ADDRESS = Evidence(
    "new_device",
    "An address of the site is in use that the model does not know.",
    NEW_DEVICE,
    join=Join.SITE,
)


@dataclass
class SeenAddresses:
    keys: set[int] = field(default_factory=set)  # of the addresses that are not new any more
    macs: set[str] = field(default_factory=set)  # of the devices that were reported


class NewDevices(Detection):
    name = "new devices"
    evidence = (NEW_ADDRESS,)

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
            if not self._is_new(address) or self.judge.involves(key):
                continue
            # A device that restarts again and again may get another lease each time.
            if (mac := self.judge.mac_of(address) or address) not in self.state.macs:
                self.state.macs.add(mac)
                text = f"{address} is new here: it was not among the devices that were learned."
                reason = Reason("new_device", 1, 0, text, "fact", address)
                yield of_minute(NEW_ADDRESS, row, reason)

    def _is_new(self, address: str) -> bool:
        """Only of the site's own networks: a cloud service's addresses change all the time."""
        is_known = address in self.knowledge.visitors or address in _LINK_LOCAL
        return self.knowledge.is_inside(address) and not is_known


SILENCE = Kind(
    "silence",
    "a silent device",
    advice=(
        "Check the device's power, battery and link.",
        "Look for a new device that uses its address or its client id.",
    ),
    category="Misc activity",
    technique=Technique("T0826", "Loss of Availability"),
)
A_PERSONS = Circumstance(
    "a_persons",
    "A person uses the device, judging by its many changing peers, so it sleeps and works at any "
    "time.",
)
SILENT_DEVICE = Evidence(
    "silence",
    "A regular device sends nothing for three times its longest pause, while others are heard.",
    SILENCE,
    join=Join.SITE,
    unless=(A_PERSONS,),
)


@dataclass
class LastHeard:
    # Silence is counted in minutes in which the site was heard, so a gap in the capture is none.
    heard: int = 0
    addresses: list[str] = field(default_factory=list)  # of the model's devices
    # By baseline: that count when the device was last heard, or 0, and the start of that minute.
    last_heard: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    last_start: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))


class Silence(Detection):
    name = "silence"
    evidence = (SILENT_DEVICE,)

    def __init__(self) -> None:
        self.state: LastHeard = LastHeard()

    def on_model(self) -> None:
        state = self.state
        rows = {address: row for row, address in enumerate(state.addresses, 1)}
        state.addresses = list(self.knowledge.baselines)
        before = [0, *(rows.get(address, 0) for address in state.addresses)]
        state.last_heard[0] = 0
        state.last_heard, state.last_start = state.last_heard[before], state.last_start[before]

    def rewind(self) -> None:
        self.state.last_heard[:] = 0

    def on_minutes(self, minutes: np.ndarray) -> Iterator[Finding]:
        state, patience = self.state, self.knowledge.patience
        if not patience.any():
            return
        # Others may still be calling a device that is dead.
        is_alive = (minutes["role"] == CLIENT) | (
            minutes["counts"][:, window_features.DOWNLOAD] > 0
        )
        starts, indexes = np.unique(minutes["start"], return_inverse=True)
        before, state.heard = state.heard, state.heard + len(starts)
        is_alive &= patience[minutes["baseline"]] > 0
        earlier = np.flatnonzero(state.last_heard * patience)
        # Every time that a regular device was heard, by device and in order, from its last before.
        rows = np.r_[earlier, minutes["baseline"][is_alive]]
        heard = np.r_[state.last_heard[earlier], before + 1 + indexes[is_alive]]
        since = np.r_[state.last_start[earlier], minutes["start"][is_alive]]
        order = np.argsort(rows, kind="stable")
        rows, heard, since = rows[order], heard[order], since[order]
        is_last = np.diff(rows, append=-1) != 0
        again = np.where(is_last, state.heard + 1, np.roll(heard, -1))
        due = heard + patience[rows]
        state.last_heard[rows[is_last]] = heard[is_last]
        state.last_start[rows[is_last]] = since[is_last]
        for at in np.flatnonzero((before < due) & (due < again)).tolist():
            span = int(since[at]) + 60, int(starts[due[at] - before - 1]) + 60
            finding = _silence(state.addresses[rows[at] - 1], *span, int(due[at] - heard[at]))
            if self.judge.habits.is_a_persons(finding.device):
                finding.circumstances.add(A_PERSONS.name)
            yield finding


def _silence(address: str, start: int, end: int, patience: int) -> Finding:
    usual = 60 * patience // PAUSES_WAITED
    text = (
        f"{address} has been silent for {duration(end - start)} while others were heard; "
        f"it usually pauses for under {duration(usual)}."
    )
    reason = Reason("silence", end - start, usual, text, "fact", address, "seconds")
    return observed(SILENT_DEVICE, end - 1, reason, (start * SECOND, end * SECOND))
