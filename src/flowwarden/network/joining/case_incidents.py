"""A case as the incident that users see."""

from collections.abc import Callable
from dataclasses import replace

from flowwarden.incidents.attack_kinds import ATTACK_PHRASES
from flowwarden.incidents.incident import SEVERITIES, Incident, Reason
from flowwarden.incidents.sample_flows import PROTOCOL_NAMES, with_community_id
from flowwarden.incidents.signatures import CELLS
from flowwarden.incidents.window_features import CLIENT, NAMES
from flowwarden.network.finding import CLASSIFIER, Finding, Measure, Parties
from flowwarden.network.joining.case import Case
from flowwarden.network.ranges.range_wording import (
    implied_by,
    kind_sentence,
    quoted_scale,
    range_reason,
)
from flowwarden.records import ARP, ETHER, TCP, UDP, is_mac
from flowwarden.text import SECOND, all_of, counted, is_address

MAX_IN_FILTER = 5


def display_filter(whole: Finding) -> str:
    filters = list(filter(None, (own or _of_parties(whole) for own in whole.filters)))
    return filters[0] if len(filters) == 1 else " || ".join(f"({each})" for each in filters)


def only_port(whole: Finding) -> tuple[int, int] | None:
    """The protocol and port, if it is about just one."""
    if len(whole.services) != 1:
        return None
    ((protocol, port),) = whole.services
    return (protocol, port) if protocol in (TCP, UDP) and port else None


def _of_parties(whole: Finding) -> str:
    protocols = {protocol for protocol, _ in whole.services}
    if ETHER in protocols and any(map(is_mac, whole.sources.listed)):
        return (
            " && ".join(filter(None, map(_with_any_mac, (whole.sources, whole.targets))))
            or "not ip"
        )
    sources, targets = _addresses(whole.sources), _addresses(whole.targets)
    if protocols == {ARP}:
        return _any_of([_asked_by(address) for address in sources])
    ends = ((sources, whole.sources), (targets, whole.targets))
    groups = [some for some, parties in ends if some and len(parties) <= MAX_IN_FILTER]
    terms = [_any_of(list(map(_with, group))) for group in groups or [sources or targets]]
    if service := only_port(whole):
        terms.append(f"{PROTOCOL_NAMES[service[0]]}.port=={service[1]}")
    elif len(protocols) == 1:
        (protocol,) = protocols
        terms.append(
            PROTOCOL_NAMES.get(protocol) or f"(ip.proto=={protocol} || ipv6.nxt=={protocol})"
        )
    found = " && ".join(filter(None, terms))
    # With no services to go by, all that it sent may have been ARP.
    if ARP in protocols or not (protocols or targets):
        return " || ".join([f"({found})", *(_asked_by(a) for a in sources if ":" not in a)])
    return found


def _addresses(parties: Parties) -> list[str]:
    return list(filter(is_address, parties.listed))[:MAX_IN_FILTER]


def _with_any_mac(parties: Parties) -> str:
    macs = list(filter(is_mac, parties.listed)) if len(parties) <= MAX_IN_FILTER else []
    return _any_of([f"eth.addr=={mac}" for mac in macs])


def _with(address: str) -> str:
    return f"{'ipv6' if ':' in address else 'ip'}.addr=={address}"


def _asked_by(address: str) -> str:
    return (
        f"(ipv6.src=={address} && icmpv6)" if ":" in address else f"arp.src.proto_ipv4=={address}"
    )


def _any_of(terms: list[str]) -> str:
    return f"({' || '.join(terms)})" if len(terms) > 1 else "".join(terms)


MAX_REASONS = 8
MAX_NAMED = 3  # sources, and targets, in a summary


def incident_of(case: Case, status: str, name_of: Callable[[str], str]) -> Incident:
    whole = replace(case.whole, measures=case.ranked_measures())
    listed = whole.sources.listed + whole.targets.listed
    names = {
        address: name
        for address in listed
        if (name := whole.names.get(address) or name_of(address))
    }
    reasons = _reasons(whole)
    return Incident(
        id=case.id,
        kind=whole.kind,
        severity=SEVERITIES[whole.level],
        start=whole.start,
        end=whole.end,
        detected_at=(case.first_tick + 1) * SECOND,
        summary=_summary(whole, names, reasons[0]) + _second_opinion(reasons),
        sources=list(whole.sources.listed),
        targets=list(whole.targets.listed),
        source_count=len(whole.sources),
        target_count=len(whole.targets),
        reasons=reasons,
        revision=case.revision,
        status=status,
        filter=display_filter(whole),
        flows=[with_community_id(flow) for flow in whole.flows],
        names=names,
        device=whole.device,
        features=dict(whole.features),
        shares=_shares(whole),
        is_provisional=whole.level > case.sure_level,
    )


