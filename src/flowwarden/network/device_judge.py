"""Judging devices: the detections' findings are joined into cases, in the order of their ticks."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from heapq import heappop, heappush
from itertools import count, filterfalse
from typing import Any, TypeVar

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents.evidence_table import LOW
from flowwarden.incidents.incident import MAX_LISTED, Incident
from flowwarden.incidents.parties import networks_of
from flowwarden.incidents.window_features import MINUTE, SCALES
from flowwarden.network.addresses import SiteScope, is_host
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.baselines.site_notes import SiteNotes
from flowwarden.network.classifiers.trained_detectors import TrainedDetectors
from flowwarden.network.conversations.control_channels import COMMAND_AND_CONTROL
from flowwarden.network.conversations.conversation_detection import Conversations
from flowwarden.network.conversations.new_conversations import NEW_CONVERSATION
from flowwarden.network.detection import Detection, JudgeView, Policy
from flowwarden.network.detections.catalogue import all_detections, evidence_table
from flowwarden.network.detections.presence import NEW_DEVICE
from flowwarden.network.encrypted.encrypted_sessions import EncryptedSessions
from flowwarden.network.finding import Finding, Parties
from flowwarden.network.habit_table import ACCEPTED, CLIENT_ID, SORTS, HabitTable
from flowwarden.network.identities.address_book import MAX_ADDRESSES, AddressBook, AddressRecords
from flowwarden.network.identities.namesakes import NAMESAKES, Namesakes, plain_text
from flowwarden.network.joining.case import Case
from flowwarden.network.joining.case_incidents import incident_of
from flowwarden.network.joining.joiner import Joiner
from flowwarden.network.judge_options import JudgeOptions
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.name_book import Names
from flowwarden.network.ranges.over_limits import OverLimits
from flowwarden.network.rhythms.rhythm_detection import Rhythms
from flowwarden.network.saved_state import pack_state, unpack_state
from flowwarden.network.site_learner import SiteLearner
from flowwarden.network.windows import upkeep
from flowwarden.network.windows.window_state import FAR_AHEAD, LONG_AGO
from flowwarden.network.windows.windows import JudgedTick, Sighting, Windows
from flowwarden.packing import Packed
from flowwarden.records import Batch, EventKind, SourceInfo

LATE = 5  # seconds; a batch that starts further back is a jump of the clock
MAX_UNLISTED = 2000  # sources, and targets, that the store can find an incident by
CHECKPOINT_FORMAT = 3
Wanted = TypeVar("Wanted", bound=Detection)


@dataclass
class _Core:
    """The part of a checkpoint that is the judge's own."""

    cases: list[Case] = field(default_factory=list)
    waiting: list[tuple[str, Finding]] = field(default_factory=list)  # with its detection's name
    names: Names = field(default_factory=Names)
    addresses: AddressRecords = field(default_factory=AddressRecords)
    last_attack: dict[str, int] = field(default_factory=dict)
    namesakes: Namesakes | None = None


