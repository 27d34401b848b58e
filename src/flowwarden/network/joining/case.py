"""A case: the findings of one cause, and what has been published of them."""

from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

from flowwarden.incidents.evidence_table import LOW, Join
from flowwarden.incidents.incident import MAX_LISTED, Reason
from flowwarden.incidents.sample_flows import MAX_SAMPLES, distinct_samples
from flowwarden.incidents.window_features import NAMES
from flowwarden.network.finding import UNUSUAL, Finding, Measure, Parties
from flowwarden.text import SECOND

MAX_EVIDENCE = 40  # measures, and other reasons, that a case keeps
MAX_FILTERS = 5
MAX_SIDE_EFFECTS = 4  # facts about an outage's devices, which would crowd out the counts of retries
MAX_OBJECTS = 256  # of one command
REVISED_EVERY = 60  # seconds, for an incident that only grows
CROWD_REVISED_EVERY = 10  # seconds, for one that gains parties but has too many to list
LEAD_IN = 60 * SECOND
FIRST_CONTACT = "new-conversation"
BY_PARTIES = ""  # among a case's filters: the one that is made from its parties


@dataclass
class Case:
    id: str
    whole: Finding  # all its findings as one; `tick` is that of the latest
    first_tick: int
    revision: int = 0
    sure_level: int = -1  # the highest of its findings that are not provisional
    # Of its latest revision.
    published_tick: int = 0
    published_as: tuple[str, int] = ("", 0)  # kind and level
    published_parties: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, finding: Finding) -> Self:
        whole = replace(finding, filters=finding.filters or [BY_PARTIES], elaborate=None)
        return cls(
            name, whole, finding.tick, sure_level=-1 if finding.is_provisional else finding.level
        )

    @property
    def due(self) -> int:
        """The tick at which it has news, or is over."""
        return min(self.deadline, self.news_due)

    @property
    def is_excused(self) -> bool:
        return self.whole.is_excused

    @property
    def deadline(self) -> int:
        return self.whole.tick + self.whole.hold

    @property
    def news_due(self) -> int:
        """When its growth is published, though nothing more is found: a label needs its size."""
        whole = self.whole
        if (whole.kind, whole.level) != self.published_as:
            return whole.tick
        if self._parties != self.published_parties:
            is_crowd = max(len(whole.sources), len(whole.targets)) > MAX_LISTED
            return self.published_tick + CROWD_REVISED_EVERY if is_crowd else whole.tick
        return (
            self.published_tick + REVISED_EVERY
            if whole.tick > self.published_tick
            else self.deadline
        )

    @property
    def _parties(self) -> list[str]:
        """Those that are news when they come."""
        whole = self.whole
        return whole.targets.listed + ([] if whole.is_background else whole.sources.listed)

    def mark_published(self) -> None:
        whole = self.whole
        self.revision += 1
        self.published_tick, self.published_as = whole.tick, (whole.kind, whole.level)
        self.published_parties = self._parties

    def give_way(self, new: Finding) -> None:
        """What it held turns out to be a lesser account of this, and accuses nobody else."""
        whole = self.whole
        self._forget_parties()
        whole.start = whole.start if whole.measures or _is_lead_in(whole, new) else new.start
        whole.cause = new.cause
        if new.retries:
            whole.start, whole.level, self.sure_level, whole.explains = new.start, LOW, LOW, set()
        self._take_name(new)
        self.merge(new)

    def add_side_effect(self, new: Finding) -> None:
        """To an outage, which it makes neither graver nor longer."""
        whole = self.whole
        start, end, tick = whole.start, whole.end, whole.tick
        reasons = new.reasons if len(whole.reasons) < MAX_SIDE_EFFECTS else []
        self.add_evidence(replace(new, level=LOW, reasons=reasons))
        whole.start, whole.end, whole.tick = start, end, tick

    def _forget_parties(self) -> None:
        whole = self.whole
        whole.sources, whole.targets = Parties(), Parties()
        whole.services, whole.flows, whole.filters = set(), [], []

    def _take_name(self, new: Finding) -> None:
        whole = self.whole
        if new.device != whole.device:
            whole.features = {}
        whole.kind, whole.lead, whole.device = new.kind, new.lead, new.device
        whole.strength, whole.is_attack = new.strength, new.is_attack
        whole.evidence, whole.join = new.evidence, new.join

    def merge(self, new: Finding) -> None:
        """Take in a finding of the same cause."""
        whole = self.whole
        if whole.level == LOW < new.level and not (
            whole.measures or whole.is_attack or whole.cause
        ):
            self._forget_parties()  # A slight case may also hold harmless first contacts.
        if rank(new) >= rank(whole):
            self._take_name(new)
        # The start stays: later findings come from longer windows, which date it less well.
        whole.end, whole.tick = max(whole.end, new.end), max(whole.tick, new.tick)
        whole.hold = max(whole.hold, new.hold)
        whole.sources.add(new.sources)
        whole.targets.add(new.targets)
        self._add_own_counts(new)
        whole.footprint |= new.footprint
        whole.explains |= new.explains
        if (retries := new.retries) and (earlier := whole.retries):
            clients, spans = earlier.clients | retries.clients, earlier.spans | retries.spans
            retries = replace(retries, clients=clients, spans=spans)
        whole.retries = retries or whole.retries
        if not new.services <= whole.services:
            whole.services = set(sorted(whole.services | new.services)[:MAX_EVIDENCE])
        if len(whole.flows) < MAX_SAMPLES:
            whole.flows = distinct_samples(whole.flows + new.flows)
        if (filters := new.filters or [BY_PARTIES]) != whole.filters:
            whole.filters = list(dict.fromkeys(whole.filters + filters))[:MAX_FILTERS]
        self.add_evidence(new)

    def _add_own_counts(self, new: Finding) -> None:
        """The highest of each listed source. The dict is new, since a finding shares the first."""
        whole = self.whole
        if new.own_counts:
            counts = {k: v for k, v in whole.own_counts.items() if k[0] in whole.sources.listed}
            for key, own in new.own_counts.items():
                counts[key] = list(map(max, own, counts.get(key, own)))
            whole.own_counts = counts

    def add_evidence(self, new: Finding) -> None:
        whole = self.whole
        whole.level = max(whole.level, new.level)
        if not new.is_provisional:
            self.sure_level = max(self.sure_level, new.level)
        for name, value in new.features.items() if new.device == whole.device else ():
            whole.features[name] = max(value, whole.features.get(name, 0))
        if _is_lead_in(new, whole):
            whole.start = min(whole.start, new.start)
        if new.names:
            whole.names = dict(islice((whole.names | new.names).items(), 2 * MAX_LISTED))
        if new.measures and not whole.is_attack:  # Its counts grow, and a label needs their size.
            whole.end, whole.tick = max(whole.end, new.end), max(whole.tick, new.tick)
        if new.measures:
            measures = {(m.address, m.role, m.feature): m for m in whole.measures + new.measures}
            whole.measures = list(measures.values())
            if len(measures) > 2 * MAX_EVIDENCE:
                whole.measures = self.ranked_measures()
        if new.reasons and self._has_room_for(new.reasons):
            reasons = {(r.subject, _topic(r.feature)): r for r in whole.reasons}
            for reason in new.reasons:
                key = reason.subject, _topic(reason.feature)
                reasons[key] = _with_objects_of(reasons.get(key), reason)
            kept = sorted(reasons.values(), key=lambda reason: reason.feature != whole.lead)
            whole.reasons = kept[:MAX_EVIDENCE]

    def _has_room_for(self, reasons: list[Reason]) -> bool:
        """A full case still takes a leading reason, and news of a subject that it has."""
        kept = self.whole.reasons
        if len(kept) < MAX_EVIDENCE or kept[0].feature != self.whole.lead:
            return True
        return not {each.subject for each in kept}.isdisjoint(each.subject for each in reasons)

    def ranked_measures(self) -> list[Measure]:
        return sorted(self.whole.measures, key=self._order)[:MAX_EVIDENCE]

    def _order(self, measure: Measure) -> tuple[float, ...]:
        whole = self.whole
        is_main = NAMES[measure.feature] == whole.lead and measure.address in whole.sources.listed
        return measure.address != whole.device, not is_main, -measure.level, -measure.strength


