"""Whether a source of an incident gave evidence of its own, over proven connections.

An incident may list a client that mistyped its password during another's guessing, or one in
whose name a packet was forged. So being listed is not enough for a block.
"""

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

from flowwarden.blocking.handshakes import KEPT_LOGINS, PERIOD, Act, Handshakes, Tally
from flowwarden.incidents.incident import Incident
from flowwarden.records import TCP
from flowwarden.site.blockable_kinds import BLOCKABLE_KINDS, CONNECTION_FLOOD
from flowwarden.text import SECOND

MARGIN = 4  # What is proven must be this many times what is not.
LEAST_SHARE = 0.1  # of what the incident's busiest source did
# Where the evidence is an amount: of what, and the least that a source must have done itself.
_AMOUNTS = {
    "brute-force": (Act.CONNECTION, 10),  # where logins are encrypted
    "slow-dos": (Act.CONNECTION, 10),
    "publish-flood": (Act.PUBLISH, 100),
    CONNECTION_FLOOD: (Act.CONNECTION, 20),
}
# Where one message may be all the evidence: what sort of message.
_MESSAGES = {
    "malformed": (Act.VIOLATION,),
    "snooping": (Act.SUBSCRIBE,),
    "indicator": (Act.CONNECTION, Act.NAME),
    "unauthorized-command": (Act.REQUEST,),
    "control-change": (Act.REQUEST,),
}
_ports = itemgetter("src_port", "dst_port")
_FORGED = "its evidence came over connections with no handshake, and could be forged"
_TOO_LITTLE = "too little of the evidence is its own"


class OwnEvidence:
    def __init__(self, incident: Incident, sources: Sequence[str], handshakes: Handshakes) -> None:
        self._incident, self._handshakes = incident, handshakes
        self._kind = incident.detector_kind or incident.kind
        # The minutes before its start too, since held connections pile up unnoticed.
        since = incident.start // SECOND - (10 if self._kind == "slow-dos" else 1) * PERIOD
        if self._kind in (CONNECTION_FLOOD, "publish-flood"):
            since = max(since, handshakes.tick - PERIOD)  # or an ordinary client's would add up
        targets = [*incident.targets, *incident.more_targets]
        self.tallies: dict[str, Tally | None] = dict.fromkeys(sources)
        if self._kind in BLOCKABLE_KINDS:
            self.tallies = {source: handshakes.tally(source, targets, since) for source in sources}

    def doubt(self, source: str) -> str | None:
        """Why the source must not be blocked, if it must not."""
        if self._kind not in BLOCKABLE_KINDS:
            return f"the kind {self._kind} never blocks, since its evidence could be forged"
        flows = self._flows(source)
        if flows and all(flow["protocol"] != TCP for flow in flows):
            return "its evidence does not come from TCP connections, so it could be forged"
        if not (tally := self.tallies[source]):
            return "it completed no handshake with the target, so its address could be forged"
        if self._kind in _MESSAGES:
            return self._doubt_of_messages(source, tally)
        if self._kind == "brute-force" and len(tally.refused) >= KEPT_LOGINS:
            return None
        return self._doubt_of_amount(tally)

    def need_of_approval(self, source: str) -> str:
        """Why a source that is beyond `doubt` may be blocked only by a person; or nothing."""
        tally = self.tallies[source]
        if tally and tally.has_reported:
            return "its address is known only from a proxy's header or a log"
        if tally and self._is_mixed(tally) and not all(self._proven_flows(source)):
            return "some of its evidence came over connections with no handshake"
        return ""

    def _flows(self, source: str) -> list[dict]:
        return [flow for flow in self._incident.flows if flow["src_ip"] == source]

    def _proven_flows(self, source: str) -> list[bool]:
        return [
            flow["protocol"] == TCP
            and self._handshakes.is_proven(source, flow["dst_ip"], _ports(flow))
            for flow in self._flows(source)
        ]

    def _is_mixed(self, tally: Tally) -> bool:
        return any(tally.unproven[act] for act in _MESSAGES.get(self._kind, ()))

    def _doubt_of_messages(self, source: str, tally: Tally) -> str | None:
        """If some of its messages are unproven, the incident's flows say which are the evidence."""
        if self._is_mixed(tally) and not any(self._proven_flows(source)):
            return _FORGED
        incident = self._incident
        subjects = {reason.subject for reason in incident.reasons}
        is_named = incident.source_count == 1 or source in subjects or self._flows(source)
        has_sent = any(tally.proven[act] for act in _MESSAGES[self._kind])
        return None if is_named and has_sent else _TOO_LITTLE

    def _doubt_of_amount(self, tally: Tally) -> str | None:
        (act, least), unproven = _AMOUNTS[self._kind], tally.unproven
        own = self._amount(tally)
        is_sure = own >= MARGIN * unproven[act]
        if self._kind == CONNECTION_FLOOD:
            is_sure &= own >= MARGIN * (unproven[Act.OPENING] - own)
            is_sure &= unproven[Act.TCP_PACKET] >= MARGIN * unproven[Act.OTHER_PACKET]
        if not is_sure:
            return _FORGED
        return None if own >= max(least, LEAST_SHARE * self._most) else _TOO_LITTLE

    def _amount(self, tally: Tally) -> int:
        """A connection whose login could be read is no evidence of guessing by itself."""
        readable = tally.proven[Act.LOGIN] if self._kind == "brute-force" else 0
        return max(tally.proven[_AMOUNTS[self._kind][0]] - readable, 0)

    @cached_property
    def _most(self) -> int:
        return max(self._amount(tally) for tally in self.tallies.values() if tally)
