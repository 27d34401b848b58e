"""The detection: reports of channels and tallies of tunnels go in, and findings come out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from flowwarden.bounded import put_newest
from flowwarden.network.addresses import Networks
from flowwarden.network.conversations import conversation_rows
from flowwarden.network.conversations.channel import Channel, channels_in
from flowwarden.network.conversations.channel_state import FAILING, PATTERNS, SHAPE_UNITS
from flowwarden.network.conversations.channel_tracking import ChannelTracker
from flowwarden.network.conversations.channel_verdicts import Verdicts
from flowwarden.network.conversations.control_channels import (
    COMMAND_AND_CONTROL,
    OtherChannels,
    suspect_anywhere,
)
from flowwarden.network.conversations.conversation_habits import SiteConversations
from flowwarden.network.conversations.conversation_learning import ConversationNotes
from flowwarden.network.conversations.conversation_shapes import StrangeRuns
from flowwarden.network.conversations.neighbouring_channels import Neighbours
from flowwarden.network.conversations.new_conversations import NEW_CONVERSATION
from flowwarden.network.conversations.registered_domains import domains_of
from flowwarden.network.conversations.tunnel_findings import TUNNEL, TunnelCounter, TunnelNotes
from flowwarden.network.detection import Detection, LearningPeriod
from flowwarden.network.finding import LOW, Finding
from flowwarden.network.knowledge import site_networks
from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.packing import Packed
from flowwarden.records import Batch, Sight
from flowwarden.text import DAY_SECONDS, SECOND

WAIT = 2  # seconds, at the least, for a connection's answer and its name
MAX_REMEMBERED = 50_000
MAX_NEW_AT_ONCE = 4  # for one client; more are a sweep, which its counts show
RETOLD_AFTER = 7 * DAY_SECONDS  # a `low` new conversation


@dataclass
class Waiting:
    due: int
    channel: Channel
    around: OtherChannels


@dataclass
class ConversationState:
    waiting: list[Waiting] = field(default_factory=list)  # in order of tick
    neighbours: Neighbours = field(default_factory=Neighbours)
    strange: StrangeRuns = field(default_factory=StrangeRuns)
    told: dict[tuple[str, str], int] = field(default_factory=dict)  # ticks, by client and feature
    attackers: dict[str, int] = field(default_factory=dict)  # the tick of each one's last attack
    notes: ConversationNotes = field(default_factory=ConversationNotes)
    tunnel_notes: TunnelNotes = field(default_factory=TunnelNotes)


class Conversations(Detection):
    name = "conversations"
    kinds = (NEW_CONVERSATION, COMMAND_AND_CONTROL, TUNNEL)

    def __init__(self) -> None:
        self.state: ConversationState = ConversationState()
        self._tracker, self._tunnels = ChannelTracker(), TunnelCounter()
        self._seen: conversation_rows.Seen | None = None
        self._listed_inside = Networks(())

    def on_model(self) -> None:
        self.habits = self.habits or SiteConversations()
        self._tracker.use(self.knowledge.inside)
        self._verdicts = Verdicts(self.habits, self.knowledge.inside, self.judge.learned_address)
        # `on_batch` runs ahead of the clock, and so cannot know which devices have moved.
        self._unmoved = replace(self._verdicts, learned_address=lambda address: address)

    def on_batch(self, batch: Batch) -> Iterable[Finding]:
        if not len(batch.activity) and not len(batch.events):
            return ()
        self._seen = None
        domains = domains_of(batch.events, batch.text)
        needs_all = self.judge.is_learning or bool(self.habits.outward)
        reports = self._tracker.take(batch, domains, needs_all, self.judge.keeps_inventory)
        channels = channels_in(reports if needs_all else reports[~reports["is_server_near"]])
        changes = [finding for channel in channels for finding in self._take(channel)]
        tunnels = self._tunnels.findings(batch, domains)
        for finding in tunnels if self.judge.is_learning else ():
            self.state.tunnel_notes.add(finding)
        return changes + [t for t in tunnels if (t.device, t.lead) not in self.habits.tunnels]

    def _take(self, channel: Channel) -> Iterator[Finding]:
        is_suspect = bool(channel.patterns & PATTERNS and suspect_anywhere(channel)[0])
        if self.judge.is_learning:
            self.state.notes.add(channel, is_suspect)
        if not self.habits.outward and not is_suspect:
            return
        known, around = self._unmoved.known(channel), OtherChannels(False, False)
        if channel.patterns & (PATTERNS | FAILING):
            around = self.state.neighbours.add(channel, known is not None)
        if known and channel.last_period:
            place = channel.key, channel.last_period
            if change := self.state.strange.change(*place, channel.shape, known.shapes):
                yield self._unmoved.changed(channel, change)
        # A name that follows the handshake may clear a report that is still waiting.
        may_clear = (
            channel.domain and channel.tick - channel.first <= 2 * WAIT and self.state.waiting
        )
        if known is None or known.is_suspect or known.is_on_trial or may_clear:
            due = (channel.tick // WAIT + 2) * WAIT
            self.state.waiting.append(Waiting(due, channel, around))

    def next_tick(self) -> int | None:
        return self.state.waiting[0].due if self.state.waiting else None

    def on_tick(self, tick: int) -> Iterator[Finding]:
        waiting, due, latest = self.state.waiting, 0, {}
        for each in waiting:
            if each.channel.tick > tick:
                break
            due += each.due <= tick
            if each.due <= tick or each.channel.key in latest:
                latest[each.channel.key] = each
        del waiting[:due]
        news: dict[str, int] = {}
        for each in latest.values():
            client = each.channel.client
            attacked = tick - self.state.attackers.get(client, -DAY_SECONDS) < DAY_SECONDS
            finding = self._verdicts.finding(each.channel, each.around, attacked)
            if finding and finding.kind == NEW_CONVERSATION.name and finding.level == LOW:
                news[client] = news.get(client, 0) + 1
                if news[client] > MAX_NEW_AT_ONCE or self._was_told(finding):
                    continue
            if finding:
                finding.tick = tick
                yield finding

    def _was_told(self, finding: Finding) -> bool:
        """With an outside peer, it may keep its incident open through its first day."""
        key = finding.device, finding.lead
        since = finding.tick - self.state.told.get(key, -RETOLD_AFTER)
        is_young = finding.tick - finding.start // SECOND < DAY_SECONDS
        is_outside = finding.targets.listed[0] not in self.knowledge.inside
        if since < RETOLD_AFTER and not (is_outside and is_young and since < finding.hold):
            return True
        put_newest(self.state.told, key, finding.tick, MAX_REMEMBERED)
        return False

    def review(self, finding: Finding) -> Finding:
        if finding.is_attack and finding.level > LOW and len(finding.sources) == 1:
            source = finding.sources.listed[0]
            put_newest(self.state.attackers, source, finding.tick, MAX_REMEMBERED)
        return finding

    def rewind(self) -> None:
        self.state = ConversationState(notes=self.state.notes, tunnel_notes=self.state.tunnel_notes)
        self._tunnels.forget_tallies()

    def learn(self, period: LearningPeriod) -> Packed | None:
        if self.knowledge.source.sees == {Sight.OPERATIONS}:  # Other conversations are not in it.
            return None
        habits = self.state.notes.learn(period, self.habits)
        habits.tunnels = self.habits.tunnels | self.state.tunnel_notes.exceptions(period)
        return pack_state(habits)

    @classmethod
    def read_habits(cls, packed: Packed) -> SiteConversations:
        habits = unpack_state(packed, SiteConversations())
        if habits.outward.keys() != habits.inward.keys():
            raise ValueError("a device's conversations are missing")
        conversation_rows.described(habits)  # It names each protocol, and so checks it.
        for own in habits.outward.values():
            if any(len(shape) != len(SHAPE_UNITS) for c in own.conversations for shape in c.shapes):
                raise ValueError("a conversation's shape is impossible")
        return habits

    @classmethod
    def describe(cls, habits: SiteConversations) -> dict[str, object]:
        tunnels = [f"{device} {feature}" for device, feature in sorted(habits.tunnels)]
        rows: dict[str, object] = {"conversations": conversation_rows.described(habits)}
        return rows | ({"tunnels learned as normal": tunnels} if tunnels else {})

    def device_facts(self, address: str) -> dict[str, Any]:
        if self._seen is None:
            self._seen = conversation_rows.seen_by_device(channels_in(self._tracker.channels()))
            # With the public networks that the traffic shows to be the site's.
            self._listed_inside = site_networks(self.knowledge, self.judge.windows)
        rows = []
        for direction, sets in (("out", self.habits.outward), ("in", self.habits.inward)):
            learned = sets.get(self.judge.learned_address(address))
            rows += conversation_rows.inventory_rows(
                direction,
                self._seen.get((address, direction), []),
                learned.conversations if learned else [],
                self._listed_inside,
            )
        return {"conversations": rows}

    def peer_name(self, address: str, tick: int) -> str:
        return self._tracker.name_of(address, tick)

    def blind_spots(self) -> list[str]:
        if self.knowledge.model.knows_site and not self.habits.outward:
            return ["The model knows no conversations, so new ones go unreported; learn it again."]
        return []

    def pack(self) -> Packed:
        packed = pack_state(self.state)
        packed.put("tracker", self._tracker.pack())
        packed.put("tunnels", self._tunnels.pack())
        return packed

    def restore(self, packed: Packed) -> None:
        super().restore(packed)
        self._tracker.restore(packed.part("tracker"))
        self._tunnels.restore(packed.part("tunnels"))
