"""Playing attacks over excerpts of the user's traffic, and seeing what the judge says."""

import random
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from flowwarden.drills import overlay
from flowwarden.drills.recorded_attacks import ATTACKER, Attack, AttackHosts
from flowwarden.drills.survey import LEAD_IN, Survey
from flowwarden.incidents.incident import SEVERITIES, Incident, at_least
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.classifiers.carried_detectors import row_kinds
from flowwarden.network.detections.presence import NEW_DEVICE, SILENCE
from flowwarden.network.habit_table import CLIENT_ID, TOPIC
from flowwarden.network.judge import Judge
from flowwarden.network.knowledge import EVIDENCE
from flowwarden.network.name_patterns import is_made_up
from flowwarden.records import Application, Batch, SourceInfo
from flowwarden.text import SECOND, rfc3339

AFTERMATH = 120  # seconds of traffic after an attack that are judged with it
OUTSIDERS = {4: "203.0.113.77", 6: "2001:db8::77"}  # addresses reserved for examples


@dataclass(frozen=True)
class TrialOutcome:
    """What an attack added to the incidents of the traffic under it."""

    incidents: list[Incident]  # final forms, the gravest first
    seconds: float | None  # from its start until one of them was medium or high

    @property
    def severity(self) -> str | None:
        return self.incidents[0].severity if self.incidents else None


@dataclass(frozen=True)
class DrillTrial:
    attack: str
    strength: str
    role: str  # of the user's device
    attacker: str | None
    target: str | None
    start: str
    severity: str | None  # None if nothing was noticed
    kind: str | None
    seconds: float | None  # until it was caught: medium or high
    reason: str | None


def revisions(judge: Judge, batch: Batch) -> list[Incident]:
    return judge.feed(batch) + judge.finish()


def outcome(
    told: list[Incident], untouched: list[Incident], parties: Set[str], start: int
) -> TrialOutcome:
    """Only what names one of the parties, and would not have been said anyway, counts."""
    anyway = {incident.id: incident.severity for incident in untouched}
    added = [
        incident
        for incident in told
        if incident.end >= start
        and incident.kind not in (NEW_DEVICE.name, SILENCE.name)
        and parties & {*incident.sources, *incident.targets}
        and not (incident.id in anyway and at_least(anyway[incident.id], incident.severity))
    ]
    # An incident that began as low turned graver with the last packet that it then covered.
    alarms = [
        max(incident.detected_at, -(-incident.end // SECOND) * SECOND)
        for incident in added
        if at_least(incident.severity, "medium")
    ]
    final = {incident.id: incident for incident in added}.values()
    return TrialOutcome(
        sorted(final, key=lambda incident: -SEVERITIES.index(incident.severity)),
        (min(alarms) - start) / SECOND if alarms else None,
    )


class Stage:
    """The user's site, as the place where trials are played."""

    def __init__(
        self,
        model: SiteModel,
        source: SourceInfo,
        site: Survey,
        seed: int,
        evidence: Set[str] = EVIDENCE,
        options: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        """`options` gives each new judge its further keywords."""
        self._model, self._source, self._site, self._seed = model, source, site, seed
        # No recording forges a reading, so judging the sensors' values would only take time.
        judge = partial(Judge, replace(model, sensors=None), source, evidence=evidence)
        self._new_judge = lambda: judge(**options())
        self._untouched = [revisions(self._new_judge(), each) for each in site.excerpts]

    def trials(self, attack: Attack, devices: list[str], count: int) -> Iterator[DrillTrial]:
        """`count` trials at each strength, by turns in each role, on other devices and excerpts."""
        chance = random.Random(f"{self._seed} {attack.name}")
        if attack.is_mqtt:
            devices = [d for d in devices if d in self._site.broker_clients] or devices
        if attack.asks and attack.asks != Application.DNS and attack.asks in self._site.servers:
            server, masters = self._site.servers[attack.asks]
            devices = [d for d in devices if d != server and d not in masters] or devices
        devices = chance.sample(devices, len(devices))
        for number in range(count):
            role = attack.roles[number % len(attack.roles)]
            hosts = self._choose_hosts(attack, devices[number % len(devices)], role, chance)
            if hosts is None:
                continue
            excerpt_index = number % len(self._site.excerpts)
            first, end = overlay.span(self._site.excerpts[excerpt_index])
            lead_in = min(LEAD_IN, (end - first) // 3)
            tick = first + chance.randint(lead_in // 2, lead_in)
            for dilution in attack.dilutions:
                yield self._play(attack, dilution, role, hosts, (excerpt_index, tick))

    def _choose_hosts(
        self, attack: Attack, device: str, role: str, chance: random.Random
    ) -> AttackHosts | None:
        outsider = OUTSIDERS[6 if ":" in device else 4]
        if attack.is_mqtt and self._site.broker:
            broker, port = self._site.broker
            attacker = device if role == ATTACKER and device != broker else outsider
            stolen = chance.choice(self._names_of_others(attack.steals, device) or [""])
            return (
                AttackHosts(attacker, broker, port, stolen) if stolen or not attack.steals else None
            )
        if attack.steals:
            return None
        resolver, _ = self._site.servers.get(Application.DNS, ("", None))
        if attack.asks:
            server, _ = self._site.servers.get(attack.asks, ("", None))
            attacker = device if role == ATTACKER and device != server else outsider
            return AttackHosts(attacker, server) if server else None
        if role != ATTACKER:
            return AttackHosts(outsider, device)
        others = [d for d in self._site.devices if d != device and (":" in d) == (":" in device)]
        target = outsider if attack.calls_out or not others else chance.choice(others)
        return AttackHosts(device, target, resolver=resolver)

    def _names_of_others(self, sort: str, device: str) -> list[str]:
        if not sort:
            return []
        habits, of_sort = self._model.habits, {"client_ids": CLIENT_ID, "topics": TOPIC}[sort]
        own = habits.keys(habits.device_of(device), of_sort)
        return [
            name
            for other in (habits.device_of(profile.address) for profile in self._model.profiles)
            for name in habits.keys(other, of_sort)[:1]
            if name and name not in own and not is_made_up(habits, other, of_sort, name)
        ]

    def _play(
        self, attack: Attack, dilution: int, role: str, hosts: AttackHosts, when: tuple[int, int]
    ) -> DrillTrial:
        excerpt_index, tick = when
        played = attack.played(dilution, hosts, tick, row_kinds(self._model))
        laid = overlay.as_seen_by(played, self._source.sees)
        excerpt = self._site.excerpts[excerpt_index]
        under = overlay.between(excerpt, overlay.span(excerpt)[0], laid.watermark + AFTERMATH)
        told = revisions(self._new_judge(), overlay.merged([under, laid]))
        attacker, target = attack.parties(hosts)
        parties = {party for party in (attacker, target) if party}
        found = outcome(told, self._untouched[excerpt_index], parties, tick * SECOND)
        gravest = found.incidents[0] if found.incidents else None
        return DrillTrial(
            attack.name,
            attack.strength(dilution),
            role,
            attacker,
            target,
            rfc3339(tick * SECOND),
            found.severity,
            gravest.kind if gravest else None,
            found.seconds,
            gravest.reasons[0].text if gravest else None,
        )
