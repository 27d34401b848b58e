"""The learner: it keeps what is suspect out of the habits and ranges, and makes models of the rest.

This is the one place that decides what is not learned. What was reported at `medium` or above, or
was excused by a label or a rule, never is. Only `learn` is told that its input is normal: there,
what is suspect all through becomes an exception for that device alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from flowwarden.incidents.evidence_table import LOW, Join
from flowwarden.incidents.incident import MAX_LISTED
from flowwarden.incidents.window_features import FEATURES, HOUR, NAMES, SCALES
from flowwarden.network.addresses import is_host
from flowwarden.network.baselines.episodes import Episode, add_episode
from flowwarden.network.baselines.site_building import SiteBuilder
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.baselines.site_notes import SiteNotes
from flowwarden.network.classifiers.normal_rates import LearningPeriod
from flowwarden.network.encrypted import session_classifier
from flowwarden.network.finding import Finding
from flowwarden.network.habit_table import ACCEPTED, ESTABLISHED_AFTER, Habit, HabitTable, Standing
from flowwarden.network.identities.address_book import AddressBook, first_address
from flowwarden.network.identities.device_ids import identify_profiles
from flowwarden.network.joining.case import MAX_EVIDENCE, Case
from flowwarden.network.joining.case_incidents import incident_of
from flowwarden.network.knowledge import Knowledge, public_networks, seen_networks
from flowwarden.network.ranges.range_limits import within_what_is_suspect
from flowwarden.network.windows.lookup import key_of_address
from flowwarden.network.windows.windows import Windows
from flowwarden.text import SECOND, rfc3339

CROWD = 200  # sources, beyond which they are not told apart
FAILURES = {feature.name for feature in FEATURES if feature.is_failure}


class SiteLearner:
    def __init__(self, windows: Windows, book: AddressBook, name_of: Callable[[str], str]) -> None:
        self.notes = SiteNotes()  # of the ranges; the habits are in the book's table
        self._spans: dict[str, dict[int, tuple[int, int]]] = {}  # by open case and source
        self._windows, self._book, self._name_of = windows, book, name_of

    def note_finding(self, finding: Finding, case: Case) -> None:
        habits = self._book.habits
        if case.whole.retries:
            return  # An outage makes nobody a suspect.
        if habits.is_vouching and not case.is_excused:
            self._note_for_later(finding, case)
            return
        if case.is_excused or finding.level > LOW:
            habits.refuse(finding.habits)
        # A crowd may be forged, with real addresses in it, whose habits it must not undo.
        if finding.level > LOW and not case.is_excused and len(finding.sources) <= MAX_LISTED:
            for source in finding.sources.listed:
                habits.withdraw(habits.device_of(source), finding.tick, finding.tick + finding.hold)

    def _note_for_later(self, finding: Finding, case: Case) -> None:
        """Only the end of the input shows whether it was an attack, or is there all the time."""
        if finding.level > LOW:
            case.whole.habits = [*dict.fromkeys(case.whole.habits + finding.habits)][:MAX_EVIDENCE]
        if len(case.whole.sources) <= CROWD:
            spans = self._spans.setdefault(case.id, {})
            for key in finding.sources.keys:
                start, end = spans.get(key, (finding.start // SECOND, 0))
                spans[key] = start, max(end, finding.end // SECOND)

    def note_closed(self, case: Case, knowledge: Knowledge) -> None:
        for episode in self._episodes(case, knowledge) if self._book.habits.is_learning else ():
            add_episode(self.notes.episodes, episode)
        self._spans.pop(case.id, None)

    def model(
        self, knowledge: Knowledge, open_cases: Sequence[Case], false_alerts_per_day: float
    ) -> tuple[SiteModel, LearningPeriod]:
        """A snapshot of the habits, with new ranges. Raises InputError if there is too little."""
        live, windows, before = self._book.habits, self._windows, knowledge.model
        episodes = self.notes.episodes + [
            e for case in open_cases for e in self._episodes(case, knowledge)
        ]
        builder = SiteBuilder(
            self.notes, knowledge.source, episodes, seen_networks(knowledge, windows), live
        )
        model = builder.build(windows, self._name_of, before.namer, false_alerts_per_day)
        model.parts, model.networks = dict(before.parts), public_networks(knowledge, windows)
        model.parts.pop(session_classifier.PART, None)  # The built-in model keeps it for all.
        if not live.is_vouching:
            live.forget(model.origin.end)
        model.habits = live.copy()
        model.habits.drop(lambda habit: habit.standing in (Standing.UNLEARNED, Standing.WITHHELD))
        if live.is_vouching:
            _vouch(model.habits, model, builder)
        else:
            model.peaks = within_what_is_suspect(model, before)
            for profile in model.profiles:
                # Ranges are counted in whole windows, so the last hour may be missing.
                heard = min(profile.last - profile.first, model.origin.seconds) + SCALES[HOUR]
                earlier = knowledge.profile_at(profile.address)
                profile.is_mature = heard >= ESTABLISHED_AFTER * live.caution or bool(
                    earlier and earlier.is_mature
                )
        identify_profiles(model, windows, self._book, knowledge)
        spans = builder.devices.suspect_spans
        return model, LearningPeriod(
            model.origin.end, model.origin.seconds, lambda a: spans(key_of_address(a))
        )

    def _episodes(self, case: Case, knowledge: Knowledge) -> list[Episode]:
        whole, is_vouching = case.whole, self._book.habits.is_vouching
        is_first = not (knowledge.model.knows_site or case.is_excused)
        # Until a trained detector's rate is measured, its `low` may well be the site's normal.
        is_weak = is_first or (whole.is_classified and not case.is_excused)
        if whole.join is Join.SITE or (is_weak and whole.level == LOW and not whole.is_attack):
            return []
        names = whole.footprint | {NAMES[measure.feature] for measure in whole.measures}
        is_crowd = whole.is_background or len(whole.sources) > CROWD
        sources = self._real(whole.retries.clients if whole.retries else whole.sources.keys)
        episode = Episode(
            f"{whole.kind} {(whole.targets if is_crowd else whole.sources).listed[:1]}",
            f"{rfc3339(whole.start)[:19]}Z: {incident_of(case, 'closed', self._name_of).summary}",
            whole.start // SECOND,
            whole.end // SECOND,
            sources,
            self._real(whole.targets.keys),
            # The background never ends, so it would take the server's ordinary counts with it.
            sorted(names & FAILURES if whole.is_background else names),
            may_be_normal=is_first and (is_vouching or whole.level == LOW),
            is_of_a_crowd=is_crowd,
            habits=[list(key) for key in whole.habits],
            facts=[[each.subject, each.feature] for each in whole.reasons if ":" in each.feature],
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


def _vouch(habits: HabitTable, model: SiteModel, builder: SiteBuilder) -> None:
    """Take out what belongs to the attacks that were left out, and make the rest mature."""
    named = {tuple(key) for episode in builder.left_out for key in episode.habits}

    def is_of_an_attack(habit: Habit) -> bool:
        source = first_address(habit.source)
        was_suspect = is_host(source) and builder.devices.was_suspect(
            key_of_address(source), habit.first, habit.last
        )
        return was_suspect or habit.id in named

    habits.drop(is_of_an_attack)
    for episode in builder.exceptions:
        for subject, feature in episode.facts:
            if is_host(subject) and key_of_address(subject) in episode.sources:
                habits.note(
                    habits.device_of(subject), ACCEPTED, feature, episode.end
                ).standing = Standing.VOUCHED
    for profile in model.profiles:
        habits.hear(habits.device_of(profile.address), profile.last).is_vouched = True
