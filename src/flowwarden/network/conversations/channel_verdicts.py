"""A report of a channel becomes a finding if it breaks a habit."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from flowwarden.incidents.evidence_table import LOW, Evidence, Maturity
from flowwarden.incidents.incident import Reason
from flowwarden.network.conversations import control_channels as control
from flowwarden.network.conversations import new_conversations as news
from flowwarden.network.conversations.channel import (
    CLOUD_PORTS,
    Channel,
    service_text,
)
from flowwarden.network.conversations.channel_notes import note_channel
from flowwarden.network.conversations.channel_state import (
    BEACON,
    HELD,
    LOOKED_UP,
    PATTERNS,
    PERIOD,
    RECURRING,
    RETRYING,
)
from flowwarden.network.conversations.conversation_habits import (
    FarEnd,
    has_usual,
    measure,
    service_name,
    usual,
)
from flowwarden.network.conversations.conversation_shapes import (
    CHANGED_CONVERSATION,
    SHORTEST_LEARNING,
    StrangeRuns,
)
from flowwarden.network.conversations.outages import Outages
from flowwarden.network.detection import JudgeView
from flowwarden.network.detections.facts import observed, towards
from flowwarden.network.finding import Finding
from flowwarden.network.habit_table import CALLER, PEER, TRIAL, Habit, Standing
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.operations.operation_notes import polling_maturity
from flowwarden.text import DAY_SECONDS, SECOND

CALLING = BEACON | RECURRING
MISSED_BEATS = 8  # A beacon with much jitter is not regular at every report.
STRENGTH = 100  # A count that is out of range says less than a named peer does.
OUTAGE_SECONDS = 900  # for which a usual peer's failure excuses retries elsewhere
OFFLINE_SECONDS = 60  # with no answer from anything outside the site


@dataclass
class ChannelJudge:
    judge: JudgeView
    knowledge: Knowledge
    strange: StrangeRuns
    outages: Outages

    def findings(self, channel: Channel) -> Iterator[Finding]:
        habits, tick = self.judge.habits, channel.tick
        if not (noted := note_channel(habits, channel)):
            return
        peer, caller, pause = noted
        is_usual = peer is not None and not peer.is_new(tick)
        has_worked = peer is not None and (channel.is_answered or "is_answered" in peer.traits)
        self.outages.note(channel, has_worked)
        if peer:
            if is_usual and channel.last_period and (changed := self._changed(channel, peer)):
                yield changed
            # A neighbour in a named peer's network must not teach that peer's pace.
            is_its_own = channel.domain or not peer.traits.get("is_named")
            if is_its_own and habits.may_change(peer, tick):
                keeps_shapes = channel.last_period != 0 and not self.strange.is_recent(channel)
                measure(peer, channel, keeps_shapes)
        if (is_usual and not channel.patterns & PATTERNS) or self.outages.may_explain(channel):
            return
        for finding in self._candidates(channel, peer, caller, pause):
            rows = peer, caller if caller and caller.is_new(tick) else None
            finding.habits = [habit.id for habit in rows if habit]
            if self.knowledge.graded(finding):
                yield finding
                return

    def _candidates(
        self, channel: Channel, peer: Habit | None, caller: Habit | None, pause: int
    ) -> Iterator[Finding]:
        """What may be said of the channel, the gravest first."""
        habits, tick = self.judge.habits, channel.tick
        # Until it is known which networks are the site's, strangers have rows too.
        is_ours = channel.is_client_near or channel.is_client_inside
        maturity = habits.surprise_of(peer, PEER, tick) if peer and is_ours else Maturity.YOUNG
        if not channel.is_server_inside and channel.patterns & PATTERNS:
            if peer and maturity:
                yield from self._new_control_channel(channel, peer, maturity)
            if not (peer and peer.standing == Standing.VOUCHED and not habits.is_vouching):
                yield from self._suspect_channel(channel, peer)
        if peer and "is_unheard_of" in peer.traits:
            yield from self._inside_controller(channel, peer)
        if peer and maturity:
            if channel.is_server_inside or control.is_surely_new(channel, self._others(channel)):
                row, why = news.of_client(channel, habits)
                if self._is_due(row, maturity, channel, peer, pause):
                    yield self._new(channel, "conversation", row, why, maturity)
        elif caller and (maturity := habits.surprise_of(caller, CALLER, tick)):
            verdict = news.of_server(channel, habits)
            if verdict and self._is_due(verdict[0], maturity, channel, caller, pause):
                yield self._new(channel, "caller", *verdict, maturity)

    def _is_due(
        self, row: Evidence, maturity: int, channel: Channel, habit: Habit, pause: int
    ) -> bool:
        """What is `low` is said once, but a new outside peer keeps its incident open for a day."""
        row = self.knowledge.rows[row]
        if row.level(maturity) != LOW or habit.standing == Standing.REFUSED:
            return True
        was_reported, habit.traits["is_reported"] = "is_reported" in habit.traits, 1
        is_recent = channel.tick - habit.first < DAY_SECONDS and pause < row.hold
        return not was_reported or (is_recent and not channel.is_server_inside)

    def _others(self, channel: Channel) -> list[Habit]:
        """The client's usual outside peers of this service, any of which may have moved."""
        habits, service = self.judge.habits, service_name(*channel.service)
        rows = usual(habits, habits.device_of(channel.client), PEER, service, channel.tick)
        return [habit for habit in rows if habit.traits.get("is_outside")]

    def _new_control_channel(
        self, channel: Channel, peer: Habit, maturity: int
    ) -> Iterator[Finding]:
        habits, device, tick = self.judge.habits, peer.device, channel.tick
        others, clock = self._others(channel), habits.hear(device, tick)
        # A device that sleeps is heard for little of the time in which `learn` would have heard it.
        vouched = self.knowledge.model.origin.seconds * clock.is_vouched
        learned = max(min(peer.since, clock.learned), vouched)
        pattern, why = control.suspect_for_device(channel, others, learned, maturity)
        if not pattern:
            return
        is_controller = polling_maturity(habits, device) and news.has_only_answered(
            habits, device, tick
        )
        row = control.CONTROLLER_CALLS_OUT if is_controller else control.CONTROL_CHANNEL
        finding = self._control(channel, row, pattern, why, maturity)
        if channel.naming == LOOKED_UP and has_usual(
            habits, device, PEER, f"with {channel.domain}", tick
        ):
            finding.circumstances.add(control.OWN_CLOUD.name)
        if pattern == RETRYING and self._is_cut_off(channel, peer):
            finding.circumstances.add(control.CUT_OFF.name)
        yield finding

    def _is_cut_off(self, channel: Channel, peer: Habit | None) -> bool:
        """Whether its retries may be at a fallback, since what it needs has failed."""
        habits, tick = self.judge.habits, channel.tick
        device = habits.device_of(channel.client)
        is_offline = tick - channel.online_at >= OFFLINE_SECONDS
        is_plausible = channel.is_like_a_cloud or bool(self._others(channel))
        if not (is_plausible or (is_offline and channel.dst_port in CLOUD_PORTS)):
            return False
        return self.outages.has_no_names(channel.client) or any(
            tick - habit.traits.get("failed_at", 0) < OUTAGE_SECONDS and not habit.is_new(tick)
            for habit in habits.of(device, PEER)
            if habit is not peer
        )

    def _suspect_channel(self, channel: Channel, peer: Habit | None) -> Iterator[Finding]:
        rows = self.knowledge.rows
        weights = rows[control.SUSPECT_CHANNEL]
        since_attack = channel.tick - self.judge.last_attack.get(channel.client, -inf)
        pattern, signs = control.signs_of(channel, weights, since_attack)
        points = sum(weights[sign] for sign in signs)
        for row in (control.MANY_SIGNS, control.SUSPECT_CHANNEL):
            if pattern and points >= rows[row]["points"]:
                why = " ".join(control.SIGNS[sign] for sign in signs)
                finding = self._control(channel, row, pattern, why)
                if control.is_on_a_vendors_port(channel, pattern, signs):
                    finding.circumstances.add(control.VENDORS_PORT.name)
                is_fallback = pattern == RETRYING and channel.dst_port in CLOUD_PORTS
                if is_fallback and self._is_cut_off(channel, peer):
                    finding.circumstances.add(control.CUT_OFF.name)
                yield finding

    def _inside_controller(self, channel: Channel, peer: Habit) -> Iterator[Finding]:
        is_on_trial = channel.tick - peer.first < TRIAL or not peer.is_known
        if is_on_trial and (pattern := control.first_pattern(channel.patterns & CALLING)):
            why = "That peer is inside the site, where nobody had used it on that port."
            finding = self._control(channel, control.INSIDE_CONTROLLER, pattern, why)
            finding.footprint = {"sessions", "open_connections"}  # A flood of those explains it.
            yield finding

    def _changed(self, channel: Channel, peer: Habit) -> Finding | None:
        habits, row = self.judge.habits, self.knowledge.rows[CHANGED_CONVERSATION]
        learned = max(
            habits.hear(peer.device, channel.tick).learned, peer.traits.get("measured", 0)
        )
        if not peer.shapes or learned < SHORTEST_LEARNING:
            return None
        change = self.strange.change(channel, peer.shapes, row)
        if not (change and (maturity := habits.maturity(peer.device, PEER))):
            return None
        text = f"has talked to {_peer_text(channel)} in an unusual way {change}."
        since = channel._replace(first=int(channel.last_period + 1 - row["periods"]) * PERIOD)
        finding = self._finding(since, "conversation_shape", row, text, maturity)
        finding.reasons[0].evidence, finding.strength = "novelty", 1
        return finding

    def _new(
        self, channel: Channel, feature: str, row: Evidence, why: str, maturity: int
    ) -> Finding:
        verb = "talked to" if channel.is_answered else "tried to reach"
        if channel.is_server_inside:  # An incident before its pause has closed.
            channel = channel._replace(first=max(channel.first, channel.resumed))
        finding = self._finding(
            channel, feature, row, f"{verb} {_peer_text(channel)}. {why}", maturity
        )
        finding.circumstances = news.circumstances(channel)
        return finding

    def _control(
        self,
        channel: Channel,
        row: Evidence,
        pattern: int,
        why: str,
        maturity: int = Maturity.ESTABLISHED,
    ) -> Finding:
        text = f"{control.pattern_text(channel, pattern, _peer_text(channel))}. {why}"
        finding = self._finding(channel, "control_channel", row, text, maturity)
        pace = (channel.tick - channel.first) // max(channel.contacts, 1)
        finding.hold = 0 if pattern == HELD else min(MISSED_BEATS * pace, DAY_SECONDS)
        if pattern & CALLING and control.is_download(channel):
            finding.circumstances.add(control.DOWNLOAD.name)
        return finding

    def _finding(
        self, channel: Channel, feature: str, row: Evidence, text: str, maturity: int
    ) -> Finding:
        """The feature names the peer and the service, since that is what a label excuses."""
        client, server = channel.client, channel.server
        far = FarEnd.of(
            server, channel.service, channel.is_server_inside, self.judge.habits, channel.domain
        )
        reason = Reason(f"{feature}:{far.key}", 1, 0, f"{client} {text}", "fact", client)
        finding = observed(
            row, channel.tick, reason, (channel.first * SECOND, channel.time), maturity
        )
        finding.strength = STRENGTH
        finding.names = {server: channel.domain} if channel.domain else {}
        ports = channel.src_port, channel.dst_port
        return towards(finding, server, channel.protocol, ports, channel.time)


def _peer_text(channel: Channel) -> str:
    peer = f"{channel.domain} ({channel.server})" if channel.domain else channel.server
    return f"{peer} {service_text(*channel.service)}"
