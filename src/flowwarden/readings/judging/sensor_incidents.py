"""Findings to incidents: one for each cause, with the same revisions however they are batched."""

import sys
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from flowwarden.incidents.casebook import Casebook
from flowwarden.incidents.incident import Incident
from flowwarden.readings.inputs.polled_points import is_point
from flowwarden.readings.inputs.publishers import topic_of
from flowwarden.readings.judging.sensor_episode import SensorEpisode
from flowwarden.readings.judging.sensor_reasons import FEATURES, SensorEvidence
from flowwarden.readings.readings import Check
from flowwarden.readings.sensor_model import SensorModel
from flowwarden.text import DAY, SECOND

MAX_OPEN = 32  # More causes at once are one upset, and share an incident.
_PLANT, _MANY = "plant", "many"
_ALL_KEPT, _THEN_EVERY = 48, 8  # findings in a streak
# Given findings, who published each: addresses and ports, or nothing.
Publishers = Callable[[np.ndarray], list[list[int]]]
_FIELDS = ["moment", "time", "seen", "expected", "low", "high", "score", "strength"]
_FIELDS += ["sensor", "check", "origin", "grave"]


class SensorIncidents:
    def __init__(self, model: SensorModel, published: bool = False) -> None:
        """`published`: sensors are topics, whose incidents are apart unless they are related."""
        self._model, self._published = model, published
        self._book = Casebook[SensorEpisode]()
        self.lessons: Any = None
        intervals = model.limits["interval"]
        self._related: set[int] = set()
        if relations := model.relations:
            used = relations.predictor.sensitivity(len(relations.members)).any(axis=0)
            self._related = set(relations.members[used].tolist())
            intervals = intervals.copy()
            intervals[relations.members] = np.maximum(intervals[relations.members], relations.step)
        patience = np.clip(60 * intervals, 60 * SECOND, np.maximum(DAY / 2, 12 * intervals))
        self._patience = np.minimum(patience, 3650 * DAY).astype(np.int64).tolist()

    def add(
        self, findings: np.ndarray, until: int, publishers: Publishers | None = None
    ) -> list[Incident]:
        """The revisions that these findings, and the passing of time, bring about."""
        revisions: list[Incident] = []
        if len(findings):
            findings = _thinned(findings)
            who = publishers(findings) if publishers else [[]] * len(findings)
            rows = zip(*(findings[name].tolist() for name in _FIELDS), who, strict=True)
            for moment, found in groupby(rows, itemgetter(0)):
                revisions += self.close(moment)
                revisions += self._take(moment, list(found))
        return revisions + self.close(until)

    def close(self, now: int | None = None) -> list[Incident]:
        """Those that have been quiet for long enough, or all."""
        closed = []
        for episode in self._book.take_due(sys.maxsize if now is None else now - 1):
            self._book.close(episode.key)
            closed.append(self._revise(episode, "closed"))
        return closed

    def open_sensors(self) -> set[int]:
        return {key[0] for episode in self._book.open.values() for key in episode.evidence}

    def to_json(self) -> list[dict[str, Any]]:
        return [episode.to_json() for episode in self._book.open.values()]

    def restore(self, records: list[dict[str, Any]]) -> None:
        self._book = Casebook()
        for episode in map(SensorEpisode.from_json, records):
            self._book.add(episode.key, episode)
            self._book.set_timer(episode.key, episode.deadline)

    def _take(self, moment: int, found: list[tuple]) -> list[Incident]:
        before: dict[str, str] = {}
        last: dict[tuple[int, int, int], SensorEvidence] = {}
        for row in found:  # Findings come first, and then the readings that they quote.
            _, time, seen, expected, low, high, score, strength, *rest = row
            sensor, check, origin, grave, publisher = rest
            about = sensor, check, origin if check == Check.RELATION else -1
            if score and not self._excused(about, seen, expected, time):
                episode = self._episode(sensor, publisher, moment, time)
                before.setdefault(episode.key, episode.severity)
                episode.end = max(episode.end, time)
                episode.deadline = max(episode.deadline, moment + self._patience[sensor])
                evidence = episode.evidence.get(about) or SensorEvidence(*about)
                last[about] = episode.evidence[about] = evidence
                evidence.weight += max(strength, 1e-6)
                evidence.grave += grave
                if strength >= evidence.strength:
                    evidence.strength, evidence.score, evidence.time = strength, score, time
                    evidence.seen, evidence.expected, evidence.publisher = seen, expected, publisher
                episode.weigh(evidence)
        for _, time, seen, _, low, high, _, _, sensor, check, origin, *_ in sorted(
            found, key=_TIME
        ):
            if quoting := last.get((sensor, check, origin if check == Check.RELATION else -1)):
                quoting.quote((time, seen, low, high))
        return [revision for key, was in before.items() for revision in self._grown(key, was)]

    def _excused(
        self, about: tuple[int, int, int], seen: float, expected: float, time: int
    ) -> bool:
        name, feature = self._model.names[about[0]], FEATURES[about[1]]  # type: ignore[index]
        return bool(self.lessons) and self.lessons.excuses(name, feature, seen, expected, time)

    def _episode(self, sensor: int, publisher: list[int], moment: int, time: int) -> SensorEpisode:
        if not self._published or sensor in self._related:
            key = _PLANT
        elif is_point(name := self._model.names[sensor]):
            key = f"of {name.split()[0]}"  # the controller, whether it is read or written
        else:
            key = f"by {publisher[:2] or topic_of(name)}"
        if key not in self._book.open and len(self._book.open) >= MAX_OPEN:
            key = _MANY
        if key not in self._book.open:
            self._book.add(key, SensorEpisode(key, time, moment, time))
        return self._book.open[key]

    def _grown(self, key: str, severity_before: str) -> list[Incident]:
        """A revision when the severity rises, and each time the evidence has doubled."""
        episode = self._book.open[key]
        self._book.set_timer(key, episode.deadline)
        episode.moments += 1
        doubled = episode.moments & (episode.moments - 1) == 0
        worth_saying = doubled or episode.severity != severity_before
        return [self._revise(episode, "open")] if worth_saying else []

    def _revise(self, episode: SensorEpisode, status: str) -> Incident:
        episode.revision += 1
        incident = episode.incident(self._model, self._published)
        incident.status = status
        return incident


_TIME = itemgetter(1)


def _thinned(findings: np.ndarray) -> np.ndarray:
    """In order, strongest first. Long streaks are sampled, but each moment keeps its strongest."""
    strength = np.where(findings["score"] > 0, findings["strength"], -1)
    moments, moment = np.unique(findings["moment"], return_inverse=True)
    strongest = np.zeros(len(moments), strength.dtype)
    np.maximum.at(strongest, moment, strength)
    streaks = findings["streak"]
    kept = (strength == strongest[moment]) | (streaks <= _ALL_KEPT) | (streaks % _THEN_EVERY == 0)
    findings = findings.compress(kept)
    relation = np.where(findings["check"] == Check.RELATION, findings["origin"], -1)
    keys = findings["time"], relation, findings["sensor"], -strength[kept], findings["moment"]
    return findings.take(np.lexsort(keys))
