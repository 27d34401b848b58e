"""From a channel and what is known of its two ends, to a finding."""

from collections.abc import Callable
from dataclasses import dataclass

from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import UNUSUAL_BEHAVIOUR, Kind
from flowwarden.incidents.sample_flows import sample_flow
from flowwarden.network.addresses import Networks
from flowwarden.network.conversations import control_channels, new_conversations
from flowwarden.network.conversations.channel import Channel, network_of, service_text
from flowwarden.network.conversations.channel_state import CLAIMED, HELD, PERIOD
from flowwarden.network.conversations.control_channels import COMMAND_AND_CONTROL, OtherChannels
from flowwarden.network.conversations.conversation_habits import (
    ANY_PEER,
    CHANGED_SHAPE,
    CONTROL_CHANNEL,
    NEW_CLIENT,
    NEW_PEER,
    Conversation,
    SiteConversations,
    feature_of,
)
from flowwarden.network.conversations.conversation_shapes import STRANGE_PERIODS
from flowwarden.network.conversations.new_conversations import NEW_CONVERSATION
from flowwarden.network.detections.facts import fact, parties
from flowwarden.network.finding import LOW, MEDIUM, Finding
from flowwarden.records import UDP
from flowwarden.text import DAY_SECONDS, SECOND

CONTROL_HOLD, NEW_HOLD = 3600, 900  # seconds; longer than the time between reports of a channel
OUTSIDE_HOLD = 2 * 3600  # A first contact stays open for the pattern that it may be the start of.
MISSED_BEATS = 8  # A beacon with much jitter is not regular at every report.
STRENGTH = 100  # A count that is out of range says less than a named peer does.


@dataclass
class Verdicts:
    habits: SiteConversations
    inside: Networks
    learned_address: Callable[[str], str]

    def known(self, channel: Channel) -> Conversation | None:
        """The client's learned conversation that this channel belongs to."""
        client = self.learned_address(channel.client)
        if (own := self.habits.outward.get(client)) is None:
            return None
        found = own.find(*self._peer(channel.server, channel.domain), channel.service)
        if found and found.peer == ANY_PEER and not channel.asks_the_time:
            return None
        if found and control_channels.is_only_a_neighbour(channel, found):
            return None
        if found and channel.naming == CLAIMED and network_of(channel.server) not in found.places:
            return None
        if found or not (channel.protocol == UDP or channel.is_joined_midway):
            return found
        # With no handshake, the ends may be the other way round from when they were learned.
        turned = channel.protocol, channel.src_port
        return self.habits.inward[client].find(*self._peer(channel.server), turned)

    def finding(self, channel: Channel, around: OtherChannels, attacked: bool) -> Finding | None:
        """`attacked` says that the client has lately been reported for an attack."""
        known = self.known(channel)
        if known and not (known.is_suspect or known.is_on_trial):
            return None
        own = self.habits.outward.get(self.learned_address(channel.client))
        is_new = known is None or known.is_on_trial
        if own and control_channels.is_like_a_cloud(channel) and own.is_trusted(channel.domain):
            is_new = False  # It is its own cloud, on another port.
        if own and own.is_narrow and is_new and channel.server not in self.inside:
            usual = [c for c in own.outside_of_service(channel.service) if not c.is_on_trial]
            seconds = self.habits.seconds
            pattern, why = control_channels.suspect_for_device(channel, usual, seconds, around)
            if pattern:
                return self._control(channel, pattern, MEDIUM, why)
        pattern, why = control_channels.suspect_anywhere(channel)
        if pattern and attacked and not control_channels.is_fast_only(channel):
            return self._control(channel, pattern, MEDIUM, f"{why} The device has attacked others.")
        if pattern:
            level = MEDIUM if control_channels.is_irc(channel) else LOW
            return self._control(channel, pattern, level, why)
        if known or new_conversations.is_chatter(channel):
            return None
        return self._of_client(channel) if own and own.is_narrow else self._of_server(channel)

    def changed(self, channel: Channel, change: str) -> Finding:
        text = f"has talked to {_peer_text(channel)} in an unusual way {change}."
        since = channel._replace(first=(channel.last_period + 1 - STRANGE_PERIODS) * PERIOD)
        finding = self._finding(since, UNUSUAL_BEHAVIOUR, CHANGED_SHAPE, LOW, text, 3 * PERIOD)
        finding.reasons[0].evidence, finding.strength = "novelty", 1
        return finding

    def _peer(self, address: str, domain: str = "") -> tuple[str, str]:
        """The peer as a model has it, and its network if it is outside."""
        if address in self.inside:
            return self.learned_address(address), ""
        return domain or network_of(address), network_of(address)

    def _of_client(self, channel: Channel) -> Finding | None:
        client, is_inside = self.learned_address(channel.client), channel.server in self.inside
        own, served = self.habits.outward[client], self.habits.inward[client]
        usual = own.outside_of_service(channel.service)
        if not is_inside and not control_channels.is_surely_new(channel, usual):
            return None
        peer_serves = self.habits.inward.get(self.learned_address(channel.server))
        verdict = new_conversations.of_client(channel, own, served, peer_serves, is_inside)
        return self._new(channel, NEW_PEER, *verdict)

    def _of_server(self, channel: Channel) -> Finding | None:
        served = self.habits.inward.get(self.learned_address(channel.server))
        if served is None or not served.is_narrow:
            return None
        if served.find(*self._peer(channel.client), channel.service):
            return None
        verdict = new_conversations.of_server(channel, served)
        return verdict and self._new(channel, NEW_CLIENT, *verdict)

    def _new(self, channel: Channel, sort: str, level: int, why: str) -> Finding:
        verb = "talked to" if channel.is_answered else "tried to reach"
        text = f"{verb} {_peer_text(channel)}. {why}"
        if channel.server not in self.inside:
            return self._finding(channel, NEW_CONVERSATION, sort, level, text, OUTSIDE_HOLD)
        # Its earlier incident has closed during the pause, so this one must not reach back.
        since = channel._replace(first=max(channel.first, channel.resumed))
        return self._finding(since, NEW_CONVERSATION, sort, level, text, NEW_HOLD)

    def _control(self, channel: Channel, pattern: int, level: int, why: str) -> Finding:
        text = f"{control_channels.pattern_text(channel, pattern, _peer_text(channel))}. {why}"
        pace = (channel.tick - channel.first) // max(channel.contacts, 1)
        hold = min(max(CONTROL_HOLD, 0 if pattern == HELD else MISSED_BEATS * pace), DAY_SECONDS)
        return self._finding(channel, COMMAND_AND_CONTROL, CONTROL_CHANNEL, level, text, hold)

    def _finding(
        self, channel: Channel, kind: Kind, sort: str, level: int, text: str, hold: int
    ) -> Finding:
        client, server = channel.client, channel.server
        feature = feature_of(sort, self._peer(server, channel.domain)[0], *channel.service)
        reason = Reason(feature, 1, 0, f"{client} {text}", "fact", client)
        finding = fact(
            channel.tick, kind.name, level, reason, (channel.first * SECOND, channel.time)
        )
        finding.targets, finding.services = parties(server), {channel.service}
        finding.hold, finding.strength = hold, STRENGTH
        ports = channel.src_port, channel.dst_port
        finding.flows = [sample_flow(channel.time, (client, server), ports, channel.protocol)]
        finding.names = {server: channel.domain} if channel.domain else {}
        return finding


def _peer_text(channel: Channel) -> str:
    peer = f"{channel.domain} ({channel.server})" if channel.domain else channel.server
    return f"{peer} {service_text(*channel.service)}"
