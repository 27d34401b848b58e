"""The judge: batches go in, and revisions of incidents come out."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.lessons import Lessons
from flowwarden.io.progress import log
from flowwarden.kernels.compiling_aside import compiling_aside
from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS
from flowwarden.network.addresses import SiteScope
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.checkpoint_migration import format_of, migrate_checkpoint
from flowwarden.network.detection import Detection, Policy
from flowwarden.network.detections.clients_behind import ClientsBehind
from flowwarden.network.detections.proxies import Proxies
from flowwarden.network.device_judge import CHECKPOINT_FORMAT, NetworkJudge
from flowwarden.network.habit_table import HabitTable
from flowwarden.network.inventory.device_rows import DeviceListing, InventoryChanges
from flowwarden.network.judge_options import JudgeOptions, Progress
from flowwarden.packing import Packed
from flowwarden.records import ACTIVITY, Batch, Sight, SourceInfo
from flowwarden.sources.batch_changes import split_at
from flowwarden.text import counted

if TYPE_CHECKING:
    from flowwarden.readings.judging.message_judge import ReadingJudge, ReadingLearner


class Judge:
    """Judges devices, and the readings in their MQTT messages.

    The same traffic gives the same incidents, however it is cut into batches.
    """

    def __init__(self, model: SiteModel, source: SourceInfo, **options: Any) -> None:
        """`options` are those of `JudgeOptions`."""
        self._source, self._options = source, JudgeOptions(**options)
        given = self._options.detections
        policies = [each for each in given if isinstance(each, Policy)]
        self._proxies = Proxies(policies, self._options.is_told_normal)
        detections = *given, self._proxies, ClientsBehind(self._proxies.is_proxy)
        self._network = NetworkJudge(model, source, replace(self._options, detections=detections))
        # Its detections refer back to it, so its tables would wait for a rare full collection.
        weakref.finalize(self, vars(self._network).clear).atexit = False
        self._readings: ReadingJudge | None = None
        self._reading_learner: ReadingLearner | None = None
        self._listing = DeviceListing()
        self.progress = Progress()
        # Given each model that the schedule brings, it says whether to judge by it.
        self.on_version: Callable[[SiteModel], bool] = lambda model: True
        self._reading_revisions: list[Incident] = []
        if self._options.learning and self._options.learns_readings:
            from flowwarden.readings.judging import message_judge as sensor_messages

            self._reading_learner = sensor_messages.ReadingLearner()
        self._judge_readings(model)

    def use(self, model: SiteModel) -> None:
        """Judge by this model and its habits, and discard what was learned since it was made."""
        self._network.use(model)
        self._network.forget_since(model)
        self._judge_readings(model)

    @property
    def detections(self) -> Sequence[Detection]:
        return self._network.detections

    def use_site(self, site: SiteScope) -> None:
        self._network.use_site(site)

    def _judge_readings(self, model: SiteModel) -> None:
        self._reading_revisions += self._readings.finish() if self._readings else []
        self._readings = None
        if model.sensors:
            from flowwarden.readings.judging import message_judge as sensor_messages

            self._readings = sensor_messages.ReadingJudge(model.sensors)
            self._readings.teach(self._network.knowledge.lessons)

    def teach(self, lessons: Lessons | None) -> None:
        self._network.knowledge.teach(lessons)
        if self._readings:
            self._readings.teach(lessons)

    def with_clients(self, batch: Batch) -> Batch:
        """As `feed` will judge it: the connections of a trusted proxy are its clients'."""
        return self._proxies.with_clients(batch)

    def feed(self, batch: Batch) -> list[Incident]:
        """Each new revision of an incident. A model is made at the very tick when it is due."""
        revisions, schedule, batch = [], self._options.schedule, self.with_clients(batch)
        while schedule and (tick := self.progress.count_until_due(batch, schedule)) is not None:
            before, batch = split_at(batch, tick)
            revisions += self._feed(before)
            self._renew()
        return revisions + self._feed(batch)

    def _renew(self) -> None:
        try:
            model = self.learned_model(self._options.false_alerts_per_day)
        except InputError as error:
            log.debug("Learning goes on: %s", error)
            self.progress.put_off()
            return
        self.progress.learned_at = self.progress.seconds
        if self.on_version(model):
            has_new_sensors = model.sensors is not self._network.knowledge.model.sensors
            self._network.use(model, keeps_habits=True)
            if has_new_sensors:
                self._judge_readings(model)

    def _feed(self, batch: Batch) -> list[Incident]:
        # A subscription to a broker shows messages, but not who sent them.
        revisions = self._network.feed(batch) if self._source.sees else []
        self._reading_revisions += self._readings.feed(batch) if self._readings else []
        if self._reading_learner:
            suspects = self._readings.suspects() if self._readings else frozenset()
            self._reading_learner.feed(batch, without=suspects)
        return revisions + self._named_readings()

    def finish(self) -> list[Incident]:
        """Close every window and incident. What is fed afterwards may start at any time."""
        self._reading_revisions += self._readings.finish() if self._readings else []
        return self._network.finish() + self._named_readings()

    def judge_all(self, batches: Iterable[Batch]) -> list[Incident]:
        """The final form of each incident, in order of start."""
        self._network.are_final_only = True
        batches = compiling_aside(batches, __name__)
        latest = {incident.id: incident for batch in batches for incident in self.feed(batch)}
        latest |= {incident.id: incident for incident in self.finish()}
        self._network.are_final_only = False
        return sorted(latest.values(), key=lambda incident: (incident.start, incident.id))

    def _named_readings(self) -> list[Incident]:
        incidents, self._reading_revisions = self._reading_revisions, []
        for incident in incidents:
            names = {source: self._network.name_of(source) for source in incident.sources}
            incident.names = {source: name for source, name in names.items() if name}
        return [
            self._network.amended(incident)
            for incident in incidents
            if not any(each.allows(incident) for each in self._network.policies)
        ]

    def devices(self) -> list[dict[str, Any]]:
        return list(DeviceListing().changes(self._network).rows)

    def changed_devices(self) -> InventoryChanges:
        """Those whose rows may have changed since the last call."""
        return self._listing.changes(self._network)

    def blind_spots(self) -> list[str]:
        """What could not be judged, in sentences."""
        source, model, notes = self._source, self._network.knowledge.model, []
        if unseen := sorted(set(Sight) - source.sees):
            notes.append(f"Not shown by this {source.name}, so not judged: {', '.join(unseen)}.")
        if model.knows_site and model.origin.source != source.name:
            notes.append(f"The model is from a {model.origin.source}, and judges what both show.")
        if unlinked := int(self._network.windows.clock["unlinked"]):
            notes.append(f"{unlinked:,} flows of a flood or sweep were counted, but not kept.")
        if unsighted := int(self._network.windows.clock["unsighted"]):
            names = counted(unsighted, "name")
            notes.append(f"A flood of addresses that may be forged left {names} unchecked.")
        if dropped := self._network.habits.dropped:
            notes.append(f"{counted(dropped, 'contact')} found no room in the table of habits.")
        if shared := self._network.joiner.overflowed:
            notes.append(f"So many incidents were open that {shared:,} findings had to share some.")
        return notes + [note for each in self._network.detections for note in each.blind_spots()]

    def learned_model(self, false_alerts_per_day: float = DEFAULT_FALSE_ALERTS) -> SiteModel:
        """Raises InputError where too little has been seen."""
        assert self._options.learning, "this judge was not asked to learn"
        learner = self._reading_learner
        sensors = learner.model() if learner else self._network.knowledge.model.sensors
        if self._source.sees:
            model = self._network.learned_model(false_alerts_per_day)
        elif sensors:
            model = SiteModel.builtin()
        else:
            raise InputError("too little to learn from: no topic has carried enough numbers yet")
        return replace(model, sensors=sensors)

    def pack(self) -> Packed:
        packed = self._network.pack()
        for name, part in (("readings", self._readings), ("learner", self._reading_learner)):
            if part:
                packed.put(name, part.pack())
        return packed

    def restore(self, packed: Packed) -> bool:
        """Go on from `pack`, with this judge's model. Raises ValueError if that cannot be done.

        Returns whether the open incidents go on too, and not only the learning.
        """
        is_old = format_of(packed) < CHECKPOINT_FORMAT
        try:
            habits = self._network.habits if self._options.learning else HabitTable()
            self._network.restore(migrate_checkpoint(packed, habits) if is_old else packed)
        except (LookupError, TypeError) as error:
            raise ValueError("not the state of a judge of this version") from error
        for name, part in (("readings", self._readings), ("learner", self._reading_learner)):
            if part and name in packed.facts:
                part.restore(packed.part(name))
        return not is_old


if __name__ == "__main__":  # `compiling_aside` runs this to fill the cache of kernels.
    Judge(SiteModel.builtin(), SourceInfo("")).judge_all([Batch(1, np.zeros(1, ACTIVITY))])
