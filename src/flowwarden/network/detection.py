"""What a detection is. Every method has a default, so one overrides only what it needs.

The same traffic must give the same findings however it is cut into batches. `on_batch` runs ahead
of the judge's clock, so it may use the model and its own state, but not `windows`, `involves` or
`name_of`. To use those, keep what was seen, and take it up in `on_tick`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from flowwarden.incidents.incident import Incident
from flowwarden.incidents.kinds import Kind
from flowwarden.network.addresses import Networks
from flowwarden.network.finding import Finding
from flowwarden.network.identities.address_book import AddressBook
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.network.windows.windows import Sighting, Turn, Windows
from flowwarden.packing import Packed
from flowwarden.records import Batch
from flowwarden.text import DAY_SECONDS

MOST_OF_THE_PERIOD = 0.9


@dataclass(frozen=True)
class JudgeView:
    """What a detection may ask of its judge."""

    windows: Windows
    addresses: AddressBook
    is_learning: bool
    keeps_inventory: bool  # whether `device_facts` will be asked for
    name_of: Callable[[str], str]  # what an address is called
    involves: Callable[[int], bool]  # whether the address of this key is in an open incident

    def mac_of(self, address: str) -> str:
        return self.addresses.mac_of(address)

    def learned_address(self, address: str) -> str:
        """Where the model knows the device that is now at this address."""
        return self.addresses.learned_address(address)


@dataclass(frozen=True)
class LearningPeriod:
    """What a model is being made from."""

    start: int  # ticks
    end: int
    seconds: int  # of traffic, gaps aside
    addresses: frozenset[str]  # that have a baseline of their own
    # Whether an address was the source of a left-out incident at each of these ticks.
    was_suspect: Callable[..., bool]
    # Whether a reason of this subject and feature must not be learned: a label or an allow rule
    # excused it, or `watch` reported it at `medium` or above.
    is_barred: Callable[[str, str], bool]
    inside: Networks  # the site's, as the new model has them
    is_told_normal: bool  # as `learn` is, and `watch` is not
    # The first and last tick of each left-out incident of which an address was a source.
    suspect_spans: Callable[[str], Sequence[tuple[int, int]]] = lambda address: ()

    @property
    def fewest_seconds(self) -> float:
        """Of the period, that a detection which joined late must have seen to learn from it."""
        return min(DAY_SECONDS, MOST_OF_THE_PERIOD * self.seconds)


class Detection:
    name: ClassVar[str]  # under which its habits and its state are saved
    kinds: ClassVar[tuple[Kind, ...]] = ()  # that it brings; it may also report those of others
    needs_minutes: ClassVar[bool] = False  # even where no site has been learned

    judge: JudgeView
    knowledge: Knowledge
    habits: Any = None  # from `read_habits`, if the model has any
    state: Any = None  # a dataclass, which checkpoints keep by the names of its fields

    def on_model(self) -> None:
        """`knowledge` and `habits` are new: at the start, after a restore, or from relearning."""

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

    def on_turn(self, turn: Turn) -> Iterable[Finding]:
        """Last in each tick that has sightings, or sides over their limits."""
        return ()

    def review(self, finding: Finding) -> Finding | None:
        """Any detection's finding, before it is joined. None allows it: unreported, unlearned."""
        return finding

    def amend(self, incident: Incident) -> Incident:
        """Each revision of any incident, before it leaves the judge."""
        return incident

    def allows(self, incident: Incident) -> bool:
        """Whether to keep back a revision about sensors' readings, which has no findings."""
        return False

    def on_joined(self, finding: Finding, case_id: str) -> None:
        """One of its own findings is now part of this case."""

    def on_closed(self, case_id: str) -> None:
        """A case, of whichever detection, is over."""

    def rewind(self) -> None:
        """The input ended or its clock jumped back: the next tick may be any."""

    def learn(self, period: LearningPeriod) -> Packed | None:
        """Its habits for a new model. It goes on noting afterwards."""
        return None

    @classmethod
    def read_habits(cls, packed: Packed) -> Any:
        """Raises ValueError, LookupError or TypeError unless `learn` made them."""
        return packed

    @classmethod
    def describe(cls, habits: Any) -> dict[str, object]:
        """For `inspect`: values, lists, or lists of rows."""
        return {}

    def device_facts(self, address: str) -> dict[str, Any]:
        """More keys for the inventory's row of the device at this address."""
        return {}

    def given_name(self, address: str) -> str:
        """What the user calls the device at this address."""
        return ""

    def peer_name(self, address: str, tick: int) -> str:
        """What an address outside the site was called by this tick."""
        return ""

    def blind_spots(self) -> list[str]:
        """What it could not judge, in sentences."""
        return []

    def pack(self) -> Packed:
        return Packed() if self.state is None else pack_state(self.state)

    def restore(self, packed: Packed) -> None:
        """Raises ValueError, LookupError or TypeError where that cannot be done."""
        if self.state is not None:
            self.state = unpack_state(packed, self.state)
