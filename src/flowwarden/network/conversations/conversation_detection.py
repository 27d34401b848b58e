"""The detection: reports of channels and tallies of tunnels go in, and findings come out."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any

import numpy as np

from flowwarden.network.conversations import (
    control_channels,
    new_conversations,
    outages,
    tunnel_findings,
)
from flowwarden.network.conversations.channel import Channel, channels_in
from flowwarden.network.conversations.channel_tracking import ChannelTracker
from flowwarden.network.conversations.channel_verdicts import ChannelJudge
from flowwarden.network.conversations.conversation_habits import ConversationRows
from flowwarden.network.conversations.conversation_shapes import CHANGED_CONVERSATION, StrangeRuns
from flowwarden.network.conversations.outages import Outages
from flowwarden.network.conversations.registered_domains import NAMING_KINDS, domains_of
from flowwarden.network.conversations.tunnel_findings import TunnelCounter
from flowwarden.network.detection import Detection
from flowwarden.network.finding import Finding
from flowwarden.network.knowledge import seen_networks
from flowwarden.records import Batch, EventKind

WAIT = 2  # seconds, at the least, for a connection's answer and its name
ROUTINE_WAIT = 30  # for reports of channels that only go on, which are taken together
_KINDS = *NAMING_KINDS, EventKind.ECHO


@dataclass
class ConversationState:
    tracker: ChannelTracker = field(default_factory=ChannelTracker)
    tunnels: TunnelCounter = field(default_factory=TunnelCounter)
    reports: deque[Channel] = field(default_factory=deque)  # in order of tick
    dues: list[int] = field(default_factory=list)  # a heap of the ticks at which to take them
    strange: StrangeRuns = field(default_factory=StrangeRuns)
    outages: Outages = field(default_factory=Outages)


class Conversations(Detection):
    name = "channels"
    evidence = (
        *new_conversations.ROWS,
        *control_channels.ROWS,
        CHANGED_CONVERSATION,
        *tunnel_findings.ROWS,
        *outages.ROWS,
    )

    def __init__(self) -> None:
        self.state: ConversationState = ConversationState()
        self._rows: ConversationRows | None = None

    def on_model(self) -> None:
        rows, self._rows = self.knowledge.rows, None
        patterns = rows[control_channels.CONTROL_CHANNEL].thresholds
        self.state.tracker.use(self.knowledge.inside, patterns)
        self.state.tunnels.use(rows)

    def on_batch(self, batch: Batch) -> Iterable[Finding]:
        if not len(batch.activity) and not len(batch.events):
            return ()
        state, self._rows = self.state, None
        # Few events are of names and pings, and all that follows passes over them several times.
        named = Batch(batch.watermark, batch.activity, batch.events_of(*_KINDS), batch.text)
        domains, inside = domains_of(named.events, named.text), self.knowledge.inside
        if len(reports := state.tracker.take(named, domains)):
            state.reports.extend(channels_in(reports))
            self._wake_after(reports["tick"], np.where(reports["is_news"], WAIT, ROUTINE_WAIT))
        if len(ticks := state.outages.take_answers(named, domains, inside)):
            self._wake_after(ticks, WAIT)
        renewals = state.outages.take_renewals(batch, inside, self.knowledge.rows)
        return state.tunnels.findings(named, domains) + renewals

    def _wake_after(self, ticks: np.ndarray, waits: np.ndarray | int) -> None:
        for due in set(((ticks + WAIT) // waits * waits + waits).tolist()):
            heappush(self.state.dues, due)

    def next_tick(self) -> int | None:
        return self.state.dues[0] if self.state.dues else None

    def on_tick(self, tick: int) -> Iterator[Finding]:
        reports, dues = self.state.reports, self.state.dues
        while dues and dues[0] <= tick:
            heappop(dues)
        # The answer or the name that follows a handshake may clear its first report.
        latest = {}
        for channel in reports:
            if channel.tick > tick:
                break
            latest[channel.key] = channel
        judge = ChannelJudge(self.judge, self.knowledge, self.state.strange, self.state.outages)
        self.state.outages.catch_up(tick)
        while reports and reports[0].tick + WAIT < tick:
            channel = reports.popleft()
            if channel.is_news and (later := latest[channel.key]).tick - channel.first <= 2 * WAIT:
                channel = later  # Whether it is news matters no further.
            for finding in judge.findings(channel):
                finding.tick = tick
                yield finding
        for finding in self.state.outages.findings(tick, self.knowledge.rows):
            finding.tick = tick
            yield finding

    def rewind(self) -> None:
        self.state.strange, self.state.outages = StrangeRuns(), Outages()
        self.state.tunnels.forget_tallies()

    def device_facts(self, address: str) -> dict[str, Any]:
        if self._rows is None:
            channels = self.state.tracker.channels()
            inside = seen_networks(self.knowledge, self.judge.windows)
            self._rows = ConversationRows(channels, self.judge.habits, inside)
        return {"conversations": self._rows.of(address)}
