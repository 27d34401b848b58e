"""Which case a finding belongs to.

Findings of one kind join by the key that their row of the evidence table names. Of two kinds, one
joins the other only if it is a lesser account of the same traffic. Addresses can be forged, so an
open case must not be a place to hide: all else is an incident of its own.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from flowwarden.incidents.attack_kinds import FLOOD, PUBLISH_FLOOD, SCAN, SLOW_DOS
from flowwarden.incidents.casebook import Casebook
from flowwarden.incidents.evidence_table import LOW, Join
from flowwarden.incidents.incident import MAX_LISTED, Reason, incident_id
from flowwarden.incidents.kinds import OUTAGE
from flowwarden.incidents.sample_flows import distinct_samples
from flowwarden.incidents.window_features import MINUTE, NAMES, UPLOAD
from flowwarden.network.finding import UNUSUAL, Finding, Parties
from flowwarden.network.joining.case import Case, is_vague, rank
from flowwarden.text import SECOND

# Beyond the first, findings of one kind share a case if their sources may be forged; beyond the
# second, all do.
MAX_OPEN, MAX_OPEN_IF_REAL = 2_000, 20_000
MAX_INDEXED = 64  # sources, or targets; more are indexed as one crowd
SIDE_EFFECTS_LAST = 90 * SECOND
OUTAGE_LINGERS = 120 * SECOND  # after its latest failure was reported
CONTINUOUS_WITHIN = 3 * SECOND
DENIALS = FLOOD.name, PUBLISH_FLOOD.name, SLOW_DOS.name
_BY_PARTIES, _NEVER = Join.PARTIES, Join.NONE  # quicker to look up
_SOURCE, _TARGET = "source", "target"
_CROWDS = (_SOURCE, None), (_TARGET, None)


class Joiner:
    def __init__(self, is_real: Callable[[Parties], bool], cases: Iterable[Case] = ()) -> None:
        """`is_real` says whether any of some addresses has shown that it is not forged."""
        self.book, self._is_real = Casebook[Case](), is_real
        self.overflowed = 0  # findings that had to share a case
        for case in cases:
            self._open(case)

    def add(self, finding: Finding) -> Case | None:
        """None for a finding that only adds to a case, where it has none."""
        case = self._join_outage(finding) if finding.retries else self._join(finding)
        if case is None and not finding.only_adds:
            limit = MAX_OPEN_IF_REAL
            if len(self.book.open) >= MAX_OPEN and not self._is_real(finding.sources):
                limit = MAX_OPEN
            case = self._overflow(finding) if len(self.book.open) >= limit else self._new(finding)
        if case:
            self.book.tag(case.id, _tags_of(case.whole))
        return case

    def involves(self, key: int) -> bool:
        cases = self.book.tagged([(_SOURCE, key), (_TARGET, key), *_CROWDS])
        wholes = (case.whole for case in cases if not (case.is_excused or case.whole.retries))
        return any(key in whole.sources.keys or key in whole.targets.keys for whole in wholes)

    def own_level(self, key: int) -> int:
        """The highest of what is open against this source, other than signatures; or else -1."""
        level = -1
        for whole in (case.whole for case in self.book.tagged([(_SOURCE, key)])):
            if whole.is_excused or whole.is_background or whole.join is Join.SITE:
                continue
            if whole.join is not Join.PARTIES:
                level = max(level, whole.level)
            elif len(whole.sources) == 1 and (
                whole.measures or len({each.evidence for each in whole.reasons}) > 1
            ):
                level = max(level, LOW)  # The alert has explained a lesser finding.
        return level

    def _new(self, finding: Finding) -> Case:
        name = incident_id(finding.tick, f"{finding.device} {finding.lead}")
        while name in self.book.open:
            name = incident_id(finding.tick, name)
        return self._open(Case.of(name, finding))

    def _open(self, case: Case) -> Case:
        self.book.add(case.id, case)
        self.book.tag(case.id, _tags_of(case.whole))
        self.book.set_timer(case.id, case.due)
        return case

    def _overflow(self, finding: Finding) -> Case:
        self.overflowed += 1
        text = (
            f"Over {MAX_OPEN:,} incidents are open, so further sources of this kind share this one."
        )
        notice = Reason("open_incidents", len(self.book.open), None, text, "fact")
        cause = f"overflow {finding.kind} {finding.is_excused}"
        shared = replace(finding, cause=cause, reasons=[*finding.reasons, notice])
        for case in self.book.tagged([cause]):
            case.merge(finding)
            return case
        return self._new(shared)

    def _join_outage(self, new: Finding) -> Case | None:
        """Retries may be reported before their cause is plain; and an attack may be the cause."""
        cases = [case for case in self.book.tagged(_tags_of(new)) if _may_share(case.whole, new)]
        own = next((case for case in cases if case.whole.retries), None)
        for case in sorted(cases, key=lambda case: -case.whole.level):
            if is_side_effect(new, case.whole) and (case.whole.level > LOW or not own):
                case.give_way(new)
                return case
        for case in () if own else cases:
            if has_taken_down(case.whole, new):
                case.add_evidence(new)
                return case
        if own:
            own.merge(new)
        return own

    def _join(self, new: Finding) -> Case | None:
        if new.join is Join.NONE:
            return None
        continued = self.book.open.get(new.case)
        for case in self.book.tagged([OUTAGE.name]):
            is_free = continued is None or continued.whole.retries
            if is_free and _may_share(case.whole, new) and is_side_effect(case.whole, new):
                case.add_side_effect(new)
                return case
        victims = [(_TARGET, key) for key in new.sources.keys] if len(new.sources) == 1 else []
        cases = self.book.tagged([*_tags_of(new), *victims, *_CROWDS])
        if continued:
            cases.insert(0, continued)
        cases = [case for case in cases if _may_share(case.whole, new) and not case.whole.retries]
        for belongs, join in _WAYS_TO_JOIN:
            for case in cases:
                if belongs(case.whole, new):
                    (Case.add_evidence if new.only_adds else join)(
                        case, _less_others(new, case, cases)
                    )
                    return case
        return None


def _tags_of(finding: Finding) -> list[Hashable]:
    """Findings that have no tag in common never join."""
    tags: list[Hashable] = [finding.cause] if finding.cause else []
    for role, parties in ((_SOURCE, finding.sources), (_TARGET, finding.targets)):
        tags += (
            [(role, key) for key in parties.keys]
            if len(parties.keys) <= MAX_INDEXED
            else [(role, None)]
        )
    return tags


def _less_others(new: Finding, case: Case, cases: list[Case]) -> Finding:
    """A target's window may hold several attackers, some with incidents of their own."""
    if not 1 < len(new.sources) <= MAX_LISTED:
        return new
    others = [each.whole.sources for each in cases if each is not case and each.whole.is_attack]
    keys = new.sources.keys.difference(*(each.keys for each in others))
    listed = [a for a in new.sources.listed if not any(a in each.listed for each in others)]
    flows = [flow for flow in new.flows if flow["src_ip"] in listed]
    return replace(new, sources=Parties(keys, listed), flows=flows) if keys else new


