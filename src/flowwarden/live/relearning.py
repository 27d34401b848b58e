"""Which model a running `watch` judges by, and when it makes the next version."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident
from flowwarden.io.progress import log
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.classifiers.carried_detectors import CarriedDetector, carrying
from flowwarden.network.judge import Judge
from flowwarden.records import Batch
from flowwarden.sources.batch_changes import with_records
from flowwarden.store.database import Store
from flowwarden.store.stored_models import add_model, choose_model, chosen_model, load_model
from flowwarden.text import duration

LONGEST_LULL = 3600  # seconds without traffic that still count as time learned
LONGEST_RETRY = 3600  # seconds of traffic, after there was too little to learn from


@dataclass(frozen=True)
class LearningSchedule:
    """In seconds of traffic."""

    first: float
    every: float
    false_alerts_per_day: float


@dataclass
class Progress:
    seconds: int = 0  # of traffic learned
    learned_at: int | None = None  # `seconds` at the latest version
    not_before: float = 0
    last_tick: int | None = None


def starting_model(
    store: Store, given: SiteModel | None, detectors: Sequence[CarriedDetector] = ()
) -> tuple[int, SiteModel]:
    """A model named for the first time takes over. Otherwise the last run's choice holds.

    Detectors that are named with no model take the place of those in the chosen one.
    """
    with store.transaction():
        choice = chosen_model(store)
        if given:
            given = carrying(given, detectors)
            digest = hashlib.sha256(given.to_bytes()).hexdigest()
            if digest != store.fact("given_model"):
                choose_model(store, add_model(store, given, "given with --model"))
            store.set_fact("given_model", digest)
        else:
            if choice is None or not (choice.pinned or store.fact("health")):
                choose_model(store, add_model(store, SiteModel.builtin(), "built-in"))
            store.set_fact("given_model", None)
        version = store.fact("model")["version"]
        model = _site_model(store, version)
        if not given and (changed := carrying(model, detectors, alone=True)) is not model:
            model, origin = changed, f"version {version} with the detectors given with --model"
            choose_model(store, version := add_model(store, model, origin))
    return version, model


def _site_model(store: Store, version: int) -> SiteModel:
    model = load_model(store, version)
    if not isinstance(model, SiteModel):
        raise InputError(
            f"{store.folder}: model version {version} judges tables, not traffic; choose another "
            "with `flowwarden models --roll-back`"
        )
    return model


def _cut(batch: Batch, tick: int) -> tuple[Batch, Batch]:
    def before(records: np.ndarray) -> np.ndarray:
        return records[: np.searchsorted(records["tick"], tick)]

    def after(records: np.ndarray) -> np.ndarray:
        return records[np.searchsorted(records["tick"], tick) :]

    return replace(with_records(batch, before), watermark=tick), with_records(batch, after)


class Learning:
    """With no schedule it learns nothing, and only follows rollbacks."""

    def __init__(
        self, store: Store, judge: Judge, version: int, schedule: LearningSchedule | None
    ) -> None:
        self.version, self.progress = version, Progress()
        self._store, self._judge, self._schedule = store, judge, schedule
        self._chosen = version  # differs from `version` if that choice could not be used

    def facts(self) -> dict[str, Any]:
        return asdict(self.progress)

    def share_done(self) -> float | None:
        """Of the first period, while that lasts."""
        if not self._schedule or self.progress.learned_at is not None:
            return None
        return min(1, self.progress.seconds / self._schedule.first)

    def announce(self) -> None:
        if self._schedule and self.progress.learned_at is None:
            left = duration(max(1, self._schedule.first - self.progress.seconds))
            log.info("Learning this site for %s more of traffic, and judging meanwhile.", left)

    def judge(self, batch: Batch) -> list[Incident]:
        """Feed the judge, and make each version at the very tick at which it is due."""
        revisions = []
        while self._schedule and (tick := self._count_until_due(batch, self._schedule)) is not None:
            before, batch = _cut(batch, tick)
            revisions += self._judge.feed(before)
            self._learn(self._schedule)
        return revisions + self._judge.feed(batch)

    def follow_choice(self) -> None:
        choice = chosen_model(self._store)
        if choice is None or choice.version == self._chosen:
            return
        self._chosen = choice.version
        try:
            self._judge.use(_site_model(self._store, choice.version))
        except InputError as error:
            log.warning("Still using model version %d. %s", self.version, error)
            return
        self.version = choice.version
        log.info("Now using model version %d.", self.version)

    def _count_until_due(self, batch: Batch, schedule: LearningSchedule) -> int | None:
        """Count the batch's time as learned, up to the tick at which a version is due, if any."""
        progress, ticks = self.progress, np.union1d(batch.activity["tick"], batch.events["tick"])
        if not len(ticks):
            return None
        steps = np.diff(ticks, prepend=progress.last_tick or ticks[0])
        seconds = progress.seconds + np.cumsum(steps * ((steps > 0) & (steps <= LONGEST_LULL)))
        due = (
            schedule.first if progress.learned_at is None else progress.learned_at + schedule.every
        )
        due = max(due, progress.not_before)
        place = min(int(np.searchsorted(seconds, due)), len(ticks) - 1)
        progress.seconds, progress.last_tick = int(seconds[place]), int(ticks[place])
        return progress.last_tick if progress.seconds >= due else None

    def _learn(self, schedule: LearningSchedule) -> None:
        progress = self.progress
        try:
            model = self._judge.learned_model(schedule.false_alerts_per_day)
        except InputError as error:
            log.info("Learning goes on: %s", error)
            progress.not_before = progress.seconds + min(progress.seconds / 2, LONGEST_RETRY)
            return
        origin = f"learned from {duration(progress.seconds)} of traffic"
        with self._store.transaction():
            version, choice = add_model(self._store, model, origin), chosen_model(self._store)
            if not (is_held := choice and choice.pinned):
                choose_model(self._store, version)
        progress.learned_at = progress.seconds
        held = " It is not used, because of a rollback." if is_held else ""
        log.info("Model version %d was %s.%s", version, origin, held)
        self.follow_choice()
