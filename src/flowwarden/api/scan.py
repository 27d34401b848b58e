"""`scan`: finished input to incidents."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from flowwarden.api.load import load
from flowwarden.api.names import NameList, read_names
from flowwarden.files import Inputs, PathLike, expand
from flowwarden.incidents.incident import Incident
from flowwarden.judging.judge import Judge
from flowwarden.models.file import Model
from flowwarden.models.site import SiteModel
from flowwarden.progress import log, with_progress
from flowwarden.records import Batch
from flowwarden.sources.ahead import read_ahead
from flowwarden.sources.recognise import open_source

if TYPE_CHECKING:
    import polars as pl


def scan(
    inputs: Inputs,
    model: PathLike | Model | None = None,
    *,
    state: PathLike | None = None,
    names: NameList = None,
) -> "pl.DataFrame":
    """One row for each incident in captures, flow logs or sensor readings.

    With no `model`, the built-in one judges. `state` is a folder to keep the incidents in, whose
    labels are heeded. `names` gives devices their names.
    """
    from flowwarden.incidents.frame import incident_frame

    return incident_frame(find_incidents(inputs, model, state=state, names=names))


def find_incidents(
    inputs: Inputs,
    model: PathLike | Model | None = None,
    *,
    state: PathLike | None = None,
    names: NameList = None,
) -> list[Incident]:
    """As `scan`, but as objects: the final form of each incident, in order of start."""
    chosen = SiteModel.builtin() if model is None else load(model)
    assert isinstance(chosen, SiteModel)
    return _scan_traffic(expand(inputs), chosen, state, read_names(names))


def _scan_traffic(
    paths: list[Path], model: SiteModel, state: PathLike | None, names: dict[str, str]
) -> list[Incident]:
    source = open_source(paths, bodies=model.sensors is not None)
    judge = Judge(model, source.info, names=names)
    batches = with_progress(read_ahead(source.batches()), source.summary)
    if state is None:
        return judge_all(judge, batches)
    from flowwarden.store.database import open_store
    from flowwarden.store.labels import read_lessons
    from flowwarden.store.scans import ScanRecord

    record = ScanRecord(state)
    with closing(open_store(state)) as store:
        judge.teach(read_lessons(store))
    incidents = judge_all(judge, record.counting(batches))
    record.save(incidents, model, judge.devices())
    return incidents


def judge_all(judge: Judge, batches: Iterable[Batch]) -> list[Incident]:
    latest = {incident.id: incident for batch in batches for incident in judge.feed(batch)}
    latest |= {incident.id: incident for incident in judge.finish()}
    for note in judge.blind_spots():
        log.info("%s", note)
    return sorted(latest.values(), key=lambda incident: (incident.start, incident.id))