def _may_share(whole: Finding, new: Finding) -> bool:
    is_alike = whole.is_excused == new.is_excused and whole.is_background == new.is_background
    if whole.join is _BY_PARTIES:
        # Strangers set off reputation lists all day, and an exploit must not hide among them.
        is_one_source = len(whole.sources) == 1 and whole.sources.meets(new.sources)
        is_alike &= is_one_source or (new.cause, new.level) == (whole.cause, whole.level)
    return is_alike and whole.join is not _NEVER


def has_same_source(whole: Finding, new: Finding) -> bool:
    """For one kind. What is slight, or a trained detector's word, must not accuse more parties."""
    if whole.kind != new.kind or not whole.sources.meets(new.sources):
        return False
    are_alike = (whole.level > LOW, whole.is_classified) == (new.level > LOW, new.is_classified)
    if are_alike or (whole.is_attack and new.is_attack):
        return True
    return _is_same_traffic(*sorted((whole, new), key=rank, reverse=True))


def has_same_key(whole: Finding, new: Finding) -> bool:
    if new.cause and new.cause == whole.cause:
        return True
    is_by_source = new.join in (Join.SOURCE, Join.PARTIES)
    if whole.kind != new.kind or is_by_source or not whole.targets.meets(new.targets):
        return False
    if new.is_attack:  # Attackers who follow each other are not one.
        is_distributed = min(len(whole.sources), len(new.sources)) > 1 or new.is_background
        return is_distributed or new.start <= whole.end + CONTINUOUS_WITHIN
    is_unattributed = not (whole.sources.keys and new.sources.keys)
    return is_unattributed or whole.device == new.device or whole.lead == new.lead


def is_one_attack(whole: Finding, new: Finding) -> bool:
    """The two ends of one attack, or its first and its tenth second, can look like two kinds."""
    if not (whole.is_attack and new.is_attack and whole.sources.meets(new.sources)):
        return False
    is_flood = FLOOD.name in (whole.kind, new.kind)
    is_alike = is_flood and (new.lead in whole.footprint or whole.lead in new.footprint)
    is_continuous = new.start <= whole.end + CONTINUOUS_WITHIN
    return is_alike and is_continuous and whole.targets.meets(new.targets)


