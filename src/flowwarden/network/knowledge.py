"""All that the judge knows beforehand: the model, its limits and the analyst's lessons."""

from collections.abc import Set
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from flowwarden.incidents.incident import Reason
from flowwarden.incidents.lessons import Lessons
from flowwarden.network.addresses import PRIVATE, Networks, SiteScope, inferred_networks
from flowwarden.network.baselines.profile import Profile
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.baselines.window_scorers import Novelty
from flowwarden.network.finding import Finding
from flowwarden.network.ranges.range_limits import Limits, limits_of
from flowwarden.network.windows.lookup import address_keys
from flowwarden.network.windows.windows import Windows
from flowwarden.records import ARP, Sight, SourceInfo
from flowwarden.text import SECOND, is_address

EVIDENCE = frozenset({"range", "novelty", "kind", "fact"})


@dataclass
class Knowledge:
    model: SiteModel
    source: SourceInfo
    evidence: Set[str] = EVIDENCE
    site: SiteScope = field(default_factory=SiteScope)
    lessons: Lessons | None = None

    @cached_property
    def limits(self) -> Limits:
        return limits_of(self.model, self.source)

    @cached_property
    def novelty(self) -> dict[str, Novelty]:
        """By role. A combination means nothing where some of its parts cannot be seen."""
        return self.model.novelty if self._is_alike and "novelty" in self.evidence else {}

    @cached_property
    def knows_mqtt(self) -> bool:
        return self.model.knows_site and Sight.MQTT in self.model.origin.sees

    @cached_property
    def baselines(self) -> dict[str, int]:
        return {profile.address: row for row, profile in enumerate(self.model.profiles, 1)}

    @cached_property
    def owners(self) -> dict[tuple[str, str], Profile]:
        """The MAC addresses, client ids and topics of one device alone, and where it last was."""
        users: dict[tuple[str, str], list[Profile]] = {}
        for profile in self.model.profiles:
            for sort in ("macs", "client_ids", "topics"):
                for name in filter(None, profile.names(sort)):
                    users.setdefault((sort, name), []).append(profile)
        return {
            name: max(profiles, key=lambda profile: profile.last)
            for name, profiles in users.items()
            if len({profile.device_id for profile in profiles}) == 1
        }

    def nearest_profile(self, device_id: str, address: str) -> Profile:
        """The latest of a device's learned addresses, if possible of the same sort as this one."""
        sort = ":" in address, address.startswith("fe80:")
        return max(
            self._by_device[device_id],
            key=lambda p: ((":" in p.address, p.address.startswith("fe80:")) == sort, p.last),
        )

    @cached_property
    def _by_device(self) -> dict[str, list[Profile]]:
        profiles: dict[str, list[Profile]] = {}
        for profile in self.model.profiles:
            profiles.setdefault(profile.device_id, []).append(profile)
        return profiles

    @cached_property
    def patience(self) -> np.ndarray:
        """By baseline; 0 but for regular devices. Another source shows another rhythm."""
        return np.array([0, *(each.patience for each in self.model.profiles)]) * self._is_alike

    @cached_property
    def inside(self) -> Networks:
        return Networks(self.site.networks or (*PRIVATE, *self.model.networks))

    def is_inside(self, address: str) -> bool:
        return address in self.inside

    @cached_property
    def visitors(self) -> set[str]:
        return set(self.model.visitors)

    @property
    def _is_alike(self) -> bool:
        return self.source.name == self.model.origin.source

    def profile(self, baseline: int) -> Profile | None:
        return self.model.profiles[baseline - 1] if baseline else None

    @cached_property
    def excused(self) -> dict[int, str]:
        """By key, the addresses of which something has been called normal."""
        subjects = self.lessons.excused if self.lessons else ()
        addresses = sorted(filter(is_address, subjects))
        return dict(zip(address_keys(addresses).tolist(), addresses, strict=True))

    def teach(self, lessons: Lessons | None) -> None:
        self.lessons = lessons
        vars(self).pop("excused", None)

    def allowance(self, address: str, cell: str, tick: int) -> float:
        return self.lessons.allowance(address, cell, tick * SECOND) if self.lessons else 0

    def ignores(self, finding: Finding) -> bool:
        """Whether it rests on a sort of evidence that has been switched off."""
        return not finding.measures and finding.reasons[0].evidence in EVIDENCE - self.evidence

    def excuses(self, reason: Reason, time: int) -> bool:
        return self.lessons is not None and self.lessons.excuses(
            reason.subject, reason.feature, reason.observed, reason.usual, time
        )


def public_networks(knowledge: Knowledge, windows: Windows) -> list[str]:
    """For a new model to keep."""
    devices, links = windows.devices, windows.state.links[: windows.clock["links"]]
    is_public = ~Networks(PRIVATE).hold(devices["high"], devices["low"])
    ends = windows.state.link_sides[:, : len(links)] >> 1
    is_used = links["is_answered"] & (links["protocol"] != ARP) & is_public[ends].all(axis=0)
    numbers = ends[:, is_used & (ends > 0).all(axis=0)].T.tolist()
    pairs = {(windows.address(client), windows.address(server)) for client, server in numbers}
    # Anyone can announce any address, so only one that is in use counts.
    on_link = np.flatnonzero(is_public & devices["is_real"] & (devices["mac"] != 0)).tolist()
    inferred = inferred_networks(pairs, map(windows.address, on_link))
    return sorted({*knowledge.model.networks, *inferred})


def site_networks(knowledge: Knowledge, windows: Windows) -> Networks:
    return Networks(knowledge.site.networks or (*PRIVATE, *public_networks(knowledge, windows)))
