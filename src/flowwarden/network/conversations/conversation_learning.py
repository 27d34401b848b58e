"""From reports of channels to the conversations of a model.

Notes are kept by address, because which addresses are inside the site is known only at the end.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from flowwarden.network.addresses import Networks
from flowwarden.network.conversations.channel import Channel, network_of
from flowwarden.network.conversations.channel_state import BEACON, FAILING
from flowwarden.network.conversations.conversation_habits import (
    ANY_PEER,
    CHANGED_SHAPE,
    CONTROL_CHANNEL,
    NEW_CLIENT,
    NEW_PEER,
    Conversation,
    ConversationSet,
    SiteConversations,
    feature_of,
)
from flowwarden.network.conversations.conversation_shapes import SHORTEST_LEARNING
from flowwarden.network.detection import LearningPeriod
from flowwarden.text import DAY_SECONDS

MAX_CONVERSATIONS = 1024  # of one device in one direction; with more it is not narrow
MAX_NOTED = 200_000
FORGOTTEN_AFTER = 42 * DAY_SECONDS
TRIAL_SECONDS = 7 * DAY_SECONDS
BLOCKS = 8  # A conversation that fits in one such part of a device's time would have been new.
FEW_NEW, FEW_NEW_A_DAY = 6, 3
ONE_BURST = 600  # seconds; contacts within it show no pace
NAMING_SECONDS = 5  # TLS and HTTP name a connection this soon after it opens

Notes = dict[str, dict[tuple[str, int, int], Conversation]]  # by device, then peer and service


@dataclass
class ConversationNotes:
    outward: Notes = field(default_factory=dict)
    inward: Notes = field(default_factory=dict)
    count: int = 0

    def add(self, channel: Channel, is_suspect: bool) -> None:
        if channel.is_client_near or not channel.is_server_near:
            self._keep(self.outward, channel.client, as_client(channel, is_suspect))
        if channel.is_answered and (channel.is_server_near or not channel.is_client_near):
            self._keep(self.inward, channel.server, as_server(channel))

    def learn(self, period: LearningPeriod, before: SiteConversations) -> SiteConversations:
        self._forget(period)
        learned = SiteConversations(seconds=period.seconds)
        for device in sorted(period.addresses):
            if device in period.inside:
                learned.outward[device] = self._learn_outward(device, period, before)
                learned.inward[device] = self._learn_inward(device, period)
        return learned

    def _keep(self, notes: Notes, device: str, new: Conversation) -> None:
        key = new.peer, new.protocol, new.port
        if known := notes.get(device, {}).get(key):
            known.include(new)
        elif self.count < MAX_NOTED and len(notes.setdefault(device, {})) < MAX_CONVERSATIONS:
            notes[device][key] = new
            self.count += 1

    def _forget(self, period: LearningPeriod) -> None:
        """What is old, and all of outsiders and of passers-by that have left."""
        for notes in (self.outward, self.inward):
            for device, noted in list(notes.items()):
                is_device = device in period.addresses and device in period.inside
                oldest = period.end - (FORGOTTEN_AFTER if is_device else DAY_SECONDS)
                notes[device] = {key: each for key, each in noted.items() if each.last >= oldest}
                self.count -= len(noted) - len(notes[device])
                if not notes[device]:
                    del notes[device]

    def _learn_outward(
        self, device: str, period: LearningPeriod, before: SiteConversations
    ) -> ConversationSet:
        noted, old = self.outward.get(device, {}), before.outward.get(device)
        kept = []
        for each in by_peer(list(noted.values()), period.inside):
            names = (each.peer, each.protocol, each.port)
            features = (feature_of(sort, *names) for sort in (NEW_PEER, CONTROL_CHANNEL))
            if period.was_suspect(device, each.first, each.last) or any(
                period.is_barred(device, feature) for feature in features
            ):
                continue
            network = each.places[0] if each.places else ""
            known = old.find(each.peer, network, (each.protocol, each.port)) if old else None
            if old and old.is_narrow and period.end - each.first < TRIAL_SECONDS:
                each.is_on_trial = known is None or known.is_on_trial
            if old and period.is_barred(device, feature_of(CHANGED_SHAPE, *names)):
                each.shapes = known.shapes if known else []
            each.is_suspect &= not period.is_told_normal
            kept.append(each)
        return _with_narrowness(kept, len(noted))

    def _learn_inward(self, device: str, period: LearningPeriod) -> ConversationSet:
        noted = self.inward.get(device, {})
        kept = []
        for each in noted.values():
            names = (device, each.protocol, each.port)
            features = (feature_of(sort, *names) for sort in (NEW_PEER, NEW_CLIENT))
            if not period.was_suspect(each.peer, each.first, each.last) and not any(
                period.is_barred(each.peer, feature) for feature in features
            ):
                kept.append(each)
        return _with_narrowness(by_peer(kept, period.inside), len(noted))


def as_client(channel: Channel, is_suspect: bool = False) -> Conversation:
    lasted = channel.tick - channel.first
    pace = lasted / (channel.contacts - 1) if channel.contacts > 1 and lasted > ONE_BURST else 0
    return Conversation(
        ANY_PEER if channel.asks_the_time else channel.domain or channel.server,
        *channel.service,
        channel.first,
        channel.tick,
        channel.application,
        is_named=bool(channel.domain),
        places=[channel.server],
        held=channel.held,
        interval=channel.interval if channel.patterns & BEACON else pace,
        has_retried=bool(channel.patterns & FAILING),
        shapes=[channel.shape] if channel.last_period and not channel.is_housekeeping else [],
        is_suspect=is_suspect,
        is_answered=bool(channel.is_answered),
    )


def as_server(channel: Channel) -> Conversation:
    span = channel.first, channel.tick
    client = channel.client
    return Conversation(client, *channel.service, *span, channel.application, places=[client])


def by_peer(noted: list[Conversation], inside: Networks) -> list[Conversation]:
    """Copies, with each peer as a model has it: a device, a domain or a network."""
    named = {(place, c.protocol, c.port) for c in noted if c.is_named for place in c.places}
    merged: dict[tuple[str, int, int], Conversation] = {}
    for each in noted:
        is_unnamed_start = not each.is_named and each.last - each.first <= NAMING_SECONDS
        if is_unnamed_start and (each.peer, each.protocol, each.port) in named:
            continue
        for part in _parts(each, inside):
            merged.setdefault((part.peer, part.protocol, part.port), part).include(part)
    return [merged[key] for key in sorted(merged)]


def _parts(noted: Conversation, inside: Networks) -> Iterator[Conversation]:
    if noted.peer == ANY_PEER:
        yield replace(noted, places=[])
        return
    devices = [place for place in noted.places if place in inside]
    yield from (replace(noted, peer=device, is_named=False, places=[]) for device in devices)
    networks = list(dict.fromkeys(network_of(p) for p in noted.places if p not in devices))
    if networks:
        yield replace(noted, peer=noted.peer if noted.is_named else networks[0], places=networks)


def _with_narrowness(conversations: list[Conversation], noted: int) -> ConversationSet:
    first = min((each.first for each in conversations), default=0)
    seconds = max((each.last for each in conversations), default=0) - first
    brief = sum(each.last - each.first <= seconds / BLOCKS for each in conversations)
    allowed = FEW_NEW + FEW_NEW_A_DAY * seconds / DAY_SECONDS
    is_narrow = noted < MAX_CONVERSATIONS and brief <= allowed
    for each in () if is_narrow and seconds >= SHORTEST_LEARNING else conversations:
        each.shapes = []
    return ConversationSet(conversations, is_narrow)