def _shares(whole: Finding) -> dict[str, float]:
    """Each of several sources' part in the leading count, in the window that its reason quotes."""
    lead = next((m for m in whole.measures if NAMES[m.feature] == whole.lead), None)
    if lead is None or len(whole.sources) < 2:
        return {}
    scale = quoted_scale(lead)
    counts = {
        source: whole.own_counts[source, lead.feature][scale]
        for source in whole.sources.listed
        if (source, lead.feature) in whole.own_counts
    }
    total = sum(counts.values())
    return {source: round(count / total, 4) for source, count in counts.items() if total}


def _reasons(whole: Finding) -> list[Reason]:
    """The leading one first. What both ends show is said once."""
    seconds = max((whole.end - whole.start) / SECOND, 1)
    measures = {measure.feature: measure for measure in reversed(whole.measures)}
    ranked = sorted(measures.values(), key=lambda m: (NAMES[m.feature] != whole.lead, -m.strength))
    implied = implied_by(ranked) - {whole.lead}
    shown = [measure for measure in ranked if NAMES[measure.feature] not in implied]
    shown[1:1] = _of_other_sources(whole, shown)
    ranges = [range_reason(measure, seconds) for measure in shown[:MAX_REASONS]]
    others = [
        replace(reason)
        for reason in whole.reasons
        if not (whole.is_attack and reason.evidence == "novelty")
        if reason.subject == whole.device or not (ranges and reason.feature in CELLS)
        if reason.evidence != "kind" or _agrees(reason, whole)
    ]
    others = list({reason.feature: reason for reason in reversed(others)}.values())[::-1]
    if ranked and NAMES[ranked[0].feature] == whole.lead:
        ranges = ranges[: max(MAX_REASONS - len(others), MAX_REASONS // 2)]
        return (ranges + others)[:MAX_REASONS]
    return (others + ranges)[:MAX_REASONS]


def _of_other_sources(whole: Finding, shown: list[Measure]) -> list[Measure]:
    """A count of each of the latest attackers that have one of their own."""
    said = {measure.address for measure in shown}
    theirs: dict[str, Measure] = {}
    for measure in sorted(
        whole.measures, key=lambda m: (NAMES[m.feature] != whole.lead, -m.first_tick)
    ):
        if measure.role == CLIENT and measure.address not in said:
            theirs.setdefault(measure.address, measure)
    return list(theirs.values())[:MAX_NAMED]


def _agrees(reason: Reason, whole: Finding) -> bool:
    """Whether the classifier spoke of the case's own device and kind."""
    return reason.subject == whole.device and reason.text == kind_sentence(whole.kind)


def _summary(whole: Finding, names: dict[str, str], first: Reason) -> str:
    if not whole.is_attack:
        others = len(whole.sources) - 1 if whole.device in whole.sources.listed else 0
        return first.text + (f" So did {counted(others, 'other device')}." if others else "")
    what = ATTACK_PHRASES.get(whole.kind, whole.kind)
    sources, targets = _who(whole.sources, "source", names), _who(whole.targets, "host", names)
    port = f", port {service[1]}" if (service := only_port(whole)) else ""
    return f"{what[0].upper()}{what[1:]} from {sources} against {targets}{port}."


def _second_opinion(reasons: list[Reason]) -> str:
    """Where other evidence has named it, the summary gives a trained detector's class too."""
    for reason in reasons[1:]:
        if reason.evidence == CLASSIFIER != reasons[0].evidence:
            kind = reason.feature.partition(":")[0].removeprefix(f"{CLASSIFIER}.")
            return f" A trained detector calls it {kind}."
    return ""


def _who(parties: Parties, noun: str, names: dict[str, str]) -> str:
    if not 0 < len(parties) <= MAX_NAMED:
        return f"{'about ' if parties.estimate else ''}{counted(len(parties), noun)}"
    return all_of([f"{a} ({names[a]})" if a in names else a for a in parties.listed])
