"""The detection that runs the detectors which a site model carries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from flowwarden.network.classifiers.carried_detectors import (
    PART,
    CarriedDetector,
    carried_by,
    pack_detectors,
)
from flowwarden.network.classifiers.classifier_findings import ROWS
from flowwarden.network.classifiers.normal_rates import LEAST_ROWS, LearningPeriod
from flowwarden.network.detection import Detection
from flowwarden.network.finding import Finding
from flowwarden.packing import Packed
from flowwarden.records import Batch
from flowwarden.tables.column_wording import listed

if TYPE_CHECKING:
    from flowwarden.network.classifiers.detector_at_work import DetectorAtWork

ILL_FITTING = 0.5  # the share of normal rows from which a detector is said not to fit the site


class WorkingDetectors(dict[str, "DetectorAtWork"]):
    """By key."""

    has_begun = False

    def pack(self) -> Packed:
        packed = Packed()
        for key, working in self.items():
            packed.put(key, working.pack())
        return packed

    def restore(self, packed: Packed) -> None:
        self.has_begun = True
        for key, working in self.items():
            if key in packed.facts:
                working.restore(packed.part(key))
            else:
                working.runs.joined = -1


@dataclass
class DetectorsState:
    working: WorkingDetectors = field(default_factory=WorkingDetectors)


class TrainedDetectors(Detection):
    name = PART
    evidence = ROWS

    def __init__(self) -> None:
        self.state: DetectorsState = DetectorsState()

    def on_model(self) -> None:
        working = self.state.working
        before = dict(working)
        working.clear()
        for detector in carried_by(self.knowledge.model):
            from flowwarden.network.classifiers.detector_at_work import DetectorAtWork  # Polars

            if (each := before.get(detector.key)) is None:
                each = DetectorAtWork(detector, self.judge.habits.is_learning)
                each.runs.joined = -1 if self.state.working.has_begun else 0
            each.runs.detector, working[detector.key] = detector, each

    def on_batch(self, batch: Batch) -> Iterator[Finding]:
        self.state.working.has_begun = True
        for working in self.state.working.values():
            if parts := [part for part in batch.rows if part.kind == working.detector.kind]:
                working.teach(self.knowledge.lessons)
                for finding, weigh in working.findings(parts):
                    finding.elaborate = partial(_what_weighed_most, weigh)
                    yield finding

    def rewind(self) -> None:
        for working in self.state.working.values():
            working.runs.end_runs()

    def measured(self, period: LearningPeriod) -> dict[str, Packed]:
        """Their part of a new model, with their rates on the traffic that was learned."""
        detectors = [
            replace(each.detector, rates=each.runs.measured(period) or each.detector.rates)
            for each in self.state.working.values()
        ]
        return {PART: pack_detectors(detectors)} if detectors else {}

    def blind_spots(self) -> list[str]:
        return [note for each in self.state.working.values() if (note := self._blind_spot(each))]

    def _blind_spot(self, working: "DetectorAtWork") -> str:
        detector, source = working.detector, self.knowledge.source.name
        if working.lacking:
            lacking = listed(working.lacking)
            return f"{detector.title} needs columns that this {source} lacks: {lacking}."
        if not working.judged:
            return f"{detector.title} judged nothing: this {source} gave it no {detector.kind}."
        return caveat(detector)


def _what_weighed_most(weigh: Callable[[], str]) -> str:
    return f" What weighed most: {columns}." if (columns := weigh()) else ""


def caveat(detector: CarriedDetector) -> str:
    """Why its evidence counts for less than it might; empty if it does not."""
    if detector.rates is None:
        return (
            f"{detector.title}'s rate on this site's normal traffic is not measured, so its "
            "evidence alone is low. `learn NORMAL --model DETECTOR` measures it, and so does "
            f"`watch` while it learns, given {LEAST_ROWS} normal {detector.kind} or more."
        )
    if detector.rates.share >= ILL_FITTING:
        return (
            f"{detector.title} flags {detector.rates.share:.0%} of this site's normal "
            f"{detector.kind}, so an attack will hardly stand out; train it on this site's traffic."
        )
    return ""
