"""`drill`: what a model would catch on the user's own traffic."""

from collections.abc import Sequence
from functools import partial
from ipaddress import ip_address

from flowwarden.api.judging_models import Models, model_files, read_models
from flowwarden.api.site_settings import judge_options, read_site
from flowwarden.drills import overlay
from flowwarden.drills.drill_result import Drill
from flowwarden.drills.drill_trials import DrillTrial, Stage
from flowwarden.drills.recorded_attacks import ATTACKS, LONGEST, Attack
from flowwarden.drills.survey import Survey, survey
from flowwarden.errors import InputError
from flowwarden.io.files import Inputs, PathLike, check_output, expand
from flowwarden.io.progress import with_progress
from flowwarden.network.baselines.site_model import SiteModel
from flowwarden.network.classifiers.carried_detectors import row_kinds
from flowwarden.network.judge import Judge
from flowwarden.records import SourceInfo, Summary
from flowwarden.sources.recognise import recognise
from flowwarden.text import DAY_SECONDS, counted

MAX_TRIALS = 100
MAX_EXCERPTS = 4


def drill(
    inputs: Inputs,
    model: Models = None,
    *,
    attacks: Sequence[str] = (),
    devices: Sequence[str] = (),
    trials: int = 4,
    seed: int = 0,
    report: PathLike | None = None,
    config: PathLike | None = None,
) -> Drill:
    """Lay recorded attacks over normal traffic, offline, and see what the model catches.

    Args:
        inputs: Captures or flow logs of your normal traffic.
        model: A model or its file, or a list: one from `learn`, and any from `train`.
        attacks: Only these attacks, such as `port-scan`.
        devices: Only the devices at these addresses.
        trials: How often each strength of each attack is tried.
        seed: The same seed gives the same trials.
        report: An HTML file to write.
        config: The site file, whose allow rules and critical devices count as in `watch`.
    """
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"the number of trials must be from 1 to {MAX_TRIALS}")
    chosen, paths = _attacks_named(attacks), expand(inputs)
    if report is not None:
        check_output(report, expand([*paths, *model_files(model)]))
    given = read_models(model)
    given.refuse_readings("a drill")
    judged_by, known = given.site_model(), read_site(config)
    found = recognise(paths, timezone=known.timezone if known else None)
    source = found.source(judged_by.sensors is not None, row_kinds(judged_by))
    given.refuse_unless_shown_by(source.info)
    judge = Judge(judged_by, source.info, **judge_options(known))
    batches = with_progress(source.batches(), source.summary)
    site = survey(judge, batches, min(trials, MAX_EXCERPTS), seed)
    if not site.devices:
        raise InputError(f"{paths[0]}: shows no device at work; give a capture of normal traffic")
    stage = Stage(judged_by, source.info, site, seed, options=partial(judge_options, known))
    cast = _devices_named(devices, site)
    played = _play(stage, chosen, cast, trials)
    notes = [*judge.blind_spots(), *_caveats(judged_by, source.info, site)]
    if unplayed := [a.name for a in chosen if all(trial.attack != a.name for trial in played)]:
        notes.append(
            "Not tried, for want of the controller, name server or broker that they are aimed at, "
            "or of another device's learned topic or client id: "
            f"{', '.join(unplayed)}."
        )
    if not played:
        raise InputError(f"{paths[0]}: {notes[-1]}")
    result = Drill(played, site, notes)
    if report is not None:
        from flowwarden.drills.drill_report import drill_report

        more = f" and {counted(len(paths) - 1, 'other file')}" if len(paths) > 1 else ""
        drill_report(result, f"{paths[0].name}{more}").save(report)
    return result


class _Progress(Summary):
    def lines(self) -> list[str]:
        return []


def _play(stage: Stage, attacks: list[Attack], devices: list[str], count: int) -> list[DrillTrial]:
    done, played = _Progress("trial"), []
    total = count * sum(len(attack.dilutions) for attack in attacks)
    trials = (trial for attack in attacks for trial in stage.trials(attack, devices, count))
    for trial in with_progress(trials, done):
        played.append(trial)
        done.read, done.share_done = len(played), len(played) / total
    return played


def _attacks_named(names: Sequence[str]) -> list[Attack]:
    wanted = {name.strip().lower() for name in ([names] if isinstance(names, str) else names)}
    known = [attack.name for attack in ATTACKS]
    if unknown := sorted(wanted - set(known)):
        raise InputError(f"there is no attack {unknown[0]!r}; there are {', '.join(known)}")
    return [attack for attack in ATTACKS if attack.name in wanted or not wanted]


def _devices_named(addresses: Sequence[str], site: Survey) -> list[str]:
    devices = []
    for text in [addresses] if isinstance(addresses, str) else addresses:
        try:
            devices.append(str(ip_address(text.strip())))
        except ValueError:
            raise InputError(f"{text!r} is not an IP address") from None
        if devices[-1] not in site.devices:
            some = ", ".join(site.devices[:5])
            raise InputError(f"{text} is not a device in this traffic, as are {some}")
    return devices or site.devices


def _caveats(model: SiteModel, source: SourceInfo, site: Survey) -> list[str]:
    spans = [overlay.span(excerpt) for excerpt in site.excerpts]
    notes = []
    if not model.knows_site:
        notes.append(
            "This is the built-in model; one from `flowwarden learn` catches fainter attacks."
        )
    elif any(first < model.origin.end - 1 and end > model.origin.start for first, end in spans):
        notes.append(
            "The model learned this same traffic, so expect more false incidents than it shows. "
            "Drill on later traffic to count them fairly."
        )
    if site.seconds < 0.9 * DAY_SECONDS:
        notes.append("With under a day of traffic, the rate of false incidents is a rough guide.")
    if site.seconds < LONGEST:
        notes.append("An attack that outlasts the traffic runs on alone, for an hour at most.")
    if row_kinds(model):
        notes.append("Trained detectors see an attack of one flow only as it was recorded.")
    if site.incidents:
        notes.append("`flowwarden scan` shows the untouched traffic's incidents: some may be real.")
    if source.lateness:
        notes.append(f"A {source.name} writes its records late, so real delays would be longer.")
    return notes
