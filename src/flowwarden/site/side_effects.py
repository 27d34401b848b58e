"""What belongs to an allowed attack, although it is found under another name, and what does not."""

from dataclasses import dataclass, field, replace

from flowwarden.bounded import drop_oldest
from flowwarden.incidents.incident import MAX_LISTED
from flowwarden.incidents.window_features import FEATURES, MINUTE, NAMES
from flowwarden.network.finding import LOW, UNUSUAL, Finding, Measure
from flowwarden.site.allow_rules import AllowRule
from flowwarden.text import SECOND

LASTS = 90 * SECOND  # after the attack's last evidence
LASTS_IF_SEVERE = 15 * SECOND  # the same, for what is more than `low`
MAX_UNDER_WAY = 10_000
PACKETS_A_PROBE = 4  # at most, with its repeats
_COMES_WITH_ANY_ATTACK = {"connections", "sessions", "peers", "unanswered"}


@dataclass
class AllowedAttacks:
    ends: dict[str, int] = field(default_factory=dict)  # by source, of its latest evidence

    def note(self, finding: Finding, sources: list[str]) -> None:
        for address in sources[:MAX_LISTED] if finding.is_attack else ():
            self.ends[address] = max(self.ends.pop(address, 0), finding.end)
        drop_oldest(self.ends, MAX_UNDER_WAY)

    def explain(self, rule: AllowRule, finding: Finding, is_inside: bool) -> bool:
        """A scanner is a new device with new peers. `is_inside` is said of all the targets."""
        if len(finding.sources) != 1:
            return False
        since = finding.end - self.ends.get(finding.sources.listed[0], 0)
        if raised := {NAMES[measure.feature] for measure in finding.measures}:
            return since <= LASTS and finding.kind == UNUSUAL and raised <= _COMES_WITH_ANY_ATTACK
        if finding.kind == "new-conversation" and rule.covers_kind("scan"):
            # The first probes of a slow scan are found long before the scan.
            is_probe = finding.level == LOW and not rule.source.is_anyone
            return is_inside and (is_probe or since <= LASTS_IF_SEVERE)
        is_slight = finding.level == LOW and finding.kind in (UNUSUAL, "new-device")
        return since <= LASTS and is_slight and is_inside


def other_attack(rule: AllowRule, finding: Finding) -> Finding | None:
    """What is left where the counts of two attacks have come in one finding."""
    others = [
        measure
        for measure in finding.measures
        if NAMES[measure.feature] not in _COMES_WITH_ANY_ATTACK | {finding.lead}
        if not any(map(rule.covers_kind, FEATURES[measure.feature].kinds))
        if not _is_of_probes(measure, finding)
    ]
    if not (rule.kinds and others):
        return None
    lead = max(others, key=lambda each: (bool(FEATURES[each.feature].kinds), each.strength))
    kinds = FEATURES[lead.feature].kinds
    return replace(
        finding,
        kind=kinds[0] if kinds else UNUSUAL,
        is_attack=bool(kinds),
        level=max(measure.level for measure in others),
        lead=NAMES[lead.feature],
        strength=lead.strength,
        measures=others,
        reasons=[],
        case="",
    )


def _is_of_probes(measure: Measure, finding: Finding) -> bool:
    """A fast scan's own packets get next to nothing back, like those of a flood."""
    peaks = {NAMES[each.feature]: each.peak[MINUTE] for each in finding.measures}
    probes = max(
        peaks.get("unanswered", 0),
        peaks.get("dead_ports", 0) * max(len(finding.targets), 1),
        peaks.get("probed_hosts", 0) * max(len(finding.services), 1),
    )
    is_few = measure.peak[MINUTE] <= PACKETS_A_PROBE * probes
    return NAMES[measure.feature] == "lone_packets" and is_few
