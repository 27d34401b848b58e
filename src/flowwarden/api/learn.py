"""`learn`: what is normal, from input with no labels."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from flowwarden.api.device_names import NameList, read_names
from flowwarden.api.frame_inputs import as_paths, is_traffic
from flowwarden.api.load import load
from flowwarden.api.site_settings import judge_options, list_allowed, read_site
from flowwarden.api.workers import spreading, traffic
from flowwarden.errors import InputError
from flowwarden.io.files import PathLike, check_output, expand, is_frame
from flowwarden.io.progress import log, with_progress
from flowwarden.io.read_ahead import read_ahead
from flowwarden.io.streams import name_of
from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS
from flowwarden.learning.model_file import Model
from flowwarden.live.chores import tuned_python
from flowwarden.sources.recognise import Found, recognise
from flowwarden.tables.table_settings import GUESS, TableSettings, refuse_for_traffic
from flowwarden.text import counted, duration, first_lines, now

if TYPE_CHECKING:
    import polars as pl

    from flowwarden.api.judging_models import JudgingModels, Models
    from flowwarden.api.row_sources import RowSource
    from flowwarden.cluster.cluster import Cluster
    from flowwarden.site.known_site import KnownSite

MAX_LISTED = 20
_ROWS_LOOKED_AT = 500
_SENTENCE = r"^(?:\S+ +){2}.*\p{L}{3}|\p{L}{3}\S*(?: +\S+){2}"  # three words, not all numbers
_NO_NAME = r"column_\d+|[-+\[]?\d.*"  # made up for a table with no header, or a value


@overload
def learn(
    inputs: Any, output: PathLike | None = None, *, sites: Literal[True], **options: Any
) -> dict[str, Model]: ...
@overload
def learn(
    inputs: Any,
    output: PathLike | None = None,
    *,
    model: "Models" = None,
    false_alerts_per_day: float = DEFAULT_FALSE_ALERTS,
    config: PathLike | None = None,
    names: NameList = None,
    false_alarms: float = 0.01,
    detector: str = "auto",
    seed: int = 0,
    table: TableSettings = GUESS,
    sites: Literal[False] = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Model: ...
def learn(  # type: ignore[misc]  # `options` above are the parameters below
    inputs: Any,
    output: PathLike | None = None,
    *,
    model: "Models" = None,
    false_alerts_per_day: float = DEFAULT_FALSE_ALERTS,
    config: PathLike | None = None,
    names: NameList = None,
    false_alarms: float = 0.01,
    detector: str = "auto",
    seed: int = 0,
    table: TableSettings = GUESS,
    sites: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Any:
    """Learn what is normal from traffic, sensor readings or rows. It needs no labels.

    Args:
        inputs: Files, globs, folders or URLs of tables, flow logs or captures; or a Polars or
            pandas frame.
        output: Where to save the model.
        model: Detectors from `train`, one or a list, for traffic. The new model carries them, with
            their rates on this input. A model from `learn` stands for those that it carries.
        false_alerts_per_day: How many false medium or high incidents you would put up with.
        config: The site file. What it allows is left out of the model.
        names: Your names for devices: a mapping from address to name, or a table of the two.
        false_alarms: For rows that have no time: the share of normal ones that may be flagged.
        detector: For readings: `auto`, `regression`, `autoencoder` or `rbm`.
        seed: The same seed and rows give the same result.
        table: How to read a table, where it should not be guessed.
        sites: Each subfolder of the input is a site of its own. `output` is then a folder, `config`
            may be one with a NAME.toml for each, and the result is a dict of models by name.
        workers: Spread the sites, or the reading of logs and tables, over this many Dask workers.
        scheduler: The same, over the workers of the Dask scheduler at this address.
    """
    if not 0 < false_alerts_per_day < float("inf"):
        raise InputError("false alerts per day must be above 0, such as 0.1 for one in ten days")
    if sites:
        from flowwarden.api.many_sites import learn_sites

        _refuse_detector(detector)
        refuse_for_traffic(table)
        job = partial(_learn_folder, _detectors(model), false_alerts_per_day, read_names(names))
        with tuned_python(), spreading(workers, scheduler) as cluster:
            return learn_sites(inputs, output, config, job, cluster)
    site = read_site(config)
    timezone = site.timezone if site else None
    paths = [] if is_frame(inputs) else expand(inputs)
    if output is not None:
        check_output(output, paths)
        _keep_detectors(output, model)
    with tuned_python(), spreading(workers, scheduler) as cluster:
        cluster = cluster if paths else None
        found = recognise(paths, timezone=timezone) if paths else None
        if found.kind != "table" if found else is_traffic(inputs):
            _refuse_detector(detector)
            refuse_for_traffic(table)
            with as_paths(inputs) as files:
                found = found or recognise(files)
                given, named = _detectors(model), read_names(names)
                learned = _learn_site(found, given, false_alerts_per_day, named, cluster, site)
        elif model:
            raise InputError("--model is for network traffic, and this input is a table")
        else:
            from flowwarden.api.row_sources import RowSource
            from flowwarden.readings.inputs.reading_columns import holds_readings

            source = RowSource(paths or inputs, cluster, table)
            _refuse_text(source)
            if holds_readings(source.first()):
                learned = _learn_readings(source, detector, false_alerts_per_day)
            else:
                from flowwarden.api.train import learn_rows

                _refuse_detector(detector)
                learned = learn_rows(source, false_alarms, seed)
    if output is not None:
        learned.save(output)
    return learned


def _detectors(models: "Models") -> "JudgingModels":
    """Each is measured anew."""
    from flowwarden.api.judging_models import JudgingModels, read_models
    from flowwarden.network.classifiers.carried_detectors import carried_by

    given = read_models(models)
    given.refuse_readings("`learn --model`")
    detectors = [replace(each, rates=None) for each in carried_by(given.site_model())]
    return JudgingModels(None, detectors)


def _keep_detectors(output: PathLike, models: "Models") -> None:
    """A site model may be renewed in place, but a trained detector cannot be made again from it."""
    if models:
        from flowwarden.api.judging_models import model_files

        files = [Path(each).expanduser() for each in model_files(models)]
        check_output(output, [file for file in files if load(file).kind == "table"])


def _refuse_detector(detector: str) -> None:
    if detector != "auto":
        raise InputError("--detector is for tables of sensor readings; leave it out for this input")


def _refuse_text(source: "RowSource") -> None:
    """Almost any text can be cut into cells, and a model of those would mean nothing."""
    if source.paths and not source.settings.keep and _is_free_text(source.first()):
        raise InputError(
            f"{name_of(source.paths[0])}: is text, but no table of readings and no log that "
            "flowwarden reads; if it is a table, name its columns of readings with --keep"
        )


def _is_free_text(rows: "pl.DataFrame") -> bool:
    """Whether it is mostly sentences, or words under no header, with no column of measurements."""
    import polars as pl

    from flowwarden.tables.feature_columns import as_numbers, as_text, has_fractions

    rows = rows.head(_ROWS_LOOKED_AT)
    numbers = [c for c in map(as_numbers, rows) if 2 * c.count() > len(c)]
    named = [column for column in numbers if not re.fullmatch(_NO_NAME, column.name)]
    if any(has_fractions(c) or "value" in c.name.lower() for c in named) or rows.is_empty():
        return False
    cells = pl.concat(map(as_text, rows)).drop_nulls()
    in_sentences = cells.filter(cells.str.contains(_SENTENCE)).str.len_bytes().sum()
    has_no_header = all(re.fullmatch(_NO_NAME, name) for name in rows.columns)
    return 2 * in_sentences > cells.str.len_bytes().sum() or (
        has_no_header and rows.width - len(numbers) > max(3, len(numbers))
    )


def _learn_readings(source: "RowSource", detector: str, budget: float) -> Model:
    from flowwarden.readings.judging.table_judge import learn_readings

    model = learn_readings(source.readings(), detector, budget, source.settings.keep)
    model.origin |= {
        "inputs": first_lines([path.name for path in source.paths], MAX_LISTED),
        "created": now(),
    }
    if about_time := source.settings.about_time():
        model.origin["time"] = about_time
    return model


def _learn_folder(
    given: "JudgingModels",
    budget: float,
    names: dict[str, str],
    folder: Path,
    site: "KnownSite | None",
) -> Model:
    found = recognise(folder, timezone=site.timezone if site else None)
    return _learn_site(found, given, budget, names, None, site)


def _learn_site(
    found: Found,
    given: "JudgingModels",
    budget: float,
    names: dict[str, str],
    cluster: "Cluster | None",
    site: "KnownSite | None",
) -> Model:
    from flowwarden.api.judging_models import report_rates
    from flowwarden.network.classifiers.carried_detectors import row_kinds
    from flowwarden.network.judge import Judge

    first = given.site_model()
    source = traffic(found, bodies=True, cluster=cluster, rows=row_kinds(first))
    given.refuse_unless_shown_by(source.info)
    judge = Judge(
        first,
        source.info,
        learning=True,
        names=names,
        is_told_normal=True,
        false_alerts_per_day=budget,
        **judge_options(site),
    )
    judge.judge_all(with_progress(read_ahead(source.batches()), source.summary))
    list_allowed(site)
    try:
        model = judge.learned_model(budget)
    except InputError as error:
        raise InputError(f"{name_of(found.paths[0])}: {error}") from error
    origin = model.origin
    origin.inputs = first_lines([path.name for path in found.paths], MAX_LISTED)
    devices = counted(len(model.profiles), "device")
    log.info("Learned %s from %s. Trust is %s.", devices, duration(origin.seconds), origin.trust)
    for title, episodes in (
        ("Left out, as it stood out", origin.left_out),
        ("Suspect, but learned as normal since it is there throughout", origin.learned_as_normal),
    ):
        for text in first_lines(episodes, MAX_LISTED):
            log.warning("%s: %s", title, text)
    report_rates(model)
    return model
