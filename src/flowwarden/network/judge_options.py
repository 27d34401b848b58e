"""How a judge is to work, and when one that learns makes a new model of the site."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from flowwarden.errors import InputError
from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS
from flowwarden.network.addresses import SiteScope
from flowwarden.network.detection import Detection
from flowwarden.network.knowledge import EVIDENCE
from flowwarden.records import Batch
from flowwarden.text import DAY_SECONDS

LONGEST_LULL = 3600  # seconds without traffic that still count as time learned
LONGEST_RETRY = 3600  # seconds of traffic, after there was too little to learn from


@dataclass(frozen=True)
class LearningSchedule:
    """Seconds of traffic before the first model, and between later ones."""

    first: float = DAY_SECONDS
    every: float = DAY_SECONDS

    def __post_init__(self) -> None:
        if min(self.first, self.every) < 1:
            raise InputError("the times to learn for and to relearn after must be a second or more")


@dataclass
class Progress:
    seconds: int = 0  # of traffic learned
    learned_at: int | None = None  # `seconds` at the latest model
    not_before: float = 0
    last_tick: int | None = None

    def count_until_due(self, batch: Batch, schedule: LearningSchedule) -> int | None:
        """Count the batch's time as learned, up to the tick at which a model is due, if any."""
        columns = [rows["tick"] for rows in (batch.activity, batch.events) if len(rows)]
        if not columns:
            return None
        due = schedule.first if self.learned_at is None else self.learned_at + schedule.every
        due = max(due, self.not_before)
        first, last = min(c.item(0) for c in columns), max(c.item(-1) for c in columns)
        before = self.last_tick or first
        if before <= first and last - before <= min(LONGEST_LULL, due - self.seconds - 1):
            self.seconds, self.last_tick = self.seconds + last - before, last
            return None
        ticks = np.sort(np.concatenate(columns), kind="stable")  # quick, since each is in order
        steps = np.diff(ticks, prepend=before)
        seconds = self.seconds + np.cumsum(steps * ((steps > 0) & (steps <= LONGEST_LULL)))
        index = min(int(np.searchsorted(seconds, due)), len(ticks) - 1)
        self.seconds, self.last_tick = int(seconds[index]), int(ticks[index])
        return self.last_tick if self.seconds >= due else None

    def put_off(self) -> None:
        self.not_before = self.seconds + min(self.seconds / 2, LONGEST_RETRY)


@dataclass(frozen=True)
class JudgeOptions:
    learning: bool = False  # Its habits then judge as they mature.
    schedule: LearningSchedule | None = None  # With none, it makes a model only when asked.
    is_told_normal: bool = False  # as `learn` is, whose input the user vouches for
    false_alerts_per_day: float = DEFAULT_FALSE_ALERTS
    learns_readings: bool = True  # They are judged only by a model, so `scan` has no use for them.
    names: Mapping[str, str] = field(default_factory=dict)  # the user's, by address
    site: SiteScope = field(default_factory=SiteScope)
    detections: Sequence[Detection] = ()  # Each replaces the registered one of its name, if any.
    evidence: Set[str] = EVIDENCE  # Benchmarks leave some out, to measure what each adds.
