"""Judging devices: the detections' findings are joined into cases, in the order of their ticks."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Any

import numpy as np

from flowwarden.incidents.incident import Incident
from flowwarden.incidents.window_features import MINUTE, SCALES
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.detection import Detection, JudgeView
from flowwarden.network.detections.catalogue import all_detections
from flowwarden.network.finding import Finding
from flowwarden.network.identities.address_book import AddressBook
from flowwarden.network.identities.device_ids import identify_profiles
from flowwarden.network.joining.case import Case
from flowwarden.network.joining.casebook import Casebook
from flowwarden.network.knowledge import Knowledge, public_networks
from flowwarden.network.name_book import Names
from flowwarden.network.revisions import Revisions
from flowwarden.network.site_learner import SiteLearner
from flowwarden.network.windows import upkeep
from flowwarden.network.windows.window_state import FAR_AHEAD, LONG_AGO
from flowwarden.network.windows.windows import Sighting, Turn, Windows
from flowwarden.records import Batch, EventKind

LATE = 5  # seconds; a batch that starts further back is a jump of the clock


class NetworkJudge:
    def __init__(
        self,
        knowledge: Knowledge,
        learning: bool,
        is_told_normal: bool,
        names: Mapping[str, str],
        configured: Sequence[Detection],
        keeps_inventory: bool,
    ) -> None:
        # Its parts call back weakly: a cycle would keep large tables alive until the collector ran.
        name_of = partial(NetworkJudge.name_of, weakref.proxy(self))
        involves = partial(NetworkJudge.involves, weakref.proxy(self))
        self.knowledge = knowledge
        self.windows = Windows()
        self.casebook = Casebook()
        self.addresses = AddressBook(self.windows)
        self.names, self._given_names = Names(), names
        self._is_told_normal = is_told_normal
        self.learner = SiteLearner(self.windows, name_of, is_told_normal) if learning else None
        made = {each.name: each() for each in all_detections()} | {d.name: d for d in configured}
        self.detections = list(made.values())
        self.revisions = Revisions(self.windows, self.detections, name_of)
        # A heap of findings that are ahead of the clock: tick, detection's place, order, finding.
        self.waiting: list[tuple[int, int, int, Finding]] = []
        self._order = count()
        self._changed: dict[str, Case] = {}
        self._with = {
            hook: [d for d in self.detections if getattr(type(d), hook) is not default]
            for hook, default in vars(Detection).items()
            if callable(default)
        }
        view = JudgeView(self.windows, self.addresses, learning, keeps_inventory, name_of, involves)
        for detection in self.detections:
            detection.judge = view
        self.use(knowledge.model)

    def use(self, model: SiteModel) -> None:
        is_new_model = model is not self.knowledge.model
        knowledge = self.knowledge = replace(self.knowledge, model=model)
        limits = knowledge.limits.low, knowledge.limits.medium
        self.windows.expect(
            limits if "range" in knowledge.evidence else [limits[0] + np.inf] * 2,
            [profile.address for profile in model.profiles],
            [profile.peers for profile in model.profiles],
        )
        self.addresses.carry_over(knowledge, is_new_model)
        every_scale = (1 << len(SCALES)) - 1
        needs_minutes = model.knows_site or any(each.needs_minutes for each in self.detections)
        self.windows.clock["closed_scales"] = (
            every_scale if self.learner else needs_minutes << MINUTE
        )
        for detection in self.detections:
            detection.knowledge, detection.habits = knowledge, model.habits_of(type(detection))
            detection.on_model()

    def feed(self, batch: Batch) -> list[Incident]:
        firsts = [int(rows["tick"][0]) for rows in (batch.activity, batch.events) if len(rows)]
        if firsts and min(firsts) < self.windows.tick - LATE:
            self._run_out()
        for place, detection in enumerate(self.detections):
            for finding in detection.on_batch(batch):
                self.keep_until_due(place, finding)
        self._take(batch)
        return self.revisions.hand_over()

    def keep_until_due(self, place: int, finding: Finding) -> None:
        heappush(self.waiting, (finding.tick, place, next(self._order), finding))

    def finish(self) -> list[Incident]:
        self._run_out()
        return self.revisions.hand_over()

    def learned_model(self, false_alerts_per_day: float) -> SiteModel:
        assert self.learner, "this judge was not asked to learn"
        cases = list(self.casebook.open.values())
        model = self.learner.model(self.knowledge, cases, self.detections, false_alerts_per_day)
        model.networks = public_networks(self.knowledge, self.windows)
        identify_profiles(model, self.windows, self.addresses, self.knowledge, self._is_told_normal)
        return model

    def involves(self, key: int) -> bool:
        return self.casebook.involves(key)

    def name_of(self, address: str) -> str:
        for detection in self._with["given_name"]:
            if address not in self._given_names and (name := detection.given_name(address)):
                return name
        learned_at = self.addresses.learned_address(address)
        profile = self.knowledge.profile(self.knowledge.baselines.get(learned_at, 0))
        learned = profile.name if profile else ""
        return self._given_names.get(address) or self.names.of(address, learned)

    def device_facts(self, address: str) -> dict[str, Any]:
        facts = (detection.device_facts(address) for detection in self._with["device_facts"])
        return {key: value for some in facts for key, value in some.items()}

    def _take(self, batch: Batch) -> None:
        self._set_wake()
        for turn in self.windows.take(batch):
            self._turn(turn)

    def _run_out(self) -> None:
        if self.windows.tick == LONG_AGO:
            return
        self._take(Batch(self.windows.tick + 4 * SCALES[-1]))
        self._catch_up(FAR_AHEAD)
        for detection in self.detections:
            detection.rewind()
        upkeep.rewind(self.windows.state)

    def _turn(self, turn: Turn) -> None:
        tick = turn.tick
        if len(turn.closed):
            self._judge_minutes(turn.closed)
        self._catch_up(tick - 1)
        for seen in turn.sightings:
            self._judge_sighting(self.windows.tick, seen)
        for detection in self._with["next_tick"]:
            if (due := detection.next_tick()) is not None and due <= tick:
                self._join(detection, detection.on_tick(tick))
        if turn.reports or turn.sightings:
            for detection in self._with["on_turn"]:
                self._join(detection, detection.on_turn(turn))
        while self.waiting and self.waiting[0][0] <= tick:
            _, place, _, finding = heappop(self.waiting)
            self._join(self.detections[place], [finding])
        self._tell_news()
        self._catch_up(tick)
        self._set_wake()

    def _set_wake(self) -> None:
        wakes = [detection.next_tick() for detection in self._with["next_tick"]]
        wakes += [self.casebook.next_tick(), self.waiting[0][0] if self.waiting else None]
        self.windows.clock["wake"] = min((w for w in wakes if w is not None), default=FAR_AHEAD)

    def _judge_minutes(self, closed: np.ndarray) -> None:
        if self.learner:
            self.learner.notes.add_windows(closed)
        knows_site = self.knowledge.model.knows_site
        detections = [d for d in self._with["on_minutes"] if knows_site or d.needs_minutes]
        if not detections or not len(minutes := closed[closed["scale"] == MINUTE]):
            return
        minutes = minutes[np.lexsort((minutes["role"], minutes["key"], minutes["start"]))]
        found = [(each, finding) for each in detections for finding in each.on_minutes(minutes)]
        for detection, finding in sorted(found, key=lambda pair: pair[1].tick):
            self._catch_up(finding.tick - 1)
            self._join(detection, [finding])
            self._tell_news()

    def _judge_sighting(self, tick: int, seen: Sighting) -> None:
        knowledge, seen = self.knowledge, self.names.without_tokens(seen)
        owner = knowledge.owners.get(("client_ids", seen.text))
        if owner is None or owner.address == seen.address:  # A stolen id is not the thief's name.
            self.names.observe(seen)
        if seen.kind == EventKind.CONNECT:
            self.addresses.note_client_id(seen.address, seen.text, tick)
        if self.learner:
            self.learner.notes.add_sighting(tick, self.names.with_hashed_user(seen))
        if (learned_at := self.addresses.learned_address(seen.address)) != seen.address:
            seen = seen._replace(baseline=knowledge.baselines.get(learned_at, 0))
        for detection in self._with["on_sighting"]:
            self._join(detection, detection.on_sighting(tick, seen))

    def _join(self, detection: Detection, findings: Iterable[Finding]) -> None:
        for finding in findings:
            if self.knowledge.ignores(finding):
                continue
            reviewed = self._reviewed(finding) or replace(finding, is_excused=True)
            if (case := self.casebook.add(reviewed)) is None:
                continue
            self._changed[case.id] = case
            detection.on_joined(finding, case.id)
            if self.learner:
                self.learner.note_finding(reviewed, case)

    def _reviewed(self, finding: Finding) -> Finding | None:
        """None if a label or a detection excuses it."""
        if finding.is_excused:
            return None
        # A count has been held against the labels already, when it was measured.
        if not finding.measures and self.knowledge.excuses(finding.reasons[0], finding.end):
            return None
        for detection in self._with["review"]:
            if (reviewed := detection.review(finding)) is None:
                return None
            finding = reviewed
        return finding

    def _tell_news(self) -> None:
        for case in self._changed.values():
            if case.news_due <= case.whole.tick:
                self.revisions.add(case, "open", self.knowledge)
            self.casebook.set_timer(case)
        self._changed.clear()

    def _catch_up(self, tick: int) -> None:
        """Tell the news that is due by this tick, and close the cases that are over."""
        for case in self.casebook.take_due(tick):
            if case.news_due < case.deadline:
                self.revisions.add(case, "open", self.knowledge)
                self.casebook.set_timer(case)
                continue
            self.revisions.add(case, "closed", self.knowledge)
            self.casebook.close(case)
            if self.learner:
                self.learner.note_closed(case, self.knowledge)
            for detection in self._with["on_closed"]:
                detection.on_closed(case.id)