class NetworkJudge:
    def __init__(self, model: SiteModel, source: SourceInfo, options: JudgeOptions) -> None:
        # Its parts call back weakly: a cycle would keep large tables alive until the collector ran.
        proxy = weakref.proxy(self)
        name_of = partial(NetworkJudge.name_of, proxy)
        self.options, self.windows, self.names = options, Windows(), Names()
        self.addresses = AddressBook(self.windows)
        self.joiner = Joiner(partial(NetworkJudge._is_real, proxy))
        self.learner = SiteLearner(self.windows, self.addresses, name_of)
        made = {each.name: each() for each in all_detections()}
        self.detections = list((made | {each.name: each for each in options.detections}).values())
        self.policies = [each for each in self.detections if isinstance(each, Policy)]
        self._ranges, self._encrypted = self._the(OverLimits), self._the(EncryptedSessions)
        self._conversations = self._the(Conversations)
        self._with = {
            hook: [d for d in self.detections if getattr(type(d), hook) is not default]
            for hook, default in vars(Detection).items()
            if callable(default)
        }
        self.are_final_only = False  # Wording is costly, so none is made that nobody will read.
        self._revisions: list[Incident] = []
        # A heap of findings that are ahead of the clock: tick, detection's index, order, finding.
        self._waiting: list[tuple[int, int, int, Finding]] = []
        self._order = count()
        self._changed: dict[str, Case] = {}
        involves, hashed_user = (
            partial(NetworkJudge._involves, proxy),
            partial(NetworkJudge._hashed_user, proxy),
        )
        own_level = partial(NetworkJudge._own_level, proxy)
        self._view = JudgeView(
            self.windows, self.addresses, name_of, involves, own_level, hashed_user, {}
        )
        for detection in self.detections:
            detection.judge = self._view
        rows = evidence_table(options.site.tunes, self.detections)
        self.knowledge = Knowledge(model, source, rows, options.evidence, options.site)
        self.use(model)

    def _the(self, wanted: type[Wanted]) -> Wanted:
        return next(each for each in self.detections if isinstance(each, wanted))

    @property
    def habits(self) -> HabitTable:
        return self.addresses.habits

    def use(self, model: SiteModel, keeps_habits: bool = False) -> None:
        """With `keeps_habits`, the model must be this judge's own latest."""
        if not keeps_habits:
            self._use_habits(model.habits.copy(), model)
            self.namesakes = model.namesakes()
        is_new_model = model is not self.knowledge.model
        self.knowledge = replace(self.knowledge, model=model)
        self._follow_knowledge(is_new_model)

    def forget_since(self, model: SiteModel) -> None:
        """The counts that were noted after this model was made, unless it is the latest."""
        notes = self.learner.notes
        notes.fold()
        if (end := model.origin.end if model.knows_site else LONG_AGO) < notes.latest:
            notes.forget_since(end)

    def use_site(self, site: SiteScope) -> None:
        rows = evidence_table(site.tunes, self.detections)
        self.knowledge = replace(self.knowledge, site=site, rows=rows)
        self._follow_knowledge(is_new_model=False)

    def _use_habits(self, habits: HabitTable, model: SiteModel) -> None:
        options, self.addresses.habits = self.options, habits
        habits.is_learning, habits.is_vouching = options.learning, options.is_told_normal
        habits.set_budget(
            options.false_alerts_per_day if options.learning else model.origin.false_alerts_per_day
        )
        habits.watch_for(sort for sort in SORTS if sort.needs in self.knowledge.source.sees)

    def _follow_knowledge(self, is_new_model: bool) -> None:
        knowledge, model = self.knowledge, self.knowledge.model
        limits = knowledge.limits.low, knowledge.limits.medium
        self.windows.expect(
            limits if "range" in knowledge.evidence else [limits[0] + np.inf] * 2,
            [profile.address for profile in model.profiles],
            [profile.peers for profile in model.profiles],
        )
        self.windows.use_networks(knowledge.inside)
        self.addresses.carry_over(knowledge, is_new_model)
        needs_minutes = model.knows_site or any(each.needs_minutes for each in self.detections)
        every_scale = (1 << len(SCALES)) - 1
        self.windows.clock["closed_scales"] = (
            every_scale if self.options.learning else needs_minutes << MINUTE
        )
        self.windows.clock["exceptions"] = knowledge.counted_exceptions
        for detection in self.detections:
            detection.knowledge = knowledge
            detection.on_model()

    def feed(self, batch: Batch) -> list[Incident]:
        batch = self.namesakes.mark(batch)
        firsts = [int(rows["tick"][0]) for rows in (batch.activity, batch.events) if len(rows)]
        if firsts and min(firsts) < self.windows.tick - LATE:
            self._run_out()
        batch = self._encrypted.interpreted(batch)
        for index, detection in enumerate(self.detections):
            for finding in detection.on_batch(batch):
                heappush(self._waiting, (finding.tick, index, next(self._order), finding))
        self._take(batch)
        return self._hand_over()

    def finish(self) -> list[Incident]:
        self._run_out()
        return self._hand_over()

    def learned_model(self, false_alerts_per_day: float) -> SiteModel:
        cases = list(self.joiner.book.open.values())
        self._the(Rhythms).update_habits()
        model, period = self.learner.model(self.knowledge, cases, false_alerts_per_day)
        model.parts |= self._the(TrainedDetectors).measured(period)
        model.parts[NAMESAKES] = pack_state(self.namesakes)
        return model

    def name_of(self, address: str) -> str:
        on_wire = plain_text(address)
        given = (policy.given_name(on_wire) for policy in self.policies)
        profile = self.knowledge.profile_at(self.addresses.learned_address(address))
        name = self.options.names.get(on_wire) or next(filter(None, given), "")
        return name or self.names.of(address, profile.name if profile else "")

    def device_facts(self, address: str) -> dict[str, Any]:
        facts = (detection.device_facts(address) for detection in self._with["device_facts"])
        return {key: value for some in facts for key, value in some.items()}

    def _involves(self, key: int) -> bool:
        return self.joiner.involves(key)

    def _own_level(self, key: int) -> int:
        return self.joiner.own_level(key)

    def _is_real(self, parties: Parties) -> bool:
        return len(self.windows.real_devices(parties.keys)) > 0

    def _hashed_user(self, seen: Sighting) -> str:
        return self.names.hashed_user(seen)

    def _take(self, batch: Batch) -> None:
        self._set_wake()
        for judged in self.windows.take(batch):
            self._judge_tick(judged)

    def _run_out(self) -> None:
        if self.windows.tick == LONG_AGO:
            return
        self._take(Batch(self.windows.tick + 4 * SCALES[-1]))
        self._catch_up(FAR_AHEAD)
        for detection in self.detections:
            detection.rewind()
        self.habits.suspects.clear()
        self._view.last_attack.clear()
        upkeep.rewind(self.windows.state)

    def _judge_tick(self, judged: JudgedTick) -> None:
        tick = judged.tick
        if len(judged.closed):
            self._judge_minutes(judged.closed)
        self._catch_up(tick - 1)
        for seen in judged.sightings:
            self._judge_sighting(self.windows.tick, seen)
        for detection in self._with["next_tick"]:
            if (due := detection.next_tick()) is not None and due <= tick:
                self._join(detection.on_tick(tick))
        if judged.reports or judged.sightings:
            self._join(self._ranges.examine(judged))
        while self._waiting and self._waiting[0][0] <= tick:
            self._join([heappop(self._waiting)[-1]])
        self._publish_news()
        self._catch_up(tick)
        self._set_wake()

    def _set_wake(self) -> None:
        wake = self._waiting[0][0] if self._waiting else FAR_AHEAD
        for due in self.joiner.book.next_due(), *(d.next_tick() for d in self._with["next_tick"]):
            if due is not None and due < wake:
                wake = due
        self.windows.clock["wake"] = wake

    def _judge_minutes(self, closed: np.ndarray) -> None:
        if self.options.learning:
            self.learner.notes.add_windows(closed)
        knows_site = self.knowledge.model.knows_site
        detections = [d for d in self._with["on_minutes"] if knows_site or d.needs_minutes]
        if not detections or not len(minutes := closed.compress(closed["scale"] == MINUTE)):
            return
        minutes = minutes.take(np.lexsort((minutes["role"], minutes["key"], minutes["start"])))
        found = [finding for each in detections for finding in each.on_minutes(minutes)]
        for finding in sorted(found, key=lambda finding: finding.tick):
            self._catch_up(finding.tick - 1)
            self._join([finding])
            self._publish_news()

    def _judge_sighting(self, tick: int, seen: Sighting) -> None:
        knowledge, book = self.knowledge, self.addresses
        is_connect = seen.kind == EventKind.CONNECT
        owner = book.owner_of(CLIENT_ID, seen.text, knowledge, tick) if is_connect else ""
        if owner in (
            "",
            self.habits.device_of(seen.address),
        ):  # A stolen id is not the thief's name.
            self.names.observe(seen)
        if is_connect:
            book.note_client_id(seen.address, seen.text, tick)
        if (learned_at := book.learned_address(seen.address)) != seen.address:
            seen = seen._replace(baseline=knowledge.baselines.get(learned_at, 0))
        for detection in self._with["on_sighting"]:
            self._join(detection.on_sighting(tick, seen))

    def _join(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if not self.knowledge.graded(finding) or self._is_accepted(finding):
                finding.case = ""
                continue
            reviewed = self._reviewed(finding) or replace(finding, is_excused=True)
            if (case := self.joiner.add(reviewed)) is None:
                continue
            self._changed[case.id], finding.case = case, case.id
            if finding.elaborate:
                finding.reasons[0].text += finding.elaborate()
            self.learner.note_finding(reviewed, case)
            if (
                reviewed.is_attack
                and not case.whole.retries
                and reviewed.level > LOW
                and len(reviewed.sources) == 1
                and not case.is_excused
            ):
                put_newest(
                    self._view.last_attack, reviewed.sources.listed[0], finding.tick, MAX_ADDRESSES
                )

    def _is_accepted(self, finding: Finding) -> bool:
        """Whether it went on all through the traffic that `learn` was given."""
        device = self.habits.device_of(finding.device)
        return not finding.measures and bool(self.habits.get(device, ACCEPTED, finding.lead))

    def _reviewed(self, finding: Finding) -> Finding | None:
        """None if a label or a policy excuses it."""
        if self.namesakes.marked and (plain := self.namesakes.plain(finding)) != finding:
            return self._reviewed(plain) and finding  # Both speak of addresses on the wire.
        if finding.is_excused or self._is_labelled(finding):
            return None
        for policy in self.policies:
            if (reviewed := policy.review(finding)) is None:
                return None
            finding = reviewed
        return finding

    def _is_labelled(self, finding: Finding) -> bool:
        lessons = self.knowledge.lessons
        if (
            lessons is None or finding.measures
        ):  # A count was held against them when it was measured.
            return False
        if self.knowledge.excuses(finding):
            return True
        # To do what was called normal, a source must be here and call, perhaps on a schedule.
        is_presence = (
            finding.kind in (NEW_DEVICE.name, NEW_CONVERSATION.name) and finding.level == LOW
        )
        if not (is_presence or finding.kind == COMMAND_AND_CONTROL.name):
            return False
        return lessons.expects(
            finding.device, finding.targets.listed, finding.end, or_any=is_presence
        )

    def _publish_news(self) -> None:
        for case in self._changed.values():
            if case.news_due <= case.whole.tick:
                self._publish(case, "open")
            self.joiner.book.set_timer(case.id, case.due)
        self._changed.clear()

    def _catch_up(self, tick: int) -> None:
        """Publish the news that is due by this tick, and close the cases that are over."""
        book = self.joiner.book
        for case in book.take_due(tick):
            if case.news_due < case.deadline:
                self._publish(case, "open")
                book.set_timer(case.id, case.due)
                continue
            self._publish(case, "closed")
            book.close(case.id)
            self.learner.note_closed(case, self.knowledge)
            self._ranges.close(case.id)

    def _publish(self, case: Case, status: str) -> None:
        case.mark_published()
        if case.is_excused or (status == "open" and self.are_final_only):
            return
        incident = incident_of(case, status, partial(self._called, case.whole.tick))
        incident.more_sources = self._unlisted(case.whole.sources)
        incident.more_targets = self._unlisted(case.whole.targets)
        incident, lessons = self.namesakes.plain_incident(incident), self.knowledge.lessons
        if 0 < incident.target_count - len(incident.targets) <= len(incident.more_targets):
            incident.target_networks = networks_of([*incident.targets, *incident.more_targets])
        self._revisions.append(self.amended(lessons.named(incident) if lessons else incident))

    def amended(self, incident: Incident) -> Incident:
        incident = incident.at_site(self.knowledge.site.name)
        for policy in self.policies:
            incident = policy.amend(incident)
        return incident

    def _hand_over(self) -> list[Incident]:
        made, self._revisions = self._revisions, []
        return made

    def _unlisted(self, parties: Parties) -> list[str]:
        """Where there are too many, only those that were more than forged or probed."""
        if len(parties.keys) <= MAX_LISTED:
            return []
        windows, is_few = self.windows, len(parties.keys) <= MAX_UNLISTED
        devices = windows.devices_of(parties.keys) if is_few else windows.real_devices(parties.keys)
        found = windows.addresses(devices[:MAX_UNLISTED])
        return list(filterfalse(set(parties.listed).__contains__, found))

    def _called(self, tick: int, address: str) -> str:
        if not is_host(address):
            return ""
        return self.name_of(address) or self._conversations.state.tracker.name_of(address, tick)

    def pack(self) -> Packed:
        """For the checkpoints of `watch`. Each part has a name."""
        waiting = [(self.detections[index].name, f) for _, index, _, f in sorted(self._waiting)]
        cases = list(self.joiner.book.open.values())
        core = _Core(cases, waiting, self.names, self.addresses.records, self._view.last_attack)
        core.namesakes = self.namesakes
        packed, detections = (
            Packed({"format": CHECKPOINT_FORMAT, "lineage": self._lineage()}),
            Packed(),
        )
        for detection in self.detections:
            detections.put(
                detection.name, pack_state(detection.state) if detection.state else Packed()
            )
        packed.facts["learned_until"] = self._learned_until()
        packed.put("core", pack_state(core))
        packed.put("detections", detections)
        packed.put("windows", upkeep.pack(self.windows.state))
        packed.put("habits", self.habits.pack())
        if self.options.learning:
            packed.put("notes", self.learner.notes.pack())
        return packed

    def _learned_until(self) -> int:
        model = self.knowledge.model
        return model.origin.end if model.knows_site else 0

    def _lineage(self) -> str:
        """The habits of a checkpoint go on only from the model that they grew from."""
        origin = self.knowledge.model.origin
        return f"{origin.created} {origin.start} {origin.end} {self.options.learning}"

    def restore(self, packed: Packed) -> None:
        """Raises ValueError, LookupError or TypeError unless `pack` made it."""
        core, detections = unpack_state(packed.part("core"), _Core()), packed.part("detections")
        upkeep.restore(self.windows.state, packed.part("windows"))
        if packed.facts.get("lineage") == self._lineage():
            self._use_habits(HabitTable.unpack(packed.part("habits")), self.knowledge.model)
            self.namesakes = core.namesakes or self.namesakes
        if self.options.learning and "notes" in packed.facts:
            self.learner.notes = SiteNotes.unpack(packed.part("notes"))
            if packed.facts.get("learned_until", 0) > self._learned_until():
                self.forget_since(self.knowledge.model)  # It was rolled back meanwhile.
        for detection in self.detections:
            if detection.state and detection.name in detections.facts:
                detection.state = unpack_state(detections.part(detection.name), detection.state)
        self.joiner = Joiner(partial(NetworkJudge._is_real, weakref.proxy(self)), core.cases)
        self.names, self.addresses.records = core.names, core.addresses
        self._view.last_attack.update(core.last_attack)
        indexes = {detection.name: index for index, detection in enumerate(self.detections)}
        for name, finding in core.waiting:
            if name in indexes:
                heappush(self._waiting, (finding.tick, indexes[name], next(self._order), finding))
        self._follow_knowledge(is_new_model=False)
