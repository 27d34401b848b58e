"""Turning the shapes of encrypted sessions into the events that plain MQTT would have given."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.incidents.attack_kinds import BRUTE_FORCE, MALFORMED
from flowwarden.incidents.incident import Incident, Reason
from flowwarden.incidents.lessons import NORMAL, Lessons
from flowwarden.incidents.signatures import behaviour_of
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.detection import Policy
from flowwarden.network.encrypted.session_classifier import (
    PART,
    SessionClassifier,
    ShapeRule,
    TaughtRule,
    named_shape,
    shape_in,
    shapes_of,
)
from flowwarden.network.windows.login_counts import SAME_AGAIN
from flowwarden.records import SESSION_SHAPE, Batch, Ending, EventKind, address_text, end_to_end
from flowwarden.text import SECOND

MAX_CLIENTS = 20_000
FEW_SIZES = 3  # that the tries of a few misconfigured devices have
SHORTEST_PAUSE = 0.8 * SECOND  # Client libraries wait a second or more before they try again.
FORGOTTEN_AFTER = 3600 * SECOND
SAMPLES = 12  # minutes with a client's latest sessions; an incident closes sooner
_TAUGHT = {
    NORMAL: Ending.ORDINARY,
    BRUTE_FORCE.name: Ending.REFUSED,
    MALFORMED.name: Ending.BROKEN_OFF,
}
# The sessions that an incident is about, by its leading count
_COUNTED = {
    **dict.fromkeys(("sessions", "broker_sessions"), Ending.ORDINARY),
    **dict.fromkeys(("refused_logins", "retried_logins", "break_ins"), Ending.REFUSED),
    "broken_sessions": Ending.BROKEN_OFF,
}
_OPINIONS = {
    Ending.REFUSED: "refused logins",
    Ending.BROKEN_OFF: "sessions that the broker broke off upon a message",
}


@dataclass
class FailedTries:
    """One client's failed sessions: when each size was last seen."""

    times: dict[int, int] = field(default_factory=dict)
    last: int = 0


@dataclass
class SessionSample:
    tick: int
    key: str  # the client and the ending
    shape: list[float]


@dataclass
class SessionNotes:
    tries: dict[str, FailedTries] = field(default_factory=dict)  # by client and ending
    samples: dict[str, list[SessionSample]] = field(default_factory=dict)  # likewise
    ahead: list[SessionSample] = field(default_factory=list)  # of the judge's clock


@cache
def builtin_classifier() -> SessionClassifier:
    """Every model uses it, as it says nothing of a site."""
    return SessionClassifier.unpack(SiteModel.builtin().parts[PART])


