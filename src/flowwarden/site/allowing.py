"""Taking out of the findings what the allow rules cover, and nothing else."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowwarden.incidents.incident import MAX_LISTED, Incident
from flowwarden.network.detection import Policy
from flowwarden.network.finding import Finding, Parties
from flowwarden.network.ranges.attribution import MAX_SERVICES
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.records import address_text
from flowwarden.site.allow_rules import AllowRule, Party, PartyPattern
from flowwarden.site.declared_devices import DeviceBook
from flowwarden.site.excuse_tally import ExcuseTally
from flowwarden.site.side_effects import AllowedAttacks, other_attack
from flowwarden.store.stored_excuses import Excuse
from flowwarden.text import counted


class Allowing(Policy):
    name = "allow rules"

    def __init__(self, rules: Sequence[AllowRule], book: DeviceBook, tally: ExcuseTally) -> None:
        self.rules, self.book, self.tally = rules, book, tally
        self.state: AllowedAttacks = AllowedAttacks()

    def review(self, finding: Finding) -> Finding | None:
        for rule in self.rules:
            if not rule.holds_at(finding.end):
                continue
            is_named = rule.covers_kind(finding.kind)
            if not (is_named or self._is_side_effect(rule, finding)):
                continue
            if not (allowed := self._allowed_sources(rule, finding, is_named)):
                continue
            if is_named:
                self._note(rule, finding, allowed)
            if len(allowed) < len(finding.sources) and not rule.source.is_anyone:
                finding = self._without(finding, allowed)
            elif rest := other_attack(rule, finding):
                finding = rest
            else:
                return None
        return finding

    def allows(self, incident: Incident) -> bool:
        for rule in self.rules:
            is_timely = rule.holds_at(incident.start) and rule.holds_at(incident.end)
            sides = (rule.source, incident.sources), (rule.target, incident.targets)
            if (
                is_timely
                and rule.covers_kind(incident.kind)
                and rule.covers_services({(f["protocol"], f["dst_port"]) for f in incident.flows})
                and all(self._all_match(pattern, side, {}) for pattern, side in sides)
            ):
                source, target = (_in_short(side, len(side), "sensor") for _, side in sides)
                span = incident.start, incident.end
                self.tally.add(Excuse(rule.title, incident.kind, source, target, *span))
                return True
        return False

    def _allowed_sources(self, rule: AllowRule, finding: Finding, is_named: bool) -> list[str]:
        # A finding keeps only its first few services, so with that many there may be others.
        services = finding.services if len(finding.services) < MAX_SERVICES else set()
        asked = dict.fromkeys(
            finding.targets.listed if finding.looked_up else (), finding.looked_up
        )
        if (is_named or finding.targets) and not (
            rule.covers_services(services)
            and self._all_match(
                rule.target, self._addresses(finding.targets), finding.names | asked
            )
        ):
            return []
        sources = self._addresses(finding.sources)
        return [address for address in sources if rule.source.matches(self._party(address, {}))]

    def _is_side_effect(self, rule: AllowRule, finding: Finding) -> bool:
        is_inside = all(map(self.knowledge.is_inside, finding.targets.listed))
        return self.state.explain(rule, finding, is_inside)

    def _note(self, rule: AllowRule, finding: Finding, sources: list[str]) -> None:
        source = _in_short(sources, len(sources), "source")
        target = _in_short(finding.targets.listed, len(finding.targets), "host")
        excuse = Excuse(rule.title, finding.kind, source, target, finding.start, finding.end)
        self.tally.add(excuse, finding.hold)
        self.state.note(finding, sources)

    def _without(self, finding: Finding, allowed: list[str]) -> Finding:
        gone = set(allowed)
        others = [address for address in self._addresses(finding.sources) if address not in gone]
        keys = finding.sources.keys - set(map(key_of_address, allowed))
        sources = Parties(keys, others[:MAX_LISTED], finding.sources.estimate)
        flows = [flow for flow in finding.flows if flow["src_ip"] not in gone]
        return replace(finding, sources=sources, flows=flows) if others else finding

    def _all_match(self, pattern: PartyPattern, side: list[str], names: dict[str, str]) -> bool:
        matches = (pattern.matches(self._party(address, names)) for address in side)
        return pattern.is_anyone or (bool(side) and all(matches))

    def _party(self, address: str, domains: dict[str, str]) -> Party:
        return Party(
            address,
            self.book.of(address, lambda each: self.judge.mac_of(each)).called,
            domains.get(address, ""),
        )

    def _addresses(self, parties: Parties) -> list[str]:
        """Also those past the few that a finding lists."""
        if len(parties.keys) <= len(parties.listed):
            return parties.listed
        devices = self.judge.windows.devices
        rows = devices[np.isin(devices["key"], np.fromiter(parties.keys, np.int64))]
        more = map(address_text, rows["high"].tolist(), rows["low"].tolist())
        return list(dict.fromkeys([*parties.listed, *sorted(more)]))


def _in_short(addresses: Sequence[str], count: int, noun: str) -> str:
    return counted(count, noun) if count > 1 else next(iter(addresses), "")
