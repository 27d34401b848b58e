"""`--sites`: each subfolder is a site, with the whole pipeline and a model of its own."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowwarden.api.judging_models import JudgingModels, each_model, read_models
from flowwarden.api.load import load
from flowwarden.api.scan_evidence import EvidenceFolder, what_to_keep, write_evidence
from flowwarden.api.site_settings import read_site
from flowwarden.api.traffic_scan import ScanResult, TrafficScan
from flowwarden.errors import InputError, UnreadInputWarning, noting, one_line
from flowwarden.io.files import Inputs, PathLike, is_frame
from flowwarden.io.progress import log, warn_of_unread
from flowwarden.learning.model_file import Model
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.classifiers.carried_detectors import CarriedDetector, carrying

if TYPE_CHECKING:
    from flowwarden.cluster.cluster import Cluster
    from flowwarden.site.known_site import KnownSite

MODEL_ENDING, SITE_FILE_ENDING = ".fwm", ".toml"


def site_folders(inputs: Inputs, faults: list[str], own: Iterable[object]) -> dict[str, Path]:
    """By name. A file beside them belongs to no site, and is added to `faults`.

    The paths among `own` are the run's other folders, which may lie beside the sites.
    """
    skipped = {Path(each).expanduser().resolve() for each in own if isinstance(each, str | Path)}
    given: Any = inputs if isinstance(inputs, list | tuple) else [inputs]
    folders: dict[str, Path] = {}
    for top in given:
        if is_frame(top) or not Path(top).expanduser().is_dir():
            name = "a frame" if is_frame(top) else top
            raise InputError(f"{name}: --sites needs a folder on a disk, with one for each site")
        for entry in sorted(Path(top).expanduser().iterdir()):
            if entry.name.startswith(".") or entry.suffix in (MODEL_ENDING, SITE_FILE_ENDING):
                continue
            if entry.resolve() in skipped or entry.name == "lost+found":
                continue
            if not entry.is_dir():
                faults.append(f"{entry}: is in no site's folder, and was not read")
            elif folders.setdefault(entry.name, entry.absolute()) != entry.absolute():
                raise InputError(f"{entry}: a second site is called {entry.name}; rename one")
    if not folders:
        raise InputError(f"{given[0]}: has no subfolders; with --sites each one is a site")
    return folders


def scan_sites(
    inputs: Inputs,
    models: Any,
    state: PathLike | None,
    config: PathLike | None,
    names: dict[str, str],
    cluster: "Cluster | None",
    evidence: EvidenceFolder,
    learn_for: timedelta | None,
) -> ScanResult:
    """A site that fails is a fault of the result, and the others are still judged."""
    from flowwarden.store.scans import ScanRecord

    whole, scans, (by_site, detectors) = ScanResult([]), {}, split_models(models)
    folders = site_folders(inputs, whole.faults, (state, evidence, by_site, config))
    _warn_of_unused_site_files(config, folders)
    for name, folder in folders.items():
        model = carrying(_model(by_site, name), detectors)
        scan = scans[name] = TrafficScan(folder, model, names, _site(config, name), name)
        scan.schedule = JudgingModels(model if model.knows_site else None).schedule(learn_for)
        scan.keep = what_to_keep(evidence, state, scan.site)
        if state is not None:
            with closing(ScanRecord(state, name, is_one_of_many=True)) as record:
                scan.lessons, scan.traffic = record.lessons, record.detached_traffic()
    for name, result in _each(scans, cluster, whole.faults):
        if evidence:
            with noting(result.faults):
                write_evidence(evidence, result.packets)
        if state is not None:
            with noting(result.faults):
                result.store(ScanRecord(state, name, is_one_of_many=True), scans[name].model)
        whole.incidents += result.incidents
        whole.faults += [f"{name}: {fault}" for fault in result.faults]
    whole.incidents.sort(key=lambda incident: (incident.start, incident.site, incident.id))
    whole.faults.sort()
    return whole


def learn_sites(
    inputs: Inputs,
    output: PathLike | None,
    config: PathLike | None,
    learn: "Callable[[Path, KnownSite | None], Model]",
    cluster: "Cluster | None",
) -> dict[str, Model]:
    faults: list[str] = []
    folders, models = site_folders(inputs, faults, (output, config)), {}
    _warn_of_unused_site_files(config, folders)
    jobs = {n: partial(_learn_one, learn, each, _site(config, n)) for n, each in folders.items()}
    if output is not None:
        if Path(output).expanduser().is_file():
            raise InputError(f"{output}: is a file; with --sites, name a folder for the models")
        Path(output).expanduser().mkdir(parents=True, exist_ok=True)
    for name, (model, unread) in _each(jobs, cluster, faults):
        models[name] = model
        faults += unread
        if output is not None:
            model.save(Path(output).expanduser() / f"{name}{MODEL_ENDING}")
    if not models:
        raise InputError("; ".join(faults))
    warn_of_unread(sorted(faults))
    return dict(sorted(models.items()))


def _learn_one(learn: Callable[..., Model], *given: object) -> tuple[Model, list[str]]:
    """With what it could not read: a worker's warnings reach nobody."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnreadInputWarning)
        model = learn(*given)
    return model, [str(each.message) for each in caught if each.category is UnreadInputWarning]


