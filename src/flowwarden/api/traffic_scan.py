"""Scanning one site's traffic. It touches no store, so that it can run on a worker."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flowwarden.api.judging_models import JudgingModels
from flowwarden.api.site_settings import judge_options, list_allowed
from flowwarden.api.workers import traffic
from flowwarden.errors import InputError, noting
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.packet_file import Absence, Keep, PacketFile
from flowwarden.io.files import Inputs
from flowwarden.io.progress import log, log_summary, with_progress
from flowwarden.io.read_ahead import read_ahead
from flowwarden.io.streams import name_of
from flowwarden.network.addresses import SiteScope
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.classifiers.carried_detectors import row_kinds
from flowwarden.network.judge import Judge
from flowwarden.network.judge_options import LearningSchedule
from flowwarden.records import Batch
from flowwarden.sources.recognise import Found, recognise

if TYPE_CHECKING:
    from flowwarden.cluster.cluster import Cluster
    from flowwarden.incidents.lessons import Lessons
    from flowwarden.site.known_site import KnownSite
    from flowwarden.store.scans import ScanRecord
    from flowwarden.store.traffic import TrafficTally

_ADVICE_FOR_TABLES = (
    ". For a table of readings, give a --model from `flowwarden learn`; "
    "for other rows, use `flowwarden predict`"
)


@dataclass
class ScanResult:
    incidents: list[Incident]
    faults: list[str] = field(default_factory=list)
    excuses: list[Any] = field(default_factory=list)
    devices: list[dict[str, Any]] = field(default_factory=list)
    traffic: "TrafficTally | None" = None
    packets: dict[str, PacketFile | Absence] = field(default_factory=dict)  # by incident
    not_understood: list[str] = field(default_factory=list)

    def store(self, record: "ScanRecord", model: Any) -> None:
        from flowwarden.store.stored_excuses import save_excuses

        with noting(self.faults):
            save_excuses(record.store, self.excuses)
            record.store.set_fact("not understood", self.not_understood)
            record.traffic = self.traffic or record.traffic
            record.save(self.incidents, model, self.devices, self.packets)


@dataclass
class TrafficScan:
    paths: Inputs
    model: SiteModel
    names: dict[str, str]
    site: "KnownSite | None"
    site_name: str = ""  # where it is one of many, in place of the site file's
    schedule: LearningSchedule | None = None  # With none, it learns nothing.
    lessons: "Lessons | None" = None
    traffic: "TrafficTally | None" = None  # to be filled, for a store
    keep: Keep = "nothing"  # of the incidents' packets
    faults: list[str] = field(default_factory=list)
    given: JudgingModels = field(default_factory=JudgingModels)

    @cached_property
    def found(self) -> Found:
        faults = self.faults
        found = recognise(self.paths, faults, self.site.timezone if self.site else None)
        if found.kind == "table":
            advice = "" if found.is_empty else _ADVICE_FOR_TABLES
            raise InputError(faults[0] if faults else found.refusal + advice)
        return found

    def __call__(self, cluster: "Cluster | None" = None) -> ScanResult:
        found, faults = self.found, self.faults
        source = traffic(found, self.model.sensors is not None, cluster, row_kinds(self.model))
        self.given.refuse_unless_shown_by(source.info)
        judge = Judge(
            self.model,
            source.info,
            names=self.names,
            learning=bool(self.schedule),
            schedule=self.schedule,
            learns_readings=False,
            **judge_options(self.site),
        )
        if self.site_name:
            judge.use_site(
                replace(self.site.scope if self.site else SiteScope(), name=self.site_name)
            )
        judge.teach(self.lessons)
        batches = with_progress(read_ahead(source.batches()), source.summary, closing=False)
        incidents, packets = self._judge(
            judge, source, self._counting(map(judge.with_clients, batches))
        )
        if source.summary.read == source.summary.skipped.total():
            nothing = f"{name_of(found.paths[0])}: holds nothing that could be judged"
            raise InputError((*faults, *source.summary.unread, nothing)[0])
        log_summary(source.summary)
        for note in judge.blind_spots():
            log.info("%s", note)
        list_allowed(self.site)
        return ScanResult(
            incidents,
            faults + source.summary.unread,
            list(self.site.tally.take_unsaved()) if self.site else [],
            judge.devices() if self.traffic else [],
            self.traffic,
            {incident.id: each for incident, each in zip(incidents, packets, strict=True)},
            source.summary.not_understood,
        )

    def _judge(
        self, judge: Judge, source: Any, batches: Iterable[Batch]
    ) -> tuple[list[Incident], Sequence[PacketFile | Absence]]:
        if self.found.kind != "capture" or self.keep == "nothing":
            incidents = judge.judge_all(batches)
            absence: Absence = "turned off" if self.found.kind == "capture" else "no packets"
            return incidents, [absence] * len(incidents)
        from flowwarden.evidence.scan_packets import ScanPackets

        with ScanPackets(self.keep == "packets") as kept:
            captures = getattr(source, "sources", [source])[0]  # the first of several
            captures.on_frames = kept.ring.add
            incidents = judge.judge_all(batches)
            self.faults += kept.faults()
            return incidents, kept.of(incidents)

    def _counting(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self.traffic:
                self.traffic.add(batch)
            yield batch
