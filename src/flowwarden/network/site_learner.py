"""What a judge notes for its next model, and what must stay out of that."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from flowwarden.bounded import put_newest
from flowwarden.incidents.kinds import Joining
from flowwarden.incidents.window_features import FEATURES, NAMES
from flowwarden.network.baselines.episodes import Episode, add_episode
from flowwarden.network.baselines.site_building import SiteBuilder
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.baselines.site_notes import SiteNotes
from flowwarden.network.detection import Detection, LearningPeriod
from flowwarden.network.detections.catalogue import kind_named
from flowwarden.network.detections.facts import key_of_address
from flowwarden.network.finding import LOW, Finding
from flowwarden.network.joining.case import Case
from flowwarden.network.joining.case_incidents import tell
from flowwarden.network.knowledge import Knowledge, site_networks
from flowwarden.network.ranges.range_limits import within_what_is_suspect
from flowwarden.network.windows.windows import Windows
from flowwarden.packing import Packed
from flowwarden.text import SECOND, rfc3339

MAX_BARRED = 100_000  # the latest
CROWD = 200  # sources, beyond which they are not told apart
FAILURES = {feature.name for feature in FEATURES if feature.is_failure}


class SiteLearner:
    def __init__(self, windows: Windows, name_of: Callable[[str], str], is_told_normal: bool):
        self.notes = SiteNotes()
        self.barred: dict[tuple[str, str], None] = {}  # a reason's subject and feature
        self.missed: dict[str, int] = {}  # seconds of the notes, by the name of a detection
        self._spans: dict[str, dict[int, tuple[int, int]]] = {}  # by open case and source
        self._windows, self._name_of, self._is_told_normal = windows, name_of, is_told_normal

    def note_finding(self, finding: Finding, case: Case) -> None:
        if self._is_told_normal and len(case.whole.sources) <= CROWD:
            spans = self._spans.setdefault(case.id, {})
            for key in finding.sources.keys:
                start, end = spans.get(key, (finding.start // SECOND, 0))
                spans[key] = start, max(end, finding.end // SECOND)
        if case.is_excused or (finding.level > LOW and not self._is_told_normal):
            for reason in finding.reasons:
                put_newest(self.barred, (reason.subject, reason.feature), None, MAX_BARRED)

    def note_closed(self, case: Case, knowledge: Knowledge) -> None:
        for episode in self._episodes(case, knowledge):
            add_episode(self.notes.episodes, episode)
        self._spans.pop(case.id, None)

    def model(
        self,
        knowledge: Knowledge,
        open_cases: Sequence[Case],
        detections: Sequence[Detection],
        false_alerts_per_day: float,
    ) -> SiteModel:
        ongoing = [episode for case in open_cases for episode in self._episodes(case, knowledge)]
        inside = site_networks(knowledge, self._windows)
        builder = SiteBuilder(self.notes, knowledge.source, self.notes.episodes + ongoing, inside)
        namer = knowledge.model.namer
        model = builder.build(self._windows, self._name_of, namer, false_alerts_per_day)
        if not self._is_told_normal:
            model.peaks = within_what_is_suspect(model, knowledge.model)
        period = LearningPeriod(
            model.origin.start,
            model.origin.end,
            model.origin.seconds,
            frozenset(profile.address for profile in model.profiles),
            lambda address, *ticks: builder.devices.was_suspect(key_of_address(address), *ticks),
            lambda subject, feature: (subject, feature) in self.barred,
            inside,
            self._is_told_normal,
            lambda address: builder.devices.suspect_spans(key_of_address(address)),
        )
        learned = {each.name: self._habits(each, period, knowledge.model) for each in detections}
        model.habits = {name: habits for name, habits in learned.items() if habits is not None}
        return model

    def note_latecomer(self, detection: Detection) -> None:
        """It was installed, or came with an upgrade, after the notes were begun."""
        self.missed[detection.name] = self.notes.seconds

    def _habits(
        self, detection: Detection, period: LearningPeriod, old: SiteModel
    ) -> Packed | None:
        """What a latecomer has missed would look new to it, so it waits until that is little."""
        noted = self.notes.seconds - self.missed.get(detection.name, 0)
        if noted < period.fewest_seconds:
            return old.habits.get(detection.name)
        return detection.learn(replace(period, seconds=min(period.seconds, noted)))

    def _episodes(self, case: Case, knowledge: Knowledge) -> list[Episode]:
        whole = case.whole
        is_first = not (knowledge.model.knows_site or case.is_excused)
        # Until a trained detector's rate is measured, its `low` may well be the site's normal.
        is_weak = is_first or (whole.is_classified and not case.is_excused)
        if kind_named(whole.kind).joining is Joining.SITE_WIDE or (
            is_weak and whole.level == LOW and not whole.is_attack
        ):
            return []
        names = whole.footprint | {NAMES[measure.feature] for measure in whole.measures}
        is_crowd = whole.is_background or len(whole.sources) > CROWD
        sources = self._real(whole.sources.keys)
        episode = Episode(
            f"{whole.kind} {(whole.targets if is_crowd else whole.sources).listed[:1]}",
            f"{rfc3339(whole.start)[:19]}Z: {tell(case, 'closed', self._name_of).summary}",
            whole.start // SECOND,
            whole.end // SECOND,
            sources,
            self._real(whole.targets.keys),
            # The background never ends, so it would take the server's ordinary counts with it.
            sorted(names & FAILURES if whole.is_background else names),
            may_be_normal=is_first and (self._is_told_normal or whole.level == LOW),
            is_of_a_crowd=is_crowd,
        )
        if is_crowd or not sources:
            return [episode]
        # One source's habit is no excuse for another that joined it for a while.
        spans, span = self._spans.get(case.id, {}), (episode.start, episode.end)
        return [
            replace(episode, cause=f"{whole.kind} {key}", sources=[key], start=start, end=end)
            for key in sources
            for start, end in [spans.get(key, span) if len(sources) > 1 else span]
        ]

    def _real(self, keys: set[int]) -> list[int]:
        """Forged addresses are never learned, and are very many."""
        return sorted(self._windows.devices["key"][self._windows.real_devices(keys)].tolist())

    def pack(self) -> Packed:
        packed = self.notes.pack()
        packed.facts |= {"barred": list(self.barred), "missed": self.missed}
        return packed

    def restore(self, packed: Packed) -> None:
        self.notes = SiteNotes.unpack(packed)
        self.missed = packed.facts.get("missed", {})
        self.barred = dict.fromkeys(map(tuple, packed.facts.get("barred", ())))
