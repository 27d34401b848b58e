"""All that the judge knows beforehand: the model, the evidence table and the analyst's lessons."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np

from flowwarden.incidents.evidence_table import EvidenceRows, Join
from flowwarden.incidents.lessons import Lessons
from flowwarden.incidents.parties import PRIVATE
from flowwarden.incidents.signatures import Observation
from flowwarden.incidents.window_features import (
    COUNTED_EXCEPTIONS,
    FEATURES,
    Feature,
    exception_bit,
)
from flowwarden.network.addresses import (
    Networks,
    SiteScope,
    inferred_networks,
    is_host,
    site_networks,
)
from flowwarden.network.baselines.site_model import Profile, SiteModel
from flowwarden.network.baselines.window_scorers import Novelty
from flowwarden.network.finding import Finding
from flowwarden.network.identities.namesakes import plain_text
from flowwarden.network.ranges.range_limits import Limits, limits_of
from flowwarden.network.windows.lookup import address_keys
from flowwarden.network.windows.windows import Windows
from flowwarden.records import ARP, SourceInfo
from flowwarden.text import SECOND

EVIDENCE = frozenset({"range", "novelty", "kind", "fact"})


@dataclass
class Knowledge:
    model: SiteModel
    source: SourceInfo
    rows: EvidenceRows
    evidence: Set[str] = EVIDENCE
    site: SiteScope = field(default_factory=SiteScope)
    lessons: Lessons | None = None

    @cached_property
    def limits(self) -> Limits:
        return limits_of(self.model, self.source, self.features)

    @cached_property
    def features(self) -> list[Feature]:
        return [cast(Feature, self.rows[feature]) for feature in FEATURES]

    @cached_property
    def counted_exceptions(self) -> int:
        """The mask of those that the counters are to apply."""
        on = {each for feature in self.features for each in feature.unless}
        return sum(exception_bit(each) for each in COUNTED_EXCEPTIONS if each in on)

    @cached_property
    def novelty(self) -> dict[str, Novelty]:
        """By role. A combination means nothing where some of its parts cannot be seen."""
        return self.model.novelty if self.is_alike and "novelty" in self.evidence else {}

    @cached_property
    def baselines(self) -> dict[str, int]:
        return {profile.address: row for row, profile in enumerate(self.model.profiles, 1)}

    def profile_at(self, address: str) -> Profile | None:
        return self.profile(self.baselines.get(address, 0))

    def machine_at(self, address: str) -> str:
        """The same for all the addresses that one device was learned at, such as IPv4 and IPv6."""
        profile = self.profile_at(address)
        return profile.device_id if profile else address

    def nearest_address(self, learned_at: str, address: str) -> str:
        """The latest of that device's learned addresses, if possible of this one's family."""
        family = ":" in address, address.startswith("fe80:")
        nearest = max(
            self._by_device.get(self.machine_at(learned_at), ()),
            key=lambda p: ((":" in p.address, p.address.startswith("fe80:")) == family, p.last),
            default=None,
        )
        return nearest.address if nearest else learned_at

    @cached_property
    def _by_device(self) -> dict[str, list[Profile]]:
        profiles: dict[str, list[Profile]] = {}
        for profile in self.model.profiles:
            profiles.setdefault(profile.device_id, []).append(profile)
        return profiles

    @cached_property
    def patience(self) -> np.ndarray:
        """By baseline; 0 but for regular devices. Another source shows another rhythm."""
        return np.array([0, *(each.patience for each in self.model.profiles)]) * self.is_alike

    @cached_property
    def inside(self) -> Networks:
        return site_networks(self.site.networks, self.model.networks)

    def is_inside(self, address: str) -> bool:
        return address in self.inside

    @cached_property
    def visitors(self) -> set[str]:
        return set(self.model.visitors)

    @property
    def is_alike(self) -> bool:
        return self.source.name == self.model.origin.source

    def profile(self, baseline: int) -> Profile | None:
        return self.model.profiles[baseline - 1] if baseline else None

    @cached_property
    def excused(self) -> dict[int, str]:
        """By key, the addresses of which something has been called normal."""
        subjects = self.lessons.excused if self.lessons else ()
        addresses = sorted(filter(is_host, subjects))
        return dict(zip(address_keys(addresses).tolist(), addresses, strict=True))

    def teach(self, lessons: Lessons | None) -> None:
        self.lessons = lessons
        vars(self).pop("excused", None)

    def allowance(self, address: str, cell: str, tick: int, targets: Sequence[str]) -> float:
        if self.lessons is None:
            return 0
        address, *targets = map(plain_text, (address, *targets))
        return self.lessons.allowance(address, cell, tick * SECOND, targets)

    def graded(self, finding: Finding) -> Finding | None:
        """Apply the finding's row of the evidence table. None if it is not to be reported."""
        sort = "" if finding.measures else finding.reasons[0].evidence
        if sort in EVIDENCE and sort not in self.evidence:
            return None
        if finding.evidence not in self.rows:
            return finding
        row = self.rows[finding.evidence]
        level = row.level(finding.maturity)
        circumstances = finding.circumstances
        if level is None or (circumstances and any(c.name in circumstances for c in row.unless)):
            return None
        if not isinstance(row, Feature) or row.has_one_severity:
            finding.level = level
        finding.join, finding.explains = row.join, set(row.explains)
        finding.hold = max(finding.hold, row.hold)
        finding.cause = row.kind.name if row.join is Join.SITE else finding.cause
        return finding

    def excuses(self, finding: Finding) -> bool:
        """Whether a label covers its leading reason, with its targets and objects."""
        lead, targets = finding.reasons[0], finding.targets.listed
        deed = Observation(lead.subject, lead.feature, lead.observed, lead.usual, (*lead.objects,))
        return self.lessons is not None and self.lessons.excuses_deed(deed, targets, finding.end)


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


def seen_networks(knowledge: Knowledge, windows: Windows) -> Networks:
    """The site's, by all that the judge has seen so far."""
    return site_networks(knowledge.site.networks, public_networks(knowledge, windows))
