"""`scan`: finished input to incidents."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from flowwarden.api.device_names import NameList, read_names
from flowwarden.api.frame_inputs import as_paths, is_traffic
from flowwarden.api.scan_evidence import EvidenceFolder, check_folder, what_to_keep, write_evidence
from flowwarden.api.site_settings import list_allowed, read_site
from flowwarden.api.workers import reader, spreading
from flowwarden.errors import IncompleteScan, InputError, noting
from flowwarden.incidents.incident import Incident
from flowwarden.io.files import PathLike, is_frame
from flowwarden.learning.model_file import Model
from flowwarden.live.chores import tuned_python
from flowwarden.tables.table_settings import GUESS, TableSettings, refuse_for_traffic

if TYPE_CHECKING:
    import polars as pl

    from flowwarden.api.judging_models import Models
    from flowwarden.api.traffic_scan import ScanResult
    from flowwarden.cluster.cluster import Cluster
    from flowwarden.site.known_site import KnownSite
    from flowwarden.store.scans import ScanRecord


def scan(
    inputs: Any,
    model: "Models | dict[str, Model]" = None,
    *,
    state: PathLike | None = None,
    config: PathLike | None = None,
    learn_for: timedelta | None = None,
    names: NameList = None,
    table: TableSettings = GUESS,
    sites: bool = False,
    evidence: EvidenceFolder = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> "pl.DataFrame":
    """One row for each incident in captures, flow logs or sensor readings.

    Raises `IncompleteScan`, which holds the incidents found, if part of the input was not read.

    Args:
        inputs: Files, globs, folders or URLs; or a Polars or pandas frame of flows or readings.
        model: A model or its file, or a list: one from `learn`, and any from `train`. With none
            from `learn`, the site's habits are learned as it goes, and judge as they mature.
        state: A folder to keep the incidents in, whose labels are heeded.
        config: The site file. Its outputs and blocks are checked, but act only in `watch`.
        learn_for: As for `watch`. Zero learns nothing, and any other time goes on learning from
            `model` too. Nothing that was learned is saved.
        names: Your names for devices: a mapping from address to name, or a table of the two.
        table: How to read a table, where it should not be guessed.
        sites: Each subfolder of the input is a site of its own. `model` is then what `learn` gave
            with `sites`, or its folder, and `config` may be a folder with a NAME.toml for each.
        evidence: A folder to write each incident's packets to, as ID.pcapng. A `state` folder
            keeps them in any case, unless this is False.
        workers: Spread the sites, or the reading of logs, over this many Dask workers here.
        scheduler: The same, over the workers of the Dask scheduler at this address.
    """
    from flowwarden.incidents.incident_frame import incident_frame

    try:
        incidents = find_incidents(
            inputs,
            model,
            state=state,
            config=config,
            learn_for=learn_for,
            names=names,
            workers=workers,
            scheduler=scheduler,
            table=table,
            sites=sites,
            evidence=evidence,
        )
    except IncompleteScan as error:
        raise IncompleteScan(error.faults, incident_frame(error.incidents)) from None
    return incident_frame(incidents)


def find_incidents(
    inputs: Any,
    model: "Models | dict[str, Model]" = None,
    *,
    state: PathLike | None = None,
    config: PathLike | None = None,
    learn_for: timedelta | None = None,
    names: NameList = None,
    table: TableSettings = GUESS,
    sites: bool = False,
    evidence: EvidenceFolder = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[Incident]:
    """As `scan`, but as objects: the final form of each incident, in order of start."""
    check_folder(evidence)
    with tuned_python(), spreading(workers, scheduler) as cluster:
        if sites:
            from flowwarden.api.many_sites import scan_sites

            refuse_for_traffic(table)
            result = scan_sites(
                inputs, model, state, config, read_names(names), cluster, evidence, learn_for
            )
        else:
            result = _scan_site(
                inputs, model, state, read_site(config), names, table, cluster, evidence, learn_for
            )
            if evidence:
                with noting(result.faults):
                    write_evidence(evidence, result.packets)
    if result.faults:
        raise IncompleteScan(result.faults, result.incidents)
    return result.incidents


def _scan_site(
    inputs: Any,
    given: Any,
    state: PathLike | None,
    site: "KnownSite | None",
    names: NameList,
    table: TableSettings,
    cluster: "Cluster | None",
    evidence: EvidenceFolder,
    learn_for: timedelta | None,
) -> "ScanResult":
    from flowwarden.api.judging_models import read_models
    from flowwarden.api.traffic_scan import TrafficScan

    models = read_models(given)
    if models.main and models.main.kind == "sensors":
        return _scan_readings(inputs, models.main, state, cluster, table, site)
    model = models.site_model()
    refuse_for_traffic(table)
    with as_paths(inputs) as paths:
        job = TrafficScan(
            paths, model, read_names(names), site, schedule=models.schedule(learn_for), given=models
        )
        job.keep = what_to_keep(evidence, state, site)
        # Input that is refused leaves no state folder behind.
        if record := job.found and _record(state, site):
            job.lessons, job.traffic = record.lessons, record.traffic
        result = job(None if is_frame(inputs) else cluster)  # A frame's scratch file is here alone.
    if record:
        result.store(record, model)
    return result


def _scan_readings(
    inputs: Any,
    model: Any,
    state: PathLike | None,
    cluster: "Cluster | None",
    table: TableSettings,
    site: "KnownSite | None",
) -> "ScanResult":
    from flowwarden.api.traffic_scan import ScanResult
    from flowwarden.readings.judging.table_judge import scan_readings
    from flowwarden.tables.table_reading import as_frame

    if is_traffic(inputs):
        raise InputError("this model is of a table of readings, and the input is network traffic")
    record = _record(state, site)
    frame = as_frame(inputs, reader(cluster), model.table_settings(table))
    result = ScanResult(scan_readings(model, frame, record.lessons if record else None))
    if site:
        result.incidents = site.applied_to(result.incidents)
        result.excuses = list(site.tally.take_unsaved())
    result.packets = {incident.id: "no packets" for incident in result.incidents}
    list_allowed(site)
    if record:
        result.store(record, model)
    return result


def _record(state: PathLike | None, site: "KnownSite | None") -> "ScanRecord | None":
    if state is None:
        return None
    from flowwarden.store.scans import ScanRecord

    return ScanRecord(state, site.name if site else "")
