"""A report of a channel goes into the habit table, and becomes a finding if it breaks a habit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf

from flowwarden.incidents.evidence_table import LOW, Evidence, Maturity
from flowwarden.incidents.incident import Reason
from flowwarden.network.conversations import control_channels as control
from flowwarden.network.conversations import new_conversations as news
from flowwarden.network.conversations.channel import (
    CLOUD_PORTS,
    CONTROL_PORTS,
    Channel,
    service_text,
)
from flowwarden.network.conversations.channel_state import (
    BEACON,
    CLAIMED,
    FAILING,
    HELD,
    LOOKED_UP,
    NOT_LOOKED_UP,
    PATTERNS,
    PERIOD,
    RECURRING,
    RETRYING,
)
from flowwarden.network.conversations.conversation_habits import (
    ANY_PEER,
    FarEnd,
    find,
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
from flowwarden.records import TCP, UDP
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
        habits = self.judge.habits
        if self._is_turned_round(channel):
            return
        peer, pause = self._note_peer(channel)
        caller = self._note_caller(channel)
        rows = [habit for habit in (peer, caller) if habit]
        is_usual = bool(peer and not peer.is_new(channel.tick))
        has_worked = channel.is_answered or bool(peer and peer.traits.get("is_answered"))
        self.outages.note(channel, has_worked and peer is not None)
        if peer and is_usual and channel.last_period and (changed := self._changed(channel, peer)):
            yield changed
        if peer and habits.may_change(peer, channel.tick) and self._is_its_own(channel, peer):
            measure(peer, channel, keeps_shapes=not self.strange.is_recent(channel))
        if (is_usual and not channel.patterns & PATTERNS) or self.outages.may_explain(channel):
            return
        for finding in self._candidates(channel, peer, caller, pause):
            finding.habits = [
                habit.id for habit in rows if habit.is_new(channel.tick) or habit is peer
            ]
            if self.knowledge.graded(finding):
                yield finding
                return

    def _is_turned_round(self, channel: Channel) -> bool:
        """With no handshake, the ends may be the other way round from when they were learned."""
        if channel.protocol != UDP and not channel.is_joined_midway:
            return False
        habits = self.judge.habits
        client, far = habits.device_of(channel.client), self._server(channel)
        if habits.get(client, PEER, far.key(channel.service)):
            return False
        far = replace(far, name=far.network or far.name)
        turned = find(habits, client, CALLER, far, (channel.protocol, channel.src_port))
        return bool(turned and not turned.is_new(channel.tick))

    def _server(self, channel: Channel) -> FarEnd:
        if channel.asks_the_time:
            return FarEnd(ANY_PEER, channel.server)
        habits = self.judge.habits
        return FarEnd.of(channel.server, channel.is_server_inside, habits, channel.domain)

    def _note_peer(self, channel: Channel) -> tuple[Habit | None, int]:
        """The client's row, unless it is a stranger; and the seconds since that was last noted."""
        if not (channel.is_client_near or channel.is_client_inside) and channel.is_server_near:
            return None, 0
        habits, far, service = self.judge.habits, self._server(channel), channel.service
        client = habits.device_of(channel.client)
        known = find(habits, client, PEER, far, service)
        if known and far.network and self._is_impostor(channel, far, known):
            far = replace(far, name=far.network)
            known = habits.get(client, PEER, far.key(service))
        pause = channel.tick - known.last if known else 0
        key = known.key if known else far.key(service)
        is_odd = not known and channel.is_server_inside and self._is_unheard_of(channel, client)
        habit = habits.note(client, PEER, key, channel.tick, far.tags(service))
        if habit.count == 1:
            habit.traits |= {"is_unheard_of": 1} if is_odd else {}
            habit.traits |= {"is_outside": 1} if far.network or far.name == ANY_PEER else {}
            habit.traits |= {"is_named": 1} if far.name == channel.domain else {}
        elif far.network and key == far.key(service) and habits.may_change(habit, channel.tick):
            habits.tag(habit, far.tags(service))
        if channel.patterns & HELD and not channel.failures:
            habit.traits["held_at"] = channel.tick
        if channel.patterns & FAILING and not channel.is_housekeeping:
            habit.traits["failed_at"] = channel.tick
        return habit, pause

    def _is_impostor(self, channel: Channel, far: FarEnd, known: Habit) -> bool:
        """It only claims a usual peer's name, or is only in its network and is called far faster.

        A device that has kept its cloud's address from an earlier lookup calls at the usual pace.
        """
        if channel.naming == CLAIMED:
            is_there = f"{far.network} {service_name(*channel.service)}" in known.tags
            return not is_there and bool(self.judge.habits.maturity(known.device, PEER))
        is_unasked = channel.naming == NOT_LOOKED_UP and not channel.is_housekeeping
        is_named = bool(known.traits.get("is_named"))
        return is_unasked and is_named and control.is_much_faster(channel, known.interval)

    def _is_its_own(self, channel: Channel, habit: Habit) -> bool:
        """A neighbour in a named peer's network must not teach that peer's pace."""
        return bool(channel.domain or not habit.traits.get("is_named"))

    def _note_caller(self, channel: Channel) -> Habit | None:
        """Who calls a server is settled only after a day, since callers come one by one."""
        is_ours = channel.is_server_near or channel.is_server_inside or not channel.is_client_near
        if not (channel.is_answered and is_ours):
            return None
        habits, service = self.judge.habits, channel.service
        server = habits.device_of(channel.server)
        far = FarEnd.of(channel.client, channel.is_client_inside, habits)
        if known := find(habits, server, CALLER, far, service):
            return habits.note(server, CALLER, known.key, channel.tick, source=known.source)
        maturity = habits.maturity(server, CALLER)
        met = maturity if maturity == Maturity.ESTABLISHED else Maturity.YOUNG
        source, tags = habits.device_of(channel.client), far.tags(service)
        habit = habits.note(
            server, CALLER, far.key(service), channel.tick, tags, surprise=met, source=source
        )
        habit.traits |= {"is_answered": 1, "application": channel.application}
        return habit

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
            others = self._others(channel)
            if channel.is_server_inside or control.is_surely_new(channel, others):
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
        if channel.naming == LOOKED_UP and usual(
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

    def _is_unheard_of(self, channel: Channel, client: str) -> bool:
        """For a first contact inside the site: whether neither end has a habit that explains it."""
        habits, tick, service = self.judge.habits, channel.tick, service_name(*channel.service)
        if channel.protocol != TCP or channel.dst_port in CONTROL_PORTS:
            return False
        if habits.maturity(client, PEER._replace(can_fall=False)) < Maturity.ESTABLISHED:
            return False
        server = habits.device_of(channel.server)
        if any(
            not each.traits.get("is_outside") for each in usual(habits, client, PEER, service, tick)
        ):
            return False
        if habits.maturity(client, PEER):
            return not usual(habits, server, CALLER, service, tick)
        # A person opens the pages of a printer or a router now and then.
        rows = (habit for sort in (PEER, CALLER) for habit in habits.of(server, sort))
        return all(habit.is_new(tick) for habit in rows)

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
        far = FarEnd.of(server, channel.is_server_inside, self.judge.habits, channel.domain)
        reason = Reason(
            f"{feature}:{far.key(channel.service)}", 1, 0, f"{client} {text}", "fact", client
        )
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
