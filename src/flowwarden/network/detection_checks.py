"""What every detection must keep to, as a check that its author can run on traffic of their own."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from flowwarden.incidents.incident import Incident
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.detection import Detection
from flowwarden.network.judge import Judge
from flowwarden.records import Batch, SourceInfo
from flowwarden.sources.batch_changes import split_at

CUTS, RESTARTS = 200, 3


def check_detection(
    detection: type[Detection],
    batches: Iterable[Batch],
    source: SourceInfo | None = None,
    model: SiteModel | None = None,
) -> list[Incident]:
    """Raise AssertionError if a detection breaks a rule that the judge relies on.

    It must declare its kinds, leave its batches unchanged, and find the same however the traffic
    is cut into batches and wherever the judge restarts.

    Args:
        detection: A subclass of `Detection` that can be made without arguments.
        batches: Traffic in which it finds something, such as `open_source(path).batches()`.
        source: What that traffic shows. The default is a capture.
        model: The default is the built-in one. The judge goes on learning from it.

    Returns:
        The incidents of the kinds that it declares.
    """
    batches = list(batches)
    run = _Run(detection, source or SourceInfo("capture"), model or SiteModel.builtin())
    kinds = {kind.name for kind in (*detection.kinds, *(row.kind for row in detection.evidence))}
    _require(bool(kinds), detection, "declares neither `evidence` nor `kinds`")
    before = _contents(batches)
    whole = run.incidents(batches)
    _require(_contents(batches) == before, detection, "changes the batches that it is given")
    own = [incident for incident in whole if incident.kind in kinds]
    _require(bool(own), detection, "finds none of its kinds in this traffic, which tests nothing")
    pieces = _cut(batches)
    fault = "finds something else when the traffic comes in smaller batches"
    _require(_final(run.incidents(pieces)) == _final(whole), detection, fault)
    restarted = run.incidents(pieces, restart_every=max(len(pieces) // (RESTARTS + 1), 1))
    fault = "finds something else after a restart: keep what it remembers in `state`"
    _require(_final(restarted) == _final(whole), detection, fault)
    return own


class _Run:
    def __init__(self, detection: type[Detection], source: SourceInfo, model: SiteModel) -> None:
        self.detection, self.source, self.model = detection, source, model

    def _judge(self) -> Judge:
        return Judge(self.model, self.source, learning=True, detections=[self.detection()])

    def incidents(self, batches: Sequence[Batch], restart_every: int = 0) -> list[Incident]:
        judge, revisions = self._judge(), []
        for number, batch in enumerate(batches, 1):
            revisions += judge.feed(batch)
            if restart_every and number % restart_every == 0:
                checkpoint, judge = judge.pack(), self._judge()
                judge.restore(checkpoint)
        latest = {incident.id: incident for incident in revisions + judge.finish()}
        return sorted(latest.values(), key=lambda incident: (incident.start, incident.id))


def _require(holds: bool, detection: type[Detection], fault: str) -> None:
    if not holds:
        raise AssertionError(f"{detection.__name__} {fault}")


def _contents(batches: Sequence[Batch]) -> list[bytes]:
    return [rows.tobytes() for each in batches for rows in (each.activity, each.events, each.text)]


def _final(incidents: Sequence[Incident]) -> list[dict[str, Any]]:
    return [incident.to_json() for incident in incidents]


def _cut(batches: Sequence[Batch]) -> list[Batch]:
    pieces = []
    for batch in batches:
        ticks = np.union1d(batch.activity["tick"], batch.events["tick"])[1:]
        for tick in ticks[:: max(len(ticks) * len(batches) // CUTS, 1)].tolist():
            piece, batch = split_at(batch, tick)
            pieces.append(piece)
        pieces.append(batch)
    return pieces
