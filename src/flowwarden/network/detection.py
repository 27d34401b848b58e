"""What a detection is. Every method has a default, so one overrides only what it needs.

The same traffic must give the same findings however it is cut into batches. `on_batch` runs ahead
of the judge's clock, so it may use the model and its own state, but nothing of `judge`. To use
the habits or the windows, keep what was seen until `on_tick`. `check_detection` tests it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from flowwarden.incidents.evidence_table import Evidence
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.kinds import Kind
from flowwarden.network.finding import Finding
from flowwarden.network.habit_table import HabitTable
from flowwarden.network.identities.address_book import AddressBook
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.windows.windows import Sighting, Windows
from flowwarden.records import Batch


@dataclass(frozen=True)
class JudgeView:
    """What a detection may ask of its judge."""

    windows: Windows
    addresses: AddressBook
    name_of: Callable[[str], str]  # what an address is called
    involves: Callable[[int], bool]  # whether the address of this key is in an open incident
    own_level: Callable[[int], int]  # see `Joiner.own_level`
    hashed_user: Callable[[Sighting], str]
    last_attack: dict[str, int]  # by address, the tick of its latest attack at `medium` or above

    @property
    def habits(self) -> HabitTable:
        return self.addresses.habits

    def mac_of(self, address: str) -> str:
        return self.addresses.mac_of(address)


class Detection:
    name: ClassVar[str]  # under which its state is saved
    evidence: ClassVar[tuple[Evidence, ...]] = ()  # its rows of the evidence table
    kinds: ClassVar[tuple[Kind, ...]] = ()  # that it brings, besides those of its rows
    needs_minutes: ClassVar[bool] = False  # even before any range has been learned

    judge: JudgeView
    knowledge: Knowledge
    state: Any = None  # a dataclass, which checkpoints keep by the names of its fields

    def on_model(self) -> None:
        """`knowledge` is new: at the start, after a restore, a new site file or a new model."""

    def on_batch(self, batch: Batch) -> Iterable[Finding]:
        """Each finding is joined when the clock reaches its tick."""
        return ()

    def next_tick(self) -> int | None:
        """When `on_tick` is next due."""
        return None

    def on_tick(self, tick: int) -> Iterable[Finding]:
        """The tick that `next_tick` named is complete."""
        return ()

    def on_sighting(self, tick: int, seen: Sighting) -> Iterable[Finding]:
        return ()

    def on_minutes(self, minutes: np.ndarray) -> Iterable[Finding]:
        """The closed windows of some whole minutes, in order of start, key and role."""
        return ()

    def rewind(self) -> None:
        """The input ended or its clock jumped back: the next tick may be any."""

    def device_facts(self, address: str) -> dict[str, Any]:
        """More keys for the inventory's row of the device at this address."""
        return {}

    def blind_spots(self) -> list[str]:
        """What it could not judge, in sentences."""
        return []


class Policy(Detection):
    """What a site's owner says of the detections' findings, as in the site file."""

    def review(self, finding: Finding) -> Finding | None:
        """Any finding, before it is joined. None allows it: unreported, and unlearned."""
        return finding

    def allows(self, incident: Incident) -> bool:
        """Whether to keep back a revision about sensors' readings, which has no findings."""
        return False

    def amend(self, incident: Incident) -> Incident:
        """Each revision of any incident, before it leaves the judge."""
        return incident

    def given_name(self, address: str) -> str:
        """What the owner calls the device at this address."""
        return ""