def _each(
    jobs: "dict[str, Any]", cluster: "Cluster | None", faults: list[str]
) -> Iterator[tuple[str, Any]]:
    """The result of each job that succeeds, in any order."""
    outcomes = cluster.run_apart(jobs) if cluster else jobs.items()
    for name, outcome in outcomes:
        log.info("Site %s:", name)
        try:
            result = outcome()
        except (InputError, OSError) as error:
            faults.append(f"{name}: {one_line(error)}")
        else:
            yield name, result


def split_models(models: Any) -> tuple[Any, list[CarriedDetector]]:
    """The folder or dict of the sites' own models, if any; and the detectors for every site."""
    by_site: list[Any] = []
    others: list[Any] = []
    for given in each_model(models):
        is_folder = not isinstance(given, Model | dict) and Path(given).expanduser().is_dir()
        (by_site if is_folder or isinstance(given, dict) else others).append(given)
    read = read_models(others)
    if read.main or len(by_site) > 1:
        raise InputError(
            "with --sites, --model is the folder that `learn --sites` wrote, or one from `train`"
        )
    own = next(iter(by_site), None)
    if isinstance(own, str | Path) and not any(Path(own).expanduser().glob(f"*{MODEL_ENDING}")):
        raise InputError(f"{own}: holds no models; `flowwarden learn --sites` writes them")
    return own, read.detectors


def _model(models: Any, name: str) -> SiteModel:
    if models is None:
        return SiteModel.builtin()
    if isinstance(models, dict):
        found = models.get(name)
    else:
        path = Path(models).expanduser() / f"{name}{MODEL_ENDING}"
        found = path if path.exists() else None
    if found is None:
        log.warning("There is no model for %s, so the built-in one judges it.", name)
        return SiteModel.builtin()
    if not isinstance(model := load(found), SiteModel):
        raise InputError(f"the model for {name} is not of network traffic")
    return model


def _warn_of_unused_site_files(config: PathLike | None, sites: dict[str, Path]) -> None:
    """A misspelt name would silently leave a site without its rules and lists."""
    files = sorted(Path(config).expanduser().glob(f"*{SITE_FILE_ENDING}")) if config else []
    for file in files:
        if file.stem not in sites:
            log.warning("%s is not used, since no site is called %s.", file, file.stem)


def _site(config: PathLike | None, name: str) -> "KnownSite | None":
    """One site file serves all sites, and a folder has a file for each site that needs one."""
    if config is not None and Path(config).expanduser().is_dir():
        config = Path(config).expanduser() / f"{name}{SITE_FILE_ENDING}"
        config = config if config.exists() else None
    return read_site(config)
