"""`learn`: what is normal, from input with no labels."""

from pathlib import Path
from typing import Any

from flowwarden.api.inputs import is_frame
from flowwarden.api.names import NameList, read_names
from flowwarden.errors import InputError
from flowwarden.files import Inputs, PathLike, check_output, expand
from flowwarden.learning.peaks import DEFAULT_FALSE_ALERTS
from flowwarden.models.file import Model
from flowwarden.progress import log, with_progress
from flowwarden.sources.ahead import read_ahead
from flowwarden.sources.recognise import input_kind, open_source
from flowwarden.text import counted, duration

MAX_LISTED = 20


def learn(
    inputs: Inputs,
    output: PathLike | None = None,
    *,
    false_alerts_per_day: float = DEFAULT_FALSE_ALERTS,
    names: NameList = None,
) -> Model:
    """Learn normal traffic, readings or rows, and save the model if `output` is given."""
    if not 0 < false_alerts_per_day < float("inf"):
        raise InputError("false alerts per day must be above 0, such as 0.1 for one in ten days")
    paths = [] if is_frame(inputs) else expand(inputs)
    if output is not None:
        check_output(output, paths)
    if paths and input_kind(paths) != "table":
        model = _learn_site(paths, false_alerts_per_day, read_names(names))
    else:
        model = _learn_table(paths or inputs, false_alerts_per_day)
    if output is not None:
        model.save(output)
    return model


def _learn_table(table: Any, budget: float) -> Model:
    from flowwarden.judging.sensors import holds_readings, learn_readings
    from flowwarden.tables.reading import as_frame

    frame = as_frame(table)
    assert holds_readings(frame)
    return learn_readings(frame, false_incidents=budget)


def _learn_site(paths: list[Path], budget: float, names: dict[str, str]) -> Model:
    from flowwarden.judging.judge import Judge
    from flowwarden.models.site import SiteModel

    source = open_source(paths, bodies=True)
    judge = Judge(SiteModel.builtin(), source.info, learning=True, names=names)
    judge.judge_all(with_progress(read_ahead(source.batches()), source.summary))
    try:
        model = judge.learned_model(budget)
    except InputError as error:
        raise InputError(f"{paths[0]}: {error}") from error
    origin = model.origin
    origin.inputs = _shortened([path.name for path in paths])
    devices = counted(len(model.profiles), "device")
    log.info("Learned %s from %s. Trust is %s.", devices, duration(origin.seconds), origin.trust)
    for title, episodes in (
        ("Left out, as it stood out", origin.left_out),
        ("Suspect, but learned as normal since it is there throughout", origin.learned_as_normal),
    ):
        for text in _shortened(episodes):
            log.warning("%s: %s", title, text)
    return model


def _shortened(texts: list[str]) -> list[str]:
    more = len(texts) - MAX_LISTED
    return texts[:MAX_LISTED] + [f"and {more:,} more"] * (more > 0)