def explains(major: Finding, minor: Finding) -> bool:
    """Whether `minor` is a lesser account of what `major` is about, or a side effect of it."""
    if minor.join is Join.PARTIES and _is_alert_of(major, minor):
        return True
    if minor.is_classified and not is_vague(major) and _has_reason(major, minor.reasons[0]):
        return True  # A detector's run goes on, though its latest row may be an innocent one.
    is_named = minor.evidence in major.explains and (major.level > LOW or minor.level == LOW)
    is_named |= (
        major.is_attack and minor.evidence not in NAMES and bool(minor.footprint & major.footprint)
    )
    is_named |= _is_newcomers_count(major, minor)
    if not (
        is_named or (major.kind != minor.kind and is_vague(minor) and rank(major) > rank(minor))
    ):
        return False
    is_recent = max(major.start, minor.start) <= min(major.end, minor.end) + SIDE_EFFECTS_LAST
    if major.is_attack and not is_recent:
        return False
    if not major.sources.meets(minor.sources):
        is_one_device = major.device == minor.device and minor.level == LOW
        return _is_of_the_victim(major, minor, is_named) if major.is_attack else is_one_device
    if len(major.sources) > MAX_LISTED and minor.device in minor.sources.listed:
        return minor.lead in major.footprint  # A crowd may be forged, with real addresses in it.
    if minor.level == LOW and major.is_attack and not minor.is_classified:
        return True
    return _is_same_traffic(major, minor)


def _is_newcomers_count(count: Finding, notice: Finding) -> bool:
    """As two cases, only one of them could become the attack that the count grows into."""
    is_lone = notice.evidence == "new_device" and is_vague(notice)
    return is_lone and bool(count.measures) and count.sources.keys == notice.sources.keys


def _is_alert_of(own: Finding, alert: Finding) -> bool:
    """Whether both are about one connection, as its Community ID would say, or the same parties."""
    is_slighter = own.level == LOW < alert.level and not own.is_attack
    if own.kind == alert.kind or is_vague(own) or is_slighter:
        return False
    is_same_connection = any(
        len(distinct_samples([ours, theirs])) == 1 for ours in own.flows for theirs in alert.flows
    )
    return is_same_connection or (
        own.sources.meets(alert.sources)
        and (own.targets.meets(alert.targets) or _is_same_traffic(own, alert))
    )


def is_side_effect(outage: Finding, minor: Finding) -> bool:
    """Only what began after the failure, between its own parties, at the pace of a retry loop."""
    counted = {NAMES[measure.feature] for measure in minor.measures}
    if not (outage.retries and {minor.evidence, *counted} <= outage.explains):
        return False
    if not minor.measures:
        # A conversation is judged by whole periods, and the first may begin before the failure.
        is_with_failed = bool(minor.targets) and minor.targets.keys <= outage.retries.spans.keys()
        is_during = outage.start - SIDE_EFFECTS_LAST <= (
            minor.end if is_with_failed else minor.start
        )
        return minor.level == LOW and is_during and minor.start <= outage.end + OUTAGE_LINGERS
    retries, most = outage.retries, outage.retries.most_a_second * 60 * len(minor.sources)
    if not (minor.sources.keys <= retries.clients and minor.targets.keys <= retries.spans.keys()):
        return False
    began = min(each.first_tick for each in minor.measures)
    spans = (retries.spans[key] for key in minor.targets.keys)
    return any(
        first <= began and minor.end <= latest * SECOND + OUTAGE_LINGERS for first, latest in spans
    ) and all(each.peak[MINUTE] <= most for each in minor.measures if each.feature != UPLOAD)


def has_taken_down(attack: Finding, outage: Finding) -> bool:
    is_before = attack.start <= outage.start <= attack.end + SIDE_EFFECTS_LAST
    return attack.kind in DENIALS and attack.level > LOW and is_before


def _has_reason(whole: Finding, reason: Reason) -> bool:
    return any(
        (each.subject, each.feature) == (reason.subject, reason.feature) for each in whole.reasons
    )


def _is_of_the_victim(attack: Finding, minor: Finding, is_named: bool) -> bool:
    """It serves others less well, passes a flood on, or answers its attacker."""
    if minor.kind != UNUSUAL or minor.device not in attack.targets.listed:
        return False
    if minor.device in minor.targets.listed:
        return minor.level == LOW or is_named
    return minor.level == LOW and minor.targets.keys <= attack.sources.keys


def _is_same_traffic(major: Finding, minor: Finding) -> bool:
    if not minor.targets:
        return True
    shared = len(minor.targets.keys & major.targets.keys)
    is_same_service = not (major.services and minor.services) or bool(
        major.services & minor.services
    )
    if major.kind == SCAN.name and not minor.measures:
        return is_same_service or shared > 0  # A scan lists only what did not answer.
    is_covered = shared > 0 if minor.level == LOW else 2 * shared > len(minor.targets.keys)
    return is_covered and (is_same_service or bool(minor.measures))


# In order: whether a case takes a new finding, and how.
_WAYS_TO_JOIN: tuple[tuple[Callable[..., bool], Callable[[Case, Finding], None]], ...] = (
    (has_same_source, Case.merge),
    (is_one_attack, Case.merge),
    (explains, Case.add_evidence),
    (lambda whole, new: explains(new, whole), Case.give_way),
    (has_same_key, Case.merge),
)