class EncryptedSessions(Policy):
    name = "encrypted sessions"

    def __init__(self) -> None:
        self.state: SessionNotes = SessionNotes()
        self._lessons: Lessons | None = None
        self._taught: TaughtRule | None = None  # by those lessons

    def interpreted(self, batch: Batch) -> Batch:
        """A refused session becomes a LOGIN_RESULT, and the others get their `Ending`."""
        self._catch_up(self.judge.windows.tick - 1)
        indices = batch.indexes_of(EventKind.ENCRYPTED_SESSION)
        indices = indices[batch.events["detail_size"][indices] == SESSION_SHAPE.itemsize]
        if not len(indices):
            return batch
        sessions = batch.events.take(indices)
        shapes = shapes_of(sessions, batch.text)
        endings = self._method().endings(shapes)
        self._take_samples(sessions, shapes, endings)
        if not endings.any():
            return batch
        events = end_to_end(batch.events)
        for index, shape, ending in zip(
            *(each[endings != Ending.ORDINARY] for each in (indices, shapes, endings)), strict=True
        ):
            event = events[index]
            size = event["transaction"] if ending == Ending.REFUSED else shape["last_message"]
            is_retry = self._is_retry(event, ending, int(size))
            if ending == Ending.REFUSED:
                event["kind"], event["value"] = EventKind.LOGIN_RESULT, 1
                event["transaction"] = SAME_AGAIN if is_retry else 0
            elif not is_retry:
                event["value"] = ending
        return replace(batch, events=events)

    def _is_retry(self, event: np.void, ending: int, size: int) -> bool:
        """A faulty device sends the same again after a pause. An attacker varies, or hurries."""
        key, time = f"{_client(event)} {ending}", int(event["time"])
        tries = self.state.tries.get(key)
        if tries is None or abs(time - tries.last) > FORGOTTEN_AFTER:
            tries = FailedTries()
        put_newest(self.state.tries, key, tries, MAX_CLIENTS)
        tries.last = time
        if len(tries.times) > FEW_SIZES:
            return False
        before, tries.times[size] = tries.times.get(size, 0), time
        return time - before >= SHORTEST_PAUSE

    def _method(self) -> ShapeRule | TaughtRule:
        lessons = self.knowledge.lessons
        if lessons is not self._lessons:
            labelled = [
                (shape, _TAUGHT[label.kind])
                for label in (lessons.labels if lessons else ())
                if label.kind in _TAUGHT and (shape := shape_in(label.case.features))
            ]
            self._lessons, self._taught = lessons, None
            if labelled:
                shapes = np.array([shape for shape, _ in labelled], SESSION_SHAPE)
                endings = [ending for _, ending in labelled]
                self._taught = TaughtRule(ShapeRule(), builtin_classifier(), shapes, endings)
        return self._taught or ShapeRule()

    def _take_samples(self, sessions: np.ndarray, shapes: np.ndarray, endings: np.ndarray) -> None:
        """Each client's first session of each ending in each minute."""
        ends = (sessions[half].view(np.int64) for half in ("src_high", "src_low"))
        keys = np.column_stack([sessions["tick"] // 60, endings, *ends])
        for index in np.sort(np.unique(keys, axis=0, return_index=True)[1]):
            session, shape = sessions[index], list(shapes[index].tolist())
            key = f"{_client(session)} {endings[index]}"
            self.state.ahead.append(SessionSample(int(session["tick"]), key, shape))

    def _catch_up(self, tick: int) -> None:
        ahead, samples = self.state.ahead, self.state.samples
        count = bisect_right(ahead, tick, key=lambda sample: sample.tick)
        for sample in ahead[:count]:
            kept = samples.get(sample.key, [])
            if not kept or kept[-1].tick // 60 != sample.tick // 60:
                put_newest(samples, sample.key, [*kept, sample][-SAMPLES:], MAX_CLIENTS)
        del ahead[:count]

    def amend(self, incident: Incident) -> Incident:
        """Say that a count rests on shapes, and keep a session for a label to teach."""
        if not (
            incident.features and incident.sources and (self.state.ahead or self.state.samples)
        ):
            return incident
        start, end = incident.start // SECOND - 60, incident.end // SECOND
        self._catch_up(max(end, self.judge.windows.tick - 1))
        source = incident.device if incident.device in incident.sources else incident.sources[0]
        feature = behaviour_of(incident.reasons[0].feature).partition(".")[2]
        if (ending := _COUNTED.get(feature)) is None:
            return incident
        samples = self.state.samples.get(f"{source} {ending:d}", ())
        if not (during := [sample for sample in samples if start <= sample.tick <= end]):
            return incident
        reasons, features = incident.reasons, incident.features
        if opinion := _OPINIONS.get(ending):
            text = (
                f"The sessions of {source} are encrypted. The sizes and timing of their records "
                f"are those of {opinion}."
            )
            reasons = [*reasons, Reason("session_shape", int(ending), 0, text, "kind", source)]
        if feature != "retried_logins":  # To call those normal does not say that they got in.
            features = features | named_shape(during[-1].shape)
        return replace(incident, reasons=reasons, features=features)

    def rewind(self) -> None:
        self.state.ahead.clear()
        self.state.samples.clear()


def _client(event: np.void) -> str:
    return address_text(event["src_high"], event["src_low"])
