"""`watch`: live input to incidents, for as long as it lasts."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from threading import Event

from flowwarden.api.device_names import NameList, read_names
from flowwarden.api.judging_models import Models, read_models, report_rates
from flowwarden.api.site_settings import judge_options, list_allowed, read_site
from flowwarden.errors import InputError
from flowwarden.incidents.incident import Incident
from flowwarden.io.files import PathLike
from flowwarden.io.progress import log
from flowwarden.learning.calibration import DEFAULT_FALSE_ALERTS
from flowwarden.live.chores import tuned_python
from flowwarden.live.live_inputs import Input, Request, opener_of
from flowwarden.live.lock import sole_watcher
from flowwarden.live.precompiling import compile_ahead, compile_for_logs
from flowwarden.live.relearning import Learning, starting_model
from flowwarden.live.reporting import Outputs
from flowwarden.live.watcher import Watcher
from flowwarden.network.classifiers.carried_detectors import row_kinds
from flowwarden.network.judge import Judge
from flowwarden.packing import Packed
from flowwarden.store.checkpoint import later_bookmark, read_checkpoint
from flowwarden.store.connection import Store
from flowwarden.store.database import StoreError, open_store

DAY = timedelta(days=1)


def watch(
    source: PathLike | Sequence[PathLike],
    state: PathLike,
    model: Models = None,
    *,
    config: PathLike | None = None,
    capture_filter: str | None = None,
    learn_for: timedelta | None = None,
    relearn_every: timedelta = DAY,
    false_alerts_per_day: float = DEFAULT_FALSE_ALERTS,
    names: NameList = None,
    stop: Event | None = None,
    on_ready: Callable[[], None] | None = None,
) -> Iterator[Incident]:
    """Each revision of each incident, until the source ends or `stop` is set.

    Args:
        source: An interface, `-`, a growing log, a folder of rotating files, or `mqtt://HOST`.
            Or a list of one site's sources, such as an interface, a broker's log and an EVE file.
        state: The folder for incidents and what is learned.
        model: A model or its file, or a list: one from `learn`, and any from `train`. One from
            `learn` stays as it is, unless `learn_for` is given too. With none such, the site's
            habits are learned as it goes, and judge as they mature.
        config: The site file.
        capture_filter: For an interface, in tcpdump's language.
        learn_for: The traffic before the first model is saved: a day, with none from `learn`. Zero
            learns nothing.
        relearn_every: The time between later versions of the model.
        false_alerts_per_day: How many false medium or high incidents you would put up with.
        names: Your names for devices: a mapping from address to name, or a table of the two.
        stop: Set it, from any thread, to end the run.
        on_ready: Called once, when watching has begun.
    """
    given = read_models(model)
    given.refuse_readings("`watch`")
    if not 0 < false_alerts_per_day < math.inf:
        raise InputError("the false alerts per day must be a number above 0, such as 0.1")
    schedule = given.schedule(learn_for, relearn_every)
    sources = [str(each) for each in (source if isinstance(source, list | tuple) else [source])]
    open_input, site = _opener(sources, capture_filter), read_site(config, skips_lists=True)
    named, stop = read_names(names), stop or Event()
    with tuned_python(), ExitStack() as stack:
        store = stack.enter_context(
            closing(
                open_store(state, create=True, site=site.name if site else None, wait_until=stop)
            )
        )
        stack.enter_context(sole_watcher(store.folder))
        stack.callback(stop.set)
        outputs = stack.enter_context(Outputs(store, site))
        version, first = starting_model(store, given.main, given.detectors)
        checkpoint = _checkpoint(store)
        latest = later_bookmark(store) or (checkpoint.facts if checkpoint else {})
        bookmark = latest.get("bookmark")
        # Bodies always, since a rollback may bring a model that judges them.
        timezone = site.timezone if site else None
        rows = row_kinds(first)
        request = Request(sources[0], stop, capture_filter, True, bookmark, timezone, rows)
        watched = open_input(request)
        if stop.is_set():
            return
        given.refuse_unless_shown_by(watched.source.info)
        if watched.source.summary.unit == "record" or len(sources) > 1:
            compile_for_logs()
        if watched.source.summary.unit != "record":
            compile_ahead()
        judge = Judge(
            first,
            watched.source.info,
            learning=bool(schedule),
            schedule=schedule,
            false_alerts_per_day=false_alerts_per_day,
            names=named,
            **judge_options(site),
        )
        watcher = Watcher(store, watched, judge, Learning(store, judge, version, schedule), outputs)
        stack.callback(_say_stopped, watcher)
        yield from watcher.resume(checkpoint)
        del checkpoint, latest
        watcher.learning.announce()
        report_rates(first)
        if on_ready:
            on_ready()
        log.info("Watching %s with model version %d.", watched.name, version)
        yield from watcher.run()
        for line in (*watched.source.summary.lines(), *judge.blind_spots()):
            log.info("%s", line)
        list_allowed(site)


def _opener(sources: list[str], capture_filter: str | None) -> Callable[[Request], Input]:
    if len(sources) == 1:
        return opener_of(sources[0], capture_filter)
    from flowwarden.live.several_inputs import opener_of_several

    return opener_of_several(sources, capture_filter)


def _checkpoint(store: Store) -> Packed | None:
    try:
        return read_checkpoint(store)
    except ValueError as error:
        log.warning("Learning starts anew, with the same model: %s.", error)
        return None


def _say_stopped(watcher: Watcher) -> None:
    with suppress(StoreError):  # The run may be ending because of the store.
        watcher.say_stopped()
