"""The loop of `watch`: judge each batch, report what is new, and keep everything resumable."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from flowwarden.incidents.incident import Incident
from flowwarden.io.progress import log, warn_of_unread
from flowwarden.live.chores import Chore, give_back_memory
from flowwarden.live.health_reporting import Health
from flowwarden.live.live_inputs import Input
from flowwarden.live.packet_keeping import PacketKeeper
from flowwarden.live.relearning import Learning
from flowwarden.live.reporting import Outputs
from flowwarden.network.judge import Judge
from flowwarden.network.judge_options import Progress
from flowwarden.packing import Packed
from flowwarden.records import Batch
from flowwarden.sources.pcap.pipe_source import NOTHING_YET
from flowwarden.sources.secrets.masking import Masker
from flowwarden.store.checkpoint import later_bookmark, save_checkpoint, save_later_bookmark
from flowwarden.store.connection import Store
from flowwarden.store.retention import prune
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_incidents import open_incidents, report_revisions
from flowwarden.store.stored_labels import labels_version, read_lessons
from flowwarden.store.traffic import TrafficTally
from flowwarden.text import SECOND

# Seconds between chores. Checkpoints come often at first, when each holds most of what is known.
CHECKPOINTS = (2, 300)
DEVICES_AND_TRAFFIC = (2, 10)
PRUNING = 60
FOLLOWING_CHANGES = 0.5


@dataclass
class Watcher:
    store: Store
    watched: Input
    judge: Judge
    learning: Learning
    outputs: Outputs

    def __post_init__(self) -> None:
        self._health = Health(self.store, self.watched, self.outputs.show)
        self._traffic = TrafficTally(self.store)
        self._packets = PacketKeeper(self.store, self.watched.engine)
        self._masker = Masker()
        self._labels: object = None
        self._watermark: int | None = None
        self._unread_reported = 0
        self._must_save = False  # as soon as the input's position can be taken
        self._is_saved = False  # An idle run writes no checkpoints.
        self._is_listed = False  # whether the store has the devices as the latest batch left them

    def resume(self, checkpoint: Packed | None) -> list[Incident]:
        """Take up the last run's learning. Its open incidents go on only if its input does."""
        goes_on = self.watched.is_resumed and not later_bookmark(self.store)
        if checkpoint:
            self._masker = Masker(checkpoint.facts.get("logins"))
            try:
                goes_on &= self.judge.restore(checkpoint.part("judge"))
                self.judge.progress = Progress(**checkpoint.facts["learning"])
            except ValueError as error:
                log.warning("Learning starts anew, with the same model: %s.", error)
                goes_on = False
        if goes_on:
            self._packets.follow(open_incidents(self.store))
            return []
        self.judge.finish()
        return self._report([replace(old, status="closed") for old in open_incidents(self.store)])

    def run(self) -> Iterator[Incident]:
        chores = (
            Chore(self._follow_changes, FOLLOWING_CHANGES),
            Chore(self._save_site, *DEVICES_AND_TRAFFIC),
            Chore(self._save_state, *CHECKPOINTS),
            Chore(self._prune, PRUNING),
        )
        if self.watched.can_go_on:  # so that a crash in the first seconds skips nothing
            self._save_state()
        self._save_bookmark()
        self._follow_changes()
        for batch in self.watched.batches:
            if batch is not NOTHING_YET:
                self._follow_analyst()
                yield from self._judge(self._masker.mask(self.outputs.without_own_traffic(batch)))
            if self._must_save:
                self._save_state(changed=True)
            for chore in chores:
                chore.do_if_due()
        if not self.watched.can_go_on:
            new, self._is_listed = self._report(revisions := self.judge.finish()), False
            self._packets.follow(revisions)
            yield from new
        self._packets.write(everything=True)
        self._save_state(changed=True)
        self._prune()
        self._report_unread()

    def say_stopped(self) -> None:
        self._health.report(self._facts(), stopped=True)

    def _judge(self, batch: Batch) -> Iterator[Incident]:
        learned_at = self.learning.progress.learned_at
        revisions = self.judge.feed(batch := self.judge.with_clients(batch))
        new = self._report(revisions)
        self.outputs.follow(self.judge, batch, revisions)
        self._packets.follow(revisions, batch.watermark)
        yield from new
        self._watermark, self._is_listed = batch.watermark, False
        self._is_saved &= not (len(batch.activity) or len(batch.events))
        self._traffic.add(batch)
        if self._traffic.is_large:
            self._save_site()
        if self.watched.source.summary.unit == "packet":
            self._health.blindness.look_at(batch)
        if self.learning.progress.learned_at != learned_at:
            self._save_state(changed=True)

    def _report(self, revisions: list[Incident]) -> list[Incident]:
        """What is read again after a crash gives the same revisions, which are not repeated."""
        if not revisions:
            return []
        new = report_revisions(self.store, revisions)
        self._health.opened.update(incident.severity for incident in new if incident.revision == 1)
        self.outputs.wake()
        return new if self.watched.can_go_on or len(new) == len(revisions) else revisions

    def _follow_analyst(self) -> None:
        """Before every batch, so that none is judged by labels or a model that are out of date."""
        self.learning.follow_choice()
        if (labels := labels_version(self.store)) != self._labels:
            self._labels = labels
            self.judge.teach(read_lessons(self.store))

    def _follow_changes(self) -> None:
        self._follow_analyst()
        self.outputs.follow_changes(self.judge)
        self._packets.use(self.outputs.keeping)
        self._packets.write()
        self._report_unread()
        if self._health.report(self._facts()):
            self.outputs.wake()

    def _report_unread(self) -> None:
        new = self.watched.source.summary.unread[self._unread_reported :]
        self._unread_reported += len(new)
        warn_of_unread(new)

    def _facts(self) -> dict[str, Any]:
        return {
            "traffic_time": self._watermark and self._watermark * SECOND,
            "learning": self.learning.share_done(),
            "model_version": self.learning.version,
            "outputs": self.outputs.status(),
        }

    def _save_site(self) -> None:
        changed, ids = ((), ()) if self._is_listed else self.judge.changed_devices()
        with self.store.transaction():
            save_devices(self.store, changed, ids)
            self._traffic.write(self.store)
            self._save_bookmark()
        self._traffic.clear()
        self._is_listed = True

    def _save_bookmark(self) -> None:
        """Live packets are gone after a crash, so a log beside them must not be judged again."""
        if not self.watched.can_go_on and self.watched.is_at_rest():
            save_later_bookmark(self.store, {"bookmark": self.watched.bookmark()})

    def _save_state(self, changed: bool = False) -> None:
        self._must_save = not self.watched.is_at_rest()
        if not self._must_save and (changed or not self._is_saved):
            state = Packed({"bookmark": self.watched.bookmark(), "learning": self.learning.facts()})
            state.facts["logins"] = self._masker.saved()
            state.put("judge", self.judge.pack())
            self._save_site()  # first, since traffic before the bookmark is not read again
            self._packets.write()
            save_checkpoint(self.store, state)
            if self.watched.can_go_on:
                save_later_bookmark(self.store, None)
            self._is_saved = True
            del state
            give_back_memory()

    def _prune(self) -> None:
        now = self._watermark * SECOND if self._watermark else time.time_ns()
        prune(self.store, self.outputs.retention, now)
