"""A case: the findings of one cause, and what has been told of them."""

from dataclasses import dataclass, field
from itertools import islice

from flowwarden.incidents.incident import MAX_LISTED, Reason
from flowwarden.incidents.kinds import Joining
from flowwarden.incidents.sample_flows import MAX_SAMPLES, distinct_samples
from flowwarden.incidents.window_features import NAMES
from flowwarden.network.detections.catalogue import kind_named
from flowwarden.network.finding import LOW, UNUSUAL, Finding, Measure, Parties
from flowwarden.network.joining.joining_rules import FIRST_CONTACT
from flowwarden.text import SECOND

MAX_EVIDENCE = 40  # measures, and other reasons, that a case keeps
MAX_FILTERS = 5
RETOLD_EVERY = 60  # seconds, for an incident that only grows
CROWD_RETOLD_EVERY = 10  # seconds, for one that gains parties but has too many to list
LEAD_IN = 60 * SECOND
BY_PARTIES = ""  # among a case's filters: the one that is made from its parties


@dataclass
class Case:
    id: str
    whole: Finding  # all its findings as one; `tick` is that of the latest
    first_tick: int
    revision: int = 0
    # Of its latest revision.
    told_tick: int = 0
    told_as: tuple[str, int] = ("", 0)  # kind and level
    told_parties: list[str] = field(default_factory=list)

    @property
    def is_excused(self) -> bool:
        return self.whole.is_excused

    @property
    def deadline(self) -> int:
        return self.whole.tick + self.whole.hold

    @property
    def news_due(self) -> int:
        """When its growth is told, even if nothing more is found: a label needs its full size."""
        whole = self.whole
        if (whole.kind, whole.level) != self.told_as:
            return whole.tick
        if self._parties != self.told_parties:
            is_crowd = max(len(whole.sources), len(whole.targets)) > MAX_LISTED
            return self.told_tick + CROWD_RETOLD_EVERY if is_crowd else whole.tick
        return self.told_tick + RETOLD_EVERY if whole.tick > self.told_tick else self.deadline

    @property
    def _parties(self) -> list[str]:
        """Those that are news when they come."""
        whole = self.whole
        return whole.targets.listed + ([] if whole.is_background else whole.sources.listed)

    def mark_told(self) -> None:
        whole = self.whole
        self.revision += 1
        self.told_tick, self.told_as = whole.tick, (whole.kind, whole.level)
        self.told_parties = self._parties

    def merge(self, new: Finding) -> None:
        """Take in a finding of the same cause."""
        whole = self.whole
        if _is_aside(whole, new):
            self.add_evidence(new)
            return
        becomes_attack = new.is_attack and not whole.is_attack
        if becomes_attack or _would_accuse_others(whole, new):
            whole.sources, whole.targets = Parties(), Parties()
            whole.services, whole.flows, whole.filters = set(), [], []
            whole.start = whole.start if whole.measures else new.start
        if _rank(new) >= _rank(whole):
            if new.device != whole.device:
                whole.features = {}
            whole.kind, whole.lead, whole.device = new.kind, new.lead, new.device
            whole.strength, whole.is_attack = new.strength, new.is_attack
        if new.device == whole.device:
            for name, value in new.features.items():
                whole.features[name] = max(value, whole.features.get(name, 0))
        # The start stays: later findings come from longer windows, which place it less well.
        # Only a first contact, which is told a little late, shows when it all began.
        if new.kind == FIRST_CONTACT and whole.start - new.start <= LEAD_IN:
            whole.start = min(whole.start, new.start)
        whole.end, whole.tick = max(whole.end, new.end), max(whole.tick, new.tick)
        whole.hold = max(whole.hold, new.hold)
        whole.sources.add(new.sources)
        whole.targets.add(new.targets)
        whole.footprint |= new.footprint
        if not new.services <= whole.services:
            whole.services = set(sorted(whole.services | new.services)[:MAX_EVIDENCE])
        if len(whole.flows) < MAX_SAMPLES:
            whole.flows = distinct_samples(whole.flows + new.flows)
        filters = whole.filters + (new.filters or [BY_PARTIES])
        whole.filters = list(dict.fromkeys(filters))[:MAX_FILTERS]
        self.add_evidence(new)

    def add_evidence(self, new: Finding) -> None:
        whole = self.whole
        whole.level = max(whole.level, new.level)
        if new.names:
            whole.names = dict(islice((whole.names | new.names).items(), 2 * MAX_LISTED))
        if new.measures:
            measures = {(m.address, m.role, m.feature): m for m in whole.measures + new.measures}
            whole.measures = list(measures.values())
            if len(measures) > 2 * MAX_EVIDENCE:
                whole.measures = self.ranked_measures()
        if new.reasons and self._has_room_for(new.reasons):
            reasons = {(r.subject, _topic(r.feature)): r for r in whole.reasons + new.reasons}
            kept = sorted(reasons.values(), key=lambda reason: reason.feature != whole.lead)
            whole.reasons = kept[:MAX_EVIDENCE]

    def _has_room_for(self, reasons: list[Reason]) -> bool:
        """A full case still takes a leading reason, and news of a subject that it has."""
        kept = self.whole.reasons
        if len(kept) < MAX_EVIDENCE or kept[0].feature != self.whole.lead:
            return True
        return not {each.subject for each in kept}.isdisjoint(each.subject for each in reasons)

    def ranked_measures(self) -> list[Measure]:
        return sorted(self.whole.measures, key=self._place)[:MAX_EVIDENCE]

    def _place(self, measure: Measure) -> tuple[float, ...]:
        whole = self.whole
        is_main = NAMES[measure.feature] == whole.lead and measure.address in whole.sources.listed
        return measure.address != whole.device, not is_main, -measure.level, -measure.strength


def _rank(finding: Finding) -> tuple[float, ...]:
    """Who gives the case its kind. One source's own window is purer than its target's."""
    is_named = finding.kind != UNUSUAL
    is_lone_source = len(finding.sources) == 1 and finding.device in finding.sources.listed
    return (
        finding.is_attack,
        _is_specific(finding),
        finding.level,
        is_named,
        is_lone_source,
        finding.strength,
    )


def _is_aside(whole: Finding, new: Finding) -> bool:
    """A poor detector flags all that a device does, so its weak word names no further target."""
    is_named = not whole.is_classified and (whole.is_attack or _is_specific(whole))
    is_weak = new.is_classified and new.level == LOW
    return is_named and is_weak and not new.targets.keys <= whole.targets.keys


def _would_accuse_others(whole: Finding, new: Finding) -> bool:
    """A slight case may also hold harmless first contacts, of this device or of others."""
    is_vague = not _is_specific(whole) or (whole.is_classified and not new.is_classified)
    is_taken_over = whole.level == LOW and _is_specific(new) and is_vague
    return is_taken_over and not whole.targets.keys <= new.targets.keys


def _is_specific(finding: Finding) -> bool:
    return kind_named(finding.kind).joining not in (Joining.ODDITY, Joining.SITE_WIDE)


def _topic(feature: str) -> str:
    """A window's feature without its scale. A fact's may hold any text from the wire."""
    return feature if ":" in feature else feature.rsplit(".", 1)[0]