def rank(finding: Finding) -> tuple[float, ...]:
    """Who gives the case its kind. One source's own window is purer than its target's."""
    is_lone_source = len(finding.sources) == 1 and finding.device in finding.sources.listed
    return (
        finding.is_attack,
        not is_vague(finding),
        finding.is_classified,
        finding.level,
        finding.kind != UNUSUAL,
        finding.join is not Join.SITE,
        is_lone_source,
        finding.strength,
    )


def is_vague(finding: Finding) -> bool:
    """Any other kind says more of the same traffic."""
    is_lone_notice = (
        finding.join is Join.SITE and finding.level == LOW and len(finding.sources) == 1
    )
    return finding.kind in (UNUSUAL, FIRST_CONTACT) or finding.is_classified or is_lone_notice


def _is_lead_in(contact: Finding, other: Finding) -> bool:
    """A first contact, which is reported a little late, shows when it all began."""
    return contact.kind == FIRST_CONTACT and other.start - contact.start <= LEAD_IN


def _with_objects_of(earlier: Reason | None, reason: Reason) -> Reason:
    """A command's reason names all its objects, since a label excuses no others."""
    if earlier is None or not earlier.objects:
        return reason
    objects = earlier.objects
    if len(objects) < MAX_OBJECTS:
        objects = objects + [each for each in reason.objects if each not in objects]
    (reason := copy(reason)).objects = objects
    return reason


def _topic(feature: str) -> str:
    """A window's feature without its scale. A fact's may hold any text from the wire."""
    return feature if ":" in feature else feature.rsplit(".", 1)[0]
