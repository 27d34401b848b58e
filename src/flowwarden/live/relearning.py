"""Which model a running `watch` judges by, and when it makes the next version."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from flowwarden.errors import InputError
from flowwarden.io.progress import log
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.classifiers.carried_detectors import CarriedDetector, carrying
from flowwarden.network.judge import Judge
from flowwarden.network.judge_options import LearningSchedule, Progress
from flowwarden.store.connection import Store
from flowwarden.store.stored_models import add_model, choose_model, chosen_model, load_model
from flowwarden.text import duration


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
            digest = hashlib.sha256(file := given.to_bytes()).hexdigest()
            if digest != store.fact("given_model"):
                choose_model(store, version := add_model(store, given, "given with --model", file))
                store.set_fact("given_model", digest)
                return version, given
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


class Learning:
    """With no schedule it learns nothing, and only follows rollbacks."""

    def __init__(
        self, store: Store, judge: Judge, version: int, schedule: LearningSchedule | None
    ) -> None:
        self.version, judge.on_version = version, self._save_version
        self._store, self._judge, self._schedule = store, judge, schedule
        self._chosen = version  # differs from `version` if that choice could not be used

    @property
    def progress(self) -> Progress:
        return self._judge.progress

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
            log.info(
                "Learning this site as it goes. The first model comes after %s of traffic.", left
            )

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

    def _save_version(self, model: SiteModel) -> bool:
        """Whether to judge by it."""
        origin = f"learned from {duration(self.progress.seconds)} of traffic"
        with self._store.transaction():
            version, choice = add_model(self._store, model, origin), chosen_model(self._store)
            if not (is_held := choice and choice.pinned):
                choose_model(self._store, version)
        held = " It is not used, because of a rollback." if is_held else ""
        log.info("Model version %d was %s.%s", version, origin, held)
        if not is_held:
            self.version = self._chosen = version
            log.info("Now using model version %d.", version)
        return not is_held
